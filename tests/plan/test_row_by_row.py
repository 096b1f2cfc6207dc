"""Float networks whose layers run row by row, against Keras."""

import c_program
import keras_cases as cases
import numpy as np
import pytest
from random_programs import seeds

import nnetgen


def random_network(keras, seed):
    """Windows of every shape, branches that meet again, and often a mean at the end."""
    random, layers = np.random.default_rng(seed), keras.layers

    def n(low, high):
        return int(random.integers(low, high + 1))

    def same(x):
        return layers.Conv2D(
            x.shape[-1], (n(1, 4), n(1, 3)), padding="same", dilation_rate=n(1, 2)
        )(x)

    choices = [
        lambda x: layers.Conv2D(
            n(4, 12), n(1, 3), n(1, 2), ["same", "valid"][n(0, 1)], activation="relu"
        )(x),
        lambda x: layers.DepthwiseConv2D(n(2, 5), n(1, 2), "same")(
            layers.Dense(n(8, 20), "silu")(x)
        ),
        lambda x: x + same(same(x)),
        lambda x: layers.Concatenate()([same(x), x, layers.AveragePooling2D(3, 1, "same")(x)]),
        lambda x: layers.MaxPooling2D(n(2, 3), n(1, 3), "same")(x),
        lambda x: layers.LayerNormalization()(x)[:, :, ::-1, 1:] * layers.Dense(1)(x),
        lambda x: x * layers.GlobalAveragePooling2D(keepdims=True)(same(x)),
        lambda x: layers.Conv2D(5, 3, 2, "same")(x) - layers.Conv2D(5, 1, 2)(x),
        lambda x: layers.ZeroPadding2D(((0, 1), (2, 0)))(x),
    ]
    image = keras.Input((n(70, 110), n(9, 14), 2))
    x = layers.Conv2D(n(6, 10), 3, padding="same")(image)
    for _ in range(n(2, 4)):
        x = choices[n(0, len(choices) - 1)](x) if min(x.shape[1:]) > 2 else x
    whole = layers.AveragePooling2D(x.shape[1:3])
    ends = layers.GlobalAveragePooling2D(), layers.GlobalMaxPooling2D(), layers.Dense(1), whole
    return cases.randomise(keras.Model(image, ends[n(0, 3)](x)), seed)


@pytest.mark.parametrize("batch", seeds(2))
def test_chains_give_what_keras_does(batch, tmp_path, record_property):
    networks = [random_network(cases.framework(cases.KERAS_3), 8 * batch + n) for n in range(8)]
    graphs = {index: nnetgen.load(x).entries[""] for index, x in enumerate(networks)}
    options = {"block": 1, "ports_in_scratch": batch % 2 == 1}
    built = c_program.build(graphs, tmp_path, ["-O0", *c_program.SANITIZERS], **options)
    for network, compiled in zip(networks, built.values(), strict=True):
        inputs = cases.make_inputs(network)
        cases.assert_close(compiled.run(inputs), cases.predict(network, inputs))
    assert sum(any(stage.loop for stage in x.entry.stages) for x in built.values()) >= 4
    record_property("graphs", len(networks))


def test_a_chain_leaves_a_cell_its_projection(tmp_path):
    keras = cases.framework(cases.KERAS_3)
    stack = [keras.layers.Conv1D(width, 3, activation="tanh") for width in (40, 40, 3)]
    network = cases.randomise(keras.Sequential([keras.Input((90, 2)), *stack, keras.layers.GRU(2)]))
    compiled = c_program.build({0: nnetgen.load(network).entries[""]}, tmp_path, ["-O0"], block=1)[
        0
    ]
    inputs = cases.make_inputs(network)
    cases.assert_close(compiled.run(inputs), cases.predict(network, inputs))
    assert any(stage.loop for stage in compiled.entry.stages)
