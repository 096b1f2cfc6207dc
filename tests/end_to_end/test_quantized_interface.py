"""What a firmware engineer sees of a quantised model: its ports, its memory, and its checks."""

import re
import subprocess

import boards
import numpy as np
import pytest
import tensorflow as tf
from c_program import STRICT, compile_c
from projects import QUICK, cli
from quantized_models import applied, converted, in_micro, inputs_for

import nnetgen
from nnetgen import pipeline
from nnetgen.toolchain.cross import CrossCompiler

SHAPE = 1, 40, 12, 3
LAYERS = [
    "tf.nn.relu(tf.nn.conv2d(a, w(3, 3, c, 16), 1, 'SAME') + w(16))",
    "tf.nn.depthwise_conv2d(tf.pad(a, [[0, 0], [1, 1], [1, 1], [0, 0]]), "
    "w(3, 3, c, 1), [1] * 4, 'VALID')",
    "tf.tanh(a) + b",
    "tf.nn.conv2d(a, w(3, 3, c, 24), 2, 'SAME')",
    "tf.nn.softmax(tf.reduce_mean(a, [1, 2]) @ w(c, 10) * 30)",
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The network with integer ports, the same with float ports, and a retrained one."""
    folder, paths = tmp_path_factory.mktemp("quantized"), {}
    for name, seed, ports in (("int8", 0, "int8"), ("float", 0, "float32"), ("other", 1, "int8")):
        paths[name] = folder / f"{name}.tflite"
        paths[name].write_bytes(converted(applied(LAYERS, seed), [SHAPE], ports=ports))
    return paths


@pytest.fixture(scope="module")
def data(files):
    (x,) = inputs_for(nnetgen.load(files["int8"]).entries[""].inputs, 8)
    return x, in_micro(files["int8"].read_bytes(), [x])[0]


def test_a_program_uses_the_ports_and_their_macros(files, tmp_path):
    """It quantises as the manual shows, and must get what the file with float ports gives."""
    nnetgen.generate(files["int8"], tmp_path, name="net", ports_in_scratch=True)
    (tmp_path / "main.c").write_text(
        """#include <math.h>
        #include <stdio.h>
        #include "net.h"
        int main(void) {
          static net_state state;
          int8_t *const in = net_buffer_x0(&state), *const out = net_buffer_Identity(&state);
          float x;
          net_init(&state);
          for (int i = 0; i < NET_X0_SIZE && fread(&x, sizeof x, 1, stdin); i++)
            in[i] = (int8_t)fminf(fmaxf(roundf(x / NET_X0_SCALE) + NET_X0_ZERO_POINT, -128), 127);
          net_run(&state, in, out);
          for (int i = 0; i < NET_IDENTITY_SIZE; i++) {
            x = NET_IDENTITY_SCALE * (float)(out[i] - NET_IDENTITY_ZERO_POINT);
            fwrite(&x, sizeof x, 1, stdout);
          }
          return 0;
        }"""
    )
    compile_c(tmp_path, *STRICT, "main.c", "net.c", "net_data.c", "-o", "main")
    x = np.random.default_rng(0).standard_normal((1, *SHAPE), np.float32) * 3
    printed = subprocess.check_output([tmp_path / "main"], input=x.tobytes())
    assert printed == in_micro(files["float"].read_bytes(), [x])[0].tobytes()


@pytest.mark.parametrize("flags", [QUICK, "-O2 -ffast-math"])
@pytest.mark.long_for("fast-math")
def test_float_ports(flags, files, monkeypatch):
    monkeypatch.setenv("CFLAGS", flags)
    step = nnetgen.inspect(files["int8"]).entries[0].inputs[0].scale
    # Halves of a step, where the rounding decides.
    x = np.float32(np.random.default_rng(0).integers(-300, 300, (5, *SHAPE)) * np.float32(step / 2))
    (expected,) = in_micro(files["float"].read_bytes(), [x])
    for model in (nnetgen.load(files["float"]), nnetgen.load(files["int8"], ports="float")):
        np.testing.assert_array_equal(nnetgen.compile(model).run([x])[0], expected[:, 0])
        assert nnetgen.check(model, against="source").passed


def test_integer_ports_of_a_file_with_float_ones(files, data):
    model = nnetgen.load(files["float"], ports="integer")
    np.testing.assert_array_equal(nnetgen.compile(model).run([data[0]])[0], data[1][:, 0])
    assert nnetgen.check(model, against="source").passed


def test_real_values_for_an_integer_port_are_refused(files, tmp_path):
    np.savez(tmp_path / "x.npz", input_0=np.full(SHAPE, 0.5))
    done = cli("run", files["int8"], "--input", tmp_path / "x.npz", "-o", tmp_path / "y", status=2)
    assert "--ports float" in done.stderr


@pytest.mark.parametrize(
    ("shape", "calls"),
    [((2, 3, 40, 12, 3), 3), ((2, 120, 12, 3), 3), ((2, 40, 12, 6), 0), ((2, 2880), 0)],
)
def test_an_example_may_hold_several_calls(shape, calls, files):
    compiled, x = nnetgen.compile(files["int8"]), np.zeros(shape, np.int8)
    if calls:
        assert compiled.run([x])[0].shape == (2, calls, 10)
    else:
        with pytest.raises(nnetgen.NnetgenError, match="each must fit"):
            compiled.run([x])


def test_check_demands_equality(files, data, tmp_path):
    x, y = data
    assert nnetgen.check(files["int8"], reference={"input_0": x, "output_0": y}).passed
    y = y.copy()
    y[2, 0, 3] ^= 1
    np.savez(tmp_path / "r.npz", input_0=x, output_0=y)
    words = "check", files["int8"], "--reference", tmp_path / "r.npz", "--html", tmp_path / "r.html"
    assert "index 3 of example 2" in cli(*words, status=1).stdout
    assert "must be equal" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("name", ["int8", "float"])
def test_the_self_test_finds_one_wrong_bias(name, files):
    (symbol,) = re.findall(
        r"int32_t (\w+channels)\[", nnetgen.sources(files[name], name="net")["net_data.c"]
    )[-1:]
    run = f"""
        extern int32_t {symbol}[];
        const int before = net_self_test(state);
        {symbol}[0] += 1 << 20;
        return 10 * before + net_self_test(state);"""
    assert boards.result_of(nnetgen.load(files[name]), "cortex-m4", run, self_test=True) == 10


@pytest.mark.parametrize(
    "options", [{}, {"weights_file": True}, {"self_test": True, "optimize": "size"}]
)
@pytest.mark.long_for("options[12]")
def test_no_floating_point_routine_is_called(options, files, tmp_path):
    compiler = CrossCompiler(boards.require_board("cortex-m0"))
    paths = nnetgen.generate(files["int8"], tmp_path, target="cortex-m0", **options)
    compiler.compile(tmp_path, [path.name for path in paths if path.suffix == ".c"], *STRICT)
    assert not boards.float_routines(*tmp_path.glob("*.o"))
    nnetgen.generate(files["float"], tmp_path, name="real", target="cortex-m0")
    compiler.compile(tmp_path, ["real.c"])
    assert boards.float_routines(*tmp_path.glob("*.o"))


def test_feature_maps_never_exist_whole(files, data):
    model, largest_map = nnetgen.load(files["int8"]), 40 * 12 * 16
    assert nnetgen.inspect(model).ram > 2 * largest_map
    options = {"target": "cortex-m4", "run_on": "host"}
    apart, together = (
        nnetgen.inspect(model, ports_in_scratch=x, **options).ram for x in (False, True)
    )
    assert apart < together <= apart + np.prod(SHAPE) + 8 < largest_map * 0.8
    for shares in (False, True):
        (y,) = nnetgen.compile(model, ports_in_scratch=shares, **options).run([data[0]])
        np.testing.assert_array_equal(y, data[1][:, 0])


def test_retrained_weights_load_with_their_own_scales(files, data, monkeypatch):
    """Both have the same data and end in a softmax, so their ports have the same scales."""
    options = {"name": "net", "weights_file": True}
    generate, other = pipeline.model_code, nnetgen.sources(files["other"], **options)["net.bin"]

    def with_the_other_file(*arguments):
        plan, made = generate(*arguments)
        return plan, made | {"net.bin": other}

    monkeypatch.setattr(pipeline, "model_code", with_the_other_file)
    (y,) = nnetgen.compile(files["int8"], **options).run([data[0]])
    np.testing.assert_array_equal(y, in_micro(files["other"].read_bytes(), [data[0]])[0][:, 0])
    assert (y != data[1][:, 0]).any()


def test_a_file_with_other_scales_at_its_ports_has_another_fingerprint(files, tmp_path):
    (tmp_path / "m.tflite").write_bytes(converted(applied(LAYERS, 0), [SHAPE], seed=5))

    def fingerprints(ports):
        models = (
            nnetgen.load(path, ports=ports) for path in (files["int8"], tmp_path / "m.tflite")
        )
        return {nnetgen.sources(x, name="net", weights_file=True)["net.bin"][8:16] for x in models}

    assert (len(fingerprints("integer")), len(fingerprints("float"))) == (2, 1)


@pytest.mark.parametrize("block", [1, 7])
def test_a_quantised_model_streams(block, tmp_path):
    def network(x):
        weights = np.random.default_rng(0).standard_normal((3, 4, 1, 8, 8), np.float32) / 5
        y = tf.nn.relu(tf.nn.conv2d(x, weights[0], 1, "SAME"))
        y = tf.nn.depthwise_conv2d(y, weights[1, ..., :1], [1] * 4, "SAME") + y
        return tf.nn.max_pool2d(y, [3, 1], 1, "SAME")

    (path := tmp_path / "m.tflite").write_bytes(
        content := converted(network, [(1, 61, 1, 8)], seed=2)
    )
    (x,) = inputs_for(nnetgen.load(path).entries[""].inputs, 5)
    model = nnetgen.load(path, input_shapes={"": (1, None, 1, 8)})
    (y,) = nnetgen.compile(model, block=block).run([x])
    np.testing.assert_array_equal(y, in_micro(content, [x])[0][:, 0])
