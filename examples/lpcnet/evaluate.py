"""Scores the vocoder: `python -m examples.lpcnet.evaluate [SPEECH.wav ...]`.

Without files, it takes the sentences that training left out, in each of Flite's voices. The score
is STOI (Taal and others, 2011), from 0 to 1. It needs `keras`, pystoi and flite.
"""

import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pystoi import stoi
from scipy.signal import lfilter, lfiltic

from examples.lpcnet import corpus, make_model, train
from examples.lpcnet.corpus import FEATURES, FRAME, HERE, PRE_EMPHASIS, RATE
from nnetgen.ir import Array

SEEDS = 5
# Takes a WAV file and a seed, and gives samples.
Vocoder = Callable[[Path, int], Array]


def built(folder: Path, model: Path, precision: str) -> Vocoder:
    settings = f"BUILD={folder}", f"MODEL={model}", f"PRECISION={precision}"
    subprocess.run(["make", "--silent", *settings], cwd=HERE, check=True, stdout=subprocess.PIPE)
    return partial(resynthesised, folder)


def resynthesised(folder: Path, speech: Path, seed: int) -> Array:
    subprocess.check_output([folder / "vocoder", speech, folder / "out.wav", str(seed)])
    return corpus.read_wav(folder / "out.wav")


def noise_excited(speech: Path, seed: int) -> Array:
    """The same predictors with no network: white noise, at the level of each frame's residual."""
    original, random = corpus.read_wav(speech), np.random.default_rng(seed)
    frames, emphasised = corpus.analysed(np.pad(original, (0, 2 * FRAME)))
    out = np.zeros((len(frames) + 1, FRAME))
    for index in range(1, len(frames)):
        inverse = np.r_[1, frames[index, FEATURES:]]
        level = lfilter(inverse, 1, emphasised[index - 1 : index + 1].ravel())[FRAME:].std()
        past = lfiltic([1], inverse, out[index - 1, ::-1])
        out[index], _ = lfilter([1], inverse, random.normal(0, level, FRAME), zi=past)
    samples: Array = lfilter([1], [1, -PRE_EMPHASIS], out.ravel())
    return samples[FRAME // 2 :][: len(original)]


def scores(vocoder: Vocoder, files: Sequence[Path]) -> list[float]:
    """The mean over the files, for each seed."""
    return [
        float(np.mean([stoi(corpus.read_wav(x), vocoder(x, seed), RATE) for x in files]))
        for seed in range(SEEDS)
    ]


def main(folder: Path, files: list[Path]) -> None:
    for voice in [] if files else corpus.VOICES:
        files.append(folder / f"{voice}.wav")
        corpus.speak(" ".join(corpus.HELD_OUT), voice, files[-1])
    make_model.save(train.DESIGN, folder / "seeded.h5")
    vocoders = {
        "Trained, float32": built(folder / "float32", HERE / "lpcnet.h5", "float32"),
        "Trained, int8": built(folder / "int8", HERE / "lpcnet.h5", "int8"),
        "Untrained weights": built(folder / "seeded", folder / "seeded.h5", "float32"),
        "Noise-excited LPC": noise_excited,
    }
    for name, vocoder in vocoders.items():
        found = scores(vocoder, files)
        print(f"{name}: {np.mean(found):.3f} ({min(found):.3f} to {max(found):.3f})")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(temporary), [Path(name) for name in sys.argv[1:]])
