"""Restates the JSON of Automated-GuitarAmpModelling, a PyTorch state dict, as RTNeural's."""

from typing import Any

import numpy as np

from nnetgen import limits
from nnetgen.errors import LayerError
from nnetgen.ir import Array
from nnetgen.readers.common.json_fields import Fields, numbers

# Where each of Keras's gates lies among PyTorch's.
_GATES = {"LSTM": [0, 1, 2, 3], "GRU": [1, 0, 2], "RNN": [0]}


def as_rtneural(file: Fields) -> Fields:
    settings, stored = file.child("model_data"), file.child("state_dict")
    settings.choice("model", ["SimpleRNN"])
    kind, units = settings.choice("unit_type", _GATES), settings.size("hidden_size")
    unread, rows = set(stored.members), len(_GATES[kind]) * units

    def array(name: str, length: int) -> Array:
        unread.discard(name)
        if "bias" in name and not stored.has(name):
            return np.zeros(length)
        values = numbers(stored.get(name), name)
        if values.shape[:1] != (length,) or values.ndim != 1 + ("weight" in name):
            raise LayerError(f"its {name} has the shape {values.shape}")
        return values

    def columns(name: str) -> Array:
        values = array(f"rec.{name}", rows)
        return values.reshape(-1, units, *values.shape[1:])[_GATES[kind]].reshape(values.shape).T

    layers: list[dict[str, Any]] = []
    for n in range(min(settings.size("num_layers", 1), limits.LAYERS)):
        kernels = [columns(f"weight_{role}_l{n}") for role in ("ih", "hh")]
        biases = np.array([columns(f"bias_{role}_l{n}") for role in ("ih", "hh")])
        weights = [*kernels, biases if kind == "GRU" else biases.sum(0)]
        layers.append({"type": kind.lower(), "shape": [units], "weights": weights})
    outputs = settings.size("output_size", 1)
    weights = [array("lin.weight", outputs).T, array("lin.bias", outputs)]
    layers.append({"type": "dense", "shape": [outputs], "weights": weights})
    if unread:
        raise LayerError(f"nnetgen has no use for its weights {min(unread)[:60]}")
    skip = settings.get("skip", 0)
    return Fields(
        {
            "in_shape": [settings.size("input_size", 1)],
            "in_skip": int(skip) if isinstance(skip, bool) else skip,
            "samplerate": settings.members.get("sample_rate"),
            "layers": layers,
        }
    )
