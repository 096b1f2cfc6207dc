"""Operators in files that are written by hand, as C against TFLite Micro or LiteRT."""

import numpy as np
import pytest
from projects import QUICK
from quantized_models import in_micro, inputs_for
from tflite_files import T, flatbuffer, op

import nnetgen
from nnetgen.ir import evaluate, ops

SAME, VALID, RELU, RELU6, TANH = 0, 1, 1, 3, 4


@pytest.fixture
def random():
    return np.random.default_rng(0)


def loaded(folder, content, **options):
    (folder / "m.tflite").write_bytes(content)
    return nnetgen.load(folder / "m.tflite", **options)


def assert_equal_over_calls(folder, content, calls=12, **options):
    model = loaded(folder, content)
    graph = model.entries[""]
    inputs = inputs_for(graph.inputs, calls)
    (expected,) = in_micro(content, inputs)
    assert graph.is_exact and len(np.unique(expected)) > 9
    # The second example shows that a reset brings the first state back.
    (actual,) = nnetgen.compile(model, **options).run([np.stack([x, x]) for x in inputs])
    for example in actual:
        np.testing.assert_array_equal(example.ravel(), expected.ravel())
    return model


def tensor(random, dtype, shape):
    """With a scale and a zero point of its own."""
    scale = 2 ** random.uniform(-6, -2) / (256 if dtype == "int16" else 1)
    return T(dtype, shape, scale, 0 if dtype == "int16" else random.integers(-128, 128))


def integers(*values):
    return T("int32", np.array(values))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(
    ("kind", "operands", "options", "settings"),
    [
        ("ADD", 2, "Add", {}),
        ("SUB", 2, "Sub", {"fusedActivationFunction": RELU6}),
        ("MUL", 2, "Mul", {}),
        ("SQUARED_DIFFERENCE", 2, "", {}),
        ("RELU", 1, "", {}),
        ("ABS", 1, "", {}),
        ("QUANTIZE", 1, "", {}),
        ("LEAKY_RELU", 1, "LeakyRelu", {"alpha": -0.7}),
    ],
)
def test_scales_are_combined_as_tflite_micro_does(
    kind, operands, options, settings, dtype, random, tmp_path
):
    """A scale in another precision moves only about one result in 10,000."""
    for _ in range(12):
        *inputs, y = (tensor(random, dtype, (1, 1, 256, 256)) for _ in range(operands + 1))
        content = flatbuffer([op(kind, inputs, y, options, **settings)], inputs)
        limits = np.iinfo(dtype)
        values = [random.integers(limits.min, limits.max + 1, (1, *x.data), dtype) for x in inputs]
        (actual,) = evaluate(loaded(tmp_path, content).entries[""], values)
        np.testing.assert_array_equal(actual, in_micro(content, values)[0][0])


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_prelu(dtype, random, tmp_path):
    x, y = (tensor(random, dtype, (1, 5, 6, 7)) for _ in range(2))
    slopes = T("int8", random.integers(-128, 128, (1, 1, 7)), 0.01, 3 * (dtype == "int8"))
    assert_equal_over_calls(tmp_path, flatbuffer([op("PRELU", [x, slopes], y)]))


@pytest.mark.parametrize("classes", [2, 300])
def test_softmax_from_int8_to_int16(classes, random, tmp_path):
    x, y = tensor(random, "int8", (3, classes)), T("int16", (3, classes), 2**-16, -32768)
    assert_equal_over_calls(tmp_path, flatbuffer([op("SOFTMAX", [x], y, "Softmax", beta=0.7)]))


def test_comparing_and_selecting(random, tmp_path):
    a, b = (T("int8", (1, 40), scale, 5) for scale in (0.1, 0.07))
    larger, y = T("bool", (1, 40)), T("int8", (1, 40), 0.1, 5)
    zeros = T("int8", np.full((1, 40), 5), 0.1, 5)
    operators = [op("GREATER", [a, b], larger), op("SELECT_V2", [larger, a, zeros], y)]
    assert_equal_over_calls(tmp_path, flatbuffer(operators, [a, b]))


@pytest.mark.parametrize("target", ["generic", "cortex-m0"])
@pytest.mark.parametrize(
    ("weights", "zero_point", "scale", "bias"),
    [("int8", 37, 1e-3, 900), ("int4", 0, 0.02, 900), ("int8", 0, 1e-10, 2**30), ("int8", 0, 3, 0)],
)
def test_weights_and_scales_of_every_kind(
    weights, zero_point, scale, bias, target, random, tmp_path
):
    """They have a zero point, 4 bits, the tiny scale of a dead layer, or too large a scale."""
    most = 8 if weights == "int4" or scale > 1 else 128
    x, y = T("int8", (3, 19), 0.1, -9), T("int8", (3, 21), 0.05 if scale < 1 else 0.25, 4)
    kernel = T(weights, random.integers(-most, most, (21, 19)), scale, zero_point)
    biases = T("int32", random.integers(-bias, bias + 1, 21), 0.1 * scale)
    y.scale = 1e-4 if bias > 1e6 else y.scale
    content = flatbuffer([op("FULLY_CONNECTED", [x, kernel, biases], y, "FullyConnected")])
    assert_equal_over_calls(tmp_path, content, 40, target=target, run_on="host")


def lstm_file(random, dtype, time_major=False, cell_bits=12, clip=0.0, steps=5):
    shape = (lambda n: (steps, 1, n)) if time_major else (lambda n: (1, steps, n))
    step, zero = (1 / 128, 3) if dtype == "int8" else (1 / 32768, 0)
    x, y = T(dtype, shape(6), 4 * step, -2 * zero), T(dtype, shape(9), step, zero)
    kernels = [
        T("int8", random.integers(-127, 128, (9, n)), random.uniform(0.002, 0.008))
        for n in [6] * 4 + [9] * 4
    ]
    bias_type = "int32" if dtype == "int8" else "int64"
    biases = [T(bias_type, random.integers(-9000, 9000, 9), x.scale * w.scale) for w in kernels[:4]]
    states = [
        T(dtype, (1, 9), step, zero, 0, True),
        T("int16", (1, 9), 2.0**-cell_bits, 0, 0, True),
    ]
    inputs = [x, *kernels, *[None] * 3, *biases, None, None, *states, *[None] * 4]
    settings = {"fusedActivationFunction": TANH, "cellClip": clip, "timeMajor": time_major}
    kind = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    return flatbuffer([op(kind, inputs, y, "UnidirectionalSequenceLSTM", **settings)])


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("form", [(False, 12, 10.0), (True, 14, 0.0), (False, 9, 0.7)])
def test_the_integer_lstm_keeps_its_state_between_calls(form, dtype, random, tmp_path):
    assert_equal_over_calls(tmp_path, lstm_file(random, dtype, *form))


def test_the_integer_lstm_streams(random, tmp_path):
    content = lstm_file(random, "int8", steps=40)
    (x,) = inputs_for(loaded(tmp_path, content).entries[""].inputs, 4)
    model = loaded(tmp_path, content, input_shapes={"": (1, None, 6)})
    (actual,) = nnetgen.compile(model).run([x[:1]])
    np.testing.assert_array_equal(actual, in_micro(content, [x[:1]])[0][0])


@pytest.mark.parametrize(("dtype", "rank"), [("int16", 1), ("int16", 2), ("int8", 2)])
def test_svdf(dtype, rank, random, tmp_path):
    most, filters = np.iinfo(dtype).max, 5 * rank
    x, y = T("int8", (1, 11), 0.05, 7), T("int8", (1, 5), 0.1, -3)
    features = T("int8", random.integers(-127, 128, (filters, 11)), 0.004)
    taps = T(dtype, random.integers(-most // 4, most // 4, (filters, 8)), 2 / most)
    state = T(dtype, (1, 8 * filters), 16 / most, 0, 0, True)
    bias = T("int32", random.integers(-most, most, 5), taps.scale * state.scale)
    inputs = [x, features, taps, bias, state]
    content = flatbuffer([op("SVDF", inputs, y, "SVDF", rank=rank, fusedActivationFunction=RELU)])
    assert_equal_over_calls(tmp_path, content, 30)


def wake_word(random, initial):
    """It joins each frame to the two before it, which it keeps in a variable."""

    def frames(count):
        return T("int8", (1, count, 1, 8), 0.1, -20)

    def handle(x):
        return op("VAR_HANDLE", [], x, "VarHandle", sharedName="frames", container="")

    x, old, joined, kept = frames(1), frames(2), frames(3), frames(2)
    first, second, y = T("resource", ()), T("resource", ()), T("int8", (1, 1, 1, 6), 0.2, 9)
    kernel = T("int8", random.integers(-127, 128, (6, 3, 1, 8)), random.uniform(1e-3, 3e-3, 6))
    bias, strides = T("int32", np.arange(6), 0.1 * kernel.scale), {"strideH": 1, "strideW": 1}
    operators = [
        op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1),
        handle(first),
        op("READ_VARIABLE", [first], old),
        op("CONCATENATION", [old, x], joined, "Concatenation", axis=1),
        op("SLICE", [joined, integers(0, 1, 0, 0), integers(1, 2, 1, 8)], kept),
        op("ASSIGN_VARIABLE", [first, kept], []),
        op("CONV_2D", [joined, kernel, bias], y, "Conv2D", padding=VALID, **strides),
    ]
    start = T("int8", np.resize(initial, (1, 2, 1, 8)), 0.1, -20)
    return flatbuffer(
        operators, [x], [y], [handle(second), op("ASSIGN_VARIABLE", [second, start], [])]
    )


@pytest.mark.parametrize("weights_file", [False, True])
@pytest.mark.parametrize("initial", [[-20], [0], [5, -100, 77]])
def test_variables_are_state(initial, weights_file, random, tmp_path):
    model = assert_equal_over_calls(tmp_path, wake_word(random, initial), weights_file=weights_file)
    report = nnetgen.check(model, against="source")
    assert report.passed and report.against.startswith("TFLite Micro")


@pytest.mark.parametrize("joins", [True, False])
def test_the_space_to_batch_form_of_dilation(joins, random, tmp_path):
    """A convolution with a stride between the two is no dilated one."""
    stride = 1 if joins else 2
    x, dealt = T("int8", (1, 7, 8, 3), 0.1, 11), T("int8", (6, 6, 5, 3), 0.1, 11)
    rows, columns = (4, 3) if joins else (2, 2)
    small, y = (
        T("int8", shape, 0.2, -7)
        for shape in ((6, rows, columns, 4), (1, 2 * rows - 1, 3 * columns - 1, 4))
    )
    kernel = T("int8", random.integers(-127, 128, (4, 3, 3, 3)), 0.002)
    settings = {"padding": VALID, "strideH": stride, "strideW": stride}
    operators = [
        op("SPACE_TO_BATCH_ND", [x, integers(2, 3), integers([2, 3], [3, 4])], dealt),
        op("CONV_2D", [dealt, kernel, T("int32", np.arange(4), 2e-4)], small, "Conv2D", **settings),
        op("BATCH_TO_SPACE_ND", [small, integers(2, 3), integers([0, 1], [0, 1])], y),
    ]
    model = assert_equal_over_calls(tmp_path, flatbuffer(operators))
    assert any(isinstance(node.op, ops.Transpose) for node in model.entries[""].nodes) != joins
    assert "pads with the integer 0" in model.warnings[0]


def old_network(random):
    """In uint8, with a zero point for the weights, as TensorFlow 1 quantised."""

    def image(channels, size=6, zero_point=0):
        return T("uint8", (1, size, size, channels), 0.03, zero_point)

    def weights(*shape):
        scale = 0.02 / np.sqrt(np.prod(shape[1:]) if shape[0] > 1 else 9)
        kernel = T("uint8", random.integers(0, 256, shape), scale, random.integers(110, 146))
        return kernel, T(
            "int32", random.integers(-999, 999, shape[0 if shape[0] > 1 else -1]), 0.03 * scale
        )

    x, a, b, c, d = (
        image(3, 12, 128),
        image(10),
        image(10, 6, 90),
        image(10, 6, 60),
        image(10, 3, 60),
    )
    y = image(7, 3, 100)

    def sliding(stride, **more):
        return {"padding": SAME, "strideH": stride, "strideW": stride, **more}

    return flatbuffer(
        [
            op(
                "CONV_2D",
                [x, *weights(10, 3, 3, 3)],
                a,
                "Conv2D",
                **sliding(2, fusedActivationFunction=RELU6),
            ),
            op(
                "DEPTHWISE_CONV_2D",
                [a, *weights(1, 3, 3, 10)],
                b,
                "DepthwiseConv2D",
                **sliding(1, depthMultiplier=1),
            ),
            op("ADD", [a, b], c, "Add"),
            op("MAX_POOL_2D", [c], d, "Pool2D", **sliding(2, filterWidth=2, filterHeight=2)),
            op(
                "AVERAGE_POOL_2D",
                [d],
                e := image(10, 3, 60),
                "Pool2D",
                **sliding(1, filterWidth=2, filterHeight=2),
            ),
            op("CONV_2D", [e, *weights(7, 1, 1, 10)], y, "Conv2D", **sliding(1)),
        ]
    )


@pytest.mark.parametrize("flags", [QUICK, "-O2 -march=native"])
def test_uint8_is_as_in_litert(flags, random, tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", flags)
    model = loaded(tmp_path, old_network(random))
    report = nnetgen.check(model, against="source")
    assert report.against.startswith("LiteRT") and not report.warnings
    assert report.passed and report.outputs[0].largest_error == 0
    assert "const uint8_t *t0, uint8_t *t1" in nnetgen.sources(model)["m.h"]


def test_a_fully_connected_layer_in_uint8_rounds_once(random, tmp_path):
    """Its scales are so close that a second rounding would often show."""
    x, y = T("uint8", (1, 4), 0.05, 120), T("uint8", (1, 300), 0.1, 110)
    weights = T("uint8", random.integers(125, 135, (300, 4)), 0.21, 130)
    bias = T("int32", random.integers(-99, 99, 300), 0.05 * 0.21)
    content = flatbuffer([op("FULLY_CONNECTED", [x, weights, bias], y, "FullyConnected")])
    report = nnetgen.check(loaded(tmp_path, content), against="source")
    assert report.passed and report.outputs[0].largest_error == 0


def test_an_operator_with_no_integer_form_is_computed_in_floats(random, tmp_path):
    x, y = tensor(random, "int8", (4, 9)), T("int8", (4, 9), 1 / 16, 127)
    model = loaded(tmp_path, flatbuffer([op("LOG_SOFTMAX", [x], y)]))
    assert "computed in float32" in model.warnings[0]
    report = nnetgen.check(model, against="source")
    assert report.passed and report.outputs[0].largest_error <= 1


def test_a_relu6_that_tflite_micro_does_not_rescale_is_warned_of(random, tmp_path):
    x, y = T("int8", (1, 50), 0.1, 0), T("int8", (1, 50), 6 / 255, -128)
    (warning,) = assert_equal_over_calls(tmp_path, flatbuffer([op("RELU6", [x], y)])).warnings
    assert "ignores that" in warning
