"""Scan and Loop."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from nnetgen.errors import LayerError
from nnetgen.ir import Node
from nnetgen.nn.loops import Loop, run_loop, stand_in
from nnetgen.nn.recurrent import reverse_steps
from nnetgen.readers.common.loops import (
    Turn,
    Values,
    While,
    Write,
    as_node,
    depends_on_data,
    read_while,
)
from nnetgen.readers.onnx.call import NodeCall
from nnetgen.readers.onnx.sequences import TensorList
from nnetgen.readers.onnx.structure import names_read, needed

# Reads the body, with these values for its inputs, as far as the tensors of these names.
ReadBody = Callable[[Values, Sequence[str], Turn | None], Values]
_NEXT_TURN = ""  # No tensor has this name.


def scan(call: NodeCall, body: onnx.GraphProto, read: ReadBody) -> Values:
    build, count, tensors = call.build, call.attribute("num_scan_inputs"), call.tensors
    states = {stand_in(build, x): x for x in tensors[: len(tensors) - count]}

    def listed(name: str, length: int) -> list[int]:
        return list(call.attribute(name, [0] * length))

    def in_direction(x: Node, is_reversed: int) -> Node:
        return reverse_steps(build, x, 0) if is_reversed else x

    axes, directions = listed("scan_input_axes", count), listed("scan_input_directions", count)
    moved = [
        in_direction(build.move_axis(x, axis, 0), direction)
        for x, axis, direction in zip(tensors[len(states) :], axes, directions, strict=True)
    ]
    sequences = {stand_in(build, x, True): x for x in moved}
    found = read([*states, *sequences], [y.name for y in body.output], None)
    count = len(found) - len(states)
    axes, directions = listed("scan_output_axes", count), listed("scan_output_directions", count)
    if any(y is None for y in found):
        return [None] * len(found)
    nodes = [as_node(build, y) for y in found]
    updates = dict(zip(states, nodes, strict=False))
    stacks, last = run_loop(build, Loop(sequences, states, updates, nodes[len(states) :]))
    return last + [
        build.move_axis(in_direction(y, direction), 0, axis)
        for y, axis, direction in zip(stacks, axes, directions, strict=True)
    ]


def loop(call: NodeCall, body: onnx.GraphProto, read: ReadBody) -> Values:
    """The variables are the turn's number, and then those that the loop carries."""
    carried = [call.value(index) for index in range(2, len(call.inputs))]
    names, results = [x.name for x in body.input[2:]], [y.name for y in body.output]
    if len(names) != len(carried) or len(results) <= len(carried):
        raise LayerError("its body does not fit its inputs")
    updates, producers = results[1 : 1 + len(names)], {y: x for x in body.node for y in x.output}

    def origin(name: str) -> str:
        for _ in producers:
            if name not in producers or producers[name].op_type != "Identity":
                break
            name = producers[name].input[0]
        return name

    pairs = list(enumerate(zip(names, map(origin, updates), strict=True), 1))
    reads = [name for node in needed(body, results) for name in names_read(node)] + results
    writes = {
        n: Write(node.input[1])
        for n, (name, update) in pairs
        if (node := producers.get(update)) and node.op_type == "SequenceInsert"
        if [node.input[0], *filter(None, node.input[2:])] == [name]
        if reads.count(name) == reads.count(update) == 1 and _is_empty(carried[n - 1])
    }

    def read_body(values: Values, wanted: Sequence[str], turn: Turn | None) -> Values:
        given = [values[0], np.array(True), *values[1:]]
        found = iter(read(given, [name for name in wanted if name != _NEXT_TURN], turn))
        number = values[0]
        following = call.build.add(number, 1) if isinstance(number, Node) else np.array(number + 1)
        return [following if name == _NEXT_TURN else next(found) for name in wanted]

    def condition(values: Values, turn: Turn) -> Any:
        return read_body(values, results[:1], turn)[0] if call.has(1) else np.array(True)

    if any(call.has(index) and isinstance(call.value(index), Node) for index in (0, 1)):
        raise depends_on_data()
    most = call.sizes(0)[0] if call.has(0) else None
    form = While(
        [np.array(0, np.int64), *carried],
        [_NEXT_TURN, *updates],
        {n for n, (name, update) in pairs if name == update},
        writes,
        read_body,
        condition,
        results[1 + len(names) :],
        0 if call.has(1) and not call.constant(1).all() else most,
        tests_after=True,
    )
    found = read_while(call.build, call.timeline, form)
    is_stack = [n in writes and isinstance(y, Node) for n, y in enumerate(found)]
    return [TensorList(y) if stack else y for y, stack in zip(found, is_stack, strict=True)][1:]


def _is_empty(value: object) -> bool:
    return isinstance(value, TensorList) and value.content == ()


def one_step(call: NodeCall, turn: Turn) -> None:
    """If the node picks one position by the loop's counter, leaves it only that to pick from."""
    kind, inputs = call.proto.op_type, list[Any](call.inputs)
    if kind == "Gather":
        is_one = isinstance(inputs[1], Node) and inputs[1].shape in ((), (1,))
        found = turn.step_of(inputs[0], inputs[1:], lambda _: call.axis if is_one else None)
    elif kind == "Slice" and not any(isinstance(x, Node) for x in inputs[3:]):
        axes, is_plain = call.integers(3), set(call.integers(4)) <= {1}
        found = turn.step_of(
            inputs[0], inputs[1:3], lambda n: (axes[n] if axes else n) if is_plain else None
        )
    elif kind == "SequenceAt" and isinstance(inputs[0], TensorList) and isinstance(inputs[1], Node):
        found = turn.step_of(inputs[0].stacked(call.build), inputs[1:], lambda _: 0)
    else:
        return
    if found:
        step = TensorList(found[0]) if kind == "SequenceAt" else found[0]
        call.inputs = [step, *found[1], *inputs[1 + len(found[1]) :]]  # type: ignore[list-item]
