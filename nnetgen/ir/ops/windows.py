"""Convolutions and pooling. Windows slide along the one or two axes before the channels."""

from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir.activations import IDENTITY, Activation
from nnetgen.ir.fixed_point import Epilogue
from nnetgen.ir.ops.base import NoMacs, Op, common_dtype
from nnetgen.ir.ops.matmul import Weighted, expect_bias, expect_features
from nnetgen.ir.ops.quantized import expect_quantized
from nnetgen.ir.shapes import Array, Shape, Window, describe, fixed, step_size
from nnetgen.ir.time_rules import PER_STEP, Sliding, TimeRule
from nnetgen.ir.types import DType, TensorType

_Convolution = TypeVar("_Convolution", bound="Convolution")


@dataclass(frozen=True, eq=False)
class Windowed(Op, abstract=True):
    windows: tuple[Window, ...]

    def fill(self, x: TensorType) -> float:
        """What stands for padding in a stream."""
        return float(x.zero)

    def axes(self, x: TensorType) -> list[int]:
        """The axes that the windows slide along, with time first."""
        axes = range(x.rank - 1 - len(self.windows), x.rank - 1)
        return sorted(axes, key=lambda axis: axis != x.time_axis)

    def with_time_first(self, x: TensorType, kernel: Array) -> Array:
        """The kernel, with its taps in the order of `axes`."""
        return kernel if self.axes(x) == sorted(self.axes(x)) else kernel.swapaxes(0, 1)

    def slide(self, x: TensorType, channels: int | None) -> Shape:
        count, shape = len(self.windows), x.shape
        if count not in (1, 2):
            raise LayerError(f"windows slide along 1 or 2 axes, not {count}")
        if len(shape) <= count:
            raise LayerError(f"a {count}-D window does not fit an input of {describe(shape)}")
        fixed(shape[-1], "has its channels along")
        positions = [
            None if length is None else window.positions(length)
            for window, length in zip(self.windows, shape[-count - 1 : -1], strict=True)
        ]
        if 0 in positions:
            raise LayerError(
                f"its window is longer than its input of {describe(shape)}",
                "Give a longer input, with --steps or --input-shape.",
            )
        return (*shape[: -count - 1], *positions, channels)

    def time_rule(self, x: TensorType, result: TensorType) -> TimeRule:
        down = self.axes(x)[0]
        if down != x.time_axis:
            return PER_STEP
        window = self.windows[down - x.rank + 1]
        return Sliding(window.span, window.stride, window.before, window.after, self.fill(x))


@dataclass(frozen=True, eq=False)
class Convolution(Windowed, abstract=True):
    """Channels-last cross-correlation with zero padding. An `epilogue` is as in `Linear`."""

    kernel: Array
    bias: Array | None = None
    activation: Activation = IDENTITY
    epilogue: Epilogue | None = None

    def with_kernel(self: _Convolution, kernel: Array, bias: Array | None) -> _Convolution:
        return replace(self, kernel=kernel, bias=bias)

    def macs(self, result: TensorType, *operands: TensorType) -> int:
        return step_size(result.shape[:-1]) * self.kernel.size

    def _convolved(self, x: TensorType, inputs: int) -> TensorType:
        expect_features(x, inputs, self.epilogue)
        expect_bias(self.bias, self.kernel.shape[-1])
        shape = self.slide(x, self.kernel.shape[-1])
        return self.epilogue.result(shape) if self.epilogue else TensorType(DType.F32, shape)


@dataclass(frozen=True, eq=False)
class Conv(Convolution, Weighted):
    """The kernel is (*window, in, out)."""

    def infer(self, *operands: TensorType) -> TensorType:
        return self._convolved(operands[0], self.kernel.shape[-2])

    def matrices(self, x: TensorType) -> dict[str, Array]:
        return {"": self.with_time_first(x, self.kernel).reshape(-1, self.kernel.shape[-1])}


@dataclass(frozen=True, eq=False)
class Depthwise(Convolution):
    """A convolution of each channel by itself. The kernel is (*window, channels)."""

    def infer(self, *operands: TensorType) -> TensorType:
        return self._convolved(operands[0], self.kernel.shape[-1])


@dataclass(frozen=True, eq=False)
class Pool(Windowed, NoMacs):
    """Channels-last pooling. Padding counts only where a mean is padded along the time axis.
    The mean of quantised values is rounded, with halves away from 0."""

    kind: Literal["max", "mean"]
    time_fill: float | None = None  # what padding along the time axis holds, if not the usual

    def fill(self, x: TensorType) -> float:
        lowest = x.dtype.limits[0] if x.quant else -np.inf
        usual = float(lowest if self.kind == "max" else x.zero)
        return usual if self.time_fill is None else self.time_fill

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        expect_quantized(x, DType.I8, DType.I16) if x.quant else common_dtype(x, wanted=DType.F32)
        return x.with_shape(self.slide(x, *x.shape[-1:] or [1]))
