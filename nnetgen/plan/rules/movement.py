"""Ops that compute nothing. Most become views; along time they need a queue."""

from collections.abc import Iterator

from nnetgen.ir import Node, ops
from nnetgen.ir.shapes import step_size
from nnetgen.plan import kernels
from nnetgen.plan.lowering import Lowering, filling
from nnetgen.plan.memory.views import View, time_first
from nnetgen.plan.program import Argument, Count, KernelCall, Stage
from nnetgen.plan.rules.queues import advance_ring


def constant(lowering: Lowering, node: Node, op: ops.Constant, _: list[View]) -> None:
    start = lowering.weights.array(node.layer, "constant", op.value)
    lowering.views[node] = View.packed(start, node.shape)


def state(lowering: Lowering, node: Node, op: ops.State, _: list[View]) -> None:
    start = lowering.buffer("state", step_size(node.shape), memory=True, dtype=node.dtype)
    lowering.views[node] = View.packed(start, node.shape)
    if op.initial is None:
        return
    first, count = op.initial.ravel()[0], Count(op.initial.size)
    if (op.initial == first).all() and not lowering.options.weights_file:
        call = filling(start, first.item(), count)
    else:
        values = lowering.weights.array(node.layer, "initial", op.initial)
        call = KernelCall(kernels.COPY_BYTES, (start, values, op.initial.nbytes))
    lowering.reset.stages.append(Stage(node.layer, [call]))


def reinterpret(lowering: Lowering, node: Node, op: ops.Reinterpret, views: list[View]) -> None:
    lowering.views[node] = views[0]


def reshape(lowering: Lowering, node: Node, op: ops.Reshape, views: list[View]) -> None:
    source = views[0]
    if node in lowering.schedule.slides:
        joined = lowering.schedule.slides[node].span
        view = advance_ring(lowering, node, source).read(lowering, node.shape, joined)
    elif node.across_steps:
        view = View.packed(lowering.packed(source, time_first(source.shape)).start, node.shape)
        clock = lowering.schedule.of[node]
        lowering.counts[clock] = lowering.rows * clock.split.factor
    else:
        reshaped = source.reshaped(node.shape)
        reshaped = reshaped or lowering.packed(source, source.step_axes).reshaped(node.shape)
        assert reshaped, "elements that lie side by side fit any shape"
        view = reshaped
    lowering.views[node] = view


def transpose(lowering: Lowering, node: Node, op: ops.Transpose, views: list[View]) -> None:
    lowering.views[node] = views[0].transposed(op.order)


def slice_(lowering: Lowering, node: Node, op: ops.Slice, views: list[View]) -> None:
    if node.across_steps:
        lowering.views[node] = advance_ring(lowering, node, views[0]).read(lowering, node.shape)
    else:
        lowering.views[node] = views[0].sliced(op.axis, op.part)


def repeat(lowering: Lowering, node: Node, op: ops.Repeat, views: list[View]) -> None:
    lowering.views[node] = views[0].with_axis(op.axis, op.count, 0)


def places(node: Node, whole: View) -> Iterator[View]:
    """Where each operand of a concatenation, or of padding, lies in the result."""
    assert isinstance(node.op, ops.Concat | ops.Pad)
    axis, start = node.op.axis, node.op.before if isinstance(node.op, ops.Pad) else 0
    for operand in node.operands:
        stop = start + (operand.shape[axis] or 0)
        yield whole.sliced(axis, slice(start, stop))
        start = stop


def concat(lowering: Lowering, node: Node, op: ops.Concat | ops.Pad, views: list[View]) -> None:
    lowering.views[node] = lowering.aliases[node]
    for place, view in zip(places(node, lowering.aliases[node]), views, strict=True):
        lowering.copy(place, view)


def pad(lowering: Lowering, node: Node, op: ops.Pad, views: list[View]) -> None:
    if node.across_steps:
        lowering.views[node] = advance_ring(lowering, node, views[0]).read(lowering, node.shape)
        return
    concat(lowering, node, op, views)
    value: Argument = op.value
    if node.type.quant:
        (value,) = lowering.weights.integers(node.layer, "padding", int(op.value))
    for part in [slice(op.before)] * bool(op.before) + [slice(-op.after, None)] * bool(op.after):
        lowering.fill(lowering.views[node].sliced(op.axis, part), value)


def update_states(lowering: Lowering) -> None:
    """Every new value is read before any state is written, since one may be another's."""
    graph = lowering.graph
    states = {lowering.views[state].start.base for state in graph.updates}
    values = [lowering.views[value] for value in graph.updates.values()]
    for index, value in enumerate(values):
        if value.start.base in states:
            values[index] = lowering.allocate(value.shape, value.dtype)
            lowering.copy(values[index], value)
    for state, value in zip(graph.updates, values, strict=True):
        lowering.copy(lowering.views[state], value)
