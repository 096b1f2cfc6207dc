"""Reads PyTorch's files into a module, and that through torch.onnx."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nnetgen.errors import ModelError, NnetgenError
from nnetgen.ir import Array
from nnetgen.model import Model, Source
from nnetgen.options import ReadOptions
from nnetgen.readers import onnx
from nnetgen.readers.common import frameworks
from nnetgen.readers.common.export_check import Runner, checked_export, is_doubt
from nnetgen.readers.common.states import carry_states
from nnetgen.readers.onnx.own_functions import BRANCHED
from nnetgen.readers.pytorch import exporting, running
from nnetgen.readers.pytorch.aliasing import changes_through_views
from nnetgen.readers.pytorch.inputs import Argument, find_inputs
from nnetgen.readers.pytorch.own_state import WithStateAsPorts, find_state, undoing_changes
from nnetgen.readers.pytorch.released_form import trusted_the_trace
from nnetgen.readers.pytorch.restoring import Restored, restore
from nnetgen.readers.pytorch.rewriting import rewritten
from nnetgen.readers.pytorch.torchscript import ScriptedModule


def read_model(path: Path, options: ReadOptions) -> Model:
    restored = restore(path, options)
    inputs, module = find_inputs(restored, options), restored.module
    source = Source(path, options, "PyTorch", restored.description, restored.files)
    run_on = partial(running.run_on, module, inputs)
    with frameworks.working(f"the module of {options.arch or path} does not run"):
        state = {} if options.released_form else find_state(module, run_on)
        with undoing_changes(module):
            outputs = list(run_on(1))
    if not state:
        return _exported(source, restored, inputs, outputs)
    opened = WithStateAsPorts(module, state)
    kept = [
        Argument(name, name, tuple(x.shape), x.dtype, 1, 1) for name, x in opened.initial.items()
    ]
    pairs = {f"next_{name}": name for name in opened.initial}
    model = _exported(source, replace(restored, module=opened), kept + inputs, [*outputs, *pairs])
    initial = {name: x.numpy() for name, x in opened.initial.items()}
    carried = carry_states(replace(model, samples=()), pairs, initial)
    carried = replace(carried, closed_inputs=model.closed_inputs)
    return checked_export(carried, partial(_fresh, module, inputs))


def _fresh(module: Any, inputs: list[Argument], fed: Mapping[str, Array]) -> Mapping[str, Array]:
    with undoing_changes(module):
        return running.run(module, inputs, fed)


def _exported(
    source: Source, restored: Restored, inputs: list[Argument], outputs: list[str]
) -> Model:
    options = source.options

    def run(fed: Mapping[str, Array]) -> dict[str, Array]:
        return dict(zip(outputs, running.run(restored.module, inputs, fed).values(), strict=True))

    with frameworks.working(f"the module of {options.arch or source.path} does not run"):
        _require_repeatable(run, inputs)
    shapes = {item.name: item.shape for item in inputs}
    streams = any(None in shape for shape in shapes.values())
    # After a cut, an input that is no longer needed has no shape to give.
    rest = replace(options, input_shapes={} if options.inputs or options.outputs else shapes)

    def converted(exported: Any) -> Model:
        model = onnx.convert(exported, source, rest)
        return replace(model, warnings=restored.warnings + model.warnings)

    if options.released_form:
        traced = exporting.trace(restored.module, inputs, outputs)
        if traced and trusted_the_trace(model := converted(traced), run):
            return model
        return converted(exporting.prove(restored, inputs, outputs, released_form=True)[0])

    def by_proving() -> Model:
        with rewritten(restored.module, streams):
            exported, lengths = exporting.prove(restored, inputs, outputs)
        return checked_export(converted(exported), run, lengths=lengths)

    if isinstance(module := restored.module, ScriptedModule) and module.has_loop:
        # A trace would unroll it. PyTorch's own reading of the script keeps it as a loop.
        with suppress(NnetgenError):
            if scripted := exporting.trace(module.original, inputs, outputs):
                return checked_export(converted(scripted), run)
    if not (traced := _trace(restored.module, inputs, outputs, streams)):
        return by_proving()
    branched = any(node.op_type == BRANCHED for node in traced.graph.node)
    return _best_of(lambda: checked_export(converted(traced), run), by_proving, branched)


def _trace(module: Any, inputs: list[Argument], outputs: list[str], streams: bool) -> Any:
    with frameworks.quiet():
        if changes_through_views(module, inputs):
            return None
    with rewritten(module, streams):
        return exporting.trace(module, inputs, outputs)


def _best_of(first: Callable[[], Model], second: Callable[[], Model], branched: bool) -> Model:
    """The second is slow, and is tried only if the first leaves any doubt."""
    try:
        model = first()
    except ModelError as error:
        # torch.export may still prove that a branch goes the same way at every length.
        if error.only_needs_length and error.problems[0].kind != "output" and not branched:
            raise
        # The first's message names layers in the module's own terms.
        with suppress(NnetgenError):
            return second()
        raise
    if any(map(is_doubt, model.warnings)):
        with suppress(NnetgenError):
            if not any(map(is_doubt, (other := second()).warnings)):
                return other
    return model


def _require_repeatable(run: Runner, inputs: list[Argument]) -> None:
    ones = {item.name: item.zeros().numpy() + 1 for item in inputs}
    first, second = run(ones), run(ones)
    if not all(np.allclose(first[name], second[name], equal_nan=True) for name in first):
        raise NnetgenError(
            "the module gives two results for one input, so it is random or keeps a state in "
            "something other than tensors. Make that an argument and a result, and use --state."
        )
