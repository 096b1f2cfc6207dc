"""One step of an integer cell: its matmuls, and then its gates."""

from collections.abc import Callable, Sequence

from nnetgen.ir import DType, Node, ops
from nnetgen.plan import kernels
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.program import Argument, Pointer
from nnetgen.plan.rules.integer_matmul import IntegerMatmul, weights_of


def integer_step(
    lowering: Lowering, node: Node, op: ops.IntegerRecurrent
) -> Callable[[Pointer, Pointer], None]:
    n, weights = op.units, weights_of(lowering, node)

    def matmul(role: str, columns: slice) -> IntegerMatmul:
        bias = None if op.bias is None else op.bias[columns]
        layer = op.weights[:, columns], bias, op.epilogue.of_channels(columns)
        return IntegerMatmul(lowering, node, node.type, layer, role)

    first = matmul("gates", slice(2 * n)) if op.cell == "gru" else matmul("recurrent", slice(None))
    sums = lowering.buffer("gates", op.weights.shape[1], dtype=DType.I32)
    activation = weights.sampled("activation", op.activation_table)
    gate = weights.sampled("gate", op.gate_table)

    def step(state: Pointer, x: Pointer) -> None:
        first.multiply(sums, state)
        if op.cell == "gru":
            reset = lowering.buffer("reset", n, dtype=DType.I16)
            lowering.call(kernels.INTEGER_GRU_RESET, reset, state, x, sums, n, gate)
            matmul("candidate", slice(2 * n, None)).multiply(sums + 2 * n, reset)
        arguments = state, x, sums, n, activation
        if op.cell == "rnn":
            lowering.call(kernels.INTEGER_RNN_STATE, *arguments)
        elif op.cell == "lstm":
            closing = weights.sampled("closing", op.closing_table)
            shift = weights.store.integers(node.layer, "cell_shift", op.cell_shift)
            limits: Sequence[Argument] = op.cell_limits
            if op.extras.state_clip:  # They then follow c's scale, which retraining changes.
                limits = weights.store.integers(node.layer, "cell_limits", *op.cell_limits)
            lowering.call(kernels.INTEGER_LSTM_GATES, *arguments, gate, closing, *shift, *limits)
        else:
            lowering.call(kernels.INTEGER_GRU_GATES, *arguments, gate, int(op.cell != "gru"))

    return step
