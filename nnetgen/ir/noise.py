"""How far rounding can move a graph's results, found by running it with some noise added.

Two right implementations differ by about this much. It is tiny for most values, and large where
terms cancel, or where a rounding, a comparison or an argmax is on the edge.
"""

from collections.abc import Sequence

import numpy as np

from nnetgen.ir import ops
from nnetgen.ir.activations import IDENTITY, ROUNDING
from nnetgen.ir.evaluator import evaluate, results_of
from nnetgen.ir.graph import Graph, Node
from nnetgen.ir.shapes import Array

# About ten roundings of a float32.
NOISE = 1e-6
# Every implementation gives the same bits for these.
_EXACT = {
    *(*ROUNDING, *ops.COMPARISONS, "round_to_float16", "round_to_bfloat16"),
    *"identity one abs sign relu clip threshold hard_shrink".split(),
    *"maximum minimum if_nonzero modulo floor_divide max min first last argmax".split(),
}
# These too, but a compiler may regroup them with an inexact op before them.
_REGROUPED = {"add", "subtract", "divide"}
# Near 0, frameworks compute any other activation only to within an absolute error.
_RELATIVE = {"leaky_relu", "square", "sqrt", "exp", "expm1", "log1p"}


def rounding_noise(
    graph: Graph,
    inputs: Sequence[Array],
    wanted: Sequence[Node] | None = None,
    size: float = NOISE,
    runs: int = 4,
) -> list[Array]:
    """For each value of each result, the most that it moved. It is infinite if that is unknown."""
    clean = [y.astype(float) for y in evaluate(graph, inputs, wanted)]
    moves = []
    for run in range(runs):
        # In pairs of opposite noise, so that a value on an edge falls on each side of it.
        noisy = _NoisyOps(np.random.default_rng(run // 2), size * (-1) ** run)
        results = evaluate(graph, inputs, wanted, compute=noisy)
        with np.errstate(invalid="ignore"):
            moves.append(
                [np.where(y == x, 0, abs(y - x)) for y, x in zip(results, clean, strict=True)]
            )
    return [
        np.nan_to_num(np.max(x, 0), nan=np.inf, posinf=np.inf) for x in zip(*moves, strict=True)
    ]


class _NoisyOps:
    def __init__(self, generator: np.random.Generator, size: float) -> None:
        self._generator, self._size = generator, size
        self._inexact: set[Node] = set()

    def __call__(self, node: Node, operands: Sequence[Array]) -> list[Array]:
        functions = _functions(node.op) - _EXACT if node.dtype.is_float else set()
        if not self._inexact.isdisjoint(node.operands):
            self._inexact.add(node)
        elif not _is_reciprocal(node):
            functions -= _REGROUPED
        is_equality = "equal" in _functions(node.op) and operands[0].dtype.kind == "f"
        if is_equality and node in self._inexact and self._size < 0:
            # Two values that are close may be the same elsewhere, which noise would never show.
            close = np.isclose(operands[0], operands[1], -4 * self._size, 0)
            return [np.asarray(close, node.dtype.numpy)]
        if (
            isinstance(node.op, ops.Cast)
            and operands[0].dtype.kind == "f"
            and node.dtype.is_integer
        ):
            return [self._cast(node, operands[0])]
        if not functions:
            y, *others = results_of(node, operands)
            # Frameworks differ on the sign of a 0 that they compute.
            flips = node.dtype.is_float and _functions(node.op) and self._size < 0
            return [np.where(y == 0, -y, y) if flips else y, *others]
        self._inexact.add(node)
        # A sum's error goes by the size of its terms, and not by its own.
        if functions & {"weights", "sum", "mean"}:
            operands = [self._disturbed(x) for x in operands]
        activation = getattr(node.op, "activation", IDENTITY).name
        least = float(activation not in _EXACT | _RELATIVE)
        return [self._disturbed(y, least) for y in results_of(node, operands)]

    def _disturbed(self, x: Array, least: float = 0.0) -> Array:
        if x.dtype.kind != "f":
            return x
        draws = self._generator.random(x.shape, np.float32) - 0.5
        shares = self._size * (2 * draws + np.copysign(0.5, draws))
        moved = np.where(np.isfinite(x), x + shares * np.maximum(np.abs(x), least), x)
        # Within such an error of 0, a framework may well give 0 itself.
        # Some also flush subnormal numbers.
        is_tiny = np.abs(x) < max(abs(self._size) * least, np.finfo(np.float32).tiny)
        vanishes = is_tiny & (self._generator.random(x.shape) < (0.4 if self._size > 0 else 1))
        return np.where(vanishes | (moved == 0), np.copysign(np.float32(0), shares), moved)

    def _cast(self, node: Node, x: Array) -> Array:
        """A float that no int32 holds gives whatever the processor does."""
        (y,) = results_of(node, [x])
        limit = 2.0 ** max(8 * y.itemsize - 1, 31)
        return np.where(np.abs(x) < limit, y, ~y)


def _is_reciprocal(node: Node) -> bool:
    """Of which TensorFlow gives only an estimate."""
    if "divide" not in _functions(node.op):
        return False
    x = node.operands[0]
    return isinstance((x.operands[0] if isinstance(x.op, ops.Reshape) else x).op, ops.Constant)


def _functions(op: ops.Op) -> set[str]:
    match op:
        case ops.Unary():
            return {op.activation.name} | ({"sum"} if not op.activation.elementwise else set())
        case ops.Binary():
            return {op.function, op.activation.name}
        case ops.Reduce() | ops.Pool():
            return {op.kind}
        case ops.CumSum() | ops.OverlapAdd() | ops.Fourier() | ops.FilterBank() | ops.Scan():
            return {"sum"}
        case ops.Linear() | ops.Windowed() | ops.Recurrent() | ops.MatMul() | ops.Normalize():
            return {"weights"}
    return set()
