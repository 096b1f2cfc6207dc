"""From a model that has been read to its sources: passes, quant, plan and text."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from nnetgen import emit
from nnetgen.emit.self_test import self_test_sources
from nnetgen.errors import MissingExtra, NnetgenError, WeightsWarning, unknown_name
from nnetgen.ir import Graph
from nnetgen.ir.phases import phases
from nnetgen.model import Model
from nnetgen.options import CodeOptions, ReadOptions, flags_given
from nnetgen.passes import PASSES, Pass, Settings, optimize
from nnetgen.plan import Plan, plan_model
from nnetgen.plan.clocks import Schedule
from nnetgen.plan.entry import naming_problems
from nnetgen.plan.names import identifier
from nnetgen.progress import progress
from nnetgen.quant.policy import Policy
from nnetgen.quant.storage import assign_storage
from nnetgen.samples import require_samples
from nnetgen.targets import block_of
from nnetgen.weights_file import layout, version1, version2
from nnetgen.weights_file.earlier import with_earlier
from nnetgen.weights_file.version1_graph import NotInVersion1, in_floats, inexact_layer

# The options that mean something only in the model format, and only in the others.
_MODEL_ONLY = (
    "name",
    "precision",
    "keep_float",
    "optimize",
    "block",
    "target",
    "weights_file",
    "activations",
    "on_demand",
)
_TARGET_ONLY = ("run_on", "self_test", "max_flash", "max_ram", "ports_in_scratch", "shared_scratch")
_GRAPH_ONLY = (
    "inputs",
    "outputs",
    "input_shapes",
    "steps",
    "hold",
    "constants",
    "states",
    "entry",
    "ports",
    "front_ends",
    "slide",
    "sample_rate",
)
_LAYERS_ONLY = ("nnet_source", "nnet_header")
_XIPH_ONLY = ("lpc_gamma", "lookahead")
_INAPPLICABLE = {
    "model": _LAYERS_ONLY + _XIPH_ONLY,
    "layers": _MODEL_ONLY + _TARGET_ONLY + _GRAPH_ONLY + _XIPH_ONLY,
    "xiph": (*_MODEL_ONLY, *_TARGET_ONLY, *_GRAPH_ONLY, "single_file"),
}


def refuse_inapplicable(read: ReadOptions, code: CodeOptions) -> None:
    names = _INAPPLICABLE[code.format]
    given = flags_given(read, names) + flags_given(code, names)
    if given:
        raise NnetgenError(f"{', '.join(given)} cannot apply to --format {code.format}.")


def model_name(path: Path, options: CodeOptions) -> str:
    if options.name is None:
        return identifier(path.resolve().stem.removesuffix(".weights"), "model")
    if not re.fullmatch(r"[A-Za-z]\w*", options.name, re.ASCII) or options.name.lower() == "nnet":
        raise NnetgenError(
            f"--name {options.name!r} must be a C identifier that starts with a letter, "
            "and not nnet, which is the runtime's."
        )
    return options.name


def require_streamable(model: Model) -> None:
    """Raise what planning would, if the model has a free time axis and cannot stream."""
    with naming_problems(model):
        for graph in model.entries.values():
            Schedule(graph, phases(graph))


def require_layers(model: Model, options: CodeOptions) -> None:
    """The layers and outputs that options name must exist."""
    layers = {node.layer for graph in model.entries.values() for node in graph.nodes}
    for flag, names in (("--keep-float", options.keep_float), ("--int16", options.int16)):
        for name in names:
            if name not in layers and name not in model.layer_kinds:
                raise unknown_name(flag, name, model.layer_kinds, "layer")
    outputs = [port.name for graph in model.entries.values() for port in graph.outputs]
    for name in sorted(set(options.on_demand) - set(outputs)):
        raise unknown_name("--on-demand", name, outputs, "output")


def plan(model: Model, options: CodeOptions) -> Plan:
    refuse_inapplicable(model.source.options, options)
    require_layers(model.calibration.original if model.calibration else model, options)
    ports = [x for graph in model.entries.values() for x in (*graph.inputs, *graph.outputs)]
    if model.source.options.ports == "integer" and not any(x.node.type.quant for x in ports):
        raise NnetgenError(
            f"--ports integer: {model.source.path} is in floats at all of its ports. "
            "--activations quantises a float model."
        )
    if not options.weights_file:
        return _lower(model, _optimize(model.entries, PASSES, options), options)
    if options.weights_version == 2:
        return _plan_version_2(model, options)
    try:
        planned = _plan_version_1(model, options)
        _warn_of_inexact_integers(model)
    except NotInVersion1 as error:
        if options.weights_version == 1:
            raise NnetgenError(
                f"version 1 of the weights file cannot hold the layer {error}. "
                "Use --weights-version 2."
            ) from None
        planned = _plan_version_2(model, options)
    if any(graph.is_quantized for graph in model.entries.values()):  # which no release has read
        return planned
    return _loading_earlier_files(model, planned, options)


def _in_floats(model: Model) -> dict[str, Graph]:
    return {entry: in_floats(model, graph) for entry, graph in model.entries.items()}


def _plan_version_1(model: Model, options: CodeOptions) -> Plan:
    graphs = _optimize(_in_floats(model), version1.PASSES, options)
    # Such integers get a warning, and would only fail the comparison with the framework.
    if any(map(inexact_layer, model.entries.values())):
        model = replace(model, samples=())
    planned = _lower(model, _optimize(graphs, version1.LATE_PASSES, options), options)
    return _with_file(planned, 1, version1.describe(planned, graphs, options))


def _plan_version_2(model: Model, options: CodeOptions) -> Plan:
    planned = _lower(model, _optimize(model.entries, PASSES, options), options)
    return _with_file(planned, 2, version2.describe(planned))


def _with_file(planned: Plan, version: int, description: str) -> Plan:
    if rate := planned.properties.get("sample_rate"):  # which is compiled in, as a macro
        description += f"sample_rate {rate}\n"
    return replace(planned, file=layout.lay_out(version, planned.data, description))


def _warn_of_inexact_integers(model: Model) -> None:
    for layer in filter(None, map(inexact_layer, model.entries.values())):
        warnings.warn(
            f"version 1 of the weights file has {layer} compute its integers in float32, which "
            "is exact only up to 16,777,216. With --weights-version 2 they are exact.",
            WeightsWarning,
            stacklevel=1,
        )


def _loading_earlier_files(model: Model, planned: Plan, options: CodeOptions) -> Plan:
    def facts(each: Model) -> list[object]:
        return list(version1.graph_facts(_in_floats(each), {}))

    assert planned.file
    try:
        released = model.read_released_form() if model.read_released_form else model
        if planned.file.version == 1 and facts(released) == facts(model):
            return planned
        earlier = _plan_version_1(released, options).file
    except MissingExtra:
        raise
    except (NnetgenError, NotInVersion1):  # The release wrote no file for this model.
        return planned
    if earlier and (file := with_earlier(planned.file, earlier)):
        return replace(planned, file=file)
    warnings.warn(
        "release 0.1.0 read this model's weights wrongly, so a weights file that it wrote will "
        "not load. Generate that file again.",
        WeightsWarning,
        stacklevel=1,
    )
    return planned


def _optimize(
    graphs: Mapping[str, Graph], passes: Sequence[Pass], options: CodeOptions
) -> dict[str, Graph]:
    return {entry: optimize(graph, Settings.of(options), passes) for entry, graph in graphs.items()}


def _lower(model: Model, graphs: Mapping[str, Graph], options: CodeOptions) -> Plan:
    for graph in graphs.values():
        require_samples(model, graph)
    stored = assign_storage(graphs, Policy.of(options), block_of(options), options.weights_file)
    return plan_model(model, stored, model_name(model.source.path, options), options)


def model_code(model: Model, options: CodeOptions) -> tuple[Plan, emit.Files]:
    progress.info("Generating C")
    planned = plan(model, options)
    return planned, {
        **emit.model_sources(planned, options.single_file),
        **({f"{planned.name}.bin": layout.contents(planned.file)} if planned.file else {}),
        **self_test_sources(model, planned, options),
    }
