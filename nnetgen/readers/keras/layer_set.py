"""Reads a model's weighted layers by themselves, for the `layers` and `xiph` formats."""

from collections.abc import Iterator
from contextlib import suppress

from nnetgen.errors import LayerError, ModelError, NnetgenError
from nnetgen.model import LayerSet
from nnetgen.nn import Layer
from nnetgen.options import ReadOptions
from nnetgen.readers.keras import registry
from nnetgen.readers.keras.cutting import find_cut
from nnetgen.readers.keras.loading import KerasFile
from nnetgen.readers.keras.reading import Blocked, Reading
from nnetgen.readers.keras.specs import Spec
from nnetgen.readers.keras.visit import Visit
from nnetgen.readers.keras.weights import role_of
from nnetgen.readers.keras.wiring import Wiring

_PARAMETERS = ("lpc_gamma", "lookahead", "flag_e2e")
_WAY_OUT = "Use --format model, or leave them out with --inputs and --outputs."


def layer_set(opened: KerasFile, options: ReadOptions) -> LayerSet:
    specs = list(_members(opened.model))
    if options.inputs or options.outputs:
        kept = {step.spec for step in find_cut(Wiring(opened.model), options).steps}
        specs = [spec for spec in specs if spec in kept]
    reading = Reading(opened)
    layers: dict[str, Layer] = {}
    for spec in specs:
        # A layer that should have weights and has none is an error, not a layer to skip.
        if any(inner.weights or registry.has_weights(inner) for inner in (spec, *spec.walk())):
            with suppress(Blocked), reading.reporting(spec):
                layers[spec.path] = _read(spec, reading)
    if problems := opened.problems + reading.problems:
        raise ModelError(str(opened.source.path), problems)
    kinds = opened.layer_kinds
    if opened.inferred:
        kinds = {name: kinds[name] if name in layers else "" for name in opened.store.layers}
    warnings = (*opened.warnings, *reading.warnings)
    return LayerSet(opened.source, layers, kinds, parameters(opened, kinds), warnings)


def _members(model: Spec) -> Iterator[Spec]:
    for spec in model.children:
        yield from _members(spec) if spec.is_model else [spec]


def _read(spec: Spec, reading: Reading) -> Layer:
    # These formats compute one step at a time anyway.
    if spec.kind == "TimeDistributed" and spec.children:
        spec = spec.children[0]
    if spec.kind not in registry.BARE_LAYERS or registry.is_foreign(spec):
        raise LayerError("this format has only Dense, MDense, Conv1D, Embedding and GRU", _WAY_OUT)
    visit = Visit(spec, reading)
    reading.check_precision(visit)
    layer = registry.BARE_LAYERS[spec.kind](visit)
    visit.finish()
    return layer


def parameters(opened: KerasFile, kinds: dict[str, str]) -> dict[str, float]:
    found = {}
    for weight in opened.store.own:
        if role_of(weight) in _PARAMETERS and weight.size == 1:
            try:
                # The shortest decimal that gives the same float32: 0.9 stays 0.9.
                found[role_of(weight)] = float(str(weight.read().ravel()[0]))
            except LayerError as error:
                raise NnetgenError(f"{opened.source.path}: {error.cause}.") from None
    return found | ({"flag_e2e": 1.0} if "rc2lpc" in kinds else {})
