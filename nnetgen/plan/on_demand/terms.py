"""Works out what one value of an output is made of, back to the tensors that a step computes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnetgen.errors import NnetgenError
from nnetgen.ir import Array, Graph, Node, Port, ops
from nnetgen.ir.graph import in_order
from nnetgen.ir.phases import Phase, phases
from nnetgen.ir.shapes import step_shape, step_size

# Each term is a statement of the getter.
MOST_TERMS = 200
REDUCTIONS: dict[ops.Reduction, ops.BinaryFunction] = {
    "sum": "add",
    "mean": "add",
    "product": "multiply",
    "max": "maximum",
    "min": "minimum",
}


@dataclass(frozen=True)
class Term:
    """For the output's value `index`, value `first + stride * index` of one step of a node."""

    node: Node
    first: int
    stride: int
    operands: tuple["Term", ...] = ()
    why_stored: str = ""  # if the getter only reads it

    def walk(self) -> Iterator["Term"]:
        """Each term once, operands first."""
        yield from dict.fromkeys([*(x for operand in self.operands for x in operand.walk()), self])

    @property
    def is_matmul(self) -> bool:
        return isinstance(self.node.op, ops.Linear) and not self.why_stored


@dataclass(frozen=True)
class Deferral:
    whole: Graph
    terms: Mapping[Port, Term]
    stored: tuple[Node, ...]  # the tensors that getters read
    graph: Graph  # what is left for the steps. Its last outputs are those tensors.


def defer(graph: Graph, names: Collection[str]) -> Deferral:
    """Of the outputs, those with `names` go to getters."""
    wanted = [port for port in graph.outputs if port.name in names]
    others = [port for port in graph.outputs if port not in wanted]
    terms, stored, known = dict[Port, Term](), dict[Node, None](), phases(graph)
    # A tensor that one term needs whole is there for all of them to read.
    while wanted:
        whole = set(in_order([*(x.node for x in others), *graph.updates.values(), *stored]))
        terms = {port: _Tracer(port, whole, known).output() for port in wanted}
        every = [term for root in terms.values() for term in root.walk()]
        read = [
            x.node.operands[0] if x.is_matmul else x.node
            for x in every
            if x.is_matmul or x.why_stored
        ]
        if set(read) == set(stored):
            break
        stored = dict.fromkeys(read)
    for port, root in terms.items():
        if not any(term.is_matmul for term in root.walk()):
            last = next(
                x for x in root.walk() if x.why_stored and known[x.node] == known[port.node]
            )
            raise NnetgenError(f"--on-demand {port.name}: {last.node.layer} {last.why_stored}.")
    outputs = *others, *(Port(node.layer, node) for node in stored)
    return Deferral(
        graph, terms, tuple(stored), replace(graph, outputs=outputs) if wanted else graph
    )


class _Tracer:
    def __init__(self, port: Port, whole: Collection[Node], known: Mapping[Node, Phase]) -> None:
        self._port, self._whole, self._phases = port, whole, known
        self._indices = np.arange(step_size(port.node.shape))
        self._count = 0

    def output(self) -> Term:
        return self._term(self._port.node, 0, 1)

    def _term(self, node: Node, first: int, stride: int) -> Term:
        self._count += 1
        if self._count > MOST_TERMS:
            raise NnetgenError(
                f"--on-demand {self._port.name}: each value would take over {MOST_TERMS} "
                "operations after its matmuls. Leave the option out for this output."
            )
        if why := self._obstacle(node):
            return Term(node, first, stride, why_stored=why)
        operands = []
        for operand, positions in _sources(node):
            own = positions.ravel()[first + stride * self._indices]
            step = int(own[1] - own[0]) if len(own) > 1 else 0
            if not np.array_equal(own, own[0] + step * self._indices):
                return Term(node, first, stride, why_stored="mixes the order of its values")
            operands.append((operand, int(own[0]), step))
        return Term(node, first, stride, tuple(self._term(*operand) for operand in operands))

    def _obstacle(self, node: Node) -> str:
        op = node.op
        if not all(x.dtype.is_float for x in (node, *node.operands)):
            return "does not compute in floats"
        if isinstance(op, ops.Unary) and not op.activation.elementwise:
            return (
                f"takes a {op.activation.name}, which needs every value to give any one. "
                "A model that ends in the logits would do"
            )
        computes = isinstance(op, ops.Linear | ops.Unary | ops.Binary) or (
            isinstance(op, ops.Reduce) and op.kind in REDUCTIONS
        )
        moves = isinstance(op, ops.Reshape | ops.Transpose | ops.Slice | ops.Repeat)
        if node.across_steps or not (computes or moves):
            return "cannot be computed one value at a time. Only dense and elementwise layers can"
        if node in self._whole:
            return "is computed in full anyway, since something else needs it"
        if self._phases[node] < self._phases[self._port.node]:
            return "changes too seldom"
        return ""


def _sources(node: Node) -> Sequence[tuple[Node, Array]]:
    """For each value of a node, the position of each value that it is made of. A matmul's input is
    read whole, and is not listed."""

    def positions(x: Node) -> Array:
        return np.arange(step_size(x.shape)).reshape(step_shape(x.shape))

    x = node.operands[0]
    match op := node.op:
        case ops.Reshape():
            return [(x, positions(x))]
        case ops.Transpose():
            return [(x, positions(x).transpose(op.order))]
        case ops.Slice():
            return [(x, positions(x)[(slice(None),) * op.axis + (op.part,)])]
        case ops.Reduce():
            return [(x, part) for part in np.moveaxis(positions(x), op.axis, 0)]
    operands = node.operands[1:] if isinstance(op, ops.Linear) else node.operands
    return [(x, np.broadcast_to(positions(x), step_shape(node.shape))) for x in operands]
