"""Evens out the channels of an int8 tensor, which share one scale.

The layer before it scales each channel up, and the layers after it scale that channel down again.
"""

import numpy as np

from nnetgen.ir import Array, Graph, Node, ops
from nnetgen.ir.builder import as_float32
from nnetgen.quant.calibration.runs import Runs
from nnetgen.quant.calibration.weighted import Weighted
from nnetgen.quant.calibration.widths import readers_of, wide_nodes
from nnetgen.quant.policy import Policy

# A channel that was small in the data may be larger in use, so none gains more than this.
_LARGEST_GAIN = 8


def _passes_gains(node: Node) -> bool:
    match op := node.op:
        case ops.Unary():
            return op.activation.name in ("relu", "leaky_relu")
        case ops.Pad():
            return not op.value and op.axis < node.rank - 1
        case ops.Reduce():
            return op.kind in ("mean", "max") and op.axis < node.rank - 1
        case ops.Reshape():
            return node.shape[-1:] == node.operands[0].shape[-1:]
    return isinstance(op, ops.Pool) and op.time_fill is None


def _by_input(op: ops.Op) -> Array:
    """The largest weight of each input, as a share of its output's largest."""
    assert isinstance(op, Weighted)
    sizes = np.abs(op.kernel).astype(float)
    sizes = sizes.reshape(-1, *sizes.shape[-2:])
    return np.asarray((sizes / sizes.max((0, 1)).clip(1e-30)).max((0, 2)))


def equalized(graph: Graph, floats: Runs, policy: Policy) -> Graph:
    readers, wide = readers_of(graph), wide_nodes(graph, policy)
    raised: dict[Node, Array] = {}
    lowered: dict[Node, Array] = {}
    for node in (x for x in graph.nodes if isinstance(x.op, Weighted) and x not in wide):
        between, ends = [node], []
        for x in between:
            between += filter(_passes_gains, readers[x])
            ends += [reader for reader in readers[x] if not _passes_gains(reader)]
        is_free = set(between).isdisjoint(graph.results) and all(
            isinstance(x.op, Weighted) and x.layer not in policy.kept_float for x in (node, *ends)
        )
        if is_free:
            # The first values that are stored are those after a ReLU.
            is_clamped = len(readers[node]) == 1 and isinstance(readers[node][0].op, ops.Unary)
            raised[node] = _gains(floats[between[is_clamped]], ends)
            lowered |= dict.fromkeys(ends, raised[node])

    def rule(node: Node, original: Node) -> Node | None:
        if original not in raised and original not in lowered:
            return None
        op = node.op
        assert isinstance(op, Weighted)
        gains, losses = (each.get(original, np.ones(1)) for each in (raised, lowered))
        kernel = op.kernel * gains / (losses if isinstance(op, ops.Depthwise) else losses[:, None])
        bias = None if op.bias is None else as_float32(op.bias * gains)
        return Node(op.with_kernel(as_float32(kernel), bias), node.operands, node.layer)

    return graph.rewritten(rule)


def _gains(values: Array, ends: list[Node]) -> Array:
    """A matmul's weights share a scale across their inputs too, so there they meet halfway."""
    sizes = np.abs(values).reshape(-1, values.shape[-1]).max(0).astype(float)
    gains = sizes.max() / sizes.clip(sizes.max() / 1e3 + 1e-30)
    if matmuls := [x for x in ends if not isinstance(x.op, ops.Depthwise)]:
        gains = np.sqrt(gains * np.max([_by_input(x.op) for x in matmuls], 0).clip(1e-3))
    gains = (gains / gains.min() if gains.all() else gains).clip(1, _LARGEST_GAIN)
    return np.asarray(np.floor(8 * gains) / 8)
