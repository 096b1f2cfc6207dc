"""One loop that takes a tile of steps through several layers.

What only the loop needs is local to it, so the compiler can keep that in registers.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from nnetgen.ir import IDENTITY, Activation, Builder, Node, ops
from nnetgen.plan import kernels
from nnetgen.plan.along_time.history import History
from nnetgen.plan.along_time.narrow import TILE_STEPS, channels
from nnetgen.plan.kernels import FUSED, Kernel
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import View
from nnetgen.plan.program import Argument, Buffer, Count, Pointer, Struct, Variable
from nnetgen.plan.rules import apply_rule
from nnetgen.plan.rules.arithmetic import activate
from nnetgen.plan.subroutines import Parameters


class FusedLoop:
    """`given` and `kept` are the tiles that it reads, and those that it writes for later."""

    def __init__(
        self,
        lowering: Lowering,
        group: Sequence[Node],
        matrices: Mapping[Node, Struct],
        given: Mapping[Node, Pointer],
        kept: Mapping[Node, Pointer],
        history: History | None,
    ) -> None:
        self._lowering, self._group = lowering, group
        self._parameters = own = Parameters()
        self._tiles = {x: own.array("in", tiles) for x, tiles in given.items()}
        self._tiles |= {x: own.array("out", tiles, is_written=True) for x, tiles in kept.items()}
        self._sums = dict(self._sums_after_matmuls())
        self._matrices = {x: own.struct(matrices[x]) for x in group if x in matrices}
        for node, matrix in self._matrices.items():
            activation = FUSED.get(self._fused_activation(node), FUSED[IDENTITY])
            matrix.fields = {**matrix.fields, "activation": activation}
        self._taps: tuple[Argument, ...] = ()
        if history and isinstance(conv := group[0].op, ops.Conv):
            self._taps = (
                own.array("history", history.rings),
                own.number("capacity", history.capacity),
                channels(group[0].operands[0]),
                own.number("dilation", conv.windows[0].dilation),
                own.number("top", history.top),
            )
        # The other operands are the same at every step.
        outside = dict.fromkeys(x for node in group for x in node.operands if x not in group)
        rows = {x: lowering.views[x] for x in outside if x not in given}
        self._repeated = {
            x: View(own.array("operand", row.start), (channels(x), 1), (row.strides[2], 0))
            for x, row in rows.items()
        }

    def call(self, steps: Count) -> None:
        lowering, count = self._lowering, self._parameters.number("steps", steps)
        with lowering.apart() as body:
            tiles = self._number("tiles", kernels.TILES, count)
            with lowering.chunks(tiles, 1) as (index, _):
                self._steps(index * TILE_STEPS, TILE_STEPS)
            singles = self._number("singles", kernels.SINGLE_STEPS, count)
            with lowering.chunks(singles, 1) as (index, _):
                self._steps(self._number("step", kernels.STEP_AFTER, tiles, index), 1)
        kernel, arguments = lowering.subroutines.find(lowering.stage.layer, body, self._parameters)
        lowering.call(kernel, *arguments)

    def _number(self, name: str, kernel: Kernel, *arguments: Argument) -> Count:
        variable = Variable(name)
        self._lowering.call(kernel, *arguments, result=variable)
        return Count(1, variable)

    def _sums_after_matmuls(self) -> Iterator[tuple[Node, Node]]:
        """Each matmul that can do the addition which follows it, and that addition."""
        for node, total in zip(self._group, self._group[1:], strict=False):
            if (
                isinstance(node.op, ops.Linear | ops.Conv)
                and (node.op.activation, len(node.operands)) == (IDENTITY, 1)
                and isinstance(total.op, ops.Binary)
                and total.op.function == "add"
                and node in total.operands
                and self._lowering.graph.uses[node] == 1
                and all(self._is_tile_like(x, total) for x in total.operands)
            ):
                yield node, total

    def _is_tile_like(self, x: Node, other: Node) -> bool:
        return (x in self._tiles or x in self._group) and x.shape == other.shape

    def _activation(self, matmul: Node) -> Activation:
        op = self._sums.get(matmul, matmul).op
        assert isinstance(op, ops.Linear | ops.Conv | ops.Binary)
        return op.activation

    def _fused_activation(self, matmul: Node) -> Activation:
        """An addend that is repeated is added afterwards, and so before the activation."""
        is_last = all(self._is_tile_like(x, matmul) for x in matmul.operands[1:])
        return (
            self._activation(matmul) if is_last and self._activation(matmul) in FUSED else IDENTITY
        )

    def _steps(self, first: Count, steps: int) -> None:
        """The layers, for a tile or for a single step. Each value is of shape (channels, steps)."""
        views = dict(self._repeated)
        for node in dict.fromkeys([*self._tiles, *self._group]):
            if node in self._tiles:
                start = self._tiles[node] + first * channels(node)
            else:
                name = self._parameters.names.claim("tile" if steps > 1 else "row")
                start = Pointer(Buffer(name, "", channels(node) * steps, "local"))
            views[node] = View.packed(start, (channels(node), steps))
        for node in self._group:
            if node in self._matrices:
                self._multiply(node, views, first, steps)
            elif node not in self._sums.values():
                self._apply(node.op, views[node], [views[x] for x in node.operands])

    def _multiply(self, node: Node, views: Mapping[Node, View], first: Count, steps: int) -> None:
        total = self._sums.get(node)
        addends = [x for x in total.operands if x is not node] if total else node.operands[1:]
        out, matrix = views[total or node], self._matrices[node]
        addend = next((views[x].start for x in addends if self._is_tile_like(x, node)), None)
        if isinstance(node.op, ops.Conv):
            source = *self._taps, first
            self._lowering.call(kernels.TIME_CONV, matrix, out.start, *source, addend, steps)
        else:
            start = views[node.operands[0]].start
            self._lowering.call(kernels.TIME_MATMUL, matrix, out.start, start, addend, steps)
        if addends and not addend:
            self._apply(ops.Binary("add"), out, [out, views[addends[0]]])
        if self._fused_activation(node) != self._activation(node):
            activate(self._lowering, self._activation(node), out, out)

    def _apply(self, op: ops.Op, out: View, operands: list[View]) -> None:
        """An op's usual rule."""
        build = Builder(self._lowering.stage.layer)
        op = replace(op, axis=0) if isinstance(op, ops.Slice | ops.Concat) else op
        node = build.apply(op, *(build.input(view.shape) for view in operands))
        self._lowering.aliases[node] = out
        apply_rule(self._lowering, node, operands)
        self._lowering.copy(out, self._lowering.views[node])
