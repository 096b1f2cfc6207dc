"""Fourier transforms, filter banks, and TFLite Micro's front end."""

import numpy as np

from nnetgen.ir import Array, DType, Node, ops
from nnetgen.ir.micro_frontend import LOG_TABLE
from nnetgen.plan import kernels
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import View
from nnetgen.plan.program import Count, Pointer, Variable
from nnetgen.quant.sparsity import PANEL

_LARGEST_BUTTERFLY = 5


def _table(lowering: Lowering, role: str, values: Array) -> Pointer:
    """One that follows from sizes alone, so that all layers can share it."""
    return lowering.weights.array("fft", role, values, is_learned=False)


def _roots(lowering: Lowering, values: Array) -> Pointer:
    """Each row's real parts, and then its imaginary ones."""
    return _table(lowering, "twiddles", np.stack([values.real, values.imag], -2).astype(np.float32))


def _radices(size: int) -> list[int]:
    """Fours come first, so that every later pass has whole vectors side by side."""
    found = []
    for radix in (4, *range(2, size + 1)):
        while size % radix == 0:
            found.append(radix)
            size //= radix
    return found


def _passes(
    lowering: Lowering, real: Pointer, imag: Pointer, step: int, size: int, work: list[Pointer]
) -> Pointer:
    """A complex FFT. Its passes write to `work` in turns, and this gives the last one's result."""
    done = 1
    for index, radix in enumerate(_radices(size)):
        out, left = work[index % 2], size // done // radix
        turns = np.outer(np.arange(1, radix), np.arange(left)) / (radix * left)
        twiddles = _roots(lowering, np.exp(-2j * np.pi * turns)) if left > 1 else None
        arguments = radix, out, real, imag, step, twiddles, left, done
        if radix <= _LARGEST_BUTTERFLY:
            lowering.call(kernels.FFT_PASS, *arguments)
        else:
            roots = _roots(lowering, np.exp(-2j * np.pi * np.arange(radix) / radix))
            lowering.call(kernels.DFT_PASS, *arguments, roots)
        real, imag, step, done = out, out + size, 1, done * radix
    return real


def fourier(lowering: Lowering, node: Node, op: ops.Fourier, views: list[View]) -> None:
    source, out, half = lowering.with_rows(views[0]), lowering.result(node), op.size // 2
    points = op.size if op.kind == "fft" else half
    # The inverse needs the second for its input, even if it has one pass.
    work = [lowering.buffer("work", 2 * points) for _ in range(2)]
    unit = np.exp(-2j * np.pi * np.arange(1, half // 2 + 1) / op.size)
    with lowering.over(
        [out, source], range(min(node.rank, len(source.shape)) - 1 - (op.kind == "fft"))
    ) as (to, x):
        if op.kind == "rfft":
            z = _passes(lowering, x, x + 1, 2, half, work)
            twiddles = _roots(lowering, -0.5j * unit)
            lowering.call(kernels.RFFT_FINISH, to, to + out.strides[-2], z, twiddles, half)
        elif op.kind == "irfft":
            twiddles = _roots(lowering, 0.5j * unit.conj() / half)
            lowering.call(kernels.IRFFT_START, work[1], x, x + source.strides[-2], twiddles, half)
            z = _passes(lowering, work[1], work[1] + half, 1, half, work)
            lowering.call(kernels.IRFFT_FINISH, to, z, half)
        else:
            z = _passes(lowering, x, x + source.strides[-2], 1, points, work)
            lowering.copy(View(to, (2, points), out.strides[-2:]), View.packed(z, (2, points)))


def filter_bank(lowering: Lowering, node: Node, op: ops.FilterBank, views: list[View]) -> None:
    inputs, bands = len(op.weights), []
    for band in op.bands:
        # In whole vectors of four, where the inputs allow it.
        length = min(len(band) + -len(band) % 4, inputs)
        bands.append((min(band.start, inputs - length), length))
    rows = [column[first:][:n] for column, (first, n) in zip(op.weights.T, bands, strict=True)]
    weights = lowering.weights.array(
        node.layer, "weights", np.pad(np.concatenate(rows), (0, PANEL))
    )
    places = lowering.weights.array(node.layer, "bands", np.array(bands, np.int32))
    operands = [lowering.result(node), lowering.with_rows(views[0])]
    with lowering.over(operands, range(node.rank - 1)) as (to, x):
        lowering.call(kernels.FILTER_BANK, to, x, weights, places, len(bands))


def micro_frontend(
    lowering: Lowering, node: Node, op: ops.MicroFrontend, views: list[View]
) -> None:
    tables, n = op.tables, op.tables.channels
    window, edges, slopes, gains, logs = (
        lowering.weights.optional(node.layer, role, values)
        for role, values in (
            ("window", tables.window),
            ("edges", tables.edges),
            ("slopes", tables.slopes),
            ("gains", tables.gains),
            ("logs", None if tables.log_shift is None else LOG_TABLE),
        )
    )
    twiddles, shift = _table(lowering, "twiddles", tables.twiddles), Variable("shift")
    work = lowering.buffer("spectrum", tables.fft_size, dtype=DType.I16)
    levels = lowering.buffer("levels", n, dtype=DType.U32)
    noise = lowering.buffer("noise", n, node.across_steps, DType.U32)
    if not node.across_steps:
        lowering.fill(View.packed(noise, (n,)), 0)
    with lowering.over([lowering.result(node), lowering.with_rows(views[0])], [1]) as (to, x):
        sizes = len(tables.window), tables.fft_size
        lowering.call(kernels.MICRO_SPECTRUM, work, x, window, twiddles, *sizes, result=shift)
        lowering.call(kernels.MICRO_BANDS, levels, work, edges, slopes, n, Count(1, shift))
        smoothing = tables.smoothing_bits, *tables.smoothing, tables.least_share
        lowering.call(kernels.MICRO_GAIN, levels, noise, n, *smoothing, gains, tables.snr_shift)
        lowering.call(
            kernels.MICRO_LOG, to, levels, n, logs, tables.correction_bits, tables.log_shift or 0
        )
