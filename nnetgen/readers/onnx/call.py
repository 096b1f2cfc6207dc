"""What an operator's visitor works with. It must read or ignore every input and attribute."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import onnx

from nnetgen.errors import FIX_THE_INPUT, LayerError
from nnetgen.ir import Array, Builder, Node
from nnetgen.ir.builder import normalized_axis
from nnetgen.readers.common.lengths import Size, Sizes, Timeline, Value, uses_length


class NodeCall:
    def __init__(
        self,
        layer: str,
        proto: onnx.NodeProto,
        opset: int,
        inputs: Sequence[Value | None],
        timeline: Timeline,
        released_form: bool,
    ) -> None:
        self.build = Builder(layer)
        self.proto = proto
        self.opset = opset
        self.inputs = inputs
        self.timeline = timeline
        self.released_form = released_form
        self.schema = onnx.defs.get_schema(proto.op_type, opset)
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._unread: set[str | int] = {*self._attributes}
        self._unread.update(index for index, value in enumerate(inputs) if value is not None)

    def ignore(self, *keys: str | int) -> None:
        self._unread.difference_update(keys)

    def finish(self) -> None:
        if self._unread:
            listed = ", ".join(sorted(map(self._title, self._unread)))
            raise LayerError(f"nnetgen does not support its {listed}")

    def _title(self, key: str | int) -> str:
        if isinstance(key, str):
            return f"attribute {key}"
        return f"input {self.schema.inputs[min(key, len(self.schema.inputs) - 1)].name}"

    # Attributes

    def attribute(self, name: str, default: Any = None) -> Any:
        """Its value, or the default of ONNX's schema, or else `default`."""
        self.ignore(name)
        found = self._attributes.get(name)
        if found is None and name in self.schema.attributes:
            found = self.schema.attributes[name].default_value
        if found is None or not found.type:
            return default
        value = onnx.helper.get_attribute_value(found)
        if found.type == onnx.AttributeProto.STRINGS:
            return [item.decode(errors="replace") for item in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def choice(self, name: str, *allowed: Any) -> Any:
        """One of `allowed`. The first is the default, for versions that lack the attribute."""
        if (value := self.attribute(name, allowed[0])) not in allowed:
            self.refuse(name)
        return value

    def refuse(self, name: str) -> NoReturn:
        raise LayerError(f"nnetgen does not support its {name} of {self.attribute(name)!r}")

    @property
    def axis(self) -> int:
        return normalized_axis(self.attribute("axis"), self.x.rank)

    # Inputs

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def value(self, index: int) -> Value:
        self.ignore(index)
        if not self.has(index):
            raise LayerError(f"it lacks its {self._title(index)}")
        value = self.inputs[index]
        assert value is not None
        return value

    def is_constant(self, index: int) -> bool:
        return isinstance(self.value(index), np.ndarray)

    def tensor(self, index: int) -> Node:
        if isinstance(value := self.value(index), Node):
            return value
        return self.build.constant(self.constant(index))

    @property
    def x(self) -> Node:
        return self.tensor(0)

    @property
    def tensors(self) -> list[Node]:
        return [self.tensor(index) for index in range(len(self.inputs))]

    def parameter(self, index: int) -> Node | Array:
        """Weights if the input is a constant, and otherwise its node."""
        return self.weights(index) if self.is_constant(index) else self.tensor(index)

    def constant(self, index: int) -> Array:
        if isinstance(value := self.value(index), Sizes):
            raise uses_length()
        if isinstance(value, Node):
            raise LayerError(f"its {self._title(index)} is not a constant", FIX_THE_INPUT)
        return value

    def weights(self, index: int) -> Array:
        with np.errstate(over="ignore"):
            values = self.constant(index).astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise LayerError(f"its {self._title(index)} holds NaN or infinity")
        return values

    def integers(self, index: int, attribute: str = "") -> list[int]:
        """A constant input that may be absent, and that older versions had as an attribute."""
        if not self.has(index):
            return list(self.attribute(attribute, []))
        return [int(item) for item in self.constant(index).flat]

    def sizes(self, index: int) -> list[Size]:
        value = self.value(index)
        return [*(value.values.flat if isinstance(value, Sizes) else self.integers(index))]

    def wants(self, output: int) -> bool:
        return any(self.proto.output[output : output + 1])


# It gives a result for each output. Any that it leaves out at the end must go unused.
NodeVisitor = Callable[[NodeCall], Node | Sequence[Node | None]]
VISITORS: dict[str, NodeVisitor] = {}


def visits(*operators: str) -> Callable[[NodeVisitor], NodeVisitor]:
    def register(visitor: NodeVisitor) -> NodeVisitor:
        VISITORS.update(dict.fromkeys(operators, visitor))
        return visitor

    return register
