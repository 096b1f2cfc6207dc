"""Moves padding and cropping along time into the windows that they belong to.

By itself, padding holds a stream back, and so does cropping its end. Yet that is how many models
spell a causal layer, which needs no delay at all.
"""

from dataclasses import replace

from nnetgen.ir import Builder, Graph, Node, ops
from nnetgen.ir.time_rules import Carry, Sliding, Split
from nnetgen.passes.settings import Settings


def shorten_delay(graph: Graph, settings: Settings) -> Graph:
    uses: dict[Node, int] = {}

    def rule(node: Node, original: Node) -> Node | None:
        shorter = None
        if node.across_steps and isinstance(node.op, ops.Windowed):
            shorter = _taking_in_padding(node, node.op)
        elif node.across_steps and isinstance(node.op, ops.Frame):
            shorter = _padding_its_frames(node, node.op)
        elif node.across_steps and isinstance(node.op, ops.Slice) and (stop := node.op.part.stop):
            rest = slice(node.op.part.start, None, node.op.part.step)
            cropped = _without_last_steps(node.operands[0], -stop, uses)
            shorter = cropped and Builder(node.layer).slice(cropped, node.op.axis, rest)
        uses[shorter or node] = graph.uses[original]
        return shorter

    return graph.rewritten(rule)


def _rebuilt(x: Node, chain: list[Node]) -> Node:
    """The chain's ops, which are listed from the last, on `x` as their first operand."""
    for node in reversed(chain):
        x = Node(node.op, (x, *node.operands[1:]), node.layer)
    return x


def _taking_in_padding(node: Node, op: ops.Windowed) -> Node | None:
    chain, x, fill = [], node.operands[0], op.fill(node.operands[0].type)
    while isinstance(x.op, ops.Movement) and len(x.operands) == 1 and not x.across_steps:
        if isinstance(x.op, ops.Pad | ops.Frame) and x.op.value != fill:
            return None
        chain.append(x)
        x = x.operands[0]
    if not isinstance(pad := x.op, ops.Pad) or not x.across_steps or pad.after < 0:
        return None
    windows, index = list(op.windows), op.axes(node.type)[0] - node.rank + 1
    own = windows[index]
    window = replace(own, before=own.before + pad.before, after=own.after + pad.after)
    if max(window.before, window.after) >= window.span:
        return None
    if pad.value != fill:
        if not isinstance(op, ops.Pool) or own.before or own.after:
            return None
        op = replace(op, time_fill=pad.value)
    windows[index] = window
    return Node(replace(op, windows=tuple(windows)), (_rebuilt(x.operands[0], chain),), node.layer)


def _padding_its_frames(node: Node, op: ops.Frame) -> Node | None:
    chain, x = [], node.operands[0]
    while isinstance(x.op, ops.Reshape | ops.Transpose) and not x.across_steps:
        chain.append(x)
        x = x.operands[0]
    if op.window.before or op.window.after or not x.across_steps:
        return None
    if isinstance(pad := x.op, ops.Pad) and pad.before < op.window.span:
        window = replace(op.window, before=pad.before, after=pad.after)
        op = replace(op, window=window, padding="constant", value=pad.value)
    elif isinstance(pad, ops.Frame) and pad.window.size == pad.window.stride == 1:
        window = replace(op.window, before=pad.window.before, after=pad.window.after)
        op = replace(pad, axis=op.axis, window=window)
    else:
        return None
    return Node(
        op, (_rebuilt(Builder(x.layer).reshape(x.operands[0], x.shape), chain),), node.layer
    )


def _without_last_steps(x: Node, count: int, uses: dict[Node, int]) -> Node | None:
    """`x` less its last steps, if the padding that made them can be left out instead."""
    chain: list[Node] = []
    while uses.get(x, 1) == 1 and x.operands and not any(y.timed for y in x.operands[1:]):
        rule = x.time_rule
        if isinstance(x.op, ops.Pad) and x.across_steps and count <= x.op.before + x.op.after:
            op: ops.Op = replace(x.op, after=x.op.after - count)
            return _rebuilt(Node(op, x.operands, x.layer), chain)
        if isinstance(x.op, ops.OverlapAdd) and isinstance(rule, Split) and count <= rule.tail:
            op = replace(x.op, after=x.op.after + count)
            return _rebuilt(Node(op, x.operands, x.layer), chain)
        if isinstance(rule, Sliding) and not rule.keeps_pace:
            if not isinstance(x.op, ops.Windowed) or rule.after < count * rule.stride:
                return None
            windows, index = list(x.op.windows), x.op.axes(x.type)[0] - x.rank + 1
            windows[index] = replace(windows[index], after=rule.after - count * rule.stride)
            return _rebuilt(Node(replace(x.op, windows=tuple(windows)), x.operands, x.layer), chain)
        if x.across_steps and not isinstance(rule, Sliding | Carry):
            return None
        chain.append(x)
        x = x.operands[0]
    return None
