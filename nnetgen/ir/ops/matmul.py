"""Matrix multiplications and table lookups."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from nnetgen import limits
from nnetgen.errors import LayerError
from nnetgen.ir.activations import IDENTITY, Activation
from nnetgen.ir.fixed_point import Epilogue
from nnetgen.ir.matrix import StoredMatrix
from nnetgen.ir.ops.base import EachStep, NoMacs, Op, common_dtype
from nnetgen.ir.ops.quantized import expect_quantized
from nnetgen.ir.shapes import Array, common_length, describe, fixed, step_size
from nnetgen.ir.types import DType, TensorType


@dataclass(frozen=True, eq=False)
class Weighted(Op, abstract=True):
    """An op with matrices, whose precision is a choice. `quant` makes it, and fills `stored`."""

    stored: Mapping[str, StoredMatrix] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def matrices(self, x: TensorType) -> dict[str, Array]:
        """Each matrix, as (inputs, outputs), by its role. `x` is the first operand."""


def expect_features(x: TensorType, features: int, epilogue: Epilogue | None = None) -> None:
    if epilogue:
        expect_quantized(x, DType.I8, DType.I16)
    else:
        common_dtype(x, wanted=DType.F32)
    if not x.shape or fixed(x.shape[-1], "has weights along") != features:
        raise LayerError(
            f"its weights take {features} features, not an input of {describe(x.shape)}"
        )


def expect_bias(bias: Array | None, outputs: int) -> None:
    if bias is not None and bias.shape != (outputs,):
        raise LayerError(f"its bias has shape {bias.shape}, not ({outputs},)")


def _with_addend(result: TensorType, addends: tuple[TensorType, ...]) -> TensorType:
    for addend in addends:
        if addend != result or not result.dtype.is_float:
            raise LayerError(f"cannot add {addend} to a result of {result}")
    return result


@dataclass(frozen=True, eq=False)
class Linear(Weighted, EachStep):
    """activation(x @ weights + bias + addend), where the addend is an optional second operand.

    With an `epilogue`, it is epilogue((x - zero point) @ weights + bias), all in integers. The
    weights are then int16, less any zero point of their own, and the bias is int64.
    """

    weights: Array
    bias: Array | None = None
    activation: Activation = IDENTITY
    epilogue: Epilogue | None = None

    @property
    def kernel(self) -> Array:
        """For code that treats it as a convolution with no window."""
        return self.weights

    def with_kernel(self, kernel: Array, bias: Array | None) -> "Linear":
        return replace(self, weights=kernel, bias=bias)

    def infer(self, *operands: TensorType) -> TensorType:
        expect_features(operands[0], self.weights.shape[0], self.epilogue)
        expect_bias(self.bias, self.weights.shape[1])
        shape = *operands[0].shape[:-1], self.weights.shape[1]
        result = self.epilogue.result(shape) if self.epilogue else TensorType(DType.F32, shape)
        return _with_addend(result, operands[1:])

    def macs(self, result: TensorType, *operands: TensorType) -> int:
        return step_size(result.shape[:-1]) * self.weights.size

    def matrices(self, x: TensorType) -> dict[str, Array]:
        return {"": self.weights}


@dataclass(frozen=True, eq=False)
class Lookup(Weighted, EachStep, NoMacs):
    """table[x] + addend. An index of any type is truncated, then clamped to the table."""

    table: Array

    def infer(self, *operands: TensorType) -> TensorType:
        if not 0 < len(self.table) <= limits.TABLE_ROWS:
            raise LayerError(f"a table needs 1 to {limits.TABLE_ROWS:,} rows")
        shape = *operands[0].shape, self.table.shape[1]
        return _with_addend(TensorType(DType(self.table.dtype.name), shape), operands[1:])

    def matrices(self, x: TensorType) -> dict[str, Array]:
        return {"table": self.table} if self.table.dtype.kind == "f" else {}


@dataclass(frozen=True, eq=False)
class MatMul(EachStep):
    """The product of two tensors, (..., m, k) and (..., k, n), with equal leading axes."""

    def infer(self, *operands: TensorType) -> TensorType:
        shapes = left, right = [operand.shape for operand in operands]
        outer = [common_length(pair, shapes) for pair in zip(left[:-2], right[:-2], strict=True)]
        fixed(common_length((left[-1], right[-2]), shapes), "sums products along")
        columns = fixed(right[-1], "multiplies by a matrix that spans")
        return TensorType(common_dtype(*operands), (*outer, left[-2], columns))

    def macs(self, result: TensorType, *operands: TensorType) -> int:
        return step_size(result.shape) * step_size(operands[0].shape[-1:])
