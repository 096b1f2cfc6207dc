"""Runs a graph on whole sequences in NumPy: the meaning of every op.

Where `quant` has chosen how an op's matrices are stored, they are rounded as in the C.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nnetgen.ir import arithmetic, micro_frontend, ops, quantized_evaluator, signal_evaluator
from nnetgen.ir.fixed_point import rounding_divide
from nnetgen.ir.graph import Graph, Node, in_order
from nnetgen.ir.matrix import quantized_rows
from nnetgen.ir.shapes import Array, Window, step_shape

Matmul = Callable[[Array], Array]
Compute = Callable[[Node, Sequence[Array]], list[Array]]


def evaluate(
    graph: Graph,
    inputs: Sequence[Array],
    wanted: Sequence[Node] | None = None,
    states: dict[Node, Array] | None = None,
    compute: Compute | None = None,
) -> list[Array]:
    """The outputs, or the `wanted` nodes, for one example.

    Inputs are read in C order. `states` carries State nodes from call to call; it starts empty.
    `compute` may take the place of `results_of`.
    """
    wanted = [port.node for port in graph.outputs] if wanted is None else wanted
    states = {} if states is None else states
    given = {
        node: arithmetic.cast(np.asarray(x), node.dtype).reshape([n or -1 for n in node.shape])
        for node, x in zip((port.node for port in graph.inputs), inputs, strict=True)
    }
    results = values_of([*wanted, *graph.updates.values()], given | states, compute)
    states.update(zip(graph.updates, results[len(wanted) :], strict=True))
    return results[: len(wanted)]


def precisely(node: Node, operands: Sequence[Array]) -> list[Array]:
    """`results_of` in float64, so that what is rounded from it is the same on every machine."""
    if isinstance(node.op, ops.Recurrent) and node.dtype.is_float:
        op = replace(node.op, weights=node.op.weights.astype(float))
        node = Node(op, node.operands, node.layer)
    return results_of(node, [x.astype(float) if x.dtype.kind == "f" else x for x in operands])


def values_of(
    roots: Sequence[Node], given: dict[Node, Array], compute: Compute | None = None
) -> list[Array]:
    """The values of any nodes, from those that are `given`."""
    values, further, compute = dict(given), dict[Node, list[Array]](), compute or results_of
    nodes = in_order(roots, lambda node: () if node in given else node.operands)
    uses = Counter([*roots, *(x for node in nodes if node not in given for x in node.operands)])
    for node in (node for node in nodes if node not in given):
        operands = [values[operand] for operand in node.operands]
        with np.errstate(all="ignore"):
            if isinstance(node.op, ops.Result):
                values[node] = further[node.operands[0]][node.op.index - 1]
            else:
                values[node], *further[node] = compute(node, operands)
        for operand in node.operands:
            uses[operand] -= 1
            if not uses[operand]:
                del values[operand]
    return [values[node] for node in roots]


def results_of(node: Node, operands: Sequence[Array]) -> list[Array]:
    """A node's value, and after it any further results, such as a cell's last state."""
    if isinstance(node.op, ops.Scan):
        return _scan(node.op, operands)
    if isinstance(node.op, ops.Recurrent):
        return [*_recur(node, node.op, *operands)]
    if isinstance(node.op, ops.IntegerLSTM):
        return [*quantized_evaluator.run_lstm(node.op, *operands)]
    return [np.asarray(_apply(node, *operands), node.dtype.numpy)]


def _apply(node: Node, *xs: Array) -> Any:
    match op := node.op:
        case ops.Constant():
            return op.value
        case ops.State():
            return np.zeros(step_shape(node.shape)) if op.initial is None else op.initial
        case ops.Linear() | ops.Conv() | ops.Depthwise() if op.epilogue:
            # Doubles hold these sums exactly, and NumPy multiplies them far faster than integers.
            x = quantized_evaluator.centered(xs[0], node.operands[0]).astype(float)
            return op.epilogue(_biased(_products(node, op, x).astype(np.int64), op.bias))
        case ops.Linear() | ops.Conv() | ops.Depthwise():
            total = _biased(_products(node, op, xs[0]), op.bias)
            return op.activation(total + xs[1] if xs[1:] else total)
        case ops.Lookup():
            rows = np.clip(np.nan_to_num(xs[0].astype(float)), 0, len(op.table) - 1).astype(int)
            table = op.stored["table"].real if op.stored else op.table
            return table[rows] + xs[1] if xs[1:] else table[rows]
        case ops.Pool():
            return _pool(node, op, xs[0])
        case ops.Frame():
            return signal_evaluator.frame(op, xs[0])
        case ops.OverlapAdd():
            return signal_evaluator.overlap_add(op, xs[0])
        case ops.Fourier():
            return signal_evaluator.transform(op, xs[0])
        case ops.FilterBank():
            return xs[0] @ op.weights
        case ops.MicroFrontend():
            return micro_frontend.features(op.tables, xs[0][0])[np.newaxis]
        case ops.Truncate():
            steps = xs[0].shape[node.operands[0].shape.index(None)]
            return xs[1][(slice(None),) * node.shape.index(None) + (slice(steps),)]
        case ops.MatMul():
            return xs[0] @ xs[1]
        case ops.Unary():
            return op.activation(xs[0])
        case ops.Conversion() | ops.IntegerSoftmax() | ops.IntegerNormalize():
            return quantized_evaluator.convert(node, xs[0])
        case ops.Binary() if op.epilogue:
            return quantized_evaluator.combine(node, op, *xs)
        case ops.Binary():
            return op.activation(np.asarray(arithmetic.BINARY[op.function](*xs), node.dtype.numpy))
        case ops.Select():
            return np.where(*xs)
        case ops.Cast():
            return arithmetic.cast(xs[0], op.dtype)
        case ops.Reduce():
            x = xs[0].astype(np.int32) if node.type.quant else xs[0]
            return np.expand_dims(arithmetic.REDUCTIONS[op.kind](x, op.axis), op.axis)
        case ops.CumSum():
            return xs[0].cumsum(op.axis, float if node.dtype.is_float else xs[0].dtype)
        case ops.Normalize():
            x = xs[0].astype(float)
            x = x - x.mean(-1, keepdims=True) if op.center else x
            return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + op.epsilon)
        case ops.Reshape():
            return xs[0].reshape([length or -1 for length in op.target])
        case ops.Transpose():
            return xs[0].transpose(op.order)
        case ops.Slice():
            return xs[0][(slice(None),) * op.axis + (op.part,)]
        case ops.Repeat():
            return xs[0].repeat(op.count, op.axis)
        case ops.Concat():
            return np.concatenate(xs, op.axis)
        case ops.Pad():
            padded = _padded(xs[0], op.axis, op.before, max(op.after, 0), op.value)
            return padded[(slice(None),) * op.axis + (slice(min(op.after, 0) or None),)]
    raise AssertionError(f"{node} has no value")


def _scan(op: ops.Scan, operands: Sequence[Array]) -> list[Array]:
    inputs = operands[: len(op.body.inputs)]
    states = dict(zip(op.body.updates, operands[len(inputs) :], strict=True))
    steps = [
        evaluate(op.body, [*step, *inputs[op.sequences :]], states=states)
        for step in zip(*inputs[: op.sequences], strict=True)
    ]
    return [
        np.array([step[index] for step in steps], y.dtype.numpy).reshape(-1, *step_shape(y.shape))
        for index, y in enumerate(port.node for port in op.body.outputs)
    ] + list(states.values())


def _padded(x: Array, axis: int, before: int, after: int, value: float) -> Array:
    widths = [(before, after) if each == axis else (0, 0) for each in range(x.ndim)]
    return np.pad(x, widths, constant_values=value)


def _biased(x: Any, bias: Array | None) -> Any:
    return x if bias is None else x + bias


def _matmuls(node: Node, op: ops.Weighted) -> dict[str, Matmul]:
    """Multiplies rows by each of the op's matrices, by role."""

    def multiply(weights: Array, rounds: bool, diagonal: Array | None, x: Array) -> Array:
        y: Array = (quantized_rows(x) if rounds else x) @ weights
        return y if diagonal is None else y + np.tile(x, len(diagonal) // len(weights)) * diagonal

    return {
        role: partial(multiply, matrix.real, matrix.quantizes_inputs, matrix.diagonal)
        for role, matrix in op.stored.items()
    } or {
        role: partial(multiply, weights, False, None)
        for role, weights in op.matrices(node.operands[0].type).items()
    }


def taps_of(
    x: Array, windows: Sequence[Window], fill: float
) -> Iterator[tuple[tuple[int, ...], Array]]:
    """For each position in the window, what it sees at every position of the result."""
    outer = x.ndim - len(windows) - 1
    counts = [w.positions(length) for w, length in zip(windows, x.shape[outer:-1], strict=True)]
    widths = [(0, 0)] * outer + [(window.before, window.after) for window in windows] + [(0, 0)]
    x = np.pad(x, widths, constant_values=fill)
    for tap in itertools.product(*(range(window.size) for window in windows)):
        parts = [
            slice(k * w.dilation, k * w.dilation + count * w.stride, w.stride)
            for k, w, count in zip(tap, windows, counts, strict=True)
        ]
        yield tap, x[(*[slice(None)] * outer, *parts)]


def _products(node: Node, op: ops.Linear | ops.Conv | ops.Depthwise, x: Array) -> Any:
    """The sums of weights times inputs."""
    if isinstance(op, ops.Linear):
        return _matmuls(node, op)[""](x)
    seen = dict(taps_of(x, op.windows, 0))
    if isinstance(op, ops.Depthwise):
        return sum(values * op.kernel[tap] for tap, values in seen.items())
    if not op.stored:
        return sum(values @ op.kernel[tap] for tap, values in seen.items())
    # All that a window sees is one row of im2col, and so has one scale.
    axes = op.axes(node.operands[0].type)
    taps = sorted(seen, key=lambda tap: tap if axes == sorted(axes) else tap[::-1])
    return _matmuls(node, op)[""](np.concatenate([seen[tap] for tap in taps], -1))


def _pool(node: Node, op: ops.Pool, x: Array) -> Any:
    windows, divisor = [], np.ones(())
    for axis, window in enumerate(op.windows, x.ndim - len(op.windows) - 1):
        if axis == node.type.time_axis:
            x = _padded(x, axis, window.before, window.after, op.fill(node.operands[0].type))
            window = replace(window, before=0, after=0)
        windows.append(window)
        real = sum(seen for _, seen in taps_of(np.ones((x.shape[axis], 1)), [window], 0))
        divisor = divisor * np.reshape(real, (-1,) + (1,) * (x.ndim - axis - 1))
    if op.kind == "max":
        return np.max([seen for _, seen in taps_of(x.astype(float), windows, -np.inf)], 0)
    total: Any = sum(seen for _, seen in taps_of(x.astype(float), windows, 0))
    return rounding_divide(total, divisor) if node.type.quant else total / divisor


def _recur(node: Node, op: ops.Recurrent, projected: Array, *others: Array) -> tuple[Array, Array]:
    """h at every step, and the last state."""
    (batch, steps, _), dtype = projected.shape, node.dtype.numpy
    advance: Callable[[Array, Array], Array] = partial(_advance, op, _matmuls(node, op))
    if isinstance(op, ops.IntegerRecurrent):
        advance = quantized_evaluator.cell_step(op)
    state = others[0] if op.has_initial else np.zeros((batch, op.state_size), dtype)
    sequence = np.empty((batch, steps, op.units), dtype)
    for step in range(steps):
        new = advance(projected[:, step], state)
        state = np.where(others[-1][:, step, None] != 0, new, state) if op.has_mask else new
        sequence[:, step] = state[:, : op.units]
    return sequence, state if node.dtype.is_float else state.astype(dtype)


def _advance(op: ops.Recurrent, matmuls: dict[str, Matmul], x: Array, state: Array) -> Any:
    n, extras = op.units, op.extras

    def clipped(value: Array) -> Array:
        return value if extras.clip is None else np.clip(value, -extras.clip, extras.clip)

    def gate(value: Array) -> Array:
        return op.gate(clipped(value))

    def activation(value: Array) -> Array:
        return op.activation(clipped(value))

    h, c = state[:, :n], state[:, n:]
    recurrent = _biased(matmuls["gates" if op.cell == "gru" else "recurrent"](h), op.bias)
    total = x[:, : recurrent.shape[-1]] + recurrent
    if op.cell == "rnn":
        return activation(total)
    if op.cell == "lstm":
        into, forget, candidate, out = np.split(total, 4, -1)
        if (peepholes := extras.peepholes) is not None:
            into, forget = into + peepholes[0] * c, forget + peepholes[1] * c
        input_gate = gate(into)
        forget_gate = 1 - input_gate if extras.coupled else gate(forget)
        c = forget_gate * c + input_gate * activation(candidate)
        output_gate = gate(out if peepholes is None else out + peepholes[2] * c)
        h, bound = output_gate * (extras.closing or op.activation)(c), extras.state_clip
        return np.concatenate([h, c if bound is None else np.clip(c, -bound, bound)], -1)
    update, reset = gate(total[:, :n]), gate(total[:, n : 2 * n])
    if op.cell == "gru_reset_after":
        remembered = reset * recurrent[:, 2 * n :]
    else:
        remembered = matmuls["candidate"](reset * h)
    return update * h + (1 - update) * activation(x[:, 2 * n :] + remembered)
