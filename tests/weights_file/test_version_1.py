"""Weights files that release 0.1.0 wrote load into today's code, and give the same results."""

import functools
import json

import numpy as np
import pytest
from projects import DATA

import nnetgen
from nnetgen import pipeline

FOLDER = DATA / "weights_v1"
CASES = json.loads((FOLDER / "cases.json").read_text())
RELEASE = dict(np.load(FOLDER / "release.npz"))


def stored(prefix):
    return [values for key, values in RELEASE.items() if key.startswith(prefix)]


@functools.cache
def model_of(name):
    reading = dict(CASES["models"][name])
    if "arch" in reading:
        pytest.importorskip("torch")
        reading["arch"] = str(FOLDER / reading["arch"])
    shapes = {key: tuple(shape) for key, shape in reading.pop("input_shapes", {}).items()}
    return nnetgen.load(FOLDER / name, input_shapes=shapes, **reading)


@pytest.mark.parametrize("label", CASES["options"])
@pytest.mark.parametrize("name", CASES["models"])
def test_a_stored_file_gives_the_results_of_its_release(name, label, monkeypatch):
    generate, file = pipeline.model_code, RELEASE[f"{name}/{label}/file"].tobytes()

    def with_the_stored_file(*arguments):
        plan, files = generate(*arguments)
        assert "net.bin" in files
        return plan, files | {"net.bin": file}

    monkeypatch.setattr(pipeline, "model_code", with_the_stored_file)
    options = {"name": "net", "weights_file": True, **CASES["options"][label]}
    outputs = nnetgen.compile(model_of(name), **options).run(stored(f"{name}/input_"))
    for output, expected in zip(outputs, stored(f"{name}/{label}/output_"), strict=True):
        np.testing.assert_allclose(output, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
