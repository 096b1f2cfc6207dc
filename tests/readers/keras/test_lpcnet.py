"""Every shape of LPCNet, read by nnetgen and by the oracle, against Keras models written here."""

import base64
import json
import marshal
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from nnetgen.errors import NnetgenError
from nnetgen.ir import evaluate
from nnetgen.options import ReadOptions
from nnetgen.readers import read_layers, read_model
from nnetgen.verify.oracles.keras.layers import KerasLayers
from nnetgen.verify.oracles.keras.oracle import KerasOracle

EXAMPLE = Path(__file__).parents[3] / "examples" / "lpcnet"
MAKER = runpy.run_path(str(EXAMPLE / "make_model.py"))
ODD = MAKER["Design"](
    features=7, pitch_embedding=5, signal_embedding=3, condition=17, gru_a=13, gru_b=6, seed=1
)
DESIGNS = {
    "2018": replace(ODD, shape="2018"),
    "2019": replace(ODD, shape="2019"),
    "2023": ODD,
    "2023_end_to_end": replace(ODD, end_to_end=True, cudnn=False, lpc_gamma=0.75, lookahead=1),
}
STEPS = 6


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """By design: a folder that holds whole.h5 and weights.h5, and the weights in them."""
    results = {}
    for name, design in DESIGNS.items():
        folder = tmp_path_factory.mktemp(name)
        model, weights = MAKER["build"](design)
        model.save(folder / "whole.h5")
        model.save_weights(folder / "weights.h5")
        results[name] = folder, weights
    return results


def apply(layer, weights, x):
    layer.build(x.shape)
    layer.set_weights(weights)
    return np.asarray(layer(x))


def embed(weights, indices):
    rows = apply(layers.Embedding(*weights[0].shape), weights, indices)
    return rows.reshape(1, STEPS, -1)


def frame_network(weights, features, pitch, padding="same", activation="tanh"):
    x = joined = np.concatenate([features, embed(weights["embed_pitch"], pitch)], -1)
    for name in ("feature_conv1", "feature_conv2"):
        conv = layers.Conv1D(len(weights[name][1]), 3, padding=padding, activation="tanh")
        x = apply(conv, weights[name], x)
    if "embed_exc" in weights:
        x = x + joined
    for name in ("feature_dense1", "feature_dense2"):
        x = apply(layers.Dense(len(weights[name][1]), activation), weights[name], x)
    return x


def sample_network(weights, indices, condition, activation):
    parts = [
        embed(weights[name], x)
        for name, x in zip(("embed_sig", "embed_exc"), indices, strict=False)
    ]
    for name in ("gru_a", "gru_b"):
        gru = layers.GRU(len(weights[name][1]), return_sequences=True)
        parts = [apply(gru, weights[name], np.concatenate([*parts, condition], -1))]
    kernel, bias, factor = weights["dual_fc"]
    hidden = np.tanh(np.einsum("bti,oic->btoc", parts[0], kernel) + bias)
    return np.asarray(activation((hidden * factor).sum(-1)))


def frame_inputs(design):
    random = np.random.default_rng(2)
    features = random.normal(size=(1, STEPS, design.features)).astype(np.float32)
    return [features, random.integers(0, 256, (1, STEPS, 1), np.int32)]


def sample_inputs(design):
    random = np.random.default_rng(3)
    counts = (2, 1) if design.shape == "2018" else (3,)
    indices = [random.integers(0, 256, (1, STEPS, count), np.int32) for count in counts]
    return [*indices, random.uniform(-1, 1, (1, STEPS, design.condition)).astype(np.float32)]


def assert_gives(model, entry, inputs, expected):
    for outputs in (evaluate(model.entries[entry], inputs), KerasOracle(model, entry).run(inputs)):
        assert [output.shape for output in outputs] == [expected.shape]
        np.testing.assert_allclose(outputs[0], expected, rtol=0, atol=1e-5 * abs(expected).max())


def assert_is_lpcnet(path, design, weights, padding):
    model = read_model(path, ReadOptions())
    inputs = frame_inputs(design)
    assert_gives(model, "frame", inputs, frame_network(weights, *inputs, padding))
    *indices, condition = sample_inputs(design)
    activation = tf.sigmoid if design.shape == "2023" else tf.nn.softmax
    expected = sample_network(weights, indices, condition, activation)
    assert_gives(model, "sample", [*indices, condition], expected)


def edited(source, folder, edit):
    """A copy of `source`, after `edit` has changed its layers, which it is given by name."""
    path = Path(shutil.copy(source, folder))
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        by_name = {layer["name"]: layer for layer in config["config"]["layers"]}
        edit(by_name)
        config["config"]["layers"] = list(by_name.values())
        file.attrs["model_config"] = json.dumps(config)
    return path


@pytest.mark.parametrize("file", ["whole.h5", "weights.h5"])
@pytest.mark.parametrize("name", DESIGNS)
def test_both_entries_match_keras(made, name, file):
    design, (folder, weights) = DESIGNS[name], made[name]
    unpadded = design.shape == "2023" and design.cudnn
    assert_is_lpcnet(folder / file, design, weights, "valid" if unpadded else "same")


def test_the_seeded_file_is_what_its_script_makes():
    design = MAKER["Design"]()
    _, weights = MAKER["build"](design)
    assert_is_lpcnet(Path(__file__).parents[2] / "data" / "lpcnet.h5", design, weights, "valid")


def test_the_example_is_pruned_and_quantised():
    found = read_layers(EXAMPLE / "lpcnet.h5", ReadOptions()).layers
    gru_a, gru_b = found["gru_a"], found["gru_b"]
    for weights in (gru_a.recurrent_kernel, gru_b.kernel, gru_b.recurrent_kernel):
        assert not (weights * 128 % 1).any()
    off_diagonal = gru_a.recurrent_kernel * np.tile(1 - np.eye(gru_a.units), 3)
    blocks = off_diagonal.reshape(gru_a.units // 4, 4, -1, 8).any(axis=(1, 3))
    assert blocks.mean() == pytest.approx(np.mean([0.2, 0.2, 0.4]), abs=0.01)  # as in train.py


@pytest.mark.parametrize(
    ("name", "sample"),
    [("2018", ["signal", "excitation", "condition"]), ("2023", ["signal", "condition"])],
)
def test_ports(made, name, sample):
    entries = read_model(made[name][0] / "whole.h5", ReadOptions()).entries
    assert [(port.name, port.integer, port.held) for port in entries["frame"].inputs] == [
        ("features", False, False),
        ("pitch", True, False),
    ]
    assert [(port.name, port.integer, port.held) for port in entries["sample"].inputs] == [
        (port, port != "condition", port == "condition") for port in sample
    ]


@pytest.mark.parametrize("file", ["whole.h5", "weights.h5"])
def test_bare_layers_and_parameters(made, file):
    folder, weights = made["2023_end_to_end"]
    found = read_layers(folder / file, ReadOptions())
    assert found.parameters == {"lpc_gamma": 0.75, "lookahead": 1, "flag_e2e": 1}
    assert set(found.layers) == set(weights)
    kernel, recurrent, bias = weights["gru_a"]
    np.testing.assert_array_equal(found.layers["gru_a"].kernel, kernel)
    np.testing.assert_array_equal(found.layers["gru_a"].recurrent_kernel, recurrent)
    x = np.random.default_rng(4).normal(size=(1, STEPS, len(kernel))).astype(np.float32)
    expected = apply(
        layers.GRU(len(recurrent), return_sequences=True), [kernel, recurrent, bias], x
    )
    np.testing.assert_allclose(KerasLayers(found).run("gru_a", x), expected, atol=1e-6)


def test_changed_activations_are_followed(made, tmp_path):
    def edit(by_name):
        for name in ("feature_dense1", "feature_dense2", "dual_fc"):
            by_name[name]["config"]["activation"] = "relu"

    folder, weights = made["2023"]
    model = read_model(edited(folder / "whole.h5", tmp_path, edit), ReadOptions())
    inputs = frame_inputs(ODD)
    assert_gives(model, "frame", inputs, frame_network(weights, *inputs, "valid", "relu"))
    signal, condition = sample_inputs(ODD)
    expected = sample_network(weights, [signal], condition, tf.nn.relu)
    assert_gives(model, "sample", [signal, condition], expected)


def insert_before(name, kind="Activation", **config):
    """An edit that puts one more layer before `name`."""

    def edit(by_name):
        call = by_name[name]["inbound_nodes"][0]
        settings = {"name": "extra", "trainable": True, "dtype": "float32"}
        settings |= config or {"activation": "sigmoid"}
        extra = {"class_name": kind, "name": "extra", "config": settings}
        by_name["extra"] = {**extra, "inbound_nodes": [[call[0]]]}
        call[0] = ["extra", 0, 0, {}]

    return edit


def swap_inputs_of_feeder(name):
    def edit(by_name):
        feeder = by_name[name]["inbound_nodes"][0][0][0]
        by_name[feeder]["inbound_nodes"][0].reverse()

    return edit


def condition_gru_b_on_dense1(by_name):
    joined = by_name[by_name["gru_b"]["inbound_nodes"][0][0][0]]
    repeat = by_name[joined["inbound_nodes"][0][1][0]]
    repeat["inbound_nodes"][1][0][0] = "feature_dense1"


REWIRED = {
    "extra_before_conv2": ("frame", insert_before("feature_conv2")),
    "extra_before_dense2": ("frame", insert_before("feature_dense2")),
    "pitch_before_features": ("frame", swap_inputs_of_feeder("feature_conv1")),
    "extra_before_gru_a": ("sample", insert_before("gru_a")),
    "extra_before_dual_fc": ("sample", insert_before("dual_fc")),
    "condition_first_in_gru_a": ("sample", swap_inputs_of_feeder("gru_a")),
    "condition_first_in_gru_b": ("sample", swap_inputs_of_feeder("gru_b")),
    "gru_b_runs_backwards": ("sample", lambda x: x["gru_b"]["config"].update(go_backwards=True)),
}


@pytest.mark.parametrize("change", REWIRED)
def test_a_rewired_lpcnet_is_followed(made, tmp_path, change):
    entry, edit = REWIRED[change]
    source = made["2023"][0] / "whole.h5"
    options = ReadOptions(steps=STEPS)
    inputs = frame_inputs(ODD) if entry == "frame" else sample_inputs(ODD)
    (before,) = evaluate(read_model(source, options).entries[entry], inputs)
    model = read_model(edited(source, tmp_path, edit), options)
    (after,) = KerasOracle(model, entry).run(inputs)
    assert abs(after - before).max() > 0.01
    np.testing.assert_allclose(evaluate(model.entries[entry], inputs)[0], after, atol=1e-5)


@pytest.mark.parametrize(
    "edit",
    [
        condition_gru_b_on_dense1,
        insert_before("dual_fc", "Lambda", function=["", None, None], function_type="lambda"),
        insert_before("feature_dense1", "Attend", units=3),
    ],
    ids=["second_condition", "lambda", "custom_class"],
)
def test_what_the_entries_cannot_express_is_refused(made, tmp_path, edit):
    with pytest.raises(NnetgenError, match=r"extra|lambda|LPCNet"):
        read_model(edited(made["2023"][0] / "whole.h5", tmp_path, edit), ReadOptions())


def test_lambda_bytecode_is_never_run(made, tmp_path):
    trace = tmp_path / "trace"
    function = eval(f"lambda x, **_: (open({str(trace)!r}, 'w').close(), x)[1]")
    bytecode = base64.b64encode(marshal.dumps(function.__code__)).decode()

    def edit(by_name):
        for layer in by_name.values():
            if layer["class_name"] == "Lambda":
                layer["config"]["function"][0] = bytecode

    folder, weights = made["2023"]
    path = edited(folder / "whole.h5", tmp_path, edit)
    assert_is_lpcnet(path, ODD, weights, "valid")
    KerasLayers(read_layers(path, ReadOptions())).run("embed_sig", np.zeros((1, 2), np.int32))
    assert not trace.exists()
    function(0)
    assert trace.exists()
