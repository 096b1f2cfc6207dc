"""Walks a subgraph's operators, and gives each tensor its value."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnetgen import limits
from nnetgen.errors import FIX_THE_INPUT, LayerError, NnetgenError, Problem
from nnetgen.ir import Builder, Node, ops
from nnetgen.nn.quantized.activations import NoIntegerForm
from nnetgen.readers.common import frameworks
from nnetgen.readers.common.lengths import Value
from nnetgen.readers.common.loops import Turn, Values
from nnetgen.readers.tflite import complex_tensors, folding, loops, operators, variables
from nnetgen.readers.tflite.call import IN_INTEGERS, VISITORS, Call, Context, dequantized
from nnetgen.readers.tflite.dilation import with_dilated_convolutions
from nnetgen.readers.tflite.flatbuffer import Operator, Subgraph, Tensor

__all__ = ["UNSUPPORTED", "Reading", "needed", "operators"]

UNSUPPORTED = "nnetgen does not support this operator"
_CUT = "Cut around them with --inputs and --outputs."
_NESTED = ("IF", "WHILE")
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
        self._open = [graphs[0]]  # the subgraphs that are being read, the innermost last
        self._turn: Turn | None = None

    def run(self, listed: Sequence[Operator], initializing: bool = False) -> None:
        if len(listed) > limits.LAYERS:
            raise NnetgenError(f"the model is past the limit of {limits.LAYERS:,} layers.")
        for operator in listed:
            names = (self._open[-1].layer_names.get(y, y.name) for y in operator.outputs)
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
        is_complex = complex_tensors.takes(operator)
        if kind not in VISITORS and kind not in (*variables.OPERATORS, *_NESTED) and not is_complex:
            raise LayerError(UNSUPPORTED)
        values = [self.value(tensor) if tensor else None for tensor in operator.inputs]
        given = {x: value for x, value in zip(operator.inputs, values, strict=True) if x}
        if any(value is None and x.type_name != "resource" for x, value in given.items()):
            return ()
        if self._turn:
            values = list(map(self._turn.at_trial_length, values))
        computed = [x for x, value in given.items() if isinstance(value, Node)]
        is_quantized = any(x.is_quantized for x in computed or operator.outputs)
        call = Call(Builder(layer), operator, values, self.context, is_quantized)
        call = loops.one_step(call, self._turn) if self._turn else call
        if kind in variables.OPERATORS:
            results: Sequence[Value | None] = [self._variables.visit(call, initializing)]
        elif kind in _NESTED:
            results = self._nested(call)
        else:
            results = complex_tensors.visit(call) if is_complex else self._computed(call)
        results = [
            _as_declared(call.build, y, x) for y, x in zip(results, operator.outputs, strict=False)
        ]
        if results and isinstance(results[0], Node):
            self.layers[layer], self.layer_kinds[layer] = results[0], kind
        return results

    def _nested(self, call: Call) -> Values:
        layers, known, is_loop = dict(self.layers), len(self.problems), call.kind == "WHILE"

        def read(
            graph: Subgraph, given: Values, wanted: Sequence[Tensor], turn: Turn | None
        ) -> Values:
            if graph in self._open or len(self._open) > limits.NESTING:
                raise LayerError(f"it calls itself, or is nested past {limits.NESTING} levels")
            del self.problems[known:]  # Only the last reading counts.
            self._variables.pass_on(call.operator.inputs[not is_loop :], graph.inputs)
            outer = self.values, self._turn, self._open
            self.values = dict(zip(graph.inputs, given, strict=True))
            self._turn, self._open = turn or self._turn, [*self._open, graph]
            try:
                listed = needed(graph.operators, wanted, ()) if is_loop else graph.operators
                self.run(with_dilated_convolutions(listed, wanted))
                return [self.value(tensor) for tensor in wanted]
            finally:
                (self.values, self._turn, self._open), self.layers = outer, dict(layers)

        if is_loop:
            return loops.loop(call, self._graphs, read)
        if not call.is_constant(0):
            raise LayerError("its condition is known only at run time", FIX_THE_INPUT)
        branch = self._graphs[call.option(f"{'Then' if call.constant(0) else 'Else'}SubgraphIndex")]
        return read(branch, call.values[1:], branch.outputs, None)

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
    if not isinstance(y, Node) or tensor.type_name == "variant":
        return y
    if y.dtype is not tensor.dtype:
        y = build.convert(y, tensor.dtype, lossless=True)
    return build.reinterpret(y, tensor.quant)
