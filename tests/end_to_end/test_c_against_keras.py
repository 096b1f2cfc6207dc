"""Generated C against Keras itself, on every vector path, under ASan and UBSan."""

import c_program
import keras_cases as cases
import numpy as np
import pytest

import nnetgen

PATHS = c_program.vector_paths()
# Below, at and above each vector width, panel and register tile.
WIDTHS = [1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 49, 65]


def prepared(model, folder, steps=cases.STEPS):
    inputs = cases.make_inputs(model, steps)
    expected = cases.predict(model, inputs)  # first, since Keras builds some weights only then
    return nnetgen.load(cases.save(model, folder / "model.h5")).entries[""], inputs, expected


def assert_all_match(known, folder, flags, tolerance=2e-5, **options):
    built = c_program.build({name: it[0] for name, it in known.items()}, folder, flags, **options)
    for name, (graph, inputs, expected) in known.items():
        actual = [
            y.reshape(e.shape) for y, e in zip(built[name].run(inputs), expected, strict=True)
        ]
        labels = [f"{name}: {port.name}" for port in graph.outputs]
        cases.assert_close(actual, expected, labels, tolerance)


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalogue")
    return {
        name: prepared(cases.build(name, cases.framework(cases.frameworks(name)[0])), folder)
        for name in cases.CASES
    }


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.long_for("sse2")
def test_every_layer_and_option(catalogue, path, tmp_path):
    # Blocks of 1 and of more take different ways through the planner, so the paths take turns.
    block = (1, 5, 24, 3)[list(PATHS).index(path) % 4]
    assert_all_match(catalogue, tmp_path, [*PATHS[path], *c_program.SANITIZERS], block=block)


def layers_of_width(layers, width):
    return [
        layers.Dense(width, "tanh"),
        layers.GRU(width, return_sequences=True, reset_after=width % 2 == 1),
        layers.Conv1D(width, 2, dilation_rate=2, padding="same", activation="relu"),
        layers.LSTM(width, return_sequences=True),
        layers.DepthwiseConv1D(3, padding="same"),
        layers.MaxPooling1D(2, 1, padding="same"),
        layers.Softmax(),
    ]


@pytest.fixture(scope="module")
def widths(tmp_path_factory):
    keras, folder, known = cases.framework(cases.KERAS_3), tmp_path_factory.mktemp("widths"), {}
    for inputs, width in zip(np.roll(WIDTHS, 5).tolist(), WIDTHS, strict=True):
        x = keras.Input((None, inputs))
        first, *others = layers_of_width(keras.layers, width)
        hidden = first(x)
        model = keras.Model(x, [hidden, *(layer(hidden) for layer in others)])
        known[width] = prepared(cases.randomise(model), folder, steps=14)
    return known


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 2e-5), ("float16", 3e-3), ("int8", 6e-2)]
)
@pytest.mark.long_for("sse2|portable")
def test_sizes_around_each_vector_width(widths, path, precision, tolerance, tmp_path):
    flags = [*PATHS[path], *c_program.SANITIZERS]
    assert_all_match(widths, tmp_path, flags, tolerance, precision=precision)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.long_for("sse2")
def test_kernels_specialised_for_each_layer(widths, path, tmp_path):
    """With few layers and optimisation on, every kernel is inlined with its sizes."""
    some = {width: widths[width] for width in (33,)}
    assert_all_match(some, tmp_path, [*PATHS[path], "-O2", "-ffast-math"])
