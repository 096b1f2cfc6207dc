"""Makes the seeded models, and records what Keras gives: `python -m bench.models NAME...`"""

import sys
from dataclasses import replace
from functools import partial
from typing import Any

import keras
import numpy as np
import tf_keras
from keras import layers

from bench.cases import BLOCK, FFT, LPCNET, model_path, reference_path
from examples.lpcnet import make_model

STEPS = 4 * BLOCK
EXAMPLES = 32
LPCNET_FRAMES = 4


def recurrent(kind: Any, units: int) -> Any:
    return kind(units, return_sequences=True)


def amp_lstm() -> list[Any]:
    return [keras.Input((None, 1)), recurrent(layers.LSTM, 32), layers.Dense(1)]


def denoise_gru() -> list[Any]:
    grus = [recurrent(layers.GRU, 96) for _ in range(2)]
    return [keras.Input((None, 42)), layers.Dense(24, "tanh"), *grus, layers.Dense(22, "sigmoid")]


def big_gru() -> list[Any]:
    return [keras.Input((None, 128)), recurrent(layers.GRU, 384), layers.Dense(128)]


def tcn() -> list[Any]:
    convolutions = [
        layers.Conv1D(32, 3, padding="causal", dilation_rate=2**level, activation="tanh")
        for level in range(6)
    ]
    return [keras.Input((None, 16)), *convolutions, layers.Dense(1)]


def mlp() -> list[Any]:
    """MLPerf Tiny's anomaly detector."""
    encoder, decoder = ([layers.Dense(128, "relu") for _ in range(4)] for _ in range(2))
    return [keras.Input((640,)), *encoder, layers.Dense(8), *decoder, layers.Dense(640)]


def dscnn() -> list[Any]:
    """MLPerf Tiny's keyword spotter."""
    convolutions = [layers.Conv2D(64, (10, 4), strides=2, padding="same")]
    for _ in range(4):
        convolutions += [layers.DepthwiseConv2D(3, padding="same"), layers.Conv2D(64, 1)]
    stack = [keras.Input((49, 10, 1))]
    for convolution in convolutions:
        stack += [convolution, layers.BatchNormalization(), layers.Activation("relu")]
    return [*stack, layers.AveragePooling2D((25, 5)), layers.Flatten(), layers.Dense(12, "softmax")]


def _residual_layers(x: Any, dry: Any, shapes: list[tuple[int, int]], activation: Any) -> Any:
    """The last residual, and the sum of the skips. `shapes` are kernel sizes and dilations."""
    channels, skips = x.shape[-1], []
    for size, dilation in shapes:
        z = layers.Conv1D(channels, size, padding="causal", dilation_rate=dilation)(x)
        skips.append(activation()(z + layers.Dense(channels, use_bias=False)(dry)))
        x = x + layers.Dense(channels)(skips[-1])
    return x, sum(skips[1:], skips[0])


def nam_standard(dry: Any) -> Any:
    """Neural Amp Modeler's standard WaveNet."""
    shapes, tanh = [(3, 2**level) for level in range(10)], partial(layers.Activation, "tanh")
    x, first = _residual_layers(layers.Dense(16, use_bias=False)(dry), dry, shapes, tanh)
    _, second = _residual_layers(layers.Dense(8, use_bias=False)(x), dry, shapes, tanh)
    return layers.Dense(1)(layers.Dense(8, use_bias=False)(first) + second)


def nam_a2(dry: Any, channels: int = 8) -> Any:
    """Its A2 architecture."""
    stack = [(6, dilation) for dilation in (1, 3, 7, 17, 41, 101, 239)]
    shapes, leaky = [*stack, *stack, (15, 1), (15, 13), *stack], partial(layers.LeakyReLU, 0.01)
    _, skips = _residual_layers(layers.Dense(channels, use_bias=False)(dry), dry, shapes, leaky)
    return layers.Conv1D(1, 16, padding="causal")(skips)


WAVENETS = {
    "nam_standard": nam_standard,
    "nam_a2": nam_a2,
    "nam_a2_lite": partial(nam_a2, channels=3),
}
STACKS = {stack.__name__: stack for stack in (amp_lstm, denoise_gru, big_gru, tcn, mlp, dscnn)}


def seeded(name: str, random: np.random.Generator) -> Any:
    keras.utils.set_random_seed(0)
    if name == FFT:
        frame = keras.Input((512,))
        return keras.Model(frame, keras.ops.stack(keras.ops.rfft(frame), -1), name=name)
    if name in WAVENETS:
        dry = keras.Input((None, 1))
        return randomized(keras.Model(dry, WAVENETS[name](dry), name=name), random, 0.3)
    model = keras.Sequential(STACKS[name](), name=name)
    return randomized(model, random, 2 if name in ("mlp", "dscnn") else 1)


def randomized(model: Any, random: np.random.Generator, gain: float) -> Any:
    """Kernels keep the signal's size from layer to layer, so that every layer shows in a check.
    ReLU halves the power, and so needs a gain of 2."""
    for layer in model.layers:
        for weight in layer.weights:
            shape = tuple(weight.shape)
            if weight.name in ("gamma", "moving_variance"):
                weight.assign(random.uniform(0.5, 1.5, shape))
            elif weight.name in ("bias", "beta", "moving_mean"):
                weight.assign(random.normal(0, 0.1, shape))
            elif weight.name == "kernel":
                inputs = np.prod(shape[: 2 if isinstance(layer, layers.DepthwiseConv2D) else -1])
                weight.assign(random.normal(0, np.sqrt(gain / inputs), shape))
    return model


def make_shape(name: str, random: np.random.Generator) -> dict[str, Any]:
    model = seeded(name, random)
    model.save(model_path(name))
    streams = model.input_shape[1] is None
    shape = (1, STEPS, model.input_shape[2]) if streams else (EXAMPLES, *model.input_shape[1:])
    inputs = random.standard_normal(shape, np.float32)
    count = STEPS if streams else EXAMPLES
    return {
        "inputs": inputs.reshape(count, -1),
        "expected": np.reshape(model(inputs), (count, -1)),
        "streams": streams,
        "parameters": model.count_params(),
    }


def make_lpcnet(random: np.random.Generator) -> dict[str, Any]:
    """The training file, and the outputs of its sample network, rebuilt with plain GRUs."""
    design = make_model.Design().full_size()
    training, weights = make_model.build(design)
    training.save(model_path(LPCNET), save_format="h5")

    indices, held = (tf_keras.Input((None, width), 1) for width in (3, design.condition))
    table = tf_keras.layers.Embedding(make_model.LEVELS, design.signal_embedding, name="embed_sig")
    embedded = [make_model.embed(table, indices)]
    output = make_model.sample_network(replace(design, cudnn=False), embedded, held)
    sample = tf_keras.Model([indices, held], output)
    for layer in sample.layers:
        if layer.weights:
            layer.set_weights(weights[layer.name])

    steps = LPCNET_FRAMES * make_model.FRAME
    inputs = random.integers(0, make_model.LEVELS, (steps, 3), np.int32)
    condition = random.uniform(-1, 1, design.condition).astype(np.float32)
    expected = sample([inputs[None], np.tile(condition, (1, LPCNET_FRAMES, 1))])[0]
    return {
        "inputs": inputs,
        "expected": expected,
        "condition": condition,
        "streams": True,
        "parameters": sample.count_params(),
    }


def make(name: str) -> None:
    model_path(name).parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    arrays = make_lpcnet(random) if name == LPCNET else make_shape(name, random)
    np.savez(reference_path(name), **arrays)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        make(argument)
