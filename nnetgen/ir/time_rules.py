"""What an op does along the time axis. The planner derives every stream from these alone."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PerStep:
    """Each step of the result depends on that step of the operands, and on no other."""


@dataclass(frozen=True)
class Sliding:
    """A step of the result sees `span` steps of the operand, and the next one `stride` later."""

    span: int
    stride: int = 1
    before: int = 0  # steps of padding at the start, or steps to skip if it is negative
    after: int = 0
    fill: float = 0.0  # what padding holds
    exact: bool = False  # whether the stream must end with a whole window, as in a reshape
    # Padding that mirrors the stream needs so many steps of it. It makes the first window `late`.
    least: int = 0
    late: int = 0

    @property
    def flush_steps(self) -> int:
        """Padding that fills whole windows at the start holds the stream back by as much."""
        return self.after + max(self.before - (self.span - 1), 0)

    @property
    def kept(self) -> int:
        """The most steps that must be remembered from one call to the next."""
        return max(self.span - 1 + self.late, self.before, 2 * self.least)

    @property
    def keeps_pace(self) -> bool:
        """Whether each step in gives one step out at once, as a causal convolution does."""
        return (self.stride, self.before, self.after) == (1, self.span - 1, 0) and not self.least


@dataclass(frozen=True)
class Split:
    """Each step of the operand becomes `factor` steps of the result."""

    factor: int
    skip: int = 0  # steps of the result that are left out at the start
    tail: int = 0  # steps that follow at the end, as in overlap-add

    @property
    def flush_steps(self) -> int:
        return -(-self.tail // self.factor)


@dataclass(frozen=True)
class Carry:
    """One step out for each step in, with a state that is carried along."""


@dataclass(frozen=True)
class Summary:
    """The result has no time axis, and stands for the stream so far."""


TimeRule = PerStep | Sliding | Split | Carry | Summary
PER_STEP = PerStep()
