"""What `check --against source` compares with: the runtime of the file's own framework."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nnetgen.errors import NnetgenError
from nnetgen.ir import Array, Port
from nnetgen.ir.shapes import step_shape
from nnetgen.model import Model
from nnetgen.readers.common import frameworks
from nnetgen.readers.common.export_check import feeds
from nnetgen.verify.oracles.runtimes import RUNTIMES, USE_A_REFERENCE, Results


class SourceOracle:
    def __init__(self, model: Model, entry: str) -> None:
        self._model, self._graph = model, model.entries[entry]
        source = model.source
        if source.framework not in RUNTIMES:
            raise NnetgenError(f"nnetgen cannot run {source.framework} itself. {USE_A_REFERENCE}")
        self._failure = f"{source.framework} cannot run {source.path}"
        self._carried: dict[str, Array] = {}
        self._load()
        self.has_layers = source.framework == "ONNX"
        self.caveats = ()

    def _load(self) -> None:
        source = self._model.source
        with frameworks.working(self._failure, USE_A_REFERENCE):
            self.description, self._runtime = RUNTIMES[source.framework](source)

    def started(self) -> Callable[[Sequence[Array]], list[Array]]:
        """Gives `run`, in a fresh state. Only TFLite and PyTorch keep one of their own."""
        self._carried = {}
        if self._graph.updates and self._model.source.framework in ("TFLite", "PyTorch"):
            self._load()
        return self.run

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """The outputs of one call."""
        outputs, _ = self._results(inputs, self._carried, with_layers=False)
        results = {name.removesuffix(":0"): y for name, y in outputs.items()}
        sources = {x.removesuffix(":0"): y for y, x in self._model.source.options.states.items()}
        for name, shape in self._model.closed_inputs.items():
            if (source := sources.get(name.removesuffix(":0"))) and not self._graph.streams:
                self._carried[name] = np.reshape(
                    results[source.removesuffix(":0")], step_shape(shape)
                )
        if missing := [port.name for port in self._graph.outputs if port.name not in outputs]:
            raise NnetgenError(f"{self._failure} as far as {missing[0]}. {USE_A_REFERENCE}")
        return [_as_stored(port, outputs[port.name]) for port in self._graph.outputs]

    def layer_results(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return self._results(inputs, {}, with_layers=True)[1]

    def _results(
        self, inputs: Sequence[Array], states: Mapping[str, Array], with_layers: bool
    ) -> Results:
        """A runtime takes and gives the real values that quantised ones stand for."""
        quants = (port.node.type.quant for port in self._graph.inputs)
        real = [
            quant.dequantize(x) if quant else x for quant, x in zip(quants, inputs, strict=True)
        ]
        with frameworks.working(self._failure, USE_A_REFERENCE):
            return self._runtime({**feeds(self._model, real), **states}, with_layers)


def _as_stored(port: Port, y: Array) -> Array:
    if quant := port.node.type.quant:
        return np.asarray(np.rint(y / quant.step) + quant.zero_point, port.node.dtype.numpy)
    return np.asarray(y, np.float32) if port.node.dtype.is_float else y
