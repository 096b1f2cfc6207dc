"""The kernels that only application processors get, against Keras, with their sizes compiled in."""

import functools

import c_program
import keras_cases as cases
import numpy as np
import pytest

import nnetgen

PATHS = {
    k: v for k, v in c_program.vector_paths().items() if k in ("sse2", "avx2", "avx512", "neon")
}


def networks(keras):
    layers = keras.layers
    yield (
        "nnet_conv_step",
        [
            keras.Input((None, 21)),
            layers.Conv1D(50, 3, padding="causal", activation="tanh"),
            layers.Conv1D(80, 2, padding="same", dilation_rate=5, activation="gelu"),
            layers.Conv1D(33, 4, dilation_rate=2, use_bias=False),
        ],
    )
    yield (
        "nnet_small_lstm",
        [
            keras.Input((None, 3)),
            layers.LSTM(20, return_sequences=True),
            layers.LSTM(48, recurrent_activation="hard_sigmoid", return_sequences=True),
            layers.Dense(1),
            layers.LSTM(7, return_sequences=True),
        ],
    )
    yield (
        "nnet_depthwise",
        [
            keras.Input((6, 41, 19)),
            layers.DepthwiseConv2D(3, padding="same", activation="relu"),
            layers.DepthwiseConv2D((2, 5), padding="same", dilation_rate=(1, 4)),
            layers.DepthwiseConv2D((1, 4), strides=2, padding="same", use_bias=False),
            layers.DepthwiseConv2D((2, 7)),
            layers.Conv2D(48, 2, activation="tanh"),
        ],
    )


@functools.cache
def known():
    keras, random, found = cases.framework(cases.KERAS_3), np.random.default_rng(0), {}
    for kernel, stack in networks(keras):
        network = cases.randomise(keras.Sequential(stack))
        x = random.standard_normal((2, *(n or 260 for n in network.input_shape[1:])), np.float32)
        found[kernel] = nnetgen.load(network).entries[""], [x], cases.predict(network, [x])
    return found


@pytest.mark.parametrize(
    ("path", "precision", "tolerance"),
    [*((x, "float32", 2e-5) for x in PATHS), *((x, "int8", 6e-2) for x in list(PATHS)[1:2])],
)
@pytest.mark.long_for("sse2|float32")
def test_each_gives_what_keras_gives(path, precision, tolerance, tmp_path):
    graphs = {kernel: graph for kernel, (graph, _, _) in known().items()}
    built = c_program.build(graphs, tmp_path, ["-O2", *PATHS[path]], precision=precision)
    for kernel, (_, inputs, expected) in known().items():
        assert precision == "int8" or f" {kernel}(&" in (tmp_path / "net.c").read_text()
        cases.assert_close(built[kernel].run(inputs), expected, [kernel], tolerance)


def test_none_leaves_its_arrays(tmp_path):
    graphs = {kernel: graph for kernel, (graph, _, _) in known().items()}
    built = c_program.build(graphs, tmp_path, c_program.SANITIZERS, precision="float16")
    for kernel, (_, inputs, expected) in known().items():
        cases.assert_close(built[kernel].run(inputs), expected, [kernel], 3e-3)
