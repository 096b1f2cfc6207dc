"""The meaning of the ops that only quantised tensors have, and of arithmetic with an epilogue."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnetgen.ir import arithmetic, fixed_point, ops
from nnetgen.ir.graph import Node
from nnetgen.ir.shapes import Array
from nnetgen.ir.types import DType


def centered(x: Array, node: Node) -> Array:
    """A node's values, less its zero point."""
    return np.asarray(x.astype(np.int64) - node.type.zero)


def convert(node: Node, x: Array) -> Any:
    (source,) = node.operands
    match op := node.op:
        case ops.Quantize():
            return fixed_point.quantize(x, op.dtype, op.quant, op.to_even)
        case ops.Dequantize() if source.type.quant:
            return centered(x, source).astype(np.float32) * source.type.quant.scale
        case ops.Requantize(divisor=0):
            return op.epilogue(centered(x, source))
        case ops.Requantize():
            mean = fixed_point.rounding_divide(x.astype(np.int64), op.divisor)
            return mean.clip(op.epilogue.low, op.epilogue.high)
        case ops.Table():
            return op.values[x.astype(int) - source.dtype.limits[0]]
        case ops.Interpolate():
            y = fixed_point.interpolated(op.values, x.astype(np.int64))
            return y + 128 >> 8 if op.dtype is DType.I8 else y
        case ops.IntegerNormalize():
            return fixed_point.normalized(
                x.astype(np.int64), op.center, op.root_of_epsilon, op.gain
            )
        case ops.Logistic():
            return fixed_point.logistic(x.astype(np.int64), op.multiplier, op.shift, op.is_tanh)
        case ops.IntegerSoftmax() if op.multiplier:
            return fixed_point.softmax_of_int16(x.astype(np.int64), op.multiplier, op.tables)
        case ops.IntegerSoftmax():
            return fixed_point.softmax_of_int8(x.astype(np.int64), op.tables, op.dtype)
    return x


def combine(node: Node, op: ops.Binary, *xs: Array) -> Array:
    assert op.epilogue
    terms = [
        centered(x, source) << op.headroom for x, source in zip(xs, node.operands, strict=True)
    ]
    terms = [scale(x) for scale, x in zip(op.to_one_scale, terms, strict=False)] or terms
    return op.epilogue(arithmetic.BINARY[op.function](*terms))


def cell_step(op: ops.IntegerRecurrent) -> Callable[[Array, Array], Array]:
    """What gives the next state, from one step's projected input and the state."""
    n, half, weights = op.units, 1 << 14, op.weights.astype(float)
    bias = np.zeros(weights.shape[1], np.int64) if op.bias is None else op.bias

    def recurrent(h: Array, part: slice) -> Array:
        sums = (h @ weights[:, part]).astype(np.int64) + bias[part]
        return op.epilogue.of_channels(part)(sums)

    def advance(x: Array, state: Array) -> Any:
        h, c = np.split(state.astype(np.int64), [n], -1)
        term = recurrent(h, slice(2 * n if op.cell == "gru" else None))
        total = x[:, : term.shape[-1]] + term
        if op.cell == "rnn":
            return op.activation_table(total)
        if op.cell == "lstm":
            into, forget, _, out = np.split(-op.gate_table(total), 4, -1)
            added = into * op.activation_table(total[:, 2 * n : 3 * n])
            c = (forget * c + half >> 15) + (added + (half << op.cell_shift) >> 15 + op.cell_shift)
            h = out * op.closing_table(c) + half >> 15
            return np.concatenate([h, c.clip(*op.cell_limits)], -1)
        update, reset = np.split(-op.gate_table(total[:, : 2 * n]), 2, -1)
        if op.cell == "gru":
            remembered = recurrent(reset * h + half >> 15, slice(2 * n, None))
        else:
            upper, lower = np.divmod(term[:, 2 * n :], 512)
            remembered = (reset * upper + (reset * lower >> 9) + 32) >> 6
        candidate = op.activation_table(x[:, 2 * n :] + remembered)
        return candidate + (update * (h - candidate) + half >> 15)

    return advance


def run_lstm(op: ops.IntegerLSTM, projected: Array, state: Array) -> tuple[Array, Array]:
    """h at every step, and the last state."""

    def squashed(x: Array, is_tanh: bool, shift: int = 0) -> Array:
        return fixed_point.logistic(x, 3 << max(shift, 0), max(-shift, 0), is_tanh)

    limits = (-op.cell_limit, op.cell_limit) if op.cell_limit else (-32768, 32767)
    h, c = np.split(state.astype(np.int64), 2, -1)
    sequence = []
    for x in projected.swapaxes(0, 1):
        total = (x + op.recurrent(h @ op.weights)).clip(-32768, 32767)
        into, forget, candidate, out = (
            squashed(gate, index == 2) for index, gate in enumerate(np.split(total, 4, -1))
        )
        c = (op.forget(forget * c) + op.candidate(into * candidate)).clip(*limits)
        sequence.append(op.hidden(out * squashed(c, True, op.cell_shift)))
        h = sequence[-1] - op.hidden.zero_point
    last = np.concatenate([h, c], -1).astype(np.int16)
    return np.stack(sequence, 1).astype(op.hidden.dtype.numpy), last
