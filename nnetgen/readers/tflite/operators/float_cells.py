"""The fused recurrent operators in floats. Their states last from one call to the next."""

from collections.abc import Callable, Sequence

import numpy as np

from nnetgen.errors import LayerError, NeedsLength
from nnetgen.ir import Activation, Array, Node, ops
from nnetgen.nn.loops import Loop, run_loop, stand_in
from nnetgen.nn.recurrent import Recurrent, reverse_steps
from nnetgen.readers.tflite.call import Call, float_activation, visits

# Takes (batch, steps, inputs) and the first states. Gives the sequence and the last states.
Cell = Callable[[Node, Sequence[Node]], tuple[Node, Sequence[Node]]]
_SIGMOID = Activation("sigmoid")
# From here on tanh is 1 in float32, so it makes no difference to h whether c is clipped yet.
_SATURATED = 10.0


def _run(call: Call, cell: Cell, widths: Sequence[int], backwards: bool = False) -> Node:
    build, x = call.build, call.x
    order = (1, 0, 2) if x.rank == 3 and call.option("TimeMajor") else (0, 1, 2)
    x = build.transpose(x if x.rank == 3 else build.expand_dims(x, 1), order)
    if x.shape[0] is None:
        raise NeedsLength("it has a state for each step")
    shapes = [(x.shape[0], width) for width in widths]
    states = [build.constant(np.zeros(s)) if x.timed else build.state(s) for s in shapes]
    y, last = cell(reverse_steps(build, x) if backwards else x, states)
    call.context.updates.update({} if x.timed else zip(states, last, strict=True))
    y = build.transpose(reverse_steps(build, y) if backwards else y, order)
    return y if call.x.rank == 3 else build.squeeze(y, [1])


def _fused(call: Call, layer: Recurrent) -> Cell:
    def cell(x: Node, states: Sequence[Node]) -> tuple[Node, Sequence[Node]]:
        result = layer.lower(call.build, x, states)
        return result.sequence, result.states

    return cell


def _rnn(call: Call, first: int, backwards: bool = False) -> Node:
    kernel, recurrent_kernel, bias = (call.weights(first + n).T for n in range(3))
    layer = Recurrent(
        "rnn", kernel, recurrent_kernel, bias, None, float_activation(call.activation)
    )
    return _run(call, _fused(call, layer), [layer.units], backwards)


@visits("RNN UNIDIRECTIONAL_SEQUENCE_RNN", in_integers=False)
def rnn(call: Call) -> Node:
    return _rnn(call, 1)


@visits("BIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM", in_integers=False)
def bidirectional(call: Call) -> list[Node]:
    is_lstm = call.kind.endswith("LSTM")
    if any(map(call.has, range(39 if is_lstm else 9, len(call.values)))):
        raise LayerError("nnetgen does not support its auxiliary input")
    if is_lstm:
        both = [_lstm(call, first, None, backwards=first > 1) for first in (1, 18)]
    else:
        both = [_rnn(call, first, backwards=first > 1) for first in (1, 5)]
    return [call.build.concat(both, -1)] if call.option("MergeOutputs") else both


def lstm(call: Call) -> Node:
    if call.kind == "LSTM" and call.option("KernelType"):
        raise LayerError("nnetgen does not support its basic kernel")
    if call.kind != "LSTM" and call.option("DiagonalRecurrentTensors"):
        raise LayerError("nnetgen does not support its diagonal recurrent weights")
    return _lstm(call, 1, 20)


visits("LSTM", in_integers=False)(lstm)


def _lstm(call: Call, first: int, norms: int | None, backwards: bool = False) -> Node:
    """From `first`: 4 kernels, 4 recurrent kernels, 3 peepholes, 4 biases and the projection."""

    def group(start: int | None, count: int) -> list[Array | None]:
        numbers = range(start, start + count) if start else [len(call.values)] * count
        return [call.weights(n).T if call.has(n) else None for n in numbers]

    (into, forget, out), (projection, offset) = group(first + 8, 3), group(first + 15, 2)
    peepholes, gains = (into, forget, None, out), group(norms, 4)
    build, activation, clip = call.build, float_activation(call.activation), call.option("CellClip")
    width, units = call.weights(first + 5).T.shape
    is_plain = call.has(first) and all(x is None for x in (out, projection, gains[1]))
    if is_plain and (not clip or (clip >= _SATURATED and activation.name == "tanh")):
        kernel, weights, bias = (
            np.concatenate([call.weights(first + start + n).T for n in range(4)], -1)
            for start in (0, 4, 11)
        )
        extras = ops.CellExtras(state_clip=clip or None)
        layer = Recurrent("lstm", kernel, weights, bias, None, activation, _SIGMOID, extras)
        return _run(call, _fused(call, layer), [units, units], backwards)

    def clipped(x: Node, bound: float) -> Node:
        return build.activate(x, Activation("clip", (-bound, bound))) if bound > 0 else x

    def gate(n: int, x: Node, h: Node, c: Node) -> Node:
        y = build.add(
            *(build.linear(z, call.weights(first + n + k).T) for z, k in ((x, 0), (h, 4)))
        )
        y = y if (share := peepholes[n]) is None else build.add(y, build.multiply(c, share))
        if (gain := gains[n]) is not None:
            y = build.multiply(build.apply(ops.Normalize(1e-8, True), y), gain)
        y = build.add(y, call.weights(first + 11 + n))
        return build.activate(y, activation if n == 2 else _SIGMOID)

    def cell(x: Node, states: Sequence[Node]) -> tuple[Node, Sequence[Node]]:
        sequence = build.move_axis(x, 1, 0)
        x, (h, c) = stand_in(build, sequence, True), (stand_in(build, y) for y in states)
        kept = gate(1, x, h, c)
        added = gate(0, x, h, c) if call.has(first) else build.subtract(1.0, kept)
        new_c = build.add(build.multiply(kept, c), build.multiply(added, gate(2, x, h, c)))
        new_c = clipped(new_c, clip)
        new_h = build.multiply(gate(3, x, h, new_c), build.activate(new_c, activation))
        if projection is not None:
            new_h = clipped(build.linear(new_h, projection, offset), call.option("ProjClip"))
        loop = Loop({x: sequence}, {h: states[0], c: states[1]}, {h: new_h, c: new_c}, [new_h])
        (y,), last = run_loop(build, loop)
        return build.move_axis(y, 0, 1), last

    return _run(call, cell, [width, units], backwards)


def svdf(call: Call) -> Node:
    """Each filter weighs the latest values of its own feature, and `rank` filters make a unit."""
    build, x, in_time = call.build, call.x, call.weights(2).T
    if x.timed:
        raise NeedsLength("it takes one step at a time")
    state = build.state((x.shape[0], *in_time.shape))
    newest = build.expand_dims(build.linear(x, call.weights(1).T), 1)
    earlier = [build.slice(state, 1, slice(1, None))] if len(in_time) > 1 else []
    memory = call.context.updates[state] = build.concat([*earlier, newest], 1)
    filtered = build.reduce(build.multiply(memory, in_time), "sum", [1])
    y = build.reduce(build.reshape(filtered, (x.shape[0], -1, call.option("Rank"))), "sum", [2])
    return call.activated(build.add(y, call.weights(3)) if call.has(3) else y)
