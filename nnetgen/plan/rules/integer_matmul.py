"""Multiplies rows of quantised values by a matrix, with the kernel that suits the two."""

from nnetgen.ir import Array, DType, Node, TensorType, ops
from nnetgen.ir.fixed_point import Epilogue
from nnetgen.plan import kernels
from nnetgen.plan.kernels import Symbol
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.program import ONE, Count, Pointer
from nnetgen.plan.weights.quantized import QuantizedWeights
from nnetgen.targets import find_target


def weights_of(lowering: Lowering, node: Node) -> QuantizedWeights:
    tiles = find_target(lowering.options.target).tiles
    lowering.features.add(Symbol(tiles.feature))
    return QuantizedWeights(lowering.weights, node.layer, tiles)


class IntegerMatmul:
    def __init__(
        self,
        lowering: Lowering,
        node: Node,
        x: TensorType,
        layer: tuple[Array, Array | None, Epilogue],
        role: str = "matrix",
    ) -> None:
        """`layer` is the matrix, the bias and the epilogue."""
        (matrix, bias, epilogue), weights = layer, weights_of(lowering, node)
        self._lowering, self._dtype, self._tiles = lowering, x.dtype, weights.tiles
        self._is_wide, self._inputs = epilogue.multiplier.wide, len(matrix)
        self._matrix = weights.matrix(matrix, self._is_wide, role)
        name = "epilogue" if role == "matrix" else f"{role}_epilogue"
        self._structs = self._matrix.struct, weights.epilogue(epilogue, matrix, bias, x.zero, name)
        # The values of each row that a kernel may read, and the rows that it likes to get.
        self.read = self._inputs + (0 if self._is_wide else -self._inputs % self._tiles.inputs)
        self.rows_at_once = lowering.block if lowering.block > 1 else self._tiles.widened_rows or 1

    @staticmethod
    def of(lowering: Lowering, node: Node) -> "IntegerMatmul":
        op, x = node.op, node.operands[0].type
        assert isinstance(op, ops.Linear | ops.Conv) and op.epilogue
        return IntegerMatmul(lowering, node, x, (op.matrices(x)[""], op.bias, op.epilogue))

    def multiply(
        self, out: Pointer, x: Pointer, out_pitch: int = 0, pitch: int = 0, rows: Count = ONE
    ) -> None:
        lowering, size = self._lowering, self._dtype.numpy.itemsize
        if self.read == self._inputs or self._matrix.indices:
            self.multiply_padded(out, x, out_pitch, pitch, rows)
            return
        # The kernel reads whole tiles, which must not reach past the caller's array.
        with lowering.chunks(rows, self.rows_at_once) as (first, some):
            copies = lowering.buffer("rows", some.most * self.read, dtype=self._dtype)
            with lowering.chunks(some, 1) as (row, _):
                origin = x + first * pitch + row * pitch
                to = copies + row * self.read
                lowering.call(kernels.COPY_BYTES, to, origin, self._inputs * size)
            self.multiply_padded(out + first * out_pitch, copies, out_pitch, self.read, some)

    def multiply_padded(
        self, out: Pointer, x: Pointer, out_pitch: int, pitch: int, rows: Count
    ) -> None:
        """For rows that have `read` values."""
        lowering, arguments = self._lowering, (*self._structs, out, out_pitch, x, pitch, rows)
        if self._is_wide:
            lowering.call(kernels.WIDE_GEMM, *arguments)
            return
        room = 2 * self.read * min(self._tiles.widened_rows, rows.most)
        work = lowering.buffer("widened", room, dtype=DType.I8) if room else None
        if not (indices := self._matrix.indices):
            kernel = kernels.INT8_GEMM if self._dtype is DType.I8 else kernels.INT16_GEMM
            lowering.call(kernel, *arguments, work)
            return
        gathered = lowering.buffer("gathered", self.read, dtype=self._dtype)
        with lowering.chunks(rows, 1) as (row, _):
            arrays = out + row * out_pitch, x + row * pitch, x.type, indices, gathered, work
            lowering.call(kernels.SPARSE_INTEGER_GEMV, *self._structs, *arrays)
