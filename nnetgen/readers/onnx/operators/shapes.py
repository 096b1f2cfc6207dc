"""Operators that change a tensor's shape, or take parts of it."""

from itertools import accumulate

import numpy as np
from onnx import numpy_helper

from nnetgen.ir import Node
from nnetgen.ir.builder import normalized_axis
from nnetgen.ir.shapes import fixed, step_size
from nnetgen.nn.reshape import move_blocks
from nnetgen.readers.common.lengths import joined, reshaped, sliced, stretched, tiled
from nnetgen.readers.onnx.call import NodeCall, visits


@visits("Reshape")
def reshape(call: NodeCall) -> Node:
    own, copies = call.timeline.shape(call.x), not call.attribute("allowzero")
    return reshaped(
        call.build,
        call.timeline,
        call.x,
        [own[i] if copies and n == 0 else n for i, n in enumerate(call.sizes(1))],
    )


@visits("Flatten")
def flatten(call: NodeCall) -> Node:
    axis, shape = call.attribute("axis"), call.x.shape
    halves = shape[:axis], shape[axis:]
    return call.build.reshape(call.x, [None if None in s else step_size(s) for s in halves])


@visits("Squeeze")
def squeeze(call: NodeCall) -> Node:
    ones = [axis for axis, length in enumerate(call.x.shape) if length == 1]
    return call.build.squeeze(call.x, call.integers(1, "axes") or ones)


@visits("Unsqueeze")
def unsqueeze(call: NodeCall) -> Node:
    x, axes = call.x, call.integers(1, "axes")
    for axis in sorted(normalized_axis(axis, call.x.rank + len(axes)) for axis in axes):
        x = call.build.expand_dims(x, axis)
    return x


@visits("Transpose")
def transpose(call: NodeCall) -> Node:
    return call.build.transpose(call.x, call.attribute("perm", range(call.x.rank)[::-1]))


@visits("Concat")
def concat(call: NodeCall) -> Node:
    values = map(call.value, range(len(call.inputs)))
    kept = [i for i, value in enumerate(values) if not isinstance(value, np.ndarray) or value.size]
    return joined(call.build, [call.tensor(index) for index in kept], call.attribute("axis"))


@visits("Split")
def split(call: NodeCall) -> list[Node]:
    call.ignore("num_outputs")
    length, count = fixed(call.x.shape[call.axis], "splits"), len(call.proto.output)
    ends = list(accumulate(call.integers(1, "split") or [-(-length // count)] * count))
    parts = map(slice, [0, *ends], ends)
    return [call.build.slice(call.x, call.axis, part) for part in parts]


@visits("Slice")
def slice_(call: NodeCall) -> Node:
    x, starts, ends = call.x, call.sizes(1), call.sizes(2)
    axes, steps = call.integers(3) or range(len(starts)), call.integers(4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = sliced(call.build, call.timeline, x, axis, start, end, step)
    return x


@visits("Expand")
def expand(call: NodeCall) -> Node:
    return stretched(call.build, call.x, call.sizes(1))


@visits("ConstantOfShape")
def constant_of_shape(call: NodeCall) -> Node:
    value = call.attribute("value")
    fill = 0.0 if value is None else numpy_helper.to_array(value).reshape(())
    return stretched(call.build, call.build.constant(fill), call.sizes(0))


@visits("Tile")
def tile(call: NodeCall) -> Node:
    return tiled(call.build, call.x, call.sizes(1))


@visits("DepthToSpace", "SpaceToDepth")
def rearrange_blocks(call: NodeCall) -> Node:
    size, to_space = call.attribute("blocksize"), call.proto.op_type == "DepthToSpace"
    channel_major = call.choice("mode", "DCR", "CRD") == "CRD"
    return move_blocks(call.build, call.x, size, to_space, True, channel_major)
