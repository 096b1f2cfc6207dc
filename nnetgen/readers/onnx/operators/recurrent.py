"""GRU, LSTM and RNN, in both layouts and all directions."""

from collections.abc import Iterator

import numpy as np
import onnx

from nnetgen.errors import LayerError
from nnetgen.ir import IDENTITY, Activation, Array, Node, ops
from nnetgen.ir.shapes import fixed
from nnetgen.nn.indexing import counting
from nnetgen.nn.recurrent import Recurrent, fold_biases, reverse_steps, run_cells, zero_masked_steps
from nnetgen.readers.onnx.call import NodeCall, visits
from nnetgen.readers.onnx.operators.elementwise import ACTIVATIONS

_USUAL = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_FUNCTIONS = {
    name.lower(): (name, *ACTIVATIONS[name])
    for name in (
        "Elu HardSigmoid LeakyRelu Relu Sigmoid Softplus Softsign Tanh ThresholdedRelu"
    ).split()
} | {
    "affine": ("", "affine", ("alpha", "beta")),
    "scaledtanh": ("", "scaled_tanh", ("alpha", "beta")),
}
# ONNX has an LSTM's gates in the order i, o, f, c, and its peepholes as i, o, f.
_LSTM_ORDER = [0, 2, 3, 1]
_PEEPHOLE_ORDER = [0, 2, 1]
_WEIGHTS, _RECURRENT_WEIGHTS, _BIAS, _LENGTHS, _INITIAL, _PEEPHOLES = 1, 2, 3, 4, 5, 7


def _activations(call: NodeCall, directions: int) -> Iterator[Activation]:
    usual = _USUAL[call.proto.op_type] * directions
    names = call.attribute("activations", usual)[: len(usual)]
    if len(names) != len(usual) or not all(name.lower() in _FUNCTIONS for name in names):
        call.refuse("activations")
    given = {key: iter(call.attribute(f"activation_{key}", [])) for key in ("alpha", "beta")}

    def parameter(operator: str, key: str) -> float:
        if (value := next(given[key], None)) is not None:
            return float(value)
        if not operator:
            raise LayerError(f"its activation_{key} is too short")
        return float(onnx.defs.get_schema(operator).attributes[key].default_value.f)

    for operator, function, keys in (_FUNCTIONS[name.lower()] for name in names):
        values = (parameter(operator, key) if isinstance(key, str) else key for key in keys)
        yield Activation(function, tuple(values))


def _layer(call: NodeCall, direction: int, functions: Iterator[Activation]) -> Recurrent:
    kind, units = call.proto.op_type, call.weights(_RECURRENT_WEIGHTS).shape[-1]
    if call.attribute("hidden_size", units) != units:
        raise LayerError(f"its hidden_size contradicts its weights, which have {units} units")
    cell: ops.Cell = "lstm" if kind == "LSTM" else "rnn"
    if kind == "GRU":
        cell = "gru_reset_after" if call.attribute("linear_before_reset") else "gru"

    def columns(rows: Array) -> Array:
        gates = rows.reshape(ops.GATES[cell], units, *rows.shape[1:])
        return (gates[_LSTM_ORDER] if cell == "lstm" else gates).reshape(rows.shape).T

    kernels = [columns(call.weights(i)[direction]) for i in (_WEIGHTS, _RECURRENT_WEIGHTS)]
    bias = recurrent_bias = peepholes = None
    if call.has(_BIAS):
        halves = np.split(call.weights(_BIAS)[direction], 2)
        bias, recurrent_bias = fold_biases(cell, *map(columns, halves))
    gate = IDENTITY if cell == "rnn" else next(functions)
    activation = next(functions)
    closing = next(functions) if cell == "lstm" else activation
    if call.has(_PEEPHOLES) and (call.weights(_PEEPHOLES).any() or not call.released_form):
        peepholes = call.weights(_PEEPHOLES)[direction].reshape(3, units)[_PEEPHOLE_ORDER]
    extras = ops.CellExtras(
        call.attribute("clip"),
        peepholes,
        bool(call.attribute("input_forget")),
        None if closing == activation else closing,
    )
    return Recurrent(cell, kernels[0], kernels[1], bias, recurrent_bias, activation, gate, extras)


def _mask(call: NodeCall, x: Node) -> Node | None:
    """Which steps of (batch, steps, features) are within sequence_lens, unless all are."""
    if not call.has(_LENGTHS):
        return None
    steps = call.timeline.shape(x)[1]
    if not isinstance(call.value(_LENGTHS), Node) and set(call.sizes(_LENGTHS)) == {steps}:
        return None
    positions = counting(call.build, range(fixed(x.shape[1], "has sequence_lens for")))
    return call.build.binary("less", positions, call.build.expand_dims(call.tensor(_LENGTHS), -1))


def _initial(
    call: NodeCall, layer: Recurrent, x: Node, direction: int, batch_axis: int
) -> list[Node]:
    build, indices = call.build, range(_INITIAL, _INITIAL + layer.state_count)
    given = [
        i
        for i in indices
        if call.has(i) and not (call.is_constant(i) and not call.weights(i).any())
    ]
    if not given:
        return []
    is_partial = len(given) < len(indices)
    zeros = build.broadcast_to(build.constant(0.0), (x.shape[0] if is_partial else 1, layer.units))
    return [
        build.index(build.move_axis(call.tensor(i), batch_axis, 1), [direction])
        if i in given
        else zeros
        for i in indices
    ]


@visits(*_USUAL)
def recurrent(call: NodeCall) -> list[Node]:
    build, batch_axis = call.build, 0 if call.choice("layout", 0, 1) else 1
    stated = call.choice("direction", "forward", "reverse", "bidirectional")
    orders = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[stated]
    if len(call.weights(_WEIGHTS)) != len(orders):
        raise LayerError(f"its weights are not those of a {stated} layer")
    x, functions = build.move_axis(call.x, batch_axis, 0), _activations(call, len(orders))
    mask, results = _mask(call, x), []
    for direction, backwards in enumerate(orders):
        layer = _layer(call, direction, functions)
        initial = _initial(call, layer, x, direction, batch_axis)
        result, _ = run_cells(build, [layer], x, initial, mask, backwards)
        sequence = reverse_steps(build, result.sequence) if backwards else result.sequence
        sequence = zero_masked_steps(build, sequence, mask) if mask else sequence
        results.append([sequence, *result.states])
    # Each becomes (batch, ..., directions, units), and the batch then moves to its place.
    joined = [
        build.concat([build.expand_dims(y, -2) for y in parts], -2)
        for parts in zip(*results, strict=True)
    ]
    return [build.move_axis(y, 0, -2) if batch_axis else y for y in joined]
