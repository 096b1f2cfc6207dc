"""Works out at conversion what depends on no input, or only on the number of steps."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnetgen.ir import Array, Node
from nnetgen.ir.evaluator import values_of
from nnetgen.ir.shapes import step_size
from nnetgen.readers.common.lengths import (
    Sizes,
    Value,
    larger,
    sizes_or_constant,
    smaller,
    uses_length,
    whole_numbers,
)
from nnetgen.readers.tflite.call import VISITORS, Call

# A constant may grow to this many values. Past it, a broadcast is cheaper left as it is.
_SMALL = 4096
_ARITHMETIC: dict[str, Callable[[Array, Array], Any]] = {
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
    "FLOOR_DIV": operator.floordiv,
    "MAXIMUM": np.frompyfunc(larger, 2, 1),
    "MINIMUM": np.frompyfunc(smaller, 2, 1),
}
# The operators that only move the values of their first input, or of all.
_MOVE_THE_FIRST = "CAST EXPAND_DIMS GATHER RESHAPE SLICE SQUEEZE STRIDED_SLICE UNPACK".split()
_MOVE_ALL = ("CONCATENATION", "PACK")


def visited(call: Call) -> list[Value]:
    """The operator's results. Those of constants are constants."""
    if not any(isinstance(x, Node) for x in call.values) and (sizes := _of_sizes(call)):
        return sizes
    made = VISITORS[call.kind](call)
    results = list(made) if isinstance(made, Sequence) else [made]
    if not all(isinstance(x, np.ndarray | None) for x in call.values):
        return results
    most = max(_SMALL, sum(x.size for x in call.values if isinstance(x, np.ndarray)))
    return [
        values_of([y], {})[0] if isinstance(y, Node) and step_size(y.shape) <= most else y
        for y in results
    ]


def _of_sizes(call: Call) -> list[Value] | None:
    if not any(isinstance(x, Sizes) for x in call.values) or not call.operator.outputs:
        return None
    if not call.operator.outputs[0].type_name.startswith("int"):
        return None
    dtype = call.operator.outputs[0].dtype.numpy
    if call.kind in _ARITHMETIC:
        return [sizes_or_constant(_ARITHMETIC[call.kind](*map(whole_numbers, call.values)), dtype)]
    if call.kind == "REDUCE_PROD":
        product = np.prod(whole_numbers(call.values[0]), keepdims=call.option("KeepDims"))
        return [sizes_or_constant(product, dtype)]
    moved = len(call.values) if call.kind in _MOVE_ALL else int(call.kind in _MOVE_THE_FIRST)
    if not moved:
        return None
    if any(isinstance(x, Sizes) for x in call.values[moved:]):
        raise uses_length()
    # The operator moves the items' numbers, which says where each item goes.
    items: list[Any] = []
    numbers = []
    for value in map(whole_numbers, call.values[:moved]):
        numbers.append(np.arange(value.size, dtype=np.int32).reshape(value.shape) + len(items))
        items += value.ravel().tolist()
    results = visited(replace(call, values=[*map(np.asarray, numbers), *call.values[moved:]]))
    return [sizes_or_constant(np.array(items, object)[np.asarray(y)], dtype) for y in results]
