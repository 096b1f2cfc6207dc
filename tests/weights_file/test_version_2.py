"""Version 2 of the weights file, and the choice between the versions."""

import hashlib
import struct

import numpy as np
import pytest
from onnx_files import write
from projects import DATA, write_tiny

import nnetgen
from nnetgen.errors import WeightsWarning

REFERENCE = dict(np.load(DATA / "tiny_reference.npz"))


def file_of(model, **options):
    return nnetgen.sources(model, name="net", weights_file=True, **options)["net.bin"]


def version_of(model, **options):
    return struct.unpack_from("<I", file_of(model, **options), 4)[0]


def squares(folder, dtype):
    """x * x % 100"""
    text = f"({dtype}[1, 2] x) => ({dtype}[1, 2] y) {{ square = Mul(x, x) y = Mod(square, m) }}"
    return write(folder / "m.onnx", text, m=np.array(100, dtype))


def test_it_loads_and_gives_what_keras_does(tmp_path):
    model = write_tiny(tmp_path / "m.h5")
    assert (version_of(model), version_of(model, weights_version=2)) == (1, 2)
    (y,) = nnetgen.compile(model, weights_file=True, weights_version=2).run(REFERENCE)
    np.testing.assert_allclose(y, REFERENCE["output_0"], atol=1e-5)


def test_the_fingerprint_is_as_documented(tmp_path):
    text = "(float[1, 3] x) => (float[1, 5] y) { y = Gemm(x, W, b) }"
    model = write(
        tmp_path / "m.onnx", text, W=np.ones((3, 5), np.float32), b=np.ones(5, np.float32)
    )
    page = (DATA.parents[1] / "docs/weights-file.md").read_text(encoding="utf-8")
    lines = page.partition("```text\n")[2].partition("```")[0]
    assert file_of(model, weights_version=2)[8:16] == hashlib.sha256(lines.encode()).digest()[:8]


def test_a_model_that_version_1_cannot_hold_gets_version_2(tmp_path):
    model = squares(tmp_path, "uint8")
    assert version_of(model) == 2
    (y,) = nnetgen.compile(model, weights_file=True).run([np.uint8([[20, 3]])])
    assert y.ravel().tolist() == [44, 9]
    with pytest.raises(nnetgen.NnetgenError, match="Use --weights-version 2"):
        file_of(model, weights_version=1)


def test_integers_that_version_1_may_round_are_warned_of(tmp_path):
    model = squares(tmp_path, "int32")
    with pytest.warns(WeightsWarning, match="exact only up to 16,777,216"):
        assert version_of(model) == 1
    exact = nnetgen.compile(model, weights_file=True, weights_version=2)
    assert exact.run([np.int32([[4097, -3]])])[0].ravel().tolist() == [9, 9]
