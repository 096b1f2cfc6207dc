"""Errors that bad input causes. The command line prints them and exits with status 2."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

FIX_THE_LENGTH = "Fix the sequence length with --steps N."
FIX_THE_INPUT = "If it comes from an input, fix that with --constant."


def printable(text: str) -> str:
    """Names from a model must not drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


class NnetgenError(Exception):
    """Bad input or usage. The message names the cause and, where there is one, the way out."""


class MissingExtra(NnetgenError):
    """An optional package is not installed."""


class BudgetError(NnetgenError):
    """The code needs more flash or RAM than the user allows. This one gives exit status 1."""


class WeightsWarning(UserWarning):
    """The generated code holds other weights than the model does."""


class LayerError(NnetgenError):
    """Why one layer cannot be converted. Whoever knows the layer's name makes it a `Problem`."""

    def __init__(self, cause: str, way_out: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.way_out = way_out


class NeedsLength(LayerError):
    """The layer cannot work on a stream, but can once the time axis is fixed."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"needs the whole sequence: {cause}", FIX_THE_LENGTH)


@dataclass(frozen=True)
class Problem:
    """One reason why a model cannot be converted."""

    layer: str
    kind: str
    cause: str
    way_out: str = ""

    def __str__(self) -> str:
        kind = f" ({self.kind})" if self.kind else ""
        return f"{self.layer}{kind}: {self.cause}"


class ModelError(NnetgenError):
    """Every problem of one model, reported together."""

    def __init__(self, source: str, problems: Iterable[Problem]) -> None:
        self.source = source
        self.problems = tuple(dict.fromkeys(problems))
        count = len({problem.layer for problem in self.problems})
        lines = [
            f"{source} has {count} layer{'' if count == 1 else 's'} that nnetgen cannot convert",
            *(f"  {problem}" for problem in self.problems),
            *dict.fromkeys(problem.way_out for problem in self.problems if problem.way_out),
        ]
        super().__init__("\n".join(lines))

    @property
    def only_needs_length(self) -> bool:
        return all(problem.way_out == FIX_THE_LENGTH for problem in self.problems)


def unknown_name(option: str, name: str, known: Iterable[str], what: str) -> NnetgenError:
    """The error for an option that names something the model lacks."""
    names = list(known)
    likely = get_close_matches(name, names, 8, 0.5) if len(names) > 12 else names
    listed = ", ".join(likely or names[:12]) or "none"
    return NnetgenError(f"{option}: the model has no {what} named {name!r}. Likely ones: {listed}.")
