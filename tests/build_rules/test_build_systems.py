"""nnetgen as a step of real CMake, Make and Meson builds."""

import json
import math
import os
import re
import shlex
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from c_program import CC, STRICT
from keras_files import h5_config
from projects import LPCNET, QUICK, ROOT, cli, dates, edit_weights, require, shell, write_tiny

import nnetgen
from nnetgen.build_rules import CMAKE_DIR, MAKEFILE

CMAKE = f"-Dnnetgen_DIR={CMAKE_DIR}"
# For each example: its tools, how to set its precision, how to build it, and how to test it.
EXAMPLES = {
    "cmake": (
        ["cmake", "ninja"],
        lambda precision: ["cmake", "-GNinja", "-Bbuild", CMAKE, f"-DPRECISION={precision}"],
        ["cmake", "--build", "build"],
        ["ctest", "--test-dir", "build", "--no-tests=error"],
    ),
    "make": (["make"], lambda precision: ["true"], ["make", "-j4"], ["make", "check-voice"]),
    "meson": (
        ["meson", "ninja"],
        lambda precision: ["meson", "setup", "build", f"-Dprecision={precision}"],
        ["ninja", "-C", "build"],
        ["meson", "test", "-C", "build", "--no-rebuild"],
    ),
}
PLUGIN = """
from nnetgen import plugin
unused = plugin.layer_class("Unused")(lambda layer, x: x)
"""
TWO_MODELS = """
#include <stdio.h>
#include "one.h"
#include "two.h"
int main(void) {
  static one_state a;
  static two_state b;
  float x[15] = {1, -1, 2}, y[9], z[9];
  one_init(&a), two_init(&b);
  one_process(&a, 3, x, y), two_process(&b, 3, x, z);
  return printf("%s", y[0] == z[0] ? "same" : "different") < 0;
}
"""


@pytest.fixture
def project(tmp_path):
    """Two equal models, and a program that compares them."""
    folder = tmp_path / "a project"
    (folder / "lr=0.1 (best)").mkdir(parents=True)
    write_tiny(folder / "model one.h5")
    write_tiny(folder / "lr=0.1 (best)" / "two.h5")
    (folder / "main.c").write_text(TWO_MODELS)
    return folder


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_follows_its_model_and_options(name, tmp_path):
    tools, configure, build, test = EXAMPLES[name]
    require(*tools)
    examples = shutil.copytree(ROOT / "examples", tmp_path / "the examples")
    folder = examples / name

    def built(precision="float32"):
        shell(*build, cwd=folder, PRECISION=precision)
        return dates(folder / "build", "voice*.[cho]", "*.a", "demo")

    shell(*configure("float32"), cwd=folder)
    built()
    assert shell(folder / "build" / "demo") != f"{math.tanh(0.5):.4f}\n"
    edit_weights(examples / "lpcnet" / "lpcnet.h5", "feature_dense2", kernel=0, bias=0.5)
    retrained = built()
    assert shell(folder / "build" / "demo") == f"{math.tanh(0.5):.4f}\n"
    assert built() == retrained
    shell(*test, cwd=folder)
    shell(*configure("float16"), *(["--reconfigure"] if name == "meson" else []), cwd=folder)
    assert built("float16")["demo"] > retrained["demo"]
    assert "NNET_FEATURES (NNET_FLOAT16" in next(folder.rglob("voice.c")).read_text()


def test_make_builds_two_models_into_one_folder_in_parallel(project):
    require("make")
    (project / "plugin.py").write_text(PLUGIN + "import tiny_neighbour\n")
    (project / "tiny_neighbour.py").write_text("")
    (project / "Makefile").write_text(
        "include $(shell nnetgen --makefile | sed 's/ /\\\\ /g')\n"
        "OPTIONS := --plugin plugin.py --keep-float gru,dense\n"
        "$(call nnetgen_add_model,one,model one.h5,out put,$(OPTIONS))\n"
        "$(call nnetgen_add_model, two, lr=0.1 (best)/two.h5, out put)\n"
        "demo: main.c $(one_OBJECTS) $(two_OBJECTS)\n"
        "\t$(CC) '-Iout put' main.c $(one_OBJECTS) $(two_OBJECTS) -lm -o demo\n"
    )

    def generated(*flags):
        output = shell("make", *flags, cwd=project)
        return sorted(re.findall(r"^nnetgen .* --name (\w+)", output, re.M))

    assert generated("-j8") == ["one", "two"]
    assert shell(project / "demo") == "same"
    shell("make", "--question", cwd=project)
    assert generated("-n", "-W", project / "tiny_neighbour.py") == ["one"]
    assert generated("-n", "-W", ROOT / "templates" / "model.c.j2") == ["one", "two"]
    (project / "out put" / "two_data.c").unlink()
    assert generated("-n") == ["two"]
    write_tiny(project / "lr=0.1 (best)" / "two.h5", seed=1)
    assert generated("-j8") == ["two"]
    assert shell(project / "demo") == "different"
    shell("make", "--question", cwd=project)


def write_cmake_lists(project):
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\n"
        "project(demo C)\n"
        f"find_package(nnetgen {nnetgen.__version__} REQUIRED)\n"
        'nnetgen_add_model(one MODEL "model one.h5" OPTIONS --plugin plugin.py CHECK)\n'
        'nnetgen_add_model(two MODEL "lr=0.1 (best)/two.h5" OPTIONS --single-file)\n'
        "add_executable(demo main.c)\n"
        "target_link_libraries(demo one two)\n"
    )
    (project / "plugin.py").write_text(PLUGIN)


def test_cmake_links_two_models_and_follows_a_plugin(project):
    require("cmake", "make")
    write_cmake_lists(project)
    shell("cmake", "-GUnix Makefiles", "-Bbuild", CMAKE, cwd=project)

    def generated():
        output = shell("cmake", "--build", "build", "-j4", cwd=project)
        return sorted(re.findall(r"Generating C for (\w+)", output))

    assert generated() == ["one", "two"]
    assert shell(project / "build" / "demo") == "same"
    assert generated() == []
    (project / "plugin.py").write_text(PLUGIN + "# changed\n")
    assert generated() == ["one"]
    assert generated() == []


def test_cmake_cross_compiles_and_still_checks(project):
    compiler = "aarch64-linux-gnu-gcc"
    require("cmake", "ninja", compiler)
    write_cmake_lists(project)
    modes = [f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("PROGRAM", "PACKAGE")]
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_FIND_ROOT_PATH=/usr/aarch64-linux-gnu", *modes]
    ninja = f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"
    shell("cmake", "-GNinja", "-Bbuild", ninja, CMAKE, *cross, cwd=project, CC=compiler)
    shell("cmake", "--build", "build", cwd=project)
    assert (project / "build" / "demo").read_bytes()[18] == 183  # EM_AARCH64
    shell("ctest", "--test-dir", "build", "--no-tests=error", cwd=project, CC=compiler)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ([], "m.h m.c m_data.c nnet.h nnet.c"),
        (["--single-file"], "m.h m.c"),
        (["--weights-file"], "m.h m.c m.bin nnet.h nnet.c"),
        (["--single-file", "--weights-file"], "m.h m.c m.bin"),
    ],
)
def test_the_options_alone_name_the_files(options, names, tmp_path):
    output = cli(write_tiny(tmp_path / "m.h5"), "-o", tmp_path / "out", "--json", *options).stdout
    assert {Path(file).name for file in json.loads(output)["files"]} == set(names.split())
    assert {path.name for path in (tmp_path / "out").iterdir()} == set(names.split())
    units = sorted((tmp_path / "out").glob("m*.c"))
    shell(CC, *STRICT, "-fsyntax-only", *QUICK.split(), *units)
    require("c++")
    shell("c++", "-Wall", "-Werror", "-fsyntax-only", *QUICK.split(), "-xc++", *units)


def test_single_files_of_the_layers_format_work(tmp_path):
    cli(LPCNET, "--format", "layers", "--single-file", "-o", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"nnet_data.c", "nnet_data.h"}
    assert nnetgen.check(LPCNET, format="layers", single_file=True, generated=tmp_path).passed


def test_a_depfile_lists_the_architecture_and_keeps_odd_names_whole(tmp_path):
    require("make")
    model, arch = write_tiny(tmp_path / "m.h5"), tmp_path / "#1 $(shell false) 50%: a=b.json"
    arch.write_text(json.dumps(h5_config(model)))
    cli(model, "--arch", arch, "-o", tmp_path, "--depfile", tmp_path / "m.d")
    (tmp_path / "Makefile").write_text("include m.d\n%.h:\n\ttrue\n")
    target = tmp_path / "m.h"
    shell("make", "--question", target, cwd=tmp_path)
    os.utime(arch, (0, target.stat().st_mtime + 1))
    shell("make", "--question", target, cwd=tmp_path, status=1)
    assert "is an input" in cli(model, "-o", tmp_path, "--depfile", model, status=2).stderr
    odd = tmp_path / "a;b"
    assert "';'" in cli(model, "-o", odd, "--depfile", tmp_path / "m.d", status=2).stderr


RULES = {
    "make": ("Makefile", "-include out/m.d\nout/m.h:\n\tsh generate\n"),
    "ninja": (
        "build.ninja",
        "rule nnetgen\n command = sh generate\n depfile = out/m.d\n deps = gcc\n"
        "build out/m.h: nnetgen\n",
    ),
}


@pytest.mark.parametrize("tool", RULES)
def test_odd_paths_rebuild_when_they_change_and_only_then(tool, tmp_path):
    require(tool)
    (folder := tmp_path / "it's <b&w> *?^`" / "run(1)").mkdir(parents=True)
    (front := folder / "mel[1].json").write_text('{"preset": "librosa", "sr": 8000, "n_mels": 5}')
    np.savez(data := folder / "a;b.npz", input_0=np.random.default_rng(0).normal(size=(2, 9000)))
    model = write_tiny(tmp_path / "model(2)")
    options = ["--front-end", front, "--calibrate", data, "--activations", "int8"]
    options += ["--keep-float", "front_end", "--name", "m", "-o", "out", "--depfile", "out/m.d"]
    (tmp_path / "generate").write_text(shlex.join(map(str, ["nnetgen", model, *options])))
    name, rules = RULES[tool]
    (tmp_path / name).write_text(rules)

    def is_due():
        return "sh generate" in shell(
            tool, "-n", *["-v"] * (tool == "ninja"), "out/m.h", cwd=tmp_path
        )

    shell(tool, "out/m.h", cwd=tmp_path)
    for path in (model, front, data):
        assert not is_due()
        os.utime(path, (0, (tmp_path / "out" / "m.h").stat().st_mtime + 9))
        assert is_due()
        os.utime(path, (0, 1))


def test_make_and_cmake_take_a_package_in_an_odd_folder(tmp_path):
    require("make", "cmake", "ninja")
    (project := tmp_path / "o'brien & co").mkdir()
    write_tiny(project / "run(1)")
    (project / "Makefile").write_text(
        f"include {MAKEFILE}\n"
        "$(call nnetgen_add_model,net,run(1),out,--package zephyr --shared-scratch)\n"
        "all: $(net_OBJECTS)\n"
    )
    shell("make", "all", cwd=project)
    shell("make", "--question", "all", cwd=project)
    shell("make", "check-net", cwd=project)
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(demo C)\nfind_package(nnetgen REQUIRED)\n"
        'nnetgen_add_model(net MODEL "run(1)" OPTIONS --package=arduino)\n'
    )
    shell("cmake", "-GNinja", "-Bbuild", CMAKE, cwd=project)
    shell("ninja", "-Cbuild", cwd=project)
    assert "Generating" not in shell("ninja", "-Cbuild", "-n", cwd=project)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_old_files(number, tmp_path, monkeypatch):
    model, out = write_tiny(tmp_path / "m.h5"), tmp_path / "out"
    cli(model, "-o", out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    write_tiny(model, units=9)
    write, written = Path.write_bytes, []

    def write_and_stop(path, contents):
        written.append(write(path, contents[:100] if written else contents))
        if len(written) == 2:
            signal.raise_signal(number)

    monkeypatch.setattr(Path, "write_bytes", write_and_stop)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored in a background job
    try:
        cli(model, "-o", out, status=1 if number == signal.SIGINT else 128 + number)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_the_paths_are_printed_without_loading_numpy():
    script = "import sys; sys.modules['numpy'] = None; from nnetgen.cli import main; main()"
    folder = shell(sys.executable, "-c", script, "--cmake-dir").rstrip("\n")
    assert Path(folder, "nnetgenConfig.cmake").is_file()
    assert Path(cli("--makefile").stdout.rstrip("\n")).is_file()


@pytest.mark.parametrize(("flags", "level"), [("", "-O2"), ("-O1", "-O1")])
@pytest.mark.long_for("O1")
def test_cmake_links_an_optimised_model_into_a_shared_library(flags, level, project):
    require("cmake", "ninja")
    (project / "plugin.c").write_text('#include "one.h"\nvoid start(one_state *s) { one_init(s); }')
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(plugin C)\nfind_package(nnetgen REQUIRED)\n"
        'nnetgen_add_model(one MODEL "model one.h5")\n'
        "add_library(plugin SHARED plugin.c)\ntarget_link_libraries(plugin PRIVATE one)\n"
    )
    shell(
        "cmake",
        "-GNinja",
        "-Bbuild",
        CMAKE,
        f"-DCMAKE_C_FLAGS={flags} -DNNET_PORTABLE",
        cwd=project,
    )
    commands = shell("ninja", "-v", "-C", "build", cwd=project).splitlines()
    (compiling,) = (x for x in commands if x.endswith(("/one.c", '/one.c"', "/one.c'")))
    assert re.findall(r" (-O\w)", compiling) == [level] and "-fPIC" in compiling
