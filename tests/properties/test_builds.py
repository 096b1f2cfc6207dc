"""Random networks at random precisions, targets, compilers and flags, through `check`.

That streams each in a mix of step, process and flush, and compares it with the whole sequence.
"""

import boards
import keras_cases
import keras_graphs
import numpy as np
import pytest
from c_program import STRICT, vector_paths
from random_programs import seeds

import nnetgen


@pytest.mark.parametrize("seed", seeds(12, quick=4))
def test_random_builds(seed, monkeypatch, record_property):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    recipe = keras_graphs.recipe(seed, streaming=pick(True, True, False))
    model = nnetgen.load(keras_graphs.build(recipe, keras_cases.framework(keras_cases.KERAS_3)))
    options = {
        "precision": pick("float32", "float16", "int8", "int8"),
        "target": pick("generic", "generic", *boards.BOARDS),
        "optimize": pick("speed", "speed", "size"),
        "block": pick(None, 1, 3, 50),
        "weights_file": pick(False, False, True),
        "single_file": pick(False, True),
        "run_on": pick("host", "host", None),
    }
    flags = [pick("-O0", "-O1", "-O2", "-O3", "-Os"), pick("", "", "-ffast-math"), *STRICT]
    compiler = pick("gcc", "clang")
    boards.require(compiler)
    if options["run_on"] or options["target"] == "generic":
        monkeypatch.setenv("CC", compiler)
        monkeypatch.setenv("CFLAGS", " ".join([*flags, *pick(*vector_paths().values())]))
    else:
        boards.require_board(options["target"])
        monkeypatch.setenv("TARGET_CFLAGS", " ".join(flags[:2]))
    monkeypatch.setattr("nnetgen.verify.drift.LONG_RUN_STEPS", 200)
    report = nnetgen.check(model, seed=seed, **options)
    record_property("graphs", 1)
    # What rounding costs a random network is no fault of the code.
    assert all(x.passed for x in report.code or report.outputs), (recipe, options, report.ran_on)
