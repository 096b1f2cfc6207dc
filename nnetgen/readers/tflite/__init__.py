"""Reads TFLite files, float or quantised, with no framework. See docs/tflite.md."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np

from nnetgen.errors import LayerError, ModelError, NnetgenError, Problem
from nnetgen.ir import Builder, DType, Node, Port, Quant, Shape
from nnetgen.ir.evaluator import values_of
from nnetgen.model import Model, Source
from nnetgen.nn.quantized.arithmetic import with_signedness
from nnetgen.options import ReadOptions
from nnetgen.quant.tabulation import tabulate_functions
from nnetgen.readers.common import files, frameworks, ports
from nnetgen.readers.common.lengths import Sizes, uses_length
from nnetgen.readers.tflite import c_array, flatbuffer
from nnetgen.readers.tflite.dilation import with_dilated_convolutions
from nnetgen.readers.tflite.flatbuffer import Subgraph, Tensor
from nnetgen.readers.tflite.reading import UNSUPPORTED, Reading, needed

_FOR_WEIGHTS = (
    "Unless you give --weights-version 2, the code must also load the weights file that release "
    "0.1.0 wrote for a float TFLite model, and that"
)


def read_model(path: Path, options: ReadOptions) -> Model:
    graphs = flatbuffer.parse(path, flatbuffer.content_of(path, options.key))
    kind = "quantised" if graphs[0].computes_in_integers else "float"
    source = Source(path, options, "TFLite", f"TFLite, {kind}", (path,))
    is_float_file = files.first_bytes(path)[4:8] == c_array.IDENTIFIER and not any(
        tensor.is_quantized for graph in graphs for tensor in graph.tensors
    )
    if options.released_form:
        if not is_float_file:
            raise NnetgenError(f"release 0.1.0 did not read {path}.")
        return _through_tf2onnx(source, _FOR_WEIGHTS)
    try:
        with flatbuffer.blaming_damage(path):
            return _read(source, graphs)
    except LayerError as error:
        raise NnetgenError(f"{path}: {error.cause}.") from None
    except ModelError as error:
        if is_float_file and all(problem.cause == UNSUPPORTED for problem in error.problems):
            with suppress(NnetgenError):
                return _through_tf2onnx(source, "It")
        raise


def _through_tf2onnx(source: Source, purpose: str) -> Model:
    frameworks.require_extra("tensorflow", purpose)
    model: Model = import_module(f"{__name__}.through_tf2onnx").read_model(source)
    return model


def _read(source: Source, graphs: Sequence[Subgraph]) -> Model:
    graph, options, reading = graphs[0], source.options, Reading(graphs)
    outputs = [(name, graph.named("--outputs", name)) for name in options.outputs]
    outputs = outputs or [(tensor.name, tensor) for tensor in graph.outputs]
    inputs = {name: graph.named("--inputs", name) for name in options.inputs}
    wanted = [tensor for _, tensor in outputs]
    given = list(inputs.values())
    operators = needed(with_dilated_convolutions(graph.operators, [*wanted, *given]), wanted, given)
    read = {*wanted, *(tensor for operator in operators for tensor in operator.inputs)}
    for name in (name for name, tensor in inputs.items() if tensor not in read):
        raise NnetgenError(f"--inputs: the outputs do not depend on {name!r}.")
    is_cut = options.inputs or options.outputs
    own = (x for x in graph.inputs if x not in inputs.values() and (x in read or not is_cut))
    inputs |= {tensor.name: tensor for tensor in own}
    input_ports, closed = _receive(reading, inputs, options, graph.computes_in_integers)
    reading.run(operators)
    results = []
    names = ports.unique_names([name for name, _ in outputs])
    for name, tensor in zip(names, wanted, strict=True):
        try:
            results += [(name, y) for y in _delivered(reading, tensor)]
        except LayerError as error:
            reading.problems.append(Problem(name, "output", error.cause, error.way_out))
    if reading.problems:
        raise ModelError(str(source.path), reading.problems)
    context, typed = reading.context, graph.computes_in_integers
    made = ports.make_graph(input_ports, results, context.updates, reading.layers, typed)
    return Model(
        source,
        {"": tabulate_functions(made)},
        reading.layer_kinds,
        tuple(context.warnings),
        closed,
        quantizes_inputs=context.quantizes_inputs,
    )


def _receive(
    reading: Reading, inputs: dict[str, Tensor], options: ReadOptions, typed: bool
) -> tuple[list[Port], dict[str, Shape]]:
    """Gives the inputs their values. Returns the ports, and the shapes of those that are fixed."""
    ports.check_input_names(list(inputs), options)
    declared = []
    for position, (name, tensor) in enumerate(inputs.items()):
        lengths = [length if length >= 0 else "" for length in tensor.signature]
        dtype, quant = DType.F32 if tensor.dtype is DType.BOOL else tensor.dtype, tensor.quant
        if quant and tensor.is_unsigned:
            dtype, quant = DType.U8, Quant.of(quant.step, quant.zero_point + 128)
        shape = ports.with_batch_of_one(name, position, lengths, options)
        declared.append(ports.Declared(name, shape, dtype, quant=quant, typed=typed))
    nodes, made = ports.make_inputs(declared, options)
    timeline = reading.context.timeline
    for item, tensor, node in zip(declared, inputs.values(), nodes, strict=True):
        build = Builder(item.name)
        if item.shape and (axis := node.type.time_axis) is not None:
            timeline.declared = timeline.declared or item.shape[axis]
        node = with_signedness(build, node, DType.I8) if tensor.is_unsigned else node
        reading.values[tensor] = node = build.cast(node, tensor.dtype)
        if item.name in options.constants and not (node.timed or tensor.is_quantized):
            reading.values[tensor] = values_of([node], {})[0]
    shapes = {item.name: node.shape for item, node in zip(declared, nodes, strict=True)}
    return made, {name: shapes[name] for name in options.constants}


def _delivered(reading: Reading, tensor: Tensor) -> list[Node]:
    """An output in the file's own type, or nothing if an operator before it was refused."""
    build, y = Builder(tensor.name), reading.value(tensor)
    if tensor.is_complex:
        raise LayerError("it is complex", "Give its real and imaginary parts, or its magnitude.")
    if isinstance(y, Sizes):
        raise uses_length()
    if isinstance(y, np.ndarray):
        y = build.reinterpret(build.constant(y), tensor.quant)
    return [with_signedness(build, y, DType.U8) if tensor.is_unsigned else y] if y else []
