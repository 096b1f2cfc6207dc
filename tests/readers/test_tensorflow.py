"""TensorFlow's containers against what TensorFlow computed before it saved them."""

import shutil

import pytest
import tensorflow as tf
import tf_keras
from google.protobuf.text_format import MessageToString
from outcomes import (
    assert_c_matches_source,
    assert_gives,
    assert_survives_damage,
    graph_of,
    noise,
    refusal,
)
from tensorflow.python.ops import control_flow_util

v1 = tf.compat.v1
X = noise(1, 6, 5, 2)
FIXED = {"constants": {"training": [0], "keep": [1]}}


@pytest.fixture(scope="module", params=[False, True], ids=["references", "resources"])
def run(request, tmp_path_factory):
    """A training folder that has moved, and the outputs at each of its steps."""
    folder, expected = tmp_path_factory.mktemp("run"), {}

    def variable(name, *shape):
        return v1.get_variable(name, initializer=noise(*shape), use_resource=request.param)

    was_v2 = v1.control_flow_v2_enabled()
    (v1.enable_control_flow_v2 if request.param else v1.disable_control_flow_v2)()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 6, 5, 2], "input")
        training, keep = (
            v1.placeholder(tf.bool, [], "training"),
            v1.placeholder("float", name="keep"),
        )
        hidden = tf.nn.relu(tf.nn.conv2d(x, variable("kernel", 3, 3, 2, 4), 2, "SAME"), "hidden")
        hidden = tf.cond(training, lambda: hidden * tf.random.uniform([]), lambda: hidden * keep)
        logits = tf.matmul(tf.reshape(hidden, [-1, 36]), variable("dense", 36, 3) / 6)
        y = tf.nn.softmax(logits + v1.placeholder_with_default(0.5, []), name="output")
        labels = v1.placeholder(tf.float32, [None, 3], "labels")
        step = v1.train.AdamOptimizer(0.1).minimize(tf.reduce_sum((y - labels) ** 2))
        session.run(v1.global_variables_initializer())
        saver, fed = v1.train.Saver(), {x: X, training: False, keep: 1, labels: [[0, 1, 0]]}
        for number in (1, 2):
            session.run(step, fed)
            saver.save(session, str(folder / "old/net"), number, write_meta_graph=number == 1)
            expected[number] = [session.run(y, fed)]
        frozen = v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["hidden"]
        )
        expected["hidden"] = [session.run("hidden:0", fed)]
        (folder / "frozen.pb").write_bytes(frozen.SerializeToString())
        (folder / "frozen.pbtxt").write_text(MessageToString(frozen))
        (folder / "graph.pbtxt").write_text(MessageToString(graph.as_graph_def()))
    (v1.enable_control_flow_v2 if was_v2 else v1.disable_control_flow_v2)()
    shutil.move(folder / "old", folder / "run")
    return folder / "run", expected


def test_a_checkpoint_by_its_folder_prefix_or_file(run):
    folder, expected = run
    assert_gives(folder, [X], expected[2], outputs=["output"], **FIXED)
    assert_gives(folder, [X], expected[1], outputs=["output:0"], epoch=1, **FIXED)
    assert_gives(
        folder / "net-2", [X], expected[2], inputs=["input:0"], outputs=["output"], **FIXED
    )
    assert_gives(folder / "net-1.meta", [X], expected[1], outputs=["output"], **FIXED)


def test_a_cut_at_an_inner_tensor(run):
    folder, expected = run
    options = {"inputs": ["hidden"], "outputs": ["output"], **FIXED}
    assert_gives(folder, expected["hidden"], expected[2], **options)
    assert_c_matches_source(folder, "TensorFlow", **options)


def test_wrong_and_missing_names_get_likely_ones(run):
    folder, _ = run
    assert "Likely ones: output" in refusal(folder)
    assert "Likely ones: output" in refusal(folder, outputs=["outptu"])
    assert "--constant" in refusal(folder, outputs=["output"])
    assert "net-1, net-2" in refusal(folder, epoch=7)


@pytest.mark.parametrize("name", ["frozen.pb", "frozen.pbtxt"])
def test_a_frozen_graph(run, name):
    folder, expected = run
    assert_gives(folder.parent / name, [X], expected["hidden"])
    assert "not frozen" in refusal(folder.parent / "graph.pbtxt", outputs=["hidden"])


def test_damaged_graphs_convert_or_are_refused(run, tmp_path):
    assert_survives_damage(shutil.copy(run[0].parent / "frozen.pb", tmp_path / "copy.pb"), 24)


def _keras(*layers, shape=(None, 4), **settings):
    tf_keras.utils.set_random_seed(0)
    return tf_keras.Sequential([tf_keras.Input(shape, name="features", **settings), *layers])


@pytest.mark.parametrize("cell", ["GRU", "LSTM"])
@pytest.mark.long_for("LSTM")
def test_a_saved_model_streams(tmp_path, cell):
    layers = tf_keras.layers
    model = _keras(
        layers.Conv1D(5, 3, padding="causal", activation="relu"),
        getattr(layers, cell)(6, return_sequences=True),
        layers.Dense(2, name="gains"),
    )
    model.save(tmp_path, save_format="tf")
    x = noise(1, 9, 4)
    assert_gives(tmp_path, [x], [model(x)])
    graph = graph_of(tmp_path / "saved_model.pb")
    assert graph.streams
    assert [port.name for port in (*graph.inputs, *graph.outputs)] == ["features", "gains"]


def test_a_saved_model_with_several_signatures(tmp_path):
    module = tf.Module()
    module.gain, module.total = tf.Variable(noise(3)), tf.Variable(tf.zeros(3))
    functions = {
        "scale": lambda x: {"y_10": x * module.gain, "y_2": x + module.gain},
        "count": lambda x: module.total.assign_add(x[0]),
    }
    spec = [tf.TensorSpec([None, 3])]
    signatures = {k: tf.function(f, spec, autograph=False) for k, f in functions.items()}
    tf.saved_model.save(module, tmp_path, signatures)
    x = noise(1, 3, seed=1)
    assert_gives(tmp_path, [x], [x + noise(3), x * noise(3)], entry="scale")
    assert "count, scale" in refusal(tmp_path)
    assert "changes its variables" in refusal(tmp_path, entry="count")


def _frozen(folder, function):
    """A graph of `function`'s results for X, and those."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, X.shape, "x")
        results = [tf.identity(y, f"y{index}") for index, y in enumerate(function(x))]
        tf.io.write_graph(graph, str(folder), "m.pb", False)
        return folder / "m.pb", session.run(results, {x: X})


def test_what_tf2onnx_alone_gets_wrong(tmp_path):
    def function(x):
        for resize in (v1.image.resize_bilinear, v1.image.resize_nearest_neighbor):
            for setting in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
                yield from (resize(x, size, **setting) for size in ((9, 9), (4, 10)))
        yield tf.cast(tf.cast(x * 5, tf.int32) // 2, tf.float32)

    path, expected = _frozen(tmp_path, function)
    assert_gives(path, [X], expected)


def test_dropout_converts_only_when_it_is_off(tmp_path):
    path, _ = _frozen(
        tmp_path, lambda x: [v1.nn.dropout(x, rate=v1.placeholder_with_default(0.5, [], "rate"))]
    )
    assert_gives(path, [X], [X], constants={"rate": 0})
    assert "dropout" in refusal(path)


def test_a_training_branch_that_assigns_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", False)
    with tf.Graph().as_default(), v1.Session() as session:
        x, training = v1.placeholder("float", X.shape, "x"), v1.placeholder("bool", name="training")
        mean = v1.get_variable("mean", initializer=0.25, use_resource=False)
        moved = tf.cond(training, lambda: v1.assign_add(mean, tf.reduce_mean(x)), lambda: mean * 2)
        y = tf.subtract(x, moved, "y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "net"))
        expected = session.run([y], {x: X, training: False})
    assert_gives(tmp_path, [X], expected, outputs=["y"], constants={"training": 0})


def test_a_while_loop_is_refused_by_name(tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [1, 3], "x")
        tf.identity(tf.while_loop(lambda y: tf.reduce_sum(y) < 9, lambda y: [y * y + 1], [x]), "y")
    tf.io.write_graph(graph, str(tmp_path), "loop.pb", False)
    assert "the length of its loop depends on the data" in refusal(
        tmp_path / "loop.pb", outputs=["y"]
    )


@pytest.fixture(scope="module")
def classifier():
    layers = tf_keras.layers
    return _keras(
        layers.Conv2D(8, 3, strides=2, padding="same", activation="relu"),
        layers.DepthwiseConv2D(2, depth_multiplier=2),
        layers.AveragePooling2D(padding="same"),
        layers.Flatten(),
        layers.Dense(80, "tanh"),
        layers.Dense(3, "softmax"),
        shape=X.shape[1:],
    )
