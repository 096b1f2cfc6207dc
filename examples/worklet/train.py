"""Trains overdrive.keras, a small WaveNet, to copy a simple pedal. It needs Keras."""

from pathlib import Path

import keras
import numpy as np

RATE, LENGTH, CHANNELS = 48_000, 2048, 4


def plucks(random: np.random.Generator, count: int) -> np.ndarray:
    """Clips of two decaying notes each, from very quiet to full scale."""
    time, harmonics = np.arange(LENGTH) / RATE, np.arange(1, 9)[:, None]
    pitches = 80 * 2 ** random.uniform(0, 3.5, (count, 2, 1, 1))
    phases = random.uniform(0, 2 * np.pi, (count, 2, 8, 1))
    partials = np.sin(2 * np.pi * pitches * harmonics * time + phases) / harmonics**1.5
    levels = 0.4 * 10 ** random.uniform(-2, 0, (count, 1))
    return levels * (partials * np.exp(-5 * harmonics * time)).sum((1, 2))


def low_pass(clips: np.ndarray, hertz: float) -> np.ndarray:
    pole = np.exp(-2 * np.pi * hertz / RATE)
    return np.stack([np.convolve(x, (1 - pole) * pole ** np.arange(200))[:LENGTH] for x in clips])


def pedal(x: np.ndarray) -> np.ndarray:
    """Cuts the bass, clips softly, and cuts the treble."""
    return 0.3 * low_pass(np.tanh(20 * (x - low_pass(x, 500))), 3500)


def wavenet() -> keras.Model:
    dry = keras.Input((None, 1), name="dry")
    x, skips = keras.layers.Dense(CHANNELS)(4 * dry), []
    for dilation in (1, 2, 4, 8, 16, 1, 2, 4):
        conv = keras.layers.Conv1D(CHANNELS, 3, padding="causal", dilation_rate=dilation)
        skips.append(keras.ops.tanh(conv(x)))
        x = x + keras.layers.Dense(CHANNELS)(skips[-1])
    return keras.Model(dry, keras.layers.Dense(1, name="wet")(keras.layers.Add()(skips)))


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    clips, model = plucks(np.random.default_rng(0), 320), wavenet()
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.02, 1920)), "mse")
    wet = pedal(clips)
    model.fit(clips[..., None], wet[..., None], 8, 60, verbose=0, validation_split=0.2)
    error = model.predict(clips[256:, :, None], verbose=0)[..., 0] - wet[256:]
    print(f"Error over signal, on clips held out: {np.sum(error**2) / np.sum(wet[256:] ** 2):.4f}")
    keras.Model(model.input, model.output).save(Path(__file__).with_name("overdrive.keras"))
