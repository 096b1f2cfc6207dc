"""Layers, cells and activations that only the user's own code describes. Keras runs that code on
symbolic tensors, and the ops that it calls are lowered as those of any TensorFlow graph."""

import inspect
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from nnetgen.errors import NnetgenError
from nnetgen.ir import Builder, Node
from nnetgen.nn.loops import Loop, run_loop, stand_in
from nnetgen.nn.recurrent import RecurrentResult
from nnetgen.readers.common import frameworks
from nnetgen.readers.keras.specs import Spec
from nnetgen.readers.keras.user_code import UserCode, load_weights
from nnetgen.readers.keras.visit import (
    FIRST,
    KerasTensor,
    LayerCall,
    LayerFunction,
    Visit,
    flattened,
)
from nnetgen.readers.keras.wiring import mapped


def _trace(
    visit: Visit,
    build: Builder,
    function: Callable[..., Sequence[Any]],
    inputs: Sequence[Node],
    owner: Spec | None = None,
) -> list[Node]:
    """`owner` is the layer whose weights `function` uses."""
    frameworks.require_extra("tensorflow", f"Tracing the code of {visit.spec.path}")
    code, tracing = _code(visit), import_module("nnetgen.readers.tensorflow.tracing")
    try:
        with frameworks.quiet():
            traced = tracing.concrete(function, inputs)
            if owner:
                load_weights(owner, code.layer(owner))
            return list(tracing.lowered(build, traced, inputs, visit.warn))
    except NnetgenError:
        raise
    except Exception as error:
        raise code.failure(error) from None


def _code(visit: Visit) -> UserCode:
    assert visit.context.code
    return visit.context.code


def activation(visit: Visit, function: Any, build: Builder, x: Node) -> Node:
    return _trace(visit, build, lambda given: [function(given)], [x])[0]


def layer(visit: Visit) -> LayerFunction:
    live = _code(visit).layer(visit.spec)
    visit.config.take_all()
    visit.weights.take_all()

    def lower(call: LayerCall) -> list[KerasTensor]:
        arguments, is_masked = call.arguments.take_all(), list[bool]()
        values = [x for x in flattened(arguments) if isinstance(x, KerasTensor)]
        nodes = list(dict.fromkeys(node for x in values for node in (x.node, x.mask) if node))

        def function(*tensors: Any) -> list[Any]:
            known = dict(zip(nodes, tensors, strict=True))

            def tensor(x: KerasTensor) -> Any:
                if x.mask:
                    known[x.node]._keras_mask = known[x.mask]
                return known[x.node]

            given = mapped(arguments, KerasTensor, tensor)
            first = given.pop(next(key for key in FIRST if key in given))
            others = [given.pop(key) for key in list(given) if key.startswith("#")]
            results = list(flattened(live(first, *others, **given)))
            masks = [getattr(y, "_keras_mask", None) for y in results]
            is_masked[:] = [mask is not None for mask in masks]
            return results + [mask for mask in masks if mask is not None]

        made = _trace(visit, call.build, function, nodes, visit.spec)
        masks = iter(made[len(is_masked) :])
        return [
            KerasTensor(y, next(masks) if has else None)
            for y, has in zip(made, is_masked, strict=False)
        ]

    return lower


class TracedCell:
    """It runs as a loop, and has the methods of `nn.Recurrent` that a recurrent layer uses."""

    def __init__(self, visit: Visit, spec: Spec) -> None:
        self._visit, self._spec, self._cell = visit, spec, _code(visit).layer(spec)
        sizes = self._cell.state_size
        sizes = sizes if isinstance(sizes, Sequence) else [sizes]
        self.state_shapes = [(n,) if isinstance(n, int) else tuple(n) for n in sizes]
        self.state_count = len(sizes)

    def lower(
        self, build: Builder, x: Node, initial: Sequence[Node] = (), mask: Node | None = None
    ) -> RecurrentResult:
        batch, given = x.shape[0], [build.move_axis(y, 1, 0) for y in (x, mask) if y]
        step, *flags = sequences = [stand_in(build, y, True) for y in given]
        states = [build.input((batch, *shape)) for shape in self.state_shapes]

        def function(x: Any, *states: Any) -> list[Any]:
            return list(flattened(self._cell(x, list(states))))

        y, *updates = _trace(self._visit, build, function, [step, *states], self._spec)
        initial = list(initial or self._first_states(build, states))
        if flags:  # A masked step repeats the output before it.
            states, updates = [*states, stand_in(build, y)], [*updates, y]
            initial.append(build.broadcast_to(build.constant(0.0), y.shape))
            updates = [
                build.where(build.reshape(flags[0], (batch, *[1] * (new.rank - 1))), new, old)
                for new, old in zip(updates, states, strict=True)
            ]
            y = updates[-1]
        first, following = (dict(zip(states, each, strict=True)) for each in (initial, updates))
        loop = Loop(dict(zip(sequences, given, strict=True)), first, following, [y])
        (stacked,), last = run_loop(build, loop)
        return RecurrentResult(build.move_axis(stacked, 0, 1), tuple(last[: self.state_count]))

    def _first_states(self, build: Builder, states: Sequence[Node]) -> list[Node]:
        values: Sequence[Any] = [0.0] * len(states)
        if method := getattr(self._cell, "get_initial_state", None):
            settings = {"batch_size": 1, "dtype": "float32"}
            taken = inspect.signature(method).parameters
            values = list(flattened(method(**{k: x for k, x in settings.items() if k in taken})))
        first = (build.constant(np.asarray(value, np.float32)) for value in values)
        return [build.broadcast_to(y, x.shape) for y, x in zip(first, states, strict=True)]
