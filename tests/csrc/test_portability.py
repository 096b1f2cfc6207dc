"""Generated C under other compilers, for other processors, and as C++."""

import functools
import re
import subprocess

import boards
import keras_cases as cases
import pytest
from c_program import SANITIZERS, STRICT, compile_c

import nnetgen
from nnetgen.toolchain.cross import CrossCompiler

WARNINGS = [flag for flag in STRICT if not flag.startswith("-std")]
UNITS = ["net.c", "net_data.c", "net_self_test.c"]


def generate(folder, target="generic"):
    options = {"precision": "int8", "keep_float": ["conv"], "self_test": True, "target": target}
    nnetgen.generate(boards.mixed()[0], folder, name="net", **options)


def output_of(command, folder):
    boards.require(command[0])
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(
    "compiler",
    [
        "clang -std=c99",
        "clang -xc++ -std=c++17",
        "g++ -xc++ -std=c++17",
        "clang -std=c99 -O2",
        "g++ -xc++ -std=c++17 -Os",
        "x86_64-w64-mingw32-gcc -std=c99 -O2",
    ],
)
@pytest.mark.long_for("clang|-Os")
def test_no_warnings_on_a_desktop(compiler, tmp_path):
    generate(tmp_path)
    output_of([*compiler.split(), *WARNINGS, "-c", *UNITS], tmp_path)


@pytest.mark.parametrize(
    ("target", "compiler", "flags"),
    [
        ("cortex-m4", "", "-O0"),
        ("cortex-m4", "clang", "-Os"),
        ("cortex-m55", "", "-O0"),
        ("cortex-m55", "clang", "-O0"),
        ("armv7", "", "-Os -mfpu=neon"),
        ("armv7", "clang", "-O0"),
        ("aarch64-dotprod", "", "-Os"),
        ("aarch64", "clang", "-O0"),
    ],
)
@pytest.mark.long_for("Os -mfpu|dotprod")
def test_no_warnings_on_arm(target, compiler, flags, tmp_path, monkeypatch):
    """Unoptimised code has the fewest registers to offer to assembly."""
    boards.require(*compiler.split())
    monkeypatch.setenv("TARGET_CC", compiler)
    command = CrossCompiler(boards.require_board(target)).command
    generate(tmp_path, target)
    output_of([*command, *STRICT, *flags.split(), "-c", "net.c"], tmp_path)


@pytest.mark.parametrize("processor", ["", "-D_M_X64", "-D_M_X64 -D__AVX2__"])
def test_msvc_sees_nothing_that_it_lacks(processor, tmp_path):
    """The files as MSVC's preprocessor leaves them, less the system's headers."""
    generate(tmp_path)
    for path in tmp_path.iterdir():
        path.write_text(re.sub(r"#include <.*>", "", path.read_text()))
    command = ["cc", "-E", "-P", "-undef", "-nostdinc", "-D_MSC_VER=1930", *processor.split()]
    text = output_of([*command, *UNITS], tmp_path)
    assert "__forceinline" in text
    assert ("__m128" in text) == bool(processor)
    lacking = r"__attribute__|__builtin|\b_*asm_*\b|typeof|__extension__|\brestrict\b|#pragma|\(\{"
    assert not re.findall(lacking, text)


@functools.cache
def image_network():
    """Depthwise convolutions whose channels fill their vectors exactly, and a residual block."""
    keras = cases.framework(cases.KERAS_3)
    layers, image = keras.layers, keras.Input((12, 10, 1))
    x = layers.Conv2D(64, (5, 4), strides=2, padding="same", activation="relu")(image)
    x = layers.Conv2D(16, 1)(layers.DepthwiseConv2D(3, padding="same", activation="relu")(x))
    x = layers.AveragePooling2D(2)(x + layers.Conv2D(16, 3, padding="same")(x))
    scores = layers.Dense(12, activation="softmax")(layers.GlobalAveragePooling2D()(x))
    return nnetgen.load(cases.randomise(keras.Model(image, scores)))


@pytest.mark.parametrize(
    ("target", "precision", "level"),
    [
        ("cortex-m0", "int8", "-O2"),
        ("cortex-m4", "float32", "-O2"),
        ("cortex-m4", "int8", "-O3"),
        ("cortex-m55", "float32", "-O3"),
    ],
)
def test_no_warnings_for_convolutions_on_cortex_m(target, precision, level, tmp_path):
    command = CrossCompiler(boards.require_board(target)).command
    nnetgen.generate(image_network(), tmp_path, name="net", target=target, precision=precision)
    output_of([*command, *STRICT, level, "-c", "net.c"], tmp_path)


@pytest.mark.long
def test_no_warnings_for_the_layers_format_with_sanitizers(tmp_path):
    nnetgen.generate(boards.LPCNET, tmp_path, format="layers")
    (tmp_path / "main.c").write_text(
        """#include "nnet_data.h"
        void step(float *y, float *state, const float *x);
        void step(float *y, float *state, const float *x) {
          compute_conv1d(&feature_conv1, y, state, x);
          compute_dense(&feature_dense1, y, x);
          compute_gru(&gru_b, state, x);
          compute_mdense(&dual_fc, y, x);
        }"""
    )
    output_of(["gcc", "-O2", *STRICT, *SANITIZERS, "-c", "main.c", "nnet_data.c"], tmp_path)


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_firmware_code_runs_on_the_host_under_clang(target, precision, monkeypatch):
    boards.require("clang")
    monkeypatch.setenv("CC", "clang")
    monkeypatch.setenv("CFLAGS", "-O2")
    assert nnetgen.check(image_network(), target=target, precision=precision, run_on="host").passed


def test_helium_leaves_the_base_register_of_position_independent_code_alone(tmp_path):
    command = CrossCompiler(boards.require_board("cortex-m55")).command
    generate(tmp_path, "cortex-m55")
    flags = "-O2 -fpic -msingle-pic-base -mpic-register=r10 -S -o - net.c".split()
    assembly = output_of([*command, *STRICT, *flags], tmp_path)
    assert re.search(r"vmla(da)?va?\.s8", assembly)
    assert not re.search(r"^\s*(?!push|pop|str|cmp)\w\S*\s+r10,", assembly, re.M)


def test_heliums_other_sums_are_right(monkeypatch):
    boards.require_board("cortex-m55")
    monkeypatch.setenv("TARGET_CFLAGS", "-D__ARM_RWPI")
    assert nnetgen.check(boards.dense(70, 21), target="cortex-m55", precision="int8").passed


@pytest.mark.parametrize("other", [{"precision": "int8"}, {"model": boards.dense(40, 31)}])
@pytest.mark.long_for("other1")
def test_the_data_of_other_code_does_not_link(other, tmp_path):
    own = {"model": boards.dense(40, 30), "name": "net"}
    for name, options in (("own", own), ("other", own | other)):
        nnetgen.generate(options.pop("model"), tmp_path / name, **options)
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    output_of(["cc", "main.c", "own/net.c", "own/net_data.c", "-lm"], tmp_path)
    with pytest.raises(AssertionError, match="undefined reference"):
        compile_c(tmp_path, "main.c", "own/net.c", "other/net_data.c")
