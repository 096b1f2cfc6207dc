"""Taking positions along an axis: gathers, one-hot codes, and padding with a tensor's values."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from nnetgen import limits
from nnetgen.errors import LayerError, NeedsLength
from nnetgen.ir import Array, Builder, DType, Node, ops
from nnetgen.ir.builder import normalized_axis
from nnetgen.ir.shapes import fixed, step_shape, step_size
from nnetgen.nn.signal import pad_stream


def counting(build: Builder, numbers: range) -> Node:
    if max(abs(numbers.start), abs(numbers.stop)) > limits.TABLE_ROWS:
        raise LayerError(f"it counts past the limit of {limits.TABLE_ROWS:,}")
    return build.constant(np.arange(numbers.start, numbers.stop, numbers.step, dtype=np.int32))


def one_hot(build: Builder, indices: Node, depth: int, on: float = 1, off: float = 0) -> Node:
    """A new last axis of length `depth`, which is all `off` for an index out of range."""
    positions = counting(build, range(depth))
    hot = build.binary("equal", build.expand_dims(build.whole(indices), -1), positions)
    return hot if (on, off) == (1, 0) else build.where(hot, on, off)


def hardmax(build: Builder, x: Node) -> Node:
    """True at the first of the largest values along the last axis."""
    return one_hot(build, build.reduce(x, "argmax", [-1]), fixed(x.shape[-1], "searches"))


def from_the_start(build: Builder, indices: Node, length: int) -> Node:
    """Indices in which negative ones count from the end, as ones that count from the start."""
    # ONNX's indices are int64, but most come from an int32 port, which needs half the memory.
    if isinstance(indices.op, ops.Cast) and indices.dtype is DType.I64:
        indices = indices.operands[0] if indices.operands[0].dtype is DType.I32 else indices
    indices = build.convert(indices, indices.dtype.promoted(DType.I32))
    shift = build.constant(length, indices.dtype)
    return build.add(indices, build.masked(build.binary("less", indices, 0), shift))


def gather(build: Builder, x: Node, axis: int, indices: Node) -> Node:
    """As numpy.take, by indices that are computed. A constant table clamps those that are out of
    range, and any other tensor gives zeros for them."""
    axis = normalized_axis(axis, x.rank)
    length, others = (
        fixed(x.shape[axis], "picks positions along"),
        x.shape[:axis] + x.shape[axis + 1 :],
    )
    if isinstance(x.op, ops.Constant):
        rows = build.lookup(indices, np.moveaxis(x.op.value, axis, 0).reshape(length, -1))
        picked = build.reshape(rows, indices.shape + others)
    else:
        hot = one_hot(build, indices, length)
        hot = build.reshape(hot, hot.shape + (1,) * len(others))
        chosen = build.masked(hot, build.move_axis(x, axis, 0))
        picked = build.convert(build.reduce(chosen, "sum", [indices.rank]), x.dtype)
    rest = list(range(indices.rank, picked.rank))
    return build.transpose(picked, [*rest[:axis], *range(indices.rank), *rest[axis:]])


def take(build: Builder, x: Node, axis: int, indices: Array, strided: bool = True) -> Node:
    """As numpy.take, by constant indices. It joins slices, which have a step of 1 unless they may
    be `strided`."""
    axis = normalized_axis(axis, x.rank)
    length, flat = x.shape[axis], indices.astype(np.int64).ravel()
    if length is None:
        if flat.tolist() not in ([0], [-1]):
            raise NeedsLength("it picks steps other than the first or the last")
        picked = build.slice(x, axis, slice(-1, None) if flat[0] else slice(1))
    elif not flat.size or flat.min() < -length or flat.max() >= length:
        raise LayerError(f"its indices are none, or out of range for an axis of length {length}")
    elif strided and np.array_equal(flat, np.arange(length).repeat(flat.size // length)):
        picked = build.repeat(x, axis, flat.size // length)
    else:
        runs = list(_runs((flat % length).tolist(), strided))
        if len(runs) > limits.LAYERS:
            raise LayerError(f"its indices are past the limit of {limits.LAYERS:,} runs")
        picked = build.concat([build.slice(x, axis, run) for run in runs], axis)
    return build.reshape(picked, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def scatter(
    build: Builder, x: Node, places: Array, updates: Node, function: ops.BinaryFunction | None
) -> Node:
    """Puts each update at its place, which counts elements in C order. Without a `function` to
    join it with what is there, the last update of a place wins."""
    size, places = step_size(x.shape), places.ravel()
    if places.size != math.prod(fixed(n, "scatters along") for n in updates.shape):
        raise LayerError("its updates do not fit its indices")
    y, updates = (build.reshape(part, [-1]) for part in (x, updates))
    pending = np.arange(places.size)
    while pending.size:
        # A place that is named several times takes its updates in as many rounds.
        now = pending[np.unique(places[pending], return_index=True)[1]] if function else pending
        values = updates
        if function:
            old, new = take(build, y, 0, places[now]), take(build, updates, 0, now)
            values = build.binary(function, old, new)
        sources = np.arange(size)
        sources[places[now]] = size + np.arange(now.size)
        pending = np.setdiff1d(pending, now)
        shape = [size] if pending.size else step_shape(x.shape)
        y = take(build, build.concat([y, values], 0), 0, sources.reshape(shape))
    return y


def _runs(indices: list[int], strided: bool) -> Iterator[slice]:
    """The indices as evenly spaced runs."""
    first = 0
    while first < len(indices):
        last, step = first, indices[min(first + 1, len(indices) - 1)] - indices[first] or 1
        step = step if strided else 1
        while last + 1 < len(indices) and indices[last + 1] - indices[last] == step:
            last += 1
        stop = indices[last] + step
        yield slice(indices[first], stop if stop >= 0 else None, step if strided else None)
        first = last + 1


def pad_with_own_values(
    build: Builder,
    x: Node,
    axis: int,
    before: int,
    after: int,
    mode: Literal["reflect", "edge", "wrap"],
) -> Node:
    """As numpy.pad. A negative amount crops first."""
    x = build.pad(x, axis, min(before, 0), min(after, 0))
    if max(before, after) <= 0:
        return x
    if max(before, after) > limits.TABLE_ROWS:
        raise LayerError(f"its padding is past the limit of {limits.TABLE_ROWS:,}")
    if x.shape[axis] is None and mode != "wrap":
        return pad_stream(build, x, axis, max(before, 0), max(after, 0), mode)
    positions = np.arange(fixed(x.shape[axis], f"has {mode} padding along"))
    return take(build, x, axis, np.pad(positions, (max(before, 0), max(after, 0)), mode))


def pad_with_mirror(build: Builder, x: Node, axis: int, before: int, after: int, skip: int) -> Node:
    """Pads with one mirror image at each end, which starts `skip` positions from the edge.
    Version 1 weights files of Keras models hold this form, and not `pad_with_own_values`'s."""
    if (length := x.shape[axis]) is None:
        return pad_stream(build, x, axis, before, after, "reflect" if skip else "symmetric")
    if max(before, after) > length - skip:
        raise LayerError("its padding must be shorter than what it mirrors")
    flipped = build.slice(x, axis, slice(None, None, -1))
    ends = slice(length - skip - before, length - skip), slice(skip, skip + after)
    first, last = ([build.slice(flipped, axis, s)] if s.stop > s.start else [] for s in ends)
    return build.concat([*first, x, *last], axis)


def roll(build: Builder, x: Node, axis: int, shift: int) -> Node:
    if not (cut := -shift % fixed(x.shape[normalized_axis(axis, x.rank)], "rolls")):
        return x
    return build.concat([build.slice(x, axis, s) for s in (slice(cut, None), slice(cut))], axis)


def triangle(build: Builder, x: Node, diagonal: int, upper: bool) -> Node:
    """Zeros below, or above, a diagonal of the last two axes. 0 is the main one."""
    if x.rank < 2:
        raise LayerError("it takes a matrix")
    rows, columns = (fixed(length, "takes a triangle along") for length in x.shape[-2:])
    distance = build.subtract(
        counting(build, range(columns)), build.expand_dims(counting(build, range(rows)), -1)
    )
    bounds = (diagonal, distance) if upper else (distance, diagonal)
    return build.masked(build.binary("less_equal", *bounds), x)
