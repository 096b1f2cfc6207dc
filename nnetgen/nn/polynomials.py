"""The body of a loop as algebra, in which it no longer matters how a framework spelt it.

A vector is an affine function of the loop's inputs and states, plus a sum of elementwise products.
So `z * h + (1 - z) * n` and `n + z * (h - n)` are the same, however their gates are sliced.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from math import inf

import numpy as np

from nnetgen.ir import IDENTITY, Activation, Array, Node, ops
from nnetgen.ir.evaluator import values_of
from nnetgen.ir.shapes import step_shape, step_size

# The matrices here are dense, and the work must stay small.
_MOST_VALUES = 4096
_MOST_TERMS = 8
_MOST_DEPTH = 64
_SATURATING = Activation("hard_sigmoid", (1.0, 0.0))


class NoPolynomial(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Affine:
    """bias + the sum of each node, flattened, times its matrix."""

    bias: Array
    matrices: Mapping[Node, Array] = field(default_factory=dict)

    def __add__(self, other: "Affine") -> "Affine":
        sums = {
            **self.matrices,
            **{x: m + self.matrices.get(x, 0) for x, m in other.matrices.items()},
        }
        return Affine(self.bias + other.bias, {x: m for x, m in sums.items() if np.any(m)})

    def __mul__(self, scale: Array | float) -> "Affine":
        return Affine(self.bias * scale, {x: m * scale for x, m in self.matrices.items()})

    def __matmul__(self, weights: Array) -> "Affine":
        return Affine(self.bias @ weights, {x: m @ weights for x, m in self.matrices.items()})

    def is_just(self, node: Node) -> bool:
        if self.bias.any() or [*self.matrices] != [node]:
            return False
        return np.array_equal(self.matrices[node], np.eye(self.bias.size))


@dataclass(frozen=True, eq=False)
class Activated:
    activation: Activation
    x: "Polynomial"


@dataclass(frozen=True, eq=False)
class Multiplied:
    """A product with a matrix of what is not affine."""

    x: "Polynomial"
    weights: Array


Factor = Affine | Activated | Multiplied
Terms = Mapping[tuple[Factor, ...], float]


@dataclass(frozen=True, eq=False)
class Polynomial:
    affine: Affine
    terms: Terms = field(default_factory=dict)

    @staticmethod
    def of(terms: Terms, size: int) -> "Polynomial":
        return Polynomial(Affine(np.zeros(size)), terms)

    @property
    def is_constant(self) -> bool:
        return not self.terms and not self.affine.matrices

    @property
    def number(self) -> float:
        """The value of a constant that is the same throughout."""
        if not self.is_constant or (self.affine.bias != self.affine.bias[0]).any():
            raise NoPolynomial
        return float(self.affine.bias[0])

    def __add__(self, other: "Polynomial") -> "Polynomial":
        products = {**self.terms, **other.terms}
        sums = {x: self.terms.get(x, 0) + other.terms.get(x, 0) for x in products}
        if len(sums) > _MOST_TERMS:
            raise NoPolynomial
        return Polynomial(self.affine + other.affine, {x: n for x, n in sums.items() if n})

    def scaled(self, scale: float) -> "Polynomial":
        return Polynomial(self.affine * scale, {x: n * scale for x, n in self.terms.items()})

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        for x, constant in ((self, other), (other, self)):
            if constant.is_constant:
                bias = constant.affine.bias
                return x.scaled(constant.number) if x.terms else Polynomial(x.affine * bias)
        size, left, right = self.affine.bias.size, self.products().items(), other.products().items()
        products = [_term((*x, *y), m * n, size) for x, m in left for y, n in right]
        return reduce(Polynomial.__add__, products)

    def products(self) -> Terms:
        """The terms, with the affine part as one of them."""
        if any((self.affine * -1).is_just(x) for x in self.affine.matrices):
            return {(self.affine * -1,): -1.0, **self.terms}
        if self.affine.matrices:
            return {(self.affine,): 1.0, **self.terms}
        number = Polynomial(self.affine).number
        return {(): number, **self.terms} if number else self.terms


def _term(factors: tuple[Factor, ...], scale: float, size: int) -> Polynomial:
    match factors:
        case ():
            return Polynomial(Affine(np.full(size, scale)))
        case (Affine() as affine,):
            return Polynomial(affine * scale)
    return Polynomial.of({tuple(sorted(factors, key=id)): scale}, size)


class Algebra:
    """`inputs` are the nodes that are known for all steps. Those that vary and are not among them
    depend on the states."""

    def __init__(self, varying: Collection[Node], inputs: Collection[Node]) -> None:
        self._varying, self._inputs = varying, inputs
        self._known: dict[tuple[Node, bytes], Polynomial] = {}

    def of(self, node: Node, picks: Array | None = None, depth: int = 0) -> Polynomial:
        """The node's elements, or those at these positions in C order."""
        size = step_size(node.shape)
        picks = np.arange(size) if picks is None else picks
        if size > _MOST_VALUES or depth > _MOST_DEPTH or not node.dtype.is_float:
            raise NoPolynomial
        if (key := (node, picks.tobytes())) not in self._known:
            self._known[key] = self._expanded(node, picks, depth + 1)
        return self._known[key]

    def _expanded(self, node: Node, picks: Array, depth: int) -> Polynomial:
        if node not in self._varying:
            return Polynomial(Affine(_constant(node).ravel()[picks].astype(float)))
        if node.operands:
            try:
                result = self._computed(node, picks, depth)
                if node not in self._inputs or not result.terms:
                    return result
            except NoPolynomial:
                if node not in self._inputs:
                    raise
        selection = (np.arange(step_size(node.shape))[:, None] == picks).astype(float)
        return Polynomial(Affine(np.zeros(picks.size), {node: selection}))

    def _computed(self, node: Node, picks: Array, depth: int) -> Polynomial:
        match op := node.op:
            case ops.Movement() if not isinstance(op, ops.Pad):
                parts = _sources(node, picks)
                if len(parts) > 1:
                    return self._times(node, picks, np.eye(picks.size), depth)
                return self.of(parts[0][0], parts[0][1], depth)
            case ops.Linear(activation=activation) if activation == IDENTITY:
                (x, *addends), (inputs, outputs) = node.operands, op.weights.shape
                if addends or step_size(node.shape) != outputs:
                    raise NoPolynomial
                y = self._times(x, np.arange(inputs), op.weights[:, picks].astype(float), depth)
                return (
                    y if op.bias is None else y + Polynomial(Affine(op.bias[picks].astype(float)))
                )
            case ops.Unary() if op.activation.elementwise:
                return _activated(op.activation, self.of(node.operands[0], picks, depth))
            case ops.Binary() if op.activation == IDENTITY:
                pair = (self.of(x, _broadcast(x, node)[picks], depth) for x in node.operands)
                return _combined(op.function, *pair)
        raise NoPolynomial

    def _times(self, x: Node, picks: Array, weights: Array, depth: int) -> Polynomial:
        """The parts of a concatenation meet their own rows, since only some may be affine."""
        parts = _sources(x, picks) if isinstance(x.op, ops.Concat | ops.Reshape) else []
        if parts and x in self._varying:
            products = [self._times(y, own, weights[rows], depth + 1) for y, own, rows in parts]
            return reduce(Polynomial.__add__, products)
        y = self.of(x, picks, depth)
        if y.terms:
            return Polynomial.of({(Multiplied(y, weights),): 1.0}, weights.shape[1])
        return Polynomial(y.affine @ weights)


def _constant(node: Node) -> Array:
    while isinstance(node.op, ops.Reshape | ops.Cast) and not node.timed:
        if isinstance(node.op, ops.Cast) and not node.dtype.is_float:
            break
        node = node.operands[0]
    if not isinstance(node.op, ops.Constant):
        raise NoPolynomial
    return node.op.value


def _numbers(x: Node) -> Array:
    return np.arange(step_size(x.shape)).reshape(step_shape(x.shape))


def _broadcast(x: Node, result: Node) -> Array:
    return np.broadcast_to(_numbers(x), step_shape(result.shape)).ravel()


def _sources(node: Node, picks: Array) -> list[tuple[Node, Array, Array]]:
    """For each operand that gives some of the picks: their positions in it, and which they are."""
    operands = list(dict.fromkeys(node.operands))
    given = {x: _numbers(x) * len(operands) + index for index, x in enumerate(operands)}
    moved = values_of([node], given)[0].astype(int).ravel()[picks]
    positions, owners = np.divmod(moved, len(operands))
    parts = ((x, owners == index) for index, x in enumerate(operands))
    return [(x, positions[own], own) for x, own in parts if own.any()]


def _combined(function: str, x: Polynomial, y: Polynomial) -> Polynomial:
    if function in ("add", "subtract"):
        return x + (y if function == "add" else y.scaled(-1))
    if function == "multiply":
        return x * y
    if function == "divide" and y.number:
        return x.scaled(1 / y.number)
    if function in ("maximum", "minimum"):
        x, bound = (y, x.number) if x.is_constant else (x, y.number)
        bounds = (bound, inf) if function == "maximum" else (-inf, bound)
        return _activated(Activation("clip", bounds), x)
    raise NoPolynomial


def _activated(activation: Activation, x: Polynomial) -> Polynomial:
    """Frameworks spell a hard sigmoid as bounds in one or two steps, between two scalings."""
    size = x.affine.bias.size
    if bounds := _bounds(activation):
        low, high = bounds
        match [*x.terms.items()]:
            case [((Activated() as inner,), 1.0)] if Polynomial(x.affine).is_constant:
                first = _bounds(inner.activation)
                if first and not x.affine.bias.any():
                    (low, high), x = np.clip(first, low, high).tolist(), inner.x
        if low == 0 < high < inf:
            return Polynomial.of({(Activated(_SATURATING, x.scaled(1 / high)),): high}, size)
        activation = (
            Activation("relu") if (low, high) == (0, inf) else Activation("clip", (low, high))
        )
    return Polynomial.of({(Activated(activation, x),): 1.0}, size)


def _bounds(activation: Activation) -> tuple[float, ...] | None:
    return {"relu": (0.0, inf), "clip": activation.parameters}.get(activation.name)
