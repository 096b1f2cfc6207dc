"""Gives each op's matrices the form in which the C holds them, so that the graph shows it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nnetgen.ir import Activation, Array, Graph, Node, ops
from nnetgen.ir.matrix import StoredMatrix
from nnetgen.ir.phases import Phase, phases
from nnetgen.ir.types import Quant
from nnetgen.options import Precision
from nnetgen.quant import rounding
from nnetgen.quant.policy import Policy
from nnetgen.quant.sparsity import SPARSE_BELOW_FOR_BLOCKS, SPARSE_BELOW_FOR_STEPS, find_pattern

# Weights below this share of their matrix's largest change no result, and make subnormal products,
# which are slow.
_NEGLIGIBLE = 1e-30


def assign_storage(
    graphs: Mapping[str, Graph], policy: Policy, block: int, for_file: bool
) -> dict[str, Graph]:
    """`block` is the rows that a matmul takes at once. For a weights file, the values may not
    decide how a matrix is laid out, and each layer keeps the precision that stored files have."""
    policy = policy.sparing_minor_layers(graphs.values())
    policy = policy if for_file else policy.sparing_narrow_heads(graphs.values())
    return {name: _assigned(graph, policy, block, for_file) for name, graph in graphs.items()}


def _assigned(graph: Graph, policy: Policy, block: int, for_file: bool) -> Graph:
    graph = graph.with_bodies(lambda body: _assigned(body, policy, block, for_file))
    known = phases(graph)

    def stored(node: Node, weights: Array) -> StoredMatrix:
        if isinstance(node.op, ops.Lookup):
            return store_table(weights, policy.for_table(node.layer))
        is_cell = isinstance(node.op, ops.Recurrent)
        held = known[node] == Phase.HELD and not is_cell
        many_rows = not is_cell and block > 2 and any((n or 1) > 2 for n in node.shape[:-1])
        share = SPARSE_BELOW_FOR_BLOCKS if many_rows else SPARSE_BELOW_FOR_STEPS
        precision = policy.for_matrix(node.layer, weights.shape, held)
        return store_matrix(weights, precision, 0 if for_file else share)

    def rule(node: Node, original: Node) -> Node | None:
        if not isinstance(node.op, ops.Weighted) or node.type.quant:
            return None
        matrices = node.op.matrices(node.operands[0].type)
        op = replace(node.op, stored={role: stored(original, x) for role, x in matrices.items()})
        if not for_file and all(matrix.quantizes_inputs for matrix in op.stored.values()):
            op = _with_coarse_tanh(op)
        return Node(op, node.operands, node.layer)

    return graph.rewritten(rule)


def _with_coarse_tanh(op: ops.Weighted) -> ops.Weighted:
    """Gates stay exact, since a cell's memory hangs on their last digits."""
    if isinstance(op, ops.Linear | ops.Conv | ops.Recurrent) and op.activation.name == "tanh":
        return replace(op, activation=Activation("coarse_tanh"))
    return op


def store_matrix(weights: Array, precision: Precision, sparse_below: float) -> StoredMatrix:
    """(inputs, outputs) weights, with one scale for each output."""
    if (negligible := (sizes := np.abs(weights)) < _NEGLIGIBLE * min(sizes.max(), 1)).any():
        weights = np.where(negligible, np.float32(0), weights)
    pattern = find_pattern(weights, precision == "int8", sparse_below)
    rest, diagonal = pattern.split(weights) if pattern else (weights, None)
    block = (pattern.outputs, pattern.inputs) if pattern else None
    if precision == "float32":
        return StoredMatrix(rest, None, block, diagonal)
    values, scales = (rounding.to_int8 if precision == "int8" else rounding.to_float16)(rest)
    return StoredMatrix(values, Quant(scales, axis=1), block, diagonal)


def store_table(table: Array, precision: Precision) -> StoredMatrix:
    if precision == "float32":
        return StoredMatrix(table)
    values, scale = rounding.to_float16(table, None)
    return StoredMatrix(values, Quant(scale))
