"""Puts steps through rings: for a window to slide over them, or to wait for a later stream."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from nnetgen import limits
from nnetgen.errors import LayerError
from nnetgen.ir import DType, Node, Shape
from nnetgen.ir.shapes import step_size
from nnetgen.ir.time_rules import Sliding
from nnetgen.plan import kernels
from nnetgen.plan.clocks import Clock
from nnetgen.plan.kernels import Kernel, Symbol
from nnetgen.plan.lowering import Lowering, filling
from nnetgen.plan.memory.views import View
from nnetgen.plan.names import identifier
from nnetgen.plan.program import Argument, Count, Pointer, Stage, Struct, Variable

CURSOR_SIZE = 3
CURSOR_TOP = Symbol("NNET_TOP")


@dataclass(frozen=True)
class Queue:
    struct: Struct
    ring: Pointer
    cursor: Pointer
    capacity: int
    tick: Argument  # of a flush, if that pads it

    def push(
        self, lowering: Lowering, kernel: Kernel, *source: Argument, result: Variable | None = None
    ) -> None:
        """Add the steps that `lowering.rows` counts."""
        queue = self.struct, self.ring, self.cursor
        lowering.call(kernel, *queue, *source, lowering.rows, self.tick, result=result)

    def read(self, lowering: Lowering, shape: Shape, rows: int = 1) -> View:
        """Copy out the positions just taken, as steps of `shape`."""
        out = lowering.allocate(shape, self.ring.dtype)
        lowering.call(
            kernels.RING_READ, self.struct, out.start, self.ring, self.cursor, lowering.rows, rows
        )
        return out


def ring_buffer(
    lowering: Lowering, size: int, dtype: DType = DType.F32, memory: bool = True
) -> Pointer:
    if size > limits.TENSOR_ELEMENTS:
        raise LayerError(f"its history is past the limit of {limits.TENSOR_ELEMENTS:,} values")
    return lowering.buffer("history", size, memory, dtype)


def describe(
    lowering: Lowering, ring: Pointer, capacity: int, width: int, slide: Sliding, node: Node | None
) -> Queue:
    """The queue in `ring`. It is under the window of `node`, if there is one."""
    cursor = lowering.buffer("cursor", CURSOR_SIZE, memory=True, dtype=DType.I32)
    is_float, fill = ring.dtype.is_float, cast(Argument, slide.fill)
    if not is_float:
        lowering.features.add(Symbol("NNET_INTEGER_QUEUES"))
        fill = int(slide.fill)
    if ring.dtype is DType.I8 and (slide.before or slide.flush_steps):  # It may be a zero point.
        (fill,) = lowering.weights.integers(lowering.stage.layer, "padding", int(slide.fill))
    fields: dict[str, Argument] = {
        "type": ring.type,
        "capacity": capacity,
        "width": width,
        "span": slide.span,
        "stride": slide.stride,
        "before": slide.before,
        "first_tick": lowering.schedule.first_ticks[node] if node else 1,
        "padding": slide.flush_steps,
        "fill": float(slide.fill) if is_float else 0.0,
        "integer_fill": 0 if is_float else fill,
    }
    struct = Struct("nnet_queue", "queue", fields)
    if fill and slide.before:
        call = filling(ring, fill, Count(capacity * width))
        lowering.reset.stages.append(Stage(lowering.stage.layer, [call]))
    tick = Count(1, lowering.tick) if slide.flush_steps else 0
    return Queue(struct, ring, cursor, capacity, tick)


def queue_of_rows(
    lowering: Lowering, source: View, slide: Sliding, kept: int, node: Node | None = None
) -> tuple[Queue, View]:
    """A queue that retains `kept` rows beside those of a call, and `source` as it takes it."""
    source = lowering.packed(source, source.step_axes)
    width, capacity = step_size(source.shape), kept + lowering.rows.most
    ring = ring_buffer(lowering, capacity * width, source.dtype)
    return describe(lowering, ring, capacity, width, slide, node), source


def export_count(lowering: Lowering, clock: Clock) -> Variable:
    """Name the steps of a new clock, for this stage and later ones."""
    variable = Variable(lowering.names.claim(f"{identifier(clock.layer).lower()}_steps"))
    lowering.counts[clock] = Count(1, variable, lowering.most[clock])
    lowering.stage.result = variable
    return variable


def advance(
    lowering: Lowering, node: Node, kernel: Kernel, queue: Queue, *source: Argument
) -> None:
    """Queue a node's operand. From here on, `lowering.rows` counts the positions that are ready."""
    slide, clock = lowering.schedule.slides[node], lowering.schedule.of[node]
    ready = None if slide.keeps_pace else export_count(lowering, clock)
    queue.push(lowering, kernel, *source, result=ready)
    lowering.rows = lowering.counts[clock]


def advance_ring(lowering: Lowering, node: Node, source: View) -> Queue:
    """The same, for a ring of rows that it makes."""
    slide = lowering.schedule.slides[node]
    queue, source = queue_of_rows(lowering, source, slide, slide.kept, node)
    advance(lowering, node, kernels.RING_ADVANCE, queue, source.start, source.pitch)
    return queue


def waits(lowering: Lowering, node: Node, clock: Clock) -> bool:
    """Whether a node's steps can come earlier than `clock`'s."""
    own = lowering.schedule.of.get(node)
    return own is not None and own is not clock and clock.leads[own] > 0


def align(lowering: Lowering, nodes: Sequence[Node], clock: Clock) -> list[View]:
    """The views of `nodes`, with early streams delayed to `clock`, which `lowering.rows` counts."""
    queues: dict[Node, Queue] = {}
    ready: list[Variable] = []
    is_counted = clock in lowering.counts or 0 in clock.leads.values()
    for node in dict.fromkeys(node for node in nodes if waits(lowering, node, clock)):
        own = lowering.schedule.of[node]
        lowering.rows = lowering.counts[own]
        # The room must also serve the join's own largest count, which may be another stream's.
        kept = max(clock.leads[own], lowering.most[clock] - lowering.rows.most)
        queues[node], rows = queue_of_rows(lowering, lowering.views[node], Sliding(1), kept)
        result = None if is_counted else Variable(lowering.names.claim("ready"))
        queues[node].push(lowering, kernels.RING_PUSH, rows.start, rows.pitch, result=result)
        ready += [result] if result else []
    if is_counted:
        latest = next((parent for parent, lead in clock.leads.items() if not lead), clock)
        lowering.counts.setdefault(clock, lowering.counts[latest])
    else:
        _count_common_steps(lowering, ready, export_count(lowering, clock))
    lowering.rows = lowering.counts[clock]
    views = {node: lowering.views[node] for node in nodes}
    for node, queue in queues.items():
        lowering.call(kernels.RING_TAKE, queue.struct, queue.cursor, lowering.rows)
        views[node] = queue.read(lowering, node.shape)
    return [views[node] for node in nodes]


def _count_common_steps(lowering: Lowering, ready: Sequence[Variable], result: Variable) -> None:
    """Where no stream is always the latest, the steps that all have are counted as they come."""
    least = ready[0]
    for other in ready[1:]:
        both = result if other is ready[-1] else Variable(lowering.names.claim("ready"))
        lowering.call(kernels.MIN, Count(1, least), Count(1, other), result=both)
        least = both
