"""One rule for each op: the calls that compute a node from the views of its operands."""

from collections.abc import Callable
from typing import Any

from nnetgen.errors import LayerError
from nnetgen.ir import Node, ops
from nnetgen.plan.clocks import Unplannable
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import View
from nnetgen.plan.rules import (
    arithmetic,
    frames,
    lookup,
    matmul,
    movement,
    quantized,
    recurrent,
    spectra,
    windows,
)

Rule = Callable[[Lowering, Node, Any, list[View]], None]

# An input has its view from the start, and a `Result` gets its own from its operand's rule.
# A loop takes several stages, which plan/loops.py makes.
RULES: dict[type[ops.Op], Rule] = {
    ops.Constant: movement.constant,
    ops.State: movement.state,
    ops.Reshape: movement.reshape,
    ops.Transpose: movement.transpose,
    ops.Slice: movement.slice_,
    ops.Repeat: movement.repeat,
    ops.Concat: movement.concat,
    ops.Pad: movement.pad,
    ops.Unary: arithmetic.unary,
    ops.Binary: arithmetic.binary,
    ops.Select: arithmetic.select,
    ops.Cast: arithmetic.cast,
    ops.Reduce: arithmetic.reduce,
    ops.CumSum: arithmetic.cumsum,
    ops.Normalize: arithmetic.normalize,
    ops.Linear: matmul.linear,
    ops.Lookup: lookup.lookup,
    ops.MatMul: matmul.matmul,
    ops.Conv: windows.conv,
    ops.Depthwise: windows.depthwise,
    ops.Pool: windows.pool,
    ops.Recurrent: recurrent.recurrent,
    ops.IntegerRecurrent: recurrent.recurrent,
    ops.Frame: frames.frame,
    ops.OverlapAdd: frames.overlap_add,
    ops.Truncate: frames.truncate,
    ops.Fourier: spectra.fourier,
    ops.FilterBank: spectra.filter_bank,
    ops.MicroFrontend: spectra.micro_frontend,
    ops.Reinterpret: movement.reinterpret,
    ops.Quantize: quantized.quantize,
    ops.Dequantize: quantized.dequantize,
    ops.Requantize: quantized.requantize,
    ops.Table: quantized.table,
    ops.Interpolate: quantized.interpolate,
    ops.IntegerNormalize: quantized.normalize,
    ops.Logistic: quantized.logistic,
    ops.IntegerSoftmax: quantized.softmax,
    ops.IntegerLSTM: quantized.lstm,
}
# These take the place of the usual ones where the result is quantised.
_QUANTIZED_RULES: dict[type[ops.Op], Rule] = {
    ops.Linear: quantized.linear,
    ops.Conv: quantized.conv,
    ops.Depthwise: quantized.depthwise,
    ops.Pool: quantized.pool,
    ops.Binary: quantized.binary,
    ops.Reduce: quantized.total,
}


def apply_rule(lowering: Lowering, node: Node, views: list[View]) -> None:
    if node in lowering.fused:
        lowering.views[node] = views[0]
        return
    kind = type(node.op)
    rule = _QUANTIZED_RULES.get(kind) if node.type.quant else None
    try:
        (rule or RULES[kind])(lowering, node, node.op, views)
    except LayerError as error:
        raise Unplannable(node.layer, error) from None
