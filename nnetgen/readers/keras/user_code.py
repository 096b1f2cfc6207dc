"""Finds the user's own Keras objects, for the layers that nnetgen has no visitor for."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py

from nnetgen.errors import LayerError
from nnetgen.readers.common import frameworks
from nnetgen.readers.common.scripts import describe_failure
from nnetgen.readers.keras.specs import Spec
from nnetgen.readers.keras.stores import TreeStore
from nnetgen.readers.keras.weights import MISMATCH


@dataclass(frozen=True)
class UserCode:
    """Either a model that the user's code has built, or the names that it defines."""

    file: Path
    model: Any = None
    names: Mapping[str, Any] = field(default_factory=dict)
    # The live layer for each of the model's, once it is known.
    _layers: dict[Spec, Any] = field(default_factory=dict)

    def match(self, spec: Spec, live: Any) -> None:
        self._layers[spec] = live
        for index, child in enumerate(spec.children):
            if spec.attributes:
                self.match(child, getattr(live, spec.attributes[index]))
            elif not spec.is_model:
                self.match(child, live.cells[index])
            elif found := [layer for layer in live.layers if layer.name == child.name]:
                self.match(child, found[0])

    def has(self, spec: Spec) -> bool:
        return spec in self._layers or isinstance(self.names.get(spec.kind), type)

    def layer(self, spec: Spec) -> Any:
        if spec not in self._layers:
            config = {
                key: x for key, x in spec.config.items() if key not in ("dtype", "input_dtype")
            }
            try:
                self._layers[spec] = self.names[spec.kind].from_config(config)
            except Exception as error:
                raise self.failure(error) from None
        return self._layers[spec]

    def activation(self, spec: Spec, key: str, name: str) -> Any:
        found = getattr(self._layers.get(spec), key, None) or self.names.get(name)
        return found if callable(found) else None

    def failure(self, error: Exception) -> LayerError:
        cause = describe_failure(error, self.file)
        return LayerError(f"its code fails at {cause}", "Correct it, or describe it with --plugin.")


def is_keras_3(layer: Any) -> bool:
    return hasattr(layer, "dtype_policy") and hasattr(layer, "quantize")


def load_weights(spec: Spec, layer: Any) -> None:
    """Gives a layer that is built the weights that the file has for it."""
    stored = [weight for inner in (spec, *spec.walk()) for weight in inner.weights]
    variables = layer.trainable_weights + layer.non_trainable_weights
    have, wanted = ([tuple(x.shape) for x in each] for each in (stored, variables))
    if spec.tree is None and have == wanted:
        for variable, weight in zip(variables, stored, strict=True):
            variable.assign(weight.read())
    elif spec.tree is not None and sorted(have) == sorted(wanted):
        package = "keras" if is_keras_3(layer) else "tf_keras"
        saving = frameworks.require(f"{package}.src.saving.saving_lib", "keras", "--arch")
        store = saving.H5IOStore(_as_file(spec.tree), mode="r")
        saving._load_state(layer, store, None, "", False, set())
    else:
        raise LayerError(f"its code has weights of {wanted}, and the file of {have}", MISMATCH)


def _as_file(tree: TreeStore) -> io.BytesIO:
    """A layer's part of a .weights.h5, for Keras's own loader."""
    content, pending = io.BytesIO(), [("", tree)]
    with h5py.File(content, "w") as file:
        for path, part in pending:
            group = file.create_group(f"{path}/vars")
            group.update({weight.name.rpartition("/")[2]: weight.read() for weight in part.own})
            pending += [(f"{path}/{name}", inner) for name, inner in part.children.items()]
    return content
