"""Kernels that are generated, so that layers of one shape share their code."""

from collections.abc import Sequence

from nnetgen.plan.kernels import C_TYPES, Kernel, Parameter
from nnetgen.plan.names import Names
from nnetgen.plan.program import (
    Argument,
    Count,
    Pointer,
    Stage,
    Statement,
    Struct,
    Variable,
)


class Parameters:
    """Stand in for all that differs from one call of a subroutine to another."""

    def __init__(self) -> None:
        self.names = Names(frozenset())
        self.arguments: dict[Variable, Argument] = {}

    def array(self, name: str, pointer: Pointer, is_written: bool = False) -> Pointer:
        declaration = f"{'' if is_written else 'const '}{C_TYPES[pointer.dtype]} *"
        variable = Variable(self.names.claim(name), declaration, pointer.dtype)
        self.arguments[variable] = pointer
        return Pointer(variable)

    def number(self, name: str, value: Argument) -> Count:
        variable = Variable(self.names.claim(name))
        self.arguments[variable] = value
        return Count(1, variable)

    def struct(self, struct: Struct) -> Struct:
        """The same descriptor, with parameters for its arrays."""
        fields = {
            name: self.array(name, value) if isinstance(value, Pointer) else value
            for name, value in struct.fields.items()
        }
        return Struct(struct.ctype, self.names.claim(struct.name), fields)


class Subroutines:
    def __init__(self) -> None:
        self._by_text: dict[str, tuple[Kernel, Stage]] = {}

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(stage for _, stage in self._by_text.values())

    def find(
        self, layer: str, body: Sequence[Statement], parameters: Parameters
    ) -> tuple[Kernel, list[Argument]]:
        """The kernel that runs `body`, which is new unless there is one like it, and its
        arguments."""
        stage = Stage(layer, list(body), name=f"nnet_fused_{len(self._by_text) + 1}")
        declared = tuple(Parameter(x.declaration.strip(), x.name) for x in stage.parameters)
        new = Kernel(stage.name, "nnet.c", "void", declared, ()), stage
        kernel, _ = self._by_text.setdefault(repr(body), new)
        return kernel, [parameters.arguments[variable] for variable in stage.parameters]
