"""--slide: each answer is what the framework gives for that window."""

import random

import c_program
import keras_cases as cases
import numpy as np
import pytest
import tensorflow as tf
from random_programs import seeds

import nnetgen
from nnetgen.errors import NnetgenError

keras = cases.framework(cases.KERAS_3)
layers = keras.layers
MARK = {"": (1, None, 3)}


def windows(x, length, hop):
    return np.stack([x[0, at : at + length] for at in range(0, x.shape[1] - length + 1, hop)])


def random_network(draw):
    def settings():
        return {"strides": draw.choice([1, 1, 2, 3]), "padding": draw.choice(["valid", "same"])}

    def image(x):
        y = layers.Conv2D(2, (3, 2), **settings())(layers.Reshape((*x.shape[1:], 1))(x))
        return layers.Reshape((y.shape[1], -1))(y)

    kinds = [
        lambda x: layers.Conv1D(4, draw.randint(1, 4), activation="tanh", **settings())(x),
        lambda x: x + layers.Conv1D(x.shape[-1], 3, padding="causal", dilation_rate=2)(x),
        lambda x: x[:, 1:-1] * layers.DepthwiseConv1D(3)(x),
        lambda x: draw.choice([layers.MaxPool1D, layers.AvgPool1D])(
            draw.randint(2, 3), **settings()
        )(x),
        lambda x: layers.ZeroPadding1D((draw.randint(0, 2), draw.randint(0, 2)))(x),
        lambda x: layers.LayerNormalization()(layers.Dense(5)(x)),
        lambda x: x * layers.GlobalAveragePooling1D(keepdims=True)(x),
        lambda x: layers.Bidirectional(layers.GRU(2, return_sequences=True))(x),
        lambda x: x[:, 1::2],
        image,
    ]
    y = x = keras.Input((draw.randint(20, 50), 3))
    for kind in draw.choices(kinds, [4, 2, 2, 3, 2, 1, 0.5, 0.5, 1, 2], k=4):
        y = kind(y) if y.shape[1] > 4 else y
    heads = layers.Flatten(), layers.GlobalMaxPooling1D(), layers.LSTM(2), layers.Identity()
    return cases.randomise(keras.Model(x, draw.choice(heads)(y)))


@pytest.mark.parametrize("batch", seeds(3))
def test_random_networks(batch, tmp_path):
    draw, graphs, expected = random.Random(batch), {}, {}
    x = np.random.default_rng(0).standard_normal((1, 151, 3), np.float32)
    for index in range(14):
        network, hop = random_network(draw), draw.choice([1, 1, 2, 3, 6, 25, 60])
        graphs[index] = nnetgen.load(network, slide=hop, input_shapes=MARK).entries[""]
        expected[index] = (
            np.array(network(windows(x, network.input_shape[1], hop)))[None],
            network.input_shape[1],
        )
    for index, compiled in c_program.build(
        graphs, tmp_path, ["-DNNET_NO_DISPATCH"], block=3
    ).items():
        cases.assert_close(compiled.run([x]), [expected[index][0]], [index])
        assert compiled.entry.stream.schedule.delay == expected[index][1] - 1


def spotter(padding):
    stack = [layers.Conv1D(16, 3, s, padding, activation="relu", name=f"c{s}") for s in (1, 2)]
    head = layers.Flatten(name="flat"), layers.Dense(3, "softmax")
    return cases.randomise(keras.Sequential([keras.Input((30, 3), 1), *stack, *head]))


@pytest.mark.parametrize("padding", ["valid", "same"])
def test_integer_answers_are_exact(padding, tmp_path):
    noise = np.random.default_rng(0)
    converter = tf.lite.TFLiteConverter.from_keras_model(spotter(padding))
    converter.optimizations, converter.inference_input_type = [tf.lite.Optimize.DEFAULT], tf.int8
    converter.inference_output_type = tf.int8
    converter.representative_dataset = lambda: (
        [x] for x in noise.standard_normal((20, 1, 30, 3), np.float32)
    )
    (tmp_path / "net.tflite").write_bytes(converter.convert())
    model = nnetgen.load(tmp_path / "net.tflite", slide=1, input_shapes=MARK)
    x = noise.integers(-128, 128, (1, 80, 3), np.int8)
    report = nnetgen.check(model, against="source", input={"input_0": x}, rtol=0)
    assert report.passed and "Micro" in report.against


def test_work_is_shared_and_inspect_names_what_is_not():
    def summary(padding):
        return nnetgen.inspect(nnetgen.load(spotter(padding), slide=1, input_shapes=MARK))

    valid, same = summary("valid"), summary("same")
    assert [layer.macs for layer in valid.entries[0].layers if layer.name[0] == "c"] == [144, 768]
    assert [note.split(":")[0] for note in valid.recomputed] == ["flat"]
    assert "c1: its padding has 2 of its 30 positions run for each window." in same.recomputed
    assert same.entries[0].macs < nnetgen.inspect(spotter("same")).entries[0].macs / 3


def test_it_can_be_calibrated():
    data = {"input_0": np.random.default_rng(0).standard_normal((2, 200, 3), np.float32)}
    model = nnetgen.load(spotter("same"), slide=2, input_shapes=MARK)
    assert nnetgen.check(model, activations="int16", calibrate=data, input=data).passed


def test_refusals():
    with pytest.raises(NnetgenError, match="Mark their axis"):
        nnetgen.load(spotter("same"), slide=1)
    stateful = keras.Sequential([keras.Input((4, 3), 1), layers.GRU(2, stateful=True)])
    with pytest.raises(NnetgenError, match="Give --slide 4"):
        nnetgen.load(stateful, slide=1, input_shapes=MARK)
