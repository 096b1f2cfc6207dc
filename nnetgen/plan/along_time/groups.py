"""Gathers narrow layers into groups, each of which becomes one loop over tiles of steps.

A convolution starts a group, since its history must hold all of its input before it runs.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from nnetgen.ir import Node, ops
from nnetgen.ir.phases import Phase
from nnetgen.plan import kernels
from nnetgen.plan.along_time.history import history_of
from nnetgen.plan.along_time.loop import FusedLoop
from nnetgen.plan.along_time.narrow import channels, varies, whole_tiles
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import View
from nnetgen.plan.program import Pointer, Struct
from nnetgen.plan.rules import queues
from nnetgen.plan.rules.matmul import matrix_of

# Bounds a loop's stack frame, at 128 bytes for each.
_MOST_CHANNELS_IN_A_LOOP = 128


class Groups:
    """Takes the `narrow` nodes in order. Call `finish` before any other node that may need one."""

    def __init__(self, lowering: Lowering, narrow: Collection[Node]) -> None:
        self._lowering = lowering
        self.phase = Phase.STREAM if lowering.graph.streams else Phase.CALL
        self._group: list[Node] = []
        self._matrices: dict[Node, Struct] = {}
        self._tiles: dict[Node, Pointer] = {}
        self._read_as_tiles = Counter(
            x for node in narrow for x in node.operands if x not in self._waiting(node)
        )

    def add(self, node: Node) -> None:
        if self._group and not self._continues(node):
            self.finish()
        self._group.append(node)
        if isinstance(node.op, ops.Linear | ops.Conv):
            self._matrices[node] = matrix_of(self._lowering, node, node.op).struct

    def finish(self) -> None:
        lowering, group, self._group = self._lowering, self._group, []
        if not group:
            return
        with lowering.staging(group[0].layer, self.phase):
            given = self._gather(group)
            history = None
            if isinstance(group[0].op, ops.Conv):
                history = history_of(lowering, group[0], given[group[0].operands[0]])
            steps = lowering.length(group[0].shape[1])
            read = Counter(x for node in group for x in node.operands)
            kept = {x: self._allocate(x) for x in group if lowering.graph.uses[x] > read[x]}
            FusedLoop(lowering, group, self._matrices, given, kept, history).call(steps)
            self._tiles |= kept
            for node in (x for x in kept if lowering.graph.uses[x] > self._read_as_tiles[x]):
                out = lowering.result(node)
                sizes = channels(node), steps
                lowering.call(kernels.FROM_TILES, out.start, out.strides[1], kept[node], *sizes)

    def _waiting(self, node: Node) -> list[Node]:
        """The operands that go through a queue, as rows."""
        clock = self._lowering.schedule.meeting.get(node)
        return [x for x in node.operands if clock and queues.waits(self._lowering, x, clock)]

    def _continues(self, node: Node) -> bool:
        schedule, last = self._lowering.schedule, self._group[-1]
        return (
            not isinstance(node.op, ops.Conv)
            and (node.shape[1], schedule.meeting.get(node))
            == (last.shape[1], schedule.of.get(last))
            and sum(map(channels, [*self._group, node])) <= _MOST_CHANNELS_IN_A_LOOP
        )

    def _allocate(self, node: Node) -> Pointer:
        steps = self._lowering.length(node.shape[1]).most
        return self._lowering.buffer("tiles", whole_tiles(steps) * channels(node))

    def _gather(self, group: Sequence[Node]) -> dict[Node, Pointer]:
        """The tiles of the operands that come from outside."""
        lowering, first, waiting = self._lowering, group[0], self._waiting(group[0])
        delayed = {}
        if clock := lowering.schedule.meeting.get(first):
            delayed = dict(zip(waiting, queues.align(lowering, waiting, clock), strict=True))
        outside = dict.fromkeys(x for node in group for x in node.operands if x not in group)
        changing = (x for x in outside if x in delayed or varies(x, lowering.phases))
        return {x: self._as_tiles(x, delayed.get(x)) for x in changing}

    def _as_tiles(self, node: Node, delayed: View | None = None) -> Pointer:
        if node in self._tiles and not delayed:
            return self._tiles[node]
        lowering, tiles = self._lowering, self._allocate(node)
        view, steps = delayed or lowering.views[node], lowering.length(node.shape[1])
        lowering.call(kernels.TO_TILES, tiles, view.start, *view.strides[1:], channels(node), steps)
        if not delayed:
            self._tiles[node] = tiles
        return tiles
