"""Runs a module on NumPy arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from nnetgen.ir import Array
from nnetgen.readers.pytorch.inputs import Argument, as_call


def run(
    module: torch.nn.Module, arguments: Sequence[Argument], fed: Mapping[str, Array]
) -> dict[str, Array]:
    """The outputs, by name. An argument that is not `fed` gets zeros."""

    def value(item: Argument) -> torch.Tensor:
        if item.name not in fed:
            return item.zeros()
        return torch.tensor(np.array(fed[item.name]), dtype=item.dtype)

    with torch.no_grad():
        results = [
            np.array((y.float() if y.dtype is torch.bfloat16 else y).numpy())
            for y in _tensors(module(*as_call(arguments, value)))
        ]
    if len(results) == 1:
        return {"output": results[0]}
    return {f"output_{index}": y for index, y in enumerate(results)}


def _tensors(returned: Any) -> list[torch.Tensor]:
    if isinstance(returned, dict | list | tuple):
        items = returned.values() if isinstance(returned, dict) else returned
        return [tensor for item in items for tensor in _tensors(item)]
    return [returned] if isinstance(returned, torch.Tensor) else []


def run_on(module: torch.nn.Module, arguments: Sequence[Argument], number: int) -> dict[str, Array]:
    """With that number throughout its inputs. Integers get 0 or 1, which every table has."""
    values = (number if x.dtype.is_floating_point else number % 2 for x in arguments)
    fed = {x.name: x.zeros().numpy() + value for x, value in zip(arguments, values, strict=True)}
    return run(module, arguments, fed)
