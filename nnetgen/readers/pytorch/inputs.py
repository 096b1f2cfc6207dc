"""The arguments of a module's forward method: their names, shapes and types."""

import inspect
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from nnetgen import limits
from nnetgen.errors import NnetgenError, unknown_name
from nnetgen.ir import Shape
from nnetgen.ir.shapes import describe, step_size
from nnetgen.options import ReadOptions
from nnetgen.readers.common import frameworks, ports, scripts
from nnetgen.readers.pytorch.own_state import undoing_changes
from nnetgen.readers.pytorch.programs import Program
from nnetgen.readers.pytorch.restoring import Restored

# The exporters run the module on the first of these numbers of steps that it takes. It may need
# many for its windows, and a multiple of its hop, or that plus the rest of a window.
_STEPS = (48, 768, 24_576, 7_680, 9_600, 44_100, *range(49, 2_049))
_MOST_GUESSES = 16


@dataclass(frozen=True)
class Argument:
    name: str
    parameter: str
    shape: Shape
    dtype: torch.dtype
    steps: int
    more_steps: int  # another length that the module takes

    def zeros(self, longer: bool = False) -> torch.Tensor:
        steps = self.more_steps if longer else self.steps
        return torch.zeros([n or steps for n in self.shape], dtype=self.dtype)


def as_call(arguments: Sequence[Argument], value: Callable[[Argument], Any]) -> tuple[Any, ...]:
    """A value for each argument, grouped as the forward method takes them."""
    groups = [list(group) for _, group in itertools.groupby(arguments, lambda x: x.parameter)]
    return tuple(
        value(group[0]) if group[0].name == group[0].parameter else tuple(map(value, group))
        for group in groups
    )


def find_inputs(restored: Restored, options: ReadOptions) -> list[Argument]:
    """Nothing declares which arguments are indices, so the module is tried out."""
    declared, failure = _declared(restored.module, options), None
    shapes = {name: shape for name, (_, shape) in declared.items()}
    has_table = any(isinstance(x, torch.nn.Embedding) for x in restored.module.modules())
    is_program = isinstance(restored.module, Program)
    types = (torch.float32, torch.int64) if has_table or is_program else (torch.float32,)
    known = {name: [dtype] for name, (_, dtype) in _stated(restored.module).items()}
    choices = itertools.product(*(known.get(name, types) for name in shapes))
    guesses = list(itertools.islice(choices, _MOST_GUESSES))
    streams = any(None in shape for shape in shapes.values())
    largest = max(map(step_size, shapes.values()))

    def arguments(dtypes: Sequence[torch.dtype], *steps: int) -> list[Argument]:
        return [Argument(x, *declared[x], t, *steps) for x, t in zip(declared, dtypes, strict=True)]

    def runs(steps: int, dtypes: Sequence[torch.dtype]) -> bool:
        nonlocal failure
        if steps * largest > limits.WEIGHTS:
            return False
        try:
            with torch.no_grad(), undoing_changes(restored.module):
                restored.module(*as_call(arguments(dtypes, steps, steps), Argument.zeros))
        except Exception as error:  # The module is the user's code.
            failure = failure or scripts.describe_failure(error, restored.script)
            return False
        return True

    with frameworks.quiet():
        for steps, dtypes in itertools.product(_STEPS if streams else [1], guesses):
            if runs(steps, dtypes):
                others = (2 * steps, *range(steps + 1, steps + 2_049)) if streams else ()
                return arguments(dtypes, steps, next((n for n in others if runs(n, dtypes)), steps))
    listed = ", ".join(f"{name} {describe(shape)}" for name, shape in shapes.items())
    cause = failure or f"that is past the limit of {limits.WEIGHTS:,} values"
    raise NnetgenError(f"--input-shape: the module does not run on {listed}: {cause}")


def _stated(module: torch.nn.Module) -> Mapping[str, Any]:
    return module.declared if isinstance(module, Program) else {}


def _declared(module: torch.nn.Module, options: ReadOptions) -> dict[str, tuple[str, Shape]]:
    """For each input, its parameter and its shape. state_0 and state_1 are the tuple `state`."""
    named = [name for name in (*options.input_shapes, *options.constants) if name]
    owners = _owners(module, named)
    ports.check_input_names(list(owners), options)
    found = {}
    for position, (name, owner) in enumerate(owners.items()):
        is_scalar = name in options.constants and name not in options.input_shapes
        lengths = _stated(module).get(name, [() if is_scalar else None])[0]
        item = ports.Declared(name, ports.with_batch_of_one(name, position, lengths, options))
        found[name] = owner, ports.shape_asked_for(item, position, options)
    return found


def _owners(module: torch.nn.Module, named: Sequence[str]) -> dict[str, str]:
    """The parameters are taken up to the last that has no default, or that the user names."""
    parameters = {
        name: parameter.default is parameter.empty
        for name, parameter in inspect.signature(module.forward).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    } or dict.fromkeys(named or ["input"], True)
    members: dict[str, list[str]] = {name: [] for name in parameters}
    for name in sorted(set(named), key=lambda name: (len(name), name)):
        owner = name if name in members else re.sub(r"_\d+$", "", name)
        if owner not in members:
            raise unknown_name("--input-shape", name, members, "input")
        members[owner].append(name)
    wanted = [index for index, name in enumerate(members) if parameters[name] or members[name]]
    taken = list(members)[: max(wanted, default=0) + 1]
    return {name: owner for owner in taken for name in members[owner] or [owner]}
