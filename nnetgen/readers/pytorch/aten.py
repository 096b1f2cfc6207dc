"""Calls an ATen operator through PyTorch's Python functions.

Only there does the tracer follow a size, and only there do nnetgen's replacements apply.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from nnetgen.readers.pytorch.complex_tensors import Pair

# Where tensors lie makes no difference to their values.
_PLACEMENT = ("layout", "device", "pin_memory", "memory_format", "non_blocking", "implicit")
# By their numbers in TorchScript, which are those of c10::ScalarType.
_TYPES = "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool"
DTYPES = {n: getattr(torch, name) for n, name in enumerate(_TYPES.split())} | {15: torch.bfloat16}


def _slice(x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    """All of a tensor is the tensor itself, so that an assignment to x[:] is seen to change x."""
    start = None if isinstance(start, int) and not start else start
    end = None if isinstance(end, int) and end >= sys.maxsize else end
    if start is None and end is None and step == 1:
        return x
    return x[(*[slice(None)] * (dim % x.dim()), slice(start, end, step))]


def _to(x: Tensor, *settings: Any, **keywords: Any) -> Tensor:
    types = (getattr(y, "dtype", y) for y in (*settings, *keywords.values()))
    return x.to(next((y for y in types if isinstance(y, torch.dtype)), x.dtype))


def _stft(x: Tensor, *settings: Any, **keywords: Any) -> Tensor:
    """Python's function has padded the signal before it calls the operator."""
    return torch.stft(x, *settings[:4], False, "reflect", *settings[4:], **keywords)


_SPELT_OTHERWISE: dict[str, Callable[..., Any]] = {
    "_to_copy": _to,
    "alias": lambda x: x,
    "index": lambda x, indices: x[tuple(slice(None) if i is None else i for i in indices)],
    "slice": _slice,
    "stft": _stft,
    "sym_numel": lambda x: x.numel(),
    "sym_size": lambda x, *dim: x.size(*dim),
    "to": _to,
}


def call_operator(schema: Any, given: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """`given` are the first arguments in the schema's order, and may include keyword-only ones."""
    package, _, name = schema.name.partition("::")
    positional, keywords = [], {key: x for key, x in named.items() if key not in _PLACEMENT}
    for argument, value in zip(schema.arguments, given, strict=False):
        value = DTYPES.get(value, value) if argument.name == "dtype" else value
        if not argument.kwarg_only:
            positional.append(value)
        elif argument.name not in _PLACEMENT and value is not None:
            keywords[argument.name] = value
    for function in _functions(name, positional) if package == "aten" else ():
        with suppress(TypeError):  # Python's parameters differ from the operator's in a few.
            return function(*positional, **keywords)
    operator = getattr(getattr(torch.ops, package), name)
    return getattr(operator, schema.overload_name or "default")(*positional, **keywords)


def _functions(name: str, arguments: Sequence[Any]) -> list[Callable[..., Any]]:
    if name in _SPELT_OTHERWISE:
        return [_SPELT_OTHERWISE[name]]
    core, first = torch._C, arguments[0] if arguments else None
    places = core._VariableFunctions, core._nn, core._fft, core._special, core._linalg
    found = [getattr(place, name) for place in places if hasattr(place, name)]
    if callable(getattr(Tensor, name, None)) and isinstance(first, Tensor | Pair):
        found.append(lambda x, *rest, **keywords: getattr(x, name)(*rest, **keywords))
    return found
