"""One build holds several instruction sets, and runs on a processor that has any or none."""

import platform
import re
import subprocess

import boards
import c_program
import keras_cases as cases
import pytest

import nnetgen

ON_X86 = platform.machine() == "x86_64"
TOLERANCES = {"float32": 2e-5, "float16": 3e-3, "int8": 6e-2}
BASELINE, AVX2, DOTPROD = 0, 1, 16
# Prints the path that init chose. Given a number, it takes a step on that path instead.
CHOICE = """
#include <stdio.h>
#include <stdlib.h>
#include "net.h"
int main(int argc, char **argv) {
  static net_e0_state state;
  static float x[21], y[3][16];
  const int32_t token = 0;
  net_e0_init(&state);
  printf("%d", (int)state.path);
  if (argc > 1) state.path = atoi(argv[1]);
  for (int i = 0; i < 9; i++) net_e0_step(&state, x, &token, y[0], y[1], y[2]);
}
"""


def build(folder, precision, flags=(), **settings):
    graph = boards.mixed()[0].entries[""]
    return c_program.build({0: graph}, folder, ["-O1", *flags], precision=precision, **settings)[0]


def assert_matches(compiled, precision):
    reference = boards.mixed()[1]
    expected = [values for name, values in reference.items() if name.startswith("output")]
    cases.assert_close(compiled.run(reference), expected, tolerance=TOLERANCES[precision])


def assert_chooses(folder, precision, compiler, emulator, processors):
    """The last of the processors has a path that the first lacks."""
    boards.require(compiler[0], emulator)
    runner = [emulator, "-cpu", ""]
    compiled = build(folder, precision, compiler=compiler, runner=runner)
    (folder / "choice.c").write_text(CHOICE)
    c_program.compile_c(
        folder, "choice.c", "net.o", "net_data.c", "-o", "choice", compiler=compiler
    )
    for processor, path in processors.items():
        compiled.machine.command[2] = runner[2] = processor
        assert_matches(compiled, precision)
        done = subprocess.run([*runner, folder / "choice"], capture_output=True, check=True)
        assert int(done.stdout) == path, processor
    # That path's own instructions do run.
    runner[2] = next(iter(processors))
    forced = subprocess.run(
        [*runner, folder / "choice", str(path)], capture_output=True, cwd=folder
    )
    assert b"Illegal instruction" in forced.stderr


if ON_X86:

    @pytest.mark.parametrize(("compiler", "precision"), [("gcc", "int8"), ("clang", "float16")])
    @pytest.mark.long_for("gcc")
    def test_x86_processors_that_lack_each_feature(compiler, precision, tmp_path):
        lacking = (f"Haswell,-{feature}" for feature in ("avx2", "fma", "f16c", "xsave"))
        processors = dict.fromkeys(["qemu64", "SandyBridge", *lacking], BASELINE)
        assert_chooses(
            tmp_path, precision, [compiler], "qemu-x86_64", processors | {"Haswell": AVX2}
        )

    @pytest.mark.parametrize(
        ("path", "precision"),
        [
            (path, precision)
            for path, precision in [
                ("avx2", "float32"),
                ("avx_vnni", "int8"),
                ("avx512", "float32"),
                ("avx512_vnni", "int8"),
            ]
            if path in c_program.vector_paths()
        ],
    )
    def test_each_path_can_be_forced(path, precision, tmp_path):
        assert_matches(build(tmp_path, precision, [f"-DNNET_PATH=NNET_{path.upper()}"]), precision)
        code = subprocess.check_output(["objdump", "-d", tmp_path / "net.o"], text=True)
        assert "cpuid" not in code
        assert ("zmm" in code, "vpdpbusd" in code) == ("512" in path, "vnni" in path)

    def test_the_switch_leaves_only_what_the_flags_allow(tmp_path):
        assert_matches(build(tmp_path, "int8", ["-DNNET_NO_DISPATCH"]), "int8")
        code = subprocess.check_output(["objdump", "-d", tmp_path / "net.o"], text=True)
        assert "xmm" in code
        assert not re.search("ymm|zmm|cpuid", code)


@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-gcc", "clang --target=aarch64-linux-gnu"])
@pytest.mark.long_for("clang")
def test_aarch64_with_and_without_dot_products(compiler, tmp_path):
    command = [*compiler.split(), "-static", "-Wno-unused-command-line-argument"]
    processors = {"cortex-a53": BASELINE, "cortex-a76": DOTPROD}
    assert_chooses(tmp_path, "int8", command, "qemu-aarch64", processors)


@pytest.mark.parametrize(
    "options", [{"target": "cortex-m4"}, {"target": "aarch64-dotprod"}, {"optimize": "size"}]
)
def test_other_builds_carry_none_of_it(options):
    sources = nnetgen.sources(boards.mixed()[0], name="net", precision="int8", **options)
    assert not re.search(
        "NNET_BUILDS|nnet_best_path|int32_t path", sources["net.c"] + sources["net.h"]
    )
