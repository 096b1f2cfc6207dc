"""Every element type in C, at the ends of its range, against NumPy."""

import c_program
import numpy as np
import pytest
from c_program import graph_of

from nnetgen.ir import Activation, Builder, DType, evaluate

INTEGERS = [dtype for dtype in DType if dtype.is_integer]
build = Builder("layer")


def extremes(dtype):
    limits = np.iinfo(dtype.numpy)
    ends = [limits.min, limits.min + 1, limits.max - 1, limits.max, limits.max // 3]
    small = [n for n in (-7, -2, -1, 0, 1, 2, 5) if n >= limits.min]
    return np.array(ends + small, dtype.numpy)


def digits(x):
    """Outputs are floats, so a value leaves in pieces of 16 bits."""
    wide = build.convert(x, DType.U64)
    pieces = [build.binary("floor_divide", wide, np.uint64(1 << n)) for n in (0, 16, 32, 48)]
    return build.concat([build.real(build.convert(x, DType.U16)) for x in pieces], -1)


def from_digits(y, dtype):
    pieces = zip(np.split(y.astype(np.uint64), 4, -1), (0, 16, 32, 48), strict=True)
    return sum(piece << np.uint64(n) for piece, n in pieces).astype(dtype)


def cases(x, y, a, b):
    """Each node, with what NumPy gives for it. `x` and `y` hold `a` and `b`: (1, time, 1)."""
    both, pairs = build.concat([x, y], -1), np.concatenate([a, b], -1)
    safe = np.where(b == 0, 1, b)
    exact = [int(p) // int(q) if q else 0 for p, q in zip(a.flat, b.flat, strict=True)]
    yield build.add(x, y), a + b
    yield build.subtract(x, y), a - b
    yield build.multiply(x, y), a * b
    yield build.binary("floor_divide", x, y), np.uint64([n % 2**64 for n in exact]).astype(a.dtype)
    yield build.binary("modulo", x, y), np.where(b == 0, 0, a % safe)
    yield build.binary("power", x, 3), a * a * a
    yield build.binary("maximum", x, y), np.maximum(a, b)
    yield build.binary("less", x, y), a < b
    yield build.binary("equal", x, y), a == b
    yield build.where(build.binary("less_equal", x, y), x, y), np.minimum(a, b)
    yield build.activate(x, "abs"), np.abs(a)
    yield build.activate(x, "sign"), np.sign(a)
    yield build.activate(x, "relu"), np.maximum(a, 0)
    yield build.activate(x, Activation("clip", (1, 100))), np.clip(a, 1, 100)
    yield build.convert(x, DType.I8), a.astype(np.int8)
    yield build.reduce(both, "sum", [-1], True), a + b
    yield build.reduce(both, "argmax", [-1], True), pairs.argmax(-1).astype(np.int32)
    yield build.reduce(x, "max", [1], True), a.max()
    yield build.pad(x, 1, 2, -2, 9), np.concatenate([np.full((1, 2, 1), 9, a.dtype), a[:, :-2]], 1)
    square = build.matmul(build.expand_dims(both, -2), build.expand_dims(both, -1))
    yield build.squeeze(square, [-1]), a * a + b * b


@pytest.mark.parametrize("level", ["-O0", pytest.param("-O3", marks=pytest.mark.long)])
def test_integers_are_exact_and_wrap_as_in_numpy(level, tmp_path):
    graphs, data = {}, {}
    for dtype in INTEGERS:
        table, rows = extremes(dtype), [build.input((1, None), DType.I32) for _ in range(2)]
        indices = [x.reshape(1, -1) for x in np.indices((len(table),) * 2, np.int32)]
        nodes = [build.lookup(x, table[:, None]) for x in rows]
        with np.errstate(all="ignore"):
            results, expected = zip(*cases(*nodes, *(table[x, None] for x in indices)), strict=True)
        graphs[dtype] = graph_of(rows, [digits(x) for x in results])
        data[dtype] = indices, expected
    flags = [level, "-fstrict-aliasing", *(c_program.SANITIZERS if level == "-O0" else [])]
    flags.append("-DNNET_NO_DISPATCH")
    for dtype, compiled in c_program.build(graphs, tmp_path, flags).items():
        indices, expected = data[dtype]
        for outputs in (compiled.run(indices), evaluate(graphs[dtype], indices)):
            for number, (y, wanted) in enumerate(zip(outputs, expected, strict=True)):
                got = from_digits(y, wanted.dtype).ravel()
                np.testing.assert_array_equal(got, wanted.ravel(), f"{dtype}, case {number}")
