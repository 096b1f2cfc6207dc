"""Finds in a checkpoint the state dict that fits a module, under whatever wrappers."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from nnetgen import limits
from nnetgen.errors import NnetgenError, unknown_name

StateDict = Mapping[str, torch.Tensor]
# What DataParallel and torch.compile add to a key.
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")


def _members(checkpoint: Any) -> Iterator[tuple[str, Any]]:
    """All that is in its dicts and lists, by its path."""
    pending, seen = [("", checkpoint)], set()
    for path, item in pending:
        if id(item) in seen:
            continue
        seen.add(id(item))
        yield path, item
        if isinstance(item, Mapping | list | tuple) and path.count(".") < limits.NESTING:
            pairs = item.items() if isinstance(item, Mapping) else enumerate(item)
            pending += [(f"{path}.{key}".lstrip("."), value) for key, value in pairs]


def _state_dicts(checkpoint: Any) -> Iterator[tuple[str, StateDict]]:
    for path, item in _members(checkpoint):
        if isinstance(item, torch.nn.Module):
            yield path, item.state_dict()
        elif isinstance(item, Mapping) and (
            tensors := {k: x for k, x in item.items() if isinstance(k, str) and torch.is_tensor(x)}
        ):
            yield path, tensors


def find_module(path: Path, checkpoint: Any, key: str | None) -> torch.nn.Module | None:
    """A whole module in it. --key may also name a part of one."""
    found = {name: x for name, x in _members(checkpoint) if isinstance(x, torch.nn.Module)}
    if key and found:
        parts = {
            f"{name}.{part}".strip("."): x
            for name, module in found.items()
            for part, x in module.named_modules()
        }
        if key not in parts:
            raise unknown_name("--key", key, filter(None, parts), "module")
        return parts[key]
    if len(found) > 1:
        raise NnetgenError(
            f"{path} holds several modules. Pick one with --key: {', '.join(found)}."
        )
    return next(iter(found.values()), None)


def _under_own_keys(weights: StateDict, own: StateDict) -> Iterator[tuple[str, StateDict]]:
    """The weights by the class's keys, for each prefix that may have been put before those."""
    keys = {_WRAPPERS.sub("", key): key for key in own}
    plain = {_WRAPPERS.sub("", key): value for key, value in weights.items()}
    if len(keys) < len(own) or len(plain) < len(weights):
        keys, plain = {key: key for key in own}, dict(weights)
    prefixes = Counter(
        key[:start]
        for key in plain
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", key)))
        if key[start:] in keys
    )
    most = max(prefixes.values(), default=0)
    for prefix in [prefix for prefix, count in prefixes.items() if count == most] or [""]:
        inside = {key.removeprefix(prefix): x for key, x in plain.items() if key.startswith(prefix)}
        yield prefix, {keys.get(key, key): x for key, x in inside.items()}


def find_weights(path: Path, checkpoint: Any, own: StateDict, key: str | None) -> StateDict:
    found = {
        f"{place}.{prefix}".strip("."): renamed
        for place, weights in _state_dicts(checkpoint)
        for prefix, renamed in _under_own_keys(weights, own)
    }
    if not found and own:
        raise NnetgenError(f"{path} holds no state dict.")
    if key:
        inside = {name: x for name, x in found.items() if f"{name}.".startswith(f"{key}.")}
        if not inside:
            raise unknown_name("--key", key, filter(None, found), "state dict")
        found = inside
    fitting = {
        name: sum(1 + (x.shape == own[key].shape) for key, x in weights.items() if key in own)
        for name, weights in found.items()
    }
    most = max(fitting.values(), default=0)
    best = [name for name in found if fitting[name] == most]
    if len(best) > 1 and most:
        raise NnetgenError(
            f"{path} has several state dicts that fit. Pick one with --key: {', '.join(best)}."
        )
    return found[best[0]] if best else {}
