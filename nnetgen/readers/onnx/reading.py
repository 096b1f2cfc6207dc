"""Runs the visitors over a graph's nodes, and collects every problem on the way."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nnetgen import limits
from nnetgen.errors import FIX_THE_INPUT, LayerError, NnetgenError, Problem
from nnetgen.ir import Builder, DType, Node
from nnetgen.nn.complex_numbers import Complex
from nnetgen.readers.common import complex_values, frameworks
from nnetgen.readers.common.lengths import Sizes, Timeline, Value, uses_length
from nnetgen.readers.common.loops import Turn, Values
from nnetgen.readers.onnx import classical, folding, loops, operators, own_functions, sequences
from nnetgen.readers.onnx.call import NodeCall
from nnetgen.readers.onnx.structure import layer_name, names_read, needed
from nnetgen.readers.onnx.values import dtype_of, usable_type

CUT = "Cut around them with --inputs and --outputs."
_LOOPS = {"Loop": loops.loop, "Scan": loops.scan}

# None stands for a value that a problem, already reported, is in the way of.
Scope = ChainMap[str, Value | None]


_PART_BY_PART = (
    "Concat Expand Gather Identity Pad ReduceMean ReduceSum Reshape Slice Split "
    "Squeeze Tile Transpose Unsqueeze Where"
).split()


def _is_complex(proto: onnx.NodeProto, inputs: Sequence[object]) -> bool:
    types = onnx.TensorProto.COMPLEX64, onnx.TensorProto.COMPLEX128
    casts = proto.op_type == "Cast" and any(
        x.name == "to" and x.i in types for x in proto.attribute
    )
    return casts or any(map(complex_values.is_complex, inputs))


class Reading:
    def __init__(self, path: str, opset: int, released_form: bool) -> None:
        self.problems: list[Problem] = []
        self.layers: dict[str, Node] = {}
        self.layer_kinds: dict[str, str] = {}
        self.float_types: set[str] = set()
        self._path = path
        self._opset = opset
        self._released_form = released_form
        self.timeline = Timeline()
        self._turn: Turn | None = None  # of the loop whose body is being read
        self._constant_values = 0
        self._checking = onnx.checker.C.CheckerContext()
        self._checking.ir_version = onnx.IR_VERSION
        self._checking.opset_imports = {"": opset}

    def run(
        self, graph: onnx.GraphProto, outputs: Sequence[str], scope: Scope
    ) -> list[Value | None]:
        """`scope` holds the graph's inputs, and what the graphs around it have computed."""
        supplied = set(scope.maps[0])
        nodes = needed(graph, outputs, supplied)
        read = {*outputs, *(name for node in nodes for name in names_read(node))} - supplied
        for stored in graph.initializer:
            if stored.name in read:
                scope[stored.name] = self._initializer(stored)
        for proto in nodes:
            results: Sequence[Value | None] = [None] * len(proto.output)
            try:
                results = self._node(proto, scope, read) or results
            except LayerError as error:
                self._report(layer_name(proto), proto.op_type, error)
            scope.update({n: x for n, x in zip(proto.output, results, strict=False) if n in read})
        return [self._look_up(scope, name) for name in outputs]

    def dtype(self, element: int) -> DType:
        """The type in which nnetgen computes values of one of ONNX's."""
        dtype = usable_type(element)
        self.float_types.update([dtype.name] * (dtype.kind == "f"))
        return DType.of(dtype)

    def _report(self, layer: str, kind: str, error: LayerError) -> None:
        self.problems.append(Problem(str(layer), str(kind), error.cause, error.way_out or CUT))

    def _look_up(self, scope: Mapping[str, Value | None], name: str) -> Value | None:
        if name not in scope:
            raise LayerError(f"nothing that nnetgen can read gives the tensor {name!r}")
        return scope[name]

    def _initializer(self, stored: onnx.TensorProto) -> Value | None:
        try:
            with frameworks.blaming_the_layer():
                return self._counted(numpy_helper.to_array(stored))
        except LayerError as error:
            self._report(stored.name, "initializer", error)
            return None

    def _counted(self, value: Value) -> Value:
        """Views, such as a weight's transpose, cost nothing more."""
        if isinstance(value, np.ndarray) and value.flags.owndata:
            self._constant_values += value.size
        if self._constant_values > limits.TENSOR_ELEMENTS:
            raise NnetgenError(
                f"{self._path}: its constants are past the limit of "
                f"{limits.TENSOR_ELEMENTS:,} values."
            )
        return value

    def _node(
        self, proto: onnx.NodeProto, scope: Scope, read: set[str]
    ) -> Sequence[Value | None] | None:
        self._check(proto)
        inputs = [self._look_up(scope, name) if name else None for name in proto.input]
        if any(name and value is None for name, value in zip(proto.input, inputs, strict=True)):
            return None
        if self._turn:
            inputs = list(map(self._turn.at_trial_length, inputs))
        if proto.domain == own_functions.DOMAIN:
            return [self._own_function(proto, inputs)]
        if proto.domain == classical.DOMAIN:
            return self._classical(proto, inputs)
        if any(isinstance(x, Node | Complex) for x in inputs) and _is_complex(proto, inputs):
            return self._complex(proto, inputs, scope, read)
        return self._standard(proto, inputs, scope, read)

    def _complex(
        self, proto: onnx.NodeProto, inputs: list[Any], scope: Scope, read: set[str]
    ) -> Sequence[Any]:
        """Only tf2onnx leaves complex tensors in a graph."""
        build, kind = Builder(layer_name(proto)), proto.op_type
        if kind == "Shape":
            return self._standard(proto, [inputs[0].real], scope, read)
        if kind in complex_values.FUNCTIONS:
            is_real = kind == "Cast" and not _is_complex(proto, [])
            return [complex_values.apply(build, "Real" if is_real else kind, inputs)]
        if kind not in _PART_BY_PART:
            raise LayerError("nnetgen does not support this operator on complex values")
        return complex_values.part_by_part(
            build, inputs, lambda parts: self._standard(proto, parts, scope, read)
        )

    def _standard(
        self, proto: onnx.NodeProto, inputs: Sequence[Value | None], scope: Scope, read: set[str]
    ) -> Sequence[Value | None]:
        settings = self.timeline, self._released_form
        call = NodeCall(layer_name(proto), proto, self._opset, inputs, *settings)
        if self._turn:
            with frameworks.blaming_the_layer(ValueError, IndexError):
                loops.one_step(call, self._turn)
        if proto.op_type == "If":
            return self._branch(call, scope)
        if proto.op_type in _LOOPS:
            return self._loop(call, scope)
        if proto.op_type in sequences.VISITORS:
            with frameworks.blaming_the_layer(ValueError, IndexError, ZeroDivisionError):
                result = sequences.VISITORS[proto.op_type](call)
            call.finish()
            return [result]
        if any(isinstance(x, sequences.TensorList) for x in inputs):
            if proto.op_type != "Identity":
                raise LayerError("it takes tensors, and is given a sequence")
            return inputs
        types = folding.inferred(call)
        if (folded := folding.fold(call, types)) is not None:
            return [self._counted(value) for value in folded]
        if proto.op_type in folding.ONLY_CONSTANT:
            if proto.op_type == "Range" and isinstance(limit := inputs[1], Sizes):
                (start,), (step,) = call.integers(0), call.integers(2)
                counts = self.timeline.counting(call.build, start, limit.values.item(), step)
                return [call.build.convert(counts, DType.of(limit.dtype), lossless=True)]
            if not any(isinstance(value, Node) for value in inputs):
                raise uses_length()
            raise LayerError("nnetgen supports this operator only on constants")
        return self._visit(call, types, read)

    def _own_function(self, proto: onnx.NodeProto, inputs: Sequence[Value | None]) -> Any:
        layer = layer_name(proto)
        if isinstance(result := own_functions.apply(layer, proto, inputs), Node):
            self.layers.setdefault(layer, result)
            self.layer_kinds[layer] = proto.op_type
        return result

    def _classical(self, proto: onnx.NodeProto, inputs: Sequence[Any]) -> list[Node]:
        build = Builder(layer_name(proto))
        with frameworks.blaming_the_layer():
            settings = {item.name: helper.get_attribute_value(item) for item in proto.attribute}
            made = classical.VISITORS[proto.op_type](build, settings, *map(build.constant, inputs))
        self.layers.setdefault(build.layer, made[0])
        self.layer_kinds[build.layer] = proto.op_type
        return made

    def _check(self, proto: onnx.NodeProto) -> None:
        """What can be told with no input at hand."""
        kind = proto.op_type
        if proto.domain == own_functions.DOMAIN and kind in own_functions.NAMES:
            return
        if kind in (*_LOOPS, *sequences.VISITORS, *classical.VISITORS) and self._released_form:
            raise LayerError("release 0.1.0 did not read it")
        if proto.domain == classical.DOMAIN:
            if kind in classical.VISITORS:
                return
            raise LayerError(
                "nnetgen converts scalers, linear models and neural networks, and not this",
                "For trees and support vector machines, use a tool such as emlearn or m2cgen.",
            )
        if proto.domain not in ("", "ai.onnx"):
            raise LayerError(f"nnetgen supports no operator of the domain {proto.domain}")
        if kind not in operators.VISITORS and kind not in {
            *folding.ONLY_CONSTANT,
            *operators.FOLDED,
            *_LOOPS,
            *sequences.VISITORS,
        }:
            raise LayerError("nnetgen does not support this operator")
        proto.domain = ""
        # The checker would not know what a subgraph takes from outside.
        if kind not in ("If", *_LOOPS):
            with frameworks.blaming_the_layer():
                onnx.checker.check_node(proto, self._checking)

    def _branch(self, call: NodeCall, scope: Scope) -> list[Value | None]:
        if isinstance(condition := call.value(0), Node):
            raise LayerError("its condition is known only at run time", FIX_THE_INPUT)
        branches = [call.attribute(name) for name in ("else_branch", "then_branch")]
        call.finish()
        if (
            isinstance(condition, Sizes)
            or condition.size != 1
            or not all(isinstance(branch, onnx.GraphProto) for branch in branches)
        ):
            raise LayerError("it needs one condition and two branches")
        if len(scope.maps) > limits.NESTING:
            raise LayerError(f"it is nested past the limit of {limits.NESTING} levels")
        branch = branches[bool(condition.item())]
        return self.run(branch, [output.name for output in branch.output], scope.new_child())

    def _loop(self, call: NodeCall, scope: Scope) -> Sequence[Value | None]:
        body, layers, known = call.attribute("body"), dict(self.layers), len(self.problems)
        if not isinstance(body, onnx.GraphProto) or len(scope.maps) > limits.NESTING:
            raise LayerError(f"it has no body, or is nested past {limits.NESTING} levels")

        def read(values: Values, wanted: Sequence[str], turn: Turn | None) -> Values:
            del self.problems[known:]  # Only the last reading counts.
            given = dict(zip((x.name for x in body.input), values, strict=True))
            outer, self._turn = self._turn, turn or self._turn
            try:
                return self.run(body, wanted, scope.new_child(given))
            finally:
                self._turn, self.layers = outer, dict(layers)

        with frameworks.blaming_the_layer(ValueError, IndexError, TypeError):
            results = _LOOPS[call.proto.op_type](call, body, read)
        call.finish()
        self.layer_kinds[call.build.layer] = call.proto.op_type
        return results

    def _visit(
        self, call: NodeCall, types: Mapping[str, onnx.TypeProto.Tensor], read: set[str]
    ) -> list[Value | None]:
        proto, layer = call.proto, call.build.layer
        for value in call.inputs:
            if value is not None:
                self.dtype(helper.np_dtype_to_tensor_dtype(dtype_of(value)))
        # Inference passes some contradictions, such as weights of the wrong size.
        with frameworks.blaming_the_layer(ValueError, IndexError, ZeroDivisionError):
            made = operators.VISITORS[proto.op_type](call)
        call.finish()
        nodes = dict(zip(proto.output, [made] if isinstance(made, Node) else made, strict=False))
        results: list[Value | None] = []
        for index, name in enumerate(proto.output):
            node = nodes.get(name)
            if name in read and node is None:
                raise LayerError(f"nnetgen cannot give its {call.schema.outputs[index].name}")
            # Inference leaves some types out, such as that of a Resize without sizes.
            element = name in types and types[name].elem_type
            if node and element:
                node = call.build.convert(node, self.dtype(element), lossless=True)
            results.append(node)
        if first := nodes.get(proto.output[0]):
            self.layers.setdefault(layer, first)
        self.layer_kinds[layer] = proto.op_type
        if len(self.layer_kinds) > limits.LAYERS:
            raise NnetgenError(f"{self._path} is past the limit of {limits.LAYERS:,} layers.")
        return results
