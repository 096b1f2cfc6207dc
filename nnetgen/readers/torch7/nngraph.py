"""Runs the nodes of an nn.gModule in the order in which nngraph does."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nnetgen import limits
from nnetgen.errors import LayerError
from nnetgen.readers.torch7.fields import Module
from nnetgen.readers.torch7.serialization import Instance


def _data(node: Any) -> dict[Any, Any]:
    """The table that a node shares with its copies in the forward and the backward graph."""
    if not isinstance(node, Instance) or not isinstance(data := node.fields.get("data"), dict):
        raise LayerError("one of its nodes is damaged")
    return data


def input_count(graph: Instance) -> int:
    """Old files do not state it."""
    first = graph.fields.get("innode")
    children = first.fields.get("children") if isinstance(first, Instance) else None
    count = graph.fields.get("nInputs", len(children) if isinstance(children, dict) else 1)
    return int(count) if isinstance(count, float | int) and 1 <= count <= limits.LAYERS else 1


def run_graph(graph: Module, x: Any, run: Callable[[Any, Any, int], Any]) -> Any:
    """`run` takes a module, its input and the number of its node. None stands for a problem."""
    values, first = dict[int, Any](), _data(graph.fields.get("innode"))
    for number, data in enumerate(map(_data, graph.sequence("forwardnodes")), 1):
        node = replace(graph, fields=data)
        sources = [] if data is first or "mapindex" not in data else node.sequence("mapindex")
        if any(id(source) not in values for source in sources):
            raise LayerError("its nodes are out of order")
        given = [x] if data is first else [values[id(source)] for source in sources]
        y: Any = None if None in given else given[0] if len(given) == 1 else given
        if "selectindex" in data and y is not None:
            if not isinstance(y, list):
                raise LayerError("it splits a table, and is given a tensor")
            y = y[node.integer("selectindex") - 1]
        values[id(data)] = run(data["module"], y, number) if "module" in data else y
    if id(last := _data(graph.fields.get("outnode"))) not in values:
        raise LayerError("it has no output")
    return values[id(last)]
