"""Calibrated models: close to Keras, never wrapping, and in C just what the evaluator gives."""

import re
from functools import partial

import boards
import c_program
import keras_cases as cases
import keras_graphs
import numpy as np
import pytest
from calibrated_models import as_data, assert_equal, errors, in_integers, refuse_wrapping
from random_programs import seeds

import nnetgen
from nnetgen.calibrating import calibrated
from nnetgen.errors import ModelError
from nnetgen.options import CodeOptions

LIMITS = {"int8": 0.05, "int16": 0.015}
# What the catalogue holds that has no integer form, or that jumps where a value is rounded.
REFUSED = "sparsemax|atan2|power of two tensors|a product along"
JUMPS = (
    "python_operators keras_functions keras_pairs keras_reductions tensorflow_functions "
    "tensorflow_axes masks_through_layers"
).split()


@pytest.fixture(autouse=True)
def _nothing_wraps(monkeypatch):
    refuse_wrapping(monkeypatch)


def with_data(network, examples=6):
    each = (cases.make_inputs(network, seed=seed) for seed in range(examples))
    inputs = [np.concatenate(parts) for parts in zip(*each, strict=True)]
    expected = cases.predict(network, [x[: cases.EXAMPLES] for x in inputs])
    return nnetgen.load(network).entries[""], inputs, expected


@pytest.fixture(scope="module")
def catalogue():
    built = (cases.build(name, cases.framework(cases.frameworks(name)[0])) for name in cases.CASES)
    return dict(zip(cases.CASES, map(with_data, built), strict=True))


@pytest.mark.parametrize("activations", LIMITS)
@pytest.mark.long_for("int16")
def test_every_layer_and_option(activations, catalogue, tmp_path):
    graphs, wrong = {}, []
    for name, (graph, inputs, expected) in catalogue.items():
        try:
            graphs[name] = in_integers(graph, inputs, activations)
        except ModelError as error:
            assert all(re.search(REFUSED, problem.cause) for problem in error.problems), name
            kept = {problem.layer for problem in error.problems}
            whole = in_integers(graph, inputs, activations, keep_float=list(kept))
            found = errors(whole, [x[: cases.EXAMPLES] for x in inputs], expected)
        else:
            found = errors(graphs[name], [x[: cases.EXAMPLES] for x in inputs], expected)
        judged = np.median(found) if name in JUMPS else max(found)
        wrong += [f"{name}: {judged:.3f}"] * int(not judged < LIMITS[activations])
    assert not wrong
    paths = list(c_program.vector_paths().values())
    flags = ["-O0", *paths[-1 if activations == "int16" else 0], *c_program.SANITIZERS]
    built = c_program.build(graphs, tmp_path, flags, block=5 if activations == "int16" else 1)
    for name, graph in graphs.items():
        assert_equal(built[name], graph, catalogue[name][1], name)


@pytest.mark.parametrize("batch", seeds(2))
def test_random_networks(batch, tmp_path, record_property):
    keras, random, known = cases.framework(cases.KERAS_3), np.random.default_rng(batch), {}
    activations = "int8" if batch % 2 else "int16"
    for seed in range(6 * batch, 6 * batch + 6):
        recipe = keras_graphs.recipe(seed, streaming=seed % 3 > 0)
        network = keras_graphs.build(recipe, keras)
        shape = 16, *(length or recipe.steps for length in network.input_shape[1:])
        x = np.float32(random.standard_normal(shape) + random.choice([0, 0, 1]))
        graph = in_integers(nnetgen.load(network).entries[""], [x], activations)
        assert graph.is_exact, recipe
        assert max(errors(graph, [x], cases.predict(network, [x]))) < LIMITS[activations], recipe
        known[seed] = graph, [x]
    paths = list(c_program.vector_paths().values())
    flags = [str(random.choice(["-O1", "-O2", "-Os"])), *paths[random.integers(len(paths))]]
    graphs = {seed: graph for seed, (graph, _) in known.items()}
    built = c_program.build(graphs, tmp_path, flags, block=int(random.choice([1, 3, 24])))
    for seed, (graph, inputs) in known.items():
        assert_equal(built[seed], graph, inputs, seed)
    record_property("graphs", len(known))


@pytest.fixture(scope="module")
def every_kernel():
    """Each cell, at a width that is no whole vector, and pruned matrices of both widths."""
    keras = cases.framework(cases.KERAS_3)
    layers, x = keras.layers, keras.Input((None, 67))
    pruned = [layers.Dense(43, activation) for activation in ("relu", "tanh")]
    hidden = pruned[0](x)
    for cell in (layers.GRU, partial(layers.GRU, reset_after=False), layers.LSTM, layers.SimpleRNN):
        hidden = cell(19, return_sequences=True)(hidden)
    wide = layers.Conv1D(70, 2, padding="same")(layers.LayerNormalization()(hidden))
    network = cases.randomise(keras.Model(x, [hidden, pruned[1](wide), layers.Softmax()(wide)]))
    for layer in pruned:
        kernel, bias = layer.get_weights()
        layer.set_weights([kernel * (np.arange(len(kernel)) % 7 == 0)[:, None] * 2, bias])
    inputs = [np.random.default_rng(0).standard_normal((8, 30, 67), np.float32)]
    options = CodeOptions(activations="int8", calibrate=as_data(inputs))
    model = calibrated(nnetgen.load(network), options)
    assert max(errors(model.entries[""], inputs, cases.predict(network, inputs))) < 0.02
    return model, inputs


@pytest.mark.parametrize(("target", "compiler", "flags"), boards.INTEGER_BUILDS)
@pytest.mark.long_for("armv7|aarch64--|clang|RWPI")
def test_every_target(target, compiler, flags, every_kernel, monkeypatch):
    boards.build_strictly(target, compiler, flags, monkeypatch)
    model, inputs = every_kernel
    assert_equal(nnetgen.compile(model, target=target), model.entries[""], inputs)


@pytest.mark.parametrize("path", c_program.vector_paths())
@pytest.mark.long_for("sse2")
def test_every_vector_path(path, every_kernel, tmp_path):
    model, inputs = every_kernel
    flags = ["-O0", *c_program.vector_paths()[path], *c_program.SANITIZERS]
    assert_equal(c_program.build(model.entries, tmp_path, flags)[""], model.entries[""], inputs)
    assert sum("sparse" in matrix.storage for matrix in nnetgen.inspect(model).matrices) == 2
