"""Each comparison fails when one layer has other weights, at every precision."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from c_program import compile_c
from keras_files import functional, layer, write_h5
from onnx_files import by_runtime, write
from outcomes import noise
from projects import DATA, QUICK, write_tiny

import nnetgen
from nnetgen import pipeline
from nnetgen.quant.tolerance import TOLERANCES

each_precision = pytest.mark.parametrize("precision", TOLERANCES)


def with_other_weights(name, role):
    def change(weights):
        weights[name][role] = weights[name][role][::-1].copy()

    return change


def data_of(path, **options):
    return nnetgen.sources(path, name="net", **options)["net_data.c"]


@each_precision
@pytest.mark.parametrize("changed", [("conv", "kernel"), ("gru", "recurrent_kernel")])
@pytest.mark.long_for("changed0-(float16|int8)|changed1-float16")
def test_check_fails_against_a_reference(changed, precision, tmp_path):
    options = {"precision": precision, "reference": DATA / "tiny_reference.npz"}
    assert nnetgen.check(write_tiny(tmp_path / "m.h5"), **options).passed
    other = write_tiny(tmp_path / "m.h5", change=with_other_weights(*changed))
    assert not nnetgen.check(other, **options).passed


def classifier(path, seed, last, bias):
    """Its hidden layer follows from the seed. A softmax or one large bias hides that layer."""
    text = f"""(float[1, 40] x) => (float[] y) {{
        h = MatMul(x, hidden) a = Tanh(h) z = Gemm(a, head, bias) y = {last}(z)
    }}"""
    weights = {"hidden": noise(40, 32, seed=seed) / 6, "head": noise(32, len(bias), seed=9) / 20}
    return write(path, text, **weights, bias=np.float32(bias))


HIDING = [("Softmax", [8] + [0] * 2999), ("Softmax", [0] * 3000), ("Identity", [150] + [0] * 39)]


@each_precision
@pytest.mark.parametrize(("last", "bias"), HIDING)
@pytest.mark.long_for("float16|bias1-float32")
def test_no_large_value_hides_other_weights(last, bias, precision, tmp_path):
    own, other = (classifier(tmp_path / f"{n}.onnx", n, last, bias) for n in (1, 2))
    x = noise(4, 1, 40)
    reference = {"input_0": x, "output_0": np.stack([by_runtime(own, x=row)[0] for row in x])}
    assert nnetgen.check(own, precision=precision, reference=reference).passed
    assert not nnetgen.check(other, precision=precision, reference=reference).passed


@each_precision
@pytest.mark.parametrize(("last", "bias"), HIDING)
def test_check_fails_when_only_the_c_has_other_weights(
    last, bias, precision, tmp_path, monkeypatch
):
    own, other = (classifier(tmp_path / f"{n}.onnx", n, last, bias) for n in (1, 2))
    generate, wrong = pipeline.model_code, data_of(other, precision=precision)

    def with_other_data(*arguments):
        plan, files = generate(*arguments)
        return plan, files | {"net_data.c": wrong}

    monkeypatch.setattr(pipeline, "model_code", with_other_data)
    monkeypatch.setattr("nnetgen.verify.tracing.trace", lambda *arguments: ())
    assert not nnetgen.check(own, name="net", precision=precision).passed


@each_precision
def test_the_self_test_fails(precision, tmp_path):
    own = write_tiny(tmp_path / "m.h5", units=20)
    nnetgen.generate(own, tmp_path, name="net", precision=precision, self_test=True)
    change = with_other_weights("gru", "recurrent_kernel")
    other = write_tiny(tmp_path / "m.h5", units=20, change=change)
    (tmp_path / "other.c").write_text(data_of(other, precision=precision))
    (tmp_path / "main.c").write_text(
        """#include "net.h"
        int net_self_test(net_state *);
        int main(void) { static net_state state; return net_self_test(&state); }"""
    )
    for data, result in (("net_data.c", 1), ("other.c", 0)):
        compile_c(tmp_path, *QUICK.split(), "main.c", "net.c", "net_self_test.c", data, "-o", "t")
        assert subprocess.run([tmp_path / "t"]).returncode == result


def tensorflow_file(path, seed):
    tf = pytest.importorskip("tensorflow")
    hidden, head = noise(40, 32, seed=seed) / 6, noise(32, 40, seed=9) / 20
    function = tf.function(
        lambda x: tf.add(tf.tanh(x @ hidden) @ head, np.float32([150] + [0] * 39), "y"),
        [tf.TensorSpec((1, 40))],
        autograph=False,
    )
    path.write_bytes(function.get_concrete_function().graph.as_graph_def().SerializeToString())
    return path


@each_precision
@pytest.mark.parametrize("culprit", ["the exporter", "a pass"])
def test_the_comparison_at_conversion_fails(culprit, precision, tmp_path, monkeypatch):
    own, other = (tensorflow_file(tmp_path / f"{n}.pb", n) for n in (1, 2))
    assert nnetgen.sources(nnetgen.load(own, outputs=["y"]), precision=precision)
    wrong = nnetgen.load(other, outputs=["y"])
    if culprit == "a pass":
        monkeypatch.setattr(pipeline, "PASSES", [lambda graph, settings: wrong.entries[""]])
    else:
        monkeypatch.setattr(
            "nnetgen.readers.onnx.convert", lambda _, source, *rest: replace(wrong, source=source)
        )
    with pytest.raises(nnetgen.NnetgenError, match="it differs from TensorFlow"):
        nnetgen.sources(nnetgen.load(own, outputs=["y"]), precision=precision)


@pytest.mark.parametrize(
    ("activation", "gain", "bias", "word"),
    [("relu", 1, -99, "dead"), ("tanh", 1, 99, "saturated"), ("linear", 0, 2, "constant")],
)
def test_a_run_that_proves_nothing_is_warned_of(activation, gain, bias, word, tmp_path):
    config = functional(
        layer("InputLayer", "x", batch_input_shape=[None, 4]),
        layer("Dense", "y", "x", units=3, activation=activation),
    )
    weights = {"y": {"kernel": noise(4, 3) * gain, "bias": np.full(3, bias, np.float32)}}
    (warning,) = nnetgen.check(write_h5(tmp_path / "m.h5", config, weights)).warnings
    assert word in warning
    weights["y"] = {"kernel": noise(4, 3), "bias": noise(3)}
    assert not nnetgen.check(write_h5(tmp_path / "m.h5", config, weights)).warnings
