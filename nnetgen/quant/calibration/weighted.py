"""Matmuls and convolutions in integers."""

from dataclasses import replace

import numpy as np

from nnetgen.ir import Array, Builder, DType, Node, ops
from nnetgen.ir.evaluator import taps_of
from nnetgen.ir.fixed_point import INT32_MAX
from nnetgen.ir.ops.recurrent import PROJECTION
from nnetgen.nn.quantized.arithmetic import Output, step
from nnetgen.nn.quantized.saturating import LARGEST_RESULT, reach
from nnetgen.quant.calibration import ranges
from nnetgen.quant.calibration.quantizer import Quantizer
from nnetgen.quant.calibration.weights import rounded

Weighted = ops.Linear | ops.Conv | ops.Depthwise
# Of the inputs that a layer sees, so many values are looked at.
_MOST_VALUES = 1 << 22
# With more inputs in int16 than this, sums of 32 bits would cost the weights their precision.
_MOST_NARROW_INPUTS = 1024
# A depthwise kernel is stored in 16 bits in any case.
_DEPTHWISE_LEVELS = 2047


def some_rows(rows: Array, most: int) -> Array:
    """At random, since a stride could keep step with the width of an image."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.RandomState(0).permutation(len(rows))[:most])]


def _rows(op: Weighted, x: Array, width: int) -> Array:
    """Some of the rows of im2col, for each example."""
    most = max(_MOST_VALUES // width // len(x), 1)

    def of_example(image: Array) -> Array:
        if isinstance(op, ops.Linear):
            return image.reshape(-1, width)
        seen = [values for _, values in taps_of(image, op.windows, 0)]
        return np.concatenate(seen, -1).reshape(-1, width)

    random = np.random.RandomState(0)
    each = (rows[random.permutation(len(rows))[:most]] for rows in map(of_example, x))
    return np.concatenate(list(each)).astype(float)


def weighted(q: Quantizer, build: Builder, node: Node, op: Weighted) -> Node:
    x, kernel = q.integer(node.operands[0]), op.kernel
    matrix, is_depthwise = kernel.reshape(-1, kernel.shape[-1]), isinstance(op, ops.Depthwise)
    width = matrix.size if is_depthwise else len(matrix)
    seen = _rows(op, q.integers[x].astype(np.int32) - x.type.zero, width)
    meant = np.nan_to_num(_rows(op, q.floats[node.operands[0]], width), posinf=0, neginf=0)
    # A bias so large that the result always saturates, as a mask's is, need be no larger.
    most = np.abs(matrix).sum(0, float) * reach(x)
    limit = most + 4 * np.abs(ranges.extent(q.floats[node], q.what_matters(node))).max()
    bias = np.zeros(len(most)) if op.bias is None else op.bias.clip(-limit, limit)

    is_wide = x.dtype is DType.I16 and len(matrix) > _MOST_NARROW_INPUTS
    result = rounded(
        matrix,
        bias,
        step(x),
        round(reach(x) / step(x)),
        None if is_depthwise else seen - np.rint(seen.mean(0)),
        _DEPTHWISE_LEVELS if is_depthwise else 127,
        # The rest is room for the correction of the bias.
        (2**46 if is_wide else INT32_MAX) * 15 // 16,
    )

    def mean_sum(rows: Array, weights: Array) -> Array:
        means = rows.mean(0).reshape(len(weights), -1)
        return np.asarray((means * weights).sum(0))

    # The mean of what rounding has lost, here and in the layers before, goes into the bias.
    steps = step(x) * result.scales
    lost = mean_sum(meant, matrix) / steps - mean_sum(seen, result.values)
    correction = np.rint(lost.clip(-result.most / 16, result.most / 16)).astype(np.int64)
    largest = float((result.most * steps).max()) * 17 / 16
    out = _output(q, node, max(largest, steps.max() * 2**16 * is_wide))
    op = op.with_kernel(result.values.reshape(kernel.shape), result.bias + correction)
    return build.apply(replace(op, epilogue=out.epilogue(steps / out.step, is_wide)), x)


def _output(q: Quantizer, node: Node, largest: float) -> Output:
    reader = q.only_reader(node)
    is_projection = reader and isinstance(reader.op, ops.Recurrent) and reader.operands[0] is node
    if (
        is_projection
        and isinstance(node.op, ops.Linear)
        and largest <= LARGEST_RESULT * PROJECTION.step
    ):
        return Output(DType.I32, PROJECTION)
    return q.output(node, largest)
