"""--front-end and --slide, which put a model into a longer chain or onto a stream."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nnetgen.errors import FIX_THE_LENGTH, LayerError, ModelError, NnetgenError, Problem
from nnetgen.ir import Builder, DType, Graph, Node, Port, ops
from nnetgen.ir.shapes import Shape, describe, step_shape, step_size, with_length
from nnetgen.model import Core, Model
from nnetgen.nn import micro_frontend
from nnetgen.passes.sliding import Sliding, Windows
from nnetgen.readers.common.ports import unique_names


def slid(model: Model, shapes: Mapping[str, Shape], hop: int) -> Model:
    """`shapes` mark each window's axis, by input. "" stands for the only one."""
    _, graph = model.only_entry()
    ports, windows = list(graph.inputs), {}
    for index, port in enumerate(ports):
        if shape := _marked(port, shapes.get(port.name, shapes.get("")), bool(shapes)):
            ports[index] = replace(
                port, node=Builder(port.name).apply(ops.Input(port.node.type.with_shape(shape)))
            )
            windows[port.node] = Windows(
                ports[index].node, port.node.shape[shape.index(None)] or 0, hop
            )
    if len({x.length for x in windows.values()}) != 1:
        raise NnetgenError(
            "--slide needs windows of one length. Mark their axis, as in --input-shape 1,time,40."
        )
    return _for_each_window(model, graph, windows, Graph(tuple(ports), ()), {})


def _marked(port: Port, given: Shape | None, any_given: bool) -> Shape | None:
    own = port.node.shape
    if port.node.timed:
        raise NnetgenError(
            f"--slide: {port.name} has no fixed window. Give its length with --steps."
        )
    if given is None:
        long = [axis for axis, length in enumerate(own) if length != 1]
        return (
            with_length(own, long[0], None)
            if len(long) == 1 and not (any_given or port.held)
            else None
        )
    if len(given) != len(own) or any(n not in (None, m) for n, m in zip(given, own, strict=True)):
        raise NnetgenError(
            f"--input-shape {describe(given)} contradicts {port.name}, of {describe(own)}."
        )
    return given if None in given else None


def _for_each_window(
    model: Model,
    graph: Graph,
    windows: Mapping[Node, Windows],
    before: Graph,
    fed: Mapping[Node, Node],
) -> Model:
    """`before` has the new ports. `fed` says which node of `graph` each input of the model is."""
    first = next(iter(windows.values()))
    if graph.updates and first.hop != first.length:
        raise NnetgenError(
            f"--slide: the model keeps a state, so it must see each step once. Give --slide "
            f"{first.length}."
        )
    try:
        sliding = Sliding(
            replace(graph, outputs=(), updates={}) if graph.updates else graph, windows
        )
        answers = (
            _looped(graph, sliding)
            if graph.updates
            else [sliding.answers(y.node) for y in graph.outputs]
        )
    except LayerError as error:
        raise NnetgenError(f"--slide: {error.cause}.") from None
    outputs = tuple(
        Port(port.name, _batch_first(y) if y else port.node)
        for port, y in zip(graph.outputs, answers, strict=True)
    )
    layers = {**before.layers, **{name: sliding.latest(x) for name, x in graph.layers.items()}}
    whole = Graph(before.inputs, outputs, before.updates, layers)
    whole = replace(whole, layers={name: x for name, x in layers.items() if x in whole.uses})
    given = [fed.get(port.node, port.node) for port in model.only_entry()[1].inputs]
    feeds = _fed_to(given, windows)
    notes = (
        ()
        if first.hop >= first.length
        else tuple(f"{layer}: {cause}." for layer, cause in sliding.causes.items())
    )
    return _wrapped(model, whole, feeds, notes)


def _fed_to(given: list[Node], windows: Mapping[Node, Windows]) -> list[Node]:
    sliding = Sliding(Graph((), tuple(Port("", x) for x in given)), windows)
    return [sliding.answers(x) or x for x in given]


def _batch_first(y: Node) -> Node:
    return (
        Builder(y.layer).move_axis(y, 0, 1)
        if y.shape[1:2] == (1,)
        else Builder(y.layer).expand_dims(y, 0)
    )


def _looped(graph: Graph, sliding: Sliding) -> list[Node | None]:
    """A model with a state of its own is the body of a loop."""
    build = Builder(graph.outputs[0].node.layer)
    ports = sorted(graph.inputs, key=lambda port: sliding.answers(port.node) is None)
    operands = [sliding.answers(port.node) or port.node for port in ports]
    body = replace(graph, inputs=tuple(replace(port, held=False) for port in ports))
    if any(isinstance(node.op, ops.Scan) for node in body.nodes):
        raise LayerError("the model has a state and a loop, which cannot run inside another")
    for state in graph.updates:
        assert isinstance(state.op, ops.State)
        first = np.zeros(step_shape(state.shape)) if state.op.initial is None else state.op.initial
        operands.append(build.constant_like(first, state))
    loop = build.apply(op := ops.Scan(body, sum(x.timed for x in operands)), *operands)
    types = op.results(*(x.type for x in operands))[: len(graph.outputs)]
    return [build.apply(ops.Result(y, i), loop) if i else loop for i, y in enumerate(types)]


def _wrapped(model: Model, graph: Graph, feeds: list[Node], notes: tuple[str, ...] = ()) -> Model:
    core = Core(model, replace(graph, outputs=tuple(Port("", x) for x in feeds), layers={}))
    return replace(
        model, entries={model.only_entry()[0]: graph}, samples=(), core=core, notes=notes
    )


def frames_of(front: Model) -> int | None:
    """How many frames a front end of a fixed length gives."""
    shape = front.only_entry()[1].outputs[0].node.shape
    return None if None in shape else next((n for n in shape if n != 1), 1)


def after(front: Model, model: Model, hop: int | None, axis: int | None) -> Model:
    """The model's first inputs become the front end's outputs. `axis` is where a window's is
    marked."""
    before, graph = front.only_entry()[1], model.only_entry()[1]
    taken = [port for port in graph.inputs if not port.held][: len(before.outputs)]
    if len(taken) < len(before.outputs):
        raise NnetgenError(
            f"--front-end {front.source.path} has more outputs than the model has inputs."
        )
    others = [port for port in graph.inputs if port not in taken]
    names = unique_names([port.name for port in (*before.inputs, *others)])
    ports = tuple(
        replace(port, name=name)
        for port, name in zip((*before.inputs, *others), names, strict=True)
    )
    fed, windows = dict[Node, Node](), dict[Node, Windows]()
    for port, given in zip(taken, before.outputs, strict=True):
        build, x = Builder(given.node.layer), _converted(given.node, port.node)
        try:
            if x.timed and not port.node.timed:
                length = _window_of(x, port.node, hop or bool(graph.updates), front)
                stream, x = (
                    x,
                    build.apply(ops.Input(x.type.with_shape(tuple(n or length for n in x.shape)))),
                )
                windows[x] = Windows(stream, length, hop or length)
            fed[port.node] = _arranged(build, x, port.node.shape, axis)
        except LayerError:
            raise NnetgenError(
                f"--front-end {front.source.path} gives {describe(given.node.shape)}, "
                f"which does not fit the input {port.name}, of {describe(port.node.shape)}."
            ) from None
    if hop and not windows:
        raise NnetgenError(
            "--slide needs a front end that streams, and a model with a fixed window."
        )
    joined, before = graph.rewritten(lambda _, x: fed.get(x)), replace(before, inputs=ports)
    if windows:
        inputs = (*(Port(x.layer, x) for x in windows), *others)
        made = _for_each_window(model, replace(joined, inputs=inputs), windows, before, fed)
    else:
        whole = Graph(
            ports,
            joined.outputs,
            {**before.updates, **joined.updates},
            {**before.layers, **joined.layers},
        )
        made = _wrapped(model, whole, [fed.get(port.node, port.node) for port in graph.inputs])
    return replace(
        made,
        source=replace(model.source, files=(*model.source.files, *front.source.files)),
        layer_kinds={**front.layer_kinds, **model.layer_kinds},
        warnings=front.warnings + model.warnings,
        properties={**model.properties, **front.properties},
    )


def _converted(x: Node, port: Node) -> Node:
    build, quant = Builder(x.layer), port.type.quant
    if quant and port.dtype is DType.I8 and (levels := micro_frontend.as_int8(build, x)):
        x = levels
    if x.dtype is port.dtype and x.type.quant in (None, quant):
        return build.reinterpret(x, quant)
    x = build.apply(ops.Dequantize(), x) if x.type.quant else x
    return (
        build.apply(ops.Quantize(port.dtype, quant), build.real(x))
        if quant
        else build.convert(x, port.dtype)
    )


def _window_of(stream: Node, port: Node, may_stream: int, front: Model) -> int:
    """The frames that the model takes at once."""
    length, rest = divmod(step_size(port.shape), step_size(stream.shape))
    if rest:
        raise LayerError("its size is no whole number of frames")
    if length > 1 and not may_stream:
        cause = (
            f"the model takes {length} frames at once. --slide N answers every N frames of a "
            f"stream, "
            "and --steps gives the samples in one clip"
        )
        raise ModelError(
            str(front.source.path), [Problem(port.layer, "input", cause, FIX_THE_LENGTH)]
        )
    return length


def _arranged(build: Builder, x: Node, shape: Shape, axis: int | None) -> Node:
    """Axes of length 1 do not matter. The model may take the features flat, or transposed."""
    own, wanted = ([n for n in each if n != 1] for each in (x.shape, shape))
    is_marked_last = axis is not None and step_size(shape[:axis]) > 1
    if len(own) == 2 and own[::-1] == wanted and (own != wanted or is_marked_last):
        x = build.transpose(build.reshape(x, own), (1, 0))
    elif own != wanted and (x.timed or None in shape or min(len(own), len(wanted)) > 1):
        raise LayerError("its axes differ")
    return build.reshape(x, shape)
