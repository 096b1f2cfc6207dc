"""Operators that pick positions along an axis, and padding."""

import numpy as np
import tflite

from nnetgen.errors import LayerError
from nnetgen.ir import Array, Node, Window
from nnetgen.ir.builder import normalized_axis
from nnetgen.ir.shapes import fixed, step_size
from nnetgen.nn import indexing, signal
from nnetgen.readers.tflite.call import Call, dequantized, visits


def _as_frames(indices: Array, length: int) -> Window | None:
    """tf.signal.frame is a gather of runs that start evenly apart."""
    if (
        indices.ndim != 2
        or len(indices) < 2
        or not indices.size
        or not 0 < indices[1, 0] <= indices.max() < length
    ):
        return None
    (count, size), hop = indices.shape, int(indices[1, 0])
    is_even = np.array_equal(indices, hop * np.arange(count)[:, None] + np.arange(size))
    return Window(size, hop, after=int(indices.max()) + 1 - length) if is_even else None


@visits("GATHER EMBEDDING_LOOKUP")
def gather(call: Call) -> Node:
    build, is_lookup = call.build, call.kind == "EMBEDDING_LOOKUP"
    table, indices = (1, 0) if is_lookup else (0, 1)
    if not is_lookup and call.option("BatchDims"):
        raise LayerError("nnetgen does not support its batch_dims")
    if call.tensor(table).is_quantized and call.operator.outputs[0].dtype.is_float:
        x = build.constant(dequantized(call.tensor(table), call.constant(table)))
    else:
        x = call.plain(table)
    axis = 0 if is_lookup else normalized_axis(call.option("Axis"), x.rank)
    if call.is_constant(indices):
        if window := _as_frames(call.constant(indices), x.shape[axis] or 0):
            return signal.frame(build, x, axis, window)
        return indexing.take(build, x, axis, call.constant(indices))
    return indexing.gather(build, x, axis, call.node(indices))


@visits("GATHER_ND")
def gather_by_position(call: Call) -> Node:
    build, x, indices = call.build, call.plain(0), call.node(1)
    depth = fixed(indices.shape[-1], "has its coordinates along")
    outer = [fixed(length, "picks positions along") for length in x.shape[:depth]]
    x = build.reshape(x, (step_size(outer), *x.shape[depth:]))
    strides = np.array([step_size(outer[axis + 1 :]) for axis in range(depth)], np.int32)
    if call.is_constant(1):
        return indexing.take(build, x, 0, call.constant(1) @ strides)
    return indexing.gather(build, x, 0, build.reduce(build.multiply(indices, strides), "sum", [-1]))


@visits("ONE_HOT")
def one_hot(call: Call) -> Node:
    (depth,), on, off = call.integers(1), call.constant(2).item(), call.constant(3).item()
    hot = indexing.one_hot(call.build, call.x, depth, on, off)
    return call.build.move_axis(hot, -1, call.option("Axis"))


@visits("PAD PADV2 MIRROR_PAD")
def pad(call: Call) -> Node:
    x, value = call.x, float(call.constant(2).item()) if call.has(2) else None
    for axis, (before, after) in enumerate(call.constant(1).tolist()):
        if call.kind != "MIRROR_PAD":
            x = call.build.pad(x, axis, before, after, value)
        elif before or after:
            skip = int(call.option("Mode") == tflite.MirrorPadMode.REFLECT)
            x = indexing.pad_with_mirror(call.build, x, axis, before, after, skip)
    return x
