"""Keeps a convolution's input channel by channel, so that each tap reads a tile in one piece."""

from dataclasses import dataclass

from nnetgen.ir import Node, ops
from nnetgen.plan import kernels
from nnetgen.plan.along_time.narrow import TILE_STEPS, channels, whole_tiles
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import View
from nnetgen.plan.program import Argument, Element, Pointer
from nnetgen.plan.rules import queues

_CACHE_LINE = 16  # floats


@dataclass(frozen=True)
class History:
    rings: Pointer
    capacity: int
    top: Argument  # the place under the first tap of the first step


def history_of(lowering: Lowering, node: Node, tiles: Pointer) -> History:
    """Add `tiles` to it. From here on, `lowering.rows` counts the steps of the result."""
    assert isinstance(node.op, ops.Conv)
    (x,), (window,) = node.operands, node.op.windows
    if node.across_steps:
        slide = lowering.schedule.slides[node]
        rings, capacity = _allocate(lowering, node, slide.kept + whole_tiles(lowering.rows.most))
        queue = queues.describe(lowering, rings, capacity, channels(x), slide, node)
        queues.advance(lowering, node, kernels.HISTORY_ADVANCE, queue, tiles)
        return History(rings, capacity, Element(queue.cursor, queues.CURSOR_TOP))
    steps = x.shape[1] or 0
    rings, capacity = _allocate(lowering, node, window.before + whole_tiles(steps) + window.after)
    lowering.call(kernels.HISTORY_WRITE, rings, capacity, window.before, tiles, channels(x), steps)
    whole = View(rings, (channels(x), capacity + TILE_STEPS), (_pitch(capacity), 1))
    for padding in [slice(window.before)] * bool(window.before) + [
        slice(window.before + steps, None)
    ]:
        lowering.fill(whole.sliced(1, padding), 0.0)
    return History(rings, capacity, 0)


def _pitch(capacity: int) -> int:
    """nnet_history_pitch in the runtime."""
    return capacity + 2 * TILE_STEPS


def _allocate(lowering: Lowering, node: Node, steps: int) -> tuple[Pointer, int]:
    # With an odd number of cache lines, the channels' rings start in different sets of the cache.
    capacity = (-(-max(steps, 2 * TILE_STEPS) // _CACHE_LINE) | 1) * _CACHE_LINE
    size = TILE_STEPS + channels(node.operands[0]) * _pitch(capacity)
    return queues.ring_buffer(lowering, size, memory=node.across_steps) + TILE_STEPS, capacity
