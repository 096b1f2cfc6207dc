"""Recurrent cells."""

import math
from dataclasses import dataclass
from typing import Literal

from nnetgen.errors import LayerError
from nnetgen.ir.activations import Activation
from nnetgen.ir.fixed_point import Epilogue, SampledFunction
from nnetgen.ir.ops.matmul import Weighted, expect_bias, expect_features
from nnetgen.ir.shapes import Array, describe, step_size
from nnetgen.ir.time_rules import PER_STEP, Carry, TimeRule
from nnetgen.ir.types import DType, Quant, TensorType

Cell = Literal["rnn", "gru", "gru_reset_after", "lstm"]
GATES: dict[Cell, int] = {"rnn": 1, "gru": 3, "gru_reset_after": 3, "lstm": 4}


@dataclass(frozen=True, eq=False)
class CellExtras:
    """What few cells have. All but `clip` are an LSTM's."""

    clip: float | None = None  # bounds the input of each gate, and of the candidate
    peepholes: Array | None = None  # (3, units): the share of c that gates i, f and o get
    coupled: bool = False  # f is 1 - i
    closing: Activation | None = None  # turns c into h, if not the cell's activation
    state_clip: float | None = None  # bounds c after each step

    def __bool__(self) -> bool:
        """Whether the step itself differs from the usual one."""
        return self.coupled or any(x is not None for x in (self.clip, self.peepholes, self.closing))


NO_EXTRAS = CellExtras()


@dataclass(frozen=True, eq=False)
class Recurrent(Weighted):
    """A cell run along axis 1 of a projected input: (batch, steps, gates * units).

    Gates are in the order z, r, h for a GRU and i, f, c, o for an LSTM. Further operands, where
    flagged, are the initial state (batch, state_size) and the mask (batch, steps), whose zeros
    leave the state as it was. An LSTM's state is h, then c. The result is h at every step. A
    `Result` node gives the second one, which is the last state.
    """

    cell: Cell
    weights: Array
    # Added to state @ weights. Only "gru_reset_after" has one that the projection cannot absorb.
    bias: Array | None
    activation: Activation
    gate: Activation
    has_initial: bool = False
    has_mask: bool = False
    extras: CellExtras = NO_EXTRAS

    @property
    def units(self) -> int:
        return int(self.weights.shape[0])

    @property
    def state_size(self) -> int:
        return self.units * (2 if self.cell == "lstm" else 1)

    def state_type(self, projected: TensorType) -> TensorType:
        return TensorType(DType.F32, (projected.shape[0], self.state_size))

    def infer(self, *operands: TensorType) -> TensorType:
        projected, width = operands[0], GATES[self.cell] * self.units
        if projected.rank != 3:
            raise LayerError(f"takes (batch, steps, features), not {projected.rank} axes")
        if self.weights.shape[1] != width:
            raise LayerError(f"its recurrent weights have shape {self.weights.shape}")
        self._expect_projection(projected, width)
        expect_bias(self.bias, width)
        if self.has_initial and operands[1] != self.state_type(projected):
            raise LayerError(f"its initial state has shape {describe(operands[1].shape)}")
        if self.has_mask and operands[-1].shape != projected.shape[:2]:
            raise LayerError(f"its mask has shape {describe(operands[-1].shape)}")
        return projected.with_length(2, self.units)

    def _expect_projection(self, projected: TensorType, width: int) -> None:
        expect_features(projected, width)

    def time_rule(self, x: TensorType, result: TensorType) -> TimeRule:
        return Carry() if x.time_axis == 1 else PER_STEP

    def macs(self, result: TensorType, *operands: TensorType) -> int:
        return step_size(result.shape[:2]) * self.weights.size

    def matrices(self, x: TensorType) -> dict[str, Array]:
        if self.cell != "gru":
            return {"recurrent": self.weights}
        # The reset gate comes between the two matmuls.
        split = 2 * self.units
        return {"gates": self.weights[:, :split], "candidate": self.weights[:, split:]}


# The scale of what goes into an integer cell's gates, and a bound on the recurrent term.
PROJECTION = Quant.of(2**-12)
MOST_RECURRENT_TERM = 2**24 - 1


@dataclass(frozen=True, eq=False, kw_only=True)
class IntegerRecurrent(Recurrent):
    """The same cell, with a projected input in int32, and a state in plain int16.

    Its tables take the place of the activations. That of the gates holds -2^15 times their value,
    since int16 could not hold a gate of 1 otherwise. The other two give steps of h.
    """

    quant: Quant  # of h
    epilogue: Epilogue  # takes h times the weights to the projection's scale
    gate_table: SampledFunction
    activation_table: SampledFunction
    closing_table: SampledFunction  # of an LSTM's c
    cell_shift: int  # a step of c is 2^cell_shift steps of h

    @property
    def cell_limits(self) -> tuple[int, int]:
        """Those of an LSTM's c, in its own steps."""
        steps = (self.extras.state_clip or math.inf) / (self.quant.step * 2**self.cell_shift)
        return round(max(-steps, -32768)), round(min(steps, 32767))

    def state_type(self, projected: TensorType) -> TensorType:
        return super().state_type(projected).with_dtype(DType.I16)

    def _expect_projection(self, projected: TensorType, width: int) -> None:
        if projected != TensorType(DType.I32, (*projected.shape[:2], width), PROJECTION):
            raise LayerError(f"its weights do not fit {projected}")

    def infer(self, *operands: TensorType) -> TensorType:
        return TensorType(DType.I16, super().infer(*operands).shape, self.quant)
