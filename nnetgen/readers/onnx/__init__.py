"""Reads ONNX graphs, from files and from other frameworks' exporters. See docs/frameworks.md."""

from collections import ChainMap
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from nnetgen.errors import LayerError, ModelError, NnetgenError, Problem
from nnetgen.ir import Builder, Node, Port, Shape
from nnetgen.ir.shapes import step_shape
from nnetgen.model import Model, Source
from nnetgen.nn.complex_numbers import Complex
from nnetgen.options import ReadOptions
from nnetgen.passes import Settings
from nnetgen.passes.constants import fold_constants
from nnetgen.quant.folding import fold_quantize_pairs
from nnetgen.quant.tabulation import tabulate_functions
from nnetgen.readers.common import frameworks, ports
from nnetgen.readers.common.lengths import Sizes, Value, uses_length
from nnetgen.readers.onnx import classical, cutting, loading, quantized_forms
from nnetgen.readers.onnx.reading import Reading
from nnetgen.readers.onnx.sequences import TensorList
from nnetgen.readers.onnx.values import usable_type

_OTHER_WIDTH = "The model computes in {} and nnetgen in float32, so they differ by rounding."


def read_model(path: Path, options: ReadOptions) -> Model:
    model, files = loading.load(path)
    description = f"ONNX, opset {loading.opset_of(model)}"
    warnings = classical.make_outputs_plain(model.graph)
    read = convert(model, Source(path, options, "ONNX", description, tuple(files)), options)
    return replace(read, warnings=read.warnings + warnings)


def convert(model: onnx.ModelProto, source: Source, options: ReadOptions) -> Model:
    """`options` are those of the source that are still to be applied."""
    model = loading.plain(model, source.path, options.released_form)
    if is_quantized := quantized_forms.is_quantized(model.graph):
        with frameworks.working(f"{source.path} has a quantised operator that is not valid"):
            quantized_forms.rewrite(model)
    reading = Reading(str(source.path), loading.opset_of(model), options.released_form)
    try:
        cut = cutting.find_cut(model.graph, options)
        values, inputs, closed = _inputs(model, cut, options, reading)
        results = reading.run(model.graph, [tensor for _, tensor in cut.outputs], ChainMap(values))
    except LayerError as error:
        raise NnetgenError(f"{source.path}: {error.cause}.") from None
    outputs = []
    names = ports.unique_names([str(name) for name, _ in cut.outputs])
    for name, value in zip(names, results, strict=True):
        try:
            outputs += [] if value is None else [(name, _as_node(name, value))]
        except LayerError as error:
            reading.problems.append(Problem(name, "output", error.cause, error.way_out))
    if reading.problems:
        raise ModelError(str(source.path), reading.problems)
    graph = ports.make_graph(inputs, outputs, {}, reading.layers)
    if is_quantized:
        graph = fold_quantize_pairs(
            fold_constants(graph, Settings()), quantized_forms.stored_scales(model.graph)
        )
        graph = tabulate_functions(graph)
    widths = sorted(reading.float_types - {"float32"})
    warnings = tuple(_OTHER_WIDTH.format(name) for name in widths)
    return Model(
        source,
        {"": graph},
        reading.layer_kinds,
        warnings,
        closed,
        "float16" in widths,
        is_quantized,
    )


def _inputs(
    model: onnx.ModelProto, cut: cutting.OnnxCut, options: ReadOptions, reading: Reading
) -> tuple[dict[str, Value | None], list[Port], dict[str, Shape]]:
    ports.check_input_names(list(map(str, cut.inputs)), options)
    declared, dtypes = cutting.declare(model, cut, options)
    nodes, inputs = ports.make_inputs(declared, options)
    values: dict[str, Value | None] = {}
    for (name, tensor), node, dtype in zip(cut.inputs.items(), nodes, dtypes, strict=True):
        computed = reading.dtype(onnx.helper.np_dtype_to_tensor_dtype(dtype))
        values[tensor] = Builder(name).cast(node, computed)
        if name in options.constants and not node.timed:
            values[tensor] = constant_input(name, step_shape(node.shape), dtype, options)
    for item, node in zip(declared, nodes, strict=True):
        if item.shape and (axis := node.type.time_axis) is not None:
            reading.timeline.declared = reading.timeline.declared or item.shape[axis]
    shapes = {item.name: node.shape for item, node in zip(declared, nodes, strict=True)}
    return values, inputs, {name: shapes[name] for name in options.constants}


def constant_input(
    name: str, shape: tuple[int, ...], dtype: np.dtype[Any], options: ReadOptions
) -> Value:
    return np.resize(ports.constant_values(name, dtype, options), shape)


def _as_node(name: str, value: Value | Complex | TensorList) -> Node:
    if isinstance(value, Sizes):
        raise uses_length()
    if isinstance(value, Node):
        return value
    if isinstance(value, TensorList):
        raise LayerError("it is a sequence", "Stack its items into one tensor.")
    if isinstance(value, Complex):
        raise LayerError("it is complex", "Give its real and imaginary parts, or its magnitude.")
    usable_type(onnx.helper.np_dtype_to_tensor_dtype(value.dtype))
    return Builder(name).constant(value)
