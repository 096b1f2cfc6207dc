"""Files from Keras 1.2.2, against the outputs that it gave. keras_1/make.py writes them."""

import gzip
import json
from pathlib import Path

import h5py
import pytest
from keras_cases import assert_close, evaluate_examples
from keras_files import graph_of, h5_config, refusal, set_h5_config
from outcomes import assert_survives_damage


def unpacked(name, folder):
    packed = Path(__file__).parents[2] / "data" / "keras_1" / f"{name}.h5.gz"
    (path := folder / "model.h5").write_bytes(gzip.decompress(packed.read_bytes()))
    return path


@pytest.mark.parametrize("backend", ["tensorflow", "theano"])
@pytest.mark.parametrize("name", ["image", "sequence", "merged"])
def test_whole_and_with_weights_and_json_apart(name, backend, tmp_path):
    path, weights = unpacked(f"{name}_{backend}", tmp_path), tmp_path / "weights.h5"
    (arch := tmp_path / "arch.json").write_text(json.dumps(h5_config(path)))
    with h5py.File(path) as file, h5py.File(weights, "w") as apart:
        inputs, outputs = ([x[()] for x in group.values()] for group in file["reference"].values())
        apart.attrs.update(file["model_weights"].attrs)
        for key, group in file["model_weights"].items():
            file.copy(group, apart, key)
    assert_close(evaluate_examples(graph_of(path), inputs), outputs)
    assert_close(evaluate_examples(graph_of(weights, arch=str(arch)), inputs), outputs)


def test_normalising_by_the_batch_is_refused(tmp_path):
    config = h5_config(path := unpacked("image_theano", tmp_path))
    config["config"][2]["config"]["mode"] = 2
    set_h5_config(path, config)
    assert "(BatchNormalization): unknown option mode=2" in refusal(path)


def test_damage(tmp_path):
    assert_survives_damage(unpacked("merged_theano", tmp_path), 64)
