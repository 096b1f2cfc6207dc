"""Loops from ONNX and TensorFlow, against their own runtimes."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from onnx_files import by_runtime, write
from outcomes import (
    assert_c_matches_source,
    assert_gives,
    assert_survives_damage,
    graph_of,
    loops_and_cells,
    noise,
    refusal,
)
from tf_keras.src.layers.rnn import legacy_cells

GRU_AS_PYTORCH_SPELLS_IT = """
    a = Gemm(x_t, W, B)
    b = Gemm(h, U, C)
    ar, az, an = Split<axis=1>(a)
    br, bz, bn = Split<axis=1>(b)
    rs = Add(ar, br)  r = Sigmoid(rs)
    zs = Add(az, bz)  z = Sigmoid(zs)
    rb = Mul(r, bn)  ns = Add(an, rb)  n = Tanh(ns)
    d = Sub(h, n)  zd = Mul(z, d)  next = Add(n, zd)
"""
OPPOSITE_GATE = GRU_AS_PYTORCH_SPELLS_IT.replace("Sub(h, n)", "Sub(n, h)").replace(
    "(n, zd)", "(h, zd)"
)
# One operand is changed, so it looks much like a GRU and is none.
NO_GRU = GRU_AS_PYTORCH_SPELLS_IT.replace("Add(n, zd)", "Add(r, zd)")
READS_ITS_GATE = GRU_AS_PYTORCH_SPELLS_IT + " shown = Mul(next, z)"
WEIGHTS = {"W": (3, 12), "U": (4, 12), "B": (12,), "C": (12,), "h0": (1, 4)}


def scan(folder, body, settings="", length="T"):
    shown = "shown" if "shown" in body else "next"
    text = f"""(float[{length},1,3] x) => (float[1,4] last, float[] y) {{
        last, y = Scan<num_scan_inputs=1, {settings} body = step (float[1,4] h, float[1,3] x_t)
            => (float[1,4] next, float[1,4] y_t) {{ {body} y_t = Identity({shown}) }}>(h0, x) }}"""
    return write(folder / "model.onnx", text, **WEIGHTS)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (GRU_AS_PYTORCH_SPELLS_IT, "gru_reset_after"),
        (OPPOSITE_GATE, "gru_reset_after"),
        (NO_GRU, "scan"),
        (READS_ITS_GATE, "scan"),
    ],
    ids=["gru", "opposite gate", "no gru", "reads its gate"],
)
def test_a_scan_streams(tmp_path, body, expected):
    path, x = scan(tmp_path, body), noise(29, 1, 3) * 2
    assert loops_and_cells(path) == [expected] and graph_of(path).streams
    assert_gives(path, [x], by_runtime(path, x=x))
    assert_c_matches_source(path, "ONNX Runtime")


def test_a_scan_in_other_directions_and_axes(tmp_path):
    settings = "scan_input_directions=[1], scan_output_directions=[1], scan_output_axes=[-1],"
    assert "runs backwards in time" in refusal(scan(tmp_path, NO_GRU, settings))
    path = scan(tmp_path, NO_GRU, settings, 6)
    assert_c_matches_source(path, "ONNX Runtime")
    assert_survives_damage(path, 120)


def test_a_loop_from_torchscript_appends_to_a_list(tmp_path):
    torch, networks = map(pytest.importorskip, ("torch", "torch_networks"))
    module, path, x = networks.LoopOfSteps(), tmp_path / "model.onnx", noise(1, 21, 3) * 3
    names = {"input_names": ["x"], "dynamic_axes": {"x": {1: "time"}}}
    torch.onnx.export(torch.jit.script(module), (torch.tensor(x),), path, dynamo=False, **names)
    assert loops_and_cells(path) == ["lstm"] and graph_of(path).streams
    assert_gives(path, [x], [module(torch.tensor(x)).detach()])
    assert_c_matches_source(path, "ONNX Runtime")


def loop(folder, body, count):
    text = f"""(float[1,4] x) => (float[1,4] y) {{
        y = Loop<body = step (int64 i, bool go, float[1,4] h) => (bool more, float[1,4] next)
            {{ {body} }}>(count, yes, x) }}"""
    constants = {"count": np.int64(count), "yes": np.array(True), "three": np.int64(3)}
    return write(folder / "model.onnx", text, one=np.float32(1), **constants)


@pytest.mark.parametrize("count", [0, 1, 3, 1000])
@pytest.mark.parametrize("more", ["Identity(go)", "Less(i, three)"])
def test_a_loop_ends_by_its_count_or_its_condition(tmp_path, more, count):
    body = f"more = {more}  n = Cast<to=1>(i)  s = Add(h, n)  next = Cos(s)"
    path, x = loop(tmp_path, body, count), noise(1, 4)
    assert_gives(path, [x], by_runtime(path, x=x))


def test_loops_that_are_refused(tmp_path):
    body = "next = Mul(h, h)  top = ReduceMax<keepdims=0>(next)  more = Less(top, one)"
    assert "(Loop): the length of its loop depends on the data" in refusal(loop(tmp_path, body, 9))
    endless = loop(tmp_path, "more = Identity(go)  next = Cos(h)", 2**40)
    assert "past the limit of 1,048,576 turns" in refusal(endless)


@pytest.mark.parametrize("steps", [6, None])
@pytest.mark.long_for("6")
def test_tensorflow_1_loops(tmp_path, steps):
    tf1, x = tf.compat.v1, noise(1, steps or 31, 3)
    tf1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph, tf1.Session() as session:
            cells = [
                legacy_cells.GRUCell(4),
                legacy_cells.BasicLSTMCell(5),
                legacy_cells.BasicRNNCell(2),
            ]
            given = tf1.placeholder(tf.float32, (1, steps, 3), "x")
            y, _ = tf1.nn.dynamic_rnn(legacy_cells.MultiRNNCell(cells), given, dtype=tf.float32)
            y = tf.identity(y, "y")
            session.run(tf1.global_variables_initializer())
            expected = session.run(y, {given: x})
            frozen = tf1.graph_util.convert_variables_to_constants(
                session, graph.as_graph_def(), ["y"]
            )
    finally:
        tf1.enable_control_flow_v2()
    (path := tmp_path / "model.pb").write_bytes(frozen.SerializeToString())
    assert loops_and_cells(path, outputs=["y"]) == ["gru", "lstm", "rnn"]
    assert_gives(path, [x], [expected], outputs=["y"])


@pytest.mark.parametrize("steps", [6, None])
@pytest.mark.long_for("6")
def test_tensorflow_2_loops(tmp_path, steps):
    layers = [keras.layers.LSTM(4, return_sequences=True), keras.layers.GRU(3)]
    model, x = keras.Sequential([keras.Input((steps, 3)), *layers]), noise(1, steps or 31, 3)
    model.export(path := tmp_path / "saved", verbose=False)
    assert loops_and_cells(path) == ["lstm", "gru_reset_after"]
    assert_gives(path, [x], [model(x)])
