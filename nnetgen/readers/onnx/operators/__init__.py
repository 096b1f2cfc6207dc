"""One visitor for each ONNX operator that can run in C."""

from nnetgen.readers.onnx.call import VISITORS
from nnetgen.readers.onnx.operators import (
    elementwise,
    indexing,
    matmul,
    normalization,
    quantization,
    recurrent,
    reductions,
    resize,
    shapes,
    signal,
    windows,
)

# These need no visitor, since their results or their choice are known at conversion.
FOLDED = frozenset({"If", "Shape", "Size"})

__all__ = [
    "FOLDED",
    "VISITORS",
    "elementwise",
    "indexing",
    "matmul",
    "normalization",
    "quantization",
    "recurrent",
    "reductions",
    "resize",
    "shapes",
    "signal",
    "windows",
]
