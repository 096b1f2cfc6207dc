"""Generated code on emulated boards: its results, its instruction counts, and what can go wrong."""

import subprocess

import boards
import keras_cases as cases
import numpy as np
import pytest
from c_program import STRICT, compile_c, graph_of, model_of
from matrices import MATRICES, product

import nnetgen
from nnetgen.ir import Builder

SMALL = boards.dense(4, 4)


@pytest.mark.parametrize("target", [name for name in boards.BOARDS if name != "aarch64-dotprod"])
@pytest.mark.long_for("aarch64$|m7")
def test_every_target_matches_keras(target):
    board = boards.require_board(target)
    model, reference = boards.mixed()
    # Without an FPU, specialised kernels take long to compile.
    goal = "size" if target in ("cortex-m0", "riscv32") else "speed"
    report = nnetgen.check(model, target=target, optimize=goal, reference=reference, rtol=1e-5)
    assert report.passed, report.outputs
    assert board.emulator.split()[0] in report.ran_on


def test_clang_builds_for_a_board(monkeypatch):
    boards.require_board("cortex-m55")
    boards.require("clang")
    monkeypatch.setenv("TARGET_CC", "clang")
    model, reference = boards.mixed()
    compiled = nnetgen.compile(model, target="cortex-m55", precision="int8", keep_float=["conv"])
    assert compiled.machine.description.startswith("clang")
    expected = [reference[f"output_{index}"] for index in range(3)]
    cases.assert_close(compiled.run(reference), expected, tolerance=2.5e-2)


@pytest.mark.parametrize(
    ("precision", "target", "run_on"),
    [
        *(("int8", name, None) for name in boards.BOARDS if name not in ("cortex-m7", "riscv32")),
        *(("float16", name, None) for name in ("cortex-m4", "cortex-m55", "armv7", "aarch64")),
        ("int8", "generic", "cortex-m55"),
        ("int8", "cortex-m55", "cortex-m4"),
        ("int8", "cortex-m55", "host"),
    ],
)
@pytest.mark.long_for("int8-aarch64-None")
def test_every_storage_gives_the_product(precision, target, run_on, monkeypatch):
    if run_on != "host":
        boards.require_board(run_on or target)
    monkeypatch.setenv("CFLAGS", "-march=native")  # where codes may be unsigned
    extreme = np.float32(np.tile([127, -127, 64, -64, 127], (69, 4)) / 128)
    matrices = [MATRICES["16x1 blocks"], MATRICES["8x4 blocks"], MATRICES["dense"], extreme]
    build = Builder("layer")
    ports = [build.input((1, len(weights))) for weights in matrices]
    model = model_of({"": graph_of(ports, list(map(build.linear, ports, matrices)))})
    inputs = [np.random.default_rng(0).standard_normal((6, len(w)), np.float32) for w in matrices]
    for x in inputs:
        x[:3], x[-1, -1] = np.float32([[0], [1], [-1e6]]), np.nan
    compiled = nnetgen.compile(model, precision=precision, target=target, run_on=run_on)
    for weights, x, y in zip(matrices, inputs, compiled.run(inputs), strict=True):
        # The weights are exact in every precision, so int8's only error is half a code an input.
        code = np.ptp(np.pad(x, ((0, 0), (0, 1))), axis=1, keepdims=True) / 252
        coding = code / 2 * np.abs(weights).sum(0) if precision == "int8" else 0
        allowed = coding + 1e-6 * np.abs(x) @ np.abs(weights) + 1e-25
        assert (np.abs(y - x @ weights.astype(np.float64)) <= allowed)[:-1].all()
        assert np.isnan(y[-1]).any()


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_assembly_stays_in_a_loop_that_refills_its_input(target):
    """With one panel of outputs, every turn gives the product the same addresses."""
    boards.require_board(target)
    keras = cases.framework(cases.KERAS_3)
    layers = [keras.layers.Conv1D(4, taps, padding="causal") for taps in (3, 2)]
    first = keras.layers.Conv1D(4, 3, padding="same")
    model = cases.randomise(keras.Sequential([keras.Input((None, 4)), first, *layers]))
    assert nnetgen.check(model, target=target, against="keras").passed


@pytest.mark.parametrize("target", ["cortex-m55", "armv7"])
def test_activations_are_accurate_without_a_vector_division(target):
    boards.require_board(target)
    sizes = np.concatenate([np.geomspace(1e-20, 79, 2000), np.linspace(0, 20, 2000)])
    x = np.float32([[*sizes, *-sizes, 1e30, np.nan]])
    build = Builder("layer")
    port = build.input(x.shape)
    results = [build.activate(port, name) for name in ("sigmoid", "tanh")]
    sigmoid, tanh = nnetgen.compile(model_of({"": graph_of([port], results)}), target=target).run(
        [x]
    )
    np.testing.assert_allclose(sigmoid, 1 / (1 + np.exp(-np.float64(x))), rtol=1e-6)
    np.testing.assert_allclose(tanh, np.tanh(np.float64(x)), rtol=1e-6)
    assert sigmoid[0, -2] == tanh[0, -2] == 1


@pytest.mark.parametrize("target", boards.BOARDS)
def test_instructions_are_counted_exactly(target):
    """Each turn is 100 instructions and a loop. Six million of them outlast SysTick's 24 bits."""
    turn = '__asm__ volatile("nop");' * 100
    loop = f"for (int i = calls * block; i; i--) {{ {turn} }}"
    guest = boards.emulate(SMALL, target, repeat=loop)
    one, two, many = guest.count(*boards.room_for(SMALL), [(0, 1), (0, 2), (0, 60_001)])
    assert 101 <= two - one <= 104
    # SysTick's interrupt adds a few.
    assert 0 <= many - one - 60_000 * (two - one) <= 20


def test_bench_counts_the_instructions_of_a_step():
    boards.require_board("cortex-m4")
    timings = nnetgen.bench(model := model_of({"": product(MATRICES["dense"])}), target="cortex-m4")
    (timing,), macs = timings.entries, nnetgen.inspect(model).entries[0].macs
    assert timings.unit == "instructions"
    assert macs < timing.typical <= timing.slowest
    assert timing.in_blocks == pytest.approx(timing.typical, rel=0.05)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("cortex-m0", "exception 0x00000003"),
        ("riscv32", "exception 0x00000003"),
        ("aarch64", "rap"),
    ],
)
def test_a_fault_is_reported(target, message):
    with pytest.raises(nnetgen.NnetgenError, match=f"(?s)failed under qemu.*{message}"):
        boards.result_of(SMALL, target, "__builtin_trap();")


@pytest.mark.parametrize("target", ["cortex-m4", "aarch64"])
def test_a_hang_is_reported(target, monkeypatch):
    monkeypatch.setenv("TARGET_TIMEOUT", "0.3")
    with pytest.raises(nnetgen.NnetgenError, match=r"hangs.*0\.3 seconds"):
        boards.result_of(SMALL, target, "for (;;) {}")


def test_an_example_too_large_for_the_board_is_refused():
    boards.require_board("cortex-m4")
    model = model_of({"": product(np.ones((20, 4), np.float32))})
    with pytest.raises(nnetgen.NnetgenError, match="has room for"):
        nnetgen.compile(model, target="cortex-m4").run([np.ones((1, 200_000, 20))])


def test_a_missing_tool_names_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(nnetgen.NnetgenError, match="apt install gcc-arm-none-eabi"):
        nnetgen.check(SMALL, target="cortex-m4")


@pytest.mark.parametrize("option", ["target", "run_on"])
def test_an_unknown_name_lists_the_targets(option):
    with pytest.raises(nnetgen.NnetgenError, match="cortex-m55"):
        nnetgen.check(SMALL, **{option: "z80"})


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_the_self_test_passes_on_a_board_until_something_is_wrong(precision):
    """Its three results are those with good weights, a wrong weight, and NaN."""
    run = """
        extern float net_dense_bias[];
        int results = net_self_test(state);
        net_dense_bias[0] += 1.0f;
        results = results * 10 + net_self_test(state);
        net_dense_bias[0] = __builtin_nanf("");
        return results * 10 + net_self_test(state);"""
    options = {"self_test": True, "precision": precision, "optimize": "size"}
    assert boards.result_of(boards.mixed()[0], "cortex-m4", run, **options) == 100


@pytest.mark.parametrize("entries", [[""], ["_frame", "_sample"]])
def test_the_self_test_serves_fixed_shapes_and_several_entry_points(entries, tmp_path):
    model = SMALL if entries == [""] else boards.LPCNET
    files = nnetgen.generate(model, tmp_path, name="net", self_test=True, optimize="size")
    (tmp_path / "main.c").write_text(
        f"""#include "net.h"
        int net_self_test({", ".join(f"net{entry}_state *" for entry in entries)});
        {"".join(f"static net{entry}_state state{entry};" for entry in entries)}
        int main(void) {{ return 10 + net_self_test({", ".join(f"&state{e}" for e in entries)}); }}
        """
    )
    compile_c(tmp_path, *STRICT, "main.c", *(f for f in files if f.suffix == ".c"), "-o", "test")
    assert subprocess.run([tmp_path / "test"]).returncode == 11


def test_the_self_test_flushes_a_stream_whose_output_has_no_time_axis():
    keras = cases.framework(cases.KERAS_3)
    layers = keras.layers.Conv1D(4, 7, padding="same"), keras.layers.GRU(3)
    model = nnetgen.load(keras.Sequential([keras.Input((None, 4)), *layers]))
    assert boards.result_of(model, "cortex-m4", "return net_self_test(state);", self_test=True) == 1
