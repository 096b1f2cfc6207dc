"""Runs the visitors over a model's steps, and collects every problem on the way."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from nnetgen.errors import LayerError, Problem
from nnetgen.ir import Builder, Node
from nnetgen.readers.keras import visitors
from nnetgen.readers.keras.config import DESCRIBE_OR_CUT, Config
from nnetgen.readers.keras.dtypes import with_autocast
from nnetgen.readers.keras.erased_masks import ErasedMasks
from nnetgen.readers.keras.loading import KerasFile
from nnetgen.readers.keras.specs import Spec
from nnetgen.readers.keras.visit import (
    KerasTensor,
    Known,
    LayerCall,
    LayerFunction,
    Visit,
    flattened,
)
from nnetgen.readers.keras.wiring import Edge, Step, Wiring, check_calls, mapped, needed

Prepared = Callable[[LayerCall], list[KerasTensor | Known]]


class Blocked(Exception):
    """A layer cannot be converted, for a reason that has been reported already."""


class Reading:
    """One pass over a model: the visitors' `Context`."""

    def __init__(self, opened: KerasFile, batch: int = 1) -> None:
        self.version = opened.version
        self.backend = opened.backend
        self.plugins = opened.plugins
        self.code = opened.code
        self.batch = batch
        self.released_form = opened.source.options.released_form
        self.half_precision = False
        self.problems: list[Problem] = []
        self.warnings: dict[str, None] = {}
        self.updates: dict[Node, Node] = {}
        self.layers: dict[str, Node] = {}
        self._described_by = opened.described_by
        self._calls = 0
        self._prepared: dict[Spec, Prepared | None] = {}

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    @contextmanager
    def reporting(self, spec: Spec) -> Iterator[None]:
        """Turn a layer's error into a problem, and raise `Blocked` in its place."""
        try:
            yield
        except LayerError as error:
            way_out = error.way_out or DESCRIBE_OR_CUT
            self.problems.append(Problem(spec.path, spec.kind, error.cause, way_out))
            raise Blocked from None

    def prepare(self, spec: Spec) -> Prepared:
        if spec not in self._prepared:
            self._prepared[spec] = None
            with self.reporting(spec):
                self._prepared[spec] = self._model(spec) if spec.is_model else self._layer(spec)
        if (prepared := self._prepared[spec]) is None:
            raise Blocked
        return prepared

    def _layer(self, spec: Spec) -> Prepared:
        entry = visitors.entry_for(spec, self, self._described_by)
        visit = Visit(spec, self)
        self.check_precision(visit)
        lowering: LayerFunction = entry.visitor(visit)
        visit.finish()
        keeps_mask = (
            entry.keeps_mask(self.version) if callable(entry.keeps_mask) else entry.keeps_mask
        )

        def run(call: LayerCall) -> list[KerasTensor | Known]:
            with self.reporting(spec):
                self._count_call()
                call = call if self.released_form else with_autocast(visit, call)
                results = list(flattened(lowering(call)))
                self._check_masks(results)
                mask = call.mask if keeps_mask else None
                call.arguments.ignore("training", "mask")
                call.arguments.finish()
                if not results:
                    raise LayerError("it gives no result")
            return [KerasTensor(item, mask) if isinstance(item, Node) else item for item in results]

        return run

    def _count_call(self) -> None:
        """Models inside wrappers are not inlined, so `Wiring` has not counted their calls."""
        self._calls += 1
        check_calls(self._calls)

    def _check_masks(self, results: Sequence[Any]) -> None:
        masked = any(isinstance(item, KerasTensor) and item.mask for item in results)
        if masked and self.version.major > 2 and not self.version.names_release:
            self.warn(
                "The releases of Keras 3 differ in how they hand masks on, and the files name "
                "none. nnetgen follows the latest; --keras-version 3.N picks another."
            )

    def check_precision(self, visit: Visit) -> None:
        if visit.spec.kind != "InputLayer":
            self.computes_in(visit.policy)

    def computes_in(self, type_name: str) -> None:
        self.half_precision |= "float16" in type_name
        if "float16" in type_name or type_name == "float64":
            self.warn(
                f"Keras computes this model in {type_name}. "
                "nnetgen computes in float32, so results differ by rounding."
            )

    def _model(self, spec: Spec) -> Prepared:
        """A model inside a wrapper, which cannot be inlined."""
        wiring = Wiring(spec)
        self.run(wiring.outputs, dict.fromkeys(map(Edge, wiring.inputs)))

        def run(call: LayerCall) -> list[KerasTensor | Known]:
            with self.reporting(spec):
                if len(call.inputs) != len(wiring.inputs):
                    raise LayerError(f"it takes {len(wiring.inputs)} inputs")
            supplied = dict(zip(map(Edge, wiring.inputs), call.inputs, strict=True))
            inherited = {"training": True} if call.arguments.get("training", False) else {}
            results = self.run(wiring.outputs, supplied, inherited)
            if None in results:
                raise Blocked
            return [value for result in results for value in result or ()]

        return run

    def run(
        self,
        outputs: Sequence[Edge],
        supplied: Mapping[Edge, KerasTensor | None],
        inherited: Mapping[str, Any] | None = None,
    ) -> list[list[KerasTensor | Known] | None]:
        """The results on each output edge, or None where a problem is in the way.

        A layer whose input is unknown still has its config and weights checked.
        """
        results: dict[Step, list[KerasTensor | Known]] = {}
        masks = ErasedMasks(supplied)

        def on(edge: Edge) -> list[KerasTensor | Known]:
            if (value := supplied.get(edge)) is not None:
                return [value]
            if edge in supplied or edge.step not in results:
                raise Blocked
            values = results[edge.step]
            with self.reporting(edge.step.spec):
                if edge.index >= len(values):
                    raise LayerError(f"the model uses its result {edge.index}, which it lacks")
            return values if edge.whole else [values[edge.index]]

        def argument(edge: Edge) -> Any:
            values = [item.value if isinstance(item, Known) else item for item in on(edge)]
            return values[0] if len(values) == 1 else values

        for step in needed(outputs, supplied):
            with suppress(Blocked):
                if step.spec.is_model:
                    results[step] = [value for edge in step.edges for value in on(edge)]
                    continue
                prepared = self.prepare(step.spec)
                arguments = mapped(step.arguments, Edge, argument) | dict(inherited or {})
                with self.reporting(step.spec):
                    arguments = masks.as_seen_by(step, arguments)
                    call = LayerCall(Builder(step.spec.path), Config(arguments), self.updates)
                    results[step] = prepared(call)
                    masks.erase(step, call.unmasked)
                if (
                    isinstance(first := results[step][0], KerasTensor)
                    and step.spec.kind != "InputLayer"
                ):
                    self.layers.setdefault(step.spec.path, first.node)
        found: list[list[KerasTensor | Known] | None] = [None] * len(outputs)
        for position, edge in enumerate(outputs):
            with suppress(Blocked):
                found[position] = on(edge)
        return found
