"""Recognises a plain recurrent cell, a GRU or an LSTM in the updates of a loop's states."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from nnetgen.ir import IDENTITY, Activation, Array, Builder, Node, ops
from nnetgen.ir.shapes import step_size
from nnetgen.nn.indexing import take
from nnetgen.nn.polynomials import (
    Activated,
    Affine,
    Algebra,
    Factor,
    Multiplied,
    NoPolynomial,
    Polynomial,
)
from nnetgen.nn.recurrent import Recurrent


@dataclass(frozen=True)
class Cell:
    states: tuple[Node, ...]  # h, and an LSTM's c
    inputs: tuple[Node, ...]  # which the layer's kernel takes side by side
    layer: Recurrent

    def lower(
        self, build: Builder, stacked: Mapping[Node, Node], initial: Sequence[Node]
    ) -> tuple[Node, list[Node]]:
        """h with the steps along axis 0, and the last states."""
        steps, layer = stacked[self.inputs[0]].shape[0], self.layer
        rows = [build.reshape(stacked[x], (1, steps, step_size(x.shape))) for x in self.inputs]
        x, start = build.concat(rows, -1), [_as_row(build, state) for state in initial]
        if (np.count_nonzero(layer.kernel, axis=0) == 1).all() and len(layer.kernel) > layer.units:
            # The model has projected its input before the loop.
            x = take(build, x, -1, np.abs(layer.kernel).argmax(0))
            scales = layer.kernel.sum(0)
            x = x if (scales == 1).all() else build.multiply(x, scales)
            biased = x if layer.bias is None else build.add(x, layer.bias)
            result = layer.lower_projected(build, biased, start)
        else:
            result = layer.lower(build, x, start)
        last = [build.reshape(y, x.shape) for x, y in zip(self.states, result.states, strict=True)]
        return build.reshape(result.sequence, (steps, *self.states[0].shape)), last


def _as_row(build: Builder, state: Node) -> Node:
    if isinstance(state.op, ops.Constant):
        return build.constant(state.op.value.reshape(1, -1))
    return build.reshape(state, (1, -1))


def find_cell(
    updates: Mapping[Node, Node], varying: Collection[Node], inputs: Collection[Node]
) -> Cell | None:
    """A cell that reads nothing but its own states and some of `inputs`."""
    algebra = Algebra(varying, inputs)
    for h, y in updates.items():
        attempts: list[Callable[[Node, Polynomial], Cell]] = [_plain, _gru]
        attempts += [_lstm_with(c, updates[c], algebra) for c in updates if c is not h]
        for attempt in attempts:
            with suppress(NoPolynomial):
                cell = attempt(h, algebra.of(y))
                if all(x in inputs for x in cell.inputs):
                    return cell
    return None


def _require(condition: object) -> None:
    if not condition:
        raise NoPolynomial


def _sums_to(y: Polynomial, count: int) -> list[tuple[Factor, ...]]:
    """The products, if it is the plain sum of that many."""
    _require(len(y.terms) == count and all(_is_near(n, 1) for n in y.terms.values()))
    _require(Polynomial(y.affine).number == 0)
    return list(y.terms)


def _is_near(number: float, wanted: float) -> bool:
    """A sixth in float32, times six, is not quite 1."""
    return math.isclose(number, wanted, rel_tol=2e-7)


def _gate(factor: Factor) -> tuple[Activation, Affine]:
    if not isinstance(factor, Activated) or factor.x.terms:
        raise NoPolynomial
    return factor.activation, factor.x.affine


def _beside(state: Node, product: Sequence[Factor]) -> Factor:
    """The gate in gate * state."""
    for one, other in permutations(product) if len(product) == 2 else ():
        if isinstance(one, Affine) and one.is_just(state):
            return other
    raise NoPolynomial


def _cell(
    kind: ops.Cell,
    states: tuple[Node, ...],
    gates: Sequence[Affine],
    activation: Activation,
    gate: Activation = IDENTITY,
) -> Cell:
    h, units = states[0], step_size(states[0].shape)
    _require(all(step_size(x.shape) == units for x in states))
    inputs = tuple(dict.fromkeys(x for each in gates for x in each.matrices if x is not h))

    def matrix(x: Node) -> Array:
        zeros = np.zeros((step_size(x.shape), units))
        return np.concatenate([each.matrices.get(x, zeros) for each in gates], 1)

    _require(inputs)
    kernel, bias = np.concatenate([*map(matrix, inputs)]), np.concatenate([x.bias for x in gates])
    layer = Recurrent(kind, kernel, matrix(h), bias if bias.any() else None, None, activation, gate)
    return Cell(states, inputs, layer)


def _plain(h: Node, y: Polynomial) -> Cell:
    (product,) = _sums_to(y, 1)
    _require(len(product) == 1)
    activation, total = _gate(product[0])
    _require(h in total.matrices)
    return _cell("rnn", (h,), [total], activation)


def _lstm_with(c: Node, new_c: Node, algebra: Algebra) -> Callable[[Node, Polynomial], Cell]:
    def attempt(h: Node, y: Polynomial) -> Cell:
        (shown,), memory = _sums_to(y, 1), algebra.of(new_c)
        for kept, added in permutations(_sums_to(memory, 2)):
            with suppress(NoPolynomial):
                gate, forget = _gate(_beside(c, kept))
                _require(len(shown) == len(added) == 2)
                for out, closing in permutations(shown):
                    if isinstance(closing, Activated) and closing.x is memory:
                        parts = sorted(map(_gate, added), key=lambda part: part[0] != gate)
                        functions, (into, candidate, output) = zip(*parts, _gate(out), strict=True)
                        _require(functions == (gate, closing.activation, gate))
                        gates = [into, forget, candidate, output]
                        return _cell("lstm", (h, c), gates, closing.activation, gate)
        raise NoPolynomial

    return attempt


def _gru(h: Node, y: Polynomial) -> Cell:
    """n + z * h - z * n, or with the opposite gate h - z * h + z * n."""
    is_opposite = y.affine.is_just(h)
    _require(is_opposite or Polynomial(y.affine).number == 0)
    sign = -1 if is_opposite else 1
    pairs = [(product, n * sign) for product, n in y.terms.items() if len(product) == 2]
    _require(len(pairs) == 2 and len(y.terms) == 3 - is_opposite)
    (taken, minus), (kept, plus) = sorted(pairs, key=lambda pair: pair[1])
    update = _beside(h, kept)
    _require(update in taken and _is_near(plus, 1) and _is_near(minus, -1))
    candidate = taken[taken[0] is update]
    if not isinstance(candidate, Activated):
        raise NoPolynomial
    _require(is_opposite or _is_near(y.terms.get((candidate,), 0), 1))
    gate, z = _gate(update)
    z = _opposite(gate, z) if is_opposite else z
    return _with_reset(h, gate, z, candidate)


def _opposite(gate: Activation, x: Affine) -> Affine:
    """The input for which the gate gives 1 - gate(x)."""
    _require(gate.name in ("sigmoid", "hard_sigmoid"))
    slope, offset = gate.parameters or (1, 0.5)
    return x * -1 + Affine(np.full(x.bias.size, (1 - 2 * offset) / slope))


def _with_reset(h: Node, gate: Activation, z: Affine, candidate: Activated) -> Cell:
    fresh = candidate.x.affine
    _require(h not in fresh.matrices)
    (product,) = _sums_to(Polynomial.of(candidate.x.terms, fresh.bias.size), 1)
    kind: ops.Cell = "gru"
    match sorted(product, key=lambda factor: isinstance(factor, Affine)):
        case [Multiplied(x, weights)]:
            reset, remembered = _beside(h, *_sums_to(x, 1)), Affine(0 * fresh.bias, {h: weights})
        case [reset, Affine() as remembered] if [*remembered.matrices] == [h]:
            kind = "gru_reset_after"
        case _:
            raise NoPolynomial
    function, r = _gate(reset)
    _require(function == gate)
    total = Affine(fresh.bias, {**fresh.matrices, **remembered.matrices})
    cell = _cell(kind, (h,), [z, r, total], candidate.activation, gate)
    if kind == "gru":
        return cell
    recurrent_bias = np.pad(remembered.bias, (2 * fresh.bias.size, 0))
    return replace(cell, layer=replace(cell.layer, recurrent_bias=recurrent_bias))
