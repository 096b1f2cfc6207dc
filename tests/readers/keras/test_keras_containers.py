"""Every container and way of storing weights, against the Keras that wrote it."""

import json
import re
import subprocess
import sys
import zipfile

import h5py
import keras_cases as cases
import numpy as np
import pytest
from keras_files import (
    assert_follows,
    graph_of,
    read,
    refusal,
    write_dense,
    write_zip,
    zip_members,
)

from nnetgen.ir import evaluate
from nnetgen.readers.keras import recognises, save_live

BUILDER = """
import {module} as k

def build(units=5, extra=False):
    print("building")
    layers = [k.layers.Conv1D(4, 2), k.layers.GRU(units, unroll=True), k.layers.Dense(3)]
    return k.Sequential([k.Input((4, 3)), *layers, *[k.layers.Dense(2, name="extra")] * extra])

def wider(): return build(6)
def longer(): return build(extra=True)
def shorter(): return k.Sequential([k.Input((4, 3)), *build().layers[:2]])
def broken(): return 1 / 0
def no_model(): return 3
"""


@pytest.fixture(params=[cases.KERAS_3, cases.TF_KERAS], scope="module")
def k(request):
    return cases.framework(request.param)


@pytest.fixture(scope="module")
def keras_3():
    return cases.framework(cases.KERAS_3)


def sequential(k):
    names = {}
    exec(BUILDER.format(module=k.__name__), names)
    return cases.randomise(names["build"]())


@pytest.fixture(scope="module")
def model(k):
    return sequential(k)


@pytest.fixture(scope="module")
def archive(model, tmp_path_factory):
    return cases.save(model, tmp_path_factory.mktemp("archive") / "model.keras")


@pytest.fixture(scope="module")
def weights(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "model.weights.h5"
    model.save_weights(str(path))
    return path


def test_content_decides_and_not_the_suffix(model, archive, tmp_path):
    (tmp_path / "zip.h5").write_bytes(archive.read_bytes())
    cases.save(model, tmp_path / "model.h5").rename(tmp_path / "hdf5.keras")
    for name in ("zip.h5", "hdf5.keras"):
        assert recognises(tmp_path / name)
        assert_follows(model, tmp_path / name)


def test_folder(model, archive, tmp_path):
    for name, data in zip_members(archive).items():
        (tmp_path / name).write_bytes(data)
    assert_follows(model, tmp_path)
    assert {path.name for path in read(tmp_path).source.files} == set(zip_members(archive))


def test_zipped_again_by_hand(model, archive, tmp_path):
    members = {f"model/{name}": data for name, data in zip_members(archive).items()}
    members["__MACOSX/model/._config.json"] = b"\0"
    assert_follows(model, write_zip(tmp_path / "model.zip", members, zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: re.sub(r"/(?!vars|\d)", r"\\", name),
        lambda name: name.replace("layers", "_layer_checkpoint_dependencies"),
    ],
    ids=["windows", "keras_2_13"],
)
def test_other_spellings_of_weight_paths(model, weights, tmp_path, rename):
    with h5py.File(weights) as old, h5py.File(tmp_path / "new.h5", "w") as new:

        def copy(name, item):
            if isinstance(item, h5py.Dataset):
                new[rename(name)] = item[()]

        old.visititems(copy)
    (tmp_path / "model.json").write_text(model.to_json())
    assert_follows(model, tmp_path / "new.h5", arch=str(tmp_path / "model.json"))


def test_weights_need_an_architecture(weights):
    assert "holds only weights" in refusal(weights)
    assert "--arch" in refusal(weights)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_architecture_as_json(model, weights, tmp_path, encoding):
    arch = tmp_path / "model.json"
    arch.write_text(json.dumps(json.loads(model.to_json()), indent=2), encoding)
    assert_follows(model, weights, arch=str(arch))
    assert read(weights, arch=str(arch)).source.files == (weights, arch)


def test_architecture_from_another_model_file(model, weights, archive):
    assert_follows(model, weights, arch=str(archive))


def test_architecture_given_as_the_model(model, tmp_path):
    (tmp_path / "model.json").write_text(model.to_json())
    assert "--arch" in refusal(tmp_path / "model.json")


def test_architecture_from_python(k, model, weights, tmp_path, capsys):
    script = tmp_path / "net.py"
    script.write_text(BUILDER.format(module=k.__name__))
    capsys.readouterr()
    assert_follows(model, weights, arch=f"{script}:build")
    assert capsys.readouterr().out == ""
    for function, words in {
        "wider": "has shape (4, 15), not the (any, 18)",
        "longer": "extra (Dense): its weight kernel is missing",
        "shorter": "unexpected weights (5, 3), (3,)",
        "broken": "line 12: ZeroDivisionError",
        "no_model": "not a Keras model",
        "absent": "no function or class named 'absent'",
    }.items():
        assert words in refusal(weights, arch=f"{script}:{function}")
    assert "net.py:NAME" in refusal(weights, arch=str(script))


def test_legacy_weights_go_by_order_when_names_differ(tmp_path):
    k = cases.framework(cases.TF_KERAS)
    trained, rebuilt = sequential(k), sequential(k)
    trained.save_weights(str(tmp_path / "weights.h5"))
    (tmp_path / "model.json").write_text(rebuilt.to_json())
    assert_follows(trained, tmp_path / "weights.h5", arch=str(tmp_path / "model.json"))
    assert (
        "in order" in read(tmp_path / "weights.h5", arch=str(tmp_path / "model.json")).warnings[0]
    )


def test_sharded_weights(keras_3, tmp_path):
    model = sequential(keras_3)
    index, arch = tmp_path / "model.weights.json", tmp_path / "model.json"
    model.save_weights(str(index), max_shard_size=330 / 2**30)
    arch.write_text(model.to_json())
    shards = sorted(tmp_path.glob("*.h5"))
    assert len(shards) > 2
    assert_follows(model, index, arch=str(arch))
    shards[1].unlink()
    assert shards[1].name in refusal(index, arch=str(arch))


def test_live_model(model, tmp_path):
    assert_follows(model, save_live(model, tmp_path))


def test_compiled_and_trained(k, tmp_path):
    model = k.Sequential([k.Input((3,)), k.layers.Dense(2, kernel_constraint="non_neg")])
    model.compile("adam", lambda a, b: (a - b) ** 2, run_eagerly=True)
    model.train_on_batch(np.ones((2, 3)), np.ones((2, 2)))
    for name in ("model.h5", "model.keras"):
        assert_follows(model, cases.save(model, tmp_path / name))


@pytest.mark.parametrize("freeze", ["layer", "model", "model_but_one"])
def test_frozen_layers_reorder_a_nested_model(k, freeze, tmp_path):
    L = k.layers
    inner = k.Sequential([k.Input((4,)), L.Dense(4), L.BatchNormalization(), L.Dense(4)])
    model = cases.randomise(k.Sequential([k.Input((4,)), inner, L.Dense(4)]))
    (inner.layers[0] if freeze == "layer" else inner).trainable = False
    inner.layers[-1].trainable = freeze != "model"
    assert_follows(model, cases.save(model, tmp_path / "model.h5"))


def test_nested_layers_renamed_after_their_weights_were_made(tmp_path):
    k = cases.framework(cases.TF_KERAS)
    L = k.layers
    inner = k.Sequential([k.Input((4,)), L.Dense(4), L.BatchNormalization(), L.Dense(4)])
    inner.layers[0].trainable = False
    for position, item in enumerate(inner.layers):
        item._name = f"renamed_{position}"
    model = cases.randomise(k.Sequential([k.Input((4,)), inner]))
    assert_follows(model, cases.save(model, tmp_path / "model.h5"))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "mixed_float16", "float64"])
def test_other_float_types_are_computed_in_float32(keras_3, dtype, tmp_path):
    k = keras_3
    stored, oracle = (
        cases.randomise(k.Sequential([k.Input((5,)), k.layers.Dense(3, "tanh", dtype=policy)]))
        for policy in (dtype, "float32")
    )
    oracle.set_weights([weight.astype(np.float32) for weight in stored.get_weights()])
    path = cases.save(stored, tmp_path / "model.keras")
    assert_follows(oracle, path)
    assert f"computes this model in {dtype}" in read(path).warnings[0]


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_lora(keras_3, suffix, tmp_path):
    L = keras_3.layers
    layers = [L.Embedding(7, 5, lora_rank=2), L.Conv1D(4, 2, lora_rank=2, lora_alpha=3)]
    layers += [L.Dense(3, lora_rank=2, lora_alpha=8)]
    model = cases.randomise(keras_3.Sequential([keras_3.Input((6,), dtype="int32"), *layers]))
    assert_follows(model, cases.save(model, tmp_path / f"model{suffix}"))


def test_quantised_by_keras(keras_3, tmp_path):
    def quantised(mode):
        layers = [keras_3.layers.Embedding(7, 6), keras_3.layers.Dense(4, name="d")]
        model = cases.randomise(keras_3.Sequential([keras_3.Input((5,), dtype="int32"), *layers]))
        model.quantize(mode)
        return model, cases.save(model, tmp_path / f"{mode}.keras")

    assert_follows(*quantised("int8"))
    assert re.search(r"d \(Dense\).*int4", refusal(quantised("int4")[1]))


@pytest.mark.parametrize(
    ("saved_by", "override", "slope"),
    [("2.2.4", None, 0.2), ("3.1.0", None, 1 / 6), ("3.1.0", "2", 0.2), ("2.15.0", "3", 1 / 6)],
)
def test_meaning_follows_the_version(saved_by, override, slope, tmp_path):
    linear = graph_of(write_dense(tmp_path / "linear.h5"))
    path = write_dense(tmp_path / "model.h5", saved_by, activation="hard_sigmoid")
    x = [np.array([[1.0, -2, 0.5]])]
    expected = slope * evaluate(linear, x)[0] + 0.5
    np.testing.assert_allclose(
        evaluate(graph_of(path, keras_version=override), x)[0], expected, 1e-6
    )


def test_versions_that_are_refused(tmp_path):
    assert "reads 1.0 to 3.x" in refusal(write_dense(tmp_path / "a.h5", "0.3.3"))
    assert "--keras-version" in refusal(write_dense(tmp_path / "c.h5", "4.0.0"))
    assert "'new'" in refusal(write_dense(tmp_path / "d.h5"), keras_version="new")
    assert read(write_dense(tmp_path / "e.h5", None), keras_version="2.2.4").entries


def test_subclassed_model(keras_3, tmp_path):
    class Custom(keras_3.Model):
        def call(self, x):
            return x

    model = Custom()
    model(np.ones((1, 2)))
    assert "subclassed" in refusal(cases.save(model, tmp_path / "model.keras"))


def test_reading_imports_no_framework(tmp_path):
    script = (
        "import sys, pathlib; from nnetgen import options, readers;"
        "readers.read_model(pathlib.Path(sys.argv[1]), options.ReadOptions());"
        "print({'keras', 'tensorflow', 'tf_keras', 'torch', 'jax'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, write_dense(tmp_path / "model.h5")]
    assert subprocess.check_output(command, text=True).strip() == "set()"
