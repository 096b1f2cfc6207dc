"""What visitors work with.

A visitor reads one layer's config and weights from a `Visit`, and returns a lowering: a function
that makes the nodes of one `LayerCall`. So a layer is checked even when its input is unknown, and a
shared layer is read once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Builder, DType, Node
from nnetgen.ir.shapes import describe
from nnetgen.readers.keras.config import Config, Key
from nnetgen.readers.keras.plugins import Plugins
from nnetgen.readers.keras.specs import Spec
from nnetgen.readers.keras.user_code import UserCode
from nnetgen.readers.keras.version import Version
from nnetgen.readers.keras.weights import Weights

_TRAINING_ONLY = ("initializer", "regularizer", "constraint")


@dataclass(frozen=True)
class KerasTensor:
    """A Keras tensor. Its mask, if any, has the tensor's leading axes."""

    node: Node
    mask: Node | None = None


def dtype_named(name: str) -> DType | None:
    """The type in which nnetgen computes what Keras holds in the type of this name."""
    name = {"int": "int32"}.get(name, name)
    if "float" in name:
        return DType.F32
    return next((dtype for dtype in DType if dtype.value == name), None)


@dataclass(frozen=True)
class Known:
    """A result that is plain numbers, such as that of tf.shape. Later calls get the numbers."""

    value: Any


@dataclass(frozen=True)
class LayerCall:
    build: Builder
    # Positional arguments as "#0", "#1" and so on, and keyword arguments.
    arguments: Config
    # Each State node's next value, for the whole model.
    updates: dict[Node, Node] = field(default_factory=dict)
    # The inputs whose masks the layer takes off.
    unmasked: list[Node] = field(default_factory=list)

    def tensors(self, key: Key) -> list[KerasTensor]:
        """The tensors in an argument. Numbers in their place become constants."""
        given = self.arguments.get(key, [])
        if isinstance(given, KerasTensor):
            return [given]
        if not any(isinstance(item, KerasTensor) for item in flattened(given)):
            return [] if given == [] else [self._constant(key, given)]
        items = [given[name] for name in sorted(given)] if isinstance(given, dict) else given
        return [
            value
            for item in items
            for value in replace(self, arguments=self.arguments.within(key, item)).tensors(key)
        ]

    def _constant(self, key: Key, given: Any) -> KerasTensor:
        values = self.arguments.array(key)
        if not all(isinstance(item, int) and DType.I64.holds(item) for item in flattened(given)):
            return KerasTensor(self.build.constant(values))
        fits = all(map(DType.I32.holds, flattened(given)))
        return KerasTensor(self.build.constant(np.array(given), DType.I32 if fits else DType.I64))

    @property
    def inputs(self) -> list[KerasTensor]:
        if not (values := self.tensors(FIRST)):
            raise LayerError("it is called with no input")
        return values

    @property
    def input(self) -> KerasTensor:
        if len(self.inputs) != 1:
            raise LayerError(f"it takes one input, not {len(self.inputs)}")
        return self.inputs[0]

    @property
    def x(self) -> Node:
        return self.input.node

    def x_of_rank(self, rank: int) -> Node:
        if self.x.rank != rank:
            raise LayerError(f"it takes {rank} axes, not an input of {describe(self.x.shape)}")
        return self.x

    @property
    def mask(self) -> Node | None:
        """The mask that the call names, or else the one that comes with its first input."""
        named = next(flattened(self.arguments.get("mask", None)), None)
        if named is None:
            return self.inputs[0].mask
        if not isinstance(named, KerasTensor):
            self.arguments.refuse("mask", "a tensor")
        return named.node

    def refuse_training(self, effect: str) -> None:
        if self.arguments.flag("training"):
            raise LayerError(
                f"it is called with training=True, so it {effect} at inference too",
                "Save the model without training=True.",
            )


FIRST = ("#0", "x", "sequences", "inputs")
Result = Node | KerasTensor | Known
LayerFunction = Callable[[LayerCall], Result | Sequence[Result]]


def flattened(item: Any) -> Any:
    """The leaves of nested lists and dicts, in Keras's order: a dict's by sorted key."""
    if isinstance(item, dict):
        item = [item[key] for key in sorted(item)]
    if isinstance(item, list | tuple):
        for inner in item:
            yield from flattened(inner)
    else:
        yield item


class Context(Protocol):
    """What all the layers of one model share."""

    version: Version
    backend: str | None
    plugins: Plugins
    code: UserCode | None
    # The model's own fixed batch size, which constants in its graph may repeat.
    batch: int
    released_form: bool

    def warn(self, message: str) -> None: ...

    def computes_in(self, type_name: str) -> None:
        """Warn if it is a float of another width."""

    def prepare(self, spec: Spec) -> Callable[[LayerCall], list[KerasTensor | Known]]:
        """Visit a layer inside another."""


class Visit:
    """One layer's config and weights. Whatever is still unread at `finish` is an error."""

    def __init__(self, spec: Spec, context: Context) -> None:
        self.spec = spec
        self.context = context
        self.version = context.version
        self.config = Config(spec.config)
        self.weights = Weights(spec.weights)
        self.config.ignore("name", "trainable", "dynamic", "autocast", "seed")
        self.config.ignore("batch_input_shape", "batch_shape", "input_shape", "input_dtype")
        self.config.ignore(*(key for key in spec.config if key.endswith(_TRAINING_ONLY)))

    def warn(self, message: str) -> None:
        self.context.warn(f"{self.spec.path}: {message}")

    @property
    def policy(self) -> str:
        """The name of the layer's dtype or dtype policy, such as "mixed_float16"."""
        policy = self.config.get("dtype", "float32")
        inner = policy.get("config") if isinstance(policy, dict) else None
        if isinstance(inner, dict):
            mode = inner.get("mode")
            policy = f"{mode}_from_{inner.get('source_name')}" if mode else inner.get("name")
        if not isinstance(policy, str):
            self.config.refuse("dtype", "a type or a dtype policy")
        return policy

    def finish(self) -> None:
        self.config.finish()
        self.weights.finish()
