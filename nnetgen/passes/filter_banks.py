"""Finds the matmuls of a spectrum whose weights are bands, as those of a mel filter bank are."""

from nnetgen.ir import Builder, Graph, Node, ops
from nnetgen.passes.settings import Settings
from nnetgen.quant.spectral import spectral_nodes

_MOST_SHARE = 0.4


def find_filter_banks(graph: Graph, settings: Settings) -> Graph:
    spectral = spectral_nodes(graph)

    def rule(node: Node, original: Node) -> Node | None:
        op = node.op
        if not isinstance(op, ops.Linear) or op.epilogue or node.operands[1:]:
            return None
        bank, build = ops.FilterBank(op.weights), Builder(node.layer)
        if original.operands[0] not in spectral or op.weights.min() < 0:
            return None
        if sum(map(len, bank.bands)) > _MOST_SHARE * op.weights.size:
            return None
        y = build.apply(bank, *node.operands)
        return build.activate(y if op.bias is None else build.add(y, op.bias), op.activation)

    return graph.rewritten(rule) if spectral else graph
