"""What the modules that are made of TorchScript and of exported programs share."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only


class Program(torch.nn.Module):  # type: ignore[misc]
    """Runs a stored graph one operator at a time, so that it exports as any other module does."""

    def __init__(self, parameters: Sequence[inspect.Parameter]) -> None:
        super().__init__()
        self.training = False
        # The shape and the type of each input, if the file gives them. A free length is "".
        self.declared: Mapping[str, tuple[Sequence[int | str], torch.dtype]] = {}
        self._names: dict[str, str] = {}
        signature = inspect.Signature(parameters)

        def forward(*inputs: Any) -> Any:
            (bound := signature.bind(*inputs)).apply_defaults()
            return self.run(*bound.args)

        vars(forward)["__signature__"] = signature
        self.forward = forward

    def run(self, *inputs: Any) -> Any:
        raise NotImplementedError

    def keep_apart(self, **modules: Any) -> None:
        """As plain attributes. As children, they would be exported too."""
        self.__dict__.update(modules)

    def attribute(self, path: str, value: Any) -> str:
        """Our name for one of the file's tensors, or lists of them. The first use keeps a copy."""
        if path not in self._names:
            name = re.sub(r"\W", "_", path).lstrip("_")
            while hasattr(self, name):
                name += "_"
            self._names[path] = name
            value = tree_map_only(torch.Tensor, lambda x: x.detach().clone(), value)
            if isinstance(value, torch.Tensor):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)
        return self._names[path]


def parameter(name: str, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)
