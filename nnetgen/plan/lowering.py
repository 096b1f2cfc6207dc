"""The state of turning one graph into calls, and the moves that every op's rule makes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from nnetgen import limits
from nnetgen.ir import DType, Graph, Node, Shape, ops
from nnetgen.ir.phases import Phase, phases
from nnetgen.ir.shapes import step_size
from nnetgen.plan import kernels
from nnetgen.plan.clocks import Clock, Schedule
from nnetgen.plan.kernels import Kernel, Symbol
from nnetgen.plan.memory.views import Dim, View, collapse, time_first
from nnetgen.plan.names import Names, identifier
from nnetgen.plan.program import (
    ONE,
    Argument,
    Buffer,
    Count,
    IfNonZero,
    KernelCall,
    Loop,
    Pointer,
    Routine,
    Stage,
    Statement,
    Variable,
)
from nnetgen.plan.subroutines import Subroutines
from nnetgen.plan.weights.store import Weights


@dataclass(frozen=True)
class Lines:
    """The image under a window that computes one row of its result, as nnet_window has it."""

    top: Argument
    height: int
    kept: int
    is_padded: bool


class Lowering:
    def __init__(
        self, graph: Graph, weights: Weights, subroutines: Subroutines, block: int
    ) -> None:
        self.graph = graph
        self.weights = weights
        self.options = weights.options
        self.subroutines = subroutines
        self.block = block
        self.names = Names()
        self.phases = phases(graph)
        self.schedule = Schedule(graph, self.phases)
        self.steps_at_once = _steps_at_once(self.schedule, block)
        self.most = self.schedule.most(self.steps_at_once)
        weighted = (node.op for node in graph.nodes if isinstance(node.op, ops.Weighted))
        self.matrix_bytes = sum(x.values.nbytes for op in weighted for x in op.stored.values())
        self.routines = {phase: Routine() for phase in Phase}
        self.reset = Routine()
        self.steps, self.tick = Variable("steps"), Variable("tick")
        always_one = self.steps_at_once == 1 and not self.schedule.flush_ticks
        self.counts: dict[Clock, Count] = {
            self.schedule.input: ONE if always_one else Count(1, self.steps, self.steps_at_once)
        }
        self.views: dict[Node, View] = {}
        # Where a result is wanted in the end: in a concatenation, or in the caller's array.
        self.aliases: dict[Node, View] = {}
        # The nodes that stand for the further results of a node.
        self.results: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            if isinstance(node.op, ops.Result):
                self.results[node.operands[0]].append(node)
        # Nodes that their only user computes as it goes. Their view is that of their input.
        self.fused: set[Node] = set()
        self.lines: dict[Node, Lines] = {}
        # The runtime's features that no argument names.
        self.features: set[Symbol] = set()
        # What is being lowered now.
        self.phase = Phase.HELD
        self.stage = Stage("")
        self.rows = ONE  # along the time axis
        self._bodies: list[list[Statement]] = []

    @contextmanager
    def staging(self, layer: str, phase: Phase, routine: Routine | None = None) -> Iterator[None]:
        """Statements made in here become one stage."""
        self.phase, self.stage, self.rows = phase, Stage(layer), ONE
        self._bodies = [self.stage.body]
        yield
        if self.stage.body:
            (routine or self.routines[phase]).stages.append(self.stage)

    # Statements

    def call(self, kernel: Kernel, *arguments: Argument, result: Variable | None = None) -> None:
        self._bodies[-1].append(KernelCall(kernel, arguments, result))

    @contextmanager
    def _nested(self, statement: Loop | IfNonZero) -> Iterator[None]:
        self._bodies[-1].append(statement)
        self._bodies.append(statement.body)
        yield
        self._bodies.pop()

    @contextmanager
    def apart(self) -> Iterator[list[Statement]]:
        """Statements made in here go into the list that this gives, and not into the stage."""
        outer, self._bodies = self._bodies, [[]]
        yield self._bodies[0]
        self._bodies = outer

    @contextmanager
    def if_nonzero(self, value: Pointer | Count | None) -> Iterator[None]:
        with self._nested(IfNonZero(value)) if value else ExitStack():
            yield

    @contextmanager
    def chunks(self, count: Count, chunk: int) -> Iterator[tuple[Count, Count]]:
        """Work through `count` rows, `chunk` at a time. Gives the first row and the rows."""
        if count == ONE or 1 < chunk >= count.most:
            yield Count(0), count
            return
        depth = len(self._bodies) - 1
        index = Variable("ijk"[depth] if depth < 3 else self.names.claim("index"))
        rows = Variable(self.names.claim("rows") if depth else "rows") if chunk > 1 else None
        with self._nested(Loop(index, count, chunk, rows)):
            yield Count(1, index), Count(1, rows, chunk) if rows else ONE

    @contextmanager
    def each(self, dims: Sequence[Dim], pointers: Iterable[Pointer]) -> Iterator[list[Pointer]]:
        """Loop over `dims`. Gives the pointers, moved along."""
        moved = list(pointers)
        with ExitStack() as loops:
            for dim in dims:
                index, _ = loops.enter_context(self.chunks(dim.count, 1))
                moved = [p + index * n for p, n in zip(moved, dim.strides, strict=True)]
            yield moved

    def length(self, length: int | None) -> Count:
        return self.rows if length is None else Count(length)

    def dims(self, views: Sequence[View], axes: Iterable[int] | None = None) -> list[Dim]:
        """A walk along `axes` of the first view's shape, or along all of them."""
        shape = views[0].shape
        return collapse(
            Dim(self.length(shape[axis]), tuple(view.strides[axis] for view in views))
            for axis in time_first(shape, axes)
        )

    @contextmanager
    def over(self, views: Sequence[View], axes: Iterable[int]) -> Iterator[list[Pointer]]:
        """Loop over some axes of several tensors."""
        with self.each(self.dims(views, axes), (view.start for view in views)) as pointers:
            yield pointers

    @contextmanager
    def runs(
        self,
        views: Sequence[View],
        axes: Iterable[int] | None = None,
        usable: Callable[[tuple[int, ...]], bool] = lambda strides: True,
    ) -> Iterator[tuple[list[Pointer], Dim]]:
        """Loop over all but the innermost run, which a kernel takes if its strides are `usable`."""
        dims = self.dims(views, axes)
        inner = dims.pop() if dims and usable(dims[-1].strides) else Dim(ONE, (1,) * len(views))
        with self.each(dims, (view.start for view in views)) as pointers:
            yield pointers, inner

    # Memory

    def buffer(
        self, role: str, size: int, memory: bool = False, dtype: DType = DType.F32
    ) -> Pointer:
        """An array in the state. `memory` lasts from call to call, and starts as zeros."""
        name = self.names.claim(f"{identifier(self.stage.layer).lower()}_{role}")
        return Pointer(
            Buffer(name, self.stage.layer, size, "memory" if memory else "scratch", dtype)
        )

    def allocate(self, shape: Shape, dtype: DType, order: Sequence[int] = ()) -> View:
        steps = self.rows.most if None in shape else 1
        start = self.buffer("out", steps * step_size(shape), dtype=dtype)
        view = View.packed(start, shape, order, steps)
        if None in shape and self.phase < Phase.STREAM:
            return view.with_axis(shape.index(None), None, 0)  # the same for every step
        return view

    def result(
        self,
        node: Node,
        order: Sequence[int] = (),
        fits: Callable[[View], bool] = lambda view: True,
    ) -> View:
        """Where to write a node: its alias, if the kernel can write there."""
        view = self.aliases.get(node)
        if not (view and view.is_packed(view.step_axes[-1:]) and fits(view)):
            view = self.allocate(node.shape, node.dtype, order)
        self.views[node] = view
        return view

    def packed(self, view: View, axes: Sequence[int]) -> View:
        """The view itself if its elements along `axes` lie side by side, or else a copy."""
        if view.is_packed(axes):
            return view
        outer = [axis for axis in time_first(view.shape) if axis not in axes]
        copy = self.allocate(view.shape, view.dtype, [*outer, *axes])
        self.copy(copy, view)
        return copy

    def with_rows(self, view: View) -> View:
        """The view, with its innermost axis side by side."""
        return self.packed(view, view.step_axes[-1:])

    def copy(self, out: View, source: View) -> None:
        """Values are cast if the types differ."""
        same_steps = all(len(set(dim.strides)) == 1 for dim in self.dims([out, source]))
        if out.start == source.start and same_steps:
            return
        dims = self.dims([out, source])
        if len(dims) > 1 and dims[-1].strides != (1, 1) and dims[-1].count.most < 4:
            dims[-2:] = sorted(dims[-2:], key=lambda dim: dim.count.most)  # to fill the vectors
        run = dims.pop() if dims else Dim(ONE, (1, 1))
        with self.each(dims, (out.start, source.start)) as (to, origin):
            out_step, in_step = run.strides
            if out.dtype is source.dtype and not out.dtype.is_float and run.strides == (1, 1):
                self.call(kernels.COPY_BYTES, to, origin, run.count * out.dtype.numpy.itemsize)
            elif not (out.dtype.is_float and source.dtype.is_float):
                arrays = to, to.type, out_step, origin, origin.type, in_step
                self.call(kernels.CONVERT, *arrays, run.count)
            elif run.strides == (1, 1):
                self.call(kernels.COPY, to, origin, run.count)
            else:
                self.call(kernels.STRIDED_COPY, to, out_step, origin, in_step, run.count)

    def fill(self, out: View, value: Argument) -> None:
        with self.runs([out], usable=lambda strides: strides == (1,)) as ((to,), run):
            self._bodies[-1].append(filling(to, value, run.count))


def _steps_at_once(schedule: Schedule, block: int) -> int:
    """Where a stream is cut into frames before any layer has weights, a block counts frames."""
    for node, clock in schedule.meeting.items():
        if isinstance(node.op, ops.Weighted | ops.Depthwise):
            break
        if isinstance(node.op, ops.Frame) and clock.rate == 1 and node in schedule.slides:
            slide = schedule.slides[node]
            if slide.stride > 1:
                return min(block * slide.stride - slide.late, max(limits.BLOCK_STEPS, block))
    return block


def filling(out: Pointer, value: Argument, count: Count) -> KernelCall:
    if isinstance(value, int | float):
        value = float(value) if out.dtype.is_float else int(value)
    if out.dtype.is_float:
        return KernelCall(kernels.FILL, (out, value, count))
    return KernelCall(kernels.INTEGER_FILL, (out, out.type, value, count))
