"""Replaces the translations that tf2onnx 1.17 gets wrong. Each turns `node` into ONNX in place."""

import json
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from nnetgen.readers.onnx.own_functions import DOMAIN
from nnetgen.readers.tensorflow.framing import PLACEHOLDER


def _cast(graph: Any, tensor: str, to: int) -> str:
    return str(graph.make_node("Cast", [tensor], {"to": to}).output[0])


def _resize(graph: Any, node: Any, *unused: Any) -> None:
    """By sizes, since a rounded scale can lose a column."""
    corners, centres = (node.get_attr_value(x, 0) for x in ("align_corners", "half_pixel_centers"))
    settings = {
        "axes": [1, 2],
        "mode": "linear" if node.type == "ResizeBilinear" else "nearest",
        "nearest_mode": "round_prefer_ceil" if corners or centres else "floor",
        "coordinate_transformation_mode": (
            "align_corners" if corners else "half_pixel" if centres else "asymmetric"
        ),
    }
    image, sizes = node.input[0], _cast(graph, node.input[1], TensorProto.INT64)
    image = _cast(graph, image, TensorProto.FLOAT) if node.type == "ResizeBilinear" else image
    node.type = "Resize"
    graph.replace_inputs(node, [image, "", "", sizes])
    for name, value in settings.items():
        node.set_attr(name, value)


def _floor_of_quotient(graph: Any, node: Any, *unused: Any) -> None:
    to = graph.get_dtype(node.input[0])
    quotient = graph.make_node("Div", [_cast(graph, x, TensorProto.FLOAT) for x in node.input])
    node.type = "Cast"
    graph.replace_inputs(node, graph.make_node("Floor", quotient.output).output)
    node.set_attr("to", to)


def _random_uniform(graph: Any, node: Any, *unused: Any) -> None:
    """A dropout of rate 0 keeps everything, whatever it draws. Any other is found out when the
    export is compared with TensorFlow."""
    if "dropout" in node.name.lower():
        node.type = "ConstantOfShape"
        graph.replace_inputs(node, [_cast(graph, node.input[0], TensorProto.INT64)])


def _own(name: str, graph: Any, node: Any, *unused: Any) -> None:
    node.type, node.domain = name, DOMAIN
    node.attr.clear()


def _framing(graph: Any, node: Any, *unused: Any) -> None:
    settings = json.loads(node.get_attr_value("token"))
    _own(settings.pop("function"), graph, node)
    for name, value in settings.items():
        node.set_attr(name, value)


def _node(graph: Any, kind: str, *inputs: str, **attributes: Any) -> str:
    return str(graph.make_node(kind, list(inputs), attributes).output[0])


def _constant(graph: Any, node: Any, role: str, values: Any, like: str | None = None) -> str:
    dtype = helper.tensor_dtype_to_np_dtype(graph.get_dtype(like)) if like else np.int64
    return str(graph.make_const(f"{node.name}/{role}", np.array(values, dtype)).output[0])


def _become(graph: Any, node: Any, kind: str, *inputs: str) -> None:
    node.type = kind
    node.attr.clear()
    graph.replace_inputs(node, list(inputs))


def _floor_divide(graph: Any, node: Any, *unused: Any) -> None:
    """For floats, TensorFlow takes the floor of the rounded quotient."""
    if helper.tensor_dtype_to_np_dtype(graph.get_dtype(node.input[0])).kind == "f":
        _floor_of_quotient(graph, node)
    else:
        _own("floor_divide", graph, node)


def _select(graph: Any, node: Any, *unused: Any) -> None:
    """tf2onnx multiplies by the condition, which lets NaN through from the side not chosen."""
    condition, chosen, other = node.input
    ranks = [graph.get_rank(x) for x in (condition, chosen)]
    # The older op applies a vector of conditions to whole rows.
    if node.type == "Select" and ranks[0] == 1 and (ranks[1] or 0) > 1:
        axes = _constant(graph, node, "axes", range(1, ranks[1]))
        condition = _node(graph, "Unsqueeze", condition, axes)
    _become(graph, node, "Where", condition, chosen, other)


def _one_hot(graph: Any, node: Any, *unused: Any) -> None:
    """A negative index gives no position, where ONNX's counts from the end."""
    indices, depth, on, off = node.input
    axis, indices = node.get_attr_value("axis", -1), _cast(graph, indices, TensorProto.INT64)
    depth, zero = _cast(graph, depth, TensorProto.INT64), _constant(graph, node, "zero", 0)
    indices = _node(graph, "Where", _node(graph, "Less", indices, zero), depth, indices)
    one = _constant(graph, node, "one", [1])
    values = _node(graph, "Concat", *(_node(graph, "Reshape", x, one) for x in (off, on)), axis=0)
    _become(graph, node, "OneHot", indices, depth, values)
    node.set_attr("axis", axis)


def _l2_normalization(graph: Any, node: Any, *unused: Any) -> None:
    """TFLite's, which divides by at least 1e-6."""
    x = node.input[0]
    length = _node(graph, "ReduceL2", x, _constant(graph, node, "axes", [-1]))
    floor = _constant(graph, node, "floor", 1e-6, like=x)
    _become(graph, node, "Div", x, _node(graph, "Max", length, floor))


def _divide_no_nan(graph: Any, node: Any, *unused: Any) -> None:
    x, y = node.input
    zero = _constant(graph, node, "zero", 0, like=x)
    _become(graph, node, "Where", _node(graph, "Equal", y, zero), zero, _node(graph, "Div", x, y))


def _reverse(graph: Any, node: Any, *unused: Any) -> None:
    x, axes = node.input
    count = len(node.inputs[1].get_tensor_value())
    start, end, step = (
        _constant(graph, node, role, [value] * count)
        for role, value in (("start", -1), ("end", np.iinfo(np.int64).min), ("step", -1))
    )
    _become(graph, node, "Slice", x, start, end, _cast(graph, axes, TensorProto.INT64), step)


# Those that release 0.1.0 had, from which its weights files follow.
_RELEASED: dict[str, Any] = {
    "FloorDiv": _floor_of_quotient,
    "RandomUniform": _random_uniform,
    "ResizeBilinear": _resize,
    "ResizeNearestNeighbor": _resize,
}
_HANDLERS = _RELEASED | {
    **{kind: partial(_own, kind.lower()) for kind in ("Atan2", "Erfc", "Expm1", "Log1p")},
    **{
        kind: partial(_own, kind)
        for kind in "Angle Complex ComplexAbs Conj FFT IFFT IRFFT Imag RFFT Real".split()
    },
    PLACEHOLDER: _framing,
    "DivNoNan": _divide_no_nan,
    "FloorDiv": _floor_divide,
    "FloorMod": partial(_own, "modulo"),
    "L2Normalization": _l2_normalization,
    "OneHot": _one_hot,
    "ReverseV2": _reverse,
    "Select": _select,
    "SelectV2": _select,
}


def handlers(released_form: bool, for_tflite: bool = False) -> dict[str, tuple[Any, list[str]]]:
    """In the form that tf2onnx takes. TFLite takes the floor of a quotient that is not rounded."""
    chosen = _HANDLERS | ({"FloorDiv": partial(_own, "floor_divide")} if for_tflite else {})
    return {kind: (x, []) for kind, x in (_RELEASED if released_form else chosen).items()}
