"""Loops and fused float cells, against LiteRT or the model that they were converted from."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter
from outcomes import (
    assert_c_matches_source,
    assert_gives,
    assert_survives_damage,
    graph_of,
    loops_and_cells,
    noise,
    refusal,
)
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tflite_files import T, flatbuffer, op

import nnetgen
from nnetgen.ir import evaluate


def convert(folder, function, shape, flex=False):
    traced = tf.function(function).get_concrete_function(tf.TensorSpec(shape, name="x"))
    traced = convert_variables_to_constants_v2(traced, False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module())
    if flex:
        converter.target_spec.supported_ops |= {tf.lite.OpsSet.SELECT_TF_OPS}
        converter._experimental_lower_tensor_list_ops = False
    (path := folder / "model.tflite").write_bytes(converter.convert())
    return path


def randomized(model):
    model.set_weights([noise(*w.shape, seed=n) / 2 for n, w in enumerate(model.get_weights())])
    return model


def stack(api, *layers):
    return randomized(api.Sequential([api.Input((None, 3), batch_size=1), *layers]))


def test_keras_3_cells_are_fused_and_stream(tmp_path):
    layers, sequence = keras.layers, {"return_sequences": True}
    model = stack(
        keras,
        layers.LSTM(5, **sequence),
        layers.GRU(4, **sequence),
        layers.GRU(6, reset_after=False, recurrent_activation="hard_sigmoid", **sequence),
        layers.RNN([layers.SimpleRNNCell(3), layers.LSTMCell(2, activation="relu")]),
    )
    path = convert(tmp_path, lambda x: model(x), (1, 7, 3))
    assert loops_and_cells(path) == ["lstm", "gru_reset_after", "gru", "rnn", "lstm"]
    assert_c_matches_source(path, "LiteRT")
    x = noise(1, 40, 3) * 3
    assert_gives(path, [x], [model(x)], input_shapes={"": (1, None, 3)})


@pytest.mark.parametrize("flex", [False, True])
def test_a_loop_over_a_free_length_streams(tmp_path, flex):
    model = stack(tf_keras, tf_keras.layers.GRU(4, return_sequences=True), tf_keras.layers.GRU(2))
    path, x = convert(tmp_path, lambda x: model(x), (1, None, 3), flex), noise(1, 33, 3)
    assert loops_and_cells(path) == ["gru_reset_after"] * 2
    assert graph_of(path).streams
    assert_gives(path, [x], [model(x)])


def test_masks_and_both_directions(tmp_path):
    both = keras.layers.Bidirectional(keras.layers.LSTM(3, return_sequences=True))
    model = stack(keras, keras.layers.Masking(), both)
    path, x = convert(tmp_path, lambda x: model(x), (1, 6, 3)), noise(1, 6, 3)
    x[0, [0, 3]] = 0
    assert_gives(path, [x], [model(x)])
    assert_c_matches_source(path, "LiteRT")


def leaky_integrator(x):
    level, items = (
        tf.zeros((1, 3)),
        tf.TensorArray(tf.float32, tf.shape(x)[1], element_shape=(1, 3)),
    )
    for index in tf.range(tf.shape(x)[1]):
        level = 0.9 * level + tf.sin(x[:, index] + tf.cast(index, tf.float32) * level)
        items = items.write(index, level)
    return items.stack()


def test_a_hand_written_loop_stays_a_loop(tmp_path):
    path = convert(tmp_path, leaky_integrator, (1, 5, 3))
    assert loops_and_cells(path) == ["scan"]
    assert_c_matches_source(path, "LiteRT")
    assert_survives_damage(path, 120)


def test_turns_that_differ_are_unrolled(tmp_path):
    def growing_sums(x):
        total = tf.zeros((1, 3))
        for index in tf.range(1, 5):
            total = tf.tanh(total) + tf.reduce_sum(x[:, :index], 1)
        return total

    assert_c_matches_source(convert(tmp_path, growing_sums, (1, 5, 3)), "LiteRT")


def test_a_length_that_depends_on_the_data_is_refused(tmp_path):
    def halved(x):
        return tf.while_loop(lambda y: tf.reduce_max(y) > 1, lambda y: [y / 2], [x])[0]

    message = refusal(convert(tmp_path, halved, (1, 3)))
    assert "(WHILE): the length of its loop depends on the data" in message


def test_every_unsupported_operator_in_a_loop_is_named(tmp_path):
    def odd(x):
        total = tf.zeros(3)
        for index in tf.range(4):
            total += tf.sort(x[0, index]) + tf.cast(tf.unique(total).idx, tf.float32)
        return total

    message = refusal(convert(tmp_path, odd, (1, 4, 3), flex=True))
    assert "TOPK_V2" in message and "UNIQUE" in message


def weights(*shape):
    return T("float32", noise(*shape, seed=sum(shape) + next(SEEDS)))


def state(*shape):
    return T("float32", shape, is_variable=True)


SEEDS = iter(range(10**6))


def lstm_weights(coupled=False, peepholes=False, projection=False):
    """For 3 inputs and 4 units."""
    width = 2 if projection else 4

    def gates(*shape, count=4):
        return [None if coupled and not n else weights(*shape) for n in range(count)]

    return [
        *gates(4, 3),
        *gates(4, width),
        *(gates(4, count=3) if peepholes else [None] * 3),
        *gates(4),
        *([weights(2, 4), weights(2)] if projection else [None] * 2),
    ]


def run_three_times(path):
    """The state lasts from call to call."""
    runner, graph, states = Interpreter(str(path)), graph_of(path), {}
    runner.allocate_tensors()
    (port,), results = runner.get_input_details(), runner.get_output_details()
    for call in range(3):
        runner.set_tensor(port["index"], x := noise(*port["shape"], seed=call) * 3)
        runner.invoke()
        for y, result in zip(evaluate(graph, [x], states=states), results, strict=True):
            np.testing.assert_allclose(y, runner.get_tensor(result["index"]), atol=2e-5)
    assert_c_matches_source(path, "LiteRT")


@pytest.mark.parametrize(
    ("form", "clip", "norms", "expected"),
    [
        ({}, 10.0, False, "lstm"),
        ({}, 0.7, False, "scan"),
        ({"coupled": True, "peepholes": True, "projection": True}, 0.0, False, "scan"),
        ({"peepholes": True}, 0.0, True, "scan"),
    ],
)
def test_fused_lstm(tmp_path, form, clip, norms, expected):
    width, given = 2 if "projection" in form else 4, lstm_weights(**form)
    for bias in given[11:14]:
        if bias:
            bias.data += 3  # so that c grows past its clip
    gains = [weights(4) if norms else None for _ in range(4)]
    inputs = [T("float32", (1, 9, 3)), *given, state(1, width), state(1, 4), *gains]
    settings = {"fusedActivationFunction": 4, "cellClip": clip, "projClip": 0.9}
    kind, result = "UNIDIRECTIONAL_SEQUENCE_LSTM", T("float32", (1, 9, width))
    operator = op(kind, inputs, result, "UnidirectionalSequenceLSTM", **settings)
    (path := tmp_path / "model.tflite").write_bytes(flatbuffer([operator]))
    assert loops_and_cells(path) == [expected]
    run_three_times(path)


def test_the_cell_clip_in_integers(tmp_path):
    """c counts the inputs up and down, so the clip decides when h changes its sign."""
    given = lstm_weights()
    for tensor in filter(None, given):
        tensor.data *= 0
    given[2].data += 2
    for bias in (given[11], given[12], given[14]):
        bias.data += 8
    inputs = [T("float32", (1, 80, 3)), *given, state(1, 4), state(1, 4)]
    kind, result = "UNIDIRECTIONAL_SEQUENCE_LSTM", T("float32", (1, 80, 4))
    settings = {"fusedActivationFunction": 4, "cellClip": 10.0}
    operator = op(kind, inputs, result, "UnidirectionalSequenceLSTM", **settings)
    (path := tmp_path / "model.tflite").write_bytes(flatbuffer([operator]))
    x = np.ones((1, 80, 3), np.float32)
    x[:, 40:] = -1
    runner = Interpreter(str(path))
    runner.allocate_tensors()
    runner.set_tensor(runner.get_input_details()[0]["index"], x)
    runner.invoke()
    expected = runner.get_tensor(runner.get_output_details()[0]["index"])
    assert expected[0, 47, 0] > 0.9 and expected[0, 52, 0] < -0.9

    model = nnetgen.load(path, input_shapes={"": (1, None, 3)}, ports="float")
    options = {"activations": "int16", "calibrate": {"input_0": np.concatenate([x, -x])}}
    np.testing.assert_allclose(nnetgen.compile(model, **options).run([x])[0], expected, atol=0.02)
    assert nnetgen.check(model, **options).passed


def rnn_weights():
    return [weights(4, 3), weights(4, 4), weights(4), state(1, 4)]


@pytest.mark.parametrize(
    ("kind", "table", "shapes", "operands", "settings"),
    [
        ("RNN", "RNN", [(1, 3), (1, 4)], rnn_weights, {}),
        (
            "UNIDIRECTIONAL_SEQUENCE_RNN",
            "SequenceRNN",
            [(5, 1, 3), (5, 1, 4)],
            rnn_weights,
            {"timeMajor": True},
        ),
        (
            "BIDIRECTIONAL_SEQUENCE_RNN",
            "BidirectionalSequenceRNN",
            [(1, 5, 3), (1, 5, 4), (1, 5, 4)],
            lambda: [*rnn_weights(), *rnn_weights(), None, None, None],
            {"timeMajor": False},
        ),
        (
            "BIDIRECTIONAL_SEQUENCE_LSTM",
            "BidirectionalSequenceLSTM",
            [(5, 1, 3), (5, 1, 8)],
            lambda: [
                *lstm_weights(),
                *lstm_weights(),
                *(state(1, 4) for _ in range(4)),
                *[None] * 9,
            ],
            {"timeMajor": True, "mergeOutputs": True},
        ),
        ("LSTM", "LSTM", [(1, 3), (1, 4)], lambda: [*lstm_weights(), state(1, 4), state(1, 4)], {}),
        (
            "SVDF",
            "SVDF",
            [(1, 3), (1, 2)],
            lambda: [weights(4, 3), weights(4, 2), weights(2), state(1, 8)],
            {"rank": 2},
        ),
    ],
)
def test_other_fused_cells(tmp_path, kind, table, shapes, operands, settings):
    x, *results = (T("float32", shape) for shape in shapes)
    operator = op(kind, [x, *operands()], results, table, fusedActivationFunction=4, **settings)
    (path := tmp_path / "model.tflite").write_bytes(flatbuffer([operator]))
    run_three_times(path)
