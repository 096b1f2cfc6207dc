"""`check` as a gate: what makes it fail, whom it blames, and the reports that it writes."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from xml.etree import ElementTree

import numpy as np
import pytest
from keras_files import functional, layer, write_h5
from projects import DATA, cli, write_tiny

import nnetgen
from nnetgen.plan.weights.store import Weights
from nnetgen.quant.tolerance import TOLERANCES
from nnetgen.verify import reports
from nnetgen.verify.comparison import compare

# What Keras gives for write_tiny's default model.
REFERENCE = DATA / "tiny_reference.npz"


@pytest.fixture
def model(tmp_path):
    return write_tiny(tmp_path / "tiny.h5")


@pytest.fixture
def generated(model, tmp_path):
    cli(model, "-o", tmp_path / "out")
    return tmp_path / "out"


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1, flags=re.S)
    assert count
    path.write_text(text)


def break_bias(monkeypatch, name, index, value):
    """Plant a fault in the generator, in one value of one layer's bias."""
    array = Weights.array

    def faulty(self, layer, role, values, *packing):
        if (layer, role) == (name, "bias"):
            values = values.copy()
            values[index] += value
        return array(self, layer, role, values, *packing)

    monkeypatch.setattr(Weights, "array", faulty)


def test_committed_sources_pass_when_reformatted(model, generated):
    for path in generated.iterdir():
        text = "\ufeff// Our licence\n" + path.read_text().replace("\n  ", "\n\t").replace(
            "f, ", "f ,"
        )
        path.write_bytes(text.replace("\n", "\r\n").encode())
    assert "pass" in cli("check", model, "--generated", generated, "--reference", REFERENCE).stdout


@pytest.mark.parametrize(("new", "numbers_pass"), [(r"\1 9.0f", False), (r"\1\g<2>9\3", True)])
def test_one_corrupt_weight_fails_however_slight(new, numbers_pass, model, generated):
    edit(generated / "tiny_data.c", r"(tiny_dense_bias[^;]*= \{\s*)(-?[\d.]+)(e...f)", new)
    result = json.loads(cli("check", model, "--generated", generated, "--json", status=1).stdout)
    assert result["outputs"][0]["passed"] == numbers_pass
    (stale,) = result["stale"]
    assert re.search(r"tiny_data.c differs .* line \d+, in the weights of layer dense$", stale)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda model, out: write_tiny(model, units=40),
        lambda model, out: (out / "nnet.c").unlink(),
        lambda model, out: edit(out / "tiny.c", "NNET_SIGMOID", "NNET_RELU"),
        lambda model, out: (out / "tiny_data.c").write_bytes(b"\xff\x00"),
    ],
)
def test_sources_that_may_not_fit_fail_without_being_run(spoil, model, generated, monkeypatch):
    spoil(model, generated)
    monkeypatch.setenv("CC", "false")
    assert (
        "generate the sources again"
        in cli("check", model, "--generated", generated, status=1).stdout
    )


def test_a_stale_weights_file_fails(model, tmp_path):
    cli(model, "-o", tmp_path, "--weights-file")
    write_tiny(model, change=lambda weights: weights["gru"]["bias"].fill(0))
    output = cli("check", model, "--generated", tmp_path, "--weights-file", status=1).stdout
    assert "tiny.bin differs from what the model gives now, in the weights of layer gru" in output


def test_a_missing_folder_is_bad_input(model, tmp_path):
    assert "not a folder" in cli("check", model, "--generated", tmp_path / "no", status=2).stderr


@pytest.mark.parametrize("name", ["gru", "dense"])
def test_a_broken_layer_is_named(name, model, monkeypatch):
    break_bias(monkeypatch, name, 2, 0.5)
    output = cli("check", model, "--reference", REFERENCE, status=1).stdout
    assert f"The first layer that diverges is {name}, at step 0, index 2 of example 0" in output


def test_a_wrong_plugin_is_named_against_keras(tmp_path):
    keras = pytest.importorskip("keras")
    layers = [keras.layers.Dense(4), keras.layers.ReLU(name="bent"), keras.layers.Dense(3)]
    keras.Sequential([keras.Input((None, 5)), *layers]).save(tmp_path / "m.keras")
    (tmp_path / "plugin.py").write_text(
        "from nnetgen import plugin\nbent = plugin.layer_named('bent')(lambda layer, x: abs(x))\n"
    )
    report = nnetgen.check(
        nnetgen.load(tmp_path / "m.keras", plugins=[tmp_path / "plugin.py"]), against="keras"
    )
    assert not report.passed
    assert report.first_divergence.name == "bent"
    assert report.first_divergence.place.expected == 0 < report.first_divergence.place.actual


def test_a_reference_of_other_weights_blames_no_layer(tmp_path):
    report = nnetgen.check(write_tiny(tmp_path / "m.h5", seed=1), reference=REFERENCE)
    assert (report.passed, report.first_divergence) == (False, None)
    assert "other weights" in report.caveats[0]


def test_layers_at_different_rates_are_all_traced(tmp_path):
    config = functional(
        layer("InputLayer", "x", batch_input_shape=[None, None, 3]),
        layer("Activation", "fast", "x", activation="tanh"),
        layer("MaxPooling1D", "pool", "fast", pool_size=[2], strides=[2]),
        layer("Dropout", "nothing", "pool", rate=0.5),
        layer("GlobalAveragePooling1D", "mean", "nothing"),
    )
    report = nnetgen.check(write_h5(tmp_path / "m.h5", config, {}), layers=True)
    assert [(x.name, x.passed) for x in report.layers] == [
        ("fast", True),
        ("pool", True),
        ("mean", True),
    ]


def test_the_earliest_step_is_found_wherever_the_time_axis_is():
    expected = np.ones((2, 3, 10))
    actual = expected.copy()
    actual[0, 0, 8], actual[1, 2, 4] = 9, 1.5
    result = compare("y", expected, actual, TOLERANCES["float32"], (3, None))
    assert (result.place.example, result.place.step, result.place.index) == (1, 4, 2)
    assert (result.largest_error, dict(result.over_time)[4]) == (8, 0.5)
    assert result.snr_db == pytest.approx(10 * np.log10(60 / 64.25))


def test_nan_never_passes(model, tmp_path):
    x = np.zeros((1, 9, 5), np.float32)
    x[0, 6, 1] = np.nan
    np.savez(tmp_path / "x.npz", x=x)
    loose = ["--atol", "1e30", "--rtol", "1e30"]
    output = cli("check", model, "--input", tmp_path / "x.npz", *loose, status=1).stdout
    assert "The first layer that diverges is conv, at step 5, index 0" in output
    assert not compare("y", np.ones(3), np.array([1, np.nan, 1]), TOLERANCES["int8"]).passed


def test_the_seed_and_the_tolerances_count(model, monkeypatch):
    break_bias(monkeypatch, "dense", 0, 0.01)
    first, again = (nnetgen.check(model, seed=1, **t) for t in ({"atol": 0.02}, {"rtol": 0.1}))
    assert first.passed and again.passed
    assert first.outputs[0].rms_error == again.outputs[0].rms_error
    other = nnetgen.check(model, seed=2, atol=0.001)
    assert not other.passed
    assert other.outputs[0].rms_error != first.outputs[0].rms_error


def test_reports_hold_the_failure_and_keep_names_as_text(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    odd = '<script>&"$\\x$\x1b'
    break_bias(monkeypatch, "gru" + odd, 2, 0.5)
    model, xml, page = write_tiny(tmp_path / "m.h5", suffix=odd), tmp_path / "r.xml", tmp_path / "r"
    cli("check", model, "--junit", xml, "--html", page, status=1)
    suite = ElementTree.parse(xml).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert f"diverges is gru{odd[:-1]}?" in suite.find("testcase/failure").text
    text = page.read_text()
    assert "<script" not in text
    assert all(url.startswith("data:") for url in re.findall(r'(?:src|href)="(.*?)"', text))
    plots = re.findall(r'base64,(.*?)"', text)
    assert len(plots) == 2
    for plot in plots:
        assert f"gru{odd[:-1]}?" in "".join(
            ElementTree.fromstring(base64.b64decode(plot)).itertext()
        )


def test_a_page_without_matplotlib_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(reports, "find_spec", lambda name: None)
    assert "install matplotlib" in cli("check", "no.h5", "--html", tmp_path / "r", status=2).stderr


def test_a_result_never_replaces_the_data(model, tmp_path):
    data = shutil.copy(REFERENCE, tmp_path)
    assert "is an input" in cli("check", model, "--input", data, "--junit", data, status=2).stderr
    assert "is an input" in cli("run", model, "--input", data, "-o", data, status=2).stderr
    cli("run", model, "--input", data, "-o", tmp_path / "new" / "y")
    outputs = (np.load(path)["output_0"] for path in (tmp_path / "new" / "y", data))
    np.testing.assert_allclose(*outputs, atol=1e-5)


def test_progress_shows_on_a_terminal_and_not_in_a_log(model):
    assert cli("check", model).stderr == ""
    ours, terminal = os.openpty()
    command = [sys.executable, "-m", "nnetgen", "check", model, "--json"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as run:
        os.close(terminal)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", 0) as screen:
            while part := screen.read(4096):
                shown += part
        assert json.load(run.stdout)["passed"]
    assert b"Compiling with" in shown
