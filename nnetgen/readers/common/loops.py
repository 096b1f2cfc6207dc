"""Reads a while loop, whatever format spells it: how often it runs, and what it steps through.

A reader reads the body as it reads any graph, several times over. The first reading finds the
counters, the second the number of turns, and the third the work of one turn. Where that work is not
the same in every turn, a loop of a fixed length is unrolled.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnetgen import limits
from nnetgen.errors import LayerError, NeedsLength
from nnetgen.ir import Array, Builder, DType, Node, ops
from nnetgen.ir.evaluator import values_of
from nnetgen.ir.graph import in_order
from nnetgen.ir.shapes import step_shape
from nnetgen.nn import batching, indexing
from nnetgen.nn.loops import Loop, run_loop, stand_in
from nnetgen.readers.common.lengths import (
    Length,
    Size,
    Sizes,
    Timeline,
    Value,
    sizes_or_constant,
    uses_length,
    whole_numbers,
)

# As in the readers, None stands for a value that cannot be had.
Values = Sequence[Any]
# Stream lengths at which the condition is tried, to see which length it counts to.
_TRIALS = (1031, 32771)


def depends_on_data() -> LayerError:
    return LayerError(
        "the length of its loop depends on the data",
        "Give the loop a fixed number of turns, or export only its body and use --state.",
    )


@dataclass(frozen=True)
class Write:
    """A variable that only collects one item in each turn."""

    item: Any  # The reader's name for it, and for its index. No index means that it is appended.
    index: Any = None
    has_axis: bool = False  # whether the item has the axis along which the items lie


@dataclass(frozen=True)
class While:
    initial: Values
    updates: Sequence[Any]  # the reader's name for each variable's next value
    unchanged: Collection[int]
    writes: Mapping[int, Write]
    # Reads the body, with these variables, as far as the values of these names.
    body: Callable[[Values, Sequence[Any], "Turn | None"], Values]
    condition: Callable[[Values, "Turn"], Any]
    outputs: Sequence[Any] = ()  # further values, of which the loop stacks those of all turns
    most: Size | None = None
    tests_after: bool = False  # whether the condition is for the turn after


@dataclass
class Turn:
    """What a reader asks while it reads the body for a turn whose number is not known."""

    build: Builder
    timeline: Timeline
    count: Size | None = None
    trial: int | None = None
    lengths: list[Length] = field(default_factory=list)
    sequences: dict[Node, Node] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.number = self.build.input((), DType.I64)
        self.states: set[Node] = set()

    def at_trial_length(self, value: Any) -> Any:
        if self.trial is None or not isinstance(value, Sizes):
            return value
        self.lengths += [x for x in value.values.flat if isinstance(x, Length)]
        sizes = [x if isinstance(x, int) else x.at(self.trial) for x in value.values.flat]
        return np.array(sizes, value.dtype).reshape(value.values.shape)

    def table(self, value: Any, turns: int) -> Array | None:
        """Its value in each turn, if that depends on nothing but the turn's number."""
        if isinstance(value, np.ndarray):
            return np.broadcast_to(value, (turns, *value.shape))
        if not isinstance(value, Node) or not _reads_only(value, {self.number}):
            return None
        given = {self.number: self.build.constant(np.arange(turns))}
        made = batching.batched(in_order([value]), given).get(value, value)
        return np.broadcast_to(values_of([made], {})[0], (turns, *step_shape(value.shape)))

    @property
    def turns(self) -> int:
        """As many as show how an index moves."""
        return self.count.at(_TRIALS[0]) if isinstance(self.count, Length) else self.count or 0

    def step_of(
        self, x: Any, bounds: Values, axis_of: Callable[[int], int | None]
    ) -> tuple[Node, list[Array]] | None:
        """Where an operator picks from `x` by indices that count: the one position that it can see,
        and the indices for that alone. `axis_of` gives the axis that an index's coordinate is for,
        if the operator takes one position along it."""
        if not isinstance(x, Node | np.ndarray) or not any(isinstance(i, Node) for i in bounds):
            return None
        x, tried = self.build.constant(x), (self.table(index, self.turns) for index in bounds)
        tables = [table for table in tried if table is not None] if self.count else []
        if len(tables) < len(bounds) or self._varies(x):
            return None
        rows = [table.reshape(self.turns, -1) for table in tables]
        moving = np.flatnonzero((rows[0] != rows[0][0]).any(0))
        if moving.size != 1 or (axis := axis_of(int(moving[0]))) is None:
            return None
        positions = rows[0][:, moving[0]]
        starts = np.outer(positions, np.arange(rows[0].shape[1]) == moving[0])
        rest = [each - starts for each in rows]
        is_one_wide = all(each[0, moving[0]] == 1 for each in rest[1:])
        if positions.min() < 0 or not is_one_wide or any((each != each[0]).any() for each in rest):
            return None
        sequence = self._sequence(self.build.move_axis(x, axis, 0), positions)
        self.sequences[step := stand_in(self.build, sequence, True)] = sequence
        fixed = [
            y[0].astype(i.dtype).reshape(i.shape[1:]) for y, i in zip(rest, tables, strict=True)
        ]
        return self.build.expand_dims(step, axis), fixed

    def _varies(self, x: Node) -> bool:
        return not {self.number, *self.states, *self.sequences}.isdisjoint(in_order([x]))

    def _sequence(self, x: Node, positions: Array) -> Node:
        if x.shape[0] is not None:
            if isinstance(self.count, Length):
                raise uses_length()
            return indexing.take(self.build, x, 0, positions)
        length, declared = self.timeline.length(x), self.timeline.declared
        is_whole = self.count in (length, declared and length.at(declared))
        if not (is_whole and np.array_equal(positions, np.arange(self.turns))):
            raise NeedsLength("its loop does not take the steps one by one, from first to last")
        return x

    def numbers(self) -> Node:
        """The number of each turn, as a sequence."""
        pace = next((x for x in self.sequences.values() if x.timed), None)
        count = self.timeline.length(pace) if pace else self.count or 0
        if isinstance(count, Length):
            return self.timeline.counting(self.build, 0, count, 1)
        return self.build.constant(np.arange(count))


def _reads_only(node: Node, leaves: Collection[Node]) -> bool:
    sources = (x for x in in_order([node]) if not x.operands)
    return all(x in leaves or isinstance(x.op, ops.Constant) for x in sources)


def read_while(build: Builder, timeline: Timeline, loop: While) -> Values:
    """The variables after the loop, and then its further outputs."""
    strides = _strides(build, timeline, loop)
    count = _count(build, timeline, loop, strides)
    if count == 0:
        return _unrolled(build, loop, 0)
    try:
        results = _scanned(Turn(build, timeline, count), loop, strides)
    except LayerError:
        if isinstance(count, Length) or count > limits.UNROLLED_TURNS:
            raise
        results = None
    if results is None and isinstance(count, int) and count <= limits.UNROLLED_TURNS:
        return _unrolled(build, loop, count)
    return results or [None] * (len(loop.initial) + len(loop.outputs))


def _known(loop: While) -> list[Any]:
    return [x if n in loop.unchanged else None for n, x in enumerate(loop.initial)]


def _strides(build: Builder, timeline: Timeline, loop: While) -> dict[int, int]:
    """By how much each counter grows in a turn."""
    turn, values = Turn(build, timeline), _known(loop)
    numbers = [
        n
        for n, x in enumerate(loop.initial)
        if isinstance(x, np.ndarray) and x.dtype.kind == "i" and x.size == 1
        if n not in loop.unchanged and n not in loop.writes
    ]
    for n in numbers:
        values[n] = build.input(loop.initial[n].shape, DType.of(loop.initial[n].dtype))
    found = loop.body(values, [loop.updates[n] for n in numbers], turn)
    strides = {n: _stride(y, values[n]) for n, y in zip(numbers, found, strict=True)}
    return {n: stride for n, stride in strides.items() if stride is not None}


def _stride(y: Any, x: Node) -> int | None:
    """If y is x plus a constant."""
    if y is x:
        return 0
    match y:
        case Node(ops.Reshape() | ops.Cast(DType.I32 | DType.I64), (inner,)):
            return _stride(inner, x)
        case Node(ops.Binary("add" | "subtract" as function), (left, right)) if y.dtype.is_integer:
            for own, other in [(left, right), (right, left)][: 1 + (function == "add")]:
                if _reads_only(other, ()) and (stride := _stride(own, x)) is not None:
                    number = int(values_of([other], {})[0].ravel()[0])
                    return stride + (number if function == "add" else -number)
    return None


def _with_counters(turn: Turn, loop: While, strides: Mapping[int, int]) -> list[Any]:
    build, values = turn.build, _known(loop)
    for n, stride in strides.items():
        counted = build.add(build.multiply(turn.number, stride), loop.initial[n])
        values[n] = build.convert(counted, DType.of(loop.initial[n].dtype), lossless=True)
    return values


def _count(build: Builder, timeline: Timeline, loop: While, strides: Mapping[int, int]) -> Size:
    counts, lengths = [], [loop.most] if isinstance(loop.most, Length) else []
    for trial in _TRIALS:
        turn = Turn(build, timeline, trial=trial, lengths=lengths)
        holds = turn.at_trial_length(loop.condition(_with_counters(turn, loop, strides), turn))
        most = loop.most.at(trial) if isinstance(loop.most, Length) else loop.most
        counts.append(_turns(turn, holds, most, loop.tests_after))
        if not lengths:
            return counts[0]
    for length in lengths:
        if counts == [length.at(trial) for trial in _TRIALS]:
            return length
    raise uses_length()


def _turns(turn: Turn, holds: Any, most: int | None, tests_after: bool) -> int:
    for turns in (1 << 11, limits.LOOP_TURNS + 1):
        if (table := turn.table(holds, turns)) is None or table.size != turns:
            raise depends_on_data()
        ends = [*(np.flatnonzero(table.ravel() == 0)[:1] + tests_after), turns]
        if (count := int(min(ends if most is None else [*ends, max(most, 0)]))) < turns:
            return count
    raise LayerError(f"its loop is past the limit of {limits.LOOP_TURNS:,} turns")


def _scanned(turn: Turn, loop: While, strides: Mapping[int, int]) -> Values | None:
    build, values = turn.build, _with_counters(turn, loop, strides)
    others = {*loop.unchanged, *strides, *loop.writes}
    initial = {n: as_node(build, x) for n, x in enumerate(loop.initial) if n not in others}
    for n, x in initial.items():
        values[n] = stand_in(build, x)
        turn.states.add(values[n])
    indices = [write.index for write in loop.writes.values() if write.index is not None]
    names = [*(loop.updates[n] for n in initial), *(x.item for x in loop.writes.values())]
    found = loop.body(values, [*names, *loop.outputs, *indices], turn)
    if any(y is None for y in found):
        return None
    nodes = [as_node(build, y) for y in found]
    states = {values[n]: x for n, x in initial.items()}
    updates = dict(zip(states, nodes, strict=False))
    outputs = nodes[len(states) : len(nodes) - len(indices)]
    sequences = {**turn.sequences, turn.number: turn.numbers()}
    stacks, last = run_loop(build, Loop(sequences, states, updates, outputs))
    results = dict[int, Any](zip(initial, last, strict=True))
    places = iter(nodes[len(nodes) - len(indices) :])
    for (n, write), stack in zip(loop.writes.items(), stacks, strict=False):
        stack = build.squeeze(stack, [1]) if write.has_axis else stack
        index = None if write.index is None else next(places)
        results[n] = stack if index is None else _placed(turn, stack, index, loop.initial[n])
    for n, stride in strides.items():
        end = loop.initial[n].astype(object) + (turn.count or 0) * stride
        results[n] = sizes_or_constant(end, loop.initial[n].dtype)
    return [*(results.get(n, x) for n, x in enumerate(loop.initial)), *stacks[len(loop.writes) :]]


def as_node(build: Builder, value: Value) -> Node:
    if isinstance(value, Sizes):
        raise uses_length()
    if not isinstance(value, Node | np.ndarray):
        raise LayerError("its loop carries a value that is no tensor of real numbers")
    return build.constant(value)


def _placed(turn: Turn, stack: Node, index: Node, room: Value) -> Node:
    """The items of all turns, where their indices put them. `room` is the variable as it started,
    or the number of its items."""
    if isinstance(room, Sizes) or not room.shape:
        size = whole_numbers(room).item()
    else:
        size = turn.timeline.shape(room)[0] if isinstance(room, Node) else len(room)
    if (table := turn.table(index, turn.turns)) is not None:
        positions = table.reshape(turn.turns, -1)[:, 0]
        if size == 1 and not positions.any():
            return turn.build.slice(stack, 0, slice(-1, None))
        if size == turn.count and np.array_equal(np.sort(positions), np.arange(turn.turns)):
            is_in_order = (np.diff(positions) > 0).all()
            return (
                stack if is_in_order else indexing.take(turn.build, stack, 0, positions.argsort())
            )
    raise LayerError("its loop does not fill its output with one item in each turn")


def _unrolled(build: Builder, loop: While, count: int) -> Values:
    values, turns = loop.initial, []
    for _ in range(count):
        found = loop.body(values, [*loop.updates, *loop.outputs], None)
        if any(
            y is None and x is not None
            for x, y in zip([*values, *loop.outputs], found, strict=True)
        ):
            return [None] * len(found)
        values = found[: len(values)]
        turns.append([build.expand_dims(as_node(build, y), 0) for y in found[len(values) :]])
    if loop.outputs and not count:
        raise LayerError("its loop never runs, so its result is empty")
    return [*values, *(build.concat(items, 0) for items in zip(*turns, strict=True))]
