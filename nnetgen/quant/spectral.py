"""Finds the signal processing around a network, whose values span too much for integers."""

from nnetgen.ir import Graph, Node, ops

_SIGNAL = ops.Fourier | ops.FilterBank | ops.OverlapAdd
_LEARNED = ops.Weighted | ops.Depthwise


def spectral_nodes(graph: Graph) -> set[Node]:
    """The transforms, and all that lies between one of them and a port or a learned layer."""
    after, before = set[Node](), set[Node]()
    for node in graph.nodes:
        follows = not isinstance(node.op, _LEARNED) and not after.isdisjoint(node.operands)
        after |= {node} if follows or isinstance(node.op, _SIGNAL) else set()
    for node in reversed(graph.nodes):
        if node in before or isinstance(node.op, _SIGNAL):
            before |= {x for x in node.operands if not isinstance(x.op, _LEARNED)}
    return after | before
