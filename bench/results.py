"""What a run measured. It is saved as JSON, and the tables and the chart are made from it."""

from dataclasses import dataclass

from bench.bounds import LIMITS
from nnetgen.verify.comparison import Comparison

Figures = dict[str, dict[str, float]]  # by column, and then by row
FLOAT_PEERS = ("litert", "onnxruntime", "emx")
LABELS = {
    "float32": "nnetgen float32",
    "float32-native": "nnetgen float32, native",
    "float32-avx2": "nnetgen float32, AVX2",
    "process": "nnetgen float32, `process`",
    "process-native": "nnetgen float32, `process`, native",
    "process-avx2": "nnetgen float32, `process`, AVX2",
    "float16": "nnetgen float16",
    "litert": "LiteRT float32",
    "onnxruntime": "ONNX Runtime",
    "emx": "emx-onnx-cgen",
    "float32-bound": "float32 bound",
    "int8": "nnetgen int8",
    "int8-native": "nnetgen int8, native",
    "int8-avx2": "nnetgen int8, AVX2",
    "tree": "nnetgen int8, 8 outputs on demand",
    "tree-avx2": "nnetgen int8, 8 outputs on demand, AVX2",
    "litert-int8": "LiteRT dynamic int8",
    "int8-bound": "int8 bound",
}


@dataclass(frozen=True)
class Measurement:
    model: str
    contender: str
    form: str
    nanoseconds: float | None  # per step; None if it failed its check
    error: Comparison | None
    weight_bytes: int | None


@dataclass(frozen=True)
class Conversion:
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


@dataclass(frozen=True)
class Results:
    setting: dict[str, str]
    measurements: list[Measurement]
    conversion: Conversion | None
    figures: dict[str, Figures]  # by the title of their table
    outside: list[str]  # the names of the peers that the user has built

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(each.model for each in self.measurements))

    def best(self, model: str, *contenders: str) -> Measurement | None:
        """The fastest form of any of them."""
        timed = [
            each
            for each in self.measurements
            if each.model == model and each.contender in contenders and each.nanoseconds
        ]
        return min(timed, key=lambda each: each.nanoseconds or 0, default=None)

    def time(self, model: str, name: str) -> float | None:
        """Of a contender, of "float-peer", which is the best of them, or of "PRECISION-bound"."""
        if name.endswith("-bound"):
            limits = [self.time(model, name.replace("bound", limit)) for limit in LIMITS]
            return max(filter(None, limits), default=None)
        found = self.best(model, *(FLOAT_PEERS if name == "float-peer" else [name]))
        return found.nanoseconds if found else None

    def error(self, model: str, name: str) -> Comparison | None:
        found = self.best(model, name)
        return found.error if found else None
