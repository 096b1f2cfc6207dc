"""The outputs that a check expects, and where they come from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nnetgen import examples
from nnetgen.errors import NnetgenError
from nnetgen.ir import Array, Graph, evaluate
from nnetgen.model import Model
from nnetgen.plan.program import EntryPlan
from nnetgen.progress import progress
from nnetgen.quant.tolerance import TOLERANCES
from nnetgen.verify import tracing
from nnetgen.verify.check_options import CheckOptions
from nnetgen.verify.comparison import compare
from nnetgen.verify.oracles.composed import around

_REFERENCE_DIFFERS = (
    "A reference holds no layers, and each agrees with the NumPy evaluator. Either the reference "
    "is of other weights, or nnetgen misreads the model: --against source tells which."
)
_SOURCE_DIFFERS = (
    "This framework shows no layers, and each agrees with the NumPy evaluator. So the exporter or "
    "nnetgen misreads the model."
)
_OTHER_WEIGHTS = (
    "In float32, the model would fail against this reference, which may be of other weights."
)
_STATEFUL = "Keras checks only the first call of a stateful model. Use --reference."
_FRONT_END = "The framework is given the features that the NumPy evaluator makes."
EVALUATOR = "the NumPy evaluator"
Oracle = Callable[[Sequence[Array]], list[Array]]


@dataclass(frozen=True)
class Expectation:
    description: str
    outputs: list[Array]
    layers: tracing.LayerOracle
    caveats: tuple[str, ...] = ()
    # Set if `layers` is the evaluator, standing in: what it means that no layer then differs.
    stand_in_caveat: str = ""


def rounds_its_activations(model: Model) -> bool:
    """Whether floats are rounded to a few bits inside the source, where a last bit can tip that."""
    graphs = model.entries.values()
    return model.quantizes_inputs or any(x.is_quantized and not x.is_exact for x in graphs)


def expectation(
    model: Model,
    entry: EntryPlan,
    data: examples.Examples,
    arrays: Mapping[str, Array] | None,
    options: CheckOptions,
) -> Expectation:
    graph = model.entries[entry.name]

    def layers(inputs: Sequence[Array]) -> dict[str, Array]:
        nodes = tracing.computed_layers(graph)
        return dict(zip(nodes, evaluate(graph, inputs, list(nodes.values())), strict=True))

    if options.reference is not None and arrays is not None:
        against = (
            str(options.reference) if isinstance(options.reference, Path | str) else "the reference"
        )
        outputs = examples.pick_outputs(arrays, entry, data, bool(model.source.options.states))
        hidden = (
            options.precision != "float32"
            and not rounds_its_activations(model)
            and not all(
                compare("", wanted, exact, TOLERANCES["float32"], port.shape).passed
                for wanted, exact, port in zip(
                    outputs,
                    evaluated(graph, data),
                    entry.outputs,
                    strict=True,
                )
            )
        )
        return Expectation(against, outputs, layers, (_OTHER_WEIGHTS,) * hidden, _REFERENCE_DIFFERS)
    if options.against == "numpy":
        return Expectation(EVALUATOR, evaluated(graph, data), layers)
    framework = model.source.framework
    if options.against == "keras" and framework != "Keras":
        raise NnetgenError(f"{model.source.path} is from {framework}: use --against source.")
    progress.info("Loading the model in %s", framework)
    from nnetgen.verify.oracles.keras.live import keras_oracle
    from nnetgen.verify.oracles.source import SourceOracle

    core = model.core.model if model.core else model
    oracle = (keras_oracle if framework == "Keras" else SourceOracle)(core, entry.name)
    if model.core:
        if framework == "Keras" and core.only_entry()[1].updates:
            raise NnetgenError(_STATEFUL)
        start = oracle.started if isinstance(oracle, SourceOracle) else lambda: oracle.run
        outputs = for_each_example(lambda: around(model, start), data)
        caveats = oracle.caveats + (_FRONT_END,) * bool(model.source.options.front_ends)
        return Expectation(oracle.description, outputs, layers, caveats, _SOURCE_DIFFERS)
    if isinstance(oracle, SourceOracle):
        outputs = for_each_example(oracle.started, data)
    elif data.calls > 1 and graph.updates:
        raise NnetgenError(_STATEFUL)
    else:
        outputs = for_each_example(lambda: oracle.run, data)
    if oracle.has_layers:
        return Expectation(oracle.description, outputs, oracle.layer_results, oracle.caveats)
    return Expectation(oracle.description, outputs, layers, oracle.caveats, _SOURCE_DIFFERS)


def for_each_example(start: Callable[[], Oracle], data: examples.Examples) -> list[Array]:
    """Each output's values, with the examples on axis 0. `start` gives a fresh oracle."""
    results = []
    for index in range(data.count):
        progress.info("Computing the expected outputs: example %d of %d", index + 1, data.count)
        if index % data.calls == 0:
            oracle = start()
        results.append(oracle(data.example(index)))
    return [np.stack(output) for output in zip(*results, strict=True)]


def evaluated(graph: Graph, data: examples.Examples) -> list[Array]:
    return for_each_example(lambda: partial(evaluate, graph, states={}), data)
