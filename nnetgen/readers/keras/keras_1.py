"""Rewrites the configs and weights of Keras 1 as those of Keras 2."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Array
from nnetgen.readers.keras.hdf5 import DamagedFile, StoredWeight
from nnetgen.readers.keras.registry import LAYERS
from nnetgen.readers.keras.specs import Spec
from nnetgen.readers.keras.stores import NamedStore, Store

# Its files of weights name no version.
VERSION = "1.2.2"
_CLASSES = {
    "AtrousConvolution1D": "Conv1D",
    "AtrousConvolution2D": "Conv2D",
    "Convolution1D": "Conv1D",
    "Convolution2D": "Conv2D",
    "TimeDistributedDense": "Dense",
}
_MERGES = {
    "ave": "Average",
    "concat": "Concatenate",
    "dot": "Dot",
    "max": "Maximum",
    "mul": "Multiply",
    "sum": "Add",
}
_KEYS = {
    "atrous_rate": "dilation_rate",
    "bias": "use_bias",
    "border_mode": "padding",
    "dropout_U": "recurrent_dropout",
    "dropout_W": "dropout",
    "filter_length": "kernel_size",
    "inner_activation": "recurrent_activation",
    "input_dtype": "dtype",
    "length": "size",
    "nb_filter": "filters",
    "output_dim": "units",
    "p": "rate",
    "pool_length": "pool_size",
    "sigma": "stddev",
    "stride": "strides",
    "subsample": "strides",
    "subsample_length": "strides",
}
_UNUSED = (
    "beta_init consume_less forget_bias_init gamma_init init inner_init input_dim input_length"
).split()
_ROLES = {
    "W": "kernel",
    "U": "recurrent_kernel",
    "b": "bias",
    "running_mean": "moving_mean",
    "running_std": "moving_variance",  # which it is, whatever its name
}
_NAME = re.compile(r"(.+?)_([WUb](?:_[ifcozrh])?|gamma|beta|running_mean|running_std)(_\d+)?(:0)?")
_GATES = {"LSTM": "ifco", "GRU": "zrh"}


def backend_of(store: Store) -> str:
    """TensorFlow ends the name of each tensor with its number."""
    return "tensorflow" if any(":" in x.name for x in store.everything()) else "theano"


def with_scopes(store: Store) -> Store:
    """dense_1_W becomes dense_1/W, which tells the layers inside a wrapper or a model apart."""

    def scoped(weight: StoredWeight) -> StoredWeight:
        found = _NAME.fullmatch(weight.name)
        return replace(weight, name=f"{found[1]}/{found[2]}") if found else weight

    if not isinstance(store, NamedStore):
        return store
    return replace(store, layers={name: [*map(scoped, x)] for name, x in store.layers.items()})


def upgraded(model: Any) -> Any:
    # Some layers leave the order of an image's axes to the user's settings.
    order = "channels_last" if "'dim_ordering': 'tf'" in str(model) else "channels_first"
    try:
        return _layer(model, order)
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise DamagedFile(f"has a damaged config: {error!r}") from None


def _layer(entry: dict[str, Any], order: str) -> dict[str, Any]:
    kind, config = entry["class_name"], entry["config"]
    if isinstance(config, list):
        if config[0]["class_name"] == "Merge":
            return _layer({**entry, **_as_functional(config)}, order)
        return {**entry, "config": [_layer(inner, order) for inner in config]}
    if "layers" in config and kind != "Merge":
        return {
            **entry,
            "config": config | {"layers": [_layer(x, order) for x in config["layers"]]},
        }
    if "layer" in config:
        config = config | {"layer": _layer(config["layer"], order)}
    if kind == "Merge" and isinstance(config["mode"], str) and config["mode"] in _MERGES:
        kind = _MERGES[config["mode"]]
        own = {"Concatenate": {"axis": config["concat_axis"]}, "Dot": {"axes": config["dot_axes"]}}
        config = {"name": config["name"], **own.get(kind, {})}
    elif _CLASSES.get(kind, kind) in LAYERS:
        config = _config(kind, config, order)
    return {**entry, "class_name": _CLASSES.get(kind, kind), "config": config}


def _config(kind: str, old: dict[str, Any], order: str) -> dict[str, Any]:
    is_table = kind == "Embedding"
    kept = ("input_dim", "output_dim") if is_table else ()
    unused = {*_UNUSED, *["dropout"] * is_table} - {*kept}
    config = {k if k in kept else _KEYS.get(k, k): x for k, x in old.items() if k not in unused}
    if "nb_row" in config:
        config["kernel_size"] = [config.pop("nb_row"), config.pop("nb_col")]
    if kind.endswith("2D"):
        formats = {"th": "channels_first", "tf": "channels_last"}
        config.setdefault("data_format", formats.get(config.pop("dim_ordering", ""), order))
    if kind == "ZeroPadding2D" and len(padding := config["padding"]) == 4:
        config["padding"] = [padding[:2], padding[2:]]
    if config.get("mode") == 0:  # The other modes normalise by each input's own statistics.
        del config["mode"]
    return config


def _as_functional(layers: list[Any]) -> dict[str, Any]:
    """A Sequential model that starts with a Merge of others."""
    listed: list[Any] = []
    inputs: list[Any] = []

    def add(entry: dict[str, Any], sources: list[Any]) -> list[Any]:
        name = entry["config"]["name"]
        listed.append({**entry, "name": name, "inbound_nodes": [sources] if sources else []})
        return [name, 0, 0]

    def chain(layers: list[Any]) -> list[Any]:
        first = layers[0]["config"]
        if layers[0]["class_name"] == "Merge":
            ends = [chain(branch["config"]) for branch in first["layers"]]
        else:
            config = {key: first.get(key) for key in ("batch_input_shape", "input_dtype")}
            config["name"] = f"{first['name']}_input"
            inputs.extend(ends := [add({"class_name": "InputLayer", "config": config}, [])])
        for entry in layers:
            ends = [add(entry, ends)]
        return ends[0]

    ends = {"output_layers": [chain(layers)], "input_layers": inputs}
    return {"class_name": "Model", "config": {"layers": listed, **ends}}


@dataclass(frozen=True, eq=False)
class _Converted(StoredWeight):
    """Its dataset is the values themselves."""

    def read(self) -> Array:
        return np.asarray(self.dataset)


def convert_weights(model: Spec) -> None:
    """What does not fit stays as it is, for the layer's visitor to refuse."""
    for spec in (spec for spec in model.walk() if spec.weights and spec.kind in LAYERS):
        try:
            arrays = _converted(spec, [weight.read() for weight in spec.weights])
        except (LayerError, ValueError):
            continue
        roles = [
            weight.name.rpartition("/")[2].removesuffix("_i").removesuffix("_z")
            for weight in spec.weights
        ]
        spec.weights = [
            _Converted(f"{spec.name}/{_ROLES.get(role, role)}", x.shape, "float32", x)
            for role, x in zip(roles, arrays, strict=False)
        ]


def _converted(spec: Spec, arrays: list[Array]) -> list[Array]:
    if spec.kind in _GATES and len(arrays) == 3 * len(_GATES[spec.kind]):
        # Each gate has its three weights in turn, and an LSTM has c before f.
        order = [0, 2, 1, 3] if spec.kind == "LSTM" else [0, 1, 2]
        return [np.concatenate([arrays[3 * n + k] for n in order], -1) for k in range(3)]
    kernel, config = arrays[0], spec.config
    if spec.kind == "Conv1D" and kernel.ndim == 4:
        size = np.ravel(config.get("kernel_size", 0))[0]
        is_last = (*kernel.shape[:2], kernel.shape[3]) == (size, 1, config.get("filters"))
        kernel = (kernel if is_last else kernel.transpose(2, 3, 1, 0))[:, 0]
    elif spec.kind == "Conv2D" and config.get("data_format") == "channels_first":
        kernel = kernel.transpose(2, 3, 1, 0)
    return [kernel, *arrays[1:]]
