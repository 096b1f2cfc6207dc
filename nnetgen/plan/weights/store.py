"""The constant arrays of one model, and the descriptors through which kernels get them."""

from dataclasses import dataclass, replace

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import IDENTITY, Activation, Array
from nnetgen.ir.matrix import StoredMatrix
from nnetgen.options import CodeOptions
from nnetgen.plan.kernels import FUSED, STORAGE, Symbol
from nnetgen.plan.names import Names, identifier
from nnetgen.plan.program import Argument, Data, Element, MatrixSummary, Pointer, Struct
from nnetgen.plan.weights.packing import Packed, cannot_saturate, pack, pack_rows, quantized_pitch
from nnetgen.quant.sparsity import PANEL, pad_axis
from nnetgen.targets import find_target


@dataclass(frozen=True)
class Matrix:
    struct: Struct
    work_pitch: int  # floats of scratch for each row of input
    size: int  # in bytes


class Weights:
    """An array that several layers, or several calls of one layer, share is stored once."""

    def __init__(self, prefix: str, options: CodeOptions) -> None:
        self.prefix = prefix
        self.options = options
        self.names = Names(frozenset())
        self.matrices: list[MatrixSummary] = []
        self.assumptions: list[str] = []
        self._arrays: dict[tuple[str, int], list[Data]] = {}

    def array(
        self, layer: str, role: str, values: Array, packing: str = "", is_learned: bool = True
    ) -> Pointer:
        """`packing` says how the values are ordered, if not as their shape has it."""
        flat = np.ascontiguousarray(values).ravel()
        if flat.dtype.kind == "f" and np.isnan(flat).any():
            raise LayerError(f"NaN is among the values of its {role.replace('_', ' ')}")
        candidates = self._arrays.setdefault((f"{layer} {role}", flat.size), [])
        # The layout of a weights file must not depend on which values happen to be equal, or zero.
        for data in [] if self.options.weights_file and is_learned else candidates:
            if data.values.dtype == flat.dtype and np.array_equal(data.values, flat):
                return Pointer(data)
        name = self.names.claim(f"{self.prefix}_{identifier(layer)}_{role}")
        packing = packing or "x".join(map(str, values.shape))
        candidates.append(Data(name, layer, flat, role, packing))
        return Pointer(candidates[-1])

    def integers(self, layer: str, role: str, *values: int) -> list[Argument]:
        """Numbers that training decides, such as zero points. A weights file holds them."""
        if not self.options.weights_file:
            return [int(value) for value in values]
        array = self.array(layer, role, np.array(values, np.int32))
        return [Element(array, index) for index in range(len(values))]

    def optional(self, layer: str, role: str, values: Array | None) -> Pointer | None:
        return None if values is None else self.array(layer, role, values)

    def matrix(
        self,
        layer: str,
        role: str,
        matrix: StoredMatrix,
        bias: Array | None = None,
        activation: Activation = IDENTITY,
        packed: Packed | None = None,
    ) -> Matrix:
        """An activation that is not in FUSED is left for the caller to apply."""
        packed = packed or pack(matrix, self.options.optimize, find_target(self.options.target))
        inputs, outputs = matrix.values.shape
        prefix = f"{role}_" if role else ""
        others = {
            "bias": None if bias is None else pad_axis(bias, 0, PANEL),
            "scales": packed.scales,
            "sums": packed.sums,
            "blocks": packed.blocks,
            "diagonal": matrix.diagonal,
        }
        packing = f"{inputs}x{outputs} in {packed.layout}"
        # Whether pairs saturate depends on the values, which a weights file may change.
        in_integers = packed.sums is not None
        bounded = in_integers and not self.options.weights_file and cannot_saturate(packed.values)
        fields: dict[str, Argument] = {
            "type": STORAGE[matrix.precision],
            "layout": Symbol(packed.layout),
            "inputs": inputs,
            "outputs": outputs,
            "activation": FUSED.get(activation, FUSED[IDENTITY]),
            "values": self.array(layer, f"{prefix}weights", packed.values, packing),
            **{name: self.optional(layer, prefix + name, x) for name, x in others.items()},
            "cannot_saturate": int(bounded),
        }
        size = packed.values.nbytes + sum(x.nbytes for x in others.values() if x is not None)
        shape = inputs, outputs
        self.matrices.append(MatrixSummary(layer, role or "kernel", shape, str(matrix), size))
        work_pitch = quantized_pitch(inputs) if in_integers else 0
        return Matrix(Struct("nnet_matrix", role or "matrix", fields), work_pitch, size)

    def rows(self, layer: str, matrix: StoredMatrix, bias: Array | None) -> Struct:
        """A matrix of which one output is wanted at a time."""
        if matrix.diagonal is not None:
            inputs, outputs = matrix.values.shape
            diagonals = np.tile(np.eye(inputs, dtype=np.float32), outputs // inputs)
            matrix = StoredMatrix(matrix.real + diagonals * matrix.diagonal)
        matrix = replace(matrix, block=None)
        return self.matrix(layer, "rows", matrix, bias, packed=pack_rows(matrix)).struct

    def table(self, layer: str, table: StoredMatrix) -> tuple[Argument, ...]:
        """The storage, the values and the scale, as nnet_lookup takes them."""
        shape, values = table.values.shape, table.values
        values = np.pad(values.ravel(), (0, PANEL)) if table.quant else values
        self.matrices.append(MatrixSummary(layer, "table", shape, table.precision, values.nbytes))
        pointer = self.array(layer, "table", values, "x".join(map(str, shape)))
        scale = self.optional(layer, "scale", table.quant.scale if table.quant else None)
        return STORAGE[table.precision], pointer, scale
