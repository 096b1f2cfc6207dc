"""Memory figures against the target's own, budgets, and what a small build leaves out."""

import json
import re

import boards
import pytest
from boards import LPCNET
from click.testing import CliRunner

import nnetgen
from nnetgen.cli import main
from nnetgen.errors import BudgetError
from nnetgen.toolchain.cross import CrossCompiler

# Paints the stack, runs a stream, and finds the lowest byte that changed.
HIGH_WATER = """
    enum { DEPTH = 4096, PAINT = 0x5a };
    volatile char *top;
    int used = DEPTH;
    #ifdef __riscv
    __asm__ volatile("mv %0, sp" : "=r"(top));
    #else
    __asm__ volatile("mov %0, sp" : "=r"(top));
    #endif
    for (int i = 1; i <= DEPTH; i++) top[-i] = PAINT;
    for (int i = 0; i < 4; i++)
      net_process(state, 1, inputs[0], inputs[1], outputs[0], outputs[1], outputs[2]);
    while (top[-used] == PAINT) used--;
    return used << 16 | sizeof *state;"""


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4", "riscv32"])
@pytest.mark.long_for("m0")
def test_ram_and_stack_are_what_the_board_uses(target):
    model = boards.mixed()[0]
    used, size = divmod(boards.result_of(model, target, HIGH_WATER, optimize="size"), 1 << 16)
    summary = nnetgen.inspect(model, target=target, optimize="size")
    (entry,), built = summary.entries, summary.footprint
    assert summary.ram == entry.state + entry.scratch == size
    assert used <= built.stack <= 1.5 * used
    assert summary.total_ram == size + built.stack + built.library_ram
    assert sum(layer.weights for layer in entry.layers) == summary.weights


@pytest.mark.parametrize(
    ("option", "board"), [("target", "cortex-m4"), ("target", "aarch64"), ("run_on", "cortex-m4")]
)
def test_a_weights_file_and_its_address_are_counted(option, board, tmp_path):
    model, options = boards.dense(4, 4), {option: board, "weights_file": True}
    compiler = CrossCompiler(boards.require_board(board))
    nnetgen.generate(model, tmp_path, **options)
    (tmp_path / "state.c").write_text('#include "net.h"\nnet_state state;\n')
    compiler.compile(tmp_path, ["state.c"])
    size = compiler.binutil("nm", "-P", "-td", tmp_path / "state.o").split()[-1]
    summary = nnetgen.inspect(model, **options)
    assert summary.ram == int(size)
    assert summary.total_flash == summary.footprint.code + (tmp_path / "net.bin").stat().st_size


def test_weights_are_exact_and_go_in_the_users_section(tmp_path):
    compiler = CrossCompiler(boards.require_board("cortex-m4"))
    model, options = boards.mixed()[0], {"name": "net", "precision": "int8"}
    nnetgen.generate(model, tmp_path, **options)
    compiler.compile(
        tmp_path, ["net_data.c"], '-DNNET_WEIGHTS_SECTION=__attribute__((section("q")))'
    )
    table = compiler.binutil("objdump", "-t", tmp_path / "net_data.o")
    arrays = re.findall(r" O (\S+)\t(\w+)", table)
    assert {section for section, _ in arrays} == {"q"}
    assert sum(int(size, 16) for _, size in arrays) == nnetgen.inspect(model, **options).weights


def test_a_small_build_has_one_copy_of_what_it_uses():
    boards.require_board("cortex-m4")
    summary = nnetgen.inspect(boards.denoiser(), target="cortex-m4", optimize="size")
    built = summary.footprint
    assert built.code == pytest.approx(sum(built.functions.values()), rel=0.2)
    kernels = [name.split(".")[0] for name in built.functions if name.startswith("nnet_")]
    assert kernels.count("nnet_gemv") == 1
    assert not [name for name in kernels if re.search("lstm|softmax|encode|sparse", name)]


@pytest.mark.parametrize(("target", "precision"), [("cortex-m0", "int8"), ("cortex-m55", "int8")])
def test_frames_are_small_and_nothing_heavy_is_linked(target, precision):
    boards.require_board(target)
    built = nnetgen.inspect(boards.mixed()[0], target=target, precision=precision).footprint
    assert 0 < max(built.frames.values()) <= 512
    assert "expf" in built.functions
    heavy = r"aeabi_(d|\w+2d$)|df[23]$|alloc|sbrk|printf|^f?puts"
    assert not [name for name in built.functions if re.search(heavy, name)]


@pytest.mark.parametrize("what", ["flash", "ram"])
def test_a_budget_counts_code_and_stack_to_the_byte(what, tmp_path):
    boards.require_board("cortex-m4")
    model = boards.dense(20, 20)
    summary = nnetgen.inspect(model, target="cortex-m4")
    total = getattr(summary, f"total_{what}")
    assert total > (summary.weights if what == "flash" else summary.ram)
    with pytest.raises(BudgetError, match="code" if what == "flash" else "stack"):
        nnetgen.generate(model, tmp_path / "out", target="cortex-m4", **{f"max_{what}": total - 1})
    assert not (tmp_path / "out").exists()
    assert nnetgen.generate(model, tmp_path / "out", target="cortex-m4", **{f"max_{what}": total})


def test_a_budget_needs_the_compiler_and_inspect_does_not(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    model = boards.dense(4, 4)
    assert "apt install gcc-arm-none-eabi" in nnetgen.inspect(model, target="cortex-m4").note
    with pytest.raises(nnetgen.NnetgenError, match="apt install"):
        nnetgen.sources(model, target="cortex-m4", max_ram=1000)
    assert nnetgen.sources(model, target="cortex-m4", run_on="host", max_ram=1000)


def test_an_overrun_exits_with_1_and_names_the_largest_layer(tmp_path):
    inspected = CliRunner().invoke(main, ["inspect", LPCNET, "--json", "--max-ram", "1k"])
    assert inspected.exit_code == 1
    assert "1,024 are allowed" in inspected.stderr
    layers = [x for entry in json.loads(inspected.stdout)["entries"] for x in entry["layers"]]
    largest = max(layers, key=lambda layer: layer["weights"])["name"]
    done = CliRunner().invoke(main, [LPCNET, "-o", str(tmp_path), "--max-flash", "0.25M"])
    assert done.exit_code == 1
    assert re.search(f"262,144 are allowed.*\n.*weights of {largest}\n", done.stderr)
    assert not list(tmp_path.iterdir())
    assert CliRunner().invoke(main, ["inspect", LPCNET, "--max-ram", "lots"]).exit_code == 2
