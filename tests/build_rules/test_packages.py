"""--package: Arduino's own builder with QEMU, and CMake for ESP-IDF's and Zephyr's files."""

import json
import re
import shutil
from pathlib import Path

import kconfiglib
import pytest
import yaml
from projects import DATA, LPCNET, ROOT, cli, require, shell, write_tiny

import nnetgen

pytestmark = pytest.mark.optimised
REPORT = r"one: self-test passed\s+one: a step takes \d+\.\d{3} us"
QEMU = "-display none -monitor none -serial none -nic none -semihosting-config enable=on -kernel"
# For each board: the compiler, its flags, the linker's flags and the emulator.
BOARDS = {
    "cortex-m4": (
        "arm-none-eabi-gcc",
        "-mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard",
        f'"{ROOT}/examples/vad/cortex_m.c" --specs=rdimon.specs '
        "-Wl,--section-start=.vectors=0,-Tdata=0x20000000",
        "qemu-system-arm -M mps2-an386",
    ),
    "riscv32": (
        "riscv64-unknown-elf-gcc",
        "-march=rv32imac -mabi=ilp32 --specs=picolibc.specs",
        "--oslib=semihost -Wl,--defsym=__flash=0x80000000,--defsym=__flash_size=4M,"
        "--defsym=__ram=0x80400000,--defsym=__ram_size=4M,--defsym=__stack_size=64K",
        "qemu-system-riscv32 -M virt -bios none",
    ),
}
PLATFORM = """
name=QEMU
version=1.0.0
compile={cc} -c -Os -Wall -Wextra {includes} "{source_file}"
recipe.c.o.pattern={compile} -Werror -std=gnu11 -o "{object_file}"
recipe.cpp.o.pattern={compile} -fno-exceptions -o "{object_file}"
recipe.preproc.macros={cc} -x c++ -E -CC {includes} "{source_file}" -o "{preprocessed_file_path}"
recipe.ar.pattern=ar rcs "{archive_file_path}" "{object_file}"
recipe.c.combine.pattern={cc} {link} {object_files} "{archive_file_path}" -lm \
-o "{build.path}/sketch.elf"
tools.ctags.pattern=arduino-ctags -u --language-force=c++ -f - --c++-kinds=svpf --fields=KSTtzns \
--line-directives "{source_file}"
"""


def package(kind, folder, name="one", *options):
    model = write_tiny(folder.parent / f"{name}.h5", seed=len(options))
    cli(model, "-o", folder, "--package", kind, *options)
    return folder


@pytest.mark.parametrize("board", BOARDS)
def test_two_arduino_libraries_run_in_one_sketch(board, tmp_path):
    compiler, flags, link, emulator = BOARDS[board]
    require("arduino-builder", "arduino-ctags", compiler, emulator.split()[0])
    platform, libraries, build = (
        tmp_path / "hardware/test/qemu",
        tmp_path / "libraries",
        tmp_path / "b",
    )
    shutil.copytree(DATA / "arduino_core", platform / "cores" / "arduino")
    (platform / "boards.txt").write_text("board.name=Board\nboard.build.core=arduino\n")
    (platform / "platform.txt").write_text(f"cc={compiler} {flags}\nlink={link}\n{PLATFORM}")
    libraries.mkdir(), build.mkdir()
    sketch = package("arduino", libraries / "One") / "examples" / "SelfTest" / "SelfTest.ino"
    package("arduino", libraries / "Two", "two", "--precision", "int8", "--shared-scratch")
    other = "static two_state s; static two_scratch w; Serial.print(two_self_test(&s, &w), 0);"
    text = sketch.read_text().replace("loop() {}", f"loop() {{\n{other}\n}}")
    sketch.write_text(f"#include <two_self_test.h>\n{text}")
    folders = ["-hardware", platform.parents[1], "-tools", build, "-libraries", libraries]
    shell("arduino-builder", *folders, "-fqbn", "test:qemu:board", "-build-path", build, sketch)
    printed = shell("sh", "-c", f"timeout 60 {emulator} {QEMU} sketch.elf 2>&1", cwd=build)
    assert re.search(REPORT + r"\s+1$", printed)
    symbols = shell(compiler.replace("gcc", "nm"), build / "sketch.elf")
    assert {*re.findall(r" (\w) (?:one|two)_gru\w*", symbols)} & {*"dDbB"} == set()
    assert re.search(r" [rt] one_gru", symbols)


def test_arduinos_manifests(tmp_path):
    folder = package("arduino", tmp_path / "One")
    lines = (folder / "library.properties").read_text().splitlines()
    properties = dict(line.split("=", 1) for line in lines if line[0] != "#")
    required = "name version author maintainer sentence paragraph category url architectures"
    assert all(map(properties.get, required.split()))
    manifest = json.loads((folder / "library.json").read_text())
    assert (folder / "src" / manifest["headers"]).is_file()
    package("arduino", folder)  # Each file is known for nnetgen's own, and so is written again.
    cli("check", tmp_path / "one.h5", "--package", "arduino", "--generated", folder)


# What the two systems define for a component or a module, reduced to plain CMake.
STAND_INS = {
    "esp-idf": """
        macro(idf_component_register)
          cmake_parse_arguments(arg "" "" "SRCS;INCLUDE_DIRS" ${ARGN})
          set(COMPONENT_LIB net)
          add_library(net ${arg_SRCS})
          target_include_directories(net PUBLIC ${arg_INCLUDE_DIRS})
        endmacro()
        set(main examples/self_test/main/main.c)
        add_compile_definitions(app_main=main)
        """,
    "zephyr": """
        set(CONFIG_NNETGEN_ONE y)
        macro(zephyr_library_named name)
          add_library(net)
          target_link_libraries(net m)
        endmacro()
        macro(zephyr_include_directories folder)
          set_property(GLOBAL PROPERTY headers ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
        endmacro()
        macro(zephyr_library_sources)
          target_sources(net PRIVATE ${ARGN})
        endmacro()
        macro(zephyr_library_sources_ifdef symbol)
          zephyr_library_sources(${ARGN})
        endmacro()
        macro(zephyr_library_compile_options)
          target_compile_options(net PRIVATE ${ARGN})
        endmacro()
        set(main samples/self_test/src/main.c)
        """,
}
KERNEL = """
#include <stdio.h>
#include <time.h>
#define printk printf
#define k_uptime_ticks clock
#define k_ticks_to_us_floor64(ticks) (ticks)
"""


@pytest.mark.parametrize("kind", STAND_INS)
def test_the_sample_builds_and_runs(kind, tmp_path):
    require("cmake", "ninja")
    folder = package(kind, tmp_path / "one")
    assert all(yaml.safe_load(path.read_text()) for path in folder.rglob("*.y*ml"))
    (tmp_path / "zephyr").mkdir()
    (tmp_path / "zephyr" / "kernel.h").write_text(KERNEL)
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(demo C)\n{STAND_INS[kind]}\n"
        "add_subdirectory(one)\nadd_executable(demo one/${main})\ntarget_link_libraries(demo net)\n"
        "get_property(headers GLOBAL PROPERTY headers)\n"
        "target_include_directories(demo PRIVATE . ${headers})\n"
    )
    shell("cmake", "-GNinja", "-Bbuild", cwd=tmp_path)
    shell("ninja", "-Cbuild", cwd=tmp_path)
    assert re.search(REPORT, shell("sh", "-c", "build/demo; true", cwd=tmp_path))


def test_zephyrs_sample_turns_its_module_on(tmp_path):
    folder = package("zephyr", tmp_path / "one")
    module = yaml.safe_load((folder / "zephyr" / "module.yml").read_text())
    settings = kconfiglib.Kconfig(str(folder / module["build"]["kconfig"]), warn=False)
    settings.load_config(str(folder / "samples" / "self_test" / "prj.conf"))
    used = re.findall(r"CONFIG_(\w+)", (folder / "CMakeLists.txt").read_text())
    assert [settings.syms[name].str_value for name in used] == ["y", "y"]


def test_each_entry_point_is_timed(tmp_path):
    cli(LPCNET, "-o", tmp_path, "--package", "esp-idf", "--on-demand", "dual_fc", "--name", "net")
    (main,) = map(Path, tmp_path.rglob("main.c"))
    shell("cc", "-fsyntax-only", "-Wall", "-Werror", f"-I{tmp_path}/src", main)
    assert re.findall(r"(\w+): a step takes", main.read_text()) == ["net_frame", "net_sample"]


def test_a_package_holds_its_weights(tmp_path):
    result = cli(LPCNET, "-o", tmp_path, "--package", "zephyr", "--weights-file", status=2)
    assert "weights built in" in result.stderr and not any(tmp_path.iterdir())


def test_a_budget_counts_the_code_of_a_package(tmp_path):
    require("arm-none-eabi-gcc")
    write_tiny(path := tmp_path / "one.h5")
    weights = nnetgen.inspect(path, package="arduino").weights
    with pytest.raises(nnetgen.NnetgenError, match="bytes of flash"):
        nnetgen.generate(path, tmp_path / "out", package="arduino", max_flash=weights + 100)
