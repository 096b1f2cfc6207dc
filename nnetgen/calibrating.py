"""--activations: checks the calibration data, and makes an integer model of a float one."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnetgen import examples, pipeline
from nnetgen.errors import ModelError, NnetgenError, WeightsWarning
from nnetgen.examples import Examples
from nnetgen.ir import Array, Graph, Node, evaluate, ops
from nnetgen.ir.evaluator import precisely
from nnetgen.ir.shapes import step_size
from nnetgen.model import CalibratedEntry, Calibration, Model
from nnetgen.options import CodeOptions
from nnetgen.passes import BEFORE_CALIBRATION, Settings, optimize
from nnetgen.plan import Plan
from nnetgen.plan.program import EntryPlan
from nnetgen.progress import advance
from nnetgen.quant import calibration
from nnetgen.quant.policy import Policy
from nnetgen.quant.ports import with_integer_ports
from nnetgen.quant.tolerance import TOLERANCES

# With fewer steps in all, or fewer examples of fixed shapes, data is refused, or warned of.
_LEAST_STEPS, _ADVISED_STEPS = 16, 200
_LEAST_EXAMPLES, _ADVISED_EXAMPLES = 2, 20
# Every layer's values are kept, and each example takes a trip through Python.
_MOST_VALUES, _MOST_EXAMPLES = 1 << 28, 2000


def float_plan(model: Model) -> Plan:
    """Its ports say what data fits."""
    read = replace(model.source.options, ports=None)
    return pipeline.plan(replace(model, source=replace(model.source, options=read)), CodeOptions())


def calibrated(model: Model, options: CodeOptions) -> Model:
    """The model itself, unless it is still to be quantised."""
    if options.calibrate is None or model.calibration:
        return model
    if any(graph.is_quantized for graph in model.entries.values()):
        raise NnetgenError(f"{model.source.path} is quantised already. Drop --activations.")
    pipeline.require_layers(model, options)
    given, source = options.calibrate, model.source
    if isinstance(given, Path | str):
        source = replace(source, files=(*source.files, Path(given)))
        given = examples.read_arrays(Path(given))
    graphs, records = {}, {}
    for entry in float_plan(model).entries:
        try:
            data = _fitted(entry, given)
        except NnetgenError as error:
            raise NnetgenError(f"--calibrate: {error}") from None
        graph, records[entry.name] = _quantized(model, entry.name, data, options)
        graphs[entry.name] = graph if source.options.ports == "float" else with_integer_ports(graph)
    made = Calibration(model, records)
    for name, share in made.errors.items():
        if not share <= TOLERANCES["int8"].rtol:
            _warn(
                f"in integers, {name} has an RMS error of {share:.1%} of its peak. "
                "`nnetgen check` names the layer that costs most."
            )
    return replace(model, source=source, entries=graphs, samples=(), calibration=made)


def _warn(text: str) -> None:
    warnings.warn(f"--calibrate: {text}", WeightsWarning, stacklevel=1)


def _fitted(entry: EntryPlan, arrays: Mapping[str, Array]) -> Examples:
    """With several entry points, a key may start with the entry's name and a slash."""
    prefix = f"{entry.name}/"
    own = {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}
    picked = examples.pick(own or arrays, entry.inputs, "input")
    for port, values in zip(entry.inputs, picked, strict=True):
        if values.dtype.kind == "f" and not (finite := np.abs(values) <= np.finfo("f").max).all():
            raise NnetgenError(
                f"the data for {port.name} is not finite: it holds {values[~finite][0]} "
                f"at {np.argwhere(~finite)[0].tolist()}."
            )
    data = examples.fit(entry, picked, as_clips=True)
    size, unit = data.count * data.steps, "step" if entry.stream else "example"
    least, advised = (
        (_LEAST_STEPS, _ADVISED_STEPS) if entry.stream else (_LEAST_EXAMPLES, _ADVISED_EXAMPLES)
    )
    found = f"it has {size} {unit}{'s' * (size > 1)}"
    if size < least:
        raise NnetgenError(
            f"the data is too short: {found}. Give at least {least}, and better {advised}."
        )
    constant = [
        port.name
        for port, x in zip(entry.inputs, data.inputs, strict=True)
        if not np.ptp(x, (0, 1 + port.shape.index(None)) if port.timed else 0).any()
    ]
    if len(constant) == len(entry.inputs):
        raise NnetgenError(
            f"the data is constant: every {unit} is the same. Give inputs as they come in use."
        )
    if size < advised:
        _warn(f"the data is short: {found}, and may miss the ranges that come in use.")
    for name in constant:
        _warn(f"the data for {name} is constant, so other values of it may saturate.")
    return data


def _given(graph: Graph, data: Examples) -> dict[Node, Array]:
    """The values of the inputs, and those that the states have at each call."""
    given = {port.node: x for port, x in zip(graph.inputs, data.inputs, strict=True)}
    calls, states = [], dict[Node, Array]()
    for index in range(data.count if graph.updates else 0):
        advance("Running the float model", index / data.count)
        states = states if index % data.calls else {}
        calls.append(evaluate(graph, data.example(index), list(graph.updates), states, precisely))
    given |= zip(graph.updates, map(np.stack, zip(*calls, strict=True)), strict=True)
    size = sum(
        step_size(x.shape) * (data.steps if x.timed else 1) for x in graph.nodes if x.operands
    )
    if (most := max(min(_MOST_VALUES // max(size, 1), _MOST_EXAMPLES), 1)) >= data.count:
        return given
    _warn(f"only {most:,} of the {data.count:,} examples are used, spread evenly over them.")
    return {node: x[np.arange(most) * data.count // most] for node, x in given.items()}


def _quantized(
    model: Model, entry: str, data: Examples, options: CodeOptions
) -> tuple[Graph, CalibratedEntry]:
    graph = optimize(model.entries[entry], Settings.of(options), BEFORE_CALIBRATION)
    if any(isinstance(node.op, ops.Fourier) for node in graph.nodes):
        _warn(
            "the Fourier transforms, and the layers between them and the network, stay in floats."
        )
    made, q, problems = calibration.quantize(graph, _given(graph, data), Policy.of(options))
    if problems:
        kinds = model.layer_kinds
        named = (replace(problem, kind=kinds.get(problem.layer, "")) for problem in problems)
        raise ModelError(str(model.source.path), named)
    integers = {x: y for x, y in (q.made | q.quantized).items() if y.type.quant}
    others = {x: y for x, y in q.made.items() if x not in integers}
    matters = {x: q.what_matters(x) for x in integers}
    errors = {
        port.name: _error(q.floats[port.node], q.integers[own.node])
        for port, own in zip(q.graph.outputs, made.outputs, strict=True)
    }
    return made, CalibratedEntry(q.graph, integers, others, matters, data.inputs, errors)


def _error(wanted: Array, got: Array) -> float:
    is_finite = np.isfinite(wanted)
    wanted, got = (np.where(is_finite, x, 0).astype(float) for x in (wanted, got))
    return float(np.sqrt(np.mean((got - wanted) ** 2)) / (np.abs(wanted).max() or 1))
