"""WHILE, and the forms in which the converter leaves TensorFlow's lists of tensors."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Node
from nnetgen.ir.shapes import fixed
from nnetgen.nn import indexing
from nnetgen.readers.common.loops import Turn, Values, While, Write, read_while
from nnetgen.readers.tflite.call import Call, visits
from nnetgen.readers.tflite.flatbuffer import Operator, Subgraph, Tensor

# Reads a subgraph, with these values for its inputs, as far as these tensors.
ReadGraph = Callable[[Subgraph, Values, Sequence[Tensor], Turn | None], Values]


def _list_operators(*names: str) -> tuple[str, ...]:
    return tuple(f"custom {prefix}TensorList{name}" for name in names for prefix in ("", "Flex"))


_GET_ITEM, _SET_ITEM = _list_operators("GetItem"), _list_operators("SetItem")


def loop(call: Call, graphs: Sequence[Subgraph], read: ReadGraph) -> Values:
    body, condition = (graphs[call.option(f"{name}SubgraphIndex")] for name in ("Body", "Cond"))
    if any(operator.kind == "ASSIGN_VARIABLE" for operator in body.operators):
        raise LayerError("its loop sets a variable", "Carry the value as a variable of the loop.")
    pairs = list(enumerate(zip(body.inputs, body.outputs, strict=True)))
    form = While(
        call.values,
        body.outputs,
        {n for n, (x, y) in pairs if x is y},
        {n: write for n, (x, y) in pairs if (write := _write(body, x, y))},
        lambda values, wanted, turn: read(body, values, wanted, turn),
        lambda values, turn: read(condition, values, condition.outputs, turn)[0],
    )
    return read_while(call.build, call.context.timeline, form)


def _write(body: Subgraph, given: Tensor, result: Tensor) -> Write | None:
    """If the body puts one item into a variable, and does nothing else with it."""
    producers = {y: operator for operator in body.operators for y in operator.outputs}

    def past_casts(tensor: Tensor | None) -> Tensor | None:
        for _ in producers:
            if not tensor or tensor not in producers or producers[tensor].kind != "CAST":
                break
            tensor = producers[tensor].inputs[0]
        return tensor

    write, readers = None, list[Operator]()
    match producers.get(past_casts(result) or result):
        case Operator(kind, (_, index, item, *_)) as operator if kind in _SET_ITEM:
            write, readers = Write(item, index), [operator]
        case Operator("DYNAMIC_UPDATE_SLICE", (_, item, index)) as operator:
            write, readers = Write(item, index, has_axis=True), [operator]
        case Operator("CONCATENATION", (before, item, after), _, options) if before and after:
            readers = [producers[x] for x in (before, after) if x in producers]
            if [x.kind for x in readers] == ["SLICE"] * 2 and not (options and options.Axis()):
                write = Write(item, readers[0].inputs[2], has_axis=True)
    others = [x for x in body.operators if x not in readers and x.kind not in ("CAST", "SHAPE")]
    is_read = any(past_casts(x) is given for operator in others for x in operator.inputs)
    is_own = all(past_casts(operator.inputs[0]) is given for operator in readers)
    return write if is_own and not is_read else None


def one_step(call: Call, turn: Turn) -> Call:
    """If the operator picks one position by the loop's counter, leaves it only that to pick."""
    values = list[Any](call.values)
    if call.kind in ("GATHER", *_GET_ITEM) and isinstance(index := values[1], Node):
        axis = call.option("Axis") if index.shape in ((), (1,)) else None
        found = turn.step_of(values[0], values[1:2], lambda _: axis)
    elif call.kind == "SLICE" and isinstance(sizes := values[2], np.ndarray):
        found = turn.step_of(values[0], values[1:2], lambda n: n if sizes[n] == 1 else None)
    elif call.kind == "STRIDED_SLICE" and not call.option("NewAxisMask"):
        found = turn.step_of(values[0], values[1:3], lambda n: _sliced_axis(call, n))
    else:
        return call
    if not found:
        return call
    step = call.build.reinterpret(found[0], call.tensor(0).quant) if call.is_quantized else found[0]
    return replace(call, values=[step, *found[1], *values[1 + len(found[1]) :]])


def _sliced_axis(call: Call, position: int) -> int | None:
    is_open = (call.option("BeginMask") | call.option("EndMask")) >> position & 1
    if is_open or call.option("Offset") or call.integers(3)[position] != 1:
        return None
    follows_ellipsis = call.option("EllipsisMask") % (1 << position)
    return position - len(call.integers(3)) if follows_ellipsis else position


# A list is the tensor of its items. One that is only reserved is their number.


@visits(_list_operators("FromTensor", "Stack"))
def same_items(call: Call) -> Any:
    return call.values[0]


@visits(_list_operators("Reserve"))
def reserve(call: Call) -> Any:
    return call.values[1]


@visits(_GET_ITEM)
def get_item(call: Call) -> Node:
    return call.build.index(call.x, call.integers(1))


@visits("DYNAMIC_UPDATE_SLICE")
def update_slice(call: Call) -> Node:
    x, update = call.plain(0), call.plain(1)
    whole, part = (np.array([fixed(n, "updates along") for n in y.shape]) for y in (x, update))
    starts = np.clip(call.integers(2), 0, whole - part)
    places = np.arange(whole.prod()).reshape(whole)[tuple(map(slice, starts, starts + part))]
    return indexing.scatter(call.build, x, places, update, None)
