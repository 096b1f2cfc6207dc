"""What a user sees of --activations: its options, its messages, and its report."""

import json
import logging
import re

import boards
import keras_cases as cases
import numpy as np
import pytest
from projects import ROOT, cli, shell

import nnetgen
from nnetgen import examples, pipeline
from nnetgen.toolchain.cross import CrossCompiler

RANDOM = np.random.default_rng(0)
X, UNSEEN = RANDOM.standard_normal((2, 8, 60, 6), np.float32)
INT8 = {"activations": "int8", "calibrate": {"input_0": X}}


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    monkeypatch.setattr("nnetgen.verify.drift.LONG_RUN_STEPS", 200)


def make_network(seed=0):
    keras = cases.framework(cases.KERAS_3)
    stack = [
        keras.Input((None, 6), name="x"),
        keras.layers.Conv1D(12, 3, padding="same", name="conv"),
        keras.layers.ReLU(name="relu"),
        keras.layers.GRU(10, return_sequences=True, name="gru"),
        keras.layers.Dense(4, "softmax", name="y"),
    ]
    return cases.randomise(keras.Sequential(stack), seed)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A model, its calibration data, and a reference whose labels are right four times in five."""
    folder, network = tmp_path_factory.mktemp("calibrated"), make_network()
    (y,) = cases.predict(network, [UNSEEN])
    labels = (y.argmax(-1) + (np.arange(60) % 5 == 0)) % 4
    np.savez(folder / "x.npz", x=X)
    np.savez(folder / "r.npz", input_0=UNSEEN, output_0=y, labels=labels)
    path = cases.save(network, folder / "net.keras")
    return path, ("--activations", "int8", "--calibrate", folder / "x.npz"), folder / "r.npz"


@pytest.mark.parametrize(
    ("options", "ctype"),
    [([], "int8_t"), (["--activations", "int16"], "int16_t"), (["--ports", "float"], "float")],
)
def test_the_ports(options, ctype, project, tmp_path):
    path, words, reference = project
    done = cli(path, "-o", tmp_path, *words, *options, "--depfile", tmp_path / "d")
    assert re.search(r"y has an RMS error of 0\.\d\d% of its peak", done.stdout)
    header = (tmp_path / "net.h").read_text()
    assert f"const {ctype} *x, {ctype} *y" in header and "x.npz" in (tmp_path / "d").read_text()
    cli("run", path, *words, *options, "--input", reference, "-o", tmp_path / "y.npz")
    y, macros = (
        np.load(tmp_path / "y.npz")["output_0"],
        dict(re.findall(r"NET_Y_(\w+) \(?([-\d.e]+)", header)),
    )
    assert y.dtype.name == {"float": "float32"}.get(ctype, ctype[:-2])
    real = float(macros.get("SCALE", 1)) * (y - float(macros.get("ZERO_POINT", 0)))
    np.testing.assert_allclose(real, np.load(reference)["output_0"], atol=0.015)


def test_the_same_data_gives_the_same_code(project, tmp_path):
    path, words, _ = project
    for threads, core in (("1", "Nehalem"), ("2", "")):
        settings = {
            "OPENBLAS_NUM_THREADS": threads,
            "OPENBLAS_CORETYPE": core,
            "PYTHONHASHSEED": threads,
        }
        shell("nnetgen", path, "-o", tmp_path / threads, *words, **settings)
    for file in (tmp_path / "1").iterdir():
        assert file.read_bytes() == (tmp_path / "2" / file.name).read_bytes()


@pytest.mark.parametrize(
    "options", [{"self_test": True, "optimize": "size"}, {"weights_file": True}]
)
def test_no_floating_point_routine_is_called(options, project, tmp_path):
    paths = nnetgen.generate(project[0], tmp_path, target="cortex-m0", **INT8, **options)
    units = [path.name for path in paths if path.suffix == ".c"]
    CrossCompiler(boards.require_board("cortex-m0")).compile(tmp_path, units)
    assert not boards.float_routines(*tmp_path.glob("*.o"))


def test_the_report(project, tmp_path):
    path, words, reference = project
    files = "--html", tmp_path / "r.html", "--junit", tmp_path / "r.xml"
    report = json.loads(
        cli("check", path, *words, "--reference", reference, "--json", *files).stdout
    )
    score = report["accuracy"]
    assert report["code"][0]["largest_error"] == 0
    assert (score["count"], score["expected"]) == (480, 0.8) and 0.95 < score["agreement"] < 1
    assert (
        np.sum(score["confusion"]) == 480 and np.trace(score["confusion"]) / 480 == score["actual"]
    )
    assert {cost["name"] for cost in report["costs"]} == {"x", "conv", "gru", "y"}
    assert "confusion matrix" in (tmp_path / "r.html").read_text()
    assert 'name="accuracy"' in (tmp_path / "r.xml").read_text()


def test_a_drop_in_accuracy_can_fail_the_check(project):
    data = dict(np.load(project[2]))
    data["labels"] = np.eye(4)[data["output_0"].argmax(-1)]
    drop = nnetgen.check(project[0], reference=data, **INT8).accuracy.drop
    assert nnetgen.check(project[0], reference=data, max_accuracy_drop=drop, **INT8).passed
    report = nnetgen.check(project[0], reference=data, max_accuracy_drop=drop / 2, **INT8)
    assert "The accuracy drops by" in report.findings[0]


def test_labels_of_a_float_model_and_labels_that_do_not_fit(project):
    data = dict(np.load(project[2]))
    data["labels"] = data["output_0"][:, -1].argmax(-1)
    assert nnetgen.check(project[0], reference=data).accuracy.actual == 1
    data["labels"] = data["labels"][:3]
    assert "fits no output" in nnetgen.check(project[0], reference=data).warnings[0]
    for given, words in (({"reference": data}, "fits no output"), ({}, "needs an array `labels`")):
        with pytest.raises(nnetgen.NnetgenError, match=words):
            nnetgen.check(project[0], max_accuracy_drop=1, **given)


def test_the_check_finds_other_weights(project):
    (y,) = cases.predict(make_network(1), [X])
    assert not nnetgen.check(project[0], reference={"input_0": X, "output_0": y}, **INT8).passed
    assert nnetgen.check(project[0], against="keras", **INT8).passed


def test_saturation_on_other_data_is_reported(project):
    report = nnetgen.check(project[0], input={"input_0": 3 * UNSEEN}, **INT8)
    saturated = {cost.name: cost.saturated for cost in report.costs}
    limit = 128 * nnetgen.inspect(project[0], **INT8).entries[0].inputs[0].scale
    assert saturated["x"] == pytest.approx(np.mean(np.abs(3 * UNSEEN) > limit), rel=0.1)
    assert saturated["gru"] == 0 and "more data" in report.advice[0]


def test_the_advice_helps():
    """A small signal goes through one layer beside a large one that is then dropped."""
    keras = cases.framework(cases.KERAS_3)
    names = "first", "mixed", "last"
    network = keras.Sequential(
        [keras.Input((None, 6)), *(keras.layers.Dense(6, name=x) for x in names)]
    )
    cases.randomise(network)
    network.layers[1].set_weights([np.eye(6), np.array([200.0, 0, 0, 0, 0, 0])])
    network.layers[2].set_weights([np.diag([0, 1, 1, 1, 1, 1]), np.zeros(6)])
    model, options = nnetgen.load(network), INT8 | {"input": {"input_0": UNSEEN}}
    before = nnetgen.check(model, **options)
    assert before.costs[0].name == "mixed" and "--int16 mixed" in before.advice[0]
    for remedy in ("int16", "keep_float"):
        after = nnetgen.check(
            model, **options, **{remedy: ["mixed", "last"][: 1 + (remedy != "int16")]}
        )
        assert after.passed and after.outputs[0].rms_error < before.outputs[0].rms_error / 2


def test_features_that_one_scale_cannot_hold_are_warned_of():
    keras, sizes = cases.framework(cases.KERAS_3), np.float32(100 ** np.arange(6))
    stack = [keras.layers.Rescaling(1 / sizes, name="scale"), keras.layers.Dense(3)]
    model = nnetgen.load(cases.randomise(keras.Sequential([keras.Input((None, 6)), *stack])))
    options = {"activations": "int16", "calibrate": {"input_0": X * sizes}}
    with pytest.warns(UserWarning, match="has an RMS error of"):
        report = nnetgen.check(model, **options)
    assert not report.passed and "--keep-float scale would" in report.advice[0]
    assert nnetgen.check(model, keep_float=["scale"], **options).passed


@pytest.mark.parametrize("layer", ["conv", "gru", "y"])
@pytest.mark.long_for("conv|y")
def test_a_layer_may_be_raised_or_kept(layer, project):
    raised = nnetgen.check(project[0], int16=[layer], **INT8)
    assert raised.passed and {cost.name: cost.bits for cost in raised.costs}[layer] == 16
    assert nnetgen.check(project[0], keep_float=[layer], **INT8).passed
    matrices = nnetgen.inspect(project[0], keep_float=[layer], **INT8).matrices
    assert {x.layer for x in matrices if "float32" in x.storage} == {layer}


def test_retrained_weights_load(project, monkeypatch):
    options = INT8 | {"name": "net", "weights_file": True}
    other, generate = make_network(1), pipeline.model_code
    file = nnetgen.sources(nnetgen.load(other, ports="float"), **options)["net.bin"]

    def with_the_other_file(*arguments):
        plan, made = generate(*arguments)
        return plan, made | {"net.bin": file}

    monkeypatch.setattr(pipeline, "model_code", with_the_other_file)
    (y,) = nnetgen.compile(nnetgen.load(project[0], ports="float"), **options).run([UNSEEN])
    np.testing.assert_allclose(y, cases.predict(other, [UNSEEN])[0], atol=0.015)


def test_state_is_carried_from_call_to_call():
    keras = cases.framework(cases.KERAS_3)
    stack = [
        keras.Input((5, 6), batch_size=1),
        keras.layers.LSTM(9, return_sequences=True, stateful=True),
    ]
    network = cases.randomise(keras.Sequential(stack))
    compiled = nnetgen.compile(
        nnetgen.load(network, ports="float"), **INT8 | {"activations": "int16"}
    )
    expected = [network(x[None]) for x in np.split(UNSEEN[0], 12)]
    np.testing.assert_allclose(compiled.run([UNSEEN[:1]])[0].ravel(), np.ravel(expected), atol=0.01)


@pytest.mark.filterwarnings("ignore:--calibrate")
def test_lpcnet_with_its_held_input_and_two_entry_points():
    model, data = nnetgen.load(ROOT / "tests/data/lpcnet.h5"), {}
    for entry in pipeline.plan(model, pipeline.CodeOptions()).entries:
        made = examples.make_up(entry, model.entries[entry.name], 3, 100, seed=0).inputs
        data |= {f"{entry.name}/input_{index}": x for index, x in enumerate(made)}
    report = nnetgen.check(model, activations="int16", calibrate=data)
    assert report.passed and [code.largest_error for code in report.code] == [0, 0]


def test_progress_is_told(project, caplog):
    logger = logging.getLogger("nnetgen.progress")
    logger.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, logger.name):
        nnetgen.inspect(project[0], **INT8)
    logger.removeHandler(caplog.handler)
    shares = [record.share for record in caplog.records]
    assert shares == sorted(shares) and shares[0] == 0 and 0.8 < shares[-1] < 1


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (X[:1, :5], "too short: it has 5 steps"),
        (X[:0], "must be numbers"),
        (np.ones_like(X), "constant"),
        (np.broadcast_to(X[0, 0], X.shape), "every step is the same"),
        (np.where(X[2, 3, 4] == X, np.nan, X), r"not finite: it holds nan at \[2, 3, 4\]"),
        (np.where(X > 3, 1e300, X.astype(float)), "not finite"),
        (X[..., :5], r"has shape \(8, 60, 5\)"),
        (X.swapaxes(1, 2), r"must fit \(1, time, 6\)"),
    ],
)
def test_bad_data_is_named(data, words, project):
    with pytest.raises(nnetgen.NnetgenError, match=f"--calibrate: .*{words}"):
        nnetgen.sources(project[0], activations="int8", calibrate={"input_0": data})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"activations": "int8"}, "needs --calibrate"),
        ({"calibrate": "x.npz"}, "need --activations"),
        (INT8 | {"calibrate": "absent.npz"}, "cannot read absent.npz"),
        (INT8 | {"int16": ["grue"]}, "--int16: the model has no layer named 'grue'"),
        (INT8 | {"precision": "float16"}, "the weights are int8"),
        (INT8 | {"format": "layers"}, "--activations cannot apply"),
    ],
)
def test_mistakes_in_the_options(options, words, project):
    with pytest.raises(nnetgen.NnetgenError, match=words):
        nnetgen.sources(project[0], **options)


def test_a_layer_with_no_integer_form_is_named_with_the_way_out():
    keras = cases.framework(cases.KERAS_3)
    odd = keras.layers.Activation("sparsemax", name="odd")
    model = nnetgen.load(keras.Sequential([keras.Input((None, 6)), keras.layers.Dense(5), odd]))
    with pytest.raises(
        nnetgen.ModelError, match=r"(?s)odd \(Activation\).*no integer form.*--keep-float"
    ):
        nnetgen.sources(model, **INT8)
    assert nnetgen.check(model, keep_float=["odd"], **INT8).passed
