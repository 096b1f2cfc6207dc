"""What every op must state, and the ops that compute nothing."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from nnetgen.errors import LayerError
from nnetgen.ir.shapes import Array, fixed
from nnetgen.ir.time_rules import PER_STEP, Summary, TimeRule
from nnetgen.ir.types import DType, Quant, TensorType


class Op(ABC):
    def __init_subclass__(cls, abstract: bool = False) -> None:
        """An op that leaves something unstated fails at import, and not on some user's model."""
        unstated = [
            name for name in sorted(Op.__abstractmethods__) if getattr(cls, name) is vars(Op)[name]
        ]
        if unstated and not abstract:
            raise TypeError(f"the op {cls.__name__} does not state its {' or '.join(unstated)}")

    @abstractmethod
    def infer(self, *operands: TensorType) -> TensorType:
        """The type of the result. Operands that do not fit raise `LayerError`."""

    @abstractmethod
    def time_rule(self, x: TensorType, result: TensorType) -> TimeRule:
        """Asked only if `x`, the first operand, has a time axis. Others are read step by step."""

    @abstractmethod
    def macs(self, result: TensorType, *operands: TensorType) -> int:
        """Multiply-adds for each step of the result."""


class EachStep(Op, abstract=True):
    """For ops that never look across steps."""

    def time_rule(self, x: TensorType, result: TensorType) -> TimeRule:
        return PER_STEP


class NoMacs(Op, abstract=True):
    """For ops that multiply by no matrix or kernel."""

    def macs(self, result: TensorType, *operands: TensorType) -> int:
        return 0


def common_dtype(*operands: TensorType, wanted: DType | None = None) -> DType:
    """The element type of all the operands, which hold real values and not quantised ones."""
    dtype = wanted or operands[0].dtype
    for operand in operands:
        if operand.dtype is not dtype or operand.quant:
            raise LayerError(f"it works in {dtype}, and is given {operand}")
    return dtype


@dataclass(frozen=True, eq=False)
class Input(EachStep, NoMacs):
    """A tensor that the caller supplies."""

    type: TensorType

    def infer(self, *operands: TensorType) -> TensorType:
        return self.type


@dataclass(frozen=True, eq=False)
class State(EachStep, NoMacs):
    """A tensor that is carried from one run to the next by `Graph.updates`."""

    type: TensorType
    initial: Array | None = None  # if not zeros

    def infer(self, *operands: TensorType) -> TensorType:
        for length in self.type.shape:
            fixed(length, "keeps state along")
        return self.type


@dataclass(frozen=True, eq=False)
class Constant(EachStep, NoMacs):
    value: Array
    quant: Quant | None = None

    def infer(self, *operands: TensorType) -> TensorType:
        return TensorType(DType(self.value.dtype.name), self.value.shape, self.quant)


@dataclass(frozen=True, eq=False)
class Result(NoMacs):
    """A further result of its operand's op, such as a recurrent cell's last state."""

    type: TensorType
    index: int = 1

    def infer(self, *operands: TensorType) -> TensorType:
        return self.type

    def time_rule(self, x: TensorType, result: TensorType) -> TimeRule:
        return Summary() if result.time_axis is None else PER_STEP
