"""Reads Neural Amp Modeler's .nam files, as its own player does. See docs/amp-models.md."""

import re
from pathlib import Path

import numpy as np

from nnetgen import limits
from nnetgen.errors import LayerError, NnetgenError
from nnetgen.ir import Node
from nnetgen.model import Model, Source
from nnetgen.options import ReadOptions
from nnetgen.readers.common import files, ports
from nnetgen.readers.common.json_fields import Fields, is_number, numbers
from nnetgen.readers.nam.architectures import ARCHITECTURES
from nnetgen.readers.nam.network import Network, Signal

_VERSIONS = re.compile(r"0\.[5-7]\.\d+")
# What the format's own specification assumes of a file that names no rate.
_USUAL_RATE = 48_000
_LEVELS = ("loudness", "input_level_dbu", "output_level_dbu")
_CONTAINER = "SlimmableContainer"


def read_model(path: Path, options: ReadOptions) -> Model:
    try:
        return _read(path, Fields(files.read_json(path)), options)
    except LayerError as error:
        raise NnetgenError(f"cannot read {path} as a NAM model: {error.cause}.") from None


def _read(path: Path, file: Fields, options: ReadOptions) -> Model:
    model, notes = _chosen_size(file, options.key)
    stated = (x.size("sample_rate") for x in (model, file) if x.number("sample_rate", 0) > 0)
    rate = next(stated, options.sample_rate or _USUAL_RATE)
    channels = model.child("config").size("in_channels", 1)
    ports.check_input_names(["input"], options)
    (x,), inputs = ports.make_inputs([ports.Declared("input", (1, None, channels))], options)
    layers: dict[str, Node] = {}
    kinds: dict[str, str] = {}

    def read_network(model: Fields, x: Signal, prefix: str) -> Signal:
        if not _VERSIONS.fullmatch(version := str(model.get("version"))):
            raise LayerError(f"it has version {version[:20]}, and nnetgen reads 0.5 to 0.7")
        if prefix.count("_") > limits.NESTING:
            raise LayerError(f"it is nested past the limit of {limits.NESTING} levels")
        weights = numbers(model.get("weights"), "weights").ravel()
        network = Network(weights, rate, prefix, read_network)
        y = ARCHITECTURES[model.choice("architecture", ARCHITECTURES)](
            network, model.child("config"), x
        )
        network.finish()
        layers.update(network.layers)
        kinds.update(network.kinds)
        return y

    y = read_network(model, Signal(x, np.zeros(channels), is_centered=True), "")
    graph = ports.make_graph(inputs, [("output", y.plain().node)], {}, layers)
    metadata = {
        k: x for own in (file, model) for k, x in own.child("metadata", True).members.items()
    }
    levels = {key: float(metadata[key]) for key in _LEVELS if is_number(metadata.get(key))}
    description = f"NAM {model.get('version')}, {model.get('architecture')}"
    source = Source(path, options, "NAM", description, (path,))
    return Model(
        source, {"": graph}, kinds, properties={"sample_rate": rate, **levels}, notes=notes
    )


def _chosen_size(file: Fields, key: str | None) -> tuple[Fields, tuple[str, ...]]:
    """A container lists its models from the smallest up, and the player starts with the last."""
    if file.get("architecture") != _CONTAINER:
        if key is not None:
            raise LayerError("--key picks one of a container's models, and it is no container")
        return file, ()
    entries = file.child("config").items("submodels")
    models = {str(n): Fields.of(x, "submodel").child("model") for n, x in enumerate(entries)}
    listed = ", ".join(
        f"{name} ({numbers(x.get('weights'), 'weights').size:,} weights)"
        for name, x in models.items()
    )
    if (key := str(len(models) - 1) if key is None else key) not in models:
        raise NnetgenError(f"--key: the container has no model {key!r}. It holds {listed}.")
    return models[key], (f"This is model {key} of a container. --key picks among {listed}.",)
