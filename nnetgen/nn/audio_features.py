"""The windows, filter banks and scalings from which audio features are made."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from nnetgen.ir import Array, Builder, Node, ops
from nnetgen.ir.builder import as_float32

# Each is a sum of cosines, with these weights.
WINDOWS = {
    "hann": (0.5, -0.5),
    "hamming": (0.54, -0.46),
    "blackman": (0.42, -0.5, 0.08),
    "rectangular": (1.0,),
}
MelScale = Literal["htk", "slaney"]


def cosine_window(name: str, length: int, periodic: bool = True) -> Array:
    angles = 2 * np.pi * np.arange(length) / max(length - (not periodic), 1)
    terms = [weight * np.cos(k * angles) for k, weight in enumerate(WINDOWS[name])]
    return as_float32(np.sum(terms, 0) if length > 1 else np.ones(1))


def tensorflow_window(name: str, length: int) -> Array:
    """tf.signal makes only windows of even length periodic."""
    return cosine_window(name, length, periodic=length % 2 == 0)


_SLANEY_STEP = math.log(6.4) / 27
# From hertz to mels, and back. Slaney's scale is linear up to 1 kHz.
_SCALES: dict[MelScale, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "htk": (lambda f: 1127 * np.log1p(f / 700), lambda m: 700 * np.expm1(m / 1127)),
    "slaney": (
        lambda f: np.minimum(f, 1000) * 0.015 + np.log(np.maximum(f / 1000, 1)) / _SLANEY_STEP,
        lambda m: np.minimum(m, 15) / 0.015 * np.exp(np.maximum(m - 15, 0) * _SLANEY_STEP),
    ),
}


def mel_weights(
    frequencies: Array,
    bands: int,
    limits: tuple[float, float],
    scale: MelScale = "htk",
    linear_in_mels: bool = True,
    equal_areas: bool = False,
) -> Array:
    """(frequencies, bands): triangles, whose sides are straight in mels or else in hertz."""
    to_mels, to_hertz = _SCALES[scale]
    low, high = to_mels(np.array(limits, float))
    peaks = np.linspace(low, high, bands + 2)
    x, at = (to_mels(frequencies), peaks) if linear_in_mels else (frequencies, to_hertz(peaks))
    rising, falling = (
        (x[:, None] - at[:-2]) / np.diff(at)[:-1],
        (at[2:] - x[:, None]) / np.diff(at)[1:],
    )
    weights: Array = np.maximum(np.minimum(rising, falling), 0)
    return weights * 2 / (to_hertz(peaks[2:]) - to_hertz(peaks[:-2])) if equal_areas else weights


def dct_weights(inputs: int, outputs: int, orthonormal: bool = True) -> Array:
    """Of type II. Otherwise it is HTK's, whose first output is larger by the root of 2."""
    weights: Array = np.cos(np.pi / inputs * np.outer(np.arange(inputs) + 0.5, np.arange(outputs)))
    weights[:, 0] *= math.sqrt(0.5) if orthonormal else 1
    return weights * math.sqrt(2 / inputs)


def filter_bank(build: Builder, x: Node, weights: Array) -> Node:
    return build.apply(ops.FilterBank(as_float32(weights)), x)


def decibels(
    build: Builder, x: Node, floor: float, reference: float = 1, span: float | None = None
) -> Node:
    """Of a power. With a `span`, nothing lies further than that below the loudest of all values."""
    y = build.multiply(build.activate(build.binary("maximum", x, floor), "log"), 10 / math.log(10))
    if reference != 1:
        y = build.subtract(y, 10 * math.log10(max(abs(reference), floor)))
    if span is None:
        return y
    loudest = build.reduce(y, "max", range(y.rank), keepdims=True)
    return build.binary("maximum", y, build.subtract(loudest, span))
