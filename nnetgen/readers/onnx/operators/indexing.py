"""Operators that pick positions along an axis: lookups, masks and padding."""

import math

import numpy as np
from onnx import helper

from nnetgen import limits
from nnetgen.errors import LayerError
from nnetgen.ir import Array, Node, ops
from nnetgen.ir.shapes import fixed
from nnetgen.nn import indexing
from nnetgen.nn.indexing import pad_with_own_values, take
from nnetgen.readers.common.lengths import Length, Sizes, padded_to_another, uses_length
from nnetgen.readers.onnx import folding
from nnetgen.readers.onnx.call import NodeCall, visits


@visits("Gather")
def gather(call: NodeCall) -> Node:
    build, x, axis = call.build, call.x, call.axis
    if isinstance(value := call.value(1), Sizes):
        # x[:, x.size(1) - 1]
        if x.shape[axis] or value.values.size != 1:
            raise uses_length()
        if isinstance(position := value.values.item() - call.timeline.length(x), Length):
            raise uses_length()
        return take(build, x, axis, np.full(value.values.shape, position))
    if call.is_constant(1):
        return take(build, x, axis, call.constant(1))
    length = fixed(x.shape[axis], "picks positions along")
    if call.is_constant(0) and x.dtype.is_float:
        call.weights(0)  # refuses NaN and infinity
    return indexing.gather(build, x, axis, indexing.from_the_start(build, call.tensor(1), length))


_SCATTER_REDUCTIONS: dict[str, ops.BinaryFunction] = {
    "add": "add",
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
}


@visits("GatherElements", "GatherND", "ScatterElements", "ScatterND")
def move_elements(call: NodeCall) -> Node:
    """ONNX's evaluator gathers the elements' numbers, which says where each index points."""
    build, x, kind = call.build, call.x, call.proto.op_type
    shape = [fixed(length, "moves elements by position, and has") for length in x.shape]
    if math.prod(shape) > limits.TABLE_ROWS:
        raise LayerError(f"it moves more than the limit of {limits.TABLE_ROWS:,} values")
    numbers, indices = np.arange(math.prod(shape)).reshape(shape), call.constant(1)
    if kind.endswith("ND"):
        gather = helper.make_node("GatherND", [], ["y"], batch_dims=call.attribute("batch_dims", 0))
        (places,) = folding.run(gather, max(call.opset, 12), [numbers, indices])
    else:
        grid: list[Array] = list(np.indices(indices.shape, sparse=True))
        grid[call.axis] = indices
        places = numbers[tuple(grid)]
    if kind.startswith("Gather"):
        return take(build, build.reshape(x, [-1]), 0, places)
    function = _SCATTER_REDUCTIONS.get(call.choice("reduction", "none", *_SCATTER_REDUCTIONS))
    return indexing.scatter(build, x, places, call.tensor(2), function)


@visits("OneHot")
def one_hot(call: NodeCall) -> Node:
    build, depth, (off, on) = call.build, int(call.constant(1).item()), call.weights(2)
    indices = indexing.from_the_start(build, build.whole(call.x), depth)
    return build.move_axis(
        indexing.one_hot(build, indices, depth, on, off), -1, call.attribute("axis")
    )


@visits("Trilu")
def triangle(call: NodeCall) -> Node:
    return indexing.triangle(call.build, call.x, sum(call.integers(1)), call.attribute("upper"))


@visits("Pad")
def pad(call: NodeCall) -> Node:
    x, amounts = call.x, call.sizes(1)
    axes = call.integers(3) or range(x.rank)
    mode = call.choice("mode", "constant", "reflect", "edge", "wrap")
    value = float(call.constant(2).item()) if call.has(2) and call.constant(2).size else 0.0
    for axis, before, after in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        if isinstance(after, Length) and (before, mode) == (0, "constant"):
            x = padded_to_another(call.build, call.timeline, x, axis, after, value)
        elif isinstance(before, Length) or isinstance(after, Length):
            raise uses_length()
        elif mode == "constant":
            x = call.build.pad(x, axis, before, after, value)
        else:
            x = pad_with_own_values(call.build, x, axis, before, after, mode)
    return x
