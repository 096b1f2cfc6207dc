"""A TorchScript file's graph as a module."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from nnetgen import limits
from nnetgen.readers.pytorch.aten import DTYPES, call_operator
from nnetgen.readers.pytorch.programs import Program, parameter

# These work on Python's numbers and lists. Under the tracer a size is a tensor, and they take that.
_PYTHON: dict[str, Callable[..., Any]] = {
    **{x: getattr(operator, x) for x in "add sub mul neg floordiv eq ne lt le gt ge".split()},
    **dict.fromkeys(("Int", "ScalarImplicit", "IntImplicit", "unchecked_cast"), lambda x: x),
    "NumToTensor": lambda x: x,
    "__contains__": operator.contains,
    "__derive_index": lambda turn, start, step: start + turn * step,
    "__getitem__": operator.getitem,
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "__not__": operator.not_,
    "_set_item": operator.setitem,
    "add_": operator.iadd,
    "append": lambda items, x: items.append(x) or items,
    "data": lambda x: x.detach(),
    "device": lambda x: torch.device("cpu"),
    "DictConstruct": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    "div": operator.truediv,
    "dtype": lambda x: next(n for n, dtype in DTYPES.items() if dtype is x.dtype),
    "extend": lambda items, more: items.extend(more),
    "format": lambda text, *values: text,
    "insert": lambda items, position, x: items.insert(position, x),
    "len": lambda x: x.size(0) if torch.is_tensor(x) else len(x),
    "list": list,
    "ListConstruct": lambda *items: list(items),
    "pop": lambda items, *key: items.pop(*key),
    "Print": lambda *values: None,
    "remainder": operator.mod,
    "reverse": lambda items: items.reverse(),
    "slice": lambda items, start, end, step: items[start:end:step],
    "TupleConstruct": lambda *items: items,
    "TupleIndex": operator.getitem,
    "Uninitialized": lambda: None,
    "warn": lambda *values: None,
}
_UNPACKING = ("prim::ListUnpack", "prim::TupleUnpack")


@dataclass(frozen=True)
class _Part:
    """A submodule, by its path."""

    path: str
    module: Any


class ScriptedModule(Program):
    def __init__(self, script: Any) -> None:
        if not hasattr(script, "forward"):
            raise ValueError("it has no forward method")
        super().__init__(
            [
                parameter(x.name, x.default_value) if x.has_default_value() else parameter(x.name)
                for x in script.forward.schema.arguments[1:]
            ]
        )
        self.keep_apart(original=script)
        self._graph = script.inlined_graph
        _drop_checks(self._graph)
        self._constants: dict[int, Any] = {}
        self._collect(self._graph, {next(self._graph.inputs()).unique(): _Part("", script._c)})

    @property
    def has_loop(self) -> bool:
        return self._graph.findNode("prim::Loop") is not None

    def _collect(self, block: Any, parts: dict[int, _Part]) -> None:
        """Reads every constant and attribute now. While it is exported, PyTorch's own differ."""
        for node in block.nodes():
            owner = parts.get(next(node.inputs()).unique()) if node.inputsSize() else None
            if node.kind() == "prim::Constant":
                is_data = node.output().type().kind() != "FunctionType"
                self._constants[node.output().unique()] = is_data and node.output().toIValue()
            elif node.kind() in ("prim::GetAttr", "prim::SetAttr") and owner:
                path, value = f"{owner.path}.{node.s('name')}", owner.module.getattr(node.s("name"))
                if not isinstance(value, torch.ScriptModule):
                    self.attribute(path, value)
                elif node.outputsSize():
                    parts[node.output().unique()] = _Part(path, value)
            for inner in node.blocks():
                self._collect(inner, parts)

    def run(self, *inputs: Any) -> Any:
        return self._block(self._graph, [_Part("", None), *inputs], dict(self._constants))[0]

    def _block(self, block: Any, inputs: list[Any], values: dict[int, Any]) -> list[Any]:
        values.update(zip((x.unique() for x in block.inputs()), inputs, strict=True))
        for node in (node for node in block.nodes() if node.kind() != "prim::Constant"):
            result = self._node(node, [values[x.unique()] for x in node.inputs()], values)
            is_list = node.outputsSize() != 1 or node.kind() in (
                *_UNPACKING,
                "prim::If",
                "prim::Loop",
            )
            results = (result or ()) if is_list else [result]
            values.update(zip((y.unique() for y in node.outputs()), results, strict=False))
        return [values[y.unique()] for y in block.outputs()]

    def _node(self, node: Any, inputs: list[Any], values: dict[int, Any]) -> Any:
        kind, name = node.kind(), node.kind().partition("::")[2]
        if kind in _UNPACKING:
            return inputs[0]
        if name in ("GetAttr", "SetAttr") and isinstance(inputs[0], _Part):
            path = f"{inputs[0].path}.{node.s('name')}"
            if name == "SetAttr":
                return setattr(self, self._names[path], inputs[1])
            return getattr(self, self._names[path]) if path in self._names else _Part(path, None)
        if name == "If":
            return self._block(list(node.blocks())[not inputs[0]], [], values)
        if name == "Loop":
            return self._loop(next(node.blocks()), inputs, values)
        if name == "RaiseException":
            raise ValueError(inputs[0])
        if name == "ConstantChunk":
            return inputs[0].chunk(node.i("chunks"), node.i("dim"))
        takes_tensor = any(x.type().kind() == "TensorType" for x in node.inputs())
        gives_tensor = any(y.type().kind() == "TensorType" for y in node.outputs())
        is_arithmetic = takes_tensor and gives_tensor and hasattr(torch.ops.aten, name)
        if name in _PYTHON and not (is_arithmetic and kind.startswith("aten::")):
            return _PYTHON[name](*inputs)
        if "::" not in node.schema():
            raise ValueError(f"nnetgen does not support TorchScript's {kind}")
        schema = torch._C.parse_schema(node.schema())
        if takes_tensor and inputs and not any(map(_is_tensor, inputs)):
            # A traced file computes its sizes as tensors.
            return call_operator(schema, [torch.tensor(inputs[0]), *inputs[1:]], {})
        result = call_operator(schema, inputs, {})
        is_list = node.outputsSize() == 1 and node.output().type().kind() == "ListType"
        return list(result) if is_list else result

    def _loop(self, body: Any, inputs: list[Any], values: dict[int, Any]) -> list[Any]:
        count, goes_on, *carried = inputs
        for turn in range(count):
            if not goes_on:
                break
            if turn > limits.LOOP_TURNS:
                raise ValueError(f"its loop is past the limit of {limits.LOOP_TURNS:,} turns")
            goes_on, *carried = self._block(body, [turn, *carried], values)
        return carried


def _drop_checks(graph: Any) -> None:
    """An exporter would take a test that only raises an error for a branch on the input."""
    for node in graph.findAllNodes("prim::If"):
        fails = [x.findNode("prim::RaiseException", False) is not None for x in node.blocks()]
        if sum(fails) == 1:
            with graph.insert_point_guard(node):
                node.replaceInput(0, graph.insertConstant(fails[1]))
    torch._C._jit_pass_dce(graph)


def _is_tensor(value: Any) -> bool:
    return not isinstance(value, int | float | str | torch.SymInt | None)
