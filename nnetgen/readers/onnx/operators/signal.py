"""Fourier transforms. ONNX has a last axis of length 1 for real values, or 2 for complex ones."""

from nnetgen.errors import LayerError
from nnetgen.ir import Node, Window
from nnetgen.ir.builder import normalized_axis
from nnetgen.ir.shapes import fixed
from nnetgen.nn import signal
from nnetgen.nn.complex_numbers import Complex
from nnetgen.readers.onnx.call import NodeCall, visits


def _signal(call: NodeCall, x: Node) -> Complex | Node:
    return call.build.squeeze(x, [-1]) if x.shape[-1] == 1 else Complex.along(call.build, x, -1)


def _forward(call: NodeCall, x: Complex | Node, size: int) -> Complex:
    if not call.attribute("onesided"):
        return signal.fft(call.build, Complex.of(call.build, x), size)
    if isinstance(x, Complex):
        raise LayerError("a one-sided transform needs a real signal")
    return signal.rfft(call.build, x, size)


@visits("DFT")
def transform(call: NodeCall) -> Node:
    build = call.build
    (axis,) = call.integers(2) or [call.attribute("axis", -2)]
    axis = normalized_axis(axis, call.x.rank)
    x, length = (
        _signal(call, build.move_axis(call.x, axis, -2)),
        fixed(call.x.shape[axis], "takes a transform along"),
    )
    if not call.attribute("inverse"):
        y = _forward(call, x, *call.integers(1) or [length]).interleaved(build)
    elif call.attribute("onesided"):
        y = build.expand_dims(
            signal.irfft(build, Complex.of(build, x), *call.integers(1) or [2 * length - 2]), -1
        )
    else:
        (size,) = call.integers(1) or [length]
        y = signal.fft(build, Complex.of(build, x), size, inverse=True).interleaved(build)
    return build.move_axis(y, -2, axis)


@visits("STFT")
def short_time_transform(call: NodeCall) -> Node:
    build, (hop,), window = call.build, call.integers(1), call.tensor(2) if call.has(2) else None
    (size,) = call.integers(3) or [fixed(call.tensor(2).shape[0], "has its window along")]

    def framed(x: Node) -> Node:
        frames = signal.frame(build, x, -1, Window(size, hop))
        return build.multiply(frames, window) if window else frames

    # PyTorch's exporters leave the last axis out.
    x = _signal(call, call.x) if call.x.rank == 3 else call.x
    return _forward(
        call, x.each(framed) if isinstance(x, Complex) else framed(x), size
    ).interleaved(build)
