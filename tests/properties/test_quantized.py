"""Networks that TensorFlow's converter has quantised: the C must give TFLite Micro's very bits."""

import functools
import itertools

import boards
import c_program
import numpy as np
import pytest
from quantized_models import (
    INT8,
    INT16,
    applied,
    converted,
    in_micro,
    inputs_for,
    layers,
    random_model,
    runs_in_micro,
)
from random_programs import seeds

import nnetgen

BATCH = 10


def case(description, content, folder, may_abort=False):
    """A description, the model, its inputs, and TFLite Micro's outputs, if it gives any."""
    (folder / "m.tflite").write_bytes(content)
    model = nnetgen.load(folder / "m.tflite")
    graph = model.entries[""]
    assert graph.is_exact, description
    inputs = inputs_for(graph.inputs, 7)
    if may_abort and not runs_in_micro(content, inputs):
        return None
    return description, model, inputs, in_micro(content, inputs, len(graph.outputs))


def differences(description, compiled, inputs, expected):
    for index, (got, wanted) in enumerate(zip(compiled.run(inputs), expected, strict=True)):
        if got.dtype != wanted.dtype or not np.array_equal(got.ravel(), wanted.ravel()):
            errors = np.abs(got.ravel().astype(int) - wanted.ravel())
            yield f"{description}: {errors.astype(bool).sum()} in output {index}, by {errors.max()}"


def assert_equal_on_the_host(cases, folder, flags, **options):
    graphs = {index: model.entries[""] for index, (_, model, _, _) in enumerate(cases)}
    built = c_program.build(graphs, folder, flags, **options)
    wrong = [
        x for n, (text, _, *data) in enumerate(cases) for x in differences(text, built[n], *data)
    ]
    assert not wrong, "\n".join([*wrong, str(flags), str(options)])


@pytest.fixture(scope="module")
def every_layer(tmp_path_factory):
    @functools.cache
    def cases(precision):
        folder = tmp_path_factory.mktemp(precision)
        return [
            case(text, converted(applied([text], seed), [(1, 7, 6, 21)], precision, seed), folder)
            for seed, text in enumerate(layers(precision))
        ]

    return cases


@pytest.mark.parametrize(
    ("precision", "path"),
    [(INT16, "portable"), (INT16, "sse2"), *((INT8, x) for x in c_program.vector_paths())],
)
@pytest.mark.long_for("sse2")
def test_every_layer(precision, path, every_layer, tmp_path):
    flags = ["-O0", *c_program.vector_paths()[path], *c_program.SANITIZERS]
    assert_equal_on_the_host(
        every_layer(precision), tmp_path, flags, optimize="size" if path == "portable" else "speed"
    )


def random_cases(first_seed, count, folder):
    found = filter(None, map(random_model, itertools.count(first_seed)))
    cases = filter(None, (case(*pair, folder, may_abort=True) for pair in found))
    return list(itertools.islice(cases, count))


@pytest.mark.parametrize("batch", seeds(3, quick=0))
def test_random_networks(batch, tmp_path, record_property, monkeypatch):
    boards.require("clang")
    random, paths = np.random.default_rng(batch), list(c_program.vector_paths().values())
    monkeypatch.setattr(c_program, "CC", str(random.choice(["gcc", "clang"])))
    flags = [str(random.choice(["-O0", "-O2", "-O3", "-Os"])), *paths[random.integers(len(paths))]]
    options = {
        "target": ["generic", "cortex-m4", "generic", "cortex-m55", "cortex-m0"][batch % 5],
        "block": [1, None, 5][batch % 3],
        "ports_in_scratch": batch % 2 == 0,
    }
    assert_equal_on_the_host(random_cases(100 * batch, BATCH, tmp_path), tmp_path, flags, **options)
    record_property("graphs", BATCH)


@pytest.fixture(scope="module")
def usual_layers(tmp_path_factory):
    """One network with each kernel that an instruction set has its own code for."""
    texts = [
        *layers(INT8)[:7],
        "a * b",
        "tf.nn.avg_pool2d(a, 2, 2, 'SAME')",
        "tf.reduce_mean(a, 1)",
    ]
    content = converted(applied(texts, 1, side_by_side=True), [(1, 9, 7, 23)])
    return case("the usual layers", content, tmp_path_factory.mktemp("usual"))


@pytest.mark.parametrize(
    ("target", "compiler", "flags"), [*boards.INTEGER_BUILDS, ("cortex-m4", "", "-O0")]
)
@pytest.mark.long_for("armv7|aarch64--|clang|O0|RWPI")
def test_every_target(target, compiler, flags, usual_layers, monkeypatch):
    boards.build_strictly(target, compiler, flags, monkeypatch)
    text, model, *data = usual_layers
    assert not list(differences(text, nnetgen.compile(model, target=target), *data))


@pytest.mark.parametrize("seed", seeds(4, quick=4))
def test_random_networks_on_a_board(seed, tmp_path, record_property, monkeypatch):
    random = np.random.default_rng(seed)
    boards.require_board(target := boards.BOARDS[seed % len(boards.BOARDS)])
    monkeypatch.setenv("TARGET_CC", str(random.choice(["", "clang"])))
    monkeypatch.setenv("TARGET_CFLAGS", str(random.choice(["-O1", "-O2", "-O3", "-Os"])))
    ((text, model, *data),) = random_cases(100 * seed + 50, 1, tmp_path)
    compiled = nnetgen.compile(model, target=target, weights_file=bool(random.integers(2)))
    assert not list(differences(text, compiled, *data))
    record_property("graphs", 1)
