"""A .pt2 file's graph as a module."""

from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from nnetgen.readers.pytorch.aten import call_operator
from nnetgen.readers.pytorch.programs import Program, parameter

_CHECKS = ("_assert", "sym_constrain_range")


class ExportedModule(Program):
    def __init__(self, program: Any) -> None:
        signature, stored = program.graph_signature, {**program.constants, **program.state_dict}
        examples = {x.name: x.meta.get("val") for x in program.graph.nodes if x.op == "placeholder"}
        given = [x.arg.name for x in signature.input_specs if x.kind is InputKind.USER_INPUT]
        tensors = {name: examples[name] for name in given if torch.is_tensor(examples[name])}
        super().__init__([*map(parameter, tensors)])
        self.declared = {
            name: ([n if isinstance(n, int) else "" for n in x.shape], x.dtype)
            for name, x in tensors.items()
        }
        self._signature = signature
        self.keep_apart(_graph=program.graph_module)
        for spec in (spec for spec in signature.input_specs if spec.target):
            self.attribute(spec.target, stored[spec.target])

    def run(self, *inputs: Any) -> Any:
        given = dict(zip(self.declared, inputs, strict=True))
        arguments = [
            getattr(self, self._names[spec.target])
            if spec.target
            else given.get(spec.arg.name, getattr(spec.arg, "value", None))
            for spec in self._signature.input_specs
        ]
        results = _Interpreter(self._graph).run(*arguments, enable_io_processing=False)
        outputs = []
        for spec, y in zip(self._signature.output_specs, results, strict=True):
            if spec.kind is OutputKind.BUFFER_MUTATION:
                setattr(self, self._names[spec.target], y)
            elif spec.kind is OutputKind.USER_OUTPUT:
                outputs.append(y)
        return tuple(outputs)


class _Interpreter(torch.fx.Interpreter):  # type: ignore[misc]
    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if (schema := getattr(target, "_schema", None)) is None:
            return target(*args, **kwargs)
        name = schema.name.partition("::")[2]
        return None if name.startswith(_CHECKS) else call_operator(schema, args, kwargs)
