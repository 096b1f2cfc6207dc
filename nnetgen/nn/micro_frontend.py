"""TFLite Micro's integer front end. Its tables are worked out with the roundings of its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Activation, Array, Builder, DType, Node, Window, ops
from nnetgen.ir.micro_frontend import BAND_BITS, NOISE_BITS, WINDOW_BITS, MicroTables
from nnetgen.nn.signal import frame

_F = np.float32


@dataclass(frozen=True)
class MicroFrontend:
    """The fields are named as the arguments of TensorFlow's audio_microfrontend op."""

    sample_rate: int = 16_000
    window_size: int = 30  # in milliseconds
    window_step: int = 10
    num_channels: int = 40
    lower_band_limit: float = 125.0
    upper_band_limit: float = 7500.0
    smoothing_bits: int = 10
    even_smoothing: float = 0.025
    odd_smoothing: float = 0.06
    min_signal_remaining: float = 0.05
    enable_pcan: bool = True
    pcan_strength: float = 0.95
    pcan_offset: float = 80.0
    gain_bits: int = 21
    enable_log: bool = True
    scale_shift: int = 6
    out_scale: float = 25.6  # what the features are divided by, as floats
    # microWakeWord's fork works out the tables without doubles, which moves a few weights.
    single_precision: bool = False

    def lower(self, build: Builder, samples: Node) -> Node:
        """From (1, samples) in int16, to (1, frames, channels) in floats."""
        size, hop = (n * self.sample_rate // 1000 for n in (self.window_size, self.window_step))
        if not (16 <= size <= 1 << 14 and 1 <= hop <= size):
            raise LayerError("its window needs 16 to 16,384 samples, and a step that is no longer")
        y = build.apply(
            ops.MicroFrontend(self._tables(size)), frame(build, samples, 1, Window(size, hop))
        )
        return build.multiply(build.real(y), 1 / self.out_scale)

    @property
    def _wide(self) -> Any:
        return _F if self.single_precision else np.float64

    def _tables(self, size: int) -> MicroTables:
        shares = self.even_smoothing, self.odd_smoothing, self.min_signal_remaining
        even, odd, least = (int(_F(share) * (1 << NOISE_BITS)) for share in shares)
        angles = _F(self._wide(2 * np.pi) / size) * (np.arange(size, dtype=self._wide) + 0.5)
        window = _F(0.5 - 0.5 * np.cos(np.float64(angles)).astype(self._wide))
        fft_bits = (size - 1).bit_length()
        fraction_bits = self.smoothing_bits - (fft_bits - BAND_BITS // 2)
        tables = MicroTables(
            _fixed(window.astype(self._wide), WINDOW_BITS),
            *self._bands(1 << fft_bits),
            self.smoothing_bits,
            (even, odd),
            least,
            self._gains(fraction_bits) if self.enable_pcan else None,
            self.gain_bits,
            self.scale_shift if self.enable_log else None,
        )
        shifts = (
            self.smoothing_bits,
            self.gain_bits,
            self.scale_shift,
            fraction_bits,
            tables.snr_shift,
        )
        if not (min(*shifts, *shares) >= 0 and max(shares) <= 1 and max(shifts) < 32):
            raise LayerError("one of its shares or its numbers of bits is out of range")
        return tables

    def _bands(self, fft_size: int) -> tuple[Array, Array]:
        def mels(hertz: Any) -> Any:
            ratio = np.asarray(_F(hertz), self._wide) / self._wide(700)
            return _F(self._wide(1127) * (_log1p if self.single_precision else np.log1p)(ratio))

        low, spacing = mels(self.lower_band_limit), _F(self.sample_rate / fft_size)
        step = (mels(self.upper_band_limit) - low) / _F(self.num_channels + 1)
        peaks = low + step * np.arange(self.num_channels + 2, dtype=_F)
        bins = mels(np.arange(fft_size // 2 + 1, dtype=_F) * spacing)
        first = int(_F(1.5) + _F(self.lower_band_limit) / spacing)
        edges = np.r_[first, np.maximum(np.searchsorted(bins, peaks[1:], "right"), first)]
        if not 0 <= self.lower_band_limit < self.upper_band_limit or edges[-1] >= len(bins):
            raise LayerError("its bands must lie between 0 and half the sample rate")
        bands = np.arange(len(edges) - 1).repeat(np.diff(edges))
        falling = self._wide((peaks[bands + 1] - bins[first : edges[-1]]) / np.diff(peaks)[bands])
        return edges.astype(np.int16), _fixed(np.stack([1 - falling, falling], -1), BAND_BITS)

    def _gains(self, fraction_bits: int) -> Array:
        """Each parabola meets the gain at the start, the middle and the end of its octave."""
        starts = np.r_[0, 2.0 ** np.arange(32)]
        noise = _F(np.outer([1, 1.5, 2], starts) / 2.0**fraction_bits) + _F(self.pcan_offset)
        with np.errstate(all="ignore"):
            # NumPy's own float32 power is not correctly rounded.
            powers = _F(np.float64(noise) ** -float(_F(self.pcan_strength)))
            gains = _F(2.0**self.gain_bits) * powers
            start, middle, end = np.minimum(gains + _F(0.5), 32767).astype(int)
        slope = 4 * (middle - start) - (end - start)
        return np.stack([start, slope, end - start - slope], -1).astype(np.int16)


def _log1p(x: Array) -> Any:
    """With the roundings of log1pf in newlib and in glibc up to 2.40, on which some weights depend.

    It splits 1 + x into 2^k (1 + f), and sums a series in s = f / (2 + f).
    """
    whole = 1 + x
    mantissa, k = np.frexp(whole)
    k = (k - (mantissa < _F(0.7071067))).astype(_F)
    f = np.where(k == 0, x, whole / 2**k - 1)
    lost = np.where(k == 0, 0, (1 - (whole - x)) / whole)
    s, half_square, series = f / (2 + f), f * f / 2, _F(0)
    for term in (0.14798199, 0.15313838, 0.18183573, 0.22222199, 0.28571430, 0.4, 2 / 3):
        series = s * s * (_F(term) + series)
    ln2_high, ln2_low = _F(6.9313812256e-01), _F(9.0580006145e-06)
    return k * ln2_high - ((half_square - (s * (half_square + series) + (k * ln2_low + lost))) - f)


def _fixed(values: Array, bits: int) -> Array:
    return np.asarray(np.floor(values * _F(1 << bits) + _F(0.5)), np.int16)


def as_int8(build: Builder, features: Node) -> Node | None:
    """If these are the front end's features, the bytes that the speech example and microWakeWord
    make of them: 26 stands for the whole range."""
    while features.operands and not isinstance(features.op, ops.MicroFrontend):
        if features.layer != features.operands[0].layer:
            return None
        features = features.operands[0]
    if not features.operands:
        return None
    scaled = build.add(build.multiply(build.convert(features, DType.I32), 256), 333)
    level = build.subtract(build.divide_truncating(scaled, 666), 128)
    return build.convert(build.activate(level, Activation("clip", (-128, 127))), DType.I8)
