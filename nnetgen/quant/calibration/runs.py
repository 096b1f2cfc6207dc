"""The values of nodes on the calibration data. Every array has the examples on a new first axis."""

from collections.abc import Mapping

import numpy as np

from nnetgen.ir import Array, Node, ops
from nnetgen.ir.evaluator import precisely
from nnetgen.ir.graph import in_order


class Runs:
    """A node is computed when it is first asked for."""

    def __init__(self, given: Mapping[Node, Array]) -> None:
        self.given, self._values = dict(given), dict(given)
        self._count = max(map(len, given.values()), default=1)
        self._further: dict[Node, list[Array]] = {}

    def __setitem__(self, node: Node, values: Array) -> None:
        self._values[node] = values

    def __getitem__(self, node: Node) -> Array:
        known = self._values
        for x in in_order([node], lambda x: () if x in known else x.operands):
            if x not in known:
                with np.errstate(all="ignore"):
                    known[x] = self._computed(x, [known[operand] for operand in x.operands])
        return known[node]

    def _computed(self, node: Node, operands: list[Array]) -> Array:
        if isinstance(node.op, ops.Constant):
            return np.broadcast_to(node.op.value, (self._count, *node.op.value.shape))
        if isinstance(node.op, ops.Result):
            return self._further[node.operands[0]][node.op.index - 1]
        if not isinstance(node.op, ops.Recurrent):
            results = (precisely(node, each) for each in zip(*operands, strict=True))
            value, *self._further[node] = map(np.stack, zip(*results, strict=True))
            return value
        # As one batch, since each step takes a trip through Python.
        sequence, last = (
            y.reshape(self._count, -1, *y.shape[1:]).astype(node.dtype.numpy)
            for y in precisely(node, [x.reshape(-1, *x.shape[2:]) for x in operands])
        )
        self._further[node] = [last]
        return sequence
