"""One module for each family of layers. Importing them fills the registry."""

from nnetgen.errors import LayerError
from nnetgen.readers.keras import registry
from nnetgen.readers.keras.plugins import Plugins
from nnetgen.readers.keras.specs import Spec
from nnetgen.readers.keras.version import Version
from nnetgen.readers.keras.visitors import (  # noqa: F401
    activations,
    attention,
    convolutional,
    core,
    custom,
    merging,
    normalization,
    operator_calls,
    pooling,
    recurrent,
    reshaping,
    signal,
    weighted,
    wrappers,
)


def entry_for(spec: Spec, plugins: Plugins, described_by: Version) -> registry.Entry:
    """The visitor of a layer: the user's own, an operator's, or that of its class."""
    if found := plugins.find(("layer", spec.path), ("layer", spec.name), ("class", spec.kind)):
        return registry.Entry(lambda visit: custom.described(visit, *found), True, False)
    if spec.kind == "Lambda":
        raise LayerError("holds Python bytecode, which nnetgen never runs")
    if registry.is_foreign(spec):
        raise LayerError("unknown layer class: it is defined outside Keras")
    if registry.predates(described_by, spec.kind):
        raise LayerError(f"unknown layer class: Keras {described_by.text} had none of this name")
    if operator_calls.is_operator(spec):
        return registry.Entry(operator_calls.keras_operator, False, False)
    if spec.kind not in registry.LAYERS:
        raise LayerError("unknown layer class")
    return registry.LAYERS[spec.kind]
