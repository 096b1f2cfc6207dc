"""Reads RTNeural's JSON, with AIDA-X's additions, and Automated-GuitarAmpModelling's."""

from pathlib import Path

import numpy as np

from nnetgen.errors import LayerError, ModelError, NnetgenError, Problem
from nnetgen.ir import Builder, Node, Shape
from nnetgen.model import Model, Source
from nnetgen.options import ReadOptions
from nnetgen.readers.common import files, frameworks, ports
from nnetgen.readers.common.json_fields import Fields, is_number, numbers, size
from nnetgen.readers.rtneural import guitar_amp_modelling
from nnetgen.readers.rtneural.layers import VISITORS, lower

_WAY_OUT = "Convert the Keras or PyTorch model that the file was exported from."


def read_model(path: Path, options: ReadOptions) -> Model:
    file = Fields(files.read_json(path))
    is_own = not file.has("model_data")
    try:
        return _read(path, file if is_own else guitar_amp_modelling.as_rtneural(file), options)
    except LayerError as error:
        raise NnetgenError(f"cannot read {path} as an RTNeural model: {error.cause}.") from None


def _read(path: Path, file: Fields, options: ReadOptions) -> Model:
    ports.check_input_names(["input"], options)
    (x,), inputs = ports.make_inputs([ports.Declared("input", _stream(file))], options)
    x = _with_gain(file, Builder("input"), x)
    y: Node | None = x
    layers, kinds, problems = {}, {}, []
    for number, item in enumerate(file.items("layers")):
        layer = Fields.of(item, f"layer {number}")
        kind = str(layer.get("type", "unknown"))[:40]
        kinds[name := f"{kind}_{number}"] = kind
        try:
            layer.choice("type", VISITORS)
            if y:
                with frameworks.blaming_the_layer(ValueError, IndexError):
                    y = layers[name] = lower(Builder(name), layer, y)
        except LayerError as error:
            y = None
            problems.append(Problem(name, kind, error.cause, error.way_out or _WAY_OUT))
    if not y:
        raise ModelError(str(path), problems)
    build = Builder(y.layer)
    if skip := file.size("in_skip", 0, least=0):
        y = build.add(y, build.slice(x, -1, slice(skip)))
    if is_number(file.members.get("out_gain")):
        y = build.multiply(y, _factor(file.number("out_gain")))
    graph = ports.make_graph(inputs, [("output", y)], {}, layers)
    rates = (x.members.get("samplerate") for x in (file.child("metadata", True), file))
    rate = next(filter(None, rates), None)
    if isinstance(rate, str):  # as AIDA-X's trainer writes it
        rate = float(numbers(rate, "samplerate's digits"))
    properties = {} if rate is None else {"sample_rate": size(rate, "samplerate")}
    source = Source(path, options, "RTNeural", "RTNeural, JSON", (path,))
    return Model(source, {"": graph}, kinds, properties=properties)


def _stream(file: Fields) -> Shape:
    """RTNeural takes one step at a time, whatever length the model was trained on."""
    shape = file.items("in_shape")
    if len(shape) > 4:
        raise LayerError(f"its in_shape has {len(shape)} axes")
    return (1, None, *(size(n, "in_shape") for n in shape[2 if len(shape) == 4 else -1 :]))


def _factor(decibels: float) -> float:
    if decibels > 200:
        raise LayerError(f"it has a gain of {decibels:g} dB")
    return float(10 ** (decibels / 20)) if decibels > -90 else 0.0


def _with_gain(file: Fields, build: Builder, x: Node) -> Node:
    """The first channel is the audio. Any others are the positions of knobs."""
    if not is_number(file.members.get("in_gain")):
        return x
    gains = [_factor(file.number("in_gain"))] + [1.0] * ((x.shape[-1] or 1) - 1)
    return build.multiply(x, np.array(gains))
