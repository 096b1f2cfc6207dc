"""Replaces the functions that PyTorch's exporters translate wrongly, while a module is exported.

Each is written in other functions of PyTorch, or as one of readers/onnx/own_functions.py.
"""

import functools
import inspect
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from nnetgen.readers.pytorch import complex_tensors
from nnetgen.readers.pytorch.branches import COMPARISONS, Branches
from nnetgen.readers.pytorch.complex_tensors import Pair, is_complex
from nnetgen.readers.pytorch.replacements import REPLACEMENTS
from nnetgen.readers.pytorch.signal import FOR_STREAMS, SIGNAL

# Python's operators, by the function that each calls.
_OPERATORS = {
    "mod": "remainder",
    "floordiv": "floor_divide",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_MAKE_TENSORS = ("tensor", "as_tensor")
_GIVE_SIZES = ("shape", "size", "numel", "nelement", "__len__")


def name_of(function: Any) -> str:
    """A property's getter and setter go by the property's name."""
    name = str(getattr(function, "__name__", ""))
    return (
        str(getattr(function.__self__, "__name__", "")) if name in ("__get__", "__set__") else name
    )


def tensors_in(*items: Any) -> list[Tensor]:
    parts = [(x.real, x.imag) if isinstance(x, Pair) else x for x in tree_leaves(items)]
    return [leaf for leaf in tree_leaves(parts) if isinstance(leaf, Tensor)]


@contextmanager
def rewritten(module: torch.nn.Module, streams: bool) -> Iterator[None]:
    """The module keeps its class and its children, from which the exporters name the nodes."""
    own, forward = vars(module).get("forward"), module.forward

    @functools.wraps(forward)
    def wrapper(*inputs: Any, **keywords: Any) -> Any:
        with (mode := _Rewriting(tensors_in(inputs, keywords), streams)):
            results = forward(*inputs, **keywords)
        return mode.branches.attached_to(results)

    vars(module)["forward"] = wrapper
    try:
        yield
    finally:
        del vars(module)["forward"]
        vars(module).update({"forward": own} if own else {})


class _Rewriting(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, inputs: list[Tensor], streams: bool) -> None:
        self._signal = SIGNAL | (FOR_STREAMS if streams else {})
        self._follows_branches, self.branches = streams and torch.jit.is_tracing(), Branches()
        self._from_inputs = WeakIdKeyDictionary()
        self._from_inputs.update((x, True) for x in inputs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, keywords, operands = name_of(func), kwargs or {}, tensors_in(args, kwargs)
        computed = any(x in self._from_inputs for x in operands)
        # The tracer makes sizes tensors. Their arithmetic must stay in a form that can be folded.
        are_sizes = not computed and not any(x.ndim or x.is_floating_point() for x in operands)
        if name == "__bool__" and args[0] in self.branches.compared:
            caller = _caller()
            place = f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno}"
            return self.branches.take(args[0], place)
        if name == "data" and args[0] in self._from_inputs:
            # An exporter loses track of what goes through `data`.
            result = args[0].copy_(args[1]) if args[1:] else args[0].detach()
        elif name in self._signal and (result := self._signal[name](*args, **keywords)) is not None:
            pass
        elif (computed or Pair in types) and any(map(is_complex, tree_leaves((args, keywords)))):
            result = complex_tensors.call(name, args, keywords, func)
        elif are_sizes or (result := _replaced(name, args, keywords)) is None:
            with warnings.catch_warnings():
                # The tracer's doubts count only in the user's code, which this call would hide.
                is_literal = self._follows_branches and name in _MAKE_TENSORS and not operands
                if is_literal or _is_called_by_a_library():
                    warnings.filterwarnings("ignore", module=__name__)
                result = func(*args, **keywords)
        compares = self._follows_branches and are_sizes and name.strip("_") in COMPARISONS
        if compares and isinstance(result, Tensor) and not _is_called_by_a_library():
            self.branches.compared[result] = args
        if computed and name not in _GIVE_SIZES:
            written = args[0] if name == "__setitem__" else None
            self._from_inputs.update((y, True) for y in tensors_in(result, written))
        return None if name in ("data", "__setitem__") and args[1:] else result


def _caller() -> FrameType:
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    between = (__name__, "torch.overrides", "torch._tensor")
    return next(frame for frame in frames if frame.f_globals.get("__name__") not in between)


def _is_called_by_a_library() -> bool:
    return str(_caller().f_globals.get("__name__")).startswith(("torch.", "einops."))


def _is_masked_fill(x: Tensor, key: Any, value: Any) -> bool:
    """x[mask] = 0, which only the tracer writes without a search for the mask's positions."""
    is_mask = isinstance(key, Tensor) and key.dtype is torch.bool and key.ndim == x.ndim
    return is_mask and not isinstance(value, Tensor) and not torch.jit.is_tracing()


def _replaced(name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Tensor | None:
    target = keywords.get("out")
    keywords = {key: value for key, value in keywords.items() if key != "out"}
    if name == "__setitem__" and _is_masked_fill(*args):
        return args[0].masked_fill_(args[1], args[2])
    if name.startswith("__"):
        name = name.strip("_")
        if name not in _OPERATORS and name[1:] in _OPERATORS:
            target = args[0] if name[0] == "i" else None
            name, args = name[1:], args[::-1] if name[0] == "r" else args
        name = _OPERATORS.get(name, "")
    elif name.endswith("_") and args:
        name, target = name[:-1], args[0]
    replacement = REPLACEMENTS.get(name.removeprefix("special_"))
    result = replacement(*args, **keywords) if replacement else None
    return target.copy_(result) if result is not None and target is not None else result
