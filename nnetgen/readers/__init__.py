"""Files to graphs and layers. Containers, frameworks and their versions end here."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from nnetgen import limits
from nnetgen.errors import ModelError, NnetgenError
from nnetgen.model import Framework, LayerSet, Model
from nnetgen.options import ReadOptions, flags_given
from nnetgen.readers import keras
from nnetgen.readers.common import composition, frameworks
from nnetgen.readers.common.port_types import with_port_types
from nnetgen.readers.common.states import carry_states
from nnetgen.readers.detection import framework_of

# Each framework's module here, and the extra that it needs. Only the one in use is imported.
_READERS: dict[Framework, tuple[str, str | None]] = {
    "Keras": ("keras", None),
    "ONNX": ("onnx", "onnx"),
    "TensorFlow": ("tensorflow", "tensorflow"),
    "TFLite": ("tflite", None),
    "PyTorch": ("pytorch", "torch"),
    "Torch7": ("torch7", None),
    "NAM": ("nam", None),
    "RTNeural": ("rtneural", None),
    "a front end": ("front_end", None),
}
# The options that only some frameworks have.
_ONLY: dict[str, tuple[Framework, ...]] = {
    "arch": ("Keras", "PyTorch"),
    "keras_version": ("Keras",),
    "plugins": ("Keras",),
    "epoch": ("TensorFlow", "PyTorch"),
    "best": ("TensorFlow", "PyTorch"),
    "allow_missing": ("PyTorch",),
    "key": ("PyTorch", "Torch7", "TFLite", "NAM"),
    "entry": ("Keras", "TensorFlow"),
    "inputs": ("Keras", "ONNX", "TensorFlow", "TFLite", "PyTorch"),
    "outputs": ("Keras", "ONNX", "TensorFlow", "TFLite", "PyTorch", "Torch7"),
}


def read_model(path: Path, options: ReadOptions) -> Model:
    for flag, number in (("--slide", options.slide), ("--sample-rate", options.sample_rate)):
        if number is not None and not 1 <= number <= limits.TABLE_ROWS:
            raise NnetgenError(f"{flag} must be from 1 to {limits.TABLE_ROWS:,}.")
    model = (
        _composed(path, options) if options.front_ends or options.slide else _read(path, options)
    )
    if rate := options.sample_rate:
        if (own := model.properties.get("sample_rate", rate)) != rate:
            raise NnetgenError(f"--sample-rate {rate} contradicts the model's own, of {own:g} Hz.")
        model = replace(model, properties={**model.properties, "sample_rate": rate})
    if model.core:
        return with_port_types(replace(model, source=replace(model.source, options=options)))
    # The closure holds `options`, and with them the file of a live model.
    return replace(
        with_port_types(model),
        read_released_form=lambda: read_model(path, replace(options, released_form=True)),
    )


def _read(path: Path, options: ReadOptions) -> Model:
    framework = _framework_that_takes(path, options)
    module, extra = _READERS[framework]
    if extra:
        frameworks.require_extra(extra, f"Reading {path}, which is from {framework},")
    model = import_module(f"{__name__}.{module}").read_model(path, options)
    return carry_states(model, options.states, {})


def _composed(path: Path, options: ReadOptions) -> Model:
    """--steps counts the front end's steps. With --slide, it is the length of the window."""
    marks, hop = options.input_shapes, options.slide
    own = replace(options, front_ends=(), slide=None, ports=None, example_sizes={})
    if hop and not options.steps:
        own = replace(own, input_shapes={k: x for k, x in marks.items() if None not in x})
    if not options.front_ends:
        return composition.slid(_read(path, own), marks, hop or 1)
    *earlier, last = map(Path, options.front_ends)
    length = {} if hop else {"steps": options.steps, "example_sizes": options.example_sizes}
    front = read_model(last, ReadOptions(front_ends=earlier, trust=options.trust, **length))  # type: ignore[arg-type]
    own, frames = own if hop else replace(own, steps=None), composition.frames_of(front)
    try:
        model = _read(path, own)
        needs_length = frames and model.only_entry()[1].streams
    except ModelError as error:
        if not (needs_length := frames and error.only_needs_length):
            raise
    if needs_length:
        model = _read(path, replace(own, steps=frames))
    axes = [shape.index(None) for shape in marks.values() if None in shape]
    return composition.after(front, model, hop, next(iter(axes), None))


def read_layers(path: Path, options: ReadOptions) -> LayerSet:
    if (framework := _framework_that_takes(path, options)) != "Keras":
        raise NnetgenError(
            f"{path} is from {framework}, and the layers and xiph formats are for Keras files. "
            "Use --format model."
        )
    return keras.read_layers(path, options)


def _framework_that_takes(path: Path, options: ReadOptions) -> Framework:
    framework = framework_of(path)
    if given := flags_given(options, [name for name in _ONLY if framework not in _ONLY[name]]):
        raise NnetgenError(f"{', '.join(given)} cannot apply to {path}, which is from {framework}.")
    return framework
