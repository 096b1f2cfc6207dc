"""Matrix multiplications."""

from collections.abc import Sequence

from nnetgen.ir import DType, Node, ops
from nnetgen.plan import kernels
from nnetgen.plan.kernels import FUSED
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import View
from nnetgen.plan.program import ONE, Count, Pointer
from nnetgen.plan.rules.arithmetic import activate
from nnetgen.plan.weights.store import Matrix
from nnetgen.quant.sparsity import PANEL

# Matrices smaller than this stay in the first cache, whichever way they are read.
FIRST_CACHE_BYTES = 32 << 10


def work_for(lowering: Lowering, matrix: Matrix, rows: int = 1) -> Pointer | None:
    """Room for the quantised inputs, if the matrix needs them, as nnet_matmul.h asks."""
    pitch = matrix.work_pitch
    size = 2 * pitch * (rows + PANEL) if rows > 1 else pitch
    return lowering.buffer("quantized", size) if pitch else None


def multiply(
    lowering: Lowering,
    matrix: Matrix,
    pointers: Sequence[Pointer],
    pitches: Sequence[int] = (),
    rows: Count = ONE,
) -> None:
    """`pointers` are the output, the input and perhaps an addend, with rows `pitches` apart."""
    out, source, addend = (*pointers, None)[:3]
    work = work_for(lowering, matrix, rows.most)
    if rows == ONE:
        lowering.call(kernels.GEMV, matrix.struct, out, source, addend, work)
        return
    out_pitch, in_pitch, addend_pitch = (*pitches, 0)[:3]
    operands = out, out_pitch, source, in_pitch, addend, addend_pitch
    lowering.call(kernels.GEMM, matrix.struct, *operands, rows, work)


def multiply_again(lowering: Lowering, matrix: Matrix, pointers: Sequence[Pointer]) -> None:
    """One row by a matrix that the next step will need too."""
    if matrix.size < FIRST_CACHE_BYTES or lowering.block == 1:
        multiply(lowering, matrix, pointers)
        return
    work = work_for(lowering, matrix)
    direction = lowering.buffer("direction", 1, memory=True, dtype=DType.I32)
    lowering.call(kernels.GEMV_ALTERNATING, matrix.struct, *(*pointers, None)[:3], work, direction)


def multiply_all(lowering: Lowering, matrix: Matrix, views: Sequence[View]) -> None:
    """The same for every row of whole tensors, a block of rows at a time."""
    with (
        lowering.runs(views, range(len(views[0].shape) - 1)) as (pointers, run),
        lowering.chunks(run.count, lowering.block) as (first, rows),
    ):
        moved = [p + first * pitch for p, pitch in zip(pointers, run.strides, strict=True)]
        multiply(lowering, matrix, moved, run.strides, rows)


def matrix_of(lowering: Lowering, node: Node, op: ops.Linear | ops.Conv) -> Matrix:
    return lowering.weights.matrix(node.layer, "", op.stored[""], op.bias, op.activation)


def linear(lowering: Lowering, node: Node, op: ops.Linear, views: list[View]) -> None:
    operands = [lowering.with_rows(view) for view in views]
    out = lowering.result(node)
    multiply_all(lowering, matrix_of(lowering, node, op), [out, *operands])
    if op.activation not in FUSED:
        activate(lowering, op.activation, out, out)


def matmul(lowering: Lowering, node: Node, op: ops.MatMul, views: list[View]) -> None:
    left, right = (lowering.with_rows(view) for view in views)
    every_row = right.with_axis(node.rank - 2, node.shape[-2], 0)
    sizes = left.shape[-1], right.strides[-2], node.shape[-1]
    with lowering.over([lowering.result(node), left, every_row], range(node.rank - 1)) as pointers:
        out, a, b = pointers
        if node.dtype.is_float:
            lowering.call(kernels.GEMV_STRIDED, out, a, b, *sizes)
        else:
            lowering.call(kernels.INTEGER_GEMV, out, out.type, a, b, *sizes)
