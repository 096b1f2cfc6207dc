"""A graph as text, with one line for each node."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass

import numpy as np

from nnetgen.ir import ops
from nnetgen.ir.activations import Activation
from nnetgen.ir.graph import Graph, Node
from nnetgen.ir.matrix import StoredMatrix
from nnetgen.ir.types import Quant, TensorType

_MOST_VALUES_SHOWN = 4


def format_graph(graph: Graph) -> str:
    return "".join(f"{line}\n" for line in _lines(graph))


def _lines(graph: Graph) -> Iterator[str]:
    names = {node: f"%{index}" for index, node in enumerate(graph.nodes)}
    for port in graph.inputs:
        yield f"{'held ' * port.held}input {port.name} = {names[port.node]}"
    for node in graph.nodes:
        yield _line(node, names)
        if isinstance(node.op, ops.Scan):
            yield from (f"    {line}" for line in _lines(node.op.body))
    for port in graph.outputs:
        yield f"output {port.name} = {names[port.node]}"
    for state, value in graph.updates.items():
        yield f"next {names[state]} = {names[value]}"


def _line(node: Node, names: Mapping[Node, str]) -> str:
    arguments = ", ".join([*(names[operand] for operand in node.operands), *_settings(node.op)])
    along_time = f", {_text(node.time_rule)} in time" if node.across_steps else ""
    call = f"{type(node.op).__name__}({arguments})"
    return f"{names[node]}: {node.type} = {call}  # {node.layer}{along_time}"


def _settings(item: object) -> Iterator[str]:
    """The fields that are not at their defaults. A type stands before the equals sign already."""
    for field in fields(item) if is_dataclass(item) else ():
        value = getattr(item, field.name)
        text = _text(value)
        if text and text != _text(field.default) and not isinstance(value, TensorType):
            yield f"{field.name}={text}"


def _text(value: object) -> str:
    match value:
        case None | Graph():
            return ""
        case np.ndarray() if value.size <= _MOST_VALUES_SHOWN:
            return np.array2string(value.ravel(), separator=", ")
        case np.ndarray():
            return f"{value.dtype}{list(value.shape)}"
        case Mapping():
            return " ".join(f"<{role}{': ' * bool(role)}{item}>" for role, item in value.items())
        case tuple():
            return f"[{', '.join(map(_text, value))}]"
        case slice():
            return ":".join(map(_text, (value.start, value.stop, value.step))).removesuffix(":")
        case Activation() | StoredMatrix() | TensorType() | Quant():
            return str(value)
    if is_dataclass(value):
        return f"{type(value).__name__}({', '.join(_settings(value))})"
    return str(value)
