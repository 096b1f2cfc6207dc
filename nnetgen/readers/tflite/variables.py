"""Resource variables, in which a streaming model keeps its state from one call to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nnetgen.errors import LayerError
from nnetgen.ir import Array, Node, TensorType, ops
from nnetgen.readers.tflite.call import Call
from nnetgen.readers.tflite.flatbuffer import Tensor

OPERATORS = ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")
Key = tuple[bytes, bytes]


@dataclass
class Variables:
    initial: dict[Key, Array] = field(default_factory=dict)
    _handles: dict[Tensor, Key] = field(default_factory=dict)
    _states: dict[Key, Node] = field(default_factory=dict)
    _current: dict[Key, Node] = field(default_factory=dict)

    def visit(self, call: Call, initializing: bool) -> Node | None:
        """What a read gives."""
        if call.kind == "VAR_HANDLE":
            key = call.option("Container") or b"", call.option("SharedName") or b""
            self._handles[call.operator.outputs[0]] = key
            return None
        if (handle := call.operator.inputs[0]) not in self._handles:
            raise LayerError("its variable is not named by a VAR_HANDLE")
        key = self._handles[handle]
        if call.kind == "READ_VARIABLE":
            return self._read(call, key)
        if initializing:
            self.initial[key] = call.constant(1)
            return None
        value = self._current[key] = call.node(1)
        if state := self._states.get(key):
            if value.timed or value.dtype is not state.dtype:
                raise LayerError(f"it stores {value.type} in a variable of {state.type}")
            value = call.build.reinterpret(value, state.type.quant)
            call.context.updates[state] = call.build.reshape(value, state.shape)
        return None

    def pass_on(self, given: Sequence[Tensor | None], inputs: Sequence[Tensor]) -> None:
        """A subgraph has names of its own for the variables that it is given."""
        for outer, inner in zip(given, inputs, strict=True):
            if outer in self._handles:
                self._handles[inner] = self._handles[outer]

    def _read(self, call: Call, key: Key) -> Node:
        if key not in self._current:
            tensor, initial = call.operator.outputs[0], self.initial.get(key)
            shape = tensor.shape if initial is None else initial.shape
            # TFLite Micro starts a variable that nothing sets with bytes of 0.
            state = call.build.apply(
                ops.State(TensorType(tensor.dtype, shape, tensor.quant), initial)
            )
            self._states[key] = self._current[key] = call.context.updates[state] = state
        return self._current[key]
