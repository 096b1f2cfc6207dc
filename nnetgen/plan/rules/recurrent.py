"""Recurrent cells: a loop over steps, around matmuls and elementwise passes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from nnetgen.ir import IDENTITY, Activation, DType, Graph, Node, ops
from nnetgen.ir.phases import Phase
from nnetgen.options import CodeOptions
from nnetgen.plan import kernels
from nnetgen.plan.kernels import FUSED
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import View
from nnetgen.plan.program import Count, Pointer
from nnetgen.plan.rules.integer_cells import integer_step
from nnetgen.plan.rules.integer_matmul import IntegerMatmul
from nnetgen.plan.rules.matmul import matrix_of, multiply, multiply_again, work_for
from nnetgen.plan.weights.store import Matrix
from nnetgen.targets import has_many_registers

# Makes the calls of one step, given the state and the projected input.
Step = Callable[[Pointer, Pointer], None]
_SMALL_UNITS = 48  # NNET_SMALL_UNITS in the runtime
_FEW_INPUTS = 4
_ADD, _MULTIPLY = kernels.BINARY["add"], kernels.BINARY["multiply"]


def fused_projections(
    graph: Graph, phases: Mapping[Node, Phase], options: CodeOptions
) -> set[Node]:
    """Projections that their cell computes as it goes. Of a fixed length, they would often be the
    largest tensors of the model. In a stream, a few inputs are not worth a pass of their own."""
    projections = (
        (cell.operands[0], cell) for cell in graph.nodes if isinstance(cell.op, ops.Recurrent)
    )
    return {
        x
        for x, cell in projections
        if isinstance(x.op, ops.Linear)
        and x.op.activation == IDENTITY
        and len(x.operands) == 1
        and (not x.timed or _takes_raw_inputs(cell, options))
        and graph.uses[x] == 1
        and phases[x] == phases[cell]
    }


def _is_small_lstm(op: ops.Op, options: CodeOptions) -> bool:
    return (
        type(op) is ops.Recurrent
        and has_many_registers(options)
        and op.cell == "lstm"
        and not op.stored["recurrent"].block
        and op.stored["recurrent"].precision != "float16"  # Widening leaves no wait to fill.
        and op.units <= _SMALL_UNITS
        and not op.extras
        and {op.activation, op.gate} <= FUSED.keys()
    )


def _takes_raw_inputs(cell: Node, options: CodeOptions) -> bool:
    """Whether nnet_small_lstm can do the projection itself."""
    op = cell.operands[0].op
    if not (_is_small_lstm(cell.op, options) and isinstance(op, ops.Linear)):
        return False
    matrix = op.stored[""]
    is_plain = not (matrix.block or matrix.quantizes_inputs)
    return is_plain and len(matrix.values) <= _FEW_INPUTS and len(cell.operands) == 1


def recurrent(lowering: Lowering, node: Node, op: ops.Recurrent, views: list[View]) -> None:
    last_states = lowering.results[node]
    writes_sequence = lowering.graph.uses[node] > len(last_states)
    projected = lowering.with_rows(views[0])
    state = _start(lowering, node, op, views[1] if op.has_initial else None)
    if isinstance(op, ops.IntegerRecurrent):
        step = integer_step(lowering, node, op)
    elif _is_small_lstm(op, lowering.options):
        step = _small_lstm(lowering, node, op)
    else:
        step = _STEPS[op.cell](lowering, node, op)
    # Stand-ins keep the loops the same where there is no mask or no sequence to write.
    out = lowering.result(node) if writes_sequence else projected
    mask = views[-1] if op.has_mask else projected
    with (
        lowering.over([state, projected, out, mask], [0]) as (own, first_in, first_out, first_flag),
        _inputs(lowering, node, projected, first_in) as (time, x),
    ):
        with lowering.if_nonzero(_at(first_flag, mask, time) if op.has_mask else None):
            step(own, x)
            if (bound := op.extras.state_clip) and node.dtype.is_float:
                c = own + op.units
                _apply(lowering, Activation("clip", (-bound, bound)), c, c, op.units)
        if writes_sequence:
            lowering.copy(*(View.packed(x, (op.units,)) for x in (_at(first_out, out, time), own)))
    lowering.views.update(dict.fromkeys(last_states, state))


def _at(start: Pointer, view: View, time: tuple[Count, Count]) -> Pointer:
    return start + time[0] * view.strides[1] + time[1] * view.strides[1]


@contextmanager
def _inputs(
    lowering: Lowering, node: Node, source: View, start: Pointer
) -> Iterator[tuple[tuple[Count, Count], Pointer]]:
    """Loop over the steps. Gives the step's number, in two parts, and its projected input."""
    projection, steps = node.operands[0], lowering.length(source.shape[1])
    if projection not in lowering.fused or _takes_raw_inputs(node, lowering.options):
        with lowering.chunks(steps, 1) as (index, _):
            yield (Count(0), index), start + index * source.strides[1]
        return
    assert isinstance(projection.op, ops.Linear)
    width, pitch = projection.op.weights.shape[1], source.strides[1]
    with lowering.chunks(steps, lowering.block) as (first, rows):
        block = lowering.buffer("projected", rows.most * width, dtype=projection.dtype)
        x = start + first * pitch
        if projection.op.epilogue:
            IntegerMatmul.of(lowering, projection).multiply(block, x, width, pitch, rows)
        else:
            matrix = matrix_of(lowering, projection, projection.op)
            multiply(lowering, matrix, [block, x], [width, pitch], rows)
        with lowering.chunks(rows, 1) as (index, _):
            yield (first, index), block + index * width


def _start(lowering: Lowering, node: Node, op: ops.Recurrent, initial: View | None) -> View:
    shape = node.shape[0], op.state_size
    if node.across_steps:
        size = (shape[0] or 0) * op.state_size
        state = View.packed(lowering.buffer("state", size, True, node.dtype), shape)
        if initial:
            started = lowering.buffer("started", 1, memory=True, dtype=DType.I32)
            lowering.call(
                kernels.INITIAL_STATE,
                state.start,
                started,
                lowering.packed(initial, [0, 1]).start,
                size * node.dtype.numpy.itemsize,
            )
        return state
    state = lowering.allocate(shape, node.dtype)
    if initial:
        lowering.copy(state, initial)
    else:
        lowering.fill(state, 0)
    return state


def _apply(lowering: Lowering, activation: Activation, out: Pointer, x: Pointer, n: int) -> None:
    kernel = kernels.ACTIVATIONS[activation.name]
    lowering.call(kernel, out, x, n, *map(float, activation.parameters))


def _fuse(lowering: Lowering, activation: Activation, parts: list[Pointer], n: int) -> Activation:
    """Apply in place an activation that the gate kernels lack. Gives what is left for them."""
    if activation in FUSED:
        return activation
    for part in parts:
        _apply(lowering, activation, part, part, n)
    return IDENTITY


def _clip(lowering: Lowering, op: ops.Recurrent, x: Pointer, n: int) -> None:
    if op.extras.clip is not None:
        _apply(lowering, Activation("clip", (-op.extras.clip, op.extras.clip)), x, x, n)


def _in_matmul(op: ops.Recurrent) -> Activation:
    """What the candidate's matmul can apply as it ends."""
    return op.activation if op.activation in FUSED and op.extras.clip is None else IDENTITY


def _after_matmul(lowering: Lowering, op: ops.Recurrent, candidate: Pointer) -> None:
    _clip(lowering, op, candidate, op.units)
    if _in_matmul(op) != op.activation:
        _apply(lowering, op.activation, candidate, candidate, op.units)


def _plain(lowering: Lowering, node: Node, op: ops.Recurrent) -> Step:
    matrix = lowering.weights.matrix(
        node.layer, "recurrent", op.stored["recurrent"], op.bias, _in_matmul(op)
    )
    total = lowering.buffer("total", op.units)

    def step(state: Pointer, x: Pointer) -> None:
        multiply_again(lowering, matrix, [total, state, x])
        _after_matmul(lowering, op, total)
        lowering.call(kernels.RNN_STATE, state, total, op.units)

    return step


def _gru(lowering: Lowering, node: Node, op: ops.Recurrent) -> Step:
    n, weights = op.units, lowering.weights
    gates = weights.matrix(node.layer, "gates", op.stored["gates"])
    candidate = weights.matrix(
        node.layer, "candidate", op.stored["candidate"], None, _in_matmul(op)
    )
    z = lowering.buffer("gates", 3 * n)
    r, h = z + n, z + 2 * n

    def step(state: Pointer, x: Pointer) -> None:
        multiply_again(lowering, gates, [z, state, x])
        _clip(lowering, op, z, 2 * n)
        gate = FUSED[_fuse(lowering, op.gate, [z, r], n)]
        lowering.call(kernels.GATED, r, state, n, gate)
        multiply(lowering, candidate, [h, r, x + 2 * n])
        _after_matmul(lowering, op, h)
        lowering.call(kernels.GRU_UPDATE, state, z, h, n, gate)

    return step


def _gru_reset_after(lowering: Lowering, node: Node, op: ops.Recurrent) -> Step:
    n = op.units
    matrix = lowering.weights.matrix(node.layer, "recurrent", op.stored["recurrent"], op.bias)
    z = lowering.buffer("gates", 3 * n)
    r, h = z + n, z + 2 * n

    is_plain = op.activation in FUSED and op.gate in FUSED and not op.extras

    def sparse_step(state: Pointer, x: Pointer) -> None:
        work, activations = work_for(lowering, matrix), (FUSED[op.activation], FUSED[op.gate])
        lowering.call(kernels.SPARSE_GRU, matrix.struct, state, x, z, work, *activations)

    def step(state: Pointer, x: Pointer) -> None:
        multiply_again(lowering, matrix, [z, state])
        if is_plain:
            lowering.call(kernels.GRU_GATES, state, x, z, n, FUSED[op.activation], FUSED[op.gate])
            return
        lowering.call(_ADD, z, z, 1, x, 1, 2 * n)
        _clip(lowering, op, z, 2 * n)
        gate = FUSED[_fuse(lowering, op.gate, [z, r], n)]
        lowering.call(kernels.GATED, r, h, n, gate)
        lowering.call(_ADD, h, r, 1, x + 2 * n, 1, n)
        _clip(lowering, op, h, n)
        _apply(lowering, op.activation, h, h, n)
        lowering.call(kernels.GRU_UPDATE, state, z, h, n, gate)

    is_sparse = op.stored["recurrent"].block and has_many_registers(lowering.options)
    return sparse_step if is_plain and is_sparse else step


def _lstm(lowering: Lowering, node: Node, op: ops.Recurrent) -> Step:
    n = op.units
    matrix = lowering.weights.matrix(node.layer, "recurrent", op.stored["recurrent"], op.bias)
    i = lowering.buffer("gates", 4 * n)
    f, c, o = i + n, i + 2 * n, i + 3 * n

    def step(state: Pointer, x: Pointer) -> None:
        multiply_again(lowering, matrix, [i, state, x])
        gate = FUSED[_fuse(lowering, op.gate, [i, f, o], n)]
        activation = _fuse(lowering, op.activation, [c], n)
        lowering.call(kernels.LSTM_GATES, state, i, n, FUSED[activation], gate)
        if activation != op.activation:
            # The kernel left the new cell state unactivated in h.
            _apply(lowering, op.activation, c, state + n, n)
            lowering.call(kernels.GATED, o, c, n, gate)
            lowering.call(kernels.COPY, state, o, n)

    return _lstm_with_extras(lowering, node, op, matrix, i) if op.extras else step


def _small_lstm(lowering: Lowering, node: Node, op: ops.Recurrent) -> Step:
    source, projection = node.operands[0], None
    if source in lowering.fused and _takes_raw_inputs(node, lowering.options):
        assert isinstance(source.op, ops.Linear)
        projection = matrix_of(lowering, source, source.op).struct
    matrix = lowering.weights.matrix(node.layer, "recurrent", op.stored["recurrent"], op.bias)
    work, activations = work_for(lowering, matrix), (FUSED[op.activation], FUSED[op.gate])

    def step(state: Pointer, x: Pointer) -> None:
        lowering.call(kernels.SMALL_LSTM, projection, matrix.struct, state, x, work, *activations)

    return step


def _lstm_with_extras(
    lowering: Lowering, node: Node, op: ops.Recurrent, matrix: Matrix, i: Pointer
) -> Step:
    """One elementwise pass for each term."""
    n, extras = op.units, op.extras
    f, c, o = i + n, i + 2 * n, i + 3 * n
    peepholes = lowering.weights.optional(node.layer, "peepholes", extras.peepholes)

    def activate_gate(gate: Pointer, number: int, state: Pointer) -> None:
        if peepholes:
            # The matmul has read h, so it is free until the step ends.
            lowering.call(_MULTIPLY, state, state + n, 1, peepholes + number * n, 1, n)
            lowering.call(_ADD, gate, gate, 1, state, 1, n)
        _clip(lowering, op, gate, n)
        _apply(lowering, op.gate, gate, gate, n)

    def step(state: Pointer, x: Pointer) -> None:
        multiply_again(lowering, matrix, [i, state, x])
        activate_gate(i, 0, state)
        if extras.coupled:
            _apply(lowering, Activation("affine", (-1.0, 1.0)), f, i, n)
        else:
            activate_gate(f, 1, state)
        _clip(lowering, op, c, n)
        _apply(lowering, op.activation, c, c, n)
        lowering.call(_MULTIPLY, c, c, 1, i, 1, n)
        lowering.call(_MULTIPLY, f, f, 1, state + n, 1, n)
        lowering.call(_ADD, c, c, 1, f, 1, n)
        lowering.call(kernels.RNN_STATE, state + n, c, n)
        activate_gate(o, 2, state)
        _apply(lowering, extras.closing or op.activation, c, state + n, n)
        lowering.call(_MULTIPLY, state, o, 1, c, 1, n)

    return step


_STEPS: dict[ops.Cell, Callable[[Lowering, Node, ops.Recurrent], Step]] = {
    "rnn": _plain,
    "gru": _gru,
    "gru_reset_after": _gru_reset_after,
    "lstm": _lstm,
}
