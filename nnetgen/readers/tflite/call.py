"""One operator as its visitor sees it, and the registry of visitors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any

import numpy as np
import tflite

from nnetgen.errors import LayerError
from nnetgen.ir import IDENTITY, Activation, Array, Builder, Node
from nnetgen.nn.quantized.arithmetic import Output
from nnetgen.readers.common.lengths import Size, Sizes, Timeline, Value, uses_length, whole_numbers
from nnetgen.readers.tflite.flatbuffer import Operator, Tensor, enum_names

_ACTIVATIONS = enum_names(tflite.ActivationFunctionType)
BOUNDS = {
    "NONE": (-inf, inf),
    "RELU": (0.0, inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}


def float_activation(name: str) -> Activation:
    named = {"NONE": IDENTITY, "RELU": Activation("relu"), "TANH": Activation("tanh")}
    if name not in named and name not in BOUNDS:
        raise LayerError(f"nnetgen does not support its activation {name}")
    return named.get(name) or Activation("clip", BOUNDS[name])


@dataclass
class Context:
    """What the operators of one model share."""

    timeline: Timeline = field(default_factory=Timeline)
    updates: dict[Node, Node] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # Whether TFLite rounds float inputs to 8 bits as it runs, to meet weights that are int8.
    quantizes_inputs: bool = False


@dataclass(frozen=True)
class Call:
    build: Builder
    operator: Operator
    values: Sequence[Value | None]
    context: Context
    is_quantized: bool  # whether it is to be computed in integers

    @property
    def kind(self) -> str:
        return self.operator.kind

    def option(self, name: str, default: Any = 0) -> Any:
        """An operator whose options are all at their defaults may have no table of them."""
        return getattr(self.operator.options, name)() if self.operator.options else default

    def has(self, index: int) -> bool:
        return index < len(self.values) and self.values[index] is not None

    def tensor(self, index: int) -> Tensor:
        if not self.has(index) or not (tensor := self.operator.inputs[index]):
            raise LayerError(f"it lacks its input {index}")
        return tensor

    def is_constant(self, index: int) -> bool:
        return isinstance(self.values[index], np.ndarray)

    def node(self, index: int) -> Node:
        tensor, value = self.tensor(index), self.values[index]
        if isinstance(value, Sizes):
            raise uses_length()
        if isinstance(value, Node):
            return value
        constant = self.build.constant(np.asarray(value))
        is_narrow = constant.dtype.numpy.itemsize <= 2
        return self.build.reinterpret(constant, tensor.quant if is_narrow else None)

    def plain(self, index: int) -> Node:
        """A quantised operand as the integers that it holds."""
        return self.build.reinterpret(self.node(index), None)

    @property
    def x(self) -> Node:
        return self.node(0)

    def constant(self, index: int) -> Array:
        tensor, value = self.tensor(index), self.values[index]
        if isinstance(value, Sizes):
            raise uses_length()
        if not isinstance(value, np.ndarray):
            raise LayerError(f"{tensor.name} is computed, and must be a constant")
        return value

    def sizes(self, index: int) -> list[Size]:
        value = (
            self.values[index] if isinstance(self.values[index], Sizes) else self.constant(index)
        )
        return list(whole_numbers(value).ravel().tolist())

    def integers(self, index: int) -> list[int]:
        return list(self.constant(index).astype(np.int64).ravel().tolist())

    def weights(self, index: int) -> Array:
        """Real values, or for a quantised operator integers less their zero point."""
        tensor, values = self.tensor(index), self.constant(index)
        if self.is_quantized:
            if tensor.type_name not in ("int8", "uint8", "int4") or not tensor.is_quantized:
                raise LayerError(f"its weights are {tensor.type_name}, and not quantised to 8 bits")
            return tensor.centered(values).astype(np.int16)
        if values.dtype.kind != "f" and tensor.is_quantized:
            self.context.quantizes_inputs = True
            return dequantized(tensor, values)
        if not np.isfinite(values).all():
            raise LayerError("its weights hold NaN or infinity")
        return values

    def bias(self, index: int) -> Array | None:
        if not self.has(index):
            return None
        return self.constant(index).astype(np.int64) if self.is_quantized else self.weights(index)

    @property
    def activation(self) -> str:
        fuses = hasattr(self.operator.options, "FusedActivationFunction")
        return _ACTIVATIONS[self.option("FusedActivationFunction")] if fuses else "NONE"

    def activated(self, y: Node) -> Node:
        """A quantised result has had its activation, as the bounds of `out`."""
        return y if self.is_quantized else self.build.activate(y, float_activation(self.activation))

    @property
    def out(self) -> Output:
        return self.output(self.activation)

    def output(self, activation: str = "NONE") -> Output:
        tensor = self.operator.outputs[0]
        if not tensor.quant or activation not in BOUNDS:
            raise LayerError("its output is not quantised, or its activation is no clamp")
        return Output(tensor.dtype, tensor.quant, BOUNDS[activation])


def dequantized(tensor: Tensor, values: Array) -> Array:
    return np.asarray(tensor.centered(values) * tensor.per_channel(tensor.scales), np.float32)


Visitor = Callable[[Call], Value | Sequence[Value]]
VISITORS: dict[str, Visitor] = {}
# The operators whose visitors take quantised tensors.
IN_INTEGERS: set[str] = set()


def visits(kinds: str | Sequence[str], in_integers: bool = True) -> Callable[[Visitor], Visitor]:
    def register(visitor: Visitor) -> Visitor:
        names = kinds.split() if isinstance(kinds, str) else kinds
        VISITORS.update(dict.fromkeys(names, visitor))
        IN_INTEGERS.update(names if in_integers else ())
        return visitor

    return register
