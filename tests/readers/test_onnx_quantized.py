"""Files from ONNX Runtime's quantiser, in each of its forms, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_files import by_runtime, write
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from outcomes import noise

import nnetgen
from nnetgen.ir import ops
from nnetgen.readers.common import frameworks


def classifier(path, opset=17):
    text = """(float[1, 3, 10, 9] x) => (float[1, 6] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, K, b)
        r = Relu(c)
        d = Conv<pads = [1, 1, 1, 1], group = 8>(r, D, e)
        s = Sigmoid(d)
        m = Mul(s, d)
        a = Add(m, r)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
        l = LeakyRelu<alpha = 0.2>(p)
        j = Concat<axis = 1>(l, p)
        v = AveragePool<kernel_shape = [2, 2]>(j)
        g = GlobalAveragePool(v)
        f = Flatten(g)
        h = MatMul(f, W)
        y = Gemm<transB = 1>(h, V, u)
    }"""
    shapes = {"K": (8, 3, 3, 3), "b": (8,), "D": (8, 1, 3, 3), "e": (8,), "W": (16, 7), "V": (6, 7)}
    return write(path, text, opset, **shapes, u=(6,))


class Data(quantization.CalibrationDataReader):
    def __init__(self):
        self.items = iter(
            noise(20, 1, 3, 10, 9) * np.linspace(0.1, 2, 20, dtype="f")[:, None, None, None, None]
        )

    def get_next(self):
        return next(({"x": x} for x in self.items), None)


def compared(path, inputs):
    """The model, and its RMS error as a share of the spread of ONNX Runtime's outputs."""
    model = nnetgen.load(path)
    expected = np.stack([by_runtime(path, x=x)[0] for x in inputs])
    (actual,) = nnetgen.compile(model).run([inputs])
    assert nnetgen.check(model, against="source").passed
    return model, np.sqrt(np.mean((actual.ravel() - expected.ravel()) ** 2)) / expected.std()


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"),
    [
        (QuantType.QInt8, QuantType.QInt8, True),
        (QuantType.QUInt8, QuantType.QInt8, False),
        (QuantType.QUInt8, QuantType.QUInt8, False),
    ],
)
@pytest.mark.long_for("QUInt8-QInt8|^QInt8.*QOperator|QUInt8-QUInt8.*QDQ")
def test_static_forms_become_integers(form, activations, weights, per_channel, tmp_path):
    settings = {"activation_type": activations, "weight_type": weights, "per_channel": per_channel}
    with frameworks.quiet():
        # Without VNNI, ONNX Runtime's sums of 8-bit weights saturate.
        quantization.quantize_static(
            classifier(tmp_path / "m.onnx"),
            path := tmp_path / "q.onnx",
            Data(),
            form,
            reduce_range=weights is QuantType.QInt8,
            **settings,
        )
    model, error = compared(path, np.stack(list(Data().items)))
    assert model.entries[""].is_exact and error < 0.02
    assert nnetgen.check(nnetgen.load(path, ports="integer"), against="source").passed


def test_what_has_no_integer_form_stays_in_floats(tmp_path):
    text = """(float[1, 3, 10, 9] x) => (float[] y) {
        q = QuantizeLinear<axis = 1>(x, scales, zeros)
        d = DequantizeLinear<axis = 1>(q, scales, zeros)
        n = LayerNormalization(d, gains)
        r = QuantizeLinear(n, scale)
        y = DequantizeLinear(r, scale)
    }"""
    grids = {"scales": np.float32([0.1, 0.02, 0.5]), "zeros": np.int8([3, -9, 0])}
    path = write(tmp_path / "m.onnx", text, **grids, gains=(9,), scale=np.float32(0.01))
    model, error = compared(path, noise(4, 1, 3, 10, 9))
    assert not model.entries[""].is_exact and error < 1e-3


def test_dynamic_quantisation_of_convolutions_and_matmuls(tmp_path):
    with frameworks.quiet():
        source = classifier(tmp_path / "m.onnx")
        quantization.quantize_dynamic(
            source, path := tmp_path / "q.onnx", weight_type=QuantType.QUInt8
        )
    assert compared(path, noise(4, 1, 3, 10, 9))[1] < 0.02


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.long_for("False")
def test_a_dynamically_quantised_lstm_streams(per_channel, tmp_path):
    text = """(float[time, 1, 6] x) => (float[time, 1, 1, 4] y) {
        h = LSTM<hidden_size = 5>(x, W, R, B)
        y = MatMul(h, D)
    }"""
    source = write(tmp_path / "m.onnx", text, W=(1, 20, 6), R=(1, 20, 5), B=(1, 40), D=(5, 4))
    with frameworks.quiet():
        quantization.quantize_dynamic(
            source, path := tmp_path / "q.onnx", per_channel=per_channel, reduce_range=True
        )
    model, error = compared(path, noise(2, 30, 1, 6))
    graph = model.entries[""]
    assert graph.streams and error < 0.02
    assert any(isinstance(node.op, ops.Recurrent) for node in graph.nodes)
