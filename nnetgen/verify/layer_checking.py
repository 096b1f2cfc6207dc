"""`check --format layers`: each compute_* call against its layer in Python."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nnetgen import nn
from nnetgen.emit import render
from nnetgen.emit.runtime import SHARED_FILES
from nnetgen.errors import NnetgenError
from nnetgen.formats.layers.sources import LayersCode
from nnetgen.ir import Array, Builder, Graph, Port, evaluate
from nnetgen.model import LayerSet
from nnetgen.toolchain import host
from nnetgen.toolchain.compiled import DRIVER
from nnetgen.verify.check_options import STEPS, CheckOptions
from nnetgen.verify.checking import Report
from nnetgen.verify.comparison import compare
from nnetgen.verify.expectation import EVALUATOR
from nnetgen.verify.stale_sources import read_generated


def check_layers(source: LayerSet, code: LayersCode, options: CheckOptions) -> Report:
    if options.reference is not None or options.input is not None:
        raise NnetgenError("--reference and --input cannot apply to --format layers.")
    data = (array for layer in code.plan.layers for array in layer.data)
    found = read_generated(options.generated, code.sources, data)
    if found.files is None:
        return Report.not_run(options, found.stale)
    files = {name: str(text) for name, text in found.files.items()}
    files |= {DRIVER: render("layers_driver.c", plan=code.plan, header=code.header)}
    units = [name for name in files if name not in (code.header, *SHARED_FILES)]
    declared = "void nnet_driver_layer(int, int, const float *, float *);"
    ffi, library = host.load_library(files, units, declared, host.compiler_command())
    against = EVALUATOR
    expect: Callable[[str, Array], Array] = partial(_evaluate, source)
    if options.against != "numpy":
        from nnetgen.verify.oracles.keras.layers import KerasLayers

        oracle = KerasLayers(source)
        against, expect = oracle.description, oracle.run
    generator, results = np.random.default_rng(options.seed), []
    for index, plan in enumerate(code.plan.layers):
        steps = STEPS + plan.state_size // plan.in_size
        if isinstance(source.layers[plan.source_name], nn.Embedding):
            x = generator.integers(0, plan.in_size, (1, steps)).astype(np.float32)
        else:
            x = generator.standard_normal((1, steps, plan.in_size), np.float32)
        actual = np.full((steps, plan.size), np.nan, np.float32)
        library.nnet_driver_layer(
            index, steps, *(ffi.from_buffer("float[]", a) for a in (x, actual))
        )
        name, shape = plan.source_name, (None, plan.size)
        results.append(compare(name, expect(name, x), actual[None], options.tolerance, shape))
    ran_on = " ".join(host.compiler_command())
    return Report(against, ran_on, options.tolerance, tuple(results), stale=found.stale)


def _evaluate(source: LayerSet, name: str, values: Array) -> Array:
    build, layer = Builder(name), source.layers[name]
    x = build.input(values.shape)
    if isinstance(layer, nn.Recurrent):
        y = layer.lower(build, x).sequence
    elif isinstance(layer, nn.Conv):
        # One step in and one out, from zeros, is what causal padding means.
        y = replace(layer, padding="causal").lower(build, x)
    else:
        y = layer.lower(build, x)
    return evaluate(Graph((Port("x", x),), (Port("y", y),)), [values])[0]
