"""NumPy-like functions that make nodes. Every graph is built through these.

Where operands differ in type, the builder adds the casts that NumPy's promotion implies. A Python
int takes the type of the tensor beside it if it fits, and any float makes the result float32.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Literal

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import arithmetic, ops
from nnetgen.ir.activations import IDENTITY, Activation
from nnetgen.ir.graph import Node
from nnetgen.ir.shapes import (
    Array,
    Shape,
    broadcast,
    describe,
    fixed,
    step_shape,
    step_size,
    with_length,
)
from nnetgen.ir.types import DType, Quant, TensorType

Operand = Node | Array | float
# Functions that keep bools as they are. Arithmetic on bools is done in int32.
_LOGICAL = (*ops.COMPARISONS, "maximum", "minimum", "multiply", "if_nonzero")
Index = int | slice | EllipsisType | None


def as_float32(values: Array | float) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def normalized_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise LayerError(f"axis {axis} does not exist in a tensor of {rank} axes")
    return axis % rank


def as_weights(y: Node, x: Node) -> Array | None:
    """The values of `y`, if it is a constant whose product with `x` is in floating point."""
    is_real = x.dtype.is_float or y.dtype.is_float
    return y.op.value if isinstance(y.op, ops.Constant) and is_real else None


@dataclass(frozen=True)
class Builder:
    """Makes the nodes of one layer. What cannot be made raises `LayerError`."""

    layer: str

    def apply(self, op: ops.Op, *operands: Node) -> Node:
        return Node(op, operands, self.layer)

    def input(self, shape: Shape, dtype: DType = DType.F32, quant: Quant | None = None) -> Node:
        return self.apply(ops.Input(TensorType(dtype, shape, quant)))

    def state(self, shape: Shape, dtype: DType = DType.F32, quant: Quant | None = None) -> Node:
        """It starts at 0, which in a quantised tensor is the zero point."""
        zero = TensorType(dtype, shape, quant).zero
        initial = np.full(step_shape(shape), zero, dtype.numpy) if zero else None
        return self.apply(ops.State(TensorType(dtype, shape, quant), initial))

    def constant(self, value: Operand, dtype: DType | None = None) -> Node:
        """A node is returned as it is, or converted to `dtype`."""
        if isinstance(value, Node):
            return self.convert(value, dtype or value.dtype)
        values = np.asarray(value)
        if values.dtype.kind == "f" and np.isnan(values).any():
            raise LayerError("one of its constants is NaN")
        return self.apply(ops.Constant(arithmetic.cast(values, dtype or DType.of(values.dtype))))

    def constant_like(self, values: Array, x: Node) -> Node:
        """Values of the type of `x`, with its quantisation."""
        return self.reinterpret(self.constant(values, x.dtype), x.type.quant)

    # Types

    def reinterpret(self, x: Node, quant: Quant | None) -> Node:
        """The same integers with another quantisation, or with none."""
        if x.type.quant == quant:
            return x
        if isinstance(x.op, ops.Constant):
            return self.apply(ops.Constant(x.op.value, quant))
        return self.apply(ops.Reinterpret(quant), x)

    def convert(self, x: Node, dtype: DType, lossless: bool = False) -> Node:
        return x if x.dtype is dtype else self.apply(ops.Cast(dtype, lossless), x)

    def cast(self, x: Node, dtype: DType) -> Node:
        """A cast that the model itself asks for."""
        return self.truth(x) if dtype is DType.BOOL else self.convert(x, dtype)

    def real(self, x: Operand) -> Node:
        return self.constant(x, DType.F32)

    def whole(self, x: Node) -> Node:
        """An integer as it is, and a float truncated."""
        return x if x.dtype.is_integer else self.convert(x, DType.I32)

    def promoted(self, *operands: Operand, least: DType = DType.BOOL) -> list[Node]:
        """The operands in one type, which holds `least` too."""
        dtype = least
        for x in sorted(operands, key=lambda x: isinstance(x, int)):
            if isinstance(x, Node):
                dtype = dtype.promoted(x.dtype)
            elif not isinstance(x, int):
                dtype = dtype.promoted(DType.of(np.asarray(x).dtype))
            elif not dtype.holds(x):
                dtype = dtype.promoted(DType.I32 if DType.I32.holds(x) else DType.I64)
        return [self.constant(x, dtype) for x in operands]

    # Arithmetic

    def linear(self, x: Node, weights: Array, bias: Array | None = None) -> Node:
        bias = None if bias is None else as_float32(bias)
        return self.apply(ops.Linear(as_float32(weights), bias), self.real(x))

    def lookup(self, indices: Node, table: Array) -> Node:
        return self.apply(ops.Lookup(arithmetic.cast(table, DType.of(table.dtype))), indices)

    def matmul(self, left: Operand, right: Operand) -> Node:
        """The product over the last two axes of each, broadcast over the others."""
        x, y = self.constant(left), self.constant(right)
        weights = as_weights(y, x)
        if x.rank and y.rank == 1 and weights is not None:
            return self.squeeze(self.linear(x, weights[:, np.newaxis]), [-1])
        if min(x.rank, y.rank) < 2:
            raise LayerError(f"cannot multiply {describe(x.shape)} by {describe(y.shape)}")
        if weights is not None and y.rank == 2:
            return self.linear(x, weights)
        x, y = self.equal_ranks(*self.promoted(x, y, least=DType.U8))
        outer = broadcast(x.shape[:-2], y.shape[:-2])
        x, y = (self.broadcast_to(z, (*outer, *z.shape[-2:])) for z in (x, y))
        return self.apply(ops.MatMul(), x, y)

    def activate(self, x: Node, activation: Activation | str, axis: int = -1) -> Node:
        """Apply an activation. `axis` matters only to softmax and its kin."""
        activation = Activation(activation) if isinstance(activation, str) else activation
        if activation == IDENTITY:
            return x
        x = x if activation.accepts(x.dtype) else self.real(x)
        if activation.elementwise:
            return self.apply(ops.Unary(activation), x)
        result = self.apply(ops.Unary(activation), self.move_axis(x, axis, -1))
        return self.move_axis(result, -1, axis)

    def binary(self, function: ops.BinaryFunction, left: Operand, right: Operand) -> Node:
        """ "divide" is the true quotient here. `divide_truncating` keeps integers."""
        least = DType.F32 if function in ("divide", "atan2") else DType.BOOL
        operands = self.promoted(left, right, least=least)
        if operands[0].dtype is DType.BOOL and function not in _LOGICAL:
            operands = self.promoted(*operands, least=DType.I32)
        return self.apply(ops.Binary(function), *self.equal_ranks(*operands))

    def add(self, left: Operand, right: Operand) -> Node:
        return self.binary("add", left, right)

    def subtract(self, left: Operand, right: Operand) -> Node:
        return self.binary("subtract", left, right)

    def multiply(self, left: Operand, right: Operand) -> Node:
        return self.binary("multiply", left, right)

    def divide(self, left: Operand, right: Operand) -> Node:
        return self.binary("divide", left, right)

    def divide_truncating(self, left: Operand, right: Operand) -> Node:
        """As C divides: the quotient of two integers is an integer, rounded towards zero."""
        return self.apply(ops.Binary("divide"), *self.equal_ranks(*self.promoted(left, right)))

    def logical_not(self, x: Operand) -> Node:
        return self.binary("equal", x, 0)

    def truth(self, x: Operand) -> Node:
        return self.logical_not(self.logical_not(x))

    def where(self, condition: Operand, chosen: Operand, other: Operand) -> Node:
        operands = self.constant(condition, DType.BOOL), *self.promoted(chosen, other)
        return self.apply(ops.Select(), *self.equal_ranks(*operands))

    def masked(self, condition: Node, value: Operand) -> Node:
        """`value` where the condition is not 0, and 0 elsewhere, whatever `value` holds there."""
        x = self.constant(value)
        condition = condition if condition.dtype is x.dtype else self.convert(condition, DType.BOOL)
        return self.binary("if_nonzero", condition, x)

    def ones_in_step(self, stream: Node, shape: Shape) -> Node:
        """True for each step of `stream`, along the time axis of `shape`."""
        for axis in (axis for axis, length in enumerate(stream.shape) if length):
            stream = self.slice(stream, axis, slice(1))
        ones = self.activate(self.reshape(stream, [length and 1 for length in shape]), "one")
        return self.convert(ones, DType.BOOL)

    def reduce(
        self, x: Node, kind: ops.Reduction, axes: Iterable[int], keepdims: bool = False
    ) -> Node:
        reduced = sorted({normalized_axis(axis, x.rank) for axis in axes}, reverse=True)
        if kind == "mean":
            x = self.real(x)
        elif kind == "sum" and x.dtype is DType.BOOL:
            x = self.convert(x, DType.I32)
        # Time goes last, so that a stream accumulates as little as possible.
        for axis in sorted(reduced, key=lambda axis: x.shape[axis] is None):
            x = self.apply(ops.Reduce(kind, axis), x)
        return x if keepdims else self.squeeze(x, reduced)

    # Rearranging

    def reshape(self, x: Node, shape: Sequence[int | None]) -> Node:
        """One length may be -1. It becomes the time axis if `x` has one and `shape` names none."""
        target = tuple(shape)
        if target.count(-1) > 1 or any(n is not None and n < 1 and n != -1 for n in target):
            raise LayerError(f"cannot reshape {describe(x.shape)} to {describe(target)}")
        if -1 in target:
            is_time = x.timed and None not in target
            length = None if is_time else step_size(x.shape) // -step_size(target)
            target = with_length(target, target.index(-1), length)
        if None in target and x.timed:
            sizes = step_size(x.shape), step_size(target)
            outer = {step_size(each[: each.index(None)]) for each in (x.shape, target)}
            if sizes[0] != sizes[1] and len(outer) == 1 and (rows := outer.pop()) > 1:
                x = self._at_another_rate(x, rows, sizes[1] // rows)
            elif 0 < min(sizes) != math.gcd(*sizes):
                x = self.apply(ops.Reshape((None, math.gcd(*sizes))), x)
        return x if target == x.shape else self.apply(ops.Reshape(target), x)

    def _at_another_rate(self, x: Node, rows: int, width: int) -> Node:
        """As (rows, time, width). Steps split and join only where time is the outermost axis."""
        grain = math.gcd(step_size(x.shape) // rows, width)
        grains = self.transpose(self.reshape(x, (rows, None, -1, grain)), (1, 2, 0, 3))
        steps = self.reshape(grains, (None, width // grain, rows, grain))
        return self.reshape(self.transpose(steps, (2, 0, 1, 3)), (rows, None, width))

    def expand_dims(self, x: Node, axis: int) -> Node:
        axis = normalized_axis(axis, x.rank + 1)
        return self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))

    def squeeze(self, x: Node, axes: Iterable[int]) -> Node:
        dropped = {normalized_axis(axis, x.rank) for axis in axes}
        if any(fixed(x.shape[axis], "drops") != 1 for axis in dropped):
            raise LayerError(f"cannot drop axes {sorted(dropped)} of {describe(x.shape)}")
        return self.reshape(x, [n for axis, n in enumerate(x.shape) if axis not in dropped])

    def transpose(self, x: Node, order: Sequence[int]) -> Node:
        axes = tuple(normalized_axis(axis, x.rank) for axis in order)
        return x if axes == tuple(range(x.rank)) else self.apply(ops.Transpose(axes), x)

    def move_axis(self, x: Node, source: int, destination: int) -> Node:
        order = list(range(x.rank))
        moved = order.pop(normalized_axis(source, x.rank))
        order.insert(normalized_axis(destination, x.rank), moved)
        return self.transpose(x, order)

    def slice(self, x: Node, axis: int, part: slice) -> Node:
        axis = normalized_axis(axis, x.rank)
        if part.step == 0:
            raise LayerError("a slice's step cannot be 0")
        length, bounds = x.shape[axis], (part.start or 0, part.stop, part.step or 1)
        if length is not None:
            if range(length)[part] == range(length):
                return x
        elif bounds == (0, None, 1):
            return x
        elif bounds in ((-1, None, 1), (0, 1, 1)):
            end: Literal["first", "last"] = "last" if part.start else "first"
            return self.apply(ops.Reduce(end, axis), x)
        return self.apply(ops.Slice(axis, part), x)

    def index(self, x: Node, key: Sequence[Index]) -> Node:
        """NumPy's basic indexing: x[key]."""
        spare = x.rank - sum(item is not None and item is not ... for item in key)
        if spare < 0 or list(key).count(...) > 1:
            raise LayerError(f"too many indices for a tensor of {describe(x.shape)}")
        axis = 0
        for item in key:
            if item is ...:
                axis += spare
            elif isinstance(item, int):
                x = self.squeeze(self.slice(x, axis, slice(item, item + 1 or None)), [axis])
            else:
                x = self.expand_dims(x, axis) if item is None else self.slice(x, axis, item)
                axis += 1
        return x

    def repeat(self, x: Node, axis: int, count: int, tile: bool = False) -> Node:
        """Repeat each element along an axis `count` times, or with `tile` the whole axis."""
        axis = normalized_axis(axis, x.rank)
        if count == 1:
            return x
        length = fixed(x.shape[axis], "tiles") if tile else x.shape[axis]
        if length == 1:
            return self.apply(ops.Repeat(axis, count), x)
        if length is None and step_size(x.shape[:axis]) > 1:
            return self.move_axis(self.repeat(self.move_axis(x, axis, 0), 0, count), 0, axis)
        new_axis = axis if tile else axis + 1
        copies = self.apply(ops.Repeat(new_axis, count), self.expand_dims(x, new_axis))
        return self.reshape(copies, with_length(x.shape, axis, length and length * count))

    def broadcast_to(self, x: Node, shape: Shape) -> Node:
        x = self.reshape(x, (1,) * (len(shape) - x.rank) + x.shape)
        if x.rank != len(shape) or broadcast(x.shape, shape) != shape:
            raise LayerError(f"cannot broadcast {describe(x.shape)} to {describe(shape)}")
        for axis, length in enumerate(shape):
            if x.shape[axis] != length:
                x = self.repeat(x, axis, fixed(length, "repeats a value along"))
        return x

    def concat(self, parts: Sequence[Node], axis: int) -> Node:
        if not parts:
            raise LayerError("has nothing to concatenate")
        axis = normalized_axis(axis, parts[0].rank)
        return parts[0] if len(parts) == 1 else self.apply(ops.Concat(axis), *self.promoted(*parts))

    def pad(self, x: Node, axis: int, before: int, after: int, value: float | None = None) -> Node:
        """Add positions that hold `value`, or stand for 0. A negative amount crops instead."""
        axis, value = normalized_axis(axis, x.rank), float(x.type.zero) if value is None else value
        if max(before, after) > 0:
            x = self.apply(ops.Pad(axis, max(before, 0), max(after, 0), value), x)
        return self.slice(x, axis, slice(max(-before, 0), after if after < 0 else None))

    def equal_ranks(self, *operands: Node) -> list[Node]:
        rank = max(x.rank for x in operands)
        return [
            x
            if x.rank == rank
            else self.apply(ops.Reshape((1,) * (rank - x.rank) + x.shape, implicit=True), x)
            for x in operands
        ]
