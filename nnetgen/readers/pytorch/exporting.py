"""Runs PyTorch's exporters.

The one that traces is quick, and keeps every recurrent layer whole. But it records only one run,
so it is believed only if nothing shows that another run could differ. torch.export's decides the
rest: it refuses a module that branches on its values.
"""

import io
import itertools
import traceback
import warnings
from collections.abc import Sequence
from inspect import isfunction
from pathlib import Path
from typing import Any

import onnx
import torch

from nnetgen import limits
from nnetgen.errors import FIX_THE_LENGTH, ModelError, Problem
from nnetgen.readers.common import frameworks
from nnetgen.readers.onnx.own_functions import DOMAIN
from nnetgen.readers.pytorch.inputs import Argument, as_call
from nnetgen.readers.pytorch.restoring import Restored

_TRACED_OPSET = 18
_LONGEST_TRIED, _LONGEST_MULTIPLE = 1 << 20, 1 << 15
_ADDING, _TINY = {"Add": "add", "Sub": "subtract"}, 1e-6
Proof = tuple[onnx.ModelProto, list[int]]


def trace(
    module: torch.nn.Module, inputs: Sequence[Argument], outputs: list[str]
) -> onnx.ModelProto | None:
    """None if there is any doubt."""
    streams, names = any(None in item.shape for item in inputs), _names(inputs, outputs)
    with frameworks.quiet(), torch.no_grad():
        traces = [_trace(module, inputs, longer, names) for longer in (False, True)[: 1 + streams]]
    first, last = traces[0], traces[-1]
    return first if first and last and first.graph.node == last.graph.node else None


def prove(
    restored: Restored, inputs: Sequence[Argument], outputs: list[str], released_form: bool = False
) -> Proof:
    """The graph, and some lengths at which the module may take another branch."""
    frameworks.require("onnxscript", "torch", "Exporting this module")
    try:
        # With gradients, PyTorch forbids a change through a chunk. Release 0.1.0 left them on.
        with frameworks.quiet(), torch.set_grad_enabled(released_form):
            return _prove(restored.module, inputs, _names(inputs, outputs), released_form)
    except Exception as error:  # The exporter raises every kind.
        origin = error.__cause__ or error
        reason = frameworks.summary(origin).partition(" While executing")[0]
        cause = f"PyTorch cannot export it{_place(origin, restored.module)}: {reason}"
        way_out = FIX_THE_LENGTH if any(None in item.shape for item in inputs) else ""
        problem = Problem(type(restored.module).__name__, "", cause, way_out)
        raise ModelError(str(restored.script), [problem]) from None


def _place(error: BaseException, module: torch.nn.Module) -> str:
    """The innermost line of the user's own `forward` methods that the error passed."""
    methods = (type(part).forward for part in module.modules())
    own = {x.__code__ for x in methods if isfunction(x) and not x.__module__.startswith("torch.")}
    places = [
        f" at {Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code in own
    ]
    return "".join(places[-1:])


def _names(inputs: Sequence[Argument], outputs: list[str]) -> dict[str, Any]:
    return {"input_names": [item.name for item in inputs], "output_names": outputs}


def _trace(
    module: torch.nn.Module, inputs: Sequence[Argument], longer: bool, names: dict[str, Any]
) -> onnx.ModelProto | None:
    file, zeros = io.BytesIO(), as_call(inputs, lambda item: item.zeros(longer))
    free = {item.name: {item.shape.index(None): "time"} for item in inputs if None in item.shape}
    settings: dict[str, Any] = {"opset_version": _TRACED_OPSET, "dynamic_axes": free, **names}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", torch.jit.TracerWarning)
        warnings.filterwarnings("ignore", module=r"torch\.(?!jit)")
        try:
            torch.onnx.export(module, zeros, file, dynamo=False, **settings)
        except Exception:  # The other exporter gives its own reason, if it fails too.
            return None
    doubts = any(issubclass(item.category, torch.jit.TracerWarning) for item in caught)
    model = onnx.load_model_from_string(file.getvalue())
    # It leaves out inputs that nothing reads.
    return None if doubts or len(model.graph.input) != len(inputs) else model


def _prove(
    module: torch.nn.Module, inputs: Sequence[Argument], names: dict[str, Any], released_form: bool
) -> Proof:
    def free(item: Argument) -> dict[int, Any]:
        return {axis: torch.export.Dim.DYNAMIC for axis, n in enumerate(item.shape) if n is None}

    shapes = as_call(inputs, free) if any(map(free, inputs)) else None
    zeros = as_call(inputs, Argument.zeros)
    program = torch.onnx.export(
        module, zeros, dynamo=True, dynamic_shapes=shapes, optimize=released_form, **names
    )
    if not released_form:
        _keep_tiny_addends(program.model)
        program.optimize()
    # It narrows the lengths to those that take the branches that it took.
    for bounds in program.exported_program.range_constraints.values():
        if float(bounds.upper) < limits.TENSOR_ELEMENTS:
            raise ValueError(f"its graph holds only up to {bounds.upper} steps")
    return program.model_proto, _lengths_past_guards(program.exported_program)


def _keep_tiny_addends(model: Any) -> None:
    """The exporter's optimiser takes x + 1e-8 for x + 0, and so drops many an epsilon."""
    from onnxscript import ir, optimizer

    optimizer.inline(model)
    optimizer.fold_constants(model)
    for node in (node for node in model.graph if node.op_type in _ADDING):
        constants = filter(None, map(ir.convenience.get_const_tensor, node.inputs))
        if any(x.size == 1 and 0 < abs(x.numpy().item()) < _TINY for x in constants):
            node.domain, node.op_type = DOMAIN, _ADDING[node.op_type]
            model.opset_imports[DOMAIN] = 1


def _guards(shapes: Any) -> list[Any]:
    """One that it cannot solve for the length becomes an assertion, which ONNX then drops."""
    deferred = itertools.chain.from_iterable(shapes.deferred_runtime_asserts.values())
    return [guard.expr for guard in (*shapes.guards, *deferred)]


def _lengths_past_guards(program: Any) -> list[int]:
    """For each thing that the export assumed of the length, the first lengths that break it."""
    given = [x.meta.get("val") for x in program.graph.nodes if x.op == "placeholder"]
    free = [n for x in given for n in getattr(x, "shape", ()) if isinstance(n, torch.SymInt)]
    found = {int(bounds.lower) - 1 for bounds in program.range_constraints.values()}
    for guard in _guards(free[0].node.shape_env) if free else ():
        numbers = [abs(int(x)) for x in guard.atoms() if x.is_Integer]
        near = sorted({*range(1, 33), *(n + step for n in numbers for step in (-1, 0, 1))})
        # A guard on a remainder breaks again and again, also where the module's windows fit.
        far = sorted(n * k + step for n in numbers for k in (16, 32) for step in (-1, 0, 1))
        for lengths, count in ((near, 2), ([n for n in far if 32 < n < _LONGEST_MULTIPLE], 1)):
            symbols = guard.free_symbols
            breaking = (n for n in lengths if not guard.subs(dict.fromkeys(symbols, n or 1)))
            found.update(itertools.islice(breaking, count))
    return sorted(n for n in found if 0 < n < _LONGEST_TRIED)
