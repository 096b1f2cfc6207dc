"""Reads a JSON description of audio features. See docs/audio.md."""

import math
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import numpy as np

from nnetgen import limits
from nnetgen.errors import FIX_THE_LENGTH, LayerError, ModelError, Problem
from nnetgen.ir import Builder, DType, Node
from nnetgen.model import Model, Source
from nnetgen.nn import audio_features, complex_numbers, signal
from nnetgen.nn.micro_frontend import MicroFrontend
from nnetgen.options import ReadOptions
from nnetgen.readers.common import files, ports

LAYER = "front_end"
Settings = TypeVar("Settings", "Spectral", MicroFrontend)


@dataclass(frozen=True)
class Spectral:
    """None stands for a default that follows from the other settings."""

    preset: Literal["librosa", "torchaudio", "tf.signal"]
    features: Literal["spectrogram", "mel", "mfcc"] = "mel"
    sample_rate: int | None = None
    preemphasis: float = 0.0
    n_fft: int | None = None
    win_length: int | None = None
    hop_length: int | None = None
    window: Literal["hann", "hamming", "blackman", "rectangular"] = "hann"
    center: bool = True
    pad_mode: Literal["constant", "reflect", "edge"] = "constant"
    power: float = 2.0
    n_mels: int = 128
    fmin: float = 0.0
    fmax: float | None = None
    mel_scale: Literal["htk", "slaney"] = "htk"
    norm: Literal["slaney", None] = None
    log: Literal["none", "ln", "log10", "db", None] = None
    log_offset: float = 0.0
    amin: float = 1e-10
    top_db: float | None = 80.0
    n_mfcc: int | None = None

    def completed(self) -> "Spectral":
        is_tf = self.preset == "tf.signal"
        for name in ("sample_rate", *(("win_length", "hop_length") if is_tf else ())):
            if getattr(self, name) is None:
                raise LayerError(f'it needs "{name}"')
        size = self.n_fft or 1 << ((self.win_length or 1) - 1).bit_length()
        length = self.win_length or size
        librosas_hop = length // 4 if self.features == "spectrogram" else 512
        hop = length // 2 if self.preset == "torchaudio" else librosas_hop
        return replace(
            self,
            n_fft=size,
            win_length=length,
            hop_length=self.hop_length or hop,
            fmax=self.fmax or (self.sample_rate or 0) / 2,
            log=self.log or ("none" if self.features != "mfcc" else "ln" if is_tf else "db"),
        )

    def lower(self, build: Builder, x: Node) -> Node:
        assert self.n_fft and self.win_length and self.sample_rate and self.fmax
        is_tf, size = self.preset == "tf.signal", self.n_fft
        if self.preemphasis:
            x = build.subtract(x, build.multiply(build.pad(x, 1, 1, -1), self.preemphasis))
        if is_tf:
            window = build.real(audio_features.tensorflow_window(self.window, self.win_length))
        else:
            window = signal.centred(
                build, audio_features.cosine_window(self.window, self.win_length), size
            )
        z = signal.stft(
            build, x, window, self.hop_length or 0, size // 2 * self.center, self.pad_mode, size
        )
        y = complex_numbers.magnitude(build, z, self.power)
        if self.features != "spectrogram":
            if not self.fmin < self.fmax or self.n_mels * size > limits.WEIGHTS:
                raise LayerError("its mel bands do not fit")
            top = (
                self.sample_rate / 2
                if self.preset != "librosa"
                else size // 2 * self.sample_rate / size
            )
            shape = self.mel_scale, is_tf, self.norm == "slaney"
            weights = audio_features.mel_weights(
                np.linspace(0, top, size // 2 + 1), self.n_mels, (self.fmin, self.fmax), *shape
            )
            y = audio_features.filter_bank(build, y, weights)
        y = self._logarithm(build, y)
        if self.features != "mfcc":
            return y
        count = min(self.n_mfcc or self.n_mels, self.n_mels)
        return audio_features.filter_bank(
            build, y, audio_features.dct_weights(self.n_mels, count, not is_tf)
        )

    def _logarithm(self, build: Builder, x: Node) -> Node:
        if self.log == "none":
            return x
        x = build.add(x, self.log_offset) if self.log_offset else x
        if self.log == "db":
            if self.top_db is not None and x.timed:
                raise LayerError(
                    'needs the whole sequence: "top_db" counts from the loudest value of a clip. '
                    'To stream, train and convert with "top_db": null',
                    FIX_THE_LENGTH,
                )
            return audio_features.decibels(build, x, self.amin, span=self.top_db)
        y = build.activate(build.binary("maximum", x, self.amin), "log")
        return y if self.log == "ln" else build.multiply(y, 1 / math.log(10))


_PRESETS: dict[str, Spectral | MicroFrontend] = {
    "librosa": Spectral("librosa", n_fft=2048, mel_scale="slaney", norm="slaney", n_mfcc=20),
    "torchaudio": Spectral("torchaudio", n_fft=400, pad_mode="reflect", n_mfcc=40),
    "tf.signal": Spectral(
        "tf.signal",
        center=False,
        power=1,
        n_mels=20,
        fmin=125,
        fmax=3800,
        log_offset=1e-6,
        top_db=None,
    ),
    "micro_speech": MicroFrontend(window_step=20),
    "micro_wake_word": MicroFrontend(single_precision=True),
}
# The libraries' own names for the same settings.
_ALIASES = {
    "sr": "sample_rate",
    "fft_length": "n_fft",
    "frame_length": "win_length",
    "frame_step": "hop_length",
    "num_mel_bins": "n_mels",
    **dict.fromkeys(("f_min", "lower_edge_hertz"), "fmin"),
    **dict.fromkeys(("f_max", "upper_edge_hertz"), "fmax"),
}
_MAY_BE_ZERO = (
    "smoothing_bits",
    "gain_bits",
    "scale_shift",
    "fmin",
    "lower_band_limit",
    "log_offset",
    "preemphasis",
    "even_smoothing",
    "odd_smoothing",
    "min_signal_remaining",
    "pcan_strength",
    "top_db",
    "amin",
)


def read_model(path: Path, options: ReadOptions) -> Model:
    given, build = files.read_json(path), Builder(LAYER)
    try:
        if str(preset := given.pop("preset")) not in _PRESETS:
            raise LayerError(f'its "preset" must be one of: {", ".join(_PRESETS)}')
        settings = _PRESETS[preset]
        is_integer = isinstance(settings, MicroFrontend)
        settings = (
            _changed(settings, given)
            if isinstance(settings, MicroFrontend)
            else _changed(settings, given).completed()
        )
        declared = ports.Declared(
            "samples", (1, None), DType.I16 if is_integer else DType.F32, typed=True
        )
        (samples,), inputs = ports.make_inputs([declared], options)
        y = settings.lower(build, samples)
    except LayerError as error:
        raise ModelError(str(path), [Problem(LAYER, "", error.cause, error.way_out)]) from None
    return Model(
        Source(path, options, "a front end", f"Audio features, as {preset} makes them", (path,)),
        {"": ports.make_graph(inputs, [("features", y)], {}, {LAYER: y})},
        {LAYER: preset},
        properties={"sample_rate": settings.sample_rate or 0},
    )


def _changed(settings: Settings, given: dict[str, Any]) -> Settings:
    kinds, changes = {field.name: field.type for field in fields(settings)}, {}
    for key, value in given.items():
        if (name := _ALIASES.get(key, key)) not in kinds:
            likely = get_close_matches(key, kinds, 3) or kinds
            raise LayerError(f"it has no setting {key!r}. Likely ones: {', '.join(likely)}")
        changes[name] = _checked(name, value, kinds[name])
    return replace(settings, **changes)


def _checked(name: str, value: Any, kind: Any) -> Any:
    allowed = get_args(kind) or (kind,)
    if get_origin(kind) is Literal:
        if value not in allowed:
            raise LayerError(
                f'its "{name}" must be one of: {", ".join(x or "null" for x in allowed)}'
            )
        return value
    if isinstance(value, float) and int in allowed and value.is_integer():
        value = int(value)
    if type(value) not in (*allowed, *[int] * (float in allowed)):
        wanted = {bool: "true or false", int: "a whole number"}.get(allowed[0], "a number")
        raise LayerError(f'its "{name}" must be {wanted}')
    most = limits.FFT_SIZE if int in allowed and name != "sample_rate" else limits.TABLE_ROWS
    if type(value) in (int, float) and not (
        0 < value <= most or (value == 0 and name in _MAY_BE_ZERO)
    ):
        raise LayerError(f'its "{name}" must be positive, and at most {most:,}')
    return value
