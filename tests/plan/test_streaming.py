"""The streaming interface: random graphs against whole sequences, and each of its promises."""

import c_program
import numpy as np
import pytest
from c_program import graph_of, model_of

import nnetgen
from nnetgen import examples, nn
from nnetgen.errors import LayerError
from nnetgen.ir import Activation, Builder, Window, evaluate
from nnetgen.nn.conv import convolve_transposed
from nnetgen.nn.pool import pool

TANH, SIGMOID = Activation("tanh"), Activation("sigmoid")
build = Builder("layer")


def weights(random, *shape):
    return (random.standard_normal(shape) / np.sqrt(np.prod(shape[:-1]))).astype(np.float32)


def conv(random, x, size=3, padding="same", stride=1, dilation=1):
    kernel = weights(random, size, x.shape[-1], 3)
    return nn.Conv(kernel, weights(random, 3), (stride,), (dilation,), padding, TANH).lower(
        build, x
    )


def gru(random, x, initial=()):
    arrays = weights(random, x.shape[-1], 9), weights(random, 3, 9), weights(random, 9), None
    return nn.Recurrent("gru", *arrays, TANH, SIGMOID).lower(build, x, initial)


def same_length(random, x, depth):
    """Something that gives as many steps as it takes, but perhaps late or in bursts."""
    size, factor = int(random.integers(1, 6)), int(random.integers(2, 4))
    match random.integers(7 if depth else 5):
        case 0:
            return conv(random, x, size, random.choice(["same", "causal"]), 1, factor - 1)
        case 1:
            return gru(random, x).sequence
        case 2:
            window = Window(size).padded("same", None)
            return pool(build, x, random.choice(["max", "mean"]), [window])
        case 3:
            shift = int(random.integers(-4, 5))
            return build.pad(x, 1, shift, -shift, 0.5)
        case 4:
            window = Window(size, factor, before=(size - 1) // 2)
            window = Window(size, factor, 1, window.before, size - factor - window.before)
            wide = convolve_transposed(
                build, x, weights(random, size, x.shape[-1], 2), None, [window]
            )
            return conv(random, wide, factor, "valid", factor)
        case 5:
            narrow = same_length(random, conv(random, x, size, "causal", factor), depth - 1)
            return build.repeat(narrow, 1, factor)
    return build.concat([same_length(random, x, depth - 1) for _ in range(factor)], -1)


def random_graph(seed):
    random = np.random.default_rng(seed)
    x, knob, start = build.input((1, None, 2)), build.input((1, None, 1)), build.input((1, 3))
    y = build.concat([same_length(random, x, 2), knob], -1)
    y = build.concat([same_length(random, y, 2), x], -1)
    match seed % 4:
        case 0:
            outputs = [y, gru(random, x, [start]).sequence]
        case 1:
            cropped = build.slice(y, 1, slice(2, -2))
            outputs = [
                build.slice(
                    build.reshape(cropped, (1, None, 2 * y.shape[-1])), 1, slice(0, None, 2)
                )
            ]
        case 2:
            kinds = "mean", "max", "first", "last", "sum"
            outputs = [*(build.reduce(y, kind, [1]) for kind in kinds), gru(random, y).states[0]]
        case _:
            outputs = [build.transpose(conv(random, y, 4, "valid", 3), [0, 2, 1])]
    return graph_of([x, knob, start], outputs, held=[knob] * (seed % 3))


@pytest.mark.parametrize("block", [1, 4, 24, 40])
@pytest.mark.long_for("^(1|4|40)$")
def test_random_graphs_stream_as_they_run_whole(block, tmp_path):
    graphs = {seed: random_graph(seed) for seed in range(block * 100, block * 100 + 16)}
    for seed, compiled in c_program.build(
        graphs, tmp_path, c_program.SANITIZERS, block=block
    ).items():
        entry = compiled.entry
        accepted = [n for n in range(1, 200) if entry.stream.schedule.out_steps(n)]
        for steps in (accepted[0], accepted[-1]):
            random = np.random.default_rng(seed)
            inputs = [random.standard_normal(examples.full_shape(p, steps)) for p in entry.inputs]
            inputs[1] = np.sign(inputs[1].cumsum(1))
            actual = compiled.run([x[None] for x in inputs])
            for y, wanted in zip(actual, evaluate(graphs[seed], inputs), strict=True):
                np.testing.assert_allclose(y.ravel(), wanted.ravel(), 1e-5, 1e-5, err_msg=f"{seed}")


class Calls:
    """The generated functions of one small model, called one at a time."""

    def __init__(self, graph):
        machine = nnetgen.compile(model_of({"": graph})).machine
        self.ffi, self.library, self.state = machine.ffi, machine.library, machine.state

    def __call__(self, function, *arguments, state=None):
        pointers = [
            self.ffi.from_buffer("float[]", a) if isinstance(a, np.ndarray) else a
            for a in arguments
        ]
        return getattr(self.library, f"net_{function}")(state or self.state, *pointers)


@pytest.fixture(scope="module")
def delayed():
    """Two steps of look-ahead, a GRU, and a held input."""
    random = np.random.default_rng(0)
    x, knob = build.input((1, None, 2)), build.input((1, None, 1))
    y = gru(random, build.concat([conv(random, x, 5), knob], -1)).sequence
    graph = graph_of([x, knob], [y], held=[knob])
    inputs = random.standard_normal((6, 2)).astype(np.float32), np.full(6, 0.5, np.float32)
    return Calls(graph), inputs, evaluate(graph, inputs)[0][0]


def test_steps_come_out_after_the_delay_and_flush_gives_the_rest(delayed):
    call, (x, knob), expected = delayed
    y = np.zeros((8, 3), np.float32)
    call("init")
    call("set_x1", knob)
    assert [call("step", x[t], y[max(t - 2, 0)]) for t in range(6)] == [0, 0, 1, 1, 1, 1]
    assert [call("flush", y[t]) for t in range(4, 8)] == [1, 1, 0, 0]
    np.testing.assert_allclose(y[:6], expected, atol=1e-6)


def test_reset_recovers_from_nan_and_keeps_held_inputs(delayed):
    call, (x, knob), expected = delayed
    y = np.zeros((6, 3), np.float32)
    call("init")
    call("set_x1", knob)
    assert call("process", 6, np.full_like(x, np.nan), y) == 4
    assert np.isnan(y[:4]).all()
    call("reset")
    assert call("process", 0, x, y) == 0
    assert call("process", 6, x, y) == 4
    np.testing.assert_allclose(y[:4], expected[:4], atol=1e-6)


def test_a_copied_state_goes_on_by_itself(delayed):
    call, (x, knob), expected = delayed
    y = np.zeros((6, 3), np.float32)
    call("init")
    call("set_x1", knob)
    call("process", 3, x, y)
    copy = call.ffi.new("net_state *", call.state[0])
    call("init")
    assert call("process", 3, x[3:], y, state=copy) == 3
    np.testing.assert_allclose(y[:3], expected[1:4], atol=1e-6)


def test_an_output_without_time_holds_its_value_so_far():
    x = build.input((1, None, 1))
    call, y = Calls(graph_of([x], [build.reduce(x, "mean", [1])])), np.zeros(1, np.float32)
    for value, mean in ((2, 2), (4, 3), (9, 5)):
        call("step", np.float32([value]), y)
        assert y[0] == pytest.approx(mean)


def test_a_state_is_carried_from_run_to_run_until_reset():
    x, first, second = build.input((1, 2)), build.state((1, 2)), build.state((1, 2))
    graph = graph_of([x], [second])
    graph = type(graph)(graph.inputs, graph.outputs, {first: x, second: first})
    call, y, seen = Calls(graph), np.zeros(2, np.float32), []
    for value in (1, 2, 3, None, 4):
        call("run", np.float32([value, value]), y) if value else call("reset")
        seen.append(y[0])
    assert seen == [0, 0, 1, 1, 0]


@pytest.mark.optimised
def test_a_decaying_state_reaches_zero_without_subnormal_numbers():
    x, half = build.input((1, None, 1)), np.float32([[0.5]])
    y = nn.Recurrent("rnn", half, half, None, None, TANH).lower(build, x).sequence
    (actual,) = nnetgen.compile(model_of({"": graph_of([x], [y])})).run([np.eye(1, 200)])
    assert actual[0, 20] > 0 == actual[0, -1]
    assert actual[actual > 0].min() > np.finfo(np.float32).tiny


def test_any_index_is_clamped_to_the_table(tmp_path):
    x = build.input((1, None))
    graph = graph_of([x], [build.lookup(x, np.float32([[1], [2], [3]]))])
    flags = ["-O2", "-ffast-math", *c_program.SANITIZERS]
    compiled = c_program.build({0: graph}, tmp_path, flags)[0]
    (y,) = compiled.run([np.float32([[-1, -np.inf, 0, 1.9, 2, 3, 3e38, np.inf, np.nan]])])
    assert y.ravel()[:-1].tolist() == [1, 1, 1, 2, 3, 3, 3, 3]
    assert y.ravel()[-1] in (1, 3)


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (lambda r, x: [x, conv(r, x, 2, "valid", 2)], "different rates"),
        (lambda r, x: [x, conv(r, x, 2, "valid")], "different lengths"),
        (lambda r, x: [build.add(x, build.reduce(x, "mean", [1], True))], "summary of all steps"),
    ],
)
def test_what_cannot_stream_is_named_with_the_way_out(outputs, cause):
    x = build.input((1, None, 2))
    graph = graph_of([x], outputs(np.random.default_rng(0), x))
    with pytest.raises(nnetgen.ModelError, match=f"(?s)layer: needs the whole.*{cause}.*--steps"):
        nnetgen.sources(model_of({"": graph}))


def test_strided_same_padding_needs_the_length():
    with pytest.raises(LayerError, match="depends on the sequence length"):
        conv(np.random.default_rng(0), build.input((1, None, 2)), 3, "same", 2)
