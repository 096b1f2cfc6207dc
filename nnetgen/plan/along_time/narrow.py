"""Chooses the layers that are too narrow to fill a vector, and are vectorised along time."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from nnetgen.ir import Graph, Node, ops
from nnetgen.ir.phases import Phase
from nnetgen.quant.sparsity import PANEL

TILE_STEPS = 32  # NNET_TILE_STEPS in the runtime
NARROW_CHANNELS = 16
# A gated layer is twice as wide as the stream that it reads.
_MOST_CHANNELS = 2 * NARROW_CHANNELS
# In vector instructions for each step: what a matmul of rows spends on a row beside its products,
# and what it takes to move one value into a tile or out of one.
_ROW_COST, _MOVE_COST = 16, 2
_LANES = 8


def channels(node: Node) -> int:
    return node.shape[-1] or 0


def whole_tiles(steps: int) -> int:
    return steps + -steps % TILE_STEPS


def varies(node: Node, phases: Mapping[Node, Phase]) -> bool:
    """Whether an operand differs from one step to the next."""
    return node.shape[1] != 1 and (not node.timed or phases[node] == Phase.STREAM)


def find_narrow(graph: Graph, phases: Mapping[Node, Phase], taken: Collection[Node]) -> set[Node]:
    """`taken` are nodes that are lowered in some other way."""
    able = {node for node in graph.nodes if node not in taken and _fits_a_tile(node, graph, phases)}
    users: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for operand in node.operands:
            users[operand].append(node)
    narrow: set[Node] = set()
    for region in _connected(able, users):
        given = {x for node in region for x in node.operands if varies(x, phases)} - region
        wanted = {x for x in region if graph.uses[x] > sum(user in region for user in users[x])}
        if _is_worthwhile(region, given | wanted):
            narrow |= region
    return narrow


def _fits_a_tile(node: Node, graph: Graph, phases: Mapping[Node, Phase]) -> bool:
    phase, op = Phase.STREAM if graph.streams else Phase.CALL, node.op
    tensors = node, *node.operands
    if phases[node] != phase or not all(map(_is_sequence, tensors)):
        return False
    if not (node.timed or (not graph.streams and (node.shape[1] or 0) >= TILE_STEPS)):
        return False
    if any(phases[x] != phase for x in node.operands if varies(x, phases)):
        return False
    match op:
        case ops.Linear() | ops.Conv():
            matrix = op.stored[""]
            windows = op.windows if isinstance(op, ops.Conv) else ()
            return (
                (matrix.precision, matrix.block) == ("float32", None)
                and op.activation.elementwise
                and varies(node.operands[0], phases)
                and all(
                    x.stride == 1 and (node.timed or min(x.before, x.after) >= 0) for x in windows
                )
            )
        case ops.Unary() | ops.Binary():
            return op.activation.elementwise
        case ops.Slice() | ops.Concat():
            return op.axis == 2 and all(varies(x, phases) for x in node.operands)
    return False


def _is_sequence(node: Node) -> bool:
    is_one = node.rank == 3 and node.shape[0] == 1
    return is_one and node.dtype.is_float and 0 < channels(node) <= _MOST_CHANNELS


def _connected(nodes: set[Node], users: Mapping[Node, list[Node]]) -> Iterator[set[Node]]:
    left = set(nodes)
    while left:
        region, reached = set[Node](), [left.pop()]
        while reached:
            region.add(node := reached.pop())
            neighbours = left.intersection([*node.operands, *users[node]])
            left -= neighbours
            reached += neighbours
        yield region


def _is_worthwhile(region: set[Node], moved: set[Node]) -> bool:
    """A single step is slower in tiles, so they are kept for networks that are mostly narrow."""
    narrow_macs = macs = saved = 0.0
    for node in region:
        if isinstance(node.op, ops.Linear | ops.Conv):
            inputs, outputs = node.op.stored[""].values.shape
            macs += inputs * outputs
            narrow_macs += inputs * outputs * (channels(node.operands[0]) <= NARROW_CHANNELS)
            saved += inputs * (-outputs % PANEL) / _LANES + _ROW_COST
    # One channel lies in a tile as it does anywhere else.
    spent = _MOVE_COST * sum(channels(node) for node in moved if channels(node) > 1)
    return 2 * narrow_macs > macs and saved > spent
