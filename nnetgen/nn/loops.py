"""Turns a loop into layers where it can, and keeps a loop only for what is left.

What depends on no state is computed for all steps before the loop. States that follow the rule of
a known cell become that cell, which frees what depends on them in turn, as in a stack of cells.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from nnetgen.errors import LayerError, NeedsLength
from nnetgen.ir import Builder, Graph, Node, Port, ops
from nnetgen.ir.graph import in_order
from nnetgen.nn import batching
from nnetgen.nn.cell_matching import find_cell


@dataclass(frozen=True)
class Loop:
    """The keys are `Input` nodes that stand for their values within one step. The body may read
    any other node of the graph too."""

    sequences: Mapping[Node, Node]  # each with the steps along axis 0; at least one
    initial: Mapping[Node, Node]
    updates: Mapping[Node, Node]  # each state's value in the next step
    outputs: Sequence[Node]


def stand_in(build: Builder, x: Node, is_sequence: bool = False) -> Node:
    """For a state that starts as `x`, or for one step of it."""
    shape = x.shape[is_sequence:]
    if None in shape:
        raise NeedsLength("each turn of its loop works on all steps")
    return build.input(shape, x.dtype, x.type.quant)


def run_loop(build: Builder, loop: Loop) -> tuple[list[Node], list[Node]]:
    """Each output with the steps along a new axis 0, and each state after the last step."""
    for state, value in loop.updates.items():
        if value.type != state.type:
            raise LayerError(f"its loop changes a state from {state.type} to {value.type}")
    varying, stacked = {*loop.sequences, *loop.initial}, dict(loop.sequences)
    nodes = in_order([*loop.updates.values(), *loop.outputs])
    for node in nodes:
        varying.update([node] * any(x in varying for x in node.operands))
    body = [node for node in nodes if node in varying and node.operands]
    if any(x.timed for node in body for x in (node, *node.operands)):
        raise NeedsLength("each turn of its loop works on all steps")
    last: dict[Node, Node] = {}
    while True:
        _hoist(body, varying, stacked)
        pending = {state: y for state, y in loop.updates.items() if state not in last}
        if not (cell := find_cell(pending, varying, stacked)):
            break
        roots = [*loop.outputs, *(y for state, y in pending.items() if state not in cell.states)]
        known = {*stacked, pending[cell.states[0]]}
        if set(cell.states).intersection(_inside(roots, varying, known)):
            break  # Something else reads its gates or its earlier state.
        initial = [loop.initial[state] for state in cell.states]
        stacked[pending[cell.states[0]]], states = cell.lower(build, stacked, initial)
        last.update(zip(cell.states, states, strict=True))
    pace = next(iter(loop.sequences.values()))
    for y in (y for y in (*loop.outputs, *loop.updates.values()) if y not in varying):
        stacked[y] = batching.stretched(build, build.expand_dims(y, 0), pace)
    _scan_the_rest(build, loop, varying, stacked, last)
    return [stacked[y] for y in loop.outputs], [last[state] for state in loop.initial]


def _hoist(body: Sequence[Node], varying: Collection[Node], stacked: dict[Node, Node]) -> None:
    for node in (node for node in body if node not in stacked):
        own = [index for index, x in enumerate(node.operands) if x in varying]
        if all(node.operands[index] in stacked for index in own):
            with suppress(LayerError):  # Then it stays in the loop.
                operands = [stacked[x] if x in varying else x for x in node.operands]
                stacked[node] = batching.apply(node.op, node.layer, operands, own)


def _inside(
    roots: Sequence[Node], varying: Collection[Node], known: Collection[Node]
) -> tuple[Node, ...]:
    """What the loop must compute for `roots`, and the nodes at its edge."""
    return in_order(roots, lambda x: x.operands if x in varying and x not in known else ())


def _scan_the_rest(
    build: Builder,
    loop: Loop,
    varying: Collection[Node],
    stacked: dict[Node, Node],
    last: dict[Node, Node],
) -> None:
    updates = {state: y for state, y in loop.updates.items() if state not in last}
    outputs = [y for y in dict.fromkeys(loop.outputs) if y not in stacked]
    read = set(_inside([*outputs, *updates.values()], varying, stacked))
    for state in [x for x, y in updates.items() if x not in read and y in stacked]:
        last[state] = build.index(stacked[updates.pop(state)], [-1])
    if not (outputs or updates):
        return
    nodes = _inside([*outputs, *updates, *updates.values()], varying, stacked)
    sequences = [x for x in nodes if x in stacked] or [next(iter(loop.sequences))]
    given = [
        x for x in nodes if x not in varying and x not in stacked and type(x.op) is not ops.Constant
    ]
    new = {x: stand_in(build, x) for x in (*sequences, *given)}
    new |= {state: build.apply(ops.State(state.type)) for state in updates}
    for node in (node for node in nodes if node not in new):
        if isinstance(node.op, ops.Scan):
            raise LayerError("its loop holds another loop")
        new[node] = Node(node.op, tuple(new[x] for x in node.operands), node.layer)
    results = outputs or [*updates.values()][:1]  # A loop's own value is its first output.
    body = Graph(
        tuple(Port(f"in_{n}", new[x]) for n, x in enumerate((*sequences, *given))),
        tuple(Port(f"out_{n}", new[y]) for n, y in enumerate(results)),
        {new[state]: new[y] for state, y in updates.items()},
    )
    op = ops.Scan(body, len(sequences))
    operands = [*(stacked[x] for x in sequences), *given, *(loop.initial[x] for x in updates)]
    scan, types = build.apply(op, *operands), op.results(*(x.type for x in operands))
    made = [build.apply(ops.Result(x, n), scan) if n else scan for n, x in enumerate(types)]
    stacked.update(zip(outputs, made, strict=False))
    last.update(zip(updates, made[len(results) :], strict=True))
