"""Times WebAssembly under Node.js, with SIMD and without."""

import json
import subprocess

import numpy as np

from bench import library, ours
from bench.cases import BUILD, Case
from nnetgen.quant.tolerance import TOLERANCES
from nnetgen.verify.comparison import compare

MODELS = ("amp_lstm", "denoise_gru", "tcn", "nam_standard", "nam_a2_lite")
BUILDS = {"scalar": [], "simd": ["-msimd128"]}
CLANG = "clang", "--target=wasm32-wasi", "-mexec-model=reactor", "-O2"


def measure(case: Case, seconds: float) -> dict[str, float]:
    """Nanoseconds per step, by label."""
    folder = BUILD / case.name / "wasm"
    folder.mkdir(exist_ok=True)
    sources = ours.generated(case.name, "float32", False)[0] | library.drivers("wasm.c", "wasm.mjs")
    for name, text in sources.items():
        (folder / name).write_text(text, encoding="utf-8")
    case.inputs.tofile(folder / "inputs")
    sizes = library.defines(
        STEPS=len(case.inputs), IN=case.inputs[0].size, OUT=case.expected[0].size
    )
    for name, flags in BUILDS.items():
        units = "wasm.c", "net.c", "net_data.c"
        subprocess.run(
            [*CLANG, *flags, *sizes, *units, "-o", f"{name}.wasm"], cwd=folder, check=True
        )
    command = "node", "wasm.mjs", str(seconds), *BUILDS
    times: dict[str, float] = json.loads(subprocess.check_output(command, cwd=folder))
    for name in times:
        outputs = np.fromfile(folder / name, np.float32).reshape(case.expected.shape)
        if not compare(name, case.expected, outputs, TOLERANCES["float32"]).passed:
            raise SystemExit(f"{case.name} differs from Keras in WebAssembly ({name}).")
    return {name: round(nanoseconds / len(case.inputs)) for name, nanoseconds in times.items()}
