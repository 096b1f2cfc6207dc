"""Recurrent cells in integers, with 16-bit state and gates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Activation, Array, Builder, DType, Node, Quant, ops
from nnetgen.ir.fixed_point import SampledFunction
from nnetgen.ir.ops.recurrent import MOST_RECURRENT_TERM, PROJECTION
from nnetgen.nn.quantized.arithmetic import Output
from nnetgen.nn.quantized.saturating import LARGEST_RESULT, convert, reach, sampled
from nnetgen.quant.calibration import ranges
from nnetgen.quant.calibration.quantizer import Quantizer
from nnetgen.quant.calibration.weighted import some_rows
from nnetgen.quant.calibration.weights import rounded

# A table with a shift of 0 spans this much on each side.
_SPAN = 32768 * PROJECTION.step
_LARGEST_SHIFT = 12
# A wider range is safer on other data, and is taken if it costs no more than this.
_ALLOWANCE = 1.1
_MOST_ROWS = 1 << 15


def cell(q: Quantizer, build: Builder, node: Node, op: ops.Recurrent) -> Node:
    if op.extras.peepholes is not None or op.extras.coupled:
        raise LayerError("an LSTM with peepholes or coupled gates has no integer form")
    low, high = ranges.flat_ends(op.gate)[1]
    if op.cell != "rnn" and (low < 0 or high > 1):
        raise LayerError(f"a gate of {op.gate} has no integer form: it must go from 0 to 1")
    wanted, results = q.floats[node], [x for x in q.readers[node] if isinstance(x.op, ops.Result)]
    states = [q.floats[x] for x in (*results, *node.operands[1 : 1 + op.has_initial])]
    # An initial h may be larger than the activation ever gives.
    largest = max(np.abs(x[..., : op.units]).max() for x in (wanted, *states))
    shift = _flat_shift(op.activation)
    least = math.ceil(math.log2(max(2 * largest / _SPAN, 1)))
    if least > _LARGEST_SHIFT - 4:
        raise LayerError("its state grows too large for 16 bits")

    @cache
    def tried(shift: int, cell_shift: int) -> Node:
        return _with_operands(q, build, node, _in_integers(op, wanted, largest, shift, cell_shift))

    def best(make: Callable[[int], Node], choices: Sequence[int]) -> tuple[int, Node]:
        made = {choice: make(choice) for choice in choices}
        if len(made) == 1:
            return made.popitem()
        errors = {
            x: np.std(q.integers[y] * y.type.quant.step - wanted)
            for x, y in made.items()
            if y.type.quant
        }
        choice = max(x for x in choices if errors[x] <= _ALLOWANCE * min(errors.values()))
        return choice, made[choice]

    shifts = range(least, least + 5, 2) if shift is None else [shift]
    # In an LSTM, c can be many times as large as h.
    cell_shifts = range(1, 6, 2) if shift is None else range(3, 10, 2)
    shift, y = best(lambda shift: tried(shift, cell_shifts[1]), shifts)
    if op.cell == "lstm":
        # Where the graph reads or gives c itself, its range must hold those values.
        seen = max((np.abs(x).max() / reach(y) for x in states), default=0)
        choices = [x for x in cell_shifts if 2**x >= seen] or cell_shifts[-1:]
        _, y = best(partial(tried, shift), choices)
    for result in results:
        q.made[result] = _last_state(q, build, result, y)
    return y


def _flat_shift(activation: Activation) -> int | None:
    """The least shift of a table at whose ends the function is flat, if it ever is."""
    size = np.abs(ranges.flat_ends(activation)[0]).max()
    return math.ceil(math.log2(max(size / _SPAN, 1))) if np.isfinite(size) else None


def _table(function: Callable[[Array], Array], shift: int, out_step: float) -> SampledFunction:
    steps = sampled(function, PROJECTION.step * 2**shift, out_step)
    return SampledFunction(np.rint(steps).clip(-32768, 32767).astype(np.int16), shift)


def _in_integers(
    op: ops.Recurrent, h: Array, largest: float, shift: int, cell_shift: int
) -> ops.IntegerRecurrent:
    clip, closing = op.extras.clip or math.inf, op.extras.closing or op.activation

    def activation(x: Array) -> Array:
        return op.activation(x.clip(-clip, clip))

    ends = np.array([*ranges.extent(sampled(activation, PROJECTION.step * 2**shift, 1)), largest])
    quant = ranges.spanning(ranges.extent(ends), DType.I16)
    # The closing function gets c, whose step is not the projection's.
    to_projection = round(math.log2(quant.step / PROJECTION.step)) + cell_shift
    closing_shift = _flat_shift(closing)
    closing_shift = (
        to_projection if closing_shift is None else max(closing_shift, to_projection - 14)
    )
    closing_table = _table(closing, closing_shift, quant.step)

    bias = np.zeros(op.weights.shape[1]) if op.bias is None else op.bias
    rows = np.rint(some_rows(h.reshape(-1, op.units), _MOST_ROWS).astype(float) / quant.step)
    result = rounded(op.weights, bias, quant.step, 32768, rows)
    factors = quant.step * result.scales / PROJECTION.step
    if (largest := (result.most * factors).max()) > LARGEST_RESULT:
        raise LayerError("its state and weights are too large for sums of 32 bits")
    epilogue = Output(DType.I32, PROJECTION).epilogue(factors)
    if largest >= MOST_RECURRENT_TERM:
        epilogue = replace(epilogue, low=-MOST_RECURRENT_TERM, high=MOST_RECURRENT_TERM)
    return ops.IntegerRecurrent(
        **vars(replace(op, weights=result.values, bias=result.bias)),
        quant=quant,
        epilogue=epilogue,
        gate_table=_table(
            lambda x: op.gate(x.clip(-clip, clip)), _flat_shift(op.gate) or 0, -(2**-15)
        ),
        activation_table=_table(activation, shift, quant.step),
        closing_table=replace(closing_table, shift=closing_shift - to_projection),
        cell_shift=cell_shift,
    )


def _state_types(op: ops.IntegerRecurrent) -> list[Output]:
    """Those of h, and of an LSTM's c."""
    shifts = (0, op.cell_shift)[: op.state_size // op.units]
    return [Output(DType.I16, Quant.of(op.quant.step * 2**shift)) for shift in shifts]


def _parts(build: Builder, state: Node, op: ops.Recurrent) -> list[Node]:
    return [
        build.slice(state, 1, slice(n, n + op.units)) for n in range(0, op.state_size, op.units)
    ]


def _with_operands(q: Quantizer, build: Builder, node: Node, op: ops.IntegerRecurrent) -> Node:
    projected = q.made[node.operands[0]]
    if projected.dtype is not DType.I32:
        projected = q.to(node.operands[0], Output(DType.I32, PROJECTION), node.layer)
    operands = [projected]
    if op.has_initial:
        initial, types = node.operands[1], _state_types(op)
        if (
            isinstance(initial.op, ops.Concat)
            and [x.shape[1] for x in initial.operands] == [op.units] * 2
        ):
            parts = [q.to(x, out) for x, out in zip(initial.operands, types, strict=True)]
        else:
            given = q.halves.get(initial) or _parts(build, q.integer(initial), op)
            parts = [convert(build, x, out) for x, out in zip(given, types, strict=True)]
        operands.append(build.concat([build.reinterpret(x, None) for x in parts], 1))
    return build.apply(op, *operands, *[q.truth(node.operands[-1]) for _ in range(op.has_mask)])


def _last_state(q: Quantizer, build: Builder, result: Node, sequence: Node) -> Node:
    op = sequence.op
    assert isinstance(op, ops.IntegerRecurrent)
    state = build.apply(ops.Result(op.state_type(sequence.type)), sequence)
    types = _state_types(op)
    h, *c = (
        build.reinterpret(x, out.quant)
        for x, out in zip(_parts(build, state, op), types, strict=True)
    )
    if not c:
        return h
    q.halves[result] = h, c[0]
    return build.concat([convert(build, h, types[1]), *c], 1)
