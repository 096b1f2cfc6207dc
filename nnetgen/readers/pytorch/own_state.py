"""The tensors that a module keeps from one call to the next, made into arguments and results."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from nnetgen.errors import NnetgenError
from nnetgen.readers.pytorch.programs import Program, parameter


def attributes(module: torch.nn.Module) -> dict[str, Any]:
    """By their paths: the buffers, and the attributes that are tensors, tuples of them or None."""
    return {
        f"{path}.{name}".lstrip("."): value
        for path, part in module.named_modules()
        for name, value in {**vars(part), **part._buffers}.items()
        if name != "_flat_weights" and not isinstance(value, dict)
        if value is None or ((leaves := tree_leaves(value)) and all(map(torch.is_tensor, leaves)))
    }


def _copies(values: Any) -> Any:
    return tree_map_only(Tensor, lambda x: x.detach().clone(), values)


def assign(module: torch.nn.Module, values: Mapping[str, Any]) -> None:
    for path, value in values.items():
        owner, _, name = path.rpartition(".")
        setattr(module.get_submodule(owner), name, value)


@contextmanager
def undoing_changes(module: torch.nn.Module) -> Iterator[None]:
    before, saved = attributes(module), _copies(attributes(module))
    try:
        yield
    finally:
        assign(module, {x: y for x, y in before.items() if not _same(y, _get(module, x))})
        assign(module, {x: saved[x] for x, y in before.items() if not _same(y, saved[x])})


def _get(module: torch.nn.Module, path: str) -> Any:
    owner, _, name = path.rpartition(".")
    return getattr(module.get_submodule(owner), name, None)


def _same(first: Any, second: Any) -> bool:
    xs, ys = tree_leaves(first), tree_leaves(second)
    return len(xs) == len(ys) and all(
        x.shape == y.shape and bool((x == y).logical_or(x != x).all())
        if torch.is_tensor(x) and torch.is_tensor(y)
        else x is y
        for x, y in zip(xs, ys, strict=True)
    )


class _Reads(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        self.tensors: dict[int, Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.tensors.update((id(x), x) for x in tree_leaves((args, kwargs)) if torch.is_tensor(x))
        return func(*args, **(kwargs or {}))


def find_state(module: torch.nn.Module, call: Callable[[int], Any]) -> dict[str, Any]:
    """The first value of each attribute that a call both reads and changes. One that starts as None
    is taken to start as zeros. `call` runs the module on inputs of the number that it is given."""
    first, weights = _copies(attributes(module)), _copies(list(module.parameters()))
    with undoing_changes(module), torch.no_grad():
        call(1)
        held, before = attributes(module), _copies(attributes(module))
        with _Reads() as reads:
            call(2)
        after = _copies(attributes(module))
    # An embedding with max_norm shortens the rows that it looks up, in its own table.
    for weight, saved in zip(module.parameters(), weights, strict=False):
        if not _same(weight, saved):
            weight.data.copy_(saved)
    state = {
        path: tree_map_only(Tensor, torch.zeros_like, y) if first.get(path) is None else first[path]
        for path, y in held.items()
        if any(id(x) in reads.tensors for x in tree_leaves(y))
        if not _same(before[path], after.get(path))
    }
    for path, value in state.items():
        shapes = [[getattr(x, "shape", None) for x in tree_leaves(y)] for y in (value, after[path])]
        if shapes[0] != shapes[1]:
            raise NnetgenError(f"the module keeps a state in {path}, whose shape changes.")
    return state


class WithStateAsPorts(Program):
    """Takes the state's tensors before the inputs, and gives them after the outputs."""

    def __init__(self, module: torch.nn.Module, state: Mapping[str, Any]) -> None:
        leaves, structure = tree_flatten(dict(state))
        initial = {f"kept{n}": x for n, x in enumerate(leaves)}
        own: Sequence[Any] = [*inspect.signature(module.forward).parameters.values()]
        super().__init__([*map(parameter, initial), *own])
        self.model, self.initial, self._structure = module, initial, structure

    def run(self, *inputs: Any) -> Any:
        count = len(self.initial)
        given = tree_unflatten([x.clone() for x in inputs[:count]], self._structure)
        before = {path: _get(self.model, path) for path in given}
        assign(self.model, given)
        try:
            return self.model(*inputs[count:]), [_get(self.model, path) for path in given]
        finally:
            assign(self.model, before)
