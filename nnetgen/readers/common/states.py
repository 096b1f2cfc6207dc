"""--state: moves a pair of ports, by which a caller would carry state, into the state struct."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nnetgen.errors import LayerError, ModelError, NeedsLength, NnetgenError, Problem, unknown_name
from nnetgen.ir import Array, Builder, Graph, Node, Port, ops
from nnetgen.ir.evaluator import values_of
from nnetgen.ir.shapes import describe, step_shape, step_size
from nnetgen.model import Model
from nnetgen.nn.quantized.arithmetic import Output, requantize


def carry_states(model: Model, names: Mapping[str, str], initial: Mapping[str, Array]) -> Model:
    """`names` has the input for each output. An input starts as zeros, unless it is `initial`."""
    if not names:
        return model
    entry, graph = model.only_entry()
    pairs = {
        _port(graph.inputs, b, "input"): _port(graph.outputs, a, "output") for a, b in names.items()
    }
    if len(pairs) < len(names) or len(names) == len(graph.outputs):
        raise NnetgenError("--state needs an input for each output, and must leave an output.")
    for old, new in pairs.items():
        if (
            old.node.timed
            or new.node.timed
            or step_size(old.node.shape) != step_size(new.node.shape)
        ):
            raise NnetgenError(
                f"--state: {new.name} has shape {describe(new.node.shape)}, "
                f"and {old.name} has {describe(old.node.shape)}. Both need the same fixed size."
            )
    try:
        carried = (_streamed if graph.streams else _from_call_to_call)(graph, pairs, initial)
    except LayerError as error:
        problem = Problem(", ".join(names), "state", error.cause, error.way_out)
        raise ModelError(str(model.source.path), [problem]) from None
    closed = {**model.closed_inputs, **{old.name: old.node.shape for old in pairs}}
    return replace(model, entries={entry: carried}, closed_inputs=closed)


def _port(ports: tuple[Port, ...], name: str, what: str) -> Port:
    for port in ports:
        if port.name.removesuffix(":0") == name.removesuffix(":0"):
            return port
    raise unknown_name("--state", name, (port.name for port in ports), what)


def _replacing(graph: Graph, pairs: dict[Port, Port], new: dict[Node, Node]) -> Graph:
    """The graph without these ports. `new` replaces their inputs, and gains every other node."""
    changed = graph.rewritten(lambda node, original: new.setdefault(original, node))
    kept = [port not in pairs.values() for port in graph.outputs]
    return replace(
        changed,
        inputs=tuple(port for port in graph.inputs if port not in pairs),
        outputs=tuple(port for port, keep in zip(changed.outputs, kept, strict=True) if keep),
    )


def _from_call_to_call(
    graph: Graph, pairs: dict[Port, Port], initial: Mapping[str, Array]
) -> Graph:
    def state(old: Port) -> Node:
        build, x = Builder(old.name), old.node
        if np.any(start := initial.get(old.name, 0)):
            return build.apply(ops.State(x.type, np.asarray(start, x.dtype.numpy)))
        return build.state(x.shape, x.dtype, x.type.quant)

    new = {old.node: state(old) for old in pairs}
    changed, updates = _replacing(graph, pairs, new), {}
    for old, result in pairs.items():
        build, value = Builder(old.name), new[result.node]
        # An integer need not go through the float that its port would have been.
        value = value.operands[0] if isinstance(value.op, ops.Cast) else value
        if (quant := old.node.type.quant) and value.type.quant:
            value = requantize(build, value, Output(old.node.dtype, quant))
        elif quant or value.type.quant:
            raise LayerError("only one of the two is quantised")
        value = build.convert(value, old.node.dtype, lossless=True)
        updates[new[old.node]] = build.reshape(value, old.node.shape)
    return replace(changed, updates={**changed.updates, **updates})


def _streamed(graph: Graph, pairs: dict[Port, Port], initial: Mapping[str, Array]) -> Graph:
    """A stream keeps its cells' states anyway. So the pairs can go, if that is all they carry.

    To find out, number the elements of the inputs, and follow them through the cells.
    """
    numbers: dict[Node, Array] = {}
    for old in pairs:
        count, first = step_size(old.node.shape), 1 + sum(x.size for x in numbers.values())
        numbers[old.node] = np.arange(first, first + count).reshape(step_shape(old.node.shape))
    sent, started = set(numbers), set()
    refusal = NeedsLength("it carries more than the states of recurrent layers")
    for node in graph.nodes:
        op, carried = node.op, [x in sent for x in node.operands]
        if isinstance(op, ops.Movement) and all(x in numbers for x in node.operands):
            (numbers[node],) = values_of([node], {x: numbers[x] for x in node.operands})
            if any(carried):
                sent.add(node)
        elif isinstance(op, ops.Recurrent) and op.has_initial and carried == [0, 1, *carried[2:]]:
            started.add(node)
        elif isinstance(op, ops.Result) and node.operands[0] in started:
            numbers[node] = numbers[node.operands[0].operands[1]]
        elif any(carried):
            raise refusal
    for old, new in pairs.items():
        back = numbers.get(new.node, np.zeros(0))
        if new.node in sent or not np.array_equal(back.ravel(), numbers[old.node].ravel()):
            raise refusal
    starts = {old: initial.get(old.name, np.zeros_like(numbers[old.node])) for old in pairs}
    constants = {
        x.node: Builder(x.name).constant(start, x.node.dtype) for x, start in starts.items()
    }
    return _replacing(graph, pairs, constants)
