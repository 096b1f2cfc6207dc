"""A saved model, from which Keras makes layers and loads their weights.

nnetgen's reader opens the container and finds the config and the version. It reads no value here.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any

from nnetgen.errors import NnetgenError
from nnetgen.model import Source
from nnetgen.readers.keras.loading import KerasFile, opened
from nnetgen.readers.keras.stores import NamedStore
from nnetgen.readers.keras.version import Version
from nnetgen.verify.oracles.keras.config import Config, kind_of, layers_of, name_of, objects_in
from nnetgen.verify.oracles.keras.framework import USE_A_REFERENCE, Framework, load_framework
from nnetgen.verify.oracles.keras.weights import NamedWeights, NumberedWeights, datasets

_MERGES = ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate")
# The release that changed it, the layers that it concerns, and what they then did otherwise.
_MASKING_CHANGES = (
    ((2, 4), ("Bidirectional",), "give zeros at masked steps"),
    ((2, 4), ("Softmax",), "use a mask"),
    ((3, 4), _MERGES, "keep a step that any input's mask keeps"),
    ((3, 10), ("Softmax",), "give zeros where masked"),
    ((3, 16), ("Bidirectional", "TimeDistributed"), "stop handing a mask on"),
)


@contextmanager
def open_saved(source: Source) -> Iterator["Saved"]:
    with opened(source.path, replace(source.options, plugins=())) as file:
        if file.version.major < 2:
            raise NnetgenError(f"today's Keras cannot run a file of Keras 1. {USE_A_REFERENCE}")
        # Each Keras reads only its own notation, whatever --keras-version says of the meaning.
        framework = load_framework(
            keras_3=any("batch_shape" in spec.config for spec in file.model.walk())
        )
        with framework.working_on(source.path):
            yield Saved(framework, file)


class Saved:
    def __init__(self, framework: Framework, file: KerasFile) -> None:
        self.framework = framework
        self.config: Config = deepcopy(file.model.entry)
        self._file = file
        self._weights = self._open_weights()
        self._state_mdense_channels()

    def load(self, layers: Mapping[str, Any]) -> None:
        """Give top-level layers, by name, their weights and the meaning that they had."""
        self._weights.load(layers)
        if self.framework.is_keras_3 != (self._file.version.major == 3):
            for layer in layers.values():
                self._swap_hard_sigmoid(layer)

    def caveats(self, config: Config) -> tuple[str, ...]:
        """Where this Keras is known to compute `config` unlike the one that saved it."""
        objects = [item for item in objects_in(config) if isinstance(item.get("config"), dict)]
        kinds = {kind_of(item) for item in objects}
        masked = "Masking" in kinds or any(item["config"].get("mask_zero") for item in objects)
        meant, used = self._file.version, Version.parse(self.framework.keras.__version__, "Keras")
        found = [
            f"Keras {'.'.join(map(str, release))} made {kind} layers {change}"
            for release, concerned, change in _MASKING_CHANGES
            for kind in concerned
            if masked and kind in kinds and _has(meant, release) != _has(used, release)
        ]
        if self._file.backend == "theano" and any("Conv" in kind for kind in kinds):
            found.append("Theano flips convolution kernels, and TensorFlow does not")
        return tuple(
            f"{self.framework.description} may differ from Keras {meant.text} on this model: "
            f"{text}. {USE_A_REFERENCE}"
            for text in found
        )

    def _open_weights(self) -> NamedWeights | NumberedWeights:
        store = self._file.store
        shards = list(dict.fromkeys(weight.dataset.file for weight in store.everything()))
        if not (shards and isinstance(store, NamedStore)):
            return NumberedWeights(self.framework, shards, self.config)
        weighted = [
            spec.name
            for spec in self._file.model.children
            if any(inner.weights for inner in (spec, *spec.walk()))
        ]
        return NamedWeights(self.framework, shards[0], weighted)

    def _state_mdense_channels(self) -> None:
        """LPCNet's MDense leaves them out of its config. They are its kernel's last axis."""
        for layer in layers_of(self.config):
            group = self._weights.groups.get(name_of(layer))
            for item in objects_in(layer):
                if group and kind_of(item) == "MDense":
                    shapes = [dataset.shape for dataset in datasets(group).values()]
                    for shape in shapes:
                        if shape[::2] in shapes and shape[::2][:1] == (item["config"]["units"],):
                            item["config"].setdefault("channels", shape[-1])

    def _swap_hard_sigmoid(self, layer: Any) -> None:
        """Its slope is 1/5 in Keras 2, and 1/6 in Keras 3."""
        other = load_framework(keras_3=not self.framework.is_keras_3).keras.activations
        for part in layer._flatten_layers():
            for key in ("activation", "recurrent_activation"):
                if vars(part).get(key) is self.framework.keras.activations.hard_sigmoid:
                    setattr(part, key, other.hard_sigmoid)


def _has(version: Version, release: tuple[int, ...]) -> bool:
    # tf.keras had the changes of 2.4 while it still called itself 2.2.4-tf.
    return not version.multi_backend if release == (2, 4) else version.at_least(*release)
