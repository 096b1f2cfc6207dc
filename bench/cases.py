"""The models that are raced, with their inputs and their framework's outputs, cached on disk."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnetgen.ir import Array

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "bench"
SHAPES = ("amp_lstm", "denoise_gru", "big_gru", "tcn", "mlp", "dscnn")
NARROW = ("nam_standard", "nam_a2", "nam_a2_lite")
LPCNET = "lpcnet"
FFT = "fft"
TINY = ("mlperf_kws", "mlperf_vww", "mlperf_resnet8", "mlperf_sww", "mlperf_ad")
SLIDING = "mlperf_sww"
BLOCK = 64  # steps in each call of `process`


@dataclass(frozen=True)
class Case:
    name: str
    inputs: Array  # axis 0 counts the steps of one stream, or else independent examples
    expected: Array
    condition: Array | None  # LPCNet's held input
    streams: bool
    parameters: int

    @property
    def timed_inputs(self) -> Array:
        """Few, to leave the caches to the weights. LPCNet's pick table rows, so they must vary."""
        if self.name == LPCNET:
            return self.inputs
        return self.inputs[: BLOCK if self.streams else 1]


def model_path(name: str) -> Path:
    return BUILD / name / ("model.h5" if name == LPCNET else "model.keras")


def tflite_path(name: str) -> Path:
    return BUILD / name / "model.tflite"


def window_path(name: str) -> Path:
    return BUILD / name / "window.tflite"


def reference_path(name: str) -> Path:
    return BUILD / name / "reference.npz"


def make_missing(module: str, marks: dict[str, Path]) -> None:
    """Run `module` on each model whose mark is missing. A process of its own keeps TensorFlow's
    threads and memory out of the measurements."""
    if names := [name for name, mark in marks.items() if not mark.exists()]:
        print(f"Running {module} for {', '.join(names)}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", module, *names], cwd=ROOT, stdout=2, check=True)


def load(names: list[str], module: str = "bench.models") -> list[Case]:
    make_missing(module, {name: reference_path(name) for name in names})
    return [_read(name) for name in names]


def _read(name: str) -> Case:
    with np.load(reference_path(name)) as saved:
        arrays = saved["inputs"], saved["expected"], saved.get("condition")
        return Case(name, *arrays, bool(saved["streams"]), int(saved["parameters"]))
