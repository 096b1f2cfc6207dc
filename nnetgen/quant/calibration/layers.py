"""One rule for each float op: the integer nodes that take its place."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Builder, DType, Node, Quant, ops
from nnetgen.ir.fixed_point import quantize
from nnetgen.ir.shapes import step_size
from nnetgen.nn.quantized import activations, arithmetic
from nnetgen.nn.quantized.arithmetic import Output, centered, step
from nnetgen.nn.quantized.saturating import convert, from_plain, function_of, reach
from nnetgen.quant.calibration import ranges
from nnetgen.quant.calibration.arithmetic import binary, common_type, select
from nnetgen.quant.calibration.cells import cell
from nnetgen.quant.calibration.quantizer import Quantizer
from nnetgen.quant.calibration.weighted import weighted
from nnetgen.quant.calibration.widths import clamps


def _unary(q: Quantizer, build: Builder, node: Node, op: ops.Unary) -> Node:
    (source,), name = node.operands, op.activation.name
    if node in q.clamped and q.made[source].type.quant:
        return q.made[source]
    if clamps(node):
        bounds = ranges.flat_ends(op.activation)[1]
        return q.to(source, replace(q.fitted(node), bounds=bounds), node.layer)
    if name == "one":
        return build.real(build.apply(op, build.reinterpret(q.integer(source), None)))
    if op.activation.elementwise:
        return function_of(build, q.integer(source), op.activation, q.output(node, 0))
    if name != "softmax":
        raise LayerError(f"the activation {name} has no integer form")
    if step(x := q.integer(source, DType.I16)) > 1:
        raise LayerError("the input of its softmax is too large for 16 bits")
    y = activations.softmax(build, x, 1, Output(DType.I16, Quant.of(2**-15)))
    return y if q.dtype(node) is DType.I16 else convert(build, y, q.fitted(node))


def _cast(q: Quantizer, build: Builder, node: Node, op: ops.Cast) -> Node:
    """A cast to float waits for its readers, which take the whole numbers themselves."""
    (x,) = node.operands
    if not x.dtype.is_float:
        return build.apply(op, q.made[x])
    return (
        q.truth(x) if op.dtype is DType.BOOL else build.convert(_truncated(q, build, x), op.dtype)
    )


def _truncated(q: Quantizer, build: Builder, x: Node) -> Node:
    if not x.dtype.is_float:
        return q.made[x]
    if isinstance(q.made[x].op, ops.Cast):
        return q.made[x].operands[0]
    if step(y := q.integer(x, DType.I16)) > 1:
        raise LayerError("it needs whole numbers that are too large for 16 bits")
    return build.divide_truncating(centered(build, y), min(round(1 / step(y)), 1 << 16))


def _lookup(q: Quantizer, build: Builder, node: Node, op: ops.Lookup) -> Node:
    """Its range is that of all rows, since the data may not have used them all."""
    index = _truncated(q, build, node.operands[0])
    if not node.dtype.is_float:
        return build.apply(op, index)
    quant = ranges.spanning(ranges.extent(op.table), dtype := q.dtype(node))
    return build.reinterpret(build.lookup(index, quantize(op.table, dtype, quant)), quant)


def _summed(q: Quantizer, build: Builder, node: Node, kind: Any, axes: list[int]) -> Node:
    x = q.integer(node.operands[0])
    lengths = [x.shape[axis] for axis in axes]
    terms = step_size(lengths)
    if None not in lengths and terms * reach(x) / step(x) < 2**30:
        out = q.output(node, reach(x) * (terms if kind == "sum" else 1))
        return arithmetic.reduce(build, x, kind, axes, True, out)
    # 64 bits hold the sum of 2^40 steps, with 8 fractional bits for a mean.
    wide = build.convert(centered(build, x), DType.I64)
    total = build.reduce(wide, "sum", axes, keepdims=True)
    if kind == "sum":
        return from_plain(build, total, step(x), q.output(node, 0))
    count = build.reduce(build.activate(wide, "one"), "sum", axes, keepdims=True)
    mean = build.divide_truncating(build.multiply(total, 256), count)
    return from_plain(build, mean, step(x) / 256, q.output(node, 0))


def _reduce(q: Quantizer, build: Builder, node: Node, op: ops.Reduce) -> Node:
    if op.kind in ("sum", "mean"):
        return _summed(q, build, node, op.kind, [op.axis])
    if op.kind == "product":
        raise LayerError("a product along an axis has no integer form")
    x = q.integer(node.operands[0])
    if op.kind != "argmax":
        return build.reinterpret(build.apply(op, build.reinterpret(x, None)), x.type.quant)
    y = build.apply(replace(op, index_type=DType.I32), build.reinterpret(x, None))
    return build.convert(y, node.dtype)


def _cumsum(q: Quantizer, build: Builder, node: Node, op: ops.CumSum) -> Node:
    x = q.integer(node.operands[0])
    total = build.apply(op, build.convert(centered(build, x), DType.I64))
    return from_plain(build, total, step(x), q.output(node, 0))


def _pool(q: Quantizer, build: Builder, node: Node, op: ops.Pool) -> Node:
    """The mean of a whole image is far smaller than its pixels, and so gets its own scale."""
    x, axes = q.integer(node.operands[0]), op.axes(node.type)
    pairs = zip(op.windows, sorted(axes), strict=True)
    if op.kind == "mean" and all(
        w.size == x.shape[a] and not (w.before or w.after) for w, a in pairs
    ):
        return _summed(q, build, node, "mean", axes)
    if op.time_fill is not None:
        op = replace(op, time_fill=_stored(x, op.time_fill))
    return build.apply(op, x)


def _stored(x: Node, value: float) -> float:
    assert x.type.quant
    return float(quantize(np.array(value), x.dtype, x.type.quant))


def _normalize(q: Quantizer, build: Builder, node: Node, op: ops.Normalize) -> Node:
    x = q.integer(node.operands[0], DType.I16)
    if step_size(x.shape[-1:]) > 1 << 22:
        raise LayerError("it normalises too many values for sums of 64 bits")
    root = min(round(16 * math.sqrt(op.epsilon) / step(x)), 1 << 26)
    gain = int(np.clip(1 / q.fitted(node, DType.I16).step, 1, 1 << 20))
    return build.apply(ops.IntegerNormalize(op.center, root, gain), x)


def _matmul(q: Quantizer, build: Builder, node: Node, op: ops.MatMul) -> Node:
    dtype = common_type(q, node, node.operands)
    x, y = (q.integer(each, dtype) for each in node.operands)
    if (terms := step_size(x.shape[-1:])) > 1 << 14:
        raise LayerError(f"it sums {terms:,} products, which is too many for its accumulator")
    largest = reach(x) * reach(y) * terms
    out = q.output(node, largest, dtype if dtype is DType.I16 else None)
    return arithmetic.matmul(build, x, y, out)


def _concat(q: Quantizer, build: Builder, node: Node, op: ops.Concat) -> Node:
    dtype = common_type(q, node, node.operands)
    out = q.fitted(node, dtype)
    return build.apply(op, *(q.to(x, out, node.layer) for x in node.operands))


def _pad(q: Quantizer, build: Builder, node: Node, op: ops.Pad | ops.Frame) -> Node:
    x = q.integer(node.operands[0])
    if op.value and math.isfinite(op.value):
        x = q.to(node.operands[0], q.fitted(node, x.dtype), node.layer)
    return build.apply(replace(op, value=_stored(x, op.value)), x)


def _moved(q: Quantizer, build: Builder, node: Node, op: ops.Movement) -> Node:
    (x,) = node.operands
    if isinstance(op, ops.Slice) and op.axis == 1 and x in q.halves:
        units, taken = step_size(x.shape[1:]) // 2, range(step_size(x.shape[1:]))[op.part]
        if taken in (range(units), range(units, 2 * units)):
            return q.halves[x][taken.start > 0]
    if isinstance(q.made[x].op, ops.Cast):
        return build.real(build.apply(op, q.made[x].operands[0]))
    return build.apply(op, q.integer(x))


def _truncate(q: Quantizer, build: Builder, node: Node, op: ops.Truncate) -> Node:
    return build.apply(op, q.made[node.operands[0]], q.integer(node.operands[1]))


def _loop(q: Quantizer, build: Builder, node: Node, op: ops.Scan) -> Node:
    raise LayerError("a loop that is no known cell has no integer form")


RULES: dict[type[ops.Op], Callable[[Quantizer, Builder, Node, Any], Node]] = {
    ops.Linear: weighted,
    ops.Conv: weighted,
    ops.Depthwise: weighted,
    ops.Recurrent: cell,
    ops.Lookup: _lookup,
    ops.MatMul: _matmul,
    ops.Pool: _pool,
    ops.Unary: _unary,
    ops.Binary: binary,
    ops.Select: select,
    ops.Cast: _cast,
    ops.Reduce: _reduce,
    ops.CumSum: _cumsum,
    ops.Normalize: _normalize,
    ops.Concat: _concat,
    ops.Pad: _pad,
    ops.Frame: _pad,
    ops.Truncate: _truncate,
    ops.Scan: _loop,
    **dict.fromkeys((ops.Reshape, ops.Transpose, ops.Slice, ops.Repeat), _moved),
}
