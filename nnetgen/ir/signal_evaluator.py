"""What the signal ops mean, in NumPy."""

import numpy as np

from nnetgen.ir import ops
from nnetgen.ir.shapes import Array


def frame(op: ops.Frame, x: Array) -> Array:
    window, x = op.window, np.moveaxis(x, op.axis, 0)
    starts = np.arange(window.positions(len(x))) * window.stride - min(window.before, 0)
    widths = [(max(window.before, 0), max(window.after, 0))] + [(0, 0)] * (x.ndim - 1)
    if op.padding == "constant":
        x = np.pad(x, widths, constant_values=op.value)
    else:
        x = np.pad(x, widths, op.padding)
    frames: Array = x[starts[:, None] + np.arange(window.size) * window.dilation]
    return np.moveaxis(frames, (0, 1), (op.axis, op.axis + 1))


def overlap_add(op: ops.OverlapAdd, x: Array) -> Array:
    *outer, frames, size = x.shape
    total = np.zeros((*outer, frames * op.hop + size - op.hop))
    for index in range(frames):
        total[..., index * op.hop : index * op.hop + size] += x[..., index, :]
    return total[..., op.before : total.shape[-1] - op.after]


def transform(op: ops.Fourier, x: Array) -> Array:
    z = x.astype(float) if op.kind == "rfft" else x[..., 0, :] + np.complex128(1j) * x[..., 1, :]
    y: Array = getattr(np.fft, op.kind)(z, op.size)
    return y if op.kind == "irfft" else np.stack([y.real, y.imag], -2)
