"""The operators on complex tensors that TensorFlow and TFLite share, by TensorFlow's names."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Builder, Node
from nnetgen.ir.shapes import fixed
from nnetgen.nn import complex_numbers as numbers
from nnetgen.nn import signal
from nnetgen.nn.complex_numbers import Complex


def is_complex(value: object) -> bool:
    return isinstance(value, Complex) or (isinstance(value, np.ndarray) and value.dtype.kind == "c")


def _transform(inverse: bool, build: Builder, z: Complex) -> Complex:
    return signal.fft(build, z, fixed(z.real.shape[-1], "takes a transform along"), inverse)


_OF_ONE: dict[str, Callable[[Builder, Complex], Complex | Node]] = {
    "Real": lambda build, z: z.real,
    "Imag": lambda build, z: z.imag,
    "ComplexAbs": numbers.magnitude,
    "Angle": numbers.phase,
    "Conj": numbers.conjugate,
    "Exp": numbers.exp,
    "Neg": lambda build, z: z.each(lambda part: build.multiply(part, -1.0)),
    "Cast": lambda build, z: z,
    "FFT": partial(_transform, False),
    "IFFT": partial(_transform, True),
}
_OF_TWO: dict[str, Callable[[Builder, Any, Any], Complex]] = {
    "Add": numbers.add,
    "Sub": numbers.subtract,
    "Mul": numbers.multiply,
    "Div": numbers.divide,
}
FUNCTIONS = frozenset({*_OF_ONE, *_OF_TWO, "Complex", "RFFT", "IRFFT"})


def apply(build: Builder, name: str, values: Sequence[Any]) -> Complex | Node:
    if name in _OF_ONE:
        return _OF_ONE[name](build, Complex.of(build, values[0]))
    if name in _OF_TWO:
        return _OF_TWO[name](build, *(Complex.of(build, x) for x in values[:2]))
    if name == "Complex":
        real, imag = map(build.real, values)
        if real.shape != imag.shape:
            real, imag = (
                build.add(real, build.multiply(imag, 0.0)),
                build.add(imag, build.multiply(real, 0.0)),
            )
        return Complex(real, imag)
    x, lengths = values
    if not isinstance(lengths, np.ndarray) or (lengths.ravel()[:-1] != 1).any():
        raise LayerError("it needs a constant length, along one axis")
    if name == "RFFT":
        return signal.rfft(build, build.real(x), int(lengths.flat[-1]))
    return signal.irfft(build, Complex.of(build, x), int(lengths.flat[-1]))


def part_by_part(
    build: Builder, values: Sequence[Any], run: Callable[[list[Any]], Sequence[Any]]
) -> list[Any]:
    """For an operator that only moves or adds values. `run` applies it to real ones."""

    def part(name: str, x: Any) -> Any:
        return getattr(x, name) if is_complex(x) else x

    real, imag = (run([part(name, x) for x in values]) for name in ("real", "imag"))
    return [Complex(build.real(x), build.real(y)) for x, y in zip(real, imag, strict=True)]
