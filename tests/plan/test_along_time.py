"""Narrow layers, which are vectorised along time, against Keras."""

import functools

import boards
import c_program
import keras_cases as cases
import numpy as np
import pytest

import nnetgen

PATHS = c_program.vector_paths()
STEPS = 301


def residual_network(channels, kernel=3, padding="causal", steps=None, style="plain", inputs=1):
    """A WaveNet. Its layers are conditioned on the input, and their skips are summed."""
    keras = cases.framework(cases.KERAS_3)
    layers, given = keras.layers, [keras.Input((steps, inputs))]
    x, skips = layers.Dense(channels)(given[0]), []
    if style == "film":
        given.append(keras.Input((2,), name="knobs"))
    for dilation in (1, 2, 7, 33):
        width = 2 * channels if style == "gated" else channels
        z = layers.Conv1D(width, kernel, padding=padding, dilation_rate=dilation)(x)
        if padding == "valid":
            crop = layers.Cropping1D((dilation * (kernel - 1), 0))
            x, skips = crop(x), list(map(crop, skips))
        else:
            z = z + layers.Dense(width, use_bias=False)(given[0])
        if style == "gated":
            z = keras.ops.tanh(z[..., :channels]) * keras.ops.sigmoid(z[..., channels:])
        elif style == "film":
            gain = layers.Reshape((1, channels))(layers.Dense(channels)(given[1]))
            z = layers.PReLU(shared_axes=[1])(z * gain)
        else:
            z = layers.LeakyReLU(0.1)(z) if dilation < 7 else layers.Activation("tanh")(z)
        skips.append(z)
        x = x + layers.Dense(channels)(z)
    head = layers.Conv1D(1, 16, padding="causal")(layers.Add()(skips))
    both = layers.Dense(3, "softsign")(layers.Concatenate()([x, skips[0]]))
    return cases.randomise(keras.Model(given, [head, both, x]))


NETWORKS = {
    **{f"{n} channels": {"channels": n} for n in (1, 2, 3, 5, 8, 13, 16)},
    "long kernels": {"channels": 3, "kernel": 15},
    "gated": {"channels": 9, "style": "gated", "inputs": 2},
    "film": {"channels": 4, "style": "film"},
    "look-ahead": {"channels": 4, "padding": "same"},
    "valid": {"channels": 2, "padding": "valid"},
    "fixed, with a part of a tile": {"channels": 6, "padding": "same", "steps": 9 * 32 + 13},
    "fixed, with single steps": {"channels": 3, "padding": "valid", "steps": 9 * 32 + 3},
}


@functools.cache
def known(name):
    network = residual_network(**NETWORKS[name])
    random = np.random.default_rng(0)
    shapes = ([n or STEPS for n in x.shape[1:]] for x in network.inputs)
    inputs = [random.standard_normal((2, *shape), np.float32) for shape in shapes]
    model = nnetgen.load(network, hold=["knobs"] * (len(inputs) > 1))
    return model, inputs, cases.predict(network, inputs)


def assert_match(names, folder, flags, **options):
    graphs = {name: known(name)[0].entries[""] for name in names}
    for name, compiled in c_program.build(graphs, folder, flags, **options).items():
        kernels = {getattr(x, "name", "") for stage in compiled.entry.stages for x in stage.parts}
        assert "nnet_from_tiles" in kernels, name
        _, inputs, expected = known(name)
        cases.assert_close(compiled.run(inputs), expected, [name] * len(expected), 2e-5)


@pytest.mark.parametrize(
    "path", [x for x in PATHS if x in ("portable", "sse2", "avx2", "avx512", "neon")]
)
@pytest.mark.long_for("sse2")
def test_every_width_and_form(path, tmp_path):
    block = (None, 16, 100, 32)[list(PATHS).index(path) % 4]
    assert_match(NETWORKS, tmp_path, [*PATHS[path], *c_program.SANITIZERS], block=block)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.long_for("clang")
def test_optimised(compiler, tmp_path):
    boards.require(compiler)
    assert_match(["3 channels", "gated"], tmp_path, ["-O2", "-ffast-math"], compiler=[compiler])


@pytest.mark.parametrize("target", ["armv7", "aarch64"])
@pytest.mark.long_for("armv7")
def test_on_arm(target):
    boards.require_board(target)
    model, inputs, expected = known("5 channels")
    cases.assert_close(nnetgen.compile(model, target=target).run(inputs), expected)


@pytest.mark.optimised
def test_blocks_of_any_length_give_what_steps_give():
    model, _, _ = known("long kernels")
    host = nnetgen.compile(model).machine
    x = np.random.default_rng(1).standard_normal(3000, np.float32)

    def stream(block):
        outputs = [np.empty((len(x), width), np.float32) for width in (1, 3, 3)]
        host.library.model_reset(host.state)
        for at in range(0, len(x), block):
            arrays = (host.ffi.from_buffer("float[]", y[at:]) for y in (x, *outputs))
            steps = min(block, len(x) - at)
            assert host.library.model_process(host.state, steps, *arrays) == steps
        return outputs

    by_steps = stream(1)
    for block in (2, 6, 7, 31, 32, 33, 37, 39, 64, 512):
        cases.assert_close(stream(block), by_steps, tolerance=1e-5)


def test_layers_of_one_shape_share_their_loop():
    text = nnetgen.sources(known("8 channels")[0], name="net")["net.c"]
    assert 1 < text.count("\nNNET_FUSED void") < text.count("\n  nnet_history_advance(") + 3


@pytest.mark.parametrize("options", [{"target": "cortex-m55", "block": 32}, {"optimize": "size"}])
def test_small_builds_have_no_tiles(options):
    assert (
        "nnet_to_tiles"
        not in nnetgen.sources(known("8 channels")[0], name="net", **options)["net.c"]
    )
