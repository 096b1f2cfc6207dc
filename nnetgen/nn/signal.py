"""Framing, Fourier transforms and overlap-add. All work along the last axis."""

from dataclasses import replace

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Array, Builder, Node, Window, ops
from nnetgen.ir.builder import normalized_axis
from nnetgen.ir.shapes import fixed
from nnetgen.nn.complex_numbers import Complex


def frame(
    build: Builder,
    x: Node,
    axis: int,
    window: Window,
    padding: ops.Padding = "constant",
    value: float | None = None,
) -> Node:
    """The axis counts the frames, and a new one after it holds each frame."""
    axis, value = normalized_axis(axis, x.rank), float(x.type.zero) if value is None else value
    op = ops.Frame(axis, window, padding, value)
    amounts = [max(n, 0) for n in (window.before, window.after)]
    if (length := x.shape[axis]) is None and (padding != "constant" or amounts[0] < window.span):
        is_plain = window.size == window.stride == 1 and not (window.before or window.after)
        return build.expand_dims(x, axis + 1) if is_plain else build.apply(op, x)
    if padding == "constant":
        x = build.pad(x, axis, amounts[0], amounts[1], value)
    elif max(map(op.mirrored, amounts)) > (length or 0):
        raise LayerError("its padding must be shorter than what it mirrors")
    else:
        before, after = (_mirror(build, x, op, n, end) for end, n in enumerate(amounts))
        x = build.concat([*before, x, *after], axis)
    cropping = replace(window, before=min(window.before, 0), after=min(window.after, 0))
    return build.apply(ops.Frame(axis, cropping), x)


def _mirror(build: Builder, x: Node, op: ops.Frame, count: int, at_end: int) -> list[Node]:
    if not (needed := op.mirrored(count)):
        return []
    edge = build.slice(x, op.axis, slice(-needed, None) if at_end else slice(needed))
    if op.padding == "edge":
        return [build.repeat(edge, op.axis, count)]
    flipped = build.slice(edge, op.axis, slice(None, None, -1))
    return [build.slice(flipped, op.axis, slice(-count, None) if at_end else slice(count))]


def pad_stream(
    build: Builder, x: Node, axis: int, before: int, after: int, padding: ops.Padding
) -> Node:
    """With its own values, as frames of one step."""
    axis = normalized_axis(axis, x.rank)
    return build.squeeze(frame(build, x, axis, Window(1, 1, 1, before, after), padding), [axis + 1])


def overlap_add(build: Builder, frames: Node, hop: int, before: int = 0, after: int = 0) -> Node:
    """Of (..., frames, size). The signal loses `before` samples at its start, `after` at its
    end."""
    if hop < 1 or frames.rank < 2:
        raise LayerError("it needs frames, and a hop of at least 1")
    size = fixed(frames.shape[-1], "has its frames along")
    gap, overhang = max(hop - size, 0), max(size - hop, 0)
    op = ops.OverlapAdd(hop, before, min(max(after, 0), overhang))
    y = build.apply(op, build.pad(build.real(frames), -1, 0, gap))
    return build.pad(y, -1, 0, op.after - after - gap)


def _sized(build: Builder, x: Node, size: int) -> Node:
    """Cut short, or with zeros after it."""
    if size < 1:
        raise LayerError("a transform needs at least one point")
    return build.pad(build.real(x), -1, 0, size - fixed(x.shape[-1], "takes a transform along"))


def fft(build: Builder, z: Complex, size: int, inverse: bool = False) -> Complex:
    if inverse:
        y = fft(build, Complex(z.imag, z.real), size)
        return Complex(y.imag, y.real).each(lambda part: build.multiply(part, 1 / size))
    planar = _sized(build, z.planar(build), size)
    return Complex.along(
        build, planar if size == 1 else build.apply(ops.Fourier("fft", size), planar), -2
    )


def rfft(build: Builder, x: Node, size: int) -> Complex:
    if size % 2 or size < 4:
        z = fft(build, Complex.of(build, x), size)
        return z.each(lambda part: build.slice(part, -1, slice(size // 2 + 1)))
    return Complex.along(build, build.apply(ops.Fourier("rfft", size), _sized(build, x, size)), -2)


def irfft(build: Builder, z: Complex, size: int) -> Node:
    if size % 2 or size < 4:
        # Each bin but the first and the middle one stands for two.
        counts = np.where(2 * np.arange(size // 2 + 1) % max(size, 1), 2.0, 1.0)
        z = z.each(lambda part: build.multiply(_sized(build, part, len(counts)), counts))
        return fft(build, z, size, inverse=True).real
    return build.apply(ops.Fourier("irfft", size), _sized(build, z.planar(build), size // 2 + 1))


def centred(build: Builder, window: Node | Array, size: int) -> Node:
    """A shorter window, in the middle of a frame."""
    spare = size - fixed(window.shape[-1], "has its window along")
    if spare < 0:
        raise LayerError(f"its window is longer than its {size} points")
    return build.pad(build.real(window), -1, spare // 2, spare - spare // 2)


def stft(
    build: Builder,
    x: Node,
    window: Node,
    hop: int,
    pad: int = 0,
    padding: ops.Padding = "reflect",
    size: int | None = None,
) -> Complex:
    """(..., frames, bins). The signal gets `pad` samples at each end. `size` may be more than the
    window's length, and zeros then follow each frame."""
    length = fixed(window.shape[-1], "has its window along")
    frames = frame(build, build.real(x), -1, Window(length, hop, 1, pad, pad), padding)
    return rfft(build, build.multiply(frames, window), size or length)


def weighted_overlap_add(
    build: Builder, frames: Node, window: Node, hop: int, before: int, after: int
) -> Node:
    """Divides by the sum of the squared windows, which falls off at both ends of the signal."""
    count, squares = frames.shape[-2], build.activate(window, "square")
    if count is None:
        every = build.multiply(squares, build.real(build.ones_in_step(frames, (None, 1))))
    else:
        every = build.broadcast_to(squares, (count, *squares.shape))
    signal, envelope = (
        overlap_add(build, x, hop, before, after) for x in (build.multiply(frames, window), every)
    )
    return build.divide(signal, envelope)


def truncate(build: Builder, x: Node, like: Node) -> Node:
    """The stream `x`, cut off at the length of the stream `like`."""
    for axis in (axis for axis, length in enumerate(like.shape) if length):
        like = build.slice(like, axis, slice(1))
    return build.apply(ops.Truncate(), like, x)
