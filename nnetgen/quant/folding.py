"""Makes integer layers of the float ones that lie between a Dequantize and a Quantize.

What has no integer form stays in floats, and is as right as before.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import IDENTITY, Activation, Array, Builder, DType, Graph, Node, Quant, ops
from nnetgen.nn.quantized import activations, arithmetic
from nnetgen.nn.quantized.arithmetic import Output

_REARRANGING = ops.Reshape | ops.Transpose | ops.Slice | ops.Repeat
_Weighted = ops.Linear | ops.Conv | ops.Depthwise


def fold_quantize_pairs(graph: Graph, scales: Sequence[Array]) -> Graph:
    """Weights can become integers if they lie on the grid of one of `scales`."""
    folding = _Folding(scales)

    def rule(node: Node, original: Node) -> Node | None:
        if isinstance(node.op, ops.Quantize) and node.dtype.numpy.itemsize == 1:
            return folding.quantized(node, node.op)
        if isinstance(node.op, ops.Dequantize) and (x := folding.integers_of(node)):
            return Builder(node.layer).apply(node.op, x)
        return None

    return graph.rewritten(rule)


def _signed(quant: Quant, dtype: DType) -> Quant:
    return Quant.of(quant.step, quant.zero_point - 128 * (dtype is DType.U8))


def _is_max_pool(op: ops.Op) -> bool:
    return isinstance(op, ops.Pool) and op.kind == "max"


class _Folding:
    def __init__(self, scales: Sequence[Array]) -> None:
        self._scales = [scale for scale in scales if (scale > 0).all()]
        self._in_int8: dict[Node, Node] = {}
        self.integers_of = cache(self._integers_of)

    def quantized(self, node: Node, op: ops.Quantize) -> Node:
        build, out = Builder(node.layer), Output(DType.I8, _signed(op.quant, op.dtype))
        y = None
        with suppress(LayerError):
            y = self._into(node.operands[0], out)
        y = y or build.apply(replace(op, dtype=out.dtype, quant=out.quant), *node.operands)
        result = arithmetic.with_signedness(build, y, op.dtype)
        self._in_int8[result] = y
        return result

    def _stored(self, x: Node) -> Node | None:
        """The int8 tensor that these whole numbers came from, after the same moves."""
        if x in self._in_int8:
            return self._in_int8[x]
        keeps_values = isinstance(x.op, ops.Cast) and (x.op.lossless or x.dtype.is_float)
        if keeps_values or isinstance(x.op, ops.Reinterpret):
            return self._stored(x.operands[0])
        if (isinstance(x.op, _REARRANGING) or _is_max_pool(x.op)) and (
            y := self._stored(x.operands[0])
        ):
            return Builder(x.layer).apply(x.op, y)
        return None

    def _integers_of(self, x: Node) -> Node | None:
        """An int8 tensor that stands for exactly the same real values."""
        build, op = Builder(x.layer), x.op
        if isinstance(op, ops.Dequantize):
            (source,) = x.operands
            if source.dtype.numpy.itemsize > 1 or not source.type.quant:
                return None
            signed = self._stored(source) or arithmetic.with_signedness(build, source, DType.I8)
            return build.reinterpret(signed, _signed(source.type.quant, source.dtype))
        if isinstance(op, ops.Constant):
            return self._constant(build, op.value)
        pads = isinstance(op, ops.Pad) and op.value == 0
        if (pads or isinstance(op, _REARRANGING) or _is_max_pool(op)) and (
            y := self.integers_of(x.operands[0])
        ):
            return build.apply(
                replace(op, value=float(y.type.zero)) if isinstance(op, ops.Pad) else op, y
            )
        return None

    def _on_a_grid(self, values: Array, channels: int) -> tuple[Array, Array] | None:
        """The whole numbers, and their scale: one, or one for each of the `channels`."""
        for scale in (scale for scale in self._scales if scale.size in (1, channels)):
            for part in (values.reshape(-1, values.shape[-1])[:4], values):  # The first is quick.
                steps = part / scale
                if (
                    np.abs(steps - np.rint(steps)).max() > 1e-3
                    or np.ptp(np.append(steps, 0)) > 255.5
                ):
                    break
            else:
                return np.rint(steps).astype(np.int16), scale
        return None

    def _constant(self, build: Builder, values: Array) -> Node | None:
        if not (found := self._on_a_grid(np.atleast_1d(values), 1)):
            return None
        steps, scale = found
        zero = int(np.clip(0, -128 - int(steps.min()), 127 - int(steps.max())))
        constant = build.constant((steps + zero).reshape(values.shape), DType.I8)
        return build.reinterpret(constant, Quant.of(scale.item(), zero))

    def _into(self, x: Node, out: Output) -> Node | None:
        """What quantising `x` gives, if integers can compute it."""
        build, op = Builder(x.layer), x.op
        if y := self.integers_of(x):
            return arithmetic.requantize(build, y, out)
        if isinstance(op, _REARRANGING | ops.Concat):
            parts = list(filter(None, (self._into(part, out) for part in x.operands)))
            return build.apply(op, *parts) if len(parts) == len(x.operands) else None
        if isinstance(op, ops.Unary) and op.activation.name in ("relu", "clip"):
            low, high = op.activation.parameters or (0, np.inf)
            bounds = np.clip([low, high], *out.bounds).tolist()
            return self._into(x.operands[0], replace(out, bounds=tuple(bounds)))
        if isinstance(op, ops.Reduce) and op.kind in ("mean", "sum"):
            return self._reduced(x, op, out)
        if isinstance(op, ops.Binary) and (y := self._with_bias(x, op, out)):
            return y
        operands = list(filter(None, map(self.integers_of, x.operands)))
        return self._computed(x, operands, out) if len(operands) == len(x.operands) else None

    def _reduced(self, x: Node, op: ops.Reduce, out: Output) -> Node | None:
        build, axes = Builder(x.layer), []
        while isinstance(x.op, ops.Reduce) and x.op.kind == op.kind:
            axes.append(x.op.axis)
            (x,) = x.operands
        y = self.integers_of(x)
        return y and arithmetic.reduce(
            build, y, "sum" if op.kind == "sum" else "mean", axes, True, out
        )

    def _with_bias(self, x: Node, op: ops.Binary, out: Output) -> Node | None:
        match op.function, x.operands:
            case "add", (
                Node(ops.Linear(bias=None) as linear) as product,
                Node(ops.Constant(bias)),
            ):
                if bias.size == bias.shape[-1] == product.shape[-1]:
                    biased = Node(
                        replace(linear, bias=bias.ravel()), product.operands, product.layer
                    )
                    return self._into(biased, out)
        return None

    def _computed(self, x: Node, operands: Sequence[Node], out: Output) -> Node | None:
        build = Builder(x.layer)
        match op := x.op:
            case ops.Linear() | ops.Conv() | ops.Depthwise() if op.activation == IDENTITY:
                return self._weighted(build, op, operands[0], out)
            case ops.Binary("add" | "subtract" as function):
                return arithmetic.add(build, function, operands[0], operands[1], out)
            case ops.Binary("multiply"):
                return arithmetic.multiply(build, operands[0], operands[1], out)
            case ops.MatMul():
                return arithmetic.matmul(build, operands[0], operands[1], out)
            case ops.Pool() if not x.timed:
                return arithmetic.requantize(build, build.apply(op, *operands), out)
            case ops.Unary(Activation("softmax")):
                y = activations.softmax(
                    build, operands[0], 1, Output(DType.I8, Quant.of(1 / 256, -128))
                )
                return arithmetic.requantize(build, y, out)
            case ops.Unary() if op.activation.elementwise:
                return activations.tabulated(build, operands[0], op.activation, out)
        return None

    def _weighted(self, build: Builder, op: _Weighted, x: Node, out: Output) -> Node | None:
        if not (found := self._on_a_grid(op.kernel, op.kernel.shape[-1])):
            return None
        steps, scales = found
        bias = (
            None
            if op.bias is None
            else np.rint(op.bias / (arithmetic.step(x) * scales.astype(float)))
        )
        if bias is not None and np.abs(bias).max() >= 2**31:
            return None
        op = op.with_kernel(steps, None if bias is None else bias.astype(np.int64))
        epilogue = arithmetic.weighted_epilogue(x, scales, out, wide=False)
        return build.apply(replace(op, epilogue=epilogue), x)
