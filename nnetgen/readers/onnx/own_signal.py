"""The signal functions of nnetgen's own domain, which exporters write in place of their own.

Where PyTorch has complex values, they are pairs on an axis before the last.
"""

from collections.abc import Callable

from nnetgen.ir import Builder, Node, Window, ops
from nnetgen.nn import signal
from nnetgen.nn.complex_numbers import Complex

PADDINGS: tuple[ops.Padding, ...] = ("constant", "reflect", "edge")


def _frame(
    build: Builder,
    x: Node,
    *,
    axis: int,
    size: int,
    hop: int,
    before: int = 0,
    after: int = 0,
    padding: int = 0,
    value: float = 0.0,
) -> Node:
    return signal.frame(
        build, x, axis, Window(size, hop, 1, before, after), PADDINGS[padding], value
    )


def _fft(build: Builder, z: Node, *, size: int, inverse: int) -> Node:
    return signal.fft(build, Complex.along(build, z, -2), size, bool(inverse)).planar(build)


FUNCTIONS: dict[str, Callable[..., Node]] = {
    "frame": _frame,
    "overlap_add": signal.overlap_add,
    "weighted_overlap_add": signal.weighted_overlap_add,
    "rfft": lambda build, x, size: signal.rfft(build, x, size).planar(build),
    "irfft": lambda build, z, size: signal.irfft(build, Complex.along(build, z, -2), size),
    "fft": _fft,
}
