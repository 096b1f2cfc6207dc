"""The public names of a model's C, which docs/c-interface.md promises to keep."""

from collections.abc import Iterable

from nnetgen.emit.syntax import listed
from nnetgen.plan.program import EntryPlan, PortPlan, Variable


def macro(entry: EntryPlan, port: PortPlan, suffix: str) -> str:
    return f"{entry.prefix}_{port.symbol}_{suffix}".upper()


def size_macro(entry: EntryPlan, port: PortPlan) -> str:
    return macro(entry, port, "SIZE")


def variables(ports: Iterable[PortPlan]) -> list[Variable]:
    return [port.variable for port in ports]


def head(start: str, entry: EntryPlan | None, parameters: Iterable[Variable], tail: str) -> str:
    """The head of a function that takes the state of `entry`, if given, and then `parameters`."""
    state = [f"{entry.prefix}_state *state"] if entry else []
    return listed(f"{start}(", [*state, *(x.declaration + x.name for x in parameters)], f"){tail}")


def signature(entry: EntryPlan, function: str, tail: str) -> str:
    ports = variables([*entry.passed, *entry.written])
    scratch = [Variable("scratch", f"{entry.prefix}_scratch *")] * entry.shares_scratch
    result, parameters = {
        "init": ("void", scratch),
        "load": ("int", [*scratch, Variable("bytes", "const void *"), Variable("size", "size_t ")]),
        "reset": ("void", []),
        "run": ("void", ports),
        "step": ("int", ports),
        "process": ("int", [Variable("steps"), *ports]),
        "flush": ("int", variables(entry.written)),
    }[function]
    return head(f"{result} {entry.prefix}_{function}", entry, parameters, tail)


def setter(entry: EntryPlan, port: PortPlan, tail: str) -> str:
    return head(f"void {entry.prefix}_set_{port.symbol}", entry, [port.variable], tail)


def getter(entry: EntryPlan, port: PortPlan, tail: str) -> str:
    return head(f"float {entry.prefix}_{port.getter}", entry, filter(None, [port.index]), tail)


def home(entry: EntryPlan, port: PortPlan, tail: str) -> str:
    return head(f"{port.ctype} *{entry.prefix}_buffer_{port.symbol}", entry, [], tail)
