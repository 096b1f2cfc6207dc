"""Random chains of ops, with time on any axis or none, in C against the evaluator.

Ops here meet transposed, sliced and repeated operands, and write into concatenations, in ways that
no ordinary model shows.
"""

import contextlib

import c_program
import numpy as np
import pytest
from c_program import graph_of, model_of

import nnetgen
from nnetgen import examples, nn, pipeline
from nnetgen.ir import Activation, Builder, Window, evaluate, ops
from nnetgen.nn.conv import convolve
from nnetgen.nn.pool import pool
from nnetgen.options import CodeOptions
from nnetgen.passes import Settings, optimize


def random_op(random, build, x, other):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    def weights(*shape):
        return (0.4 * random.standard_normal(shape)).astype(np.float32)

    def recurrent():
        cell = pick(*ops.GATES)
        width = 3 * ops.GATES[cell]
        arrays = weights(features, width), weights(3, width), weights(width), None
        activations = pick("tanh", "softsign", "softmax"), pick("sigmoid", "softmax")
        result = nn.Recurrent(cell, *arrays, *map(Activation, activations)).lower(build, x)
        return pick(result.sequence, result.states[-1])

    axis, features = pick(*range(x.rank)), x.shape[-1] or 1
    windows = [
        Window(pick(1, 2, 3), pick(1, 2), pick(1, 2)).padded(pick("causal", "valid"), None)
        for _ in range(pick(1, 2))
    ]
    sizes = [window.size for window in windows]
    same = [Window(size).padded("same", None) for size in sizes]
    return pick(
        lambda: build.transpose(x, random.permutation(x.rank).tolist()),
        lambda: build.slice(x, axis, slice(pick(None, 1, -1), pick(None, -1), pick(None, 2, -1))),
        lambda: build.concat([x, build.activate(x, "tanh"), pick(x, other)], axis),
        lambda: build.binary(pick("add", "multiply", "maximum", "subtract"), x, other),
        lambda: build.add(build.multiply(x, weights(features)), weights(features)),
        lambda: build.reduce(x, pick("sum", "max", "mean", "min"), [axis], pick(False, True)),
        lambda: build.activate(build.linear(x, weights(features, pick(1, 5, 19))), "softsign"),
        lambda: build.pad(x, axis, pick(0, 1, 2), pick(0, 1, 2), pick(0.0, 0.5)),
        lambda: build.repeat(x, axis, 2, pick(False, True)),
        lambda: build.reshape(x, (*x.shape[:axis], -1)),
        lambda: build.expand_dims(x, axis),
        lambda: convolve(build, x, weights(*sizes, features, 3), weights(3), windows),
        lambda: convolve(build, x, weights(*sizes, 1, features), None, windows, features),
        lambda: pool(build, x, pick("max", "mean"), same),
        lambda: build.activate(x, "softmax", axis),
        lambda: build.matmul(x, build.move_axis(build.activate(x, "tanh"), -1, -2)),
        recurrent,
    )()


def random_graph(seed):
    random = np.random.default_rng(seed)
    shape = [1, *random.integers(1, 6, random.integers(1, 4)).tolist()]
    if seed % 3:
        shape[random.integers(1, len(shape))] = None
    x, knob = Builder("x").input(tuple(shape)), Builder("knob").input((1, shape[-1] or 1))
    made = [knob, x]
    for index in range(14):
        recent, other = made[-3:][random.integers(-2, 1)], made[random.integers(len(made))]
        with contextlib.suppress(nnetgen.NnetgenError):  # most ops fit only some shapes
            y = random_op(random, Builder(f"op{index}"), recent, other)
            made += [y] if 0 < y.rank < 6 and np.prod([n or 1 for n in y.shape]) < 400 else []
    return graph_of([x, knob], made[-1 - seed % 2 :], held=[knob] * (seed % 4 == 0))


def test_the_passes_keep_the_results():
    for seed in range(600):
        graph, random = random_graph(seed), np.random.default_rng(seed)
        inputs = [random.standard_normal([n or 60 for n in x.node.shape]) for x in graph.inputs]
        try:
            expected = evaluate(graph, inputs)
        except ValueError:  # its branches differ in length
            continue
        for y, wanted in zip(evaluate(optimize(graph, Settings()), inputs), expected, strict=True):
            np.testing.assert_allclose(
                y, wanted, 0, 1e-5 * max(1, np.abs(wanted).max()), err_msg=f"seed {seed}"
            )


@pytest.mark.parametrize("level", ["-O1", "-O2"])
def test_the_compiler_keeps_a_layer_that_reads_half_of_each_row(level, tmp_path):
    """GCC 12 dropped the call of the sigmoid."""
    graphs = {}
    for n in (1, 2, 4):
        x = Builder("x").input((1, None, 2 * n))
        y, build = Builder("scale").multiply(x, 3.0), Builder("gate")
        gate = build.activate(build.slice(y, -1, slice(n, None)), "sigmoid")
        graphs[n] = graph_of([x], [Builder("mix").multiply(build.slice(y, -1, slice(n)), gate)])
    for n, compiled in c_program.build(graphs, tmp_path, [level]).items():
        x = np.random.default_rng(0).standard_normal((1, 30, 2 * n))
        expected = 3 * x[..., :n] / (1 + np.exp(-3 * x[..., n:]))
        np.testing.assert_allclose(compiled.run([x])[0], expected, atol=1e-5)


@pytest.mark.parametrize("block", [1, 24])
@pytest.mark.long_for("^1$")
def test_c_follows_the_evaluator(block, tmp_path):
    graphs = {}
    for seed in range(1000 * block, 1000 * block + 60):
        graph = random_graph(seed)
        with contextlib.suppress(nnetgen.NnetgenError):  # some cannot stream
            entry = pipeline.plan(model_of({"": graph}), CodeOptions()).entries[0]
            graphs[seed] = graph, examples.make_up(entry, graph, 1, 20, seed)
    assert len(graphs) > 50
    flags = ["-DNNET_PORTABLE", "-fsanitize=address"]
    built = c_program.build({s: g for s, (g, _) in graphs.items()}, tmp_path, flags, block=block)
    for seed, (graph, data) in graphs.items():
        expected = evaluate(graph, data.example(0))
        for y, wanted in zip(built[seed].run_examples(data), expected, strict=True):
            tolerance = 1e-5 * max(1, np.abs(wanted).max())
            np.testing.assert_allclose(y[0], wanted, 0, tolerance, err_msg=f"seed {seed}")
