"""The operators that take or give complex tensors, TensorFlow's own "Flex" ones among them."""

from dataclasses import replace
from functools import partial
from typing import Any

from nnetgen.errors import LayerError
from nnetgen.readers.common import complex_values
from nnetgen.readers.tflite import folding
from nnetgen.readers.tflite.call import Call
from nnetgen.readers.tflite.flatbuffer import Operator

_FUNCTIONS = {
    "RFFT2D": "RFFT",
    "COMPLEX_ABS": "ComplexAbs",
    "custom FlexAddV2": "Add",
    "custom FlexRealDiv": "Div",
    **{name.upper(): name for name in ("Add", "Cast", "Div", "Imag", "Mul", "Real", "Sub")},
    **{f"custom Flex{name}": name for name in complex_values.FUNCTIONS},
}
_PART_BY_PART = (
    "CONCATENATION EXPAND_DIMS PAD RESHAPE SLICE SQUEEZE STRIDED_SLICE TRANSPOSE".split()
)


def takes(operator: Operator) -> bool:
    return any(x and x.is_complex for x in (*operator.inputs, *operator.outputs))


def _some_bins(call: Call, parts: list[Any]) -> list[Any]:
    """As tf.signal.dct takes them. The operator's masks are not at hand, but its result's shape
    is."""
    (*outer, count), start, step = (
        call.operator.outputs[0].shape,
        call.integers(1),
        call.integers(3),
    )
    if tuple(outer) != call.tensor(0).shape[:-1] or any(start) or set(step) != {1}:
        raise LayerError(
            "nnetgen supports it only where it takes the first values of the last axis"
        )
    return [call.build.slice(call.build.real(parts[0]), -1, slice(count))]


def visit(call: Call) -> list[Any]:
    if name := _FUNCTIONS.get(call.kind):
        if call.kind == "RFFT2D" and call.tensor(0).shape[-2] != 1:
            raise LayerError("nnetgen takes a transform along one axis only")
        is_real = name == "Cast" and not call.operator.outputs[0].is_complex
        return [complex_values.apply(call.build, "Real" if is_real else name, call.values)]
    if call.kind == "SHAPE":
        return folding.visited(replace(call, values=[x.real for x in call.values]))  # type: ignore[union-attr]
    if call.kind == "custom FlexStridedSlice":
        return complex_values.part_by_part(call.build, call.values, partial(_some_bins, call))
    if call.kind not in _PART_BY_PART:
        raise LayerError("nnetgen does not support this operator on complex values")
    return complex_values.part_by_part(
        call.build, call.values, lambda parts: folding.visited(replace(call, values=parts))
    )
