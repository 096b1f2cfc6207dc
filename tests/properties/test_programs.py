"""Programs of each framework's operations, as C against that framework."""

import itertools
import warnings
from dataclasses import replace

import c_program
import numpy as np
import pytest
from program_files import FILES
from projects import require
from random_programs import (
    FIRST_SEED,
    SCALE,
    input_sets,
    operations,
    random_program,
    side_by_side,
    wrong_values,
)

import nnetgen
from nnetgen import pipeline
from nnetgen.readers.common import frameworks
from nnetgen.readers.common.export_check import MEETS_NAN, is_doubt

# Batches of random programs. Each batch is one C program.
BATCHES = {"onnx": 3, "keras": 1, "tensorflow": 1, "tflite": 1, "pytorch": 1}
BATCH = {"onnx": 20, "keras": 15, "tensorflow": 10, "tflite": 10, "pytorch": 8}


def table_of(framework):
    if framework == "pytorch":
        pytest.importorskip("torch")
    return "tensorflow" if framework == "tflite" else framework


def converted(framework, program, folder):
    """The program, its graph and its runner. One that cannot stream gets a fixed length."""
    with frameworks.quiet():
        if not (saved := FILES[framework](program, folder)):
            return None
    path, options, run = saved
    try:
        model = nnetgen.load(path, **options)
        pipeline.plan(model, pipeline.CodeOptions())
    except nnetgen.NnetgenError as error:
        is_wrong = "it differs from" in str(error)
        assert program.streams and not is_wrong, f"{program.seed}: {program}\n{error}"
        return converted(framework, replace(program, streams=False), folder)
    doubts = [text for text in model.warnings if is_doubt(text) and MEETS_NAN not in text]
    assert not doubts, f"{program.seed}: {program}\n{doubts}"
    return program, model.entries[""], run


def assert_right(cases, folder, flags, record_property, **options):
    graphs = {index: graph for index, (_, graph, _) in enumerate(cases)}
    built, wrong = c_program.build(graphs, folder, flags, **options), []
    for index, (program, graph, run) in enumerate(cases):
        for fed in input_sets(program, 12):
            try:
                with frameworks.quiet():
                    results = run(fed)
            except RuntimeError as error:
                assert "Division by 0" in str(error)  # which LiteRT refuses
                continue
            inputs = [fed[port.name] for port in graph.inputs]
            expected = [results[port.name] for port in graph.outputs]
            actual = built[index].run([x[np.newaxis] for x in inputs])
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if found := wrong_values(graph, inputs, expected, actual):
                    wrong.append(f"{program.seed}: {program}\n  {found[0]}")
                    break
    record_property("graphs", len(cases))
    assert not wrong, "\n".join([*wrong, str(flags), str(options)])


@pytest.mark.parametrize("framework", FILES)
@pytest.mark.long_for("pytorch")
def test_every_operation(framework, tmp_path, record_property):
    listed, size = operations(table_of(framework)), {"onnx": 1, "tflite": 6}.get(framework, 20)
    programs = [
        side_by_side(table_of(framework), listed[start : start + size], seed)
        for seed, start in enumerate(range(0, len(listed), size), 1)
    ]
    cases = list(filter(None, (converted(framework, x, tmp_path) for x in programs)))
    assert len(cases) > len(programs) * 0.6
    assert_right(cases, tmp_path, ["-O0"], record_property)


@pytest.mark.parametrize(
    ("framework", "batch"),
    [
        pytest.param(name, FIRST_SEED + n, marks=[pytest.mark.long] * (n > 0 or name != "onnx"))
        for name, count in BATCHES.items()
        for n in range(count * SCALE)
    ],
)
def test_random_programs(framework, batch, tmp_path, record_property, monkeypatch):
    require("clang")
    random, size = np.random.default_rng(batch), BATCH[framework]
    programs = (random_program(table_of(framework), seed) for seed in itertools.count(100 * batch))
    cases = filter(None, (converted(framework, program, tmp_path) for program in programs))
    monkeypatch.setattr(c_program, "CC", str(random.choice(["gcc", "clang"])))
    paths = list(c_program.vector_paths().values())
    flags = [str(random.choice(["-O0", "-O1", "-O2", "-Os"])), *paths[random.integers(len(paths))]]
    options = {"block": int(random.choice([1, 2, 5, 24]))}
    assert_right(list(itertools.islice(cases, size)), tmp_path, flags, record_property, **options)
