"""Runs through Torch7's containers, and collects every problem on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from nnetgen import limits
from nnetgen.errors import LayerError, NnetgenError, Problem
from nnetgen.ir import Builder, DType, Node, ops
from nnetgen.ir.shapes import fixed
from nnetgen.readers.common import frameworks
from nnetgen.readers.torch7.fields import Module
from nnetgen.readers.torch7.modules import VIEWS, VISITORS
from nnetgen.readers.torch7.nngraph import run_graph
from nnetgen.readers.torch7.serialization import Instance

_MERGES: dict[str, ops.BinaryFunction] = {
    "CAddTable": "add",
    "CSubTable": "subtract",
    "CMulTable": "multiply",
    "CMaxTable": "maximum",
}
_CONTAINERS = (
    "Sequential",
    "DataParallelTable",
    "ConcatTable",
    "Concat",
    "ParallelTable",
    "gModule",
)
_KNOWN = {*VISITORS, *_MERGES, *_CONTAINERS, "Identity", "JoinTable", "SelectTable", "SplitTable"}
_PACKAGES = ("nn", "cudnn", "w2nn")
_TAKE_INDICES = ("LookupTable", "OneHot")


def is_known(instance: Instance) -> bool:
    package, _, kind = instance.kind.rpartition(".")
    # char-rnn's OneHot is in no package.
    return (package in _PACKAGES and kind in _KNOWN) or instance.kind == "OneHot"


@dataclass
class _Memory:
    """A tensor as Torch has it: a module that works in place changes it for other branches too."""

    node: Node
    views: list["_Memory"] = field(default_factory=list)  # every tensor on the same storage
    overwritten: bool = False

    def read(self) -> Node:
        if self.overwritten:
            raise LayerError("another branch changes its input in place, through a view")
        return self.node

    def view(self, node: Node) -> "_Memory":
        self.views = self.views or [self]
        self.views.append(_Memory(node, self.views))
        return self.views[-1]

    def write(self, node: Node) -> "_Memory":
        for view in self.views:
            view.overwritten = view is not self
        self.node = node
        return self


@dataclass
class OpenInput:
    """An input of a graph, whose shape the first module that reads it gives away."""

    memory: _Memory | None = None


# A tensor, a table of values, or None after a problem.
LuaValue = Any


class ModuleWalker:
    def __init__(self, path: Path, released_form: bool, keeps_batch: bool) -> None:
        self.layers: dict[str, Node] = {}
        self.kinds: dict[str, str] = {}
        self.problems: list[Problem] = []
        self._path = path
        self._settings = released_form, keeps_batch
        self._weights = 0

    def run(self, root: Instance, inputs: Sequence[Node | OpenInput]) -> list[Node]:
        """The outputs, or none if there is a problem."""
        given = [_Memory(x) if isinstance(x, Node) else x for x in inputs]
        result = self._module(root, given if given[1:] else given[0], ())
        try:
            return (
                [] if self.problems else _tensors(result if isinstance(result, list) else [result])
            )
        except LayerError as error:
            raise NnetgenError(f"{self._path}: the network's output: {error.cause}.") from None

    def _module(self, instance: Any, x: LuaValue, place: tuple[int, ...]) -> LuaValue:
        """A module is named by its class, and its position in each container."""
        full = instance.kind if isinstance(instance, Instance) else "nil"
        package, _, kind = full.rpartition(".")
        name = "_".join([kind, *map(str, place)])
        self.kinds[name] = full
        if len(self.kinds) > limits.LAYERS or len(place) > limits.NESTING:
            raise NnetgenError(
                f"{self._path} is past the limit of {limits.LAYERS:,} layers, "
                f"or of {limits.NESTING} levels of nesting."
            )
        try:
            if not (isinstance(instance, Instance) and is_known(instance)):
                raise LayerError("nnetgen does not support this module")
            module = Module(Builder(name), package, kind, instance.fields, *self._settings)
            with frameworks.blaming_the_layer(ValueError, IndexError, ArithmeticError):
                result = (
                    self._container(module, x, place)
                    if kind in _CONTAINERS
                    else x and _apply(module, x)
                )
            self._weights += module.weights_read
        except LayerError as error:
            way_out = error.way_out or "End before them with --outputs."
            self.problems.append(Problem(name, full, error.cause, way_out))
            return None
        if self._weights > limits.WEIGHTS:
            raise NnetgenError(f"{self._path} is past the limit of {limits.WEIGHTS:,} weights.")
        if isinstance(result, _Memory):
            self.layers[name] = result.node
        return result

    def _container(self, module: Module, x: LuaValue, place: tuple[int, ...]) -> LuaValue:
        if module.kind == "gModule":
            return run_graph(module, x, lambda child, y, n: self._module(child, y, (*place, n)))
        children = list(enumerate(module.sequence("modules"), 1))
        if not children and module.kind != "Sequential":
            raise LayerError("it is empty")
        if module.kind in ("Sequential", "DataParallelTable"):
            # The second kind has a copy of the network for each GPU.
            for index, child in children[: None if module.kind == "Sequential" else 1]:
                x = self._module(child, x, (*place, index))
            return x
        inputs = _table(x) if x and module.kind == "ParallelTable" else [x] * len(children)
        results = []
        for (index, child), given in zip(children, inputs, strict=True):
            results.append(self._module(child, given, (*place, index)))
        if None in results or module.kind != "Concat":
            return None if None in results else results
        return _Memory(module.build.concat(_tensors(results), module.integer("dimension") - 1))


def _table(x: LuaValue) -> list[LuaValue]:
    if not isinstance(x, list):
        raise LayerError("it takes a table, and is given a tensor")
    return x


def _tensors(values: list[LuaValue]) -> list[Node]:
    if not all(isinstance(value, _Memory) for value in values):
        raise LayerError("it has a table where a tensor belongs")
    return [value.read() for value in values]


def _with_shapes(module: Module, x: LuaValue) -> LuaValue:
    items, build = x if isinstance(x, list) else [x], module.build
    known = [item.node for item in items if isinstance(item, _Memory)]
    for item in (item for item in items if isinstance(item, OpenInput) and not item.memory):
        if module.kind == "Linear":
            item.memory = _Memory(build.input((1, module.tensor("weight").shape[-1])))
        elif module.kind in _TAKE_INDICES:
            item.memory = _Memory(build.input((1,), DType.I32))
        elif module.kind in _MERGES and known:
            item.memory = _Memory(build.input(known[0].shape))
        else:
            raise LayerError("the shape of its input is not known")
    items = [item.memory if isinstance(item, OpenInput) else item for item in items]
    return items if isinstance(x, list) else items[0]


def _apply(module: Module, x: LuaValue) -> LuaValue:
    kind, build, in_place = module.kind, module.build, module.flag("inplace")
    if kind == "Identity" or (kind == "Dropout" and isinstance(x, OpenInput)):
        return x
    x = _with_shapes(module, x)
    if kind == "SplitTable":
        (whole,) = _tensors([x])
        moved = build.move_axis(whole, module.axis("dimension", whole, "nInputDims"), 0)
        return [x.view(build.index(moved, [n])) for n in range(fixed(moved.shape[0], "splits"))]
    if kind == "SelectTable":
        index = module.integer("index")
        return _table(x)[index - 1 if index > 0 else index or len(x)]
    if kind == "JoinTable":
        parts = _tensors(_table(x))
        return _Memory(build.concat(parts, module.axis("dimension", parts[0], "nInputDims")))
    if kind in _MERGES:
        parts = _tensors(_table(x))
        if len({part.shape for part in parts}) > 1:
            raise LayerError("its inputs differ in shape")
        y = reduce(lambda a, b: build.binary(_MERGES[kind], a, b), parts)
        return x[0].write(y) if in_place else _Memory(y)
    y = VISITORS[kind](module, *_tensors([x]))
    return x.write(y) if in_place else x.view(y) if kind in VIEWS else _Memory(y)
