"""The state of quantising one graph, and the moves that every op's rule makes."""

import math
from dataclasses import replace

import numpy as np

from nnetgen.ir import Builder, DType, Graph, Node, Quant, ops
from nnetgen.ir.fixed_point import quantize
from nnetgen.nn.quantized.arithmetic import Output
from nnetgen.nn.quantized.saturating import LARGEST_RESULT, convert, from_plain
from nnetgen.quant.calibration import ranges
from nnetgen.quant.calibration.ranges import EVERYTHING, Range
from nnetgen.quant.calibration.runs import Runs
from nnetgen.quant.calibration.widths import clamps, readers_of, wide_nodes
from nnetgen.quant.policy import Policy
from nnetgen.quant.spectral import spectral_nodes

# So far below the largest of its row, a value has no share in a softmax of 16 bits.
_SOFTMAX_DEPTH = 12


class Quantizer:
    def __init__(self, graph: Graph, floats: Runs, policy: Policy) -> None:
        self.graph, self.policy = graph, policy
        self.readers, self._wide = readers_of(graph), wide_nodes(graph, policy)
        # The values of the float graph, and of the new one.
        self.floats, self.integers = floats, Runs(floats.given)
        # What stands for each node. Inputs, constants and kept layers are still in floats here.
        self.made: dict[Node, Node] = {}
        self.quantized: dict[Node, Node] = {}  # such floats as integers
        self.clamped: set[Node] = set()  # ReLUs and clips that the op before them has applied
        # h and c, for an LSTM's last state. Joined, they must share the coarser scale.
        self.halves: dict[Node, tuple[Node, Node]] = {}
        self._real: dict[Node, Node] = {}
        self._kept = {x for x in spectral_nodes(graph) if x.operands and x.dtype.is_float}

    def stays_in_floats(self, node: Node) -> bool:
        follows = isinstance(node.op, ops.Movement) and self._kept.issuperset(node.operands)
        if isinstance(node.op, ops.Result):
            follows = self.made[node.operands[0]].dtype.is_float
        if follows or node.layer in self.policy.kept_float:
            self._kept.add(node)
        return node in self._kept

    def dtype(self, node: Node) -> DType:
        return DType.I16 if node in self._wide else DType.I8

    # Ranges

    def only_reader(self, node: Node) -> Node | None:
        own = self.readers[node]
        is_only = len(own) == self.graph.uses[node] == 1
        return own[0] if is_only and own[0].layer not in self.policy.kept_float else None

    def what_matters(self, node: Node) -> Range:
        """Values past this range may saturate, since what reads them gives the same."""
        while (reader := self.only_reader(node)) and isinstance(
            reader.op, ops.Reshape | ops.Transpose
        ):
            node = reader
        if not reader or not isinstance(reader.op, ops.Unary):
            return EVERYTHING
        if reader.op.activation.name != "softmax":
            return ranges.flat_ends(reader.op.activation)[0]
        tops = self.floats[node].max(-1)
        # A row that is all masked has no largest value to speak of.
        return float(tops.min(initial=0, where=tops > -1e3)) - _SOFTMAX_DEPTH, math.inf

    def fitted(self, node: Node, dtype: DType | None = None, reach: float = 0) -> Output:
        """A type for the node's own values. Results as large as `reach` must not wrap around."""
        values, matters = self.floats[node], self.what_matters(node)
        dtype = dtype or self.dtype(node)
        ends, is_output = ranges.extent(values, matters), self._is_output(node)
        bounds = EVERYTHING
        if isinstance(node.op, ops.Unary):
            bounds = ranges.flat_ends(node.op.activation)[1]
        if any(port.held and port.node is node for port in self.graph.inputs):
            # Until it is set, its bytes are 0, and that must stand for 0.
            size = max(-ends[0], ends[1]) * (ranges.HEADROOM if dtype is DType.I16 else 128 / 127)
            return Output(dtype, Quant.of(ranges.spanning((-size, size), dtype).step))
        if not reach and (exact := ranges.for_whole_numbers(values, ends, dtype)):
            return Output(dtype, exact)
        if is_output and np.isfinite(bounds).all() and not clamps(node):
            ends = min(bounds[0], 0), max(bounds[1], 0)
        elif dtype is DType.I16:
            wider = np.clip(ranges.HEADROOM * np.array(ends), *matters).clip(*bounds)
            ends = ranges.extent(wider)
        elif not (is_output or isinstance(node.op, ops.Constant)):
            ends = ranges.least_error(values, ends)
        return Output(dtype, ranges.spanning(ends, dtype, reach / LARGEST_RESULT))

    def _is_output(self, node: Node) -> bool:
        while (reader := self.only_reader(node)) and isinstance(reader.op, ops.Movement):
            node = reader
        return any(port.node is node for port in self.graph.outputs)

    def output(self, node: Node, reach: float, dtype: DType | None = None) -> Output:
        """What an op is to write. That saves a pass where it suits a ReLU or a concatenation
        after it, so the op must keep to the bounds."""
        bounds = EVERYTHING
        if (reader := self.only_reader(node)) and clamps(reader):
            assert isinstance(reader.op, ops.Unary)
            node, bounds = reader, ranges.flat_ends(reader.op.activation)[1]
            self.clamped.add(node)
        reader = self.only_reader(node)
        if reader and isinstance(reader.op, ops.Concat) and self._wide.isdisjoint((node, reader)):
            node = reader
        return replace(self.fitted(node, dtype, reach), bounds=bounds)

    # Operands

    def integer(self, x: Node, dtype: DType | None = None) -> Node:
        """What stands for a float node, in integers. By default they have their own type."""
        y = self.made[x]
        if y.dtype.is_float and not isinstance(y.op, ops.Constant | ops.Cast):
            if x not in self.quantized:
                own = self.fitted(x)
                self.quantized[x] = Builder(x.layer).apply(ops.Quantize(own.dtype, own.quant), y)
            y = self.quantized[x]
        return y if y.type.quant and dtype in (None, y.dtype) else self.to(x, self.fitted(x, dtype))

    def to(self, x: Node, out: Output, layer: str = "") -> Node:
        """The same, in a given type. Values saturate."""
        y, build = self.made[x], Builder(layer or x.layer)
        if isinstance(y.op, ops.Constant) and y.dtype.is_float:
            values = quantize(y.op.value, out.dtype, out.quant).clip(*out.limits)
            return build.apply(ops.Constant(np.asarray(values), out.quant))
        if isinstance(y.op, ops.Cast) and y.dtype.is_float:
            return from_plain(build, y.operands[0], 1, out)
        return convert(build, self.integer(x), out)

    def truth(self, x: Node) -> Node:
        """Whether each value is not 0."""
        y, build = self.made[x], Builder(x.layer)
        if isinstance(y.op, ops.Cast) and y.dtype.is_float:
            return build.convert(y.operands[0], DType.BOOL)
        if isinstance(y.op, ops.Constant) and not y.type.quant:
            return build.constant(y.op.value != 0)
        y = self.integer(x) if x.dtype.is_float else y
        if not y.type.quant:
            return build.convert(y, DType.BOOL)
        return build.logical_not(build.binary("equal", build.reinterpret(y, None), y.type.zero))

    def real(self, x: Node) -> Node:
        y = self.made[x]
        if y.type.quant and y not in self._real:
            self._real[y] = Builder(y.layer).apply(ops.Dequantize(), y)
        return self._real.get(y, y)

    def like(self, x: Node, other: Node) -> Node:
        return (
            self.to(x, Output(other.dtype, quant)) if (quant := other.type.quant) else self.real(x)
        )

    def delivered(self, x: Node) -> Node:
        """An output, which has the model's type unless its layer is raised or kept."""
        if not x.dtype.is_float or x in self._kept or isinstance(self.made[x].op, ops.Cast):
            return self.real(x)
        dtype = DType.I16 if x.layer in self.policy.raised else self.policy.activations
        return Builder(x.layer).apply(ops.Dequantize(), self.integer(x, dtype))

    def state(self, node: Node, op: ops.State) -> Node:
        update = self.graph.updates[node]
        if not node.dtype.is_float or update.layer in self.policy.kept_float:
            return node
        both = np.array([ranges.extent(self.floats[x]) for x in (node, update)])
        quant = ranges.spanning(ranges.extent(2 * ranges.HEADROOM * both), DType.I16)
        initial = None if op.initial is None else quantize(op.initial, DType.I16, quant)
        y = Builder(node.layer).apply(
            ops.State(replace(op.type, dtype=DType.I16, quant=quant), initial)
        )
        self.integers[y] = quantize(self.floats[node], DType.I16, quant)
        return y
