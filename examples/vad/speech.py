"""Utterances from espeak-ng, each with the frames that count as speech."""

import io
import subprocess
import wave
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from nnetgen.ir import Array

FRAMES_PER_SECOND = 100
# A frame is speech if it is within this many decibels of the utterance's loudest,
SPEECH_RANGE_DB = 35
# or lies in a pause of fewer frames than this.
SHORTEST_PAUSE = 20


@dataclass(frozen=True)
class Speakers:
    accents: list[str]
    variants: list[str]
    sentences: list[str]


@dataclass(frozen=True)
class Utterance:
    samples: Array
    rate: int
    labels: Array  # one for each frame


def _speakers(accents: str, variants: str, sentences: str) -> Speakers:
    return Speakers(accents.split(), variants.split(), sentences.splitlines())


_SENTENCES = Path(__file__).parents[1] / "common" / "sentences.txt"
# The two have no accent, voice or sentence in common.
_FOR_TRAINING, _HELD_OUT = _SENTENCES.read_text().split("\n\n")
TRAINING = _speakers(
    "en-gb en-us en-gb-x-rp en-gb-x-gbclan de es fi fr it nl",
    "m1 m2 m3 m4 m5 f1 f2 f3 klatt klatt2 klatt3 adam Andy Annie belinda croak david edward "
    "grandma linda max paul rob steph",
    _FOR_TRAINING,
)
HELD_OUT = _speakers(
    "en-gb-scotland en-029 en-us-nyc en-gb-x-gbcwmd",
    "m6 m7 m8 f4 f5 Alicia Andrea aunty grandpa john quincy travis",
    _HELD_OUT,
)


def speak(speakers: Speakers, random: Generator) -> Utterance:
    """Some neighbouring words of one sentence, at a random pitch and pace."""
    words = str(random.choice(speakers.sentences)).split()
    count = random.integers(1, len(words) + 1)
    text = " ".join(words[random.integers(len(words) - count + 1) :][:count])
    voice = f"{random.choice(speakers.accents)}+{random.choice(speakers.variants)}"
    manner = ["-p", str(random.integers(15, 90)), "-s", str(random.integers(110, 230))]
    command = ["espeak-ng", "--stdout", "-v", voice, *manner, text]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    with wave.open(io.BytesIO(output)) as file:
        rate = file.getframerate()
        samples = np.frombuffer(file.readframes(len(output)), np.int16) / 32768
    return Utterance(samples, rate, label(samples, rate))


def label(samples: Array, rate: int) -> Array:
    energy = np.bincount(np.arange(len(samples)) * FRAMES_PER_SECOND // rate, samples**2)
    labels: Array = energy > energy.max() * 10 ** (-SPEECH_RANGE_DB / 10)
    loud = np.flatnonzero(labels)
    for before, distance in zip(loud, np.diff(loud), strict=False):
        labels[before : before + distance] |= distance <= SHORTEST_PAUSE
    return labels
