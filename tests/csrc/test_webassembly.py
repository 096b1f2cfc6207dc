"""WebAssembly's SIMD under Node.js, and the AudioWorklet example."""

import shutil

import boards
import c_program
import keras_cases as cases
import numpy as np
import pytest
from matrices import MATRICES, product
from projects import ROOT, require, shell

import nnetgen

CLANG = ["clang", "--target=wasm32-wasi"]
RUN = """
import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";
const wasi = new WASI({ version: "preview1" });
const imports = { wasi_snapshot_preview1: wasi.wasiImport };
wasi.start((await WebAssembly.instantiate(readFileSync(process.argv[2]), imports)).instance);
"""
# Stands in for the browser's audio thread, with two channels.
WORKLET = """
import { readFileSync, writeFileSync } from "node:fs";
globalThis.AudioWorkletProcessor = class {};
globalThis.registerProcessor = (name, Processor) => {
  const module = new WebAssembly.Module(readFileSync("build/overdrive.wasm"));
  const processor = new Processor({ processorOptions: { module } });
  const samples = new Float32Array(new Uint8Array(readFileSync("samples")).buffer);
  const half = samples.length / 2;
  for (let at = 0; at < half; at += 128) {
    const channels = [0, half].map((start) => samples.subarray(start + at, start + at + 128));
    processor.process([channels.map((channel) => channel.slice())], [channels]);
  }
  writeFileSync("samples", samples);
};
await import("./processor.js");
"""


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 2e-5), ("float16", 3e-3), ("int8", 6e-2)]
)
@pytest.mark.long_for("float")
def test_the_kernels_give_what_keras_gives(precision, tolerance, tmp_path):
    require("clang", "node")
    (tmp_path / "run.mjs").write_text(RUN)
    model, reference = boards.mixed()
    graphs = {"mixed": model.entries[""]} | {name: product(w) for name, w in MATRICES.items()}
    tools = {"compiler": CLANG, "runner": ["node", "--no-warnings", tmp_path / "run.mjs"]}
    built = c_program.build(graphs, tmp_path, ["-O1", "-msimd128"], precision=precision, **tools)
    assert "wasm_f32x4_add" in shell(*CLANG, "-msimd128", "-E", "net.c", cwd=tmp_path)
    expected = [values for name, values in reference.items() if name.startswith("output")]
    cases.assert_close(built["mixed"].run(reference), expected, tolerance=tolerance)
    for name, weights in MATRICES.items():
        x = np.random.default_rng(0).standard_normal((1, 9, len(weights)), np.float32)
        cases.assert_close(built[name].run([x]), [x @ weights], [name], tolerance)


def test_the_worklet_plays_the_model_on_each_channel(tmp_path):
    require("clang", "node", "make")
    folder = tmp_path / "worklet"
    shutil.copytree(ROOT / "examples" / "worklet", folder, ignore=shutil.ignore_patterns("build"))
    shell("make", cwd=folder)
    x = np.float32(0.3 * np.sin(np.arange(1024) * [[0.03], [0.11]]))[..., None]
    x.tofile(folder / "samples")
    (folder / "play.mjs").write_text(WORKLET)
    shell("node", "play.mjs", cwd=folder)
    network = cases.framework(cases.KERAS_3).saving.load_model(folder / "overdrive.keras")
    actual = np.fromfile(folder / "samples", np.float32).reshape(x.shape)
    cases.assert_close([actual], cases.predict(network, [x]))
    assert "nnet_to_tiles" in nnetgen.sources(folder / "overdrive.keras")["overdrive.c"]
