"""Each method of calibration, on a network where it matters, and the limits of the integers."""

import c_program
import numpy as np
import pytest
from calibrated_models import (
    assert_equal,
    errors,
    evaluated,
    in_integers,
    refuse_wrapping,
)

from nnetgen.ir import Activation, Builder, DType, Window, ops
from nnetgen.ir.fixed_point import quantize
from nnetgen.quant import rounding
from nnetgen.quant.calibration import ranges

build = Builder("layer")


@pytest.fixture
def random(monkeypatch):
    refuse_wrapping(monkeypatch)
    return np.random.default_rng(0)


def error_of(x, y, data, activations="int8", **options):
    """It calibrates on one half of the data, and is judged on the other."""
    graph, (seen, unseen) = c_program.graph_of([x], [y]), np.split(np.float32(data), 2)
    quantized = in_integers(graph, [seen], activations, **options)
    return errors(quantized, [unseen], evaluated(graph, [unseen]))[0]


def test_rare_large_values_are_clipped(random):
    seen, unseen = random.laplace(size=(2, 1_000_000))

    def error(ends):
        quant = ranges.spanning(ends, DType.I8)
        return np.std(quant.dequantize(quantize(unseen, DType.I8, quant)) - unseen)

    full = ranges.extent(seen)
    assert error(ranges.least_error(seen, full)) < 0.85 * error(full)


def test_rounding_errors_make_up_for_each_other(random, monkeypatch):
    x, data = build.input((1, 64)), random.normal(size=(2000, 4)) @ random.normal(size=(4, 64))
    y = build.linear(x, random.normal(size=(64, 16)))
    chosen = error_of(x, y, data, "int16")
    monkeypatch.setattr("nnetgen.quant.calibration.weights._groups", lambda rows: [])
    assert chosen < 0.5 * error_of(x, y, data, "int16")


def test_scales_suit_the_input_that_matters_most(random, monkeypatch):
    x, data = build.input((1, 6)), random.normal(size=(2000, 6)) * [30, 1, 1, 1, 1, 1]
    y = build.linear(x, random.normal(size=(6, 16)))
    chosen = error_of(x, y, data, "int16")
    monkeypatch.setattr("nnetgen.quant.calibration.weights._MOST_SCALES", 1)
    assert chosen < 0.3 * error_of(x, y, data, "int16")


def test_the_bias_takes_what_rounding_loses_on_average(random):
    """Rounded weights times the inputs' offset would be half of the output's peak."""
    x, data = build.input((1, 64)), 500 + random.normal(size=(400, 64))
    weights = random.normal(size=(64, 16))
    assert error_of(x, build.linear(x, weights, -500 * weights.sum(0)), data, "int16") < 0.01


def test_channels_are_evened_out(random, monkeypatch):
    x, sizes = build.input((1, 30, 8)), 2.0 ** -np.arange(8)
    hidden = build.activate(build.linear(x, random.normal(size=(8, 8)) * sizes), "relu")
    y = build.apply(ops.Depthwise((Window(3),), np.float32(np.ones((3, 8)) / sizes)), hidden)
    data = random.normal(size=(60, 30, 8))
    chosen = error_of(x, y, data)
    monkeypatch.setattr("nnetgen.quant.calibration.equalized", lambda graph, *others: graph)
    assert chosen < 0.3 * error_of(x, y, data)


@pytest.mark.parametrize(
    ("inputs", "activations"),
    [(1000, "int16"), (3000, "int16"), pytest.param(70_000, "int8", marks=pytest.mark.long)],
)
def test_sums_fit_at_the_worst_input(inputs, activations, random, tmp_path):
    """Every weight has the largest size and one sign, and so has every input."""
    x, data = build.input((1, inputs)), [random.standard_normal((4, inputs), np.float32)]
    y = build.linear(x, np.ones((inputs, 2)) * [1, -1], np.array([3.0, 0]))
    graph = in_integers(c_program.graph_of([x], [y]), data, activations)
    low, high = graph.outputs[0].node.dtype.limits
    largest = np.full((1, 1, inputs), high)
    assert evaluated(graph, [largest])[0].ravel().tolist() == [high, low]
    assert_equal(
        c_program.build({0: graph}, tmp_path, ["-O0", *c_program.SANITIZERS])[0], graph, data
    )


@pytest.mark.parametrize("activations", ["int8", "int16"])
@pytest.mark.parametrize("size", [1e-12, 1, 3e4, 1e12])
def test_data_of_any_size(size, activations, random):
    x = build.input((1, 6))
    hidden = build.activate(build.linear(x, random.normal(size=(6, 9)), np.full(9, size)), "relu")
    y = build.linear(build.add(hidden, build.linear(x, np.ones((6, 9)))), np.ones((9, 2)) / size)
    assert error_of(x, y, size * random.normal(size=(400, 6)), activations) < 0.01


def test_tiny_weights_are_not_taken_for_zeros_on_a_grid(random):
    weights = np.float32(random.normal(0, 1e-8, (20, 3)))
    values, scales = rounding.to_int8(weights)
    np.testing.assert_allclose(values * scales, weights, atol=2e-10)


@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_a_layer_that_is_dead_on_the_data(activations, random):
    x = build.input((1, 6))
    dead = build.activate(build.linear(x, np.ones((6, 6)), np.full(6, -1e4)), "relu")
    assert error_of(x, build.add(dead, x), random.normal(size=(400, 6)), activations) < 0.01


@pytest.mark.parametrize("activations", ["int8", "int16"])
@pytest.mark.parametrize("masked", [-1e4, -1e9, -np.inf])
@pytest.mark.parametrize("form", ["added", "chosen", "by feature"])
def test_a_mask_does_not_take_up_the_range_of_the_scores(form, masked, activations, random):
    x, seen = build.input((1, 9, 9)), np.tri(9) > 0
    mask = np.float32(np.where(seen[4] if form == "by feature" else seen, 0, masked))
    scores = build.where(seen, x, masked) if form == "chosen" else build.add(x, mask)
    y = build.activate(scores, "softmax")
    assert error_of(x, y, random.normal(size=(80, 9, 9)), activations) < 0.01


def test_whole_numbers_stay_exact(random):
    """Here they are pixels, and indices that come as floats."""
    pixels, indices = build.input((1, 50)), build.input((1, 50))
    table = np.float32(np.arange(3000)[:, None] % 2)
    graph = c_program.graph_of([pixels, indices], [pixels, build.lookup(indices, table)])
    data = [np.float32(random.integers(0, most, (30, 50))) for most in (256, 3000)]
    quantized = in_integers(graph, data, "int8")
    assert [port.node.dtype for port in quantized.inputs] == [DType.I8, DType.I16]
    assert errors(quantized, data, [data[0], data[1] % 2]) == pytest.approx([0, 0], abs=0.003)


def test_a_held_input_starts_as_0(random):
    x, knob = build.input((1, None, 3)), build.input((1, None, 2))
    y = build.linear(build.concat([x, knob], -1), random.normal(size=(5, 4)))
    graph = c_program.graph_of([x, knob], [y], held=[knob])
    data = [np.float32(random.uniform(low, 1, (9, 1, 30, n))) for low, n in ((-1, 3), (0, 2))]
    quantized = in_integers(graph, data, "int8")
    assert quantized.inputs[1].node.type.zero == 0
    assert errors(quantized, data, evaluated(graph, data))[0] < 0.01


def test_state_gets_the_range_that_it_reaches_late(random):
    """A cell that adds up its input, and forgets only slowly."""
    x, relu = build.input((1, None, 2)), Activation("relu")
    cell = ops.Recurrent("rnn", np.float32(0.999 * np.eye(2)), None, relu, Activation("sigmoid"))
    y = build.apply(cell, build.linear(x, np.eye(2)))
    assert error_of(x, y, random.uniform(0, 0.4, (4, 3000, 2)), "int16") < 0.01
