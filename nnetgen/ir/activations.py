"""Functions of one tensor, as NumPy defines them. plan/kernels.py names their C kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir.shapes import Array
from nnetgen.ir.types import DType


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _softplus(x: Array) -> Any:
    return np.logaddexp(x, 0)


def _gelu_tanh(x: Array) -> Any:
    return x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


def _coarse_tanh(x: Array) -> Any:
    """Within 7.1e-5 of tanh. nnet_vcoarse_tanh has the same coefficients."""
    t = np.clip(x, -5.5, 5.5)
    s = t * t
    ratio = (1 + s * (0.102647044 + s * 6.728338e-4)) / (1 + s * (0.43579006 + s * 0.01286459))
    return np.clip(t * ratio, -1, 1)


def _log_softmax(x: Array) -> Any:
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _sparsemax(x: Array) -> Any:
    thresholds = (np.cumsum(-np.sort(-x), -1) - 1) / np.arange(1, x.shape[-1] + 1)
    return np.maximum(x - thresholds.max(-1, keepdims=True), 0)


_erf, _erfc = (np.vectorize(f, otypes=[float]) for f in (math.erf, math.erfc))


def _log_ndtr(x: Array) -> Any:
    """The logarithm of the normal distribution function. Far out, its asymptotic series."""
    x = x.astype(float)
    tail, s = _erfc(np.abs(x) / math.sqrt(2)) / 2, 1 / (x * x)
    far = np.log1p(s * (s * (3 - 15 * s) - 1)) - np.log(-x * math.sqrt(2 * math.pi)) - x * x / 2
    return np.where(x > 0, np.log1p(-tail), np.where(x < -30, far, np.log(tail)))


def _squareplus(x: Array, b: float) -> Any:
    # For negative x, the sum would cancel.
    root = np.hypot(x, np.sqrt(b))
    return np.where(x < 0, b / (root - x), x + root) / 2


def _round_to_bfloat16(x: Array) -> Any:
    grid = np.exp2(np.maximum(np.frexp(x)[1] - 8.0, -133))
    return np.rint(x / grid) * grid


# Arguments after x are the activation's parameters, in order.
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, slope * x),
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "coarse_tanh": _coarse_tanh,
    "affine": lambda x, slope, offset: slope * x + offset,
    "scaled_tanh": lambda x, gain, slope: gain * np.tanh(slope * x),
    "hard_sigmoid": lambda x, slope, offset: np.clip(slope * x + offset, 0, 1),
    "silu": lambda x: x * _sigmoid(x),
    "hard_silu": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "elu": lambda x, alpha, scale: scale * np.where(x > 0, x, alpha * np.expm1(x)),
    "celu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
    "gelu": lambda x: x * _erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh": _gelu_tanh,
    "softsign": lambda x: x / (1 + np.abs(x)),
    "softplus": _softplus,
    "mish": lambda x: x * np.tanh(_softplus(x)),
    "log_sigmoid": lambda x: -_softplus(-x),
    "squareplus": _squareplus,
    "sparse_plus": lambda x: np.where(x < 1, np.maximum(x + 1, 0) ** 2 / 4, x),
    "threshold": lambda x, threshold, default: np.where(x > threshold, x, default),
    "hard_shrink": lambda x, threshold: np.where(np.abs(x) > threshold, x, 0),
    "soft_shrink": lambda x, threshold: x - np.clip(x, -threshold, threshold),
    "tanh_shrink": lambda x: x - np.tanh(x),
    "one": np.ones_like,
    "abs": np.abs,
    "sign": np.sign,
    "square": np.square,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "erf": _erf,
    "erfc": _erfc,
    "log_ndtr": _log_ndtr,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "trunc": np.trunc,
    "round_to_float16": lambda x: x.astype(np.float16),
    "round_to_bfloat16": _round_to_bfloat16,
}
ALONG_LAST_AXIS: dict[str, Callable[..., Any]] = {
    "softmax": lambda x: np.exp(_log_softmax(x)),
    "log_softmax": _log_softmax,
    "sparsemax": _sparsemax,
}
FUNCTIONS = ELEMENTWISE | ALONG_LAST_AXIS
ROUNDING = ("floor", "ceil", "round", "trunc")
# These give integers for integers.
_ON_INTEGERS = ("identity", "one", "abs", "sign", "square", "relu", "clip", *ROUNDING)


@dataclass(frozen=True)
class Activation:
    """A function from the tables above, with its parameters."""

    name: str
    parameters: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.name not in FUNCTIONS:
            raise LayerError(f"unknown activation {self.name!r}")
        function = getattr(FUNCTIONS[self.name], "__code__", None)
        if len(self.parameters) != (count := function.co_argcount - 1 if function else 0):
            raise LayerError(f"{self.name} takes {count} parameters, not {len(self.parameters)}")
        if any(math.isnan(parameter) for parameter in self.parameters):
            raise LayerError(f"a parameter of {self.name} is NaN")

    @property
    def elementwise(self) -> bool:
        return self.name in ELEMENTWISE

    def accepts(self, dtype: DType) -> bool:
        """Whether it maps values of this type to others of it."""
        if not dtype.is_integer:
            return dtype.is_float or self.name in ("identity", "one")
        whole = all(p % 1 == 0 and dtype.holds(int(p)) for p in self.parameters)
        return self.name in _ON_INTEGERS and whole

    def __call__(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            if x.dtype.kind == "f":
                return np.asarray(FUNCTIONS[self.name](x, *self.parameters), np.float32)
            function = FUNCTIONS["identity" if self.name in ROUNDING else self.name]
            return np.asarray(function(x, *map(int, self.parameters)), x.dtype)

    def __str__(self) -> str:
        listed = ", ".join(f"{parameter:g}" for parameter in self.parameters)
        return f"{self.name}({listed})" if listed else self.name


IDENTITY = Activation("identity")
