"""Trains vad.keras, and writes calibration.wav beside it.

It needs espeak-ng, a C compiler and the `keras` extra.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import keras
import noises
import numpy as np
import speech
from mixing import Clip, as_wav, mix

import nnetgen
from nnetgen.ir import Array

HERE = Path(__file__).resolve().parent
BANDS = 16
SECONDS = 5
BATCH = 32
CALIBRATION_CLIPS, CALIBRATION_SECONDS = 5, 2


def clips(count: int, seconds: int) -> Iterator[Clip]:
    """One in eight has no speech, and one in ten almost no noise."""
    random = np.random.default_rng(0)
    utterances = [speech.speak(speech.TRAINING, random) for _ in range(count // 3 + 1)]
    for index in range(count):
        noise = noises.TRAINING[random.integers(len(noises.TRAINING))]
        snr_db = random.uniform(-5, 30) if index % 10 else random.uniform(30, 90)
        yield mix(utterances if index % 8 else [], noise, snr_db, seconds, random)


def examples(count: int) -> tuple[Array, Array]:
    """The front end's own C makes the features, so training sees just what the program will."""
    front_end = nnetgen.compile(HERE / "features.json")
    levels, labels = [], []
    for clip in clips(count, SECONDS):
        levels.append(front_end.run([clip.samples[None]])[0][0])
        labels.append(clip.labels[1:-1, None])  # a window spans three frames
    return np.array(levels), np.array(labels, np.float32)


def network() -> keras.Model:
    levels = keras.Input((None, BANDS), name="levels")
    x = keras.layers.Conv1D(32, 9, padding="same", activation="relu", name="conv")(levels)
    x = keras.layers.GRU(48, return_sequences=True, name="gru")(x)
    return keras.Model(levels, keras.layers.Dense(1, "sigmoid", name="speech")(x), name="vad")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, default=HERE / "vad.keras")
    parser.add_argument("--batches", type=int, default=100, help=f"of {BATCH} clips each")
    parser.add_argument("--epochs", type=int, default=20)
    arguments = parser.parse_args()

    keras.utils.set_random_seed(0)
    model = network()
    rate = keras.optimizers.schedules.CosineDecay(1e-2, arguments.batches * arguments.epochs)
    optimizer = keras.optimizers.Adam(rate, global_clipnorm=1)
    model.compile(optimizer, "binary_crossentropy", metrics=["binary_accuracy"], jit_compile=True)
    model.fit(*examples(arguments.batches * BATCH), BATCH, arguments.epochs, verbose=2)
    # A copy has no optimiser, whose state would triple the file.
    trained = network()
    trained.set_weights(model.get_weights())
    trained.save(arguments.path)
    typical = np.concatenate([x.samples for x in clips(CALIBRATION_CLIPS, CALIBRATION_SECONDS)])
    arguments.path.with_name("calibration.wav").write_bytes(as_wav(typical))


if __name__ == "__main__":
    main()
