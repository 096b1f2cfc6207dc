"""Spectrogram layers, and the transforms of keras.ops."""

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Array, Builder, Node, Window
from nnetgen.ir.shapes import fixed, step_size
from nnetgen.nn import audio_features, complex_numbers, signal
from nnetgen.nn.complex_numbers import Complex
from nnetgen.nn.conv import convolve
from nnetgen.readers.keras.config import Config
from nnetgen.readers.keras.registry import visits
from nnetgen.readers.keras.visit import LayerCall, LayerFunction, Visit
from nnetgen.readers.keras.visitors.operation import Operation, X, operator

_EPSILON = 1e-7
_MODES = "log", "magnitude", "psd", "real", "imag", "angle", "stft"


def _window(config: Config) -> Array:
    """As keras.ops.stft has it, in the middle of a frame. With none, all of the frame counts."""
    size, name = config.integer("fft_length"), config.get("window", None)
    length = config.integer("sequence_length")
    if name is None:
        return np.ones(size)
    if name not in ("hann", "hamming"):
        return config.array("window")
    return audio_features.tensorflow_window(name, length)


def _stft(build: Builder, x: Node, config: Config, window: Array, center: bool) -> Complex:
    size, hop = config.integer("fft_length"), config.integer("sequence_stride")
    return signal.stft(build, x, signal.centred(build, window, size), hop, size // 2 * center)


@visits("MelSpectrogram")
def mel_spectrogram(visit: Visit) -> LayerFunction:
    config = visit.config
    window, rate = _window(config), config.number("sampling_rate", minimum=1)
    frequencies = np.linspace(0, rate / 2, config.small("fft_length", 0, 2, 1 << 16) // 2 + 1)
    limits = config.number("min_freq", minimum=0), config.number("max_freq", minimum=1)
    weights = audio_features.mel_weights(
        frequencies, config.small("num_mel_bins", 0, 1, 1024), limits
    )
    exponent, in_decibels = config.number("mag_exp"), config.flag("power_to_db")
    scale = (
        config.number("min_power", minimum=1e-38),
        config.number("ref_power"),
        config.number("top_db"),
    )
    config.integer("sequence_stride")

    def lower(call: LayerCall) -> Node:
        build = call.build
        spectrum = complex_numbers.magnitude(
            build, _stft(build, call.x, config, window, True), exponent
        )
        y = audio_features.filter_bank(build, spectrum, weights)
        return build.move_axis(
            audio_features.decibels(build, y, *scale) if in_decibels else y, -1, -2
        )

    return lower


@visits("STFTSpectrogram")
def stft_spectrogram(visit: Visit) -> LayerFunction:
    config = visit.config
    config.ignore("window", "periodic", "scaling", "fft_length")  # The kernels hold them.
    mode, length = config.choice("mode", {x: x for x in _MODES}), config.integer("frame_length")
    window = Window(length, config.integer("frame_step", length // 2))
    padding = config.choice("padding", {x: x for x in ("valid", "same")})
    is_last = config.choice("data_format", {"channels_last": True, "channels_first": False})
    expands, parts = (
        config.flag("expand_dims"),
        [x for x in ("real", "imag") if {x, mode} != {"real", "imag"}],
    )
    kernels = [visit.weights.take(f"{part}_kernel", (length, 1, None)) for part in parts]

    def lower(call: LayerCall) -> Node:
        build = call.build
        x = build.move_axis(call.x_of_rank(3), -1 if is_last else 1, 1)
        y = _in_mode(build, mode, _filtered(build, x, kernels, window.padded(padding, x.shape[-1])))
        if expands:
            return build.move_axis(y, 1, -1) if is_last else y
        y = build.reshape(build.move_axis(y, 1, 2), (y.shape[0], y.shape[2], -1))
        return y if is_last else build.move_axis(y, 1, 2)

    return lower


def _filtered(build: Builder, x: Node, kernels: list[Array], window: Window) -> list[Node]:
    """Each as (batch, channels, frames, bins). Kernels that training has not changed are an FFT."""
    size, taper = 2 * kernels[0].shape[-1] - 2, kernels[0][:, 0, :1]
    angles = np.outer(np.arange(window.size), np.arange(size // 2 + 1)) * (
        -2 * np.pi / max(size, 1)
    )
    # Keras works the angles out in float32, which costs digits in a long frame.
    slack = np.abs(taper) * (np.abs(angles) + 4) * 2e-7
    waves = taper * np.cos(angles), taper * np.sin(angles)
    if (
        len(kernels) == 2
        and window.size <= size
        and all((np.abs(k[:, 0] - w) <= slack).all() for k, w in zip(kernels, waves, strict=True))
    ):
        z = signal.rfft(
            build, build.multiply(signal.frame(build, x, -1, window), taper[:, 0]), size
        )
        return [z.real, z.imag]
    return [convolve(build, build.expand_dims(x, -1), kernel, None, [window]) for kernel in kernels]


def _in_mode(build: Builder, mode: str, parts: list[Node]) -> Node:
    if mode in ("real", "imag", "stft"):
        return build.concat(parts, -1)
    if mode == "angle":
        return complex_numbers.phase(build, Complex(*parts))
    power = complex_numbers.power(build, Complex(*parts))
    if mode == "psd":
        return build.multiply(
            power, np.pad(np.full(step_size(power.shape[-1:]) - 2, 2.0), 1, constant_values=1)
        )
    size = build.activate(build.binary("maximum", power, _EPSILON), "sqrt")
    return build.activate(size, "log") if mode == "log" else size


def _pair(op: Operation) -> Complex:
    if len(parts := op.call.tensors(X)) != 2:
        raise LayerError("it takes a real and an imaginary part")
    return Complex(parts[0].node, parts[1].node)


def _length(x: Node) -> int:
    return fixed(x.shape[-1], "takes a transform along")


@operator("ExtractSequences")
def extract_sequences(op: Operation) -> Node:
    window = Window(
        op.arguments.integer("sequence_length"), op.arguments.integer("sequence_stride")
    )
    return signal.frame(op.build, op.x, -1, window)


@operator("FFT")
def fft(op: Operation) -> list[Node]:
    z = signal.fft(op.build, _pair(op), _length(_pair(op).real))
    return [z.real, z.imag]


@operator("RFFT")
def rfft(op: Operation) -> list[Node]:
    z = signal.rfft(op.build, op.x, op.arguments.integer("fft_length", _length(op.x)))
    return [z.real, z.imag]


@operator("IRFFT")
def irfft(op: Operation) -> Node:
    return signal.irfft(
        op.build, _pair(op), op.arguments.integer("fft_length", 2 * _length(_pair(op).real) - 2)
    )


@operator("STFT")
def stft(op: Operation) -> list[Node]:
    z = _stft(
        op.build, op.x, op.arguments, _window(op.arguments), op.arguments.flag("center", True)
    )
    return [z.real, z.imag]


@operator("ISTFT")
def istft(op: Operation) -> Node:
    """TensorFlow divides by the sum of the squared windows as it is far from the ends."""
    build, config, window = op.build, op.arguments, _window(op.arguments)
    size, hop = config.integer("fft_length"), config.integer("sequence_stride")
    if config.get("window", None) is not None:
        window = np.pad(window, ((size - len(window)) // 2, (size - len(window) + 1) // 2))
        places = np.arange(size) % hop
        window = window / np.maximum(np.bincount(places, window**2)[places], 1e-38)
    frames = build.multiply(signal.irfft(build, _pair(op), size), window)
    crop = size // 2 * config.flag("center", True)
    if config.get("length", None) is None:
        return signal.overlap_add(build, frames, hop, crop, crop)
    return build.slice(
        signal.overlap_add(build, frames, hop, crop), -1, slice(config.integer("length"))
    )
