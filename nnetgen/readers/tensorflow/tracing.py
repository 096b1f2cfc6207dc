"""Traces a Python function of TensorFlow's tensors, and makes nodes of the ops that it calls."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from nnetgen.errors import FIX_THE_LENGTH, LayerError, ModelError, NnetgenError
from nnetgen.ir import Builder, DType, Node, ops
from nnetgen.model import Source
from nnetgen.options import ReadOptions
from nnetgen.readers import onnx
from nnetgen.readers.common.export_check import checked_export
from nnetgen.readers.tensorflow import run
from nnetgen.readers.tensorflow.cutting import GraphCut
from nnetgen.readers.tensorflow.exporting import export_graph
from nnetgen.readers.tensorflow.nodes import every_op, upstream


def concrete(function: Callable[..., Sequence[Any]], inputs: Sequence[Node]) -> Any:
    """Tracing also builds the layers that `function` calls."""
    signature = [
        tf.TensorSpec(x.shape, x.dtype.value, f"input_{index}") for index, x in enumerate(inputs)
    ]
    return tf.function(lambda *xs: list(function(*xs))).get_concrete_function(*signature)


def lowered(
    build: Builder, traced: Any, inputs: Sequence[Node], warn: Callable[[str], None]
) -> list[Node]:
    """With the values that its variables have now."""
    if any(op.startswith("Assign") for op in every_op(traced.graph.as_graph_def())):
        raise LayerError("its code changes a variable, or draws random numbers, as it runs")
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    given = {f"input_{index}": x.name for index, x in enumerate(frozen.inputs)}
    results = {f"output_{index}": y.name for index, y in enumerate(frozen.outputs)}
    definition = upstream(frozen.graph.as_graph_def(), [*given.values(), *results.values()])
    shapes = {name: x.shape for name, x in zip(given, inputs, strict=True)}
    cut, options = (
        GraphCut(definition, given, results, shapes, {}),
        ReadOptions(input_shapes=shapes),
    )
    source = Source(Path(build.layer), options, "TensorFlow", "", ())
    try:
        model = onnx.convert(export_graph(source.path, cut, False), source, options)
        model = checked_export(model, partial(run, cut))
    except ModelError as error:
        causes = dict.fromkeys(f"{x.kind}: {x.cause}" for x in error.problems)
        way_out = FIX_THE_LENGTH if error.only_needs_length else ""
        raise LayerError(f"in its code, {'; '.join(causes)}", way_out) from None
    except NnetgenError as error:
        raise LayerError(str(error).partition("\n")[0]) from None
    for warning in model.warnings:
        warn(warning)
    graph, outer = model.only_entry()[1], dict(zip(given, inputs, strict=True))
    new = {port.node: build.convert(outer[port.name], port.node.dtype) for port in graph.inputs}
    for node in (node for node in graph.nodes if node not in new):
        new[node] = build.apply(node.op, *(new[x] for x in node.operands))
    types = (DType.of(y.dtype.as_numpy_dtype(0).dtype) for y in frozen.outputs)
    return [
        _as_type(build, new[y.node], dtype) for y, dtype in zip(graph.outputs, types, strict=True)
    ]


def _as_type(build: Builder, y: Node, dtype: DType) -> Node:
    """A graph gives all of its outputs as floats."""
    is_cast = isinstance(y.op, ops.Cast) and y.operands[0].dtype is dtype
    return y.operands[0] if is_cast else build.convert(y, dtype, lossless=True)
