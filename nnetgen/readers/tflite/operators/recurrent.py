"""Operators whose state lies in variable tensors, and so lasts from one call to the next."""

import numpy as np

from nnetgen.errors import LayerError, NeedsLength
from nnetgen.ir import Array, DType, Node
from nnetgen.nn.quantized import recurrent
from nnetgen.nn.quantized.arithmetic import Output
from nnetgen.readers.tflite.call import Call, visits
from nnetgen.readers.tflite.operators import float_cells

# Where an LSTM's inputs start. Each group has the four gates.
_KERNELS, _RECURRENT_KERNELS, _BIASES, _HIDDEN, _CELL = 1, 5, 12, 18, 19
_PEEPHOLES_PROJECTION_AND_NORMS = (9, 10, 11, 16, 17, 20, 21, 22, 23)


def _gates(call: Call, first: int) -> tuple[Array, Array]:
    """Their weights side by side, and each column's scale."""
    gates = range(first, first + 4)
    scales = (np.broadcast_to(call.tensor(n).scales, call.tensor(n).shape[:1]) for n in gates)
    return np.concatenate([call.weights(n) for n in gates]).T, np.concatenate(list(scales))


@visits("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(call: Call) -> Node:
    if not call.is_quantized:
        return float_cells.lstm(call)
    build, hidden, cell = call.build, call.tensor(_HIDDEN), call.tensor(_CELL)
    is_plain = call.has(_KERNELS) and not any(map(call.has, _PEEPHOLES_PROJECTION_AND_NORMS))
    if not (is_plain and call.activation == "TANH" and hidden.quant and cell.quant):
        raise LayerError(
            "it needs four gates and tanh, with no peepholes, projection or normalisation"
        )
    biases = np.concatenate([call.constant(n) for n in range(_BIASES, _BIASES + 4)])
    layer = recurrent.LSTM(
        *_gates(call, _KERNELS),
        *_gates(call, _RECURRENT_KERNELS),
        bias=biases.astype(np.int64),
        hidden=Output(hidden.dtype, hidden.quant),
        cell_step=cell.quant.step,
        cell_clip=call.option("CellClip"),
    )
    order = (1, 0, 2) if call.option("TimeMajor") else (0, 1, 2)
    x = build.transpose(call.x, order)
    shape = x.shape[0] or 1, len(biases) // 2
    state = build.constant(np.zeros(shape, np.int16)) if x.timed else build.state(shape, DType.I16)
    sequence, last = layer.lower(build, x, state)
    call.context.updates.update({} if x.timed else {state: last})
    return build.transpose(sequence, order)


@visits("SVDF")
def svdf(call: Call) -> Node:
    if not call.is_quantized:
        return float_cells.svdf(call)
    x, memory, (filters, length) = call.x, call.tensor(4), call.tensor(2).shape
    if x.timed:
        raise NeedsLength("it takes one step at a time")
    state = call.build.state((x.shape[0], length, filters), memory.dtype, memory.quant)
    bias = call.bias(3) if call.has(3) else np.zeros(filters // call.option("Rank"), np.int64)
    assert bias is not None
    # TFLite Micro leaves the activation out, since the converter makes the output's range do it.
    y, call.context.updates[state] = recurrent.svdf(
        call.build, x, call.node(1), call.node(2), bias, state, call.output()
    )
    return y
