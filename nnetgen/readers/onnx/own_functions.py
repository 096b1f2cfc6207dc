"""Functions that ONNX lacks, or that exporters spell inaccurately.

The TensorFlow and PyTorch readers have their exporters write these as nodes of nnetgen's own
domain, so that they reach `nn/` whole.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args

import numpy as np
import onnx

from nnetgen.errors import FIX_THE_LENGTH, LayerError
from nnetgen.ir import Builder, Node, ops
from nnetgen.ir.evaluator import values_of
from nnetgen.nn import elementwise
from nnetgen.nn.complex_numbers import Complex
from nnetgen.readers.common import complex_values, frameworks
from nnetgen.readers.common.lengths import (
    Sizes,
    Value,
    sizes_or_constant,
    uses_length,
    whole_numbers,
)
from nnetgen.readers.onnx import own_signal
from nnetgen.readers.onnx.values import dtype_of

DOMAIN = "nnetgen"


def _unary(name: str, build: Builder, x: Node) -> Node:
    return build.activate(x, name)


def _binary(name: ops.BinaryFunction, build: Builder, x: Node, y: Node) -> Node:
    return build.binary(name, x, y)


_UNARY = "erfc expm1 gelu gelu_tanh log1p log_ndtr log_sigmoid round_to_bfloat16 trunc"
_BINARY: tuple[ops.BinaryFunction, ...] = get_args(ops.BinaryFunction)
_FUNCTIONS_OF_TWO: dict[str, Callable[..., Node]] = {
    **{name: partial(_binary, name) for name in _BINARY},
    "hypot": elementwise.scaled_hypot,
    "logaddexp": elementwise.logaddexp,
}
FUNCTIONS = {name: partial(_unary, name) for name in _UNARY.split()} | _FUNCTIONS_OF_TWO


# It passes its last input on. The others are differences of sizes, on which the module branched.
BRANCHED = "branched"
NAMES = frozenset({BRANCHED, *FUNCTIONS, *own_signal.FUNCTIONS, *complex_values.FUNCTIONS})


def apply(layer: str, proto: onnx.NodeProto, inputs: Sequence[Any]) -> Value | Complex:
    build, name = Builder(layer), proto.op_type
    if name in FUNCTIONS:
        return _elementwise(build, name, inputs)
    settings = {item.name: onnx.helper.get_attribute_value(item) for item in proto.attribute}
    if name == BRANCHED:
        return _past_branches(inputs, settings.get("places", []))
    if any(isinstance(x, Sizes) for x in inputs):
        raise uses_length()
    with frameworks.blaming_the_layer():
        if name in complex_values.FUNCTIONS:
            return complex_values.apply(build, name, inputs)
        return own_signal.FUNCTIONS[name](build, *map(build.constant, inputs), **settings)


def _past_branches(inputs: Sequence[Value], places: Sequence[bytes]) -> Value:
    """The trace holds at every length if no difference depends on the length."""
    for difference, place in zip(inputs, places, strict=False):
        if not isinstance(difference, np.ndarray):
            raise LayerError(f"it branches on the length at {place.decode()}", FIX_THE_LENGTH)
    return inputs[-1]


def _elementwise(build: Builder, name: str, inputs: Sequence[Value | None]) -> Value:
    """Any further input only shows an exporter the type and the shape of the result."""
    count = 1 + (name in _FUNCTIONS_OF_TWO)
    operands = [x for x in inputs[:count] if x is not None]
    if len(operands) < count:
        raise LayerError(f"it takes {count} inputs")
    tensors = [x for x in operands if not isinstance(x, Sizes)]
    if len(tensors) < count:
        if name != "floor_divide":
            raise uses_length()
        left, right = map(whole_numbers, operands)
        return sizes_or_constant(left // right, dtype_of(operands[0]))
    result = FUNCTIONS[name](build, *map(build.constant, tensors))
    if any(isinstance(x, Node) for x in operands):
        return result
    return values_of([result], {})[0].astype(dtype_of(operands[0]))
