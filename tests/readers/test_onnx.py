"""ONNX files against ONNX Runtime."""

import itertools
import subprocess
import sys

import c_program
import numpy as np
import onnx
import pytest
from onnx_files import by_runtime, write
from outcomes import (
    assert_c_matches_source,
    assert_gives,
    assert_survives_damage,
    graph_of,
    noise,
    refusal,
)

import nnetgen
from nnetgen.readers.onnx import call


@pytest.fixture
def denoiser(tmp_path):
    return write(
        tmp_path / "denoiser.onnx",
        """(float[batch, 4, time] x, float[1, batch, 5] h) => (float[] y, float[] last) {
            c = Conv<pads = [2, 0]>(x, K, b)
            n = BatchNormalization(c, b, b, b, variance)
            a = Relu(n)
            t = Transpose<perm = [2, 0, 1]>(a)
            g, last = GRU<hidden_size = 5, linear_before_reset = 1>(t, W, R, B, , h)
            s = Squeeze(g, one)
            y = MatMul(s, D)
        }""",
        K=(6, 4, 3),
        b=(6,),
        variance=np.full(6, 2, np.float32),
        W=(1, 15, 6),
        R=(1, 15, 5),
        B=(1, 30),
        D=(5, 2),
        one=[1],
    )


_CELLS = [
    ("RNN", ""),
    ("RNN", ', clip = 0.4, activations = ["Relu", "Softsign"]'),
    ("GRU", ""),
    ("GRU", ", clip = 0.4"),
    ("GRU", ", linear_before_reset = 1, clip = 0.4"),
    (
        "GRU",
        ', activations = ["HardSigmoid", "Affine", "Sigmoid", "ScaledTanh"], '
        "activation_alpha = [0.3, 0.5, 1.5], activation_beta = [0.4, 0.1, 0.7]",
    ),
    ("LSTM", ""),
    ("LSTM", ", clip = 0.4"),
    ("LSTM", ", input_forget = 1"),
    ("LSTM", ', activations = ["Sigmoid", "Tanh", "Softsign", "Sigmoid", "Relu", "Tanh"]'),
]


def test_recurrent_operators_in_all_their_forms(tmp_path):
    cases = {}
    for index, ((kind, settings), full) in enumerate(itertools.product(_CELLS, (False, True))):
        gates, lstm = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind], kind == "LSTM"
        rest = ", B, n, h" + ", h, P" * lstm if full else ""
        path = write(
            tmp_path / f"{index}.onnx",
            f"""(float[7, 2, 3] x, float[2, 2, 5] h) => (float[] y, float[] z{", float[] c" * lstm})
            {{ y, z{", c" * lstm} =
                {kind}<hidden_size = 5, direction = "bidirectional"{settings}>(x, W, R{rest}) }}""",
            W=(2, 5 * gates, 3),
            R=(2, 5 * gates, 5),
            B=(2, 10 * gates),
            P=(2, 15),
            n=np.int32([7, 4]),
        )
        inputs = [noise(7, 2, 3), noise(2, 2, 5)]
        expected = by_runtime(path, x=inputs[0], h=inputs[1])
        assert_gives(path, inputs, expected)
        cases[kind, settings, full] = graph_of(path), inputs, expected
    graphs = {key: graph for key, (graph, _, _) in cases.items()}
    built = c_program.build(graphs, tmp_path, ["-O0", *c_program.SANITIZERS])
    for key, (_, inputs, expected) in cases.items():
        results = built[key].run([x[np.newaxis] for x in inputs])
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(result[0], wanted, atol=2e-5, err_msg=str(key))


def test_a_channels_first_model_streams_with_its_state_inside(denoiser):
    model = nnetgen.load(denoiser, states={"last": "h"})
    x = noise(1, 4, 30)
    (y,) = nnetgen.compile(model).run([x[np.newaxis]])
    expected, _ = by_runtime(denoiser, x=x, h=np.zeros((1, 1, 5), np.float32))
    np.testing.assert_allclose(y[0], expected, atol=1e-5)
    code = nnetgen.sources(model)["denoiser.c"].partition("- The network -")[2]
    # No transpose is run, and the normalisation and the ReLU are in the convolution.
    assert "nnet_gemm(" in code
    assert not any(
        f"nnet_{kernel}(" in code for kernel in ("strided_copy", "multiply", "add", "relu")
    )
    assert_c_matches_source(denoiser, "ONNX Runtime", states={"last": "h"})


def test_state_is_carried_from_call_to_call(tmp_path):
    text = "(float[1, 3] x, float[1, 3] s) => (float[] y, float[] t) { t = Add(x, s) y = Tanh(t) }"
    path = write(tmp_path / "sum.onnx", text)
    graph, states, carried = graph_of(path, states={"t": "s"}), {}, np.zeros((1, 3), np.float32)
    assert [port.name for port in (*graph.inputs, *graph.outputs)] == ["x", "y"]
    for x in noise(4, 1, 3):
        expected, carried = by_runtime(path, x=x, s=carried)
        np.testing.assert_allclose(nnetgen.ir.evaluate(graph, [x], None, states)[0], expected, 1e-5)
    assert "Likely ones: x, s" in refusal(path, states={"t": "h"})


def test_a_state_may_have_its_batch_second_and_unnamed(tmp_path):
    text = "(float[?, 3] x, float[2, ?, 3] s) => (float[] t) { t = Add(x, s) }"
    graph = graph_of(write(tmp_path / "m.onnx", text))
    assert [port.node.shape for port in graph.inputs] == [(1, 3), (2, 1, 3)]


def test_a_stream_refuses_state_that_is_not_a_cells(tmp_path):
    text = """(float[1, time, 3] x, float[1, 1, 3] s) => (float[] y, float[] t)
        { y = Add(x, s) t = ReduceMax<axes = [1]>(y) }"""
    assert "--steps" in refusal(write(tmp_path / "m.onnx", text), states={"t": "s"})


def test_shape_arithmetic_and_constant_branches_fold(tmp_path):
    path = write(
        tmp_path / "m.onnx",
        """(float[batch, time, 6] x, int64 rate) => (float[] y) {
            shape = Shape(x)
            outer = Slice(shape, zero, two)
            target = Concat<axis = 0>(outer, two, rest)
            split = Reshape(x, target)
            is_fast = Equal(rate, fast)
            y = If(is_fast) <
                then_branch = yes () => (float[] a) { a = Softmax(split) },
                else_branch = no () => (float[] b) { b = Hardmax(split) }>
        }""",
        zero=[0],
        two=[2],
        rest=[-1],
        fast=16000,
    )
    x = noise(1, 9, 6)
    for rate in (8000, 16000):
        expected = by_runtime(path, x=x, rate=np.array(rate))
        assert_gives(path, [x], expected, constants={"rate": [rate]})
    assert_c_matches_source(path, "ONNX Runtime", constants={"rate": [16000]})
    assert "--constant" in refusal(path)


@pytest.mark.parametrize(
    "node",
    [
        "Conv<strides = [2], dilations = [2], pads = [3, 1]>(x, K)",
        "ConvTranspose<strides = [3], pads = [1, 2], output_padding = [1]>(x, K)",
        "MaxPool<kernel_shape = [3], strides = [2], ceil_mode = 1>(x)",
        "AveragePool<kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1>(x)",
        "AveragePool<kernel_shape = [3], pads = [1, 1], count_include_pad = 1>(x)",
        "GlobalAveragePool(x)",
    ],
)
def test_windows_along_a_free_axis(tmp_path, node):
    text = f"(float[1, 4, time] x) => (float[] y) {{ y = {node} }}"
    path = write(tmp_path / "m.onnx", text, K=(4, 4, 3))
    for x in (noise(1, 4, steps) for steps in (11, 12)):
        assert_gives(path, [x], by_runtime(path, x=x))


def test_a_graph_for_one_length_can_stream(tmp_path):
    text = """(float[1, 4, 9] x) => (float[] y) {
        c = Conv(x, K)
        t = Transpose<perm = [2, 0, 1]>(c)
        y = Reshape(t, target)
    }"""
    path, x = write(tmp_path / "m.onnx", text, K=(14, 4, 3), target=[1, 7, -1, 7]), noise(1, 4, 9)
    free = {"input_shapes": {"": (1, 4, None)}}
    assert_gives(path, [x], by_runtime(path, x=x), **free)
    assert graph_of(path, **free).outputs[0].node.shape == (1, None, 2, 7)


def test_a_scale_that_is_just_short_in_float64_loses_no_column(tmp_path):
    text = '(float[1, 1, 2, 640] x) => (float[] y) { y = Resize<mode = "linear">(x, , scales) }'
    path = write(tmp_path / "m.onnx", text, scales=np.float32([1, 1, 1, 0.35]))
    x = np.linspace(0, 1, 1280, dtype=np.float32).reshape(1, 1, 2, 640)
    assert_gives(path, [x], by_runtime(path, x=x))


def test_a_three_dimensional_convolution(tmp_path):
    text = """(float[1, 4, 7, 5, 6] x) => (float[] y) { y = Conv<strides = [2, 1, 2], group = 2,
        dilations = [2, 1, 1], pads = [1, 0, 1, 2, 1, 0]>(x, K, b) }"""
    path, x = write(tmp_path / "m.onnx", text, K=(6, 2, 3, 2, 3), b=(6,)), noise(1, 4, 7, 5, 6)
    assert_gives(path, [x], by_runtime(path, x=x))


def test_a_cut_is_checked_against_the_same_part(denoiser):
    assert_c_matches_source(denoiser, "ONNX Runtime", inputs=["a"], outputs=["s"])
    assert "no tensor named 'nope'" in refusal(denoiser, outputs=["nope"])


def test_check_names_the_node_that_is_misread(denoiser, monkeypatch):
    monkeypatch.setitem(call.VISITORS, "Relu", lambda call: call.build.activate(call.x, "abs"))
    assert nnetgen.check(denoiser, against="source").first_divergence.name == "a"


def test_every_unsupported_node_is_named_at_once(tmp_path):
    text = """(float[1, 3] x) => (float[] a, float[] b, float[] c, float[] d) {
        a = Relu<slope = 2.0>(x)
        b = Det(x)
        c = QuantizeLinear(x, x)
        d = Loop<body = once (int64 i, bool go) => (bool go) {}>(n, x)
    }"""
    message = refusal(write(tmp_path / "m.onnx", text, n=3))
    for words in ("slope", "b (Det)", "c (QuantizeLinear)", "d (Loop)"):
        assert words in message


def test_external_data_is_read_only_from_beside_the_model(denoiser, tmp_path):
    expected = nnetgen.sources(denoiser)
    onnx.save(
        onnx.load(denoiser), denoiser, save_as_external_data=True, location="w", size_threshold=0
    )
    model = nnetgen.load(denoiser)
    assert nnetgen.sources(model) == expected
    assert tmp_path / "w" in model.source.files
    proto = onnx.load(denoiser, load_external_data=False)
    for tensor in proto.graph.initializer:
        tensor.external_data[0].value = "../w"
    (inner := tmp_path / "inner").mkdir()
    (inner / "m.onnx").write_bytes(proto.SerializeToString())
    assert "not beside it" in refusal(inner / "m.onnx")


def test_damaged_files_convert_or_are_refused(denoiser):
    assert_survives_damage(denoiser, 150)


def test_options_of_other_frameworks_are_refused(denoiser):
    assert "--arch, --best cannot apply" in refusal(denoiser, arch="a.json", best=True)
    with pytest.raises(nnetgen.NnetgenError, match="use --against source"):
        nnetgen.check(denoiser, against="keras")


def test_a_missing_extra_gets_its_install_command(denoiser):
    script = "import sys; sys.modules['onnx'] = None; from nnetgen.cli import main; main()"
    command = [sys.executable, "-c", script, "inspect", denoiser]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install onnx onnxruntime" in done.stderr
