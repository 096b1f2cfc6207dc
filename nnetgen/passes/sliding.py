"""Turns a graph for one window into a stream, which answers for each window in turn.

Overlapping windows share the results of every layer that treats all positions alike. Those layers
run once, on the stream. The rest run for each answer, on frames that are cut from that stream.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from nnetgen.errors import LayerError
from nnetgen.ir import Builder, Graph, Node, Window, ops
from nnetgen.ir.shapes import step_size, with_length
from nnetgen.nn import batching, signal


@dataclass(frozen=True)
class Windows:
    """A tensor in every window. Its middle is `length` steps of the stream, `spacing` apart, and
    moves on by `hop` for each answer. Its last step comes just as the window is full."""

    stream: Node
    length: int
    hop: int
    spacing: int = 1
    # The positions before and after the middle, which padding has touched, for each answer.
    head: Node | None = None
    tail: Node | None = None

    @property
    def axis(self) -> int:
        return self.stream.shape.index(None)

    @property
    def start(self) -> int:
        return self.head.shape[self.axis + 1] or 0 if self.head else 0

    @property
    def stop(self) -> int:
        return self.start + self.length

    @property
    def total(self) -> int:
        return self.stop + (self.tail.shape[self.axis + 1] or 0 if self.tail else 0)

    def part(self, build: Builder, start: int, stop: int) -> Node:
        """Those positions, with a new first axis that counts the answers."""
        parts, first, last = [], max(start, self.start), min(stop, self.stop)
        if self.head and start < self.start:
            parts.append(build.slice(self.head, self.axis + 1, slice(start, stop)))
        if first < last:
            crops = ((self.start - first) * self.spacing, (last - self.stop) * self.spacing)
            window = Window(last - first, self.hop, self.spacing, *crops)
            parts.append(
                build.move_axis(signal.frame(build, self.stream, self.axis, window), self.axis, 0)
            )
        if self.tail and stop > self.stop:
            own = slice(max(start - self.stop, 0), stop - self.stop)
            parts.append(build.slice(self.tail, self.axis + 1, own))
        return parts[0] if len(parts) == 1 else build.apply(ops.Concat(self.axis + 1), *parts)

    def cropped(self, build: Builder, start: int, stop: int) -> Node:
        """The stream, for a middle that has only those positions."""
        skip, crop = (start - self.start) * self.spacing, (stop - self.stop) * self.spacing
        return build.slice(self.stream, self.axis, slice(skip, crop or None))

    def narrowed(self, build: Builder, start: int, stop: int) -> "Windows":
        if start >= stop:
            raise _NotShared("padding has touched every position of its input")
        head = self.part(build, 0, start) if start else None
        tail = self.part(build, stop, self.total) if stop < self.total else None
        return replace(
            self, stream=self.cropped(build, start, stop), length=stop - start, head=head, tail=tail
        )


class _NotShared(Exception):
    """Why a layer runs anew for each window."""


class Sliding:
    def __init__(self, graph: Graph, inputs: Mapping[Node, Windows]) -> None:
        self._shared, self._each = dict(inputs), dict[Node, Node]()
        self.causes: dict[str, str] = {}  # of work that is done again for each window, by layer
        for node in graph.nodes:
            if any(x in self._shared or x in self._each for x in node.operands):
                self._visit(node)

    def answers(self, node: Node) -> Node | None:
        """The node for each window, unless it is the same for all."""
        if node not in self._each and (windows := self._shared.get(node)):
            self._each[node] = windows.part(Builder(node.layer), 0, windows.total)
        return self._each.get(node)

    def latest(self, node: Node) -> Node:
        return self._shared[node].stream if node in self._shared else self._each.get(node, node)

    def _visit(self, node: Node) -> None:
        build, op, operands = Builder(node.layer), node.op, node.operands
        # A flat input is often reshaped back at once.
        while isinstance(op, ops.Reshape) and isinstance(operands[0].op, ops.Reshape):
            operands = operands[0].operands
        if all(x in self._shared for x in operands if x in self._each):
            try:
                self._shared[node] = self._share(build, op, operands)
                return
            except _NotShared as cause:
                self.causes[node.layer] = f"{cause}, so all from here on runs for each window"
        each = [self.answers(x) for x in operands]
        varying = [index for index, x in enumerate(each) if x]
        given = [x or plain for x, plain in zip(each, operands, strict=True)]
        self._each[node] = batching.apply(op, node.layer, given, varying)

    def _share(self, build: Builder, op: ops.Op, operands: tuple[Node, ...]) -> Windows:
        x = next(self._shared[x] for x in operands if x in self._shared)
        if isinstance(op, ops.Windowed) and x.axis in (axes := sorted(op.axes(x.stream.type))):
            at = axes.index(x.axis)
            return self._slid(
                build,
                x,
                op.windows[at],
                lambda w: replace(op, windows=(*op.windows[:at], w, *op.windows[at + 1 :])),
            )
        if isinstance(op, ops.Frame) and op.axis == x.axis:
            return self._slid(build, x, op.window, lambda window: replace(op, window=window))
        if (
            isinstance(op, ops.Slice)
            and op.axis == x.axis
            and (kept := range(x.total)[op.part]).step > 0
        ):
            window = Window(1, kept.step, 1, -kept[0], kept[-1] + 1 - x.total)
            return self._slid(
                build, x, window, lambda w: ops.Slice(op.axis, slice(0, None, w.stride))
            )
        if isinstance(op, ops.Pad) and op.axis == x.axis:
            x = x.narrowed(
                build, max(x.start, bool(op.before)), min(x.stop, x.total - bool(op.after))
            )
            self.causes[build.layer] = "it pads each window, whose ends then run for each"
            head = x.head and build.pad(x.head, x.axis + 1, op.before, 0, op.value)
            return replace(
                x, head=head, tail=x.tail and build.pad(x.tail, x.axis + 1, 0, op.after, op.value)
            )
        if isinstance(op, ops.Reshape):
            return self._reshaped(build, x, op)
        return self._by_position(build, op, operands)

    def _reshaped(self, build: Builder, x: Windows, op: ops.Reshape) -> Windows:
        """The axis may pass through, or be split into rows."""
        outer = step_size(x.stream.shape[: x.axis])
        lengths = [
            (n or 1, a) for a, n in enumerate(op.target) if step_size(op.target[:a]) == outer
        ]
        length, axis = max(lengths, default=(0, 0))
        if not length or x.total % length or length == 1 < x.total:
            raise _NotShared("it flattens the window")
        if (size := x.total // length) > 1:
            x = self._slid(build, x, Window(size, size), lambda window: ops.Frame(x.axis, window))
        head, tail = (
            end and build.reshape(end, (None, *with_length(op.target, axis, end.shape[x.axis + 1])))
            for end in (x.head, x.tail)
        )
        return replace(
            x,
            stream=build.reshape(x.stream, with_length(op.target, axis, None)),
            head=head,
            tail=tail,
        )

    def _by_position(self, build: Builder, op: ops.Op, operands: tuple[Node, ...]) -> Windows:
        varying = [index for index, x in enumerate(operands) if x in self._shared]
        own = [self._shared[operands[index]] for index in varying]
        if len({(x.axis, x.total, x.hop, x.spacing) for x in own}) > 1:
            raise _NotShared("its inputs move through the window in different ways")
        own = [x.narrowed(build, max(x.start for x in own), min(x.stop for x in own)) for x in own]

        def given(values: list[Node | None]) -> list[Node]:
            replaced = dict(zip(varying, values, strict=True))
            return [replaced.get(index) or x for index, x in enumerate(operands)]

        try:
            stream = build.apply(op, *given([x.stream for x in own]))
        except LayerError:
            raise _NotShared("it treats each position of the window in its own way") from None
        if stream.across_steps or isinstance(op, ops.Recurrent | ops.IntegerLSTM | ops.Scan):
            raise _NotShared("it depends on where the window starts")
        head, tail = (
            ends[0] and batching.apply(op, build.layer, given(ends), varying)
            for ends in ([x.head for x in own], [x.tail for x in own])
        )
        return replace(own[0], stream=stream, head=head, tail=tail)

    def _slid(
        self, build: Builder, x: Windows, window: Window, op_for: Callable[[Window], ops.Op]
    ) -> Windows:
        """A stride that the hop is no multiple of leaves gaps, so later layers are dilated."""

        def seen(first: int, stop: int) -> tuple[int, int]:
            """The inputs of those outputs."""
            return first * window.stride - window.before, (
                stop - 1
            ) * window.stride - window.before + window.span

        def for_each(first: int, stop: int) -> Node | None:
            if first >= stop:
                return None
            start, end = seen(first, stop)
            op = op_for(replace(window, before=max(-start, 0), after=max(end - x.total, 0)))
            return batching.apply(
                op, build.layer, [x.part(build, max(start, 0), min(end, x.total))], [0]
            )

        count, stride = window.positions(x.total), math.gcd(x.hop, window.stride * x.spacing)
        first = max(-(-(x.start + window.before) // window.stride), 0)
        stop = min((x.stop + window.before - window.span) // window.stride + 1, count)
        if first >= stop:
            raise _NotShared("padding touches every position of its result")
        if x.hop // stride > stop - first:
            raise _NotShared("with its stride and this hop, windows have too little in common")
        if window.before > 0 or seen(0, count)[1] > x.total:
            self.causes[build.layer] = (
                f"its padding has {count - stop + first} of its {count} positions run for each "
                f"window"
            )
        op = op_for(Window(window.size, stride, window.dilation * x.spacing))
        stream = build.apply(op, x.cropped(build, *seen(first, stop)))
        moves = x.hop // stride, window.stride * x.spacing // stride
        return Windows(stream, stop - first, *moves, for_each(0, first), for_each(stop, count))
