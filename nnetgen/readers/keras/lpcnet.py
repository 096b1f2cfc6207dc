"""Finds LPCNet's two entry points in its training graph.

Both are cuts through the file's own graph, so a changed activation or an added layer is followed
like any other. What lies outside them must be what LPCNet's C code does in their place.
"""

from typing import Any

from nnetgen.errors import ModelError, Problem
from nnetgen.ir import DType, Shape
from nnetgen.readers.common.ports import Declared
from nnetgen.readers.keras.config import is_integer
from nnetgen.readers.keras.cutting import CutInput, KerasCut
from nnetgen.readers.keras.graphs import EntryPoint
from nnetgen.readers.keras.input_shapes import as_shape, stated_shape
from nnetgen.readers.keras.layer_set import parameters
from nnetgen.readers.keras.loading import KerasFile
from nnetgen.readers.keras.lpcnet_weights import LAYERS
from nnetgen.readers.keras.specs import Spec
from nnetgen.readers.keras.wiring import Edge, Step, Wiring, needed

_WAY_OUT = "This is not the LPCNet that nnetgen knows. Name its parts with --inputs and --outputs."
_REPEATING = ("Lambda", "UpSampling1D")


class _Differs(Exception):
    def __init__(self, spec: Spec, cause: str) -> None:
        self.problem = Problem(spec.path, spec.kind, cause, _WAY_OUT)


def is_lpcnet(model: Spec) -> bool:
    return set(LAYERS) <= {spec.name for spec in model.children}


def entry_points(opened: KerasFile, wiring: Wiring) -> dict[str, EntryPoint]:
    try:
        finder = _Finder(wiring)
        entries = {"frame": finder.frame(), "sample": finder.sample()}
        finder.check_the_rest(list(entries.values()))
    except _Differs as error:
        raise ModelError(str(opened.source.path), [error.problem]) from None
    return entries


def properties(opened: KerasFile) -> dict[str, int | float]:
    """What a synthesiser must know of the training, with LPCNet's own defaults."""
    stored = parameters(opened, opened.layer_kinds)
    return {
        "lpc_gamma": stored.get("lpc_gamma", 1.0),
        "lookahead": int(stored.get("lookahead", 2)),
        "end_to_end": int(stored.get("flag_e2e", 0)),
    }


def _stream(name: str, width: int, dtype: DType, held: bool = False) -> Declared:
    return Declared(name, (1, None, width), dtype, held)


class _Finder:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring

    def _step(self, name: str) -> Step:
        steps = [step for step in self._wiring.steps if step.spec.path == name]
        if len(steps) != 1 or len(steps[0].edges) != 1:
            spec = steps[0].spec if steps else Spec("", name, name, {}, {})
            raise _Differs(spec, "LPCNet calls it once, on one input")
        return steps[0]

    def _consumers(self, producer: Step) -> list[Step]:
        return [step for step in self._wiring.steps if Edge(producer) in step.edges]

    def frame(self) -> EntryPoint:
        last, table = self._step("feature_dense2"), self._step("embed_pitch")
        pitch = table.edges[0]
        if pitch.step not in self._wiring.inputs:
            raise _Differs(table.spec, "in LPCNet it reads an input of the model")
        others = [step for step in needed([Edge(last)], [pitch]) if step in self._wiring.inputs]
        if len(others) != 1:
            raise _Differs(last.spec, "in LPCNet it depends on the features and the pitch alone")
        inputs = [CutInput("features", (Edge(others[0]),)), CutInput("pitch", (pitch,))]
        declared = [
            _stream("features", _width(others[0].spec), DType.F32),
            _stream("pitch", _width(pitch.step.spec), DType.I32),
        ]
        return EntryPoint(KerasCut(inputs, [Edge(last)]), declared, "condition")

    def sample(self) -> EntryPoint:
        inputs, declared = [], []
        for name, layer in (("signal", "embed_sig"), ("excitation", "embed_exc")):
            if name == "signal" or any(step.spec.path == layer for step in self._wiring.steps):
                table = self._step(layer)
                inputs.append(CutInput(name, (table.edges[0],)))
                declared.append(_stream(name, self._indices(table), DType.I32))
        dense = self._step("feature_dense2")
        repeats = [step for step in self._consumers(dense) if step.spec.kind in _REPEATING]
        if len({step.spec for step in repeats}) != 1:
            raise _Differs(dense.spec, "in LPCNet one Lambda repeats its result for each sample")
        inputs.append(CutInput("condition", tuple(map(Edge, repeats))))
        declared.append(_stream("condition", _count(dense.spec, "units"), DType.F32, held=True))
        return EntryPoint(KerasCut(inputs, [Edge(self._step("dual_fc"))]), declared, "dual_fc")

    def _indices(self, table: Step) -> int:
        """How many indices an embedding gets for each sample."""
        source = table.edges[0].step
        if source in self._wiring.inputs:
            return _width(source.spec)
        for step in self._consumers(table):
            target: Any = step.spec.config.get("target_shape")
            if isinstance(target, list) and target and is_integer(target[-1]):
                return int(target[-1]) // _count(table.spec, "output_dim", "units")
        raise _Differs(table.spec, "in LPCNet a Reshape joins its results for each sample")

    def check_the_rest(self, entries: list[EntryPoint]) -> None:
        inside = {step for entry in entries for step in entry.cut.steps}
        for step in self._wiring.steps:
            if step in inside and step in self._wiring.inputs:
                raise _Differs(step.spec, "it is an input that LPCNet does not have")
            weighted = any(spec.weights for spec in (step.spec, *step.spec.walk()))
            if step not in inside and weighted:
                raise _Differs(step.spec, "it has weights, yet is in neither of LPCNet's parts")
        for step in self._consumers(self._step("dual_fc")):
            if step.spec.kind not in ("Lambda", "Concatenate"):
                raise _Differs(step.spec, "it changes the result of dual_fc, LPCNet's last layer")


def _width(spec: Spec) -> int:
    shape: Shape = as_shape(stated_shape(spec)) or ()
    if len(shape) != 3 or shape[2] is None:
        raise _Differs(spec, "LPCNet's inputs have the shape (batch, steps, values)")
    return shape[2]


def _count(spec: Spec, *keys: str) -> int:
    for key in keys:
        if is_integer(value := spec.config.get(key)) and value and value > 0:
            return int(value)
    raise _Differs(spec, f"it has no valid {keys[0]}")
