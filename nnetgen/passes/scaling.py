"""Folds per-feature scaling and shifting, such as batch normalisation, into adjacent weights."""

from dataclasses import dataclass

import numpy as np

from nnetgen.ir import IDENTITY, Array, Graph, Node, ops
from nnetgen.ir.builder import as_float32
from nnetgen.passes.settings import Settings

# Folding a shift forward subtracts it after the matmul and not before. Past this size, the
# cancellation would cost accuracy.
LARGEST_FOLDED_SHIFT = 64.0
LARGEST_FOLDED_SCALE = 1e12


@dataclass(frozen=True)
class Scaling:
    """operand * scale + shift, with one scale and shift for each feature."""

    operand: int
    scale: Array
    shift: Array


def as_scaling(node: Node) -> Scaling | None:
    op, features = node.op, node.shape[-1] if node.shape else None
    if not isinstance(op, ops.Binary) or op.activation != IDENTITY or features is None:
        return None
    if not node.dtype.is_float:
        return None
    for index, (x, other) in enumerate((node.operands, node.operands[::-1])):
        if not isinstance(other.op, ops.Constant) or x.shape != node.shape:
            continue
        if other.op.value.size != other.shape[-1] or not np.isfinite(other.op.value).all():
            continue
        value = np.broadcast_to(other.op.value.ravel().astype(np.float64), features)
        one, zero = np.ones(features), np.zeros(features)
        match op.function, index:
            case "add", _:
                return Scaling(index, one, value)
            case "multiply", _:
                return Scaling(index, value, zero)
            case "subtract", _:
                return Scaling(index, -one, value) if index else Scaling(index, one, -value)
            case "divide", 0 if value.all():
                return Scaling(index, 1 / value, zero)
    return None


def _bias(
    bias: Array | None, scale: Array | float, shift: Array, keep_zeros: bool = False
) -> Array | None:
    if bias is None:
        return as_float32(shift) if keep_zeros or shift.any() else None
    return as_float32(bias * scale + shift)


def _keeps_range(scale: Array) -> bool:
    """Whether weights that are scaled so stay far from the ends of float32's range."""
    sizes = np.abs(scale)
    return bool(
        sizes.max() < LARGEST_FOLDED_SCALE and not 0 < sizes.max() < 1 / LARGEST_FOLDED_SCALE
    )


def fold_scaling_backward(graph: Graph, settings: Settings) -> Graph:
    """Into the outputs of the matmul or table before it. For a weights file, no choice may
    depend on values, as whether one can divide by them does."""

    def rule(node: Node, original: Node) -> Node | None:
        scaling = as_scaling(node)
        if not scaling or graph.uses[original.operands[scaling.operand]] > 1:
            return None
        x, scale, shift = node.operands[scaling.operand], scaling.scale, scaling.shift
        divides = isinstance(node.op, ops.Binary) and node.op.function == "divide"
        if divides if settings.fixed_layout else not _keeps_range(scale):
            return None
        op: ops.Op
        match x.op:
            case _ if len(x.operands) != 1:
                return None
            case ops.Lookup():
                op = ops.Lookup(as_float32(x.op.table * scale + shift))
            case ops.Linear() | ops.Conv() | ops.Depthwise() if x.op.activation == IDENTITY:
                bias = _bias(x.op.bias, scale, shift, settings.fixed_layout)
                op = x.op.with_kernel(as_float32(x.op.kernel * scale), bias)
            case _:
                return None
        return Node(op, x.operands, x.layer)

    return graph.rewritten(rule)


def fold_scaling_forward(graph: Graph, settings: Settings) -> Graph:
    """Into the inputs of the matmul after it. Not for a weights file, since the values decide
    whether it is accurate."""

    def rule(node: Node, original: Node) -> Node | None:
        while folded := _take_in_scaling(node):
            node = folded
        return node

    if settings.policy.needs_normalized_inputs or settings.fixed_layout:
        return graph
    return graph.rewritten(rule)


def _is_rounded_product(x: Node) -> bool:
    """A shift of such a value has cancelled in the model itself. Any other shift may take an offset
    off the data exactly, and what is left would drown in the rounding of the matmul."""
    scaling = as_scaling(x)
    return bool(scaling and (np.abs(np.frexp(scaling.scale)[0]) != 0.5).all())


def _take_in_scaling(node: Node) -> Node | None:
    op = node.op
    if not isinstance(op, ops.Linear | ops.Conv) or not (scaling := as_scaling(node.operands[0])):
        return None
    shifts = (op.kernel * scaling.shift[:, None]).reshape(-1, op.kernel.shape[-1])
    # Padding is not shifted, so a padded convolution cannot take a shift in.
    padded = isinstance(op, ops.Conv) and any(w.before or w.after for w in op.windows)
    operands = node.operands[0].operands[scaling.operand], *node.operands[1:]
    if shifts.any() and (padded or not _is_rounded_product(operands[0])):
        return None
    too_far = np.linalg.norm(shifts, axis=0).max() > LARGEST_FOLDED_SHIFT
    if too_far or not _keeps_range(scaling.scale):
        return None
    scaled, bias = as_float32(op.kernel * scaling.scale[:, None]), _bias(op.bias, 1, shifts.sum(0))
    return Node(op.with_kernel(scaled, bias), operands, node.layer)
