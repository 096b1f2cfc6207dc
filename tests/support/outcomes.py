"""What the tests of every framework ask of a file."""

import numpy as np
import pytest

import nnetgen
from nnetgen.ir import evaluate, ops
from nnetgen.passes import Settings, optimize


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def graph_of(path, **options):
    return nnetgen.load(path, **options).entries[""]


def assert_gives(path, inputs, expected, /, **options):
    """In NumPy, before and after the passes."""
    graph = graph_of(path, **options)
    for each in (graph, optimize(graph, Settings())):
        for result, wanted in zip(evaluate(each, inputs), expected, strict=True):
            assert result.shape == np.shape(wanted)
            np.testing.assert_allclose(result, wanted, atol=2e-5 * np.abs(wanted).max(), rtol=0)


def assert_c_matches_source(path, runtime, **options):
    report = nnetgen.check(nnetgen.load(path, **options), against="source")
    assert report.against.startswith(runtime)
    assert report.outputs and report.passed, report.findings


def loops_and_cells(path, **options):
    """What is left of a file's loops: "scan" for a loop, or the name of a fused cell."""
    found = (node.op for node in graph_of(path, **options).nodes)
    return [getattr(op, "cell", "scan") for op in found if isinstance(op, ops.Scan | ops.Recurrent)]


def refusal(path, **options):
    with pytest.raises(nnetgen.NnetgenError) as caught:
        nnetgen.sources(nnetgen.load(path, **options))
    return str(caught.value)


def assert_survives_damage(path, count, **options):
    """Every damaged copy converts or is refused."""
    whole, generator, refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(count):
        data = bytearray(whole[: generator.integers(len(whole))] if trial % 8 == 0 else whole)
        for position in generator.integers(len(data) or 1, size=0 if trial % 8 == 0 else 3):
            data[position] = generator.choice([0, 1, 2, 49, 57, 127, 255, data[position] ^ 4])
        path.write_bytes(data)
        try:
            nnetgen.sources(nnetgen.load(path, **options))
        except nnetgen.NnetgenError:
            refused += 1
    assert refused >= count // 8
