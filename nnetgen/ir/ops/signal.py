"""The ops of signal processing: framing, overlap-add, Fourier transforms and filter banks."""

import math
from dataclasses import dataclass
from typing import Literal

from nnetgen import limits
from nnetgen.errors import LayerError
from nnetgen.ir.micro_frontend import MicroTables
from nnetgen.ir.ops.base import EachStep, NoMacs, Op, common_dtype
from nnetgen.ir.ops.matmul import expect_features
from nnetgen.ir.ops.movement import Movement
from nnetgen.ir.shapes import Array, Window, describe, fixed, step_size
from nnetgen.ir.time_rules import PER_STEP, Carry, Sliding, Split, TimeRule
from nnetgen.ir.types import DType, TensorType

# As numpy.pad names them.
Padding = Literal["constant", "reflect", "symmetric", "edge"]


@dataclass(frozen=True, eq=False)
class Frame(Movement):
    """The axis counts a window's positions, and a new axis after it holds what the window sees.

    Negative padding crops. Only the time axis may be padded here, since any other can be before.
    """

    axis: int
    window: Window
    padding: Padding = "constant"
    value: float = 0.0

    def infer(self, *operands: TensorType) -> TensorType:
        (x,), window, axis = operands, self.window, self.axis
        length = x.shape[axis]
        if length is not None and not window.positions(length):
            raise LayerError(
                f"its frames are longer than its input of {describe(x.shape)}",
                "Give a longer input, with --steps or --input-shape.",
            )
        assert length is None or max(window.before, window.after) <= 0
        assert self.padding != "constant" or window.before < window.span
        frames = length and window.positions(length)
        return x.with_shape((*x.shape[:axis], frames, window.size, *x.shape[axis + 1 :]))

    def mirrored(self, padding: int) -> int:
        """The steps that so much padding is made from."""
        if padding <= 0 or self.padding == "constant":
            return 0
        return 1 if self.padding == "edge" else padding + (self.padding == "reflect")

    def time_rule(self, x: TensorType, result: TensorType) -> TimeRule:
        if self.axis != x.time_axis:
            return PER_STEP
        window, before = self.window, self.window.before
        span, after = window.span - min(window.after, 0), max(window.after, 0)
        late = max(self.mirrored(before) + before - span, 0) if self.mirrored(before) else 0
        # No step may give two frames, so past a stride's lateness all of them wait.
        waits = max(late - window.stride + 1, before - span + 1, 0)
        least = max(map(self.mirrored, (before, after)))
        return Sliding(
            span + waits,
            window.stride,
            before,
            after + waits,
            self.value,
            least=least,
            late=late - waits,
        )


@dataclass(frozen=True, eq=False)
class Truncate(EachStep, NoMacs):
    """The second operand, a stream, ends as soon as the first does."""

    def infer(self, *operands: TensorType) -> TensorType:
        return operands[1]


@dataclass(frozen=True, eq=False)
class OverlapAdd(NoMacs):
    """Adds up frames, (..., frames, size), that start `hop` apart. The sum then loses `before`
    samples at its start, and `after` at its end. That is at most the last frame's overhang."""

    hop: int
    before: int = 0
    after: int = 0

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        common_dtype(x, wanted=DType.F32)
        frames, rule = x.shape[-2], self.along_frames(x)
        assert min(rule.skip, rule.tail, self.after) >= 0
        return x.with_shape((*x.shape[:-2], frames and frames * self.hop + rule.tail - rule.skip))

    def along_frames(self, x: TensorType) -> Split:
        overhang = fixed(x.shape[-1], "has its frames along") - self.hop
        return Split(self.hop, self.before, overhang - self.after)

    def time_rule(self, x: TensorType, result: TensorType) -> TimeRule:
        return self.along_frames(x) if x.time_axis == x.rank - 2 else PER_STEP


@dataclass(frozen=True, eq=False)
class Fourier(EachStep):
    """The transform of that name in numpy.fft, along the last axis. Complex values have their real
    and imaginary parts on the axis before it. A real signal has an even `size`."""

    kind: Literal["rfft", "irfft", "fft"]
    size: int

    def infer(self, *operands: TensorType) -> TensorType:
        (x,), bins = operands, (2, self.size // 2 + 1)
        if self.size > limits.FFT_SIZE:
            raise LayerError(f"its size is past the limit of {limits.FFT_SIZE:,} points")
        common_dtype(x, wanted=DType.F32)
        forms = {"rfft": ((self.size,), bins), "irfft": (bins, (self.size,))}
        takes, gives = forms.get(self.kind, ((2, self.size),) * 2)
        if tuple(fixed(n, "takes a transform along") for n in x.shape[-len(takes) :]) != takes:
            raise LayerError(f"a transform of {self.size} points does not fit {describe(x.shape)}")
        return x.with_shape((*x.shape[: -len(takes)], *gives))

    def macs(self, result: TensorType, *operands: TensorType) -> int:
        return round(step_size(result.shape) * math.log2(self.size))


@dataclass(frozen=True, eq=False)
class FilterBank(EachStep):
    """x @ weights, where each output reads one band of the inputs. Spectra span too many orders of
    magnitude for fewer bits, so this is always in float32."""

    weights: Array

    def infer(self, *operands: TensorType) -> TensorType:
        expect_features(operands[0], len(self.weights))
        return operands[0].with_shape((*operands[0].shape[:-1], self.weights.shape[1]))

    @property
    def bands(self) -> list[range]:
        used = (column.nonzero()[0] for column in self.weights.T)
        return [range(rows[0], rows[-1] + 1) if rows.size else range(0) for rows in used]

    def macs(self, result: TensorType, *operands: TensorType) -> int:
        return step_size(result.shape[:-1]) * sum(map(len, self.bands))


@dataclass(frozen=True, eq=False)
class MicroFrontend(Op):
    """TFLite Micro's integer front end, from frames of int16, (1, frames, size), to uint16."""

    tables: MicroTables

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        assert (x.dtype, x.shape[0], x.shape[2:]) == (DType.I16, 1, self.tables.window.shape)
        return TensorType(DType.U16, (*x.shape[:2], self.tables.channels))

    def time_rule(self, x: TensorType, result: TensorType) -> TimeRule:
        return Carry()

    def macs(self, result: TensorType, *operands: TensorType) -> int:
        size = self.tables.fft_size
        return step_size(result.shape[:2]) * size * size.bit_length()
