"""Each pass leaves the results as they were, and does the rewriting that it is there for."""

from collections import Counter

import numpy as np
import pytest
from c_program import graph_of

from nnetgen import passes
from nnetgen.ir import Builder, DType, Window, evaluate, ops
from nnetgen.ir.phases import Phase, phases
from nnetgen.nn.complex_numbers import magnitude
from nnetgen.nn.conv import convolve
from nnetgen.nn.indexing import one_hot
from nnetgen.nn.signal import rfft
from nnetgen.options import CodeOptions
from nnetgen.passes import Settings

build = Builder("layer")
random = np.random.default_rng(0)


def values(*shape):
    return random.standard_normal(shape).astype(np.float32)


def dense(x, outputs=5):
    return build.linear(x, values(x.shape[-1], outputs), values(outputs))


def conv(x, padding="valid", size=3):
    window = Window(size).padded(padding, None)
    return convolve(build, x, values(size, x.shape[-1], 5), values(5), [window])


def normalised(x):
    centred = build.binary("subtract", x, values(x.shape[-1]))
    return build.add(build.binary("divide", centred, 1 + np.abs(values(x.shape[-1]))), 0.5)


def rescaled(x):
    return build.add(build.multiply(x, values(x.shape[-1])), values(x.shape[-1]))


def flipped(x):
    return build.move_axis(x, -1, -2)


def embedded(indices, rows=9):
    return build.reshape(build.lookup(indices, values(rows, 4)), (1, None, -1))


def ops_after(rewrite, make, **options):
    """Counts the ops that are left, once the results are shown to be the same."""
    x, knob, indices = (
        build.input((1, None, 7)),
        build.input((1, None, 4)),
        build.input((1, None, 2)),
    )
    before = graph_of([x, knob, indices], make(x, knob, indices), held=[knob])
    # Other passes see constants only once they are folded, and a comparison once it gives floats.
    first = [x for x in (passes.fold_constants, passes.absorb_casts) if x is not rewrite]
    after = rewrite(passes.optimize(before, Settings(), first), Settings.of(CodeOptions(**options)))
    inputs = [values(1, 11, 7), values(1, 11, 4), random.integers(-2, 12, (1, 11, 2))]
    for got, wanted in zip(evaluate(after, inputs), evaluate(before, inputs), strict=True):
        np.testing.assert_allclose(got, wanted, atol=2e-6 * np.abs(wanted).max())
    counts = Counter(type(node.op).__name__ for node in after.nodes)
    counts["held"] = sum(
        phase == Phase.HELD and bool(n.operands) for n, phase in phases(after).items()
    )
    return counts


def twice(y, use):
    return [y, use(y)]


CASES = {
    "constants": (
        passes.fold_constants,
        lambda x, *_: [build.add(x, dense(build.constant(values(1, 3)), 7))],
        {"Linear": 0},
    ),
    "casts": (
        passes.absorb_casts,
        lambda x, _, i: [
            build.real(build.binary("less", x, 0.5)),
            build.lookup(build.convert(build.whole(i), DType.I64), values(9, 4)),
        ],
        {"Cast": 1},
    ),
    "pad into conv": (passes.simplify, lambda x, *_: [conv(build.pad(x, 1, 2, 0))], {"Pad": 0}),
    "pad too long": (passes.simplify, lambda x, *_: [conv(build.pad(x, 1, 3, 0))], {"Pad": 1}),
    "pad not zero": (passes.simplify, lambda x, *_: [conv(build.pad(x, 1, 1, 0, 2.0))], {"Pad": 1}),
    "pointwise": (passes.simplify, lambda x, *_: [conv(x, size=1)], {"Conv": 0, "Linear": 1}),
    "transposes": (
        passes.simplify,
        lambda x, *_: [build.transpose(build.transpose(x, [1, 2, 0]), [2, 0, 1])],
        {"Transpose": 0},
    ),
    "scale after": (
        passes.fold_scaling_backward,
        lambda x, _, i: [
            normalised(y) for y in (dense(x), conv(x, "same"), build.lookup(i, values(9, 4)))
        ],
        {"Binary": 0},
    ),
    "scale after, shared": (
        passes.fold_scaling_backward,
        lambda x, *_: twice(dense(x), normalised),
        {"Linear": 1, "Binary": 3},
    ),
    "scale before": (
        passes.fold_scaling_forward,
        lambda x, *_: [dense(rescaled(x)), conv(rescaled(x))],
        {"Binary": 0},
    ),
    "shift before padding": (
        passes.fold_scaling_forward,
        lambda x, *_: [conv(normalised(x), "same")],
        {"Binary": 3},
    ),
    "shift that would cancel": (
        passes.fold_scaling_forward,
        lambda x, *_: [dense(build.add(x, 1e4))],
        {"Binary": 1},
    ),
    "shift that takes an offset off exactly": (
        passes.fold_scaling_forward,
        lambda x, *_: [dense(normalised(x)), dense(build.add(build.multiply(x, 2.0), -3.0))],
        {"Binary": 3},
    ),
    "pad before a transpose": (
        passes.shorten_delay,
        lambda x, *_: [conv(flipped(build.pad(flipped(x), 2, 2, 0)))],
        {"Pad": 0},
    ),
    "crop after a convolution": (
        passes.shorten_delay,
        lambda x, *_: [build.pad(dense(conv(x, "same")), 1, 0, -1)],
        {"Slice": 0},
    ),
    "held part": (
        passes.split_matmuls,
        lambda x, k, _: [dense(build.concat([x, k, x], -1))],
        {"Linear": 2, "held": 1},
    ),
    "nothing to gain": (
        passes.split_matmuls,
        lambda x, *_: [dense(build.concat([x, dense(x)], -1))],
        {"Linear": 2, "Concat": 1},
    ),
    "embedding": (
        passes.fold_embeddings,
        lambda x, _, i: [dense(embedded(i))],
        {"Linear": 0, "Lookup": 2},
    ),
    "embedding too big": (
        passes.fold_embeddings,
        lambda x, _, i: [dense(embedded(i, 99), 40)],
        {"Linear": 1},
    ),
    "one-hot": (
        passes.fold_one_hot,
        lambda x, _, i: [dense(one_hot(build, build.whole(i), 9))],
        {"Linear": 0, "Lookup": 1},
    ),
    "channels first": (
        passes.cancel_transposes,
        lambda x, *_: [dense(flipped(build.add(build.activate(flipped(x), "tanh"), values(7, 1))))],
        {"Transpose": 0},
    ),
    "a transpose before a flattened product": (
        passes.cancel_transposes,
        lambda _, k, __: [
            dense(build.reshape(flipped(build.reshape(k, (1, None, 2, 2))), (1, None, 4)))
        ],
        {"Transpose": 0},
    ),
    "activations": (
        passes.fuse_activations,
        lambda x, *_: [build.activate(y, "tanh") for y in (dense(x), conv(x), build.add(x, x))],
        {"Unary": 0},
    ),
    "activation, shared": (
        passes.fuse_activations,
        lambda x, *_: twice(dense(x), lambda y: build.activate(y, "relu")),
        {"Unary": 1, "Linear": 1},
    ),
    "a filter bank": (
        passes.find_filter_banks,
        lambda x, *_: [build.linear(magnitude(build, rfft(build, x, 16), 2), np.eye(9, 6))],
        {"Linear": 0, "FilterBank": 1},
    ),
    "all": (
        passes.optimize,
        lambda x, k, i: [
            build.activate(normalised(dense(build.concat([embedded(i), x, k], -1))), "relu")
        ],
        {"Linear": 2, "Lookup": 2, "held": 1, "Binary": 0, "Unary": 0, "Concat": 0},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_pass(name):
    rewrite, make, expected = CASES[name]
    counts = ops_after(rewrite, make)
    assert {op: counts[op] for op in expected} == expected


@pytest.mark.parametrize(("block", "size", "pools"), [(1, 7, 0), (1, 6, 1), (24, 7, 1)])
def test_pooling_a_whole_image(block, size, pools):
    def make(x, *_):
        return [build.apply(ops.Pool((Window(size),), "mean"), build.expand_dims(x, -1))]

    assert ops_after(passes.reduce_whole_images, make, block=block)["Pool"] == pools


def test_every_pass_has_a_case():
    tested = {passes.reduce_whole_images, *(rewrite for rewrite, _, _ in CASES.values())}
    assert set(passes.PASSES) <= tested


def test_int8_gives_each_part_its_own_product_and_keeps_inputs_normalised():
    def make(x, *_):
        joined = build.concat([normalised(x), build.activate(x, "exp")], -1)
        return [dense(joined), conv(joined, "same")]

    counts = ops_after(passes.optimize, make, precision="int8")
    assert (counts["Linear"], counts["Conv"], counts["Concat"], counts["Binary"]) == (2, 2, 0, 4)


def test_optimizing_for_size_folds_only_tables_that_do_not_grow():
    def make(x, _, indices):
        return [dense(embedded(indices), 12)]

    assert ops_after(passes.optimize, make)["Linear"] == 0
    assert ops_after(passes.optimize, make, optimize="size")["Linear"] == 1
