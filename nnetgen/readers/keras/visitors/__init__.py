"""One module for each family of layers. Importing them fills the registry."""

from nnetgen.errors import LayerError
from nnetgen.readers.keras import registry, traced
from nnetgen.readers.keras.config import GIVE_THE_CODE
from nnetgen.readers.keras.specs import Spec
from nnetgen.readers.keras.version import Version
from nnetgen.readers.keras.visit import Context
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


def entry_for(spec: Spec, context: Context, described_by: Version) -> registry.Entry:
    """The visitor of a layer: a plugin's, an operator's, that of its class, or its own code."""
    keys = ("layer", spec.path), ("layer", spec.name), ("class", spec.kind)
    if found := context.plugins.find(*keys):
        return registry.Entry(lambda visit: custom.described(visit, *found), True, False)
    if spec.kind == "Lambda":
        cause = "holds Python bytecode, which nnetgen never runs"
    elif registry.is_foreign(spec):
        cause = "unknown layer class: it is defined outside Keras"
    elif registry.predates(described_by, spec.kind):
        cause = f"unknown layer class: Keras {described_by.text} had none of this name"
    elif operator_calls.is_operator(spec):
        return registry.Entry(operator_calls.keras_operator, False, False)
    elif spec.kind in registry.LAYERS:
        return registry.LAYERS[spec.kind]
    else:
        cause = "unknown layer class"
    if context.code and context.code.has(spec):
        return registry.Entry(traced.layer, True, False)
    raise LayerError(cause, GIVE_THE_CODE)
