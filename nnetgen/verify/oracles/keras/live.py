"""What `check --against keras` compares with where the user's own code makes up the model."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from nnetgen.errors import NnetgenError
from nnetgen.ir import Array
from nnetgen.model import Model
from nnetgen.readers.common import frameworks
from nnetgen.readers.common.export_check import feeds
from nnetgen.readers.keras.loading import opened
from nnetgen.readers.keras.visit import flattened
from nnetgen.verify.oracles.keras.framework import USE_A_REFERENCE
from nnetgen.verify.oracles.keras.oracle import KerasOracle


def keras_oracle(model: Model, entry: str) -> "KerasOracle | LiveOracle":
    try:
        return KerasOracle(model, entry)
    except NnetgenError:
        options = model.source.options
        with opened(model.source.path, options) as file:
            code, is_keras_3 = file.code, file.version.major > 2
        if not code or options.inputs or options.outputs or options.constants:
            raise
    with frameworks.working(f"Keras cannot load {model.source.path}", USE_A_REFERENCE):
        if (live := code.model) is None:
            load = import_module("keras" if is_keras_3 else "tf_keras").models.load_model
            live = load(model.source.path, dict(code.names), compile=False)
        elif options.arch:
            live.load_weights(model.source.path)
    return LiveOracle(model, live)


class LiveOracle:
    has_layers, caveats = False, ()

    def __init__(self, model: Model, live: Any) -> None:
        self._model, self._live = model, live
        package = import_module(type(live).__module__.partition(".")[0])
        self.description = f"{package.__name__.replace('_', '-')} {package.__version__}"

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """The outputs for one example, from a fresh state."""
        given = list(feeds(self._model, inputs).values())
        with frameworks.working(f"Keras cannot run {self._model.source.path}", USE_A_REFERENCE):
            for layer in (x for x in self._live._flatten_layers() if getattr(x, "stateful", False)):
                layer.reset_states()
            results = self._live(given if given[1:] else given[0], training=False)
            return [np.asarray(y) for y in flattened(results)]

    def layer_results(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return {}
