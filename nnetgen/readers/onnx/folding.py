"""Types, constants and shape arithmetic, with ONNX's own inference and reference evaluator."""

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from nnetgen import limits
from nnetgen.errors import LayerError
from nnetgen.ir import Array, Node
from nnetgen.ir.evaluator import values_of
from nnetgen.readers.common import frameworks
from nnetgen.readers.common.lengths import (
    Length,
    Size,
    Sizes,
    Value,
    is_less,
    larger,
    sizes_or_constant,
    smaller,
    uses_length,
    whole_numbers,
)
from nnetgen.readers.onnx.call import VISITORS, NodeCall
from nnetgen.readers.onnx.values import dtype_of

# Operators that nnetgen has only where all their inputs are constants.
ONLY_CONSTANT = frozenset(
    (
        "BlackmanWindow Constant EyeLike HammingWindow HannWindow MelWeightMatrix NonZero Range"
    ).split()
)
# Which inputs hold the values that these operators move about.
_MOVED = dict.fromkeys(
    "Expand Flatten Gather Identity Reshape Slice Split Squeeze Transpose Unsqueeze".split(),
    slice(1),
) | {"Concat": slice(None), "Where": slice(1, 3)}
# These have meant the same in every opset, and may meet constants that no node can hold.
_PLAIN = {
    *"Add Cast CastLike ConstantOfShape CumSum Div Equal Mul Neg Pow Reciprocal Sqrt Sub".split(),
    *_MOVED,
    "Tile",
}
# Inference reads shapes, axes and the like, but has no use for weights.
_SMALL = 64


def inferred(call: NodeCall) -> dict[str, onnx.TypeProto.Tensor]:
    """The type and shape of each output. This refuses inputs that the operator does not take."""
    types, data = {}, {}
    computed = any(isinstance(value, Node) for value in call.inputs)
    for name, value in zip(call.proto.input, call.inputs, strict=True):
        if value is not None:
            # A float of another width may meet a node, which is float32.
            dtype = np.dtype(np.float32) if computed and _is_float(value) else dtype_of(value)
            element = helper.np_dtype_to_tensor_dtype(dtype)
            types[name] = helper.make_tensor_type_proto(element, _shape(value))
        if isinstance(value, np.ndarray) and value.size <= _SMALL:
            data[name] = numpy_helper.from_array(value.astype(dtype))
    opsets = [helper.make_opsetid("", call.opset)]
    with frameworks.blaming_the_layer():
        found = onnx.shape_inference.infer_node_outputs(
            call.schema, call.proto, types, data, opset_imports=opsets
        )
    return {name: each.tensor_type for name, each in found.items()}


def _is_float(value: Value) -> bool:
    return dtype_of(value) in (np.float16, np.float32, np.float64)


def _shape(value: Value) -> tuple[int | None, ...]:
    return value.values.shape if isinstance(value, Sizes) else value.shape


def run(proto: onnx.NodeProto, opset: int, inputs: Sequence[Array | None]) -> list[Array]:
    renamed = helper.make_node(
        proto.op_type,
        ["" if value is None else f"x{index}" for index, value in enumerate(inputs)],
        [f"y{index}" for index in range(len(proto.output))],
    )
    renamed.attribute.extend(proto.attribute)
    given = {name: x for name, x in zip(renamed.input, inputs, strict=True) if x is not None}
    ports = ([onnx.ValueInfoProto(name=n) for n in names] for names in (given, renamed.output))
    with frameworks.blaming_the_layer(), np.errstate(all="ignore"):
        graph = helper.make_graph([renamed], "node", next(ports), next(ports))
        results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, given)
        return [np.asarray(result) for result in results]


def fold(call: NodeCall, types: dict[str, onnx.TypeProto.Tensor]) -> list[Value] | None:
    """The node's results, if they are known before run time."""
    kind, first = call.proto.op_type, call.inputs[0] if call.inputs else None
    if kind in ("Shape", "Size") and isinstance(first, Node | Sizes):
        return [_measure(call, first)]
    if kind == "CastLike" and isinstance(first, np.ndarray):
        return [first.astype(dtype_of(call.value(1)))]
    if any(isinstance(value, Node) for value in call.inputs):
        return None
    if any(isinstance(value, Sizes) for value in call.inputs):
        element = types[call.proto.output[0]].elem_type
        return _fold_sizes(call, helper.tensor_dtype_to_np_dtype(element))
    for each in types.values():
        if math.prod(dim.dim_value or 1 for dim in each.shape.dim) > limits.WEIGHTS:
            raise LayerError(f"its result is past the limit of {limits.WEIGHTS:,} values")
    if kind in VISITORS and kind not in _PLAIN:
        # ONNX's evaluator often follows only the newest opset, and the visitors follow the file's.
        with suppress(LayerError, ValueError, IndexError, ZeroDivisionError):
            return _by_visitor(call, types)
    return [
        *run(call.proto, call.opset, [x for x in call.inputs if not isinstance(x, Node | Sizes)])
    ]


def _by_visitor(call: NodeCall, types: dict[str, onnx.TypeProto.Tensor]) -> list[Value]:
    made = VISITORS[call.proto.op_type](call)
    call.finish()
    nodes = [node for node in ([made] if isinstance(made, Node) else made) if node]
    values = values_of(nodes[: len(call.proto.output)], {})
    elements = [types[name].elem_type if name in types else 0 for name in call.proto.output]
    return [
        y.astype(helper.tensor_dtype_to_np_dtype(element)) if element else y
        for y, element in zip(values, elements, strict=True)
    ]


def _measure(call: NodeCall, value: Node | Sizes) -> Value:
    shape = call.timeline.shape(value) if isinstance(value, Node) else value.values.shape
    part = slice(call.attribute("start"), call.attribute("end"))
    sizes: Any = shape[part]
    return sizes_or_constant(
        math.prod(sizes) if call.proto.op_type == "Size" else sizes, np.dtype(np.int64)
    )


def _divide(left: Size, right: Size) -> Size:
    # ONNX rounds towards zero, so this holds for what grows with the length.
    if isinstance(left, Length) and left.scale > 0:
        return left // right
    if isinstance(left, Length) or isinstance(right, Length):
        raise uses_length()
    return int(left / right)


def _equal(left: Size, right: Size) -> bool:
    if isinstance(difference := left - right, int):
        return difference == 0
    for length, other in ((left, right), (right, left)):
        if isinstance(length, Length) and length.of and isinstance(other, int) and other < 1:
            return False
    raise uses_length()


_ARITHMETIC: dict[str, Callable[[Size, Size], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _divide,
    "Equal": _equal,
    "Less": is_less,
    "Greater": lambda left, right: is_less(right, left),
    "Min": smaller,
    "Max": larger,
}


def _fold_sizes(call: NodeCall, dtype: np.dtype[Any]) -> list[Value] | None:
    kind, inputs = call.proto.op_type, list(call.inputs)
    if kind in ("Cast", "Abs") and isinstance(first := inputs[0], Sizes) and dtype.itemsize >= 4:
        lengths = all(x.of if isinstance(x, Length) else x >= 0 for x in first.values.flat)
        return [Sizes(first.values, dtype)] if lengths or kind == "Cast" else None
    if kind in _ARITHMETIC and len(inputs) == 2 and (kind != "Div" or dtype.kind == "i"):
        function = np.frompyfunc(_ARITHMETIC[kind], 2, 1)
        return [sizes_or_constant(function(*map(whole_numbers, inputs)), dtype)]
    if kind == "ReduceProd" and isinstance(first := inputs[0], Sizes) and first.values.ndim == 1:
        if call.attribute("noop_with_empty_axes") and not call.integers(1, "axes"):
            return [first]
        product = np.full((1,) * call.attribute("keepdims"), math.prod(first.values), object)
        return [sizes_or_constant(product, dtype)]
    if kind not in _MOVED:
        return None
    # Let the evaluator move positions in a pool, and look the values up afterwards.
    pool: list[Size] = []
    for index in range(len(inputs))[_MOVED[kind]]:
        values = whole_numbers(inputs[index])
        inputs[index] = len(pool) + np.arange(values.size).reshape(values.shape)
        pool.extend(values.flat)
    constants = [x for x in inputs if not isinstance(x, Node | Sizes)]
    if len(constants) < len(inputs):
        return None
    moved = run(call.proto, call.opset, constants)
    return [sizes_or_constant(np.array(pool, object)[positions], dtype) for positions in moved]
