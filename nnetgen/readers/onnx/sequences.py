"""ONNX's sequences of tensors, which exporters write for Python's lists."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Builder, Node
from nnetgen.ir.builder import normalized_axis
from nnetgen.ir.shapes import fixed, with_length
from nnetgen.readers.common.lengths import sizes_or_constant
from nnetgen.readers.onnx.call import NodeCall


@dataclass(frozen=True)
class TensorList:
    """The items, or one tensor with all of them along axis 0, as a loop gives them."""

    content: tuple[Node, ...] | Node

    def items(self, build: Builder) -> tuple[Node, ...]:
        if not isinstance(stack := self.content, Node):
            return stack
        return tuple(build.index(stack, [n]) for n in range(fixed(stack.shape[0], "takes apart")))

    def stacked(self, build: Builder) -> Node:
        if isinstance(self.content, Node):
            return self.content
        return build.concat([build.expand_dims(x, 0) for x in self.content], 0)


def _list(call: NodeCall) -> TensorList:
    value: object = call.value(0)
    if not isinstance(value, TensorList):
        raise LayerError("its input is no sequence")
    return value


def _empty(call: NodeCall) -> TensorList:
    call.ignore("dtype")
    return TensorList(())


def _insert(call: NodeCall) -> TensorList:
    items = _list(call).items(call.build)
    (position,) = call.integers(2) or [len(items)]
    return TensorList((*items[:position], call.tensor(1), *items[position:]))


def _at(call: NodeCall) -> Node:
    (position,), content = call.integers(1), _list(call).content
    return call.build.index(content, [position]) if isinstance(content, Node) else content[position]


def _length(call: NodeCall) -> Any:
    content = _list(call).content
    size = call.timeline.shape(content)[0] if isinstance(content, Node) else len(content)
    return sizes_or_constant(size, np.dtype(np.int64))


def _split(call: NodeCall) -> TensorList:
    build, x, axis, keeps_axis = call.build, call.x, call.axis, call.attribute("keepdims")
    if not call.has(1):
        return TensorList(
            build.move_axis(build.expand_dims(x, axis + 1) if keeps_axis else x, axis, 0)
        )
    sizes, length = call.integers(1), fixed(x.shape[axis], "splits")
    ends = list(accumulate(sizes if call.constant(1).ndim else sizes * -(-length // sizes[0])))
    return TensorList(tuple(build.slice(x, axis, part) for part in map(slice, [0, *ends], ends)))


def _concat(call: NodeCall) -> Node:
    build, given, axis = call.build, _list(call), call.attribute("axis")
    if call.attribute("new_axis"):
        return build.move_axis(given.stacked(build), 0, axis)
    if not isinstance(stack := given.content, Node):
        return build.concat(stack, axis)
    axis = normalized_axis(axis, stack.rank - 1)
    shape = with_length(stack.shape[1:], axis, stack.shape[0] and -1)
    return build.reshape(build.move_axis(stack, 0, axis), shape)


VISITORS: dict[str, Callable[[NodeCall], Any]] = {
    "ConcatFromSequence": _concat,
    "SequenceAt": _at,
    "SequenceConstruct": lambda call: TensorList(tuple(call.tensors)),
    "SequenceEmpty": _empty,
    "SequenceInsert": _insert,
    "SequenceLength": _length,
    "SplitToSequence": _split,
}
