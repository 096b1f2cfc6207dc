"""Custom layers, cells, Lambdas and activations, traced from their code and compared with Keras."""

import runpy

import numpy as np
import pytest
from outcomes import (
    assert_c_matches_source,
    assert_gives,
    graph_of,
    loops_and_cells,
    noise,
    refusal,
)

KERAS_3 = """
import keras
from keras import layers, ops

class Leaky(layers.Layer):
    state_size = [4, 2]

    def build(self, shape):
        self.kernel, self.start = self.add_weight((shape[-1] + 4, 6)), self.add_weight((1, 4))

    def get_initial_state(self, batch_size=None):
        return [ops.tile(self.start, (batch_size, 1)), ops.zeros((batch_size, 2))]

    def call(self, x, states):
        y = ops.tanh(ops.concatenate([x, states[0]], -1) @ self.kernel)
        h, peak = 0.8 * states[0] + y[:, :4], ops.maximum(states[1], y[:, 4:])
        return h * peak[:, :1], [h, peak]

class Elman(layers.Layer):
    state_size = 3

    def build(self, shape):
        self.dense = layers.Dense(3, activation="tanh")
        self.dense.build((None, shape[-1] + 3))

    def call(self, x, states):
        h = self.dense(ops.concatenate([x, states[0]], -1))
        return h, [h]

class Gated(layers.Layer):
    def __init__(self, unsaved=None, **settings):
        super().__init__(**settings)
        self.value, self.gate, self.supports_masking = layers.Dense(3), layers.Dense(3), True

    def call(self, x):
        return self.value(x) * ops.sigmoid(self.gate(x))

def snake(x):
    return x + ops.sin(x) ** 2

def build():
    return keras.Sequential([
        keras.Input((None, 3)),
        layers.Lambda(lambda x: ops.sign(x) * ops.log1p(ops.abs(x))),
        layers.Masking(),
        Gated(object()),
        layers.RNN(Leaky(), return_sequences=True),
        layers.Dense(2, activation=snake),
    ])

def plain():
    stack = [Gated(), layers.RNN(Elman()), layers.Dense(2, snake)]
    return keras.Sequential([keras.Input((None, 3)), *stack])

def sorting():
    return keras.Sequential([keras.Input((None, 3)), layers.Lambda(ops.sort, name="odd")])
"""
KERAS_2 = """
from keras import backend as K
from keras.engine.topology import Layer

class Pooling(Layer):
    def build(self, shape):
        self.W = self.add_weight((shape[-1], 1), name="W", initializer="uniform")
        self.trainable_weights = [self.W]

    def call(self, x, mask=None):
        weights = K.exp(K.dot(x, self.W))
        return K.sum(x * weights, axis=1) / K.sum(weights, axis=1)
"""


def built(folder, name):
    (script := folder / "net.py").write_text(KERAS_3)
    model = runpy.run_path(str(script))[name]()
    model.set_weights([noise(*w.shape, seed=n) / 2 for n, w in enumerate(model.get_weights())])
    return script, model


def test_weights_and_the_function_that_builds_the_model(tmp_path):
    (script, model), x = built(tmp_path, "build"), noise(1, 30, 3) * 5
    x[0, [0, 7, 8]] = 0
    model.save_weights(path := tmp_path / "model.weights.h5")
    assert_gives(path, [x], [model(x)], arch=f"{script}:build")
    assert_c_matches_source(path, "keras", arch=f"{script}:build")


def test_a_whole_file_and_its_classes(tmp_path):
    (script, model), x = built(tmp_path, "plain"), noise(1, 9, 3)
    model.save(path := tmp_path / "model.keras")
    assert "Give their code with --arch" in refusal(path)
    assert_gives(path, [x], [model(x)], arch=str(script))
    assert loops_and_cells(model) == ["rnn"] and graph_of(model).streams


def test_an_op_that_is_not_supported_is_named_with_its_layer(tmp_path):
    assert "odd (Lambda): in its code, TopK" in refusal(built(tmp_path, "sorting")[1])


def test_code_for_keras_2_runs_as_it_is(tmp_path):
    keras = pytest.importorskip("tf_keras")

    class Pooling(keras.layers.Layer):
        def build(self, shape):
            self.W = self.add_weight("W", (shape[-1], 1), initializer="random_normal")

        def call(self, x):
            return keras.backend.sum(x * keras.activations.softmax(x @ self.W, 1), axis=1)

    (script := tmp_path / "layers.py").write_text(KERAS_2)
    model, x = keras.Sequential([keras.Input((None, 3)), Pooling()]), noise(1, 12, 3) * 9
    model.save(path := tmp_path / "model.h5")
    assert_gives(path, [x], [np.asarray(model(x))], arch=str(script))
