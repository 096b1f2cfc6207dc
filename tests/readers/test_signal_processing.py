"""Each framework's spelling of the signal ops, against that framework."""

import keras_cases as cases
import numpy as np
import onnx
import pytest
import tensorflow as tf
from onnx import helper, numpy_helper

import nnetgen
from nnetgen.errors import ModelError
from nnetgen.ir import ops
from nnetgen.ir.evaluator import evaluate

keras = cases.framework(cases.KERAS_3)


def sound(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32) * np.float32(0.3)


def assert_computes(model, x, expected, streams=None, tolerance=2e-5):
    (graph,) = model.entries.values()
    assert streams in (None, graph.streams)
    cases.assert_close(evaluate(graph, [x]), [np.asarray(expected)], tolerance=tolerance)
    return {type(node.op) for node in graph.nodes}


def keras_denoiser(x, **settings):
    real, imag = keras.ops.stft(x, 50, 16, 64, **settings)
    return keras.ops.istft((real * keras.ops.sigmoid(imag), imag), 50, 16, 64, **settings)


KERAS_FUNCTIONS = {
    "mel": lambda x: keras.layers.MelSpectrogram(
        128, 50, 99, "hamming", num_mel_bins=13, power_to_db=False, mag_exp=1.5
    )(x),
    "stft and back": keras_denoiser,
    "not centred": lambda x: keras_denoiser(x, center=False, window="hamming"),
    "no window": lambda x: keras_denoiser(x, window=None),
    "rfft": lambda x: keras.ops.irfft(
        keras.ops.rfft(keras.ops.extract_sequences(x, 30, 7), 40)[::-1], 33
    ),
    "fft": lambda x: keras.ops.fft(
        (frames := keras.ops.extract_sequences(x, 18, 20), frames * frames)
    )[1],
}


@pytest.mark.parametrize("steps", [None, 700])
@pytest.mark.parametrize("name", KERAS_FUNCTIONS)
def test_keras(name, steps):
    network = keras.Model(x := keras.Input((steps,)), KERAS_FUNCTIONS[name](x))
    assert ops.Fourier in assert_computes(
        nnetgen.load(network), sound(1, 700), network(sound(1, 700))
    )


def test_keras_decibels_need_the_whole_clip():
    layer = keras.layers.MelSpectrogram(64, 32, num_mel_bins=9, top_db=20, ref_power=3)
    network = keras.Model(x := keras.Input((None,)), layer(x))
    with pytest.raises(ModelError, match="summary of all steps"):
        nnetgen.sources(network)
    assert_computes(nnetgen.load(network, steps=500), sound(1, 500), network(sound(1, 500)))


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"mode": "log", "padding": "same"},
        {"mode": "psd", "expand_dims": True, "fft_length": 64},
        {"mode": "stft", "window": "bartlett", "scaling": "spectrum"},
        {"mode": "imag", "frame_step": 7},
    ],
    ids=str,
)
def test_keras_spectrogram_layer(settings, trained):
    layer = keras.layers.STFTSpectrogram(frame_length=30, **settings)
    network = keras.Model(x := keras.Input((200, 2)), layer(x))
    if trained:
        layer.set_weights([w * np.linspace(1, 1.01, w.shape[-1]) for w in layer.get_weights()])
    used = assert_computes(nnetgen.load(network), sound(1, 200, 2), network(sound(1, 200, 2)))
    assert (ops.Fourier in used) == (not trained and settings["mode"] != "imag")


def tf_mfcc(x):
    mels = tf.abs(tf.signal.stft(x, 100, 40)) @ tf.signal.linear_to_mel_weight_matrix(12, 65)
    return tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mels + 1e-6))[..., :7]


def tf_denoiser(x):
    z = tf.signal.stft(x, 96, 24, 96, pad_end=True)
    z = z * tf.cast(tf.sigmoid(tf.math.real(z)), tf.complex64)
    return tf.signal.inverse_stft(z, 96, 24, 96, tf.signal.inverse_stft_window_fn(24))


def tf_polar(x):
    z = tf.signal.rfft(tf.signal.frame(x, 30, 30))[..., 1:-1]
    z = tf.complex(tf.abs(z) ** 0.5, 0.0) * tf.exp(tf.complex(0.0, tf.math.angle(z)))
    return tf.math.imag(tf.signal.ifft(tf.math.conj(z)))


def as_module(function, steps):
    module = tf.Module()
    module.run = tf.function(function, input_signature=[tf.TensorSpec((1, steps))])
    return module


@pytest.mark.parametrize("steps", [None, 1003])
@pytest.mark.parametrize("function", [tf_mfcc, tf_denoiser, tf_polar])
@pytest.mark.long_for("1003")
def test_tensorflow(function, steps, tmp_path):
    tf.saved_model.save(module := as_module(function, steps), tmp_path, module.run)
    x = sound(1, 1003)
    assert ops.Frame in assert_computes(nnetgen.load(tmp_path), x, function(x), steps is None)


@pytest.mark.parametrize("function", [tf_mfcc, tf_denoiser])
def test_tflite(function, tmp_path):
    module, x = as_module(function, 1003), sound(1, 1003)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [module.run.get_concrete_function()], module
    )
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.TFLITE_BUILTINS,
        tf.lite.OpsSet.SELECT_TF_OPS,
    ]
    (tmp_path / "net.tflite").write_bytes(converter.convert())
    assert ops.Frame in assert_computes(nnetgen.load(tmp_path / "net.tflite"), x, function(x))


def test_onnx_windows_and_mel_weights(tmp_path):
    """ONNX's own cases cover DFT and STFT by themselves."""
    numbers = {"size": 320, "hop": 100, "bands": 10, "rate": 8000, "axes": [-1]}
    constants = [numpy_helper.from_array(np.array(x), name) for name, x in numbers.items()]
    constants += [
        numpy_helper.from_array(np.float32(x), n) for n, x in (("low", 50), ("high", 3900))
    ]
    nodes = [
        helper.make_node("BlackmanWindow", ["size"], ["window"]),
        helper.make_node("STFT", ["x", "hop", "window"], ["z"]),
        helper.make_node("ReduceSumSquare", ["z", "axes"], ["power"], keepdims=0),
        helper.make_node("MelWeightMatrix", ["bands", "size", "rate", "low", "high"], ["mel"]),
        helper.make_node("MatMul", ["power", "mel"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(n, 1, [1, "time", k]) for n, k in (("x", 1), ("y", 10)))
    graph = helper.make_graph(nodes, "mel", [x], [y], constants)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9),
        tmp_path / "m.onnx",
    )
    assert nnetgen.check(tmp_path / "m.onnx", against="source", precision="int8", rtol=1e-5).passed
    assert not nnetgen.inspect(tmp_path / "m.onnx").matrices
