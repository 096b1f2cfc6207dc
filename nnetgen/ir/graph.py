"""Nodes, ports and whole graphs. A node checks itself when made, so every graph is well formed."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from nnetgen import limits
from nnetgen.errors import LayerError, NeedsLength
from nnetgen.ir import ops
from nnetgen.ir.ops import Op
from nnetgen.ir.shapes import describe, step_size
from nnetgen.ir.time_rules import PER_STEP, TimeRule
from nnetgen.ir.types import TensorType


class Node:
    """One op applied to its operands, and the tensor that results. It never changes."""

    __slots__ = ("dtype", "layer", "op", "operands", "rank", "shape", "time_rule", "timed", "type")
    __match_args__ = ("op", "operands")

    def __init__(self, op: Op, operands: tuple["Node", ...], layer: str) -> None:
        self.op, self.operands, self.layer = op, operands, layer
        result = op.infer(*[operand.type for operand in operands])
        self.type: TensorType = result
        self.dtype, self.shape, self.rank = result.dtype, result.shape, len(result.shape)
        self.timed = result.time_axis is not None
        _check_size(self)
        self.time_rule: TimeRule = PER_STEP
        if operands and operands[0].timed:
            self.time_rule = op.time_rule(operands[0].type, result)

    @property
    def across_steps(self) -> bool:
        """Whether the op looks across steps, rather than treating each step by itself."""
        return self.time_rule is not PER_STEP

    @property
    def macs(self) -> int:
        return self.op.macs(self.type, *(operand.type for operand in self.operands))

    def __repr__(self) -> str:
        return f"<{type(self.op).__name__} {self.type} of {self.layer}>"


def _check_size(node: Node) -> None:
    shape = node.shape
    if shape.count(None) > 1:
        raise NeedsLength("it pairs every step with every other")
    if any(length is not None and length < 1 for length in shape):
        raise LayerError(f"its result, of shape {describe(shape)}, is empty")
    if step_size(shape) > limits.TENSOR_ELEMENTS:
        raise LayerError(
            f"its result, of shape {describe(shape)}, "
            f"is past the limit of {limits.TENSOR_ELEMENTS:,} values"
        )


@dataclass(frozen=True)
class Port:
    """A named input or output, of its node's type. A `held` input has a setter."""

    name: str
    node: Node
    held: bool = False

    @property
    def integer(self) -> bool:
        return self.node.dtype.is_integer


def in_order(
    roots: Iterable[Node], operands: Callable[[Node], tuple[Node, ...]] = lambda x: x.operands
) -> tuple[Node, ...]:
    """Every node that `roots` need, operands first. Iterative, since graphs can be very deep."""
    done: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            done[node] = None
        elif node not in done:
            stack.append((node, True))
            stack.extend([(operand, False) for operand in reversed(operands(node))])
    return tuple(done)


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    # Each State node's value for the next run.
    updates: Mapping[Node, Node] = field(default_factory=dict)
    # The result of each of the source's layers, in order, for reports.
    layers: Mapping[str, Node] = field(default_factory=dict)

    @property
    def results(self) -> tuple[Node, ...]:
        return (*(port.node for port in self.outputs), *self.updates.values())

    @property
    def roots(self) -> tuple[Node, ...]:
        return (*(port.node for port in self.inputs), *self.updates, *self.results)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return in_order(self.roots)

    @property
    def all_nodes(self) -> list[Node]:
        """Those in the bodies of loops too."""
        bodies = (node.op.body for node in self.nodes if isinstance(node.op, ops.Scan))
        return [*self.nodes, *(node for body in bodies for node in body.nodes)]

    @cached_property
    def uses(self) -> Counter[Node]:
        """How often each node is read, by other nodes and as a result."""
        return Counter([*(x for node in self.nodes for x in node.operands), *self.results])

    @property
    def is_quantized(self) -> bool:
        return any(node.type.quant for node in self.all_nodes)

    @property
    def is_exact(self) -> bool:
        """Whether it is quantised and does no arithmetic in floats, so that no bit may differ."""
        exact = ops.Input | ops.State | ops.Constant | ops.Movement | ops.Dequantize | ops.Cast
        floats = (node for node in self.all_nodes if node.dtype.is_float)
        return self.is_quantized and all(isinstance(node.op, exact) for node in floats)

    @property
    def streams(self) -> bool:
        return any(port.node.timed for port in self.inputs)

    def rewritten(self, rule: Callable[[Node, Node], Node | None]) -> "Graph":
        """Rebuild from the inputs up. `rule(node, original)` may give a replacement of the same
        type for `node`, which is `original` with its operands already replaced."""
        new: dict[Node, Node] = {}
        for original in self.nodes:
            operands = tuple([new[operand] for operand in original.operands])
            node = original
            if operands != original.operands:
                node = Node(original.op, operands, original.layer)
            node = new[original] = rule(node, original) or node
            assert node is original or node.type == original.type, f"{original} became {node}"
        return self.replacing(new)

    def with_bodies(self, change: Callable[["Graph"], "Graph"]) -> "Graph":
        """The same, with the body of each loop changed."""

        def rule(node: Node, original: Node) -> Node | None:
            if not isinstance(op := node.op, ops.Scan):
                return None
            return Node(replace(op, body=change(op.body)), node.operands, node.layer)

        return self.rewritten(rule) if len(self.all_nodes) > len(self.nodes) else self

    def replacing(self, new: Mapping[Node, Node]) -> "Graph":
        """The graph whose results are what `new` has for these. Inputs and states stay."""
        if all(new[result] is result for result in self.results):
            return self
        return Graph(
            self.inputs,
            tuple(replace(port, node=new[port.node]) for port in self.outputs),
            {state: new[value] for state, value in self.updates.items()},
            {name: new[node] for name, node in self.layers.items() if node in new},
        )
