"""What stands in for each function that an exporter gets wrong. None leaves a call as it is."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from nnetgen.readers.onnx.own_functions import DOMAIN

Replacement = Callable[..., Tensor | None]
REPLACEMENTS: dict[str, Replacement] = {}


def replaces(names: str) -> Callable[[Replacement], Replacement]:
    def register(function: Replacement) -> Replacement:
        REPLACEMENTS.update(dict.fromkeys(names.split(), function))
        return function

    return register


class _Traced(torch.autograd.Function):  # type: ignore[misc]
    """The last operand has the type and the shape of the result."""

    @staticmethod
    def forward(ctx: Any, name: str, *operands: Tensor) -> Tensor:
        return torch.ones_like(operands[-1])

    @staticmethod
    def symbolic(graph: Any, name: str, *operands: Any) -> Any:
        return graph.op(f"{DOMAIN}::{name}", *operands).setType(operands[-1].type())


def _own(name: str, *operands: Tensor) -> Tensor:
    like = [operands[0] + operands[1]] if operands[1:] else []
    if torch.jit.is_tracing():
        return _Traced.apply(name, *operands, *like)
    result = [*operands, *like][-1]
    return torch.onnx.ops.symbolic(
        f"{DOMAIN}::{name}", operands, dtype=result.dtype, shape=result.shape, version=1
    )


def _real(x: Tensor) -> Tensor:
    return x if x.is_floating_point() else x.float()


def _promoted(x: Any, y: Any) -> list[Tensor]:
    dtype = torch.result_type(x, y)
    return [
        z.to(dtype) if isinstance(z, Tensor) else torch.full((), z, dtype=dtype) for z in (x, y)
    ]


def _of_one(name: str, input: Tensor) -> Tensor:
    return _own(name, _real(input))


def _of_two_reals(name: str, input: Any, other: Any) -> Tensor:
    return _own(name, *map(_real, _promoted(input, other)))


def _of_two(name: str, input: Any, other: Any) -> Tensor:
    return _own(name, *_promoted(input, other))


REPLACEMENTS |= {
    **{x: partial(_of_one, x) for x in "erfc expm1 log1p log_ndtr log_sigmoid".split()},
    **{x: partial(_of_two_reals, x) for x in "atan2 hypot logaddexp".split()},
    "arctan2": partial(_of_two_reals, "atan2"),
    "floor_divide": partial(_of_two, "floor_divide"),
    "remainder": partial(_of_two, "modulo"),
}


@replaces("ndtr")
def _ndtr(input: Tensor) -> Tensor:
    return _own("erfc", input * -math.sqrt(0.5)) * 0.5


@replaces("logaddexp2")
def _logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    return _own("logaddexp", input * math.log(2), other * math.log(2)) / math.log(2)


@replaces("xlog1py")
def _xlog1py(input: Any, other: Any) -> Tensor:
    x, y = map(_real, _promoted(input, other))
    return torch.where(x == 0, x, x * _own("log1p", y))


@replaces("div divide")
def _divide(input: Any, other: Any, rounding_mode: str | None = None) -> Tensor | None:
    if rounding_mode is None:
        return None
    x, y = _promoted(input, other)
    if rounding_mode == "floor":
        return _own("floor_divide", x, y)
    if x.is_floating_point():
        return _own("trunc", x / y)
    return _own("floor_divide", x - torch.fmod(x, y), y)


def _power_of_two(exponent: Any) -> Any:
    if isinstance(exponent, Tensor):
        return torch.pow(torch.full((), 2), exponent.long().clamp(max=62))
    return 2 ** min(exponent, 62)


@replaces("bitwise_right_shift")
def _shift_right(input: Any, other: Any) -> Tensor:
    x, _ = _promoted(input, other)
    return _of_two("floor_divide", x.long(), _power_of_two(other)).to(x.dtype)


@replaces("bitwise_left_shift")
def _shift_left(input: Any, other: Any) -> Tensor:
    x, _ = _promoted(input, other)
    return (x.long() * _power_of_two(other)).to(x.dtype)


def _count(x: Tensor, dim: Any = None, keepdim: bool = False, **spelled: Any) -> Tensor:
    """NumPy's spellings of the keywords work too."""
    dim = spelled.get("axis", dim)
    return (
        x.long().sum(dim, spelled.get("keepdims", keepdim)) if dim is not None else x.long().sum()
    )


@replaces("any")
def _any(input: Tensor, *axes: Any, **keywords: Any) -> Tensor | None:
    return None if input.dtype is torch.bool else _count(input != 0, *axes, **keywords) > 0


@replaces("all")
def _all(input: Tensor, *axes: Any, **keywords: Any) -> Tensor | None:
    return None if input.dtype is torch.bool else _count(input == 0, *axes, **keywords) == 0


@replaces("cosine_similarity")
def _cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    # Each has its own floor, where the exporter gives one to their product.
    x, y = (
        z / (z * z).sum(dim, keepdim=True).sqrt().clamp(min=eps)
        for z in (x1 + torch.zeros_like(x2), x2 + torch.zeros_like(x1))
    )
    return (x * y).sum(dim)


@replaces("embedding")
def _embedding(input: Tensor, weight: Tensor, *unused: Any, **keywords: Any) -> Tensor | None:
    """PyTorch shortens each row that is longer than max_norm as it looks the row up."""
    if (longest := keywords.get("max_norm")) is None:
        return None
    rows = torch.embedding(weight, input)
    length = torch.linalg.vector_norm(rows, keywords.get("norm_type", 2), -1, keepdim=True)
    return torch.where(length > longest, rows * (longest / (length + 1e-7)), rows)


@replaces("index_put")
def _index_put(
    input: Tensor, indices: Any, values: Tensor, accumulate: bool = False
) -> Tensor | None:
    if not accumulate:
        return None
    flat = input.flatten()
    places = torch.arange(flat.size(0)).view_as(input)[tuple(indices)]
    return flat.scatter_add(0, places.flatten(), values.expand_as(places).flatten()).view_as(input)


@replaces("index_add")
def _index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    shape = [-1 if axis == dim % input.ndim else 1 for axis in range(input.ndim)]
    return input.scatter_add(dim, index.view(shape).expand_as(source), source * alpha)


@replaces("clamp clip")
def _clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor | None:
    """A bound that is learned stays a weight, and so out of a weights file's fingerprint."""
    is_learned = any(isinstance(x, Tensor) and x.is_floating_point() for x in (min, max))
    if not is_learned or not torch.jit.is_tracing():  # The other exporter would fuse it again.
        return None
    x = input if min is None else torch.maximum(*_promoted(input, min))
    return x if max is None else torch.minimum(*_promoted(x, max))


@replaces("softplus")
def _softplus(input: Tensor, beta: float = 1, threshold: float = 20) -> Tensor | None:
    """The exporters ignore the threshold. At the usual one, float32 cannot tell."""
    if threshold >= 20:
        return None
    return torch.where(input * beta > threshold, input, torch.nn.functional.softplus(input, beta))


@replaces("isclose")
def _isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    gap = (input - other).abs()
    close = (input == other) | ((gap <= atol + rtol * other.abs()) & (gap < math.inf))
    return close | (input.isnan() & other.isnan()) if equal_nan else close


@replaces("diff")
def _diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None
) -> Tensor | None:
    """The tracer's exporter lacks it."""
    if input.dtype is torch.bool or n == 0:
        return None
    x = torch.cat([part for part in (prepend, input, append) if part is not None], dim)
    before = (slice(None),) * (dim % x.ndim)
    for _ in range(n):
        x = x[(*before, slice(1, None))] - x[(*before, slice(-1))]
    return x


@replaces("signbit")
def _signbit(input: Tensor) -> Tensor:
    return (input < 0) | (1 / input < 0)


@replaces("copysign")
def _copysign(input: Any, other: Any) -> Tensor:
    x, y = map(_real, _promoted(input, other))
    return torch.where(_signbit(y), -x.abs(), x.abs())


@replaces("add")
def _add(input: Any, other: Any, *unused: Any, **keywords: Any) -> Tensor | None:
    are_bools = torch.result_type(input, other) is torch.bool and not keywords
    return torch.logical_or(*_promoted(input, other)) if are_bools else None


@replaces("bfloat16")
def _to_bfloat16(input: Tensor) -> Tensor:
    return _own("round_to_bfloat16", input.float())


@replaces("to type")
def _to(input: Tensor, *settings: Any, **keywords: Any) -> Tensor | None:
    is_bfloat16 = any(x is torch.bfloat16 for x in (*settings, *keywords.values()))
    return _to_bfloat16(input) if is_bfloat16 else None
