"""GRU, LSTM and plain recurrent layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import IDENTITY, Activation, Array, Builder, Node, ops
from nnetgen.ir.builder import as_float32

_BACKWARDS = slice(None, None, -1)


@dataclass(frozen=True)
class RecurrentResult:
    sequence: Node  # h after every step; a masked step repeats the state before it
    states: tuple[Node, ...]  # h, and an LSTM's c, after the last step


class AnyCell(Protocol):
    @property
    def state_count(self) -> int: ...

    @property
    def state_shapes(self) -> list[tuple[int, ...]]: ...

    def lower(
        self, build: Builder, x: Node, initial: Sequence[Node] = (), mask: Node | None = None
    ) -> RecurrentResult: ...


@dataclass(frozen=True, eq=False)
class Recurrent:
    """Columns are in the gate order of `ops.Recurrent`."""

    cell: ops.Cell
    kernel: Array  # (inputs, gates * units)
    recurrent_kernel: Array  # (units, gates * units)
    bias: Array | None
    recurrent_bias: Array | None  # "gru_reset_after" only
    activation: Activation
    gate: Activation = IDENTITY
    extras: ops.CellExtras = ops.NO_EXTRAS

    @property
    def units(self) -> int:
        return int(self.recurrent_kernel.shape[0])

    @property
    def state_count(self) -> int:
        return 2 if self.cell == "lstm" else 1

    @property
    def state_shapes(self) -> list[tuple[int, ...]]:
        return [(self.units,)] * self.state_count

    def lower(
        self, build: Builder, x: Node, initial: Sequence[Node] = (), mask: Node | None = None
    ) -> RecurrentResult:
        """Run over (batch, steps, inputs). Each initial state is (batch, units)."""
        return self.lower_projected(build, build.linear(x, self.kernel, self.bias), initial, mask)

    def lower_projected(
        self, build: Builder, projected: Node, initial: Sequence[Node], mask: Node | None = None
    ) -> RecurrentResult:
        if len(initial) not in (0, self.state_count):
            raise LayerError(f"takes {self.state_count} initial states, not {len(initial)}")
        if any(state.shape[-1:] != (self.units,) for state in initial):
            raise LayerError(f"its initial states must have {self.units} features each")
        op = ops.Recurrent(
            self.cell,
            as_float32(self.recurrent_kernel),
            None if self.recurrent_bias is None else as_float32(self.recurrent_bias),
            self.activation,
            self.gate,
            has_initial=bool(initial),
            has_mask=mask is not None,
            extras=self.extras,
        )
        start = build.real(build.concat(initial, -1)) if initial else None
        sequence = build.apply(op, *filter(None, (projected, start, mask)))
        final = build.apply(ops.Result(op.state_type(projected.type)), sequence)
        states = tuple(
            build.slice(final, -1, slice(index * self.units, (index + 1) * self.units))
            for index in range(self.state_count)
        )
        return RecurrentResult(sequence, states)


def fold_biases(cell: ops.Cell, bias: Array, recurrent_bias: Array) -> tuple[Array, Array | None]:
    """The two add up to one, unless a reset gate comes between them."""
    return (bias, recurrent_bias) if cell == "gru_reset_after" else (bias + recurrent_bias, None)


def reverse_steps(build: Builder, x: Node, axis: int = 1) -> Node:
    return build.slice(x, axis, _BACKWARDS)


def run_cells(
    build: Builder,
    cells: Sequence[AnyCell],
    x: Node,
    initial: Sequence[Node],
    mask: Node | None,
    backwards: bool,
) -> tuple[RecurrentResult, Node | None]:
    """Run a stack of cells over (batch, steps, inputs), in either direction. Gives the last one's
    sequence with the states of all, and the mask. Both are in the order in which the steps ran."""
    if backwards:
        x, mask = reverse_steps(build, x), mask and reverse_steps(build, mask)
    states: list[Node] = []
    for cell in cells:
        result = cell.lower(build, x, initial[len(states) :][: cell.state_count], mask)
        x = result.sequence
        states += result.states
    return RecurrentResult(x, tuple(states)), mask


def zero_masked_steps(build: Builder, sequence: Node, mask: Node) -> Node:
    return build.masked(build.expand_dims(mask, -1), sequence)


def any_so_far(build: Builder, mask: Node) -> Node:
    """For a (batch, steps) mask: 0 before its first 1, and 1 from there on."""
    weights = np.zeros((1, 1), np.float32)
    latch = ops.Recurrent("rnn", weights, None, IDENTITY, IDENTITY, has_mask=True)
    return build.squeeze(build.apply(latch, build.real(build.expand_dims(mask, -1)), mask), [-1])
