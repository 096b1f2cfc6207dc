"""Clips of speech in a room with noise, and their labels."""

import io
import wave
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from noises import Noise, colour, convolve, hiss
from numpy.random import Generator
from speech import FRAMES_PER_SECOND, Utterance

from nnetgen.ir import Array

RATE = 16_000


@dataclass(frozen=True)
class Clip:
    samples: Array  # in 16 bits
    labels: Array


def as_wav(samples: Array) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        writer.writeframes(samples.tobytes())
    return file.getvalue()


def mix(
    utterances: Sequence[Utterance], noise: Noise, snr_db: float, seconds: int, random: Generator
) -> Clip:
    """`snr_db` compares the speech, while it lasts, with the noise over the whole clip."""
    t = np.arange(seconds * RATE) / RATE
    voice, labels = _take_turns(utterances, seconds, random)
    if labels.any():
        voice = _in_a_room(voice, t, random)
        voice /= _rms(voice) / np.sqrt(labels.mean())
    quiet = hiss(t, random)
    floor = quiet / _rms(quiet) * _gain(random.uniform(-70, -10))
    loud = noise(t, random)
    background = loud / _rms(loud) + floor
    mixture = voice + background / _rms(background) * _gain(-snr_db)
    samples = (mixture * _gain(random.uniform(-45, -15))).clip(-1, 1)
    return Clip(np.rint(samples * 32767).astype(np.int16), labels)


def _take_turns(
    utterances: Sequence[Utterance], seconds: int, random: Generator
) -> tuple[Array, Array]:
    hop, frames = RATE // FRAMES_PER_SECOND, seconds * FRAMES_PER_SECOND
    voice, labels = np.zeros(frames * hop), np.zeros(frames, bool)
    start = max(0, int(random.integers(-30, 250)))
    while utterances and start < frames:
        utterance = utterances[random.integers(len(utterances))]
        count = len(utterance.labels)
        # Dropping the top of the spectrum resamples.
        spectrum = np.fft.rfft(utterance.samples, count * utterance.rate // FRAMES_PER_SECOND)
        samples = np.fft.irfft(spectrum, count * hop) * _gain(random.uniform(-4, 4))
        voice[start * hop :][: count * hop] = samples[: (frames - start) * hop]
        labels[start:][:count] = utterance.labels[: frames - start]
        start += count + int(random.integers(10, 250))
    return voice, labels


def _in_a_room(voice: Array, t: Array, random: Generator) -> Array:
    """Reverberation, and the colour of a microphone."""
    response = random.normal(size=len(t)) * _gain(-60 * t / random.uniform(0.05, 0.5))
    response *= random.uniform(0, 1) ** 2 / np.linalg.norm(response)
    response[0] = 1
    return colour(convolve(voice, response), t, random, random.uniform(-3, 3), 6)


def _rms(x: Array) -> float:
    return float(np.sqrt(np.mean(x**2))) or 1.0


def _gain(decibels: Array | float) -> Array:
    return np.power(10, decibels / 20)
