"""What models cost on emulated boards: by target, by precision, and with audio as their input."""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import nnetgen
from bench import cases
from bench.cases import BUILD, FFT, ROOT, SLIDING, model_path, window_path
from bench.results import Figures
from nnetgen.model import Model
from nnetgen.options import Data
from nnetgen.targets import TARGETS

CORTEX_M = ("cortex-m0", "cortex-m4", "cortex-m55")
_WEIGHTS = {"float32": "float32", "float16 weights": "float16", "int8 weights": "int8"}
_VAD = ROOT / "examples" / "vad"
_MFCC = {
    "preset": "tf.signal",
    "sample_rate": 16000,
    "features": "mfcc",
    "win_length": 512,
    "hop_length": 512,
    "n_mels": 40,
    "fmin": 20,
    "fmax": 8000,
    "n_mfcc": 13,
}


def _in_parallel(jobs: Mapping[str, Callable[[], dict[str, float]]]) -> Figures:
    with ThreadPoolExecutor() as pool:
        return dict(zip(jobs, pool.map(lambda job: job(), jobs.values()), strict=True))


def _instructions(model: Model, target: str, **options: Any) -> int:
    """Of the slowest step. A stream of samples does most of its work as a frame ends."""
    return round(nnetgen.bench(model, target=target, **options).entries[0].slowest)


def by_target() -> Figures:
    (case,) = cases.load(["denoise_gru"])
    model, boards = nnetgen.load(model_path(case.name)), [x for x in TARGETS if TARGETS[x].board]

    def column(precision: str) -> dict[str, float]:
        return {x: _instructions(model, x, precision=precision) for x in boards}

    return _in_parallel({label: partial(column, x) for label, x in _WEIGHTS.items()})


def _by_precision(model: Model, calibration: Data, unseen: Data) -> Figures:
    def column(**options: Any) -> dict[str, float]:
        summary = nnetgen.inspect(model, target="cortex-m4", **options)
        assert summary.total_flash and summary.total_ram
        counts = {x: _instructions(model, x, **options) for x in CORTEX_M}
        (output,) = nnetgen.check(model, input=unseen, **options).outputs
        return {
            "Flash on the M4, bytes": summary.total_flash,
            "RAM on the M4, bytes": summary.total_ram,
            **{f"{x}, k instructions": round(n / 1000) for x, n in counts.items()},
            "RMS error, % of peak": 100 * output.rms_error / output.peak,
        }

    jobs = {label: partial(column, precision=x) for label, x in _WEIGHTS.items()}
    for bits in ("int16", "int8"):
        jobs[f"{bits} activations"] = partial(column, activations=bits, calibrate=calibration)
    return _in_parallel(jobs)


def voice_detector() -> Figures:
    model = nnetgen.load(_VAD / "vad.keras", front_ends=[_VAD / "features.json"])
    return _by_precision(model, _VAD / "calibration.wav", ROOT / "examples/lpcnet/speech.wav")


def keyword_spotter() -> Figures:
    (case,) = cases.load(["dscnn"])
    model = nnetgen.load(model_path(case.name))
    typical = np.random.default_rng(1).standard_normal((200, 49, 10, 1), np.float32)
    unseen = case.inputs.reshape(-1, *typical.shape[1:])
    return _by_precision(model, {"input_0": typical}, {"input_0": unseen})


def audio() -> Figures:
    cases.load([FFT])
    cases.make_missing("bench.tiny_models", {SLIDING: window_path(SLIDING)})
    (description := BUILD / "mfcc.json").write_text(json.dumps(_MFCC), encoding="utf-8")
    window = {"": (1, None, 1, 40)}
    models = {
        "A real FFT of 512 points": nnetgen.load(model_path(FFT)),
        "An MFCC frame of 512 samples, 40 bands and 13 outputs": nnetgen.load(
            description, steps=512
        ),
        f"A step of {SLIDING} with `--slide 1`": nnetgen.load(
            window_path(SLIDING), input_shapes=window, slide=1
        ),
    }

    def column(target: str) -> dict[str, float]:
        return {label: _instructions(model, target) for label, model in models.items()}

    return _in_parallel({x: partial(column, x) for x in CORTEX_M[1:]})


TABLES = {
    "Instructions by target": by_target,
    "The voice detector by precision": voice_detector,
    "The keyword spotter by precision": keyword_spotter,
    "Instructions for audio": audio,
}
