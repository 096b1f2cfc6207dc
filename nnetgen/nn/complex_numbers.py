"""Complex tensors, as pairs of real ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Array, Builder, Node, ops
from nnetgen.ir.shapes import describe


@dataclass(frozen=True)
class Complex:
    real: Node
    imag: Node

    @staticmethod
    def of(build: Builder, x: "Complex | Node | Array") -> "Complex":
        if isinstance(x, Complex):
            return x
        if isinstance(x, np.ndarray):
            return Complex(build.real(x.real), build.real(x.imag))
        return Complex(build.real(x), build.multiply(x, 0.0))

    @staticmethod
    def along(build: Builder, x: Node, axis: int) -> "Complex":
        """From an axis of length 2."""
        if x.shape[axis] != 2:
            raise LayerError(f"{describe(x.shape)} has no axis of real and imaginary parts")
        return Complex(
            *(build.squeeze(build.slice(x, axis, slice(i, i + 1)), [axis]) for i in (0, 1))
        )

    def each(self, function: Callable[[Node], Node]) -> "Complex":
        return Complex(function(self.real), function(self.imag))

    def planar(self, build: Builder) -> Node:
        """With the two parts on a new axis before the last."""
        match self.real, self.imag:
            case (
                Node(ops.Reshape(), (Node(ops.Slice(axis, first), (x,)),)),
                Node(ops.Reshape(), (Node(ops.Slice(other_axis, second), (y,)),)),
            ) if (
                x is y
                and axis == other_axis == x.rank - 2
                and (first, second) == (slice(0, 1), slice(1, 2))
            ):
                if x.shape == (*self.real.shape[:-1], 2, self.real.shape[-1]):
                    return x
        return build.concat([build.expand_dims(part, -2) for part in (self.real, self.imag)], -2)

    def interleaved(self, build: Builder) -> Node:
        """With them on a new last axis. As a transpose, that costs nothing until it is read."""
        return build.move_axis(self.planar(build), -2, -1)


Number = Complex | Node


def add(build: Builder, x: Number, y: Number) -> Complex:
    x, y = Complex.of(build, x), Complex.of(build, y)
    return Complex(build.add(x.real, y.real), build.add(x.imag, y.imag))


def subtract(build: Builder, x: Number, y: Number) -> Complex:
    x, y = Complex.of(build, x), Complex.of(build, y)
    return Complex(build.subtract(x.real, y.real), build.subtract(x.imag, y.imag))


def multiply(build: Builder, x: Number, y: Number) -> Complex:
    if isinstance(factor := y, Node):
        return Complex.of(build, x).each(lambda part: build.multiply(part, factor))
    if isinstance(x, Node):
        return multiply(build, y, x)
    assert isinstance(y, Complex)
    return Complex(
        build.subtract(build.multiply(x.real, y.real), build.multiply(x.imag, y.imag)),
        build.add(build.multiply(x.real, y.imag), build.multiply(x.imag, y.real)),
    )


def divide(build: Builder, x: Number, y: Number) -> Complex:
    if isinstance(y, Complex):
        return divide(build, multiply(build, x, conjugate(build, y)), power(build, y))
    return Complex.of(build, x).each(lambda part: build.divide(part, y))


def conjugate(build: Builder, z: Complex) -> Complex:
    return Complex(z.real, build.multiply(z.imag, -1.0))


def power(build: Builder, z: Complex) -> Node:
    return build.add(build.activate(z.real, "square"), build.activate(z.imag, "square"))


def magnitude(build: Builder, z: Complex, exponent: float = 1) -> Node:
    """|z| ** exponent"""
    if exponent in (1, 2):
        return build.activate(power(build, z), "sqrt" if exponent == 1 else "identity")
    return build.binary("power", power(build, z), exponent / 2)


def phase(build: Builder, z: Complex) -> Node:
    return build.binary("atan2", z.imag, z.real)


def exp(build: Builder, z: Complex) -> Complex:
    unit = Complex(build.activate(z.imag, "cos"), build.activate(z.imag, "sin"))
    return multiply(build, unit, build.activate(z.real, "exp"))
