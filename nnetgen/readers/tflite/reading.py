"""Walks a subgraph's operators, and gives each tensor its value."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnetgen import limits
from nnetgen.errors import LayerError, NnetgenError, Problem
from nnetgen.ir import Builder, Node, ops
from nnetgen.nn.quantized.activations import NoIntegerForm
from nnetgen.readers.common import frameworks
from nnetgen.readers.common.lengths import Value
from nnetgen.readers.tflite import complex_tensors, folding, operators, variables
from nnetgen.readers.tflite.call import IN_INTEGERS, VISITORS, Call, Context, dequantized
from nnetgen.readers.tflite.flatbuffer import Operator, Subgraph, Tensor

__all__ = ["UNSUPPORTED", "Reading", "needed", "operators"]

UNSUPPORTED = "nnetgen does not support this operator"
_CUT = "Cut around them with --inputs and --outputs."
_LOOPS = "Export recurrent layers with unroll=True, or convert the Keras file itself."
_IN_FLOATS = (
    "The layer {} ({}) is computed in float32, so it may differ from TFLite Micro by a step, and "
    "needs floating-point routines."
)


def needed(
    listed: Sequence[Operator], outputs: Sequence[Tensor], given: Sequence[Tensor]
) -> list[Operator]:
    """In order. If one reads a variable, all that set variables count too."""

    def walk(always: Sequence[str]) -> list[Operator]:
        wanted, found, stops = set(outputs), [], set(given)
        for operator in reversed(listed):
            if operator.kind in always or any(
                y in wanted and y not in stops for y in operator.outputs
            ):
                found.append(operator)
                wanted.update(filter(None, operator.inputs))
        return found[::-1]

    found = walk(())
    has_state = any(operator.kind == "READ_VARIABLE" for operator in found)
    return walk(("ASSIGN_VARIABLE", "CALL_ONCE")) if has_state else found


class Reading:
    def __init__(self, graphs: Sequence[Subgraph]) -> None:
        self.context = Context()
        self.layers: dict[str, Node] = {}
        self.layer_kinds: dict[str, str] = {}
        self.problems: list[Problem] = []
        # None stands for what a refused operator would have given.
        self.values: dict[Tensor, Value | None] = {}
        self._graphs, self._variables = graphs, variables.Variables()

    def run(self, listed: Sequence[Operator], initializing: bool = False) -> None:
        if len(listed) > limits.LAYERS:
            raise NnetgenError(f"the model is past the limit of {limits.LAYERS:,} layers.")
        for operator in listed:
            names = (self._graphs[0].layer_names.get(y, y.name) for y in operator.outputs)
            layer = next(names, operator.kind.lower())
            results: Sequence[Value | None] = ()
            try:
                # A damaged file can contradict itself in any way.
                with frameworks.blaming_the_layer():
                    results = self._visit(layer, operator, initializing)
            except LayerError as error:
                self.problems.append(
                    Problem(layer, operator.kind, error.cause, error.way_out or _CUT)
                )
            for index, tensor in enumerate(operator.outputs):
                self.values.setdefault(tensor, results[index] if index < len(results) else None)

    def value(self, tensor: Tensor) -> Value | None:
        if tensor in self.values:
            return self.values[tensor]
        if tensor.is_variable:  # Its operator keeps the state.
            return np.zeros(0)
        if tensor.content is None:
            raise LayerError(f"nothing gives the tensor {tensor.name!r}")
        return self.values.setdefault(tensor, tensor.values)

    def _visit(self, layer: str, operator: Operator, initializing: bool) -> Sequence[Value | None]:
        kind = operator.kind
        if kind == "CALL_ONCE" and not initializing:
            self.run(self._graphs[operator.options.InitSubgraphIndex()].operators, True)
            return ()
        if kind == "WHILE":
            raise LayerError("nnetgen does not read loops", _LOOPS)
        is_complex = complex_tensors.takes(operator)
        if kind not in VISITORS and kind not in variables.OPERATORS and not is_complex:
            raise LayerError(UNSUPPORTED)
        values = [self.value(tensor) if tensor else None for tensor in operator.inputs]
        given = {x: value for x, value in zip(operator.inputs, values, strict=True) if x}
        if any(value is None and x.type_name != "resource" for x, value in given.items()):
            return ()
        computed = [x for x, value in given.items() if isinstance(value, Node)]
        is_quantized = any(x.is_quantized for x in computed or operator.outputs)
        call = Call(Builder(layer), operator, values, self.context, is_quantized)
        if kind in variables.OPERATORS:
            results: Sequence[Value | None] = [self._variables.visit(call, initializing)]
        else:
            results = complex_tensors.visit(call) if is_complex else self._computed(call)
        results = [
            _as_declared(call.build, y, x) for y, x in zip(results, operator.outputs, strict=False)
        ]
        if results and isinstance(results[0], Node):
            self.layers[layer], self.layer_kinds[layer] = results[0], kind
        return results

    def _computed(self, call: Call) -> list[Value]:
        if not call.is_quantized or call.kind in IN_INTEGERS:
            with suppress(NoIntegerForm):
                return folding.visited(call)
        return self._in_floats(call)

    def _in_floats(self, call: Call) -> list[Value]:
        def real(tensor: Tensor | None, x: Value | None) -> Value | None:
            if not tensor or not tensor.is_quantized:
                return x
            if isinstance(x, np.ndarray):
                return dequantized(tensor, x)
            return call.build.apply(ops.Dequantize(), x) if isinstance(x, Node) else x

        values = list(map(real, call.operator.inputs, call.values))
        (y,), out = folding.visited(replace(call, values=values, is_quantized=False)), call.output()
        assert isinstance(y, Node | np.ndarray)
        self.context.warnings.append(_IN_FLOATS.format(call.build.layer, call.kind))
        return [call.build.apply(ops.Quantize(out.dtype, out.quant), call.build.real(y))]


def _as_declared(build: Builder, y: Value | None, tensor: Tensor) -> Value | None:
    """Operators that move or compare integers leave their scale to the file."""
    if not isinstance(y, Node):
        return y
    if y.dtype is not tensor.dtype:
        y = build.convert(y, tensor.dtype, lossless=True)
    return build.reinterpret(y, tensor.quant)
