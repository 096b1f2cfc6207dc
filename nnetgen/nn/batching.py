"""Runs a graph of fixed shapes for each position along a new first axis, which may be time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from nnetgen.errors import LayerError
from nnetgen.ir import Builder, Node, ops
from nnetgen.ir.shapes import Shape

_ALONG_AN_AXIS = ops.Reduce | ops.CumSum | ops.Slice | ops.Repeat | ops.Concat | ops.Pad | ops.Frame


def batched(nodes: Sequence[Node], given: Mapping[Node, Node]) -> dict[Node, Node]:
    """For each of `nodes` that depends on the `given` ones, the node with the new axis."""
    new = dict(given)
    for node in nodes:
        if node not in new and any(x in new for x in node.operands):
            own = [index for index, x in enumerate(node.operands) if x in new]
            new[node] = apply(node.op, node.layer, [new.get(x, x) for x in node.operands], own)
    return new


def apply(op: ops.Op, layer: str, operands: Sequence[Node], varying: Collection[int]) -> Node:
    """The op, on operands of which those numbered `varying` have the new axis."""
    build, pace = Builder(layer), operands[min(varying)]
    count, xs = pace.shape[0], list(operands)
    for index in set(range(len(xs))) - set(varying):
        xs[index] = build.expand_dims(xs[index], 0)
        if not isinstance(op, ops.Binary | ops.Select):
            xs[index] = stretched(build, xs[index], pace)
    match op:
        case ops.Reshape():
            return build.reshape(xs[0], (count, *op.target))
        case ops.Transpose():
            return build.transpose(xs[0], (0, *(axis + 1 for axis in op.order)))
        case ops.Recurrent() | ops.IntegerLSTM():
            y = build.apply(op, *(build.reshape(x, _merged(x.shape)) for x in xs))
            return build.reshape(y, (*xs[0].shape[:2], *y.shape[1:]))
        case ops.Result():
            cell = xs[0].operands[0]
            last = replace(op, type=op.type.with_shape(_merged((count, *op.type.shape))))
            return build.reshape(build.apply(last, cell), (count, *op.type.shape))
        case ops.Scan() | ops.MicroFrontend():
            raise LayerError("it is a loop, and cannot run inside another")
    return build.apply(replace(op, axis=op.axis + 1) if isinstance(op, _ALONG_AN_AXIS) else op, *xs)


def _merged(shape: Shape) -> Shape:
    return (shape[0] and shape[0] * (shape[1] or 1), *shape[2:])


def stretched(build: Builder, x: Node, like: Node) -> Node:
    """Repeats a first axis of length 1 to the length of another's."""
    if count := like.shape[0]:
        return build.repeat(x, 0, count)
    ones, plain = (
        build.ones_in_step(build.reinterpret(like, None), (None, *x.shape[1:])),
        build.reinterpret(x, None),
    )
    return build.reinterpret(build.where(ones, plain, plain), x.type.quant)
