"""ONNX graphs on which the obvious formula, or a newer opset's meaning, gives wrong numbers."""

import numpy as np
import pytest
from onnx_files import by_runtime, write
from outcomes import assert_gives, noise
from projects import QUICK

import nnetgen

# Each build rounds in its own way.
BUILDS = [QUICK, "-O2", "-O2 -ffast-math"]


def in_c(path, *inputs):
    return nnetgen.compile(path).run(inputs)


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("y = Equal(x, big)", "bool"),
        ("p = Mul(x, x) y = Mod(p, prime)", "int32"),
        ("d = Div(x, three) y = Mod(d, prime)", "int32"),
        ("m = ReduceMean<axes = [1]>(x) y = Mod(m, prime)", "int32"),
        ("n = Cast<to = 2>(x) y = Add(n, n)", "uint8"),
        ("s = CumSum(x, one) y = Mod(s, prime)", "int32"),
    ],
)
def test_integers_are_exact(body, result, tmp_path):
    values = {"big": 16_777_217, "prime": 1009, "three": 3, "one": 1}
    path = write(
        tmp_path / "m.onnx",
        f"(int32[1, 5] x) => ({result}[] y) {{ {body} }}",
        **{name: np.int32(value) for name, value in values.items() if name in body},
    )
    x = np.int32([[16_777_216, 16_777_217, -16_777_219, 201, -7]])
    np.testing.assert_array_equal(in_c(path, x)[0], by_runtime(path, x=x)[0])


@pytest.mark.parametrize("flags", BUILDS)
@pytest.mark.parametrize(
    "body",
    [
        "y = LayerNormalization(x, ones)",
        "y = InstanceNormalization(x, one, zero)",
        "n = BatchNormalization(x, one, zero, mean, one) y = MatMul(n, W)",
    ],
)
@pytest.mark.long_for("-O2$")
def test_normalisation_of_data_with_a_large_offset(body, flags, tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", flags)
    values = {"ones": [1] * 50, "one": [1], "zero": [0], "mean": [30_000], "W": np.eye(50)}
    path = write(
        tmp_path / "m.onnx",
        f"(float[1, 1, 50] x) => (float[] y) {{ {body} }}",
        **{name: np.float32(value) for name, value in values.items() if f" {name}" in body},
    )
    x = noise(1, 1, 50) + 30_000
    wide = np.float64(x)
    mean, variance = (30_000, 1) if "Batch" in body else (wide.mean(), wide.var())
    # ONNX Runtime itself loses these digits, so the standard's formula in float64 is the judge.
    np.testing.assert_allclose(
        in_c(path, x)[0], (wide - mean) / np.sqrt(variance + 1e-5), atol=1e-4
    )


@pytest.mark.parametrize("flags", BUILDS)
@pytest.mark.parametrize("shape", ["1, 2000000, 1", "1, 300000, 3", "1, time, 1"])
@pytest.mark.long_for("-O2$")
def test_a_mean_over_a_very_long_axis(shape, flags, tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", flags)
    text = f"(float[{shape}] x) => (float[] y) {{ y = ReduceMean<axes = [1]>(x) }}"
    x = noise(*map(int, shape.replace("time", "2000000").split(","))) / 100 + np.float32(0.7)
    (y,) = in_c(write(tmp_path / "m.onnx", text), x)
    np.testing.assert_allclose(y.ravel(), np.float64(x).mean(1).ravel(), rtol=2e-6)


@pytest.mark.parametrize("flags", BUILDS)
def test_infinite_constants(flags, tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", flags)
    path = write(
        tmp_path / "m.onnx",
        """(float[1, 3] x) => (float[] y, float[] z) {
            masked = Add(x, mask)
            y = Softmax(masked)
            z = Min(x, ceiling)
        }""",
        mask=np.float32([0, -np.inf, 0]),
        ceiling=np.float32([np.inf, np.inf, 1]),
    )
    x = np.float32([[3e30, 3.1e30, 2]])
    for got, wanted in zip(in_c(path, x), by_runtime(path, x=x), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-6)


def test_a_folded_constant_follows_the_files_opset(tmp_path):
    """Until opset 13, Softmax worked on all the axes from its own on."""
    text = "(float[1, 2, 3] x) => (float[] y) { s = Softmax<axis = 1>(c) y = Mul(x, s) }"
    path, x = write(tmp_path / "m.onnx", text, 11, c=(1, 2, 3)), noise(1, 2, 3)
    assert_gives(path, [x], by_runtime(path, x=x))


@pytest.mark.parametrize("scale", [1.5, 0.6, 3])
@pytest.mark.parametrize(
    ("opset", "call"),
    [
        (10, 'Resize<mode = "nearest">(x, scales)'),
        (10, 'Resize<mode = "linear">(x, scales)'),
        (11, 'Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, none, scales)'),
    ],
)
def test_resizing_in_old_opsets(opset, call, scale, tmp_path):
    arrays = {"scales": np.float32([1, 1, scale, 2]), "none": np.float32([])}
    text, x = f"(float[1, 2, 5, 4] x) => (float[] y) {{ y = {call} }}", noise(1, 2, 5, 4)
    path = write(tmp_path / "m.onnx", text, opset, **arrays)
    assert_gives(path, [x], by_runtime(path, x=x))


@pytest.mark.parametrize(
    ("call", "own", "lined_up"),
    [
        ("Add<broadcast = 1, axis = 1>", (3,), (3, 1, 1)),
        ("Mul<broadcast = 1, axis = 1>", (3, 3), (3, 3, 1)),
        ("Sub<broadcast = 1>", (3,), (3,)),
        ("PRelu", (3,), (3, 1, 1)),
    ],
)
def test_broadcasting_in_opset_6(call, own, lined_up, tmp_path):
    """ONNX Runtime starts at opset 7, so it gets the operand in the shape that opset 6 means."""
    text = "(float[1, 3, 3, 3] x) => (float[1, 3, 3, 3] y) {{ y = {}(x, c) }}"
    x, c = noise(1, 3, 3, 3), noise(*own, seed=1)
    twin = write(tmp_path / "new.onnx", text.format(call.split("<")[0]), c=c.reshape(lined_up))
    assert_gives(
        write(tmp_path / "old.onnx", text.format(call), 6, c=c), [x], by_runtime(twin, x=x)
    )


def test_float64_arithmetic_is_warned_of(tmp_path):
    text = """(float[1, 3] x) => (float[] y) {
        wide = Cast<to = 11>(x) up = Add(wide, c) down = Sub(up, c) y = Cast<to = 1>(down)
    }"""
    (warning,) = nnetgen.load(write(tmp_path / "m.onnx", text, c=np.float64(1e4))).warnings
    assert "float64" in warning
