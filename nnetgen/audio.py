"""WAV files as the data of a port."""

import io
from pathlib import Path

import numpy as np

from nnetgen import limits
from nnetgen.errors import NnetgenError
from nnetgen.ir import Array, DType
from nnetgen.ir.fixed_point import quantize
from nnetgen.plan.program import EntryPlan, PortPlan

STARTS = b"RIFF", b"RIFX", b"RF64"
_MOST_CHANNELS = 64


class Recording(np.ndarray):
    """(1, samples, channels), from -1 to 1."""

    rate: int
    path: Path


def read(path: Path) -> Recording:
    import soundfile

    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            if not 0 < file.frames * file.channels <= limits.TENSOR_ELEMENTS:
                raise NnetgenError(f"{path} must have 1 to {limits.TENSOR_ELEMENTS:,} samples.")
            recording: Recording = file.read(dtype="float32", always_2d=True)[None].view(Recording)
            recording.rate, recording.path = file.samplerate, path
    except soundfile.LibsndfileError as error:
        raise NnetgenError(f"cannot read {path} as a WAV file: {error.error_string}") from None
    return recording


def _long_axes(port: PortPlan) -> list[int | None]:
    return [length for length in port.shape if length != 1]


def _is_by_channel(port: PortPlan) -> bool:
    """Whether it has (channels, samples), and not (samples, channels)."""
    axes = _long_axes(port)
    return len(axes) == 2 and (axes[1] is None or (axes[0] or np.inf) < axes[1])


def _channels(port: PortPlan) -> int:
    axes = _long_axes(port)
    channels = 1 if len(axes) < 2 else axes[not _is_by_channel(port)] or 1
    if len(axes) > 2 or channels > _MOST_CHANNELS:
        raise NnetgenError(f"{port.name} is not audio, so it needs an .npz file, or a --front-end.")
    return channels


def for_port(entry: EntryPlan, port: PortPlan, audio: Recording, as_clips: bool = False) -> Array:
    """One example. With fixed shapes it may hold several calls, or be cut into several
    `as_clips`."""
    (_, length, channels), x = audio.shape, np.asarray(audio)[0]
    if entry.sample_rate not in (None, audio.rate):
        raise NnetgenError(
            f"{audio.path} has {audio.rate} samples a second, and the model takes "
            f"{entry.sample_rate:g}. "
            "Resample it first, for example with sox."
        )
    if channels != _channels(port):
        raise NnetgenError(
            f"{audio.path} has {channels} channel{'s' * (channels > 1)}, and {port.name} takes "
            f"{_channels(port)}."
        )
    clip = length if port.timed else port.size // channels
    if length < clip or (length % clip and not as_clips):
        raise NnetgenError(
            f"{audio.path} has {length} samples, and {port.name} takes {clip} at a time."
        )
    x = x[: length // clip * clip].reshape(-1, clip, channels)
    x = (x.swapaxes(1, 2) if _is_by_channel(port) else x).reshape(
        -1, *(n or clip for n in port.shape)
    )
    if port.quant:
        x = quantize(x, port.dtype, port.quant)
    elif port.dtype is DType.I16:
        x = np.rint(x * 32768).clip(-32768, 32767)
    elif not port.dtype.is_float:
        raise NnetgenError(f"{port.name} takes {port.dtype}, which is not audio.")
    return np.asarray(x if as_clips or len(x) == 1 else x[np.newaxis])


def as_wav(entry: EntryPlan, outputs: list[Array], rate: float | None) -> bytes:
    """In floats, so that nothing clips. `rate` is the input's."""
    import soundfile

    (port, *others), (y, *_) = entry.outputs, outputs
    if others or len(y) > 1:
        raise NnetgenError("a WAV file holds one example of one output. Write an .npz file.")
    if not rate:
        raise NnetgenError("a WAV file needs a rate. Give a WAV file as --input, or --sample-rate.")
    pace = entry.stream.schedule.output.rate if entry.stream else port.size / entry.inputs[0].size
    channels, lengths = _channels(port), [n or -1 for n in _long_axes(port)]
    if _is_by_channel(port):
        y = y.reshape(-1 if not port.timed else 1, *lengths).swapaxes(1, 2)
    y = port.quant.dequantize(y) if port.quant else y
    file, pace = (
        io.BytesIO(),
        pace if entry.stream else pace * _channels(entry.inputs[0]) / channels,
    )
    soundfile.write(
        file, y.reshape(-1, channels), max(round(rate * pace), 1), "FLOAT", format="WAV"
    )
    return file.getvalue()
