"""Cutting a signal into frames, and adding frames up again."""

from nnetgen.ir import DType, Node, ops
from nnetgen.ir.shapes import step_size, with_length
from nnetgen.plan import kernels
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import Dim, View
from nnetgen.plan.program import Count
from nnetgen.plan.rules.queues import advance, export_count, queue_of_rows

_MIRRORS = {"constant": 0, "edge": 1, "symmetric": 2, "reflect": 3}  # as nnet_frames.h has them


def frame(lowering: Lowering, node: Node, op: ops.Frame, views: list[View]) -> None:
    source, window, axis = views[0], op.window, op.axis
    if not node.across_steps:
        stride, strides = source.strides[axis], list(source.strides)
        strides[axis : axis + 1] = stride * window.stride, stride * window.dilation
        start = source.start + -window.before * stride
        lowering.views[node] = View(start, node.shape, tuple(strides))
        return
    slide, needed = lowering.schedule.slides[node], op.mirrored(window.before)
    queue, source = queue_of_rows(lowering, source, slide, slide.kept, node)
    started = lowering.buffer("started", 1, memory=True, dtype=DType.I32) if needed else None
    mirror = _MIRRORS[op.padding], needed, started
    advance(lowering, node, kernels.FRAME_ADVANCE, queue, *mirror, source.start, source.pitch)
    order = [axis, axis + 1, *range(axis), *range(axis + 2, node.rank)]
    out = lowering.views[node] = lowering.allocate(node.shape, node.dtype, order)
    ring = queue.ring, queue.cursor, lowering.rows
    lowering.call(kernels.FRAME_READ, queue.struct, out.start, *ring, window.size, window.dilation)


def truncate(lowering: Lowering, node: Node, op: ops.Truncate, views: list[View]) -> None:
    lowering.views[node] = views[1]  # Their clocks have met already.


def overlap_add(lowering: Lowering, node: Node, op: ops.OverlapAdd, views: list[View]) -> None:
    if not node.across_steps:
        _add_all_frames(lowering, node, op, lowering.with_rows(views[0]))
        return
    # With the channels innermost, all of them are one signal.
    outer, time = range(node.rank - 1), node.rank - 1
    source, channels = lowering.packed(views[0], [node.rank, *outer]), step_size(node.shape)
    size, clock = step_size(source.shape), lowering.schedule.of[node]
    rule, frames, samples = clock.split, lowering.rows, export_count(lowering, clock)
    lowering.rows = lowering.counts[clock]
    out = lowering.result(node, fits=lambda view: view.is_packed([time, *outer]))
    state = lowering.buffer("sums", size, True), lowering.buffer("skipped", 1, True, DType.I32)
    sizes = size // channels, op.hop, rule.skip, rule.tail, channels
    ticks = (Count(1, lowering.tick) if rule.tail else 0), clock.first_tick
    given = source.start, source.pitch, frames
    lowering.call(kernels.OVERLAP_ADD, out.start, *state, *given, *sizes, *ticks, result=samples)


def _add_all_frames(lowering: Lowering, node: Node, op: ops.OverlapAdd, source: View) -> None:
    frames, size = (length or 0 for length in source.shape[-2:])
    length = (frames - 1) * op.hop + size
    total = lowering.allocate(with_length(node.shape, node.rank - 1, length), node.dtype)
    lowering.fill(total, 0)
    with (
        lowering.over([total, source], range(node.rank - 1)) as starts,
        lowering.each([Dim(Count(frames), (op.hop, source.strides[-2]))], starts) as (to, x),
    ):
        lowering.call(kernels.BINARY["add"], to, to, 1, x, 1, size)
    lowering.views[node] = total.sliced(node.rank - 1, slice(op.before, length - op.after))
