"""TFLite files as people have them: float, partly quantised, as C arrays, and damaged."""

import re
import subprocess
import sys

import boards
import keras_cases as cases
import numpy as np
import pytest
import tensorflow as tf
from outcomes import assert_c_matches_source, assert_gives, assert_survives_damage, noise, refusal
from projects import ROOT, shell
from quantized_models import applied, converted, in_micro, layers
from tflite_files import T, flatbuffer, op

import nnetgen
from nnetgen.readers.common import frameworks
from nnetgen.readers.tflite import call, variables

MANUAL = (ROOT / "docs/tflite.md").read_text(encoding="utf-8")
X = noise(1, 12, 32)


@pytest.fixture(scope="module")
def network():
    keras = cases.framework(cases.KERAS_3)
    causal = keras.layers.Conv1D(40, 3, padding="causal", dilation_rate=2, activation="relu")
    stack = [keras.Input((None, 32), batch_size=1), causal, keras.layers.Dense(33, "tanh")]
    return cases.randomise(keras.Sequential(stack))


def saved(network, path, types=None):
    with frameworks.quiet():
        converter = tf.lite.TFLiteConverter.from_keras_model(network)
        if types is not None:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.target_spec.supported_types = types
        path.write_bytes(converter.convert())
    return path


@pytest.fixture(scope="module")
def content():
    return converted(applied(layers("int8")[:6], 0), [(1, 6, 5, 3)])


def test_a_float_file_streams(network, tmp_path):
    path = saved(network, tmp_path / "model")
    assert_gives(path, [X], [np.asarray(network(X))])
    assert_c_matches_source(path, "LiteRT")
    (entry,) = nnetgen.inspect(path).entries
    assert (entry.streams, entry.delay) == (True, 0)


def test_weights_in_float16(network, tmp_path):
    assert_c_matches_source(saved(network, tmp_path / "m.tflite", [tf.float16]), "LiteRT")


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.long_for("int8")
def test_dynamic_range(precision, network, tmp_path):
    model = nnetgen.load(saved(network, tmp_path / "m.tflite", []))
    assert model.quantizes_inputs
    reference = {"input_0": X[None], "output_0": np.asarray(network(X))}
    assert nnetgen.check(model, precision=precision, against="source").passed
    assert nnetgen.check(model, precision=precision, reference=reference).passed
    reference["output_0"] = reference["output_0"][..., ::-1]
    assert not nnetgen.check(model, precision=precision, reference=reference).passed


def test_converting_imports_no_framework(network, content, tmp_path):
    (tmp_path / "int8.tflite").write_bytes(content)
    script = (
        "import sys, nnetgen; list(map(nnetgen.sources, sys.argv[1:]))\n"
        "assert not {'tensorflow', 'onnx', 'ai_edge_litert', 'tflite_micro'} & set(sys.modules)"
    )
    paths = tmp_path / "int8.tflite", saved(network, tmp_path / "float.tflite")
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


def test_a_cut_has_the_types_of_the_inner_tensors(content, tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(content)
    whole = nnetgen.load(path)
    name = list(whole.entries[""].layers)[1]
    front, back = nnetgen.load(path, outputs=[name]), nnetgen.load(path, inputs=[name])
    assert nnetgen.check(front, against="source").passed
    x = [np.random.default_rng(0).integers(-128, 128, (3, 6, 5, 3), np.int8)]
    joined = nnetgen.compile(back).run(nnetgen.compile(front).run(x))
    np.testing.assert_array_equal(joined, nnetgen.compile(whole).run(x))


def listed(content, form="0x{:02x}", between=", "):
    rows = (content[start : start + 12] for start in range(0, len(content), 12))
    return ",\n".join("  " + between.join(map(form.format, row)) for row in rows)


def xxd(content, name="model_tflite"):
    return (
        f"unsigned char {name}[] = {{\n{listed(content)}\n}};\nunsigned int n = {len(content)};\n"
    )


def escaped(content):
    rows = (content[start : start + 20] for start in range(0, len(content), 20))
    return "\n".join('"' + "".join(f"\\x{byte:02x}" for byte in row) + '"' for row in rows)


SOURCES = {
    "model.cc": lambda x: xxd(x).encode(),
    "powershell.h": lambda x: xxd(x).replace("\n", "\r\n").encode("utf-16"),
    "commented.cpp": lambda x: (
        f'\ufeff/* (c) Müller, {{ 1, 2 }}\n{" * text" * 9000} */\n#include "model.h"\n#define N 3\n'
        f'// const char old[] = {{{listed(x[:12])}}};\nconst char *url = "http://example";\n'
        f"const float labels[2] = {{0.5f, 1}};\nalignas(16) const unsigned char g_model[{len(x)}]\n"
        f"DATA_ALIGN_ATTRIBUTE __attribute__((aligned(8))) =\n{{ /* bytes */\n"
        f"{listed(x, '0X{:X}', ',')}, }};"
    ).encode(),
    "signed.c": lambda x: (
        f"const int8_t m[] PROGMEM = {{{listed(np.frombuffer(x, np.int8), '{}')}}};".encode()
    ),
    "cast.H": lambda x: f"static const char m[] {{{listed(x, '(uint8_t){}u')}}};".encode(),
    "string.h": lambda x: f"const char m[] =\n{escaped(x)};".encode(),
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_c_array_gives_the_code_of_its_file(name, content, tmp_path):
    (tmp_path / name).write_bytes(SOURCES[name](content))
    (tmp_path / "m.tflite").write_bytes(content)
    assert nnetgen.sources(tmp_path / name, name="m") == nnetgen.sources(tmp_path / "m.tflite")


def test_what_is_wrong_with_c_source_is_named(content, tmp_path):
    (path := tmp_path / "model.h").write_text("extern const unsigned char g_model[];")
    assert "give the file that defines it" in refusal(path)
    path.write_text(xxd(content)[:3000])
    assert "cut short" in refusal(path)
    path.write_text(xxd(content, "first") + xxd(content, "second"))
    assert "--key: first, second" in refusal(path)
    assert nnetgen.check(nnetgen.load(path, key="second"), against="source").passed
    with pytest.raises(nnetgen.NnetgenError, match="is an input"):
        nnetgen.generate(nnetgen.load(path, key="first"), tmp_path)


def test_damage_is_refused_or_harmless(content, tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(content[:900])
    assert "damaged or cut short" in refusal(path)
    path.write_bytes(content)
    assert_survives_damage(path, 300)


def test_an_unknown_operator_is_named(tmp_path):
    x, y = (T("int8", (1, 4), 0.1) for _ in range(2))
    (path := tmp_path / "m.tflite").write_bytes(flatbuffer([op("UNIQUE", [x], y)]))
    assert "t1 (UNIQUE): nnetgen does not support this operator" in refusal(path)


def test_the_manual_lists_the_operators():
    own = {kind for kind in call.VISITORS if not kind.startswith("custom")}
    table = MANUAL.partition("| Kind | Operators |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == own | {"IF", "WHILE", *variables.OPERATORS}
    in_floats = re.findall(r"`(\w+)`", table.partition("Only in floats")[2])
    assert set(in_floats) == set(call.VISITORS) - call.IN_INTEGERS


def test_the_calling_code_in_the_manual_gives_what_tflite_micro_does(tmp_path):
    x, y = T("int8", (1, 9), 0.1, name="features"), T("int8", (1, 4), 0.25, 3, name="scores")
    weights = T("int8", np.arange(36).reshape(4, 9) - 9, 0.01)
    content = flatbuffer([op("FULLY_CONNECTED", [x, weights, None], y, "FullyConnected")])
    (tmp_path / "model.tflite").write_bytes(content)
    commands, code = (re.search(rf"```{x}\n(.*?)```", MANUAL, re.S)[1] for x in ("sh", "c"))
    include, _, body = code.partition("\n")
    (tmp_path / "main.c").write_text(
        f"""{include}
        #include <stdio.h>
        static void read_features(int8_t *x) {{ for (int i = 0; i < 9; i++) x[i] = 11 * i; }}
        static void report(float y) {{ printf("%.9g", y); }}
        int main(void) {{ {body} }}"""
    )
    boards.require_board("cortex-m4")
    shell("sh", "-ec", commands, cwd=tmp_path)
    printed = shell("sh", "-ec", "cc -Ibuild main.c build/*.c -lm; ./a.out", cwd=tmp_path)
    (y,) = in_micro(content, [np.arange(0, 99, 11, np.int8).reshape(1, 1, 9)])
    assert float(printed) == 0.25 * (int(y.flat[0]) - 3) != 0
