"""Convolutions and pooling. The runtime slides down rows and along them; time is always down."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from nnetgen.ir import IDENTITY, DType, Node, Window, ops
from nnetgen.plan import kernels
from nnetgen.plan.kernels import FUSED, Symbol
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import View, time_first
from nnetgen.plan.program import Argument, Count, Element, Pointer, Struct, Variable
from nnetgen.plan.rules.arithmetic import activate
from nnetgen.plan.rules.matmul import FIRST_CACHE_BYTES, matrix_of, multiply
from nnetgen.plan.rules.queues import CURSOR_TOP, advance_ring
from nnetgen.plan.weights.store import Matrix
from nnetgen.quant.sparsity import PANEL
from nnetgen.targets import has_many_registers

Windowed = ops.Conv | ops.Depthwise | ops.Pool


@dataclass(frozen=True)
class Plane:
    """One image's worth of a windowed op, in the kernels' terms."""

    window: Struct
    out: Pointer
    out_pitch: int
    source: Pointer
    top: Argument
    rows: Count
    out_width: int
    is_padded: bool

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return self.window, self.out, self.out_pitch, self.source, self.top, self.rows


@contextmanager
def planes(lowering: Lowering, node: Node, op: Windowed, source: View) -> Iterator[Plane]:
    down, *along = axes = op.axes(node.type)
    outer, channels = range(min(axes)), node.rank - 1
    y, x, *_ = *(op.windows[axis - channels] for axis in axes), Window(1)
    lines = lowering.lines.get(node)
    if is_ring := node.across_steps:
        queue = advance_ring(lowering, node, source)
        source, height = View.packed(queue.ring, source.shape), queue.capacity
        top: Argument = Element(queue.cursor, CURSOR_TOP)
    elif lines:
        height, top = lines.height, lines.top
    else:
        source = lowering.packed(source, [*along, channels])
        height, top = source.shape[down] or 0, -y.before
    width, out_width = (
        (shape[along[0]] or 0) if along else 1 for shape in (source.shape, node.shape)
    )

    def evenly_spaced(view: View) -> bool:
        return out_width == 1 or view.strides[down] == out_width * view.strides[along[0]]

    out = lowering.result(node, [*time_first(node.shape, outer), *axes, channels], evenly_spaced)
    fields = {
        "height": height,
        "width": width,
        "channels": source.shape[channels],
        "row_pitch": source.strides[down],
        "out_width": out_width,
        "size_y": y.size,
        "size_x": x.size,
        "stride_y": y.stride,
        "stride_x": x.stride,
        "dilation_y": y.dilation,
        "dilation_x": x.dilation,
        "left": x.before,
        "ring": int(is_ring),
        "kept": lines.kept if lines else 0,
    }
    pitch = out.strides[down if out_width == 1 else along[0]]
    rows = lowering.length(node.shape[down])
    is_padded = lines.is_padded if lines else any(w.before or w.after for w in op.windows)
    with lowering.over([out, source], outer) as (to, origin):
        window = Struct("nnet_window", "window", fields)
        yield Plane(window, to, pitch, origin, top, rows, out_width, is_padded)
    if not isinstance(op, ops.Pool) and op.activation not in FUSED:
        activate(lowering, op.activation, out, out)


def conv(lowering: Lowering, node: Node, op: ops.Conv, views: list[View]) -> None:
    matrix, inputs = matrix_of(lowering, node, op), len(op.stored[""].values)
    with planes(lowering, node, op, views[0]) as plane:
        count = plane.rows * plane.out_width
        if _looks_ahead(lowering, node, op, matrix):
            count = _single_step(lowering, node, matrix, plane)
        with lowering.chunks(count, lowering.block) as (first, rows):
            columns = lowering.buffer("im2col", rows.most * inputs)
            source = plane.source, plane.top, first, rows
            lowering.call(kernels.IM2COL, plane.window, columns, *source)
            out = plane.out + first * plane.out_pitch
            multiply(lowering, matrix, [out, columns], [plane.out_pitch, inputs], rows)


def _looks_ahead(lowering: Lowering, node: Node, op: ops.Conv, matrix: Matrix) -> bool:
    """Whether nnet_conv_step can serve, and has loads to save."""
    (window, *others), stored = op.windows, op.stored[""]
    return (
        has_many_registers(lowering.options)
        and node.across_steps
        and (node.shape[:-2], others, window.stride) == ((1,), [], 1)
        and window.size > 1
        and matrix.struct.fields["layout"] == Symbol("NNET_DENSE")
        and not stored.quantizes_inputs
        and lowering.matrix_bytes > FIRST_CACHE_BYTES
    )


def _single_step(lowering: Lowering, node: Node, matrix: Matrix, plane: Plane) -> Count:
    """Gives the rows that are left for the usual way."""
    outputs, left = node.shape[-1] or 0, Variable(lowering.names.claim("rows_left"))
    ahead = lowering.buffer("ahead", outputs + -outputs % PANEL, memory=True)
    holds = lowering.buffer("holds", 1, memory=True, dtype=DType.I32)
    is_late = list(lowering.schedule.slides).index(node) % 2
    source = plane.source, plane.top, plane.rows
    arguments = matrix.struct, plane.window, plane.out, *source, ahead, holds, is_late
    lowering.call(kernels.CONV_STEP, *arguments, result=left)
    return Count(1, left, plane.rows.most)


def depthwise(lowering: Lowering, node: Node, op: ops.Depthwise, views: list[View]) -> None:
    kernel = lowering.weights.array(node.layer, "weights", op.with_time_first(node.type, op.kernel))
    bias = lowering.weights.optional(node.layer, "bias", op.bias)
    with planes(lowering, node, op, views[0]) as plane:
        activation = FUSED.get(op.activation, FUSED[IDENTITY])
        lowering.call(kernels.DEPTHWISE, *plane.arguments, kernel, bias, activation)


def pool(lowering: Lowering, node: Node, op: ops.Pool, views: list[View]) -> None:
    with planes(lowering, node, op, views[0]) as plane:
        lowering.call(kernels.POOLS[op.kind], *plane.arguments)
