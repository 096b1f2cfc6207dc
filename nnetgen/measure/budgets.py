"""--max-flash and --max-ram: whether a total fits, and if not, what takes the room."""

from collections import Counter

CONTRIBUTORS = 5
_WAYS_OUT = {
    "flash": "--optimize size shrinks the code and the tables, and --precision int8 float weights.",
    "RAM": "--optimize size shrinks the scratch. A model that streams keeps only its windows.",
}


def overrun(what: str, parts: Counter[str], allowed: int | None) -> tuple[str, ...]:
    """The complaint, if there is one. `parts` holds bytes, by what needs them."""
    if allowed is None or parts.total() <= allowed:
        return ()
    largest = dict(parts.most_common(CONTRIBUTORS))
    largest["code"] = parts["code"]  # which is seldom large, but can be made smaller
    largest["all the rest"] = parts.total() - sum(largest.values())
    lines = [
        f"the model needs {parts.total():,} bytes of {what}, and {allowed:,} are allowed. "
        "The largest parts are:",
        *(f"  {size:>11,}  {name}" for name, size in largest.items() if size),
        _WAYS_OUT[what],
    ]
    return ("\n".join(lines),)
