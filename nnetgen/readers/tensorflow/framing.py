"""Finds tf.signal's frame and overlap_and_add, each of which is dozens of ops on shapes and
indices.

Their name scopes tell where they are, and a run on numbered samples tells their settings.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf

from nnetgen.ir import Array
from nnetgen.readers.tensorflow.nodes import become, imported, node_of, tensor_of, upstream

# It stands for them until tf2onnx has run. Its token says which function it is.
PLACEHOLDER = "PyFuncStateless"
_SCOPE = re.compile(r"((?:.*/)?(frame|overlap_and_add)(?:_\d+)?)/")
_SAMPLES, _FRAMES = 70_001, 3
Run = Callable[[Array], Array]


def with_framing_found(graph: Any, ends: list[str]) -> Any:
    scopes: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for node in graph.node:
        if found := _SCOPE.match(node.name):
            scopes[found[1], found[2]].add(node.name)
    if not scopes:
        return graph
    live, changed = imported(graph), upstream(graph, ends)
    nodes, value = {node.name: node for node in changed.node}, tf.compat.v1.AttrValue
    for (_, kind), names in scopes.items():
        # What is not as expected stays as it is, and may convert all the same.
        with (
            suppress(ValueError, IndexError, StopIteration, tf.errors.OpError),
            tf.compat.v1.Session(graph=live) as session,
        ):
            x, y = _ends_of(live, names, ends)
            probe = _frame if kind == "frame" else _overlap_add
            settings = probe(x.shape.as_list(), session.make_callable(y, [x]))
            types = value(list=value.ListValue(type=[tf.float32.as_datatype_enum]))
            stand_in = changed.node.add(name=f"{y.op.name}/whole")
            become(
                stand_in,
                PLACEHOLDER,
                x.name,
                Tin=types,
                Tout=types,
                token=value(s=json.dumps(settings).encode()),
            )
            shape, dtype = value(shape=y.shape.as_proto()), value(type=y.dtype.as_datatype_enum)
            become(nodes[y.op.name], "EnsureShape", stand_in.name, shape=shape, T=dtype)
    return upstream(changed, ends)


def _ends_of(live: Any, names: set[str], ends: list[str]) -> tuple[Any, Any]:
    """The one float tensor that enters a scope from the model's inputs, and the one that leaves
    it."""
    inside = [live.get_operation_by_name(name) for name in names]
    (x,) = {
        x
        for op in inside
        for x in op.inputs
        if x.op.name not in names and x.dtype == tf.float32 and x.shape.rank != 0
    }
    (y,) = {
        y
        for op in inside
        for y in op.outputs
        if y.dtype == tf.float32
        and (
            y.name in map(tensor_of, ends)
            or any(node_of(z.name) not in names for z in y.consumers())
        )
    }
    return x, y


def _frame(shape: list[int | None], run: Run) -> dict[str, Any]:
    numbers = np.zeros([length or _SAMPLES for length in shape], np.float32)
    frames = run(numbers)
    if frames.ndim != numbers.ndim + 1:
        raise ValueError
    axis = next(
        a
        for a in range(numbers.ndim)
        if frames.shape[a + 2 :] == numbers.shape[a + 1 :]
        and frames.shape[:a] == numbers.shape[:a]
        and numbers.shape[a] > 1
        and frames.shape[a + 1] > 1
    )
    np.moveaxis(numbers, axis, -1)[:] = np.arange(length := numbers.shape[axis])
    frames = np.moveaxis(run(numbers), (axis, axis + 1), (0, 1)).reshape(
        *frames.shape[axis : axis + 2], -1
    )[..., 0]
    hop, size = int(frames[1, 0]), frames.shape[1]
    is_padded = (len(frames) - 1) * hop + size > length
    padding = {"after": size - 1, "value": float(frames[-1, -1])} if is_padded else {}
    return {"function": "frame", "axis": axis, "size": size, "hop": hop, **padding}


def _overlap_add(shape: list[int | None], run: Run) -> dict[str, Any]:
    *_, count, size = lengths = [length or _FRAMES for length in shape]
    if count < 2:
        raise ValueError
    return {
        "function": "overlap_add",
        "hop": (run(np.ones(lengths, np.float32)).shape[-1] - size) // (count - 1),
    }
