"""Scores the segments that built programs print, on voices and sentences that training lacks."""

import argparse
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import noises
import numpy as np
import speech
from mixing import Clip, as_wav, mix

from nnetgen.ir import Array

SECONDS = 10
SNRS_DB = (20, 10, 0)
KINDS = {"new kinds": noises.HELD_OUT, "trained kinds": noises.TRAINING}


def conditions(count: int) -> Iterator[tuple[str, list[Clip]]]:
    random = np.random.default_rng(1)
    utterances = [speech.speak(speech.HELD_OUT, random) for _ in range(3 * count)]
    for name, kinds in KINDS.items():
        for snr_db in SNRS_DB:
            each = (kinds[index % len(kinds)] for index in range(count))
            yield (
                f"{name}, {snr_db} dB",
                [mix(utterances, x, snr_db, SECONDS, random) for x in each],
            )


def detect(program: Path, clip: Clip) -> Array:
    """Whether each frame lies in a segment that the program prints."""
    command = [program.absolute(), "-"]
    output = subprocess.run(command, input=as_wav(clip.samples), stdout=subprocess.PIPE, check=True)
    found = np.zeros_like(clip.labels)
    for line in output.stdout.splitlines():
        start, end = (round(float(time) * speech.FRAMES_PER_SECOND) for time in line.split())
        found[start:end] = True
    return found


def best_threshold(clip: Clip) -> float:
    """A baseline: the accuracy of the energy threshold that suits this very clip best."""
    energy = (clip.samples.reshape(len(clip.labels), -1) ** 2.0).sum(1)
    return float(((energy > energy[:, None]) == clip.labels).mean(1).max())


def scores(program: Path, clips: Sequence[Clip]) -> tuple[float, float, float]:
    """The shares of all frames that are right, of speech that is missed, and of the rest that is
    taken for speech."""
    labels = np.concatenate([clip.labels for clip in clips])
    wrong = np.concatenate([detect(program, clip) for clip in clips]) != labels
    return 1 - wrong.mean(), wrong[labels].mean(), wrong[~labels].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=Path)
    parser.add_argument("--clips", type=int, default=60, help="for each condition")
    arguments = parser.parse_args()
    for condition, clips in conditions(arguments.clips):
        spoken = np.mean([clip.labels for clip in clips])
        baseline = np.mean([best_threshold(clip) for clip in clips])
        print(f"{condition}: {spoken:.0%} is speech, and a threshold gets {baseline:.1%} right")
        for program in arguments.programs:
            right, missed, false = scores(program, clips)
            print(f"  {program}: {right:.1%} right, {missed:.1%} missed, {false:.1%} false alarms")


if __name__ == "__main__":
    main()
