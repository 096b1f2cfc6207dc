"""The commands, their JSON and their exit statuses."""

import json
import os
import subprocess
import sys
from pathlib import Path

import keras_cases as cases
import numpy as np
import pytest
from click.testing import CliRunner

import nnetgen
from nnetgen.cli import main

LPCNET = Path(__file__).parents[1] / "data/lpcnet.h5"


def command(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def result_of(*words):
    done = command(*words, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def two_way(tmp_path_factory):
    """A model that cannot stream, with inputs and Keras's outputs."""
    keras, folder = cases.framework(cases.KERAS_3), tmp_path_factory.mktemp("two_way")
    both = keras.layers.Bidirectional(keras.layers.GRU(3, return_sequences=True), name="both")
    model = cases.randomise(keras.Sequential([keras.Input((None, 2)), both]))
    (x,) = cases.make_inputs(model)
    np.savez(folder / "data.npz", input_0=x, output_0=cases.predict(model, [x])[0])
    return cases.save(model, folder / "model.keras"), folder / "data.npz"


def test_conversion_is_byte_stable_and_imports_no_framework(tmp_path):
    script = (
        "import sys; from nnetgen.cli import main; main(sys.argv[1:], standalone_mode=False)\n"
        "assert not {'tensorflow', 'keras', 'tf_keras', 'torch'} & set(sys.modules)"
    )
    for seed in "12":
        words = [sys.executable, "-c", script, LPCNET, "-o", tmp_path / seed]
        subprocess.run(words, check=True, env=os.environ | {"PYTHONHASHSEED": seed})
    first, second = ({p.name: p.read_bytes() for p in (tmp_path / s).iterdir()} for s in "12")
    assert first == second
    assert set(first) == {"lpcnet.h", "lpcnet.c", "lpcnet_data.c", "nnet.h", "nnet.c"}


def test_inspect_gives_ports_delay_and_the_size_of_the_state():
    summary = result_of("inspect", LPCNET)
    frame, sample = summary["entries"]
    assert (frame["name"], frame["delay"], sample["delay"]) == ("frame", 4, 0)
    assert [(p["name"], p["type"], p["held"]) for p in sample["inputs"]] == [
        ("signal", "int32_t", False),
        ("condition", "float", True),
    ]
    host = nnetgen.compile(nnetgen.load(LPCNET, entry="frame")).machine
    assert frame["ram"] == host.ffi.sizeof("lpcnet_frame_state")
    assert "8x4 blocks and diagonal" in command("inspect", LPCNET).stdout


def test_check_says_what_it_compared_with():
    report = result_of("check", LPCNET, "--against", "keras")
    assert report["passed"] and report["against"].startswith("tf-keras")
    assert [output["name"] for output in report["outputs"]] == ["frame/condition", "sample/dual_fc"]


def test_a_quantised_check_follows_a_long_run():
    report = result_of("check", LPCNET, "--entry", "sample", "--precision", "int8")
    (drift,) = report["drift"]
    assert report["passed"] and drift["steps"] == 10_000
    assert all(0 < error < 0.01 for error in drift["errors"])


def test_only_data_gives_a_length_to_a_model_that_cannot_stream(two_way, tmp_path):
    model, data = two_way
    refused = command(model, "-o", tmp_path / "out")
    assert refused.exit_code == 2 and "both" in refused.stderr and "--steps" in refused.stderr
    assert command("run", model, "--input", data, "-o", tmp_path / "y").exit_code == 0
    np.testing.assert_allclose(
        np.load(tmp_path / "y")["output_0"], np.load(data)["output_0"], atol=1e-5
    )


@pytest.mark.parametrize(("change", "status"), [(0, 0), (1e-3, 1), (np.nan, 1)])
def test_check_against_a_reference(two_way, change, status, tmp_path):
    arrays = dict(np.load(two_way[1]))
    arrays["output_0"][1, 5, 2] += change
    np.savez(tmp_path / "reference.npz", **arrays)
    assert (
        command("check", two_way[0], "--reference", tmp_path / "reference.npz").exit_code == status
    )


@pytest.mark.parametrize("change", [0, 1e-3])
def test_a_quantised_check_notes_a_reference_that_float32_would_fail(two_way, change, tmp_path):
    arrays = dict(np.load(two_way[1]))
    np.savez(tmp_path / "y.npz", **arrays | {"output_0": arrays["output_0"] + change})
    report = result_of("check", two_way[0], "--precision=int8", "--reference", tmp_path / "y.npz")
    assert any("other weights" in caveat for caveat in report["caveats"]) == bool(change)


def test_bench_gives_the_typical_and_the_slowest_step():
    (timing,) = result_of("bench", LPCNET, "--entry", "frame")["entries"]
    assert 0 < timing["typical"] <= timing["slowest"]


def test_the_api_takes_a_live_model():
    keras = cases.framework(cases.KERAS_3)
    model = cases.randomise(keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)]))
    x = np.float32([[1, 2, 3]])
    cases.assert_close(nnetgen.compile(model).run([x]), cases.predict(model, [x]))
    assert nnetgen.check(model, against="keras").passed


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.h5"], "missing.h5"),
        ([__file__], "test_command_line.py"),
        ([LPCNET, "--fast"], "--fast"),
        ([LPCNET, "--entry", "sampel"], "sample"),
        ([LPCNET, "--name", "2x"], "identifier"),
        ([LPCNET, "--block", "100000"], "--block"),
        ([LPCNET, "--target", "z80"], "generic"),
        ([LPCNET, "--keep-float", "gru_c"], "gru_a"),
        ([LPCNET, "--input-shape", "1,many"], "1,time,40"),
        (
            [LPCNET, "--format", "layers", "--precision", "int8", "--steps", "3"],
            "--steps, --precision",
        ),
        ([LPCNET, "--format", "layers", "--nnet-header", "nnet.h"], "runtime"),
        ([LPCNET, "--nnet-source", "x.c"], "--format model"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(words, cause, tmp_path):
    done = command(*words, "-o", tmp_path / "out")
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"input_0": np.zeros((1, 9, 20))}, "input_1 (or pitch)"),
        ({"features": np.zeros((1, 20, 9)), "pitch": np.zeros((1, 9))}, "(1, time, 20)"),
        ({"features": np.zeros((1, 9, 20)), "pitch": np.zeros((1, 8))}, "numbers of steps"),
        ({"features": np.zeros((1, 4, 20)), "pitch": np.zeros((1, 4))}, "too short"),
        ({"features": np.zeros((9, 20)), "pitch": np.zeros(9)}, "lacks an axis for examples"),
    ],
)
def test_data_that_does_not_fit_is_refused(arrays, cause, tmp_path):
    np.savez(tmp_path / "x.npz", **arrays)
    done = command(
        "run", LPCNET, "--entry", "frame", "--input", tmp_path / "x.npz", "-o", tmp_path / "y"
    )
    assert done.exit_code == 2 and cause in done.stderr


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    done = command("check", LPCNET)
    assert done.exit_code == 2 and "no-such-compiler" in done.stderr
