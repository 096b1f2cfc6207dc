"""A complex tensor as two real ones, since the exporters have none.

One stands in wherever the module has made a complex value, and takes part as a tensor would.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, partialmethod
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from nnetgen.readers.pytorch.replacements import REPLACEMENTS


def constant(values: Any) -> Tensor:
    """The tracer's warning, that it takes them for constants, would count as a doubt."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.tensor(values.tolist() if isinstance(values, Tensor) else values)


@dataclass(eq=False)
class Pair:
    real: Tensor
    imag: Tensor
    dtype = torch.complex64

    @staticmethod
    def of(x: Any) -> "Pair":
        if isinstance(x, Pair):
            return x
        if not isinstance(x, Tensor):
            return Pair(constant(float(x.real)), constant(float(x.imag)))
        if x.is_complex():
            return Pair(constant(x.real), constant(x.imag))
        return Pair(x, torch.zeros_like(x))

    @staticmethod
    def planar(x: Tensor) -> "Pair":
        return Pair(x.select(-2, 0), x.select(-2, 1))

    def stacked(self, dim: int = -2) -> Tensor:
        return torch.stack([self.real, self.imag], dim)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return call(func.__name__, args, kwargs or {}, func)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("shape", "ndim", "device", "size", "dim", "numel"):
            return getattr(self.real, name)
        if name in ("T", "mT"):
            return Pair(getattr(self.real, name), getattr(self.imag, name))
        return partial(self._method, name)

    def _method(self, name: str, *args: Any, **keywords: Any) -> Any:
        return call(name, (self, *args), keywords, getattr(Tensor, name))


for _name in "add sub mul truediv matmul".split():
    for _side in ("", "r"):
        setattr(Pair, f"__{_side}{_name}__", partialmethod(Pair._method, f"__{_side}{_name}__"))
for _name in ("__neg__", "__abs__", "__getitem__"):
    setattr(Pair, _name, partialmethod(Pair._method, _name))


def is_complex(x: Any) -> bool:
    return isinstance(x, Pair | complex) or (isinstance(x, Tensor) and x.is_complex())


def _multiply(x: Any, y: Any, times: Callable[[Any, Any], Tensor] = torch.mul) -> Pair:
    if not is_complex(y):
        return Pair(times(Pair.of(x).real, y), times(Pair.of(x).imag, y))
    y = Pair.of(y)
    if not is_complex(x):
        return Pair(times(x, y.real), times(x, y.imag))
    x = Pair.of(x)
    return Pair(
        times(x.real, y.real) - times(x.imag, y.imag), times(x.real, y.imag) + times(x.imag, y.real)
    )


def _power(z: Pair) -> Tensor:
    return z.real.square() + z.imag.square()


def _divide(x: Any, y: Any) -> Pair:
    if is_complex(y):
        y = Pair.of(y)
        x, y = _multiply(x, Pair(y.real, -y.imag)), _power(y)
    return Pair(Pair.of(x).real / y, Pair.of(x).imag / y)


def _combine(function: Callable[[Tensor, Tensor], Tensor], x: Any, y: Any) -> Pair:
    x, y = Pair.of(x), Pair.of(y)
    return Pair(function(x.real, y.real), function(x.imag, y.imag))


def polar(abs: Tensor, angle: Tensor) -> Pair:
    return Pair(abs * angle.cos(), abs * angle.sin())


def _converted(z: Pair, *settings: Any, **keywords: Any) -> Pair | Tensor:
    types = [x for x in (*settings, *keywords.values()) if isinstance(x, torch.dtype)]
    return z.real if types and not types[0].is_complex else z


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "is_complex": lambda z: True,
    # A transpose, so that reading one part needs no copy.
    "view_as_real": lambda z: z.stacked().transpose(-1, -2),
    "angle": lambda z: REPLACEMENTS["atan2"](z.imag, z.real),
    "exp": lambda z: polar(z.real.exp(), z.imag),
    "matmul": partial(_multiply, times=torch.matmul),
    "add": partial(_combine, torch.add),
    "sub": partial(_combine, torch.sub),
    **dict.fromkeys(("abs", "absolute"), lambda z: _power(z).sqrt()),
    **dict.fromkeys(("conj", "conj_physical"), lambda z: Pair(z.real, -z.imag)),
    **dict.fromkeys(("mul", "multiply"), _multiply),
    **dict.fromkeys(("div", "divide", "truediv", "true_divide"), _divide),
    **dict.fromkeys(("to", "type", "cfloat", "resolve_conj"), _converted),
}
_PART_BY_PART = (
    "cat chunk clone concat contiguous cpu cumsum detach expand expand_as flatten flip getitem "
    "mean "
    "movedim narrow neg pad permute repeat reshape select split squeeze stack sum swapaxes "
    "transpose "
    "unbind unflatten unsqueeze view where zeros_like"
).split()


def call(name: str, args: Any, keywords: dict[str, Any], function: Callable[..., Any]) -> Any:
    name = name.strip("_")
    if name not in _FUNCTIONS and name[1:] in _FUNCTIONS and name[0] in "ri":
        name, args = name[1:], args[::-1] if name[0] == "r" else args
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](*args, **keywords)
    if name not in _PART_BY_PART:
        raise NotImplementedError(f"nnetgen does not support {name} on complex values")

    def on(part: str) -> Any:
        given = tree_map(
            lambda x: getattr(Pair.of(x), part) if is_complex(x) else x, (args, keywords)
        )
        return function(*given[0], **given[1])

    return tree_map(Pair, on("real"), on("imag"))
