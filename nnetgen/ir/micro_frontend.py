"""The arithmetic of TFLite Micro's audio front end, bit for bit.

Its FFT is KISS FFT's in 16 bits, which rounds every product and scales down at every stage. So the
order of the stages is part of the result.
"""

import math
from dataclasses import dataclass

import numpy as np

from nnetgen.ir.shapes import Array

WINDOW_BITS, BAND_BITS, NOISE_BITS, SNR_BITS = 12, 12, 14, 12
_WORD = (1 << 32) - 1
_POINTS = np.arange(130) / 128
# What log2(1 + x) has over x, in 16 fractional bits.
LOG_TABLE = np.rint(65536 * np.maximum(np.log2(1 + _POINTS) - _POINTS, 0)).astype(np.uint16)


@dataclass(frozen=True, eq=False)
class MicroTables:
    window: Array
    # Channel c rises over the bins from edges[c], and falls over those from edges[c + 1].
    edges: Array
    slopes: Array  # each bin's rising and falling weight, from edges[0] on
    smoothing_bits: int
    smoothing: tuple[int, int]  # of the noise, in even and in odd channels
    least_share: int  # of the signal, that is left however loud the noise
    gains: Array | None  # for each bit length of the noise, a parabola's three coefficients
    gain_bits: int
    log_shift: int | None  # None where no logarithm is taken

    @property
    def channels(self) -> int:
        return len(self.edges) - 2

    @property
    def fft_size(self) -> int:
        return 1 << (len(self.window) - 1).bit_length()

    @property
    def correction_bits(self) -> int:
        """What the FFT has scaled down, less what the filter bank has scaled up."""
        return self.fft_size.bit_length() - 1 - BAND_BITS // 2

    @property
    def snr_shift(self) -> int:
        return self.gain_bits - self.correction_bits - SNR_BITS

    @property
    def twiddles(self) -> Array:
        """(cosine, sine): those of the complex FFT, then those that make it a real one."""
        half = self.fft_size // 2
        turns = np.r_[np.arange(half) / half, (np.arange(1, half // 2 + 1) / half + 0.5) / 2]
        pairs = np.stack([np.cos(-2 * np.pi * turns), np.sin(-2 * np.pi * turns)], -1)
        return np.asarray(np.floor(0.5 + 32767 * pairs), np.int16)


def _short(x: Array) -> Array:
    return x.astype(np.int16).astype(np.int64)


def _rounded(x: Array) -> Array:
    return _short((x + (1 << 14)) >> 15)


def _times(a: Array, b: Array) -> Array:
    (ar, ai), (br, bi) = np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0)
    return _rounded(np.stack([ar * br - ai * bi, ar * bi + ai * br], -1))


def _complex_fft(x: Array, twiddles: Array) -> Array:
    """Of (frames, points, 2), by decimation in time."""
    if (size := x.shape[1]) == 1:
        return x
    radix = 4 if size % 4 == 0 else 2
    places = np.arange(size // radix) * (len(twiddles) // size)
    a, *others = (
        _rounded(_complex_fft(x[:, r::radix], twiddles) * (32767 // radix)) for r in range(radix)
    )
    turned = [_times(y, twiddles[places * r]) for r, y in enumerate(others, 1)]
    if radix == 2:
        return _short(np.concatenate([a + turned[0], a - turned[0]], 1))
    b, c, d = turned
    quarter = (b - d)[..., ::-1] * [1, -1]
    return _short(
        np.concatenate([a + c + b + d, a - c + quarter, a + c - b - d, a - c - quarter], 1)
    )


def _energies(tables: MicroTables, samples: Array) -> Array:
    """Of each bin below the last. The first is never used."""
    half, twiddles = tables.fft_size // 2, tables.twiddles.astype(np.int64)
    z = _complex_fft(samples.reshape(-1, half, 2), twiddles[:half])
    low, high = z[:, 1 : half // 2 + 1], _short(z[:, : half // 2 - 1 : -1] * [1, -1])
    low, high = _rounded(low * 16383), _rounded(high * 16383)
    even, odd = _short(low + high), _times(_short(low - high), twiddles[half:])
    bins = np.zeros_like(z)
    bins[:, 1 : half // 2 + 1] = (even + odd) >> 1
    bins[:, : half // 2 - 1 : -1] = ((even - odd) * [1, -1]) >> 1
    return np.asarray((_short(bins) ** 2).sum(-1), np.int32).astype(np.int64)


def _root(number: int) -> int:
    """To the nearest, but within half as many bits as the number's word."""
    number %= 1 << 64
    root = math.isqrt(number)
    return min(root + (number - root * root > root), _WORD if number > _WORD else 0xFFFF)


def _bit_lengths(x: Array) -> Array:
    return np.asarray(np.frexp(x)[1], np.int64)


def _gain(gains: Array, noise: Array) -> Array:
    length = _bit_lengths(noise)
    part = (noise << 11 >> length) & 0x3FF
    start, slope, bend = np.moveaxis(gains[length].astype(np.int64), -1, 0)
    return _short(start + (((((bend * part) >> 5) + (slope << 5)) * part + (1 << 14)) >> 15))


def _log(x: Array, shift: int) -> Array:
    whole, table = _bit_lengths(np.maximum(x, 1)) - 1, LOG_TABLE.astype(np.int64)
    part = (x << 16 >> whole) & 0xFFFF
    low, high = table[part >> 9], table[(part >> 9) + 1]
    log2 = (whole << 16) + part + low + (((high - low) * (part & 511)) >> 16)
    scaled = ((((log2 * 45426 + 32768) >> 16 << shift) + 32768) & _WORD) >> 16
    return np.where(x > 1, scaled, 0)


def features(tables: MicroTables, frames: Array) -> Array:
    """Of (frames, size), from a fresh estimate of the noise."""
    windowed = _short((frames.astype(np.int64) * tables.window) >> WINDOW_BITS)
    shifts = 15 - _bit_lengths(np.abs(windowed.astype(np.int16)).max(1, keepdims=True, initial=0))
    padding = (0, 0), (0, tables.fft_size - len(tables.window))
    energies = _energies(tables, np.pad(_short(windowed << shifts), padding))
    weights = np.zeros((energies.shape[1], tables.channels + 2), np.int64)
    bins = np.arange(tables.edges[0], tables.edges[-1])
    bands = np.searchsorted(tables.edges, bins, "right")
    weights[bins, bands], weights[bins, bands - 1] = tables.slopes.T
    x = (
        np.frompyfunc(_root, 1, 1)((energies @ weights[:, 1:-1]).astype(object)).astype(int)
        >> shifts
    )

    scaled, noise = (
        (x << tables.smoothing_bits) & _WORD,
        np.zeros((len(x) + 1, x.shape[1]), np.int64),
    )
    share = np.resize(tables.smoothing, tables.channels)
    for step, row in enumerate(scaled):
        noise[step + 1] = (row * share + noise[step] * ((1 << NOISE_BITS) - share)) >> NOISE_BITS
    rest = np.maximum(scaled - noise[1:], 0) >> tables.smoothing_bits
    x = np.maximum(rest, (x * tables.least_share) >> NOISE_BITS)
    if tables.gains is not None:
        snr = ((x * _gain(tables.gains, noise[1:])) >> tables.snr_shift) & _WORD
        x = np.where(snr < 2 << SNR_BITS, (snr * snr) >> 20, (snr >> 6) - 64)
    if tables.log_shift is not None:
        x = _log((x << 16 >> (16 - tables.correction_bits)) & _WORD, tables.log_shift)
    return np.asarray(np.minimum(x, 0xFFFF), np.uint16)
