"""--on-demand: getters give what Keras gives, and what the whole output holds."""

import functools

import boards
import c_program
import keras_cases as cases
import numpy as np
import pytest
from projects import QUICK, cli, shell

import nnetgen
from nnetgen.errors import NnetgenError

keras = cases.framework(cases.KERAS_3)
layers, ops = keras.layers, keras.ops


def gated(h, _):
    both = layers.Dense(2 * 19)(h)
    return ops.tanh(both[..., :19]) * ops.sigmoid(both[..., 19:])


def mixture(h, _):
    experts = layers.Reshape((-1, 7, 3))(layers.Dense(21, "gelu")(h))
    return ops.mean(experts, -1) + ops.max(experts, -1)


# Each takes the hidden sequence, and an input without a time axis.
HEADS = {
    "dense": lambda h, _: layers.Dense(37, "softplus")(h),
    "one value": lambda h, _: layers.Dense(1)(h),
    "gated": gated,
    "mixture": mixture,
    "residual": lambda h, _: layers.ELU()(h + layers.Dense(h.shape[-1])(h)),
    "batch norm": lambda h, _: layers.BatchNormalization()(layers.Dense(9, "relu")(h)),
    "two layers": lambda h, _: layers.Dense(11)(layers.Dense(33, "tanh")(h)),
    "rows": lambda h, _: layers.Dense(5)(layers.Reshape((-1, 3, 7))(h)),
    "summary": lambda h, _: layers.Dense(6, "sigmoid")(layers.GlobalAveragePooling1D()(h)),
    "conditioned": lambda h, knobs: layers.Dense(8)(h) * layers.Dense(8)(knobs)[:, None],
}


def network(head):
    x, knobs = keras.Input((None, 5), name="x"), keras.Input((3,), name="knobs")
    h = layers.Conv1D(12, 3, padding="same")(x)
    h = layers.GRU(21, return_sequences=True, name="hidden")(h)
    outputs = [layers.Identity(name="y")(head(h, knobs)), layers.Dense(2, name="other")(h)]
    return cases.randomise(keras.Model([x, knobs], outputs))


@functools.cache
def known(name):
    made, random = network(HEADS[name]), np.random.default_rng(0)
    inputs = [3 * random.standard_normal(shape, np.float32) for shape in ((2, 23, 5), (2, 3))]
    return made, inputs, cases.predict(made, inputs)


def graphs(hold):
    return {name: nnetgen.load(known(name)[0], hold=hold).entries[""] for name in HEADS}


@pytest.mark.parametrize(
    ("precision", "hold", "block"),
    [
        ("float32", [], 1),
        ("float32", ["knobs"], None),
        ("float16", [], 5),
        ("int8", ["knobs"], 1),
    ],
)
@pytest.mark.long_for("float")
def test_streams(precision, hold, block, tmp_path_factory):
    def built(**options):
        folder, every = tmp_path_factory.mktemp("c"), graphs(hold)
        flags = c_program.SANITIZERS
        return c_program.build(every, folder, flags, precision=precision, block=block, **options)

    whole = None if precision == "float32" else built()
    for name, compiled in built(on_demand=["y"]).items():
        _, inputs, expected = known(name)
        assert [port.name for port in compiled.entry.written] == ["other"]
        expected = whole[name].run(inputs) if whole else expected
        cases.assert_close(compiled.run(inputs), expected, [name] * 2)


@pytest.mark.parametrize(
    "options",
    [{}, {"weights_file": True}, {"self_test": True}, {"target": "cortex-m4", "precision": "int8"}],
    ids=str,
)
def test_a_fixed_shape(options):
    boards.require_board("cortex-m4")
    x = keras.Input((40,))
    made = cases.randomise(keras.Model(x, layers.Dense(300, "tanh", name="y")(layers.Dense(50)(x))))
    assert nnetgen.check(made, on_demand=["y"], against="source", **options).passed


@pytest.mark.optimised
def test_lpcnet_and_indices_out_of_range(tmp_path):
    cli(boards.LPCNET, "-o", tmp_path, "--on-demand", "dual_fc")
    (tmp_path / "main.c").write_text(
        """
        #include <limits.h>
        #include <stdio.h>
        #include "lpcnet.h"
        int main(void) {
          static lpcnet_sample_state state;
          const int32_t signal[3] = {1, 200, 77}, at[] = {0, -1, INT_MIN, 255, 256, INT_MAX, 9};
          lpcnet_sample_init(&state);
          lpcnet_sample_step(&state, signal);
          for (int i = 0; i < 7; i++) printf("%g ", lpcnet_sample_get_dual_fc(&state, at[i]));
        }
        """
    )
    flags = *c_program.SANITIZERS, *QUICK.split()
    c_program.compile_c(tmp_path, *flags, *tmp_path.glob("*.c"), "-o", "demo")
    model = nnetgen.load(boards.LPCNET, entry="sample")
    condition = np.zeros((1, 1, model.entries["sample"].inputs[1].node.shape[-1]))
    (whole,) = nnetgen.compile(model).run([np.int32([[[1, 200, 77]]]), condition])
    printed = np.float32(shell(tmp_path / "demo").split())
    np.testing.assert_allclose(printed, whole.ravel()[[0, 0, 0, 255, 255, 255, 9]], 1e-5)


@pytest.mark.parametrize(
    ("head", "reason"),
    [
        (lambda h, _: layers.Dense(4, "softmax")(h), "softmax, which needs every value"),
        (lambda h, _: layers.LayerNormalization()(layers.Dense(4)(h)), "one value at a time"),
        (lambda h, _: layers.Conv1D(4, 3, padding="same")(h), "one value at a time"),
        (lambda h, _: h, "hidden cannot be computed one value at a time"),
        (lambda h, _: ops.argmax(layers.Dense(4)(h), -1), "argmax.* cannot be computed"),
    ],
)
def test_refusals_give_the_reason(head, reason):
    with pytest.raises(NnetgenError, match=f"--on-demand y: .*{reason}"):
        nnetgen.sources(network(head), on_demand=["y"])


def test_an_unknown_output_is_refused():
    with pytest.raises(NnetgenError, match="other"):
        nnetgen.sources(known("dense")[0], on_demand=["othr"])
