"""The operations. Each states its result's type, its rule along time and its cost.

Nothing converts by itself: operands that meet have one type, and a `Cast` changes it. Axes are
never negative here. `Builder` sees to both.
"""

from nnetgen.ir.ops.base import Constant, Input, Op, Result, State
from nnetgen.ir.ops.elementwise import (
    COMPARISONS,
    Binary,
    BinaryFunction,
    Cast,
    CumSum,
    Normalize,
    Reduce,
    Reduction,
    Select,
    Unary,
)
from nnetgen.ir.ops.loops import Scan
from nnetgen.ir.ops.matmul import Linear, Lookup, MatMul, Weighted
from nnetgen.ir.ops.movement import Concat, Movement, Pad, Repeat, Reshape, Slice, Transpose
from nnetgen.ir.ops.quantized import (
    Conversion,
    Dequantize,
    IntegerLSTM,
    IntegerNormalize,
    IntegerSoftmax,
    Interpolate,
    Logistic,
    Quantize,
    Reinterpret,
    Requantize,
    Table,
)
from nnetgen.ir.ops.recurrent import GATES, NO_EXTRAS, Cell, CellExtras, IntegerRecurrent, Recurrent
from nnetgen.ir.ops.signal import (
    FilterBank,
    Fourier,
    Frame,
    MicroFrontend,
    OverlapAdd,
    Padding,
    Truncate,
)
from nnetgen.ir.ops.windows import Conv, Depthwise, Pool, Windowed

__all__ = [
    "COMPARISONS",
    "GATES",
    "NO_EXTRAS",
    "Binary",
    "BinaryFunction",
    "Cast",
    "Cell",
    "CellExtras",
    "Concat",
    "Constant",
    "Conv",
    "Conversion",
    "CumSum",
    "Depthwise",
    "Dequantize",
    "FilterBank",
    "Fourier",
    "Frame",
    "Input",
    "IntegerLSTM",
    "IntegerNormalize",
    "IntegerRecurrent",
    "IntegerSoftmax",
    "Interpolate",
    "Linear",
    "Logistic",
    "Lookup",
    "MatMul",
    "MicroFrontend",
    "Movement",
    "Normalize",
    "Op",
    "OverlapAdd",
    "Pad",
    "Padding",
    "Pool",
    "Quantize",
    "Recurrent",
    "Reduce",
    "Reduction",
    "Reinterpret",
    "Repeat",
    "Requantize",
    "Reshape",
    "Result",
    "Scan",
    "Select",
    "Slice",
    "State",
    "Table",
    "Transpose",
    "Truncate",
    "Unary",
    "Weighted",
    "Windowed",
]
