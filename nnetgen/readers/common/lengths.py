"""Shapes that a graph computes for itself, in which the number of steps is not yet known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnetgen.errors import LayerError, NeedsLength
from nnetgen.ir import Array, Builder, DType, Node, ops
from nnetgen.ir.builder import normalized_axis
from nnetgen.ir.shapes import broadcast, describe, step_size
from nnetgen.ir.time_rules import Sliding, Split
from nnetgen.nn.reshape import with_free_time
from nnetgen.nn.signal import truncate

# Exporters write "to the end" as the largest integer of 32 or 64 bits, and tf2onnx also as 10**9.
_ENDLESS = 10**9
_LONGEST_PERIOD = 1 << 16


@dataclass(frozen=True)
class Length:
    """scale * base + offset. The base is the number of input steps, a quotient rounded down, or
    the difference of two streams' lengths."""

    scale: int = 1
    offset: int = 0
    base: "tuple[Length, int] | Difference | None" = None
    # The tensor whose time axis is this long, unless this is the result of arithmetic.
    of: Node | None = field(default=None, compare=False)

    def at(self, steps: int) -> int:
        match self.base:
            case Difference(left, right):
                steps = left.at(steps) - right.at(steps)
            case (dividend, divisor):
                steps = dividend.at(steps) // divisor
        return self.scale * steps + self.offset

    @property
    def period(self) -> int:
        """A number of input steps after which its roundings repeat."""
        match self.base:
            case Difference(left, right):
                return math.lcm(left.period, right.period)
            case (dividend, divisor):
                return dividend.period * divisor
        return 1

    def _scaled(self, scale: int, offset: int) -> "Size":
        if (scale, offset) == (self.scale, self.offset):
            return self
        return Length(scale, offset, self.base) if scale else offset

    def __add__(self, other: "Size") -> "Size":
        if isinstance(other, int):
            return self._scaled(self.scale, self.offset + other)
        if other.base != self.base:
            raise uses_length()
        return self._scaled(self.scale + other.scale, self.offset + other.offset)

    def __mul__(self, other: "Size") -> "Size":
        if isinstance(other, Length):
            raise uses_length()
        return self._scaled(self.scale * other, self.offset * other)

    def __floordiv__(self, other: "Size") -> "Size":
        if isinstance(other, Length) or other < 1:
            raise uses_length()
        # In lowest terms, so that equal lengths compare equal.
        common = math.gcd(self.scale, other)
        scale, offset, divisor = self.scale // common, self.offset // common, other // common
        if divisor == 1:
            return self._scaled(scale, offset)
        whole, rest = divmod(offset, divisor)
        return Length(1, whole, (Length(scale, rest, self.base), divisor))

    def __sub__(self, other: "Size") -> "Size":
        if isinstance(other, Length) and self.of and other.of and other.base != self.base:
            return Length(base=Difference(self, other))
        return self + other * -1

    def __rsub__(self, other: int) -> "Size":
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class Difference:
    left: Length
    right: Length


Size = int | Length


def uses_length() -> NeedsLength:
    return NeedsLength("it computes with the number of steps")


@dataclass(frozen=True)
class Sizes:
    """Whole numbers, of which some are a `Length`."""

    values: Array
    dtype: np.dtype[Any]


Value = Array | Node | Sizes


def sizes_or_constant(values: Any, dtype: np.dtype[Any]) -> Value:
    array = np.asarray(values, object)
    if any(isinstance(item, Length) for item in array.flat):
        return Sizes(array, dtype)
    return array.astype(dtype)


def whole_numbers(value: Any) -> Array:
    if isinstance(value, Sizes):
        return value.values
    if (value != np.rint(value)).any() or not np.isfinite(value).all():
        raise uses_length()
    return np.asarray(value.astype(np.int64), object)


class Timeline:
    """How many steps each node has."""

    def __init__(self) -> None:
        self._known: dict[Node, Size] = {}
        # The number of steps that the file is written for, if --input-shape has freed it.
        self.declared: int | None = None
        # For each reshape that changed the rate, what it reshaped.
        self.origins: dict[Node, Node] = {}
        self._paces: dict[Length, Node] = {}

    def shape(self, node: Node) -> list[Size]:
        return [self.length(node) if length is None else length for length in node.shape]

    def length(self, node: Node) -> Length:
        chain = [node]
        while chain[-1] not in self._known and chain[-1].operands:
            chain.append(next(x for x in chain[-1].operands if x.timed))
        length = self._known.get(chain.pop(), Length())
        for later in reversed(chain):
            length = self._known[later] = _after(later, length)
        assert isinstance(length, Length)
        self._paces.setdefault(length, node)
        return Length(length.scale, length.offset, length.base, node)

    def counting(self, build: Builder, start: int, limit: Size, step: int) -> Node:
        """As a range, which must be as long as a stream whose length was asked for."""
        count = (limit - start + (step - 1)) // step
        if not isinstance(count, Length) or count not in self._paces:
            raise uses_length()
        ones = build.convert(build.ones_in_step(self._paces[count], (None,)), DType.I64)
        return build.add(build.multiply(build.apply(ops.CumSum(0), ones), step), start - step)


def _after(node: Node, length: Size) -> Size:
    match rule := node.time_rule:
        case Sliding():
            return (length + (rule.before + rule.after - rule.span)) // rule.stride + 1
        case Split():
            return length * rule.factor + (rule.tail - rule.skip)
    return length


def _freed(timeline: Timeline, x: Node, target: list[int]) -> Sequence[int | None]:
    declared = timeline.declared
    if declared is None or not x.timed:
        return target
    return with_free_time(x, target, timeline.length(x).at(declared))


def reshaped(build: Builder, timeline: Timeline, x: Node, target: Sequence[Size]) -> Node:
    """A reshape that undoes a change of rate starts from what was there before."""
    y = _reshaped(build, timeline, x := timeline.origins.get(x, x), target)
    if x.timed and step_size(y.shape) != step_size(x.shape):
        timeline.origins[y] = x
    return y


def _reshaped(build: Builder, timeline: Timeline, x: Node, target: Sequence[Size]) -> Node:
    """In a valid model, the other lengths decide the one that varies."""
    varying = [size for size in target if isinstance(size, Length)]
    lengths = [size for size in target if isinstance(size, int) and size != -1]
    if not varying:
        return build.reshape(x, _freed(timeline, x, [n for n in target if isinstance(n, int)]))
    if len(varying) > 1 or not x.timed:
        raise uses_length()
    rest = 0
    if -1 in target:
        whole, step = timeline.length(x) * step_size(x.shape), varying[0] * math.prod(lengths)
        if not isinstance(whole, Length) or not isinstance(step, Length):
            raise LayerError(f"cannot reshape {describe(x.shape)} to a length of 0")
        if step * (rest := whole.scale // step.scale) != whole:
            raise uses_length()
    shape = [None if isinstance(size, Length) else rest if size == -1 else size for size in target]
    return build.reshape(x, shape)


def bound(position: Size, length: Size) -> int | None:
    """A slice's bound as Python takes it. None is the far end of a stream."""
    if isinstance(position, int):
        return None if position >= _ENDLESS and isinstance(length, Length) else position
    if isinstance(length, int) or isinstance(from_end := position - length, Length):
        raise uses_length()
    return from_end if from_end < 0 else None


def sliced(
    build: Builder, timeline: Timeline, x: Node, axis: int, start: Size, stop: Size, step: int
) -> Node:
    """A stream may also be cut off at the length of another."""
    length = timeline.shape(x)[axis]
    if (
        isinstance(stop, Length)
        and stop.of
        and isinstance(length, Length)
        and stop.base != length.base
    ):
        x, length = truncate(build, x, stop.of), stop
    first, last = (bound(position, length) for position in (start, stop))
    if isinstance(length, int) and first is not None:
        first = max(first, -length)  # where Python would leave nothing to step back from
    if first is None and step > 0:
        raise LayerError("its result is empty")
    return build.slice(x, axis, slice(first, last, step))


def padded_to_another(
    build: Builder, timeline: Timeline, x: Node, axis: int, after: Length, value: float
) -> Node:
    """A stream that is padded by what it lacks of another's length, as after an inverse STFT."""
    lack, period = after.base, after.period
    if not isinstance(lack, Difference) or after != Length(base=lack) or not lack.left.of:
        raise uses_length()
    if lack.right != timeline.shape(x)[axis] or period > _LONGEST_PERIOD:
        raise uses_length()
    if after.at(0) != after.at(period):  # The two have different rates.
        raise uses_length()
    most = max(0, *map(after.at, range(period)))
    return truncate(build, build.pad(x, axis, 0, most, value), lack.left.of)


def stretched(build: Builder, x: Node, sizes: Sequence[Size]) -> Node:
    shape = tuple(size if isinstance(size, int) else None for size in sizes)
    rank = max(x.rank, len(shape))
    own, shape = ((1,) * (rank - len(each)) + each for each in (x.shape, shape))
    if None in shape and None not in own:
        pace = next(size.of for size in sizes if isinstance(size, Length))
        if pace is None:
            raise uses_length()
        x = build.multiply(x, build.ones_in_step(pace, shape))
    return build.broadcast_to(x, broadcast(own, shape))


def joined(build: Builder, parts: Sequence[Node], axis: int) -> Node:
    """Zeros around a stream are padding. That is how many models write a causal layer."""
    axis = normalized_axis(axis, parts[0].rank)
    timed = [index for index, part in enumerate(parts) if part.shape[axis] is None]
    zeros = [
        x for x in parts if isinstance(x.op, ops.Constant) and (x.op.value == x.type.zero).all()
    ]
    if len(timed) != 1 or not 0 < len(zeros) == len(parts) - 1:
        return build.concat(parts, axis)
    sides = parts[: timed[0]], parts[timed[0] + 1 :]
    before, after = (sum(part.shape[axis] or 0 for part in side) for side in sides)
    return build.pad(parts[timed[0]], axis, before, after)


def tiled(build: Builder, x: Node, counts: Sequence[Size]) -> Node:
    for axis, count in enumerate(counts):
        if isinstance(count, int):
            x = build.repeat(x, axis, count, tile=True)
        elif x.shape[axis] == 1:
            x = stretched(build, x, [count] + [1] * (x.rank - 1 - axis))
        else:
            raise NeedsLength("it tiles a tensor once for each step")
    return x


def is_less(left: Size, right: Size) -> bool:
    """If it is so, or not so, for streams of any length."""
    if isinstance(difference := left - right, int):
        return difference < 0
    if isinstance(left, int) and left < 1 and isinstance(right, Length) and right.of:
        return True
    if isinstance(right, int) and right <= 1 and isinstance(left, Length) and left.of:
        return False
    if isinstance(bound := right if isinstance(left, Length) else left, int) and bound >= _ENDLESS:
        return bound is right
    raise uses_length()


def smaller(left: Size, right: Size) -> Size:
    left, right = sorted((left, right), key=lambda size: isinstance(size, int))
    return left if is_less(left, right) else right


def larger(left: Size, right: Size) -> Size:
    left, right = sorted((left, right), key=lambda size: isinstance(size, int))
    return right if is_less(left, right) else left
