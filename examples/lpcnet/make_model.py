"""Makes LPCNet training files with seeded weights. It needs the `keras` extra.

    python examples/lpcnet/make_model.py OUT.h5 [--shape 2018] [--full-size] [--weights-only]

The graphs have the layers, names and wiring of xiph/LPCNet's, so the files hold what real ones do:
Lambda layers, custom classes and cuDNN's weight layout. Seeded weights make no speech. train.py
puts trained ones into the same graph.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers
from tf_keras.src.layers.rnn.cudnn_gru import CuDNNGRU
from tf_keras.src.saving.legacy.hdf5_format import preprocess_weights_for_loading

from nnetgen.ir import Array
from nnetgen.verify.oracles.keras.mdense import mdense_class

LEVELS = 256  # of the mu-law signal, and of the pitch period
FRAME = 160  # samples
LPC_ORDER = 16
BLOCK = (4, 8)  # inputs and outputs that are pruned together
GRID = 128  # quantised weights are multiples of 1/GRID

Tensor = Any
Weights = dict[str, list[Array]]


@dataclass(frozen=True)
class Design:
    """Which LPCNet to make. The defaults give tests/data/lpcnet.h5."""

    # 2018: embed_exc, and a skip around the convolutions. 2019: neither, and three indices into
    # embed_sig. 2023: the same, but it derives the indices from samples, and dual_fc is a tree.
    shape: Literal["2018", "2019", "2023"] = "2023"
    end_to_end: bool = False  # 2023 only: the frame network also gives the LPC coefficients
    cudnn: bool = True  # as in training; otherwise plain GRUs, and convolutions that pad
    features: int = 20
    pitch_embedding: int = 64
    signal_embedding: int = 128
    condition: int = 32
    gru_a: int = 48
    gru_b: int = 16
    density: tuple[float, float, float] = (0.1, 0.1, 0.25)  # of each gate of gru_a
    lpc_gamma: float = 0.9
    lookahead: int = 2
    seed: int = 0

    def full_size(self) -> "Design":
        features = 20 if self.shape == "2023" else 38
        return replace(self, features=features, condition=128, gru_a=384, density=(0.05, 0.05, 0.2))


# Files record a layer by its class name, so these three are spelt as LPCNet spells them.
class diff_Embed(layers.Layer):  # type: ignore[misc]
    """An embedding that interpolates between rows, so that its index has a gradient."""

    def __init__(self, units: int, **options: Any) -> None:
        super().__init__(**options)
        self.units = units

    def build(self, input_shape: Any) -> None:
        self.table = self.add_weight("Variable", (LEVELS, self.units))

    def call(self, index: Tensor) -> Tensor:
        row = tf.cast(index, tf.int32)
        below, above = (tf.gather(self.table, tf.minimum(r, LEVELS - 1)) for r in (row, row + 1))
        return below + (index % 1)[..., None] * (above - below)

    def get_config(self) -> dict[str, Any]:
        own = {"units": self.units, "dict_size": LEVELS, "pcm_init": True, "initializer": None}
        return {**super().get_config(), **own}


class diff_pred(layers.Layer):  # type: ignore[misc]
    """Linear prediction of the signal, from one set of coefficients a frame."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        signal, lpc = inputs
        past = tf.signal.frame(tf.pad(signal[..., 0], [(0, 0), (LPC_ORDER - 1, 0)]), LPC_ORDER, 1)
        return -tf.reduce_sum(past[..., ::-1] * tf.repeat(lpc, FRAME, 1), -1, keepdims=True)


class diff_rc2lpc(layers.Layer):  # type: ignore[misc]
    """Reads the first features as reflection coefficients, and gives their LPC filter."""

    def call(self, features: Tensor) -> Tensor:
        lpc = features[..., :1]
        for order in range(1, LPC_ORDER):
            reflection = features[..., order : order + 1]
            lpc = tf.concat([lpc + reflection * lpc[..., ::-1], reflection], -1)
        return lpc


def mu_law(signal: Tensor) -> Tensor:
    magnitude = tf.math.log(1 + 255 / 32768 * tf.abs(signal)) * (128 / np.log(LEVELS))
    return tf.clip_by_value(128 + tf.sign(signal) * magnitude, 0, LEVELS - 1)


def leaf_probabilities(tree: Tensor) -> Tensor:
    """Node n of `tree` is the chance of going on to node 2n + 1 rather than to node 2n."""
    reach = tf.ones_like(tree[..., :1])
    while (width := reach.shape[-1]) < LEVELS:
        right = tree[..., width : 2 * width]
        pairs = tf.stack([reach * (1 - right), reach * right], -1)
        reach = tf.reshape(pairs, [tf.shape(tree)[0], -1, 2 * width])
    return reach


def lambda_layer(function: Callable[..., Tensor], **arguments: Any) -> layers.Lambda:
    # The file stores the bytecode, which would otherwise hold this script's whole path.
    function.__code__ = function.__code__.replace(co_filename=Path(__file__).name)
    return layers.Lambda(function, arguments=arguments)


def embed(embedding: layers.Layer, indices: Tensor) -> Tensor:
    """The rows for each step's indices, side by side."""
    rows = embedding(indices)
    return layers.Reshape((-1, rows.shape[-2] * rows.shape[-1]))(rows)


def frame_network(design: Design, features: Tensor, pitch: Tensor) -> Tensor:
    periods = embed(layers.Embedding(LEVELS, design.pitch_embedding, name="embed_pitch"), pitch)
    x = joined = layers.Concatenate()([features, periods])
    skips = design.shape == "2018"
    padding = "valid" if design.shape == "2023" and design.cudnn else "same"
    widths = (design.condition, joined.shape[-1] if skips else design.condition)
    for name, width in zip(("feature_conv1", "feature_conv2"), widths, strict=True):
        x = layers.Conv1D(width, 3, padding=padding, activation="tanh", name=name)(x)
    if skips:
        x = layers.Add()([x, joined])
    for name in ("feature_dense1", "feature_dense2"):
        x = layers.Dense(design.condition, "tanh", name=name)(x)
    return x


def sample_network(design: Design, embedded: list[Tensor], condition: Tensor) -> Tensor:
    latest = design.shape == "2023"
    options = {"return_sequences": True, "return_state": True, "stateful": latest}
    gru = CuDNNGRU if design.cudnn else layers.GRU
    repeat = lambda_layer(lambda x: tf.repeat(x, FRAME, 1))
    x = layers.Concatenate()([*embedded, repeat(condition)])
    x, _ = gru(design.gru_a, name="gru_a", **options)(x)
    if latest:
        x = layers.GaussianNoise(0.005)(x)
    x = layers.Concatenate()([x, repeat(condition)])
    x, _ = gru(design.gru_b, name="gru_b", **options)(x)
    activation = "sigmoid" if latest else "softmax"
    return mdense_class(keras)(LEVELS, activation=activation, name="dual_fc")(x)


def early_graph(design: Design) -> keras.Model:
    """The 2018 and 2019 shapes, which are given indices."""
    counts = {"embed_sig": 2, "embed_exc": 1} if design.shape == "2018" else {"embed_sig": 3}
    indices = [layers.Input((None, count)) for count in counts.values()]
    features, pitch = layers.Input((None, design.features)), layers.Input((None, 1))
    embedded = [
        embed(layers.Embedding(LEVELS, design.signal_embedding, name=name), x)
        for name, x in zip(counts, indices, strict=True)
    ]
    pdf = sample_network(design, embedded, frame_network(design, features, pitch))
    return keras.Model([*indices, features, pitch], pdf)


def latest_graph(design: Design) -> keras.Model:
    """The 2023 shape, which is given samples."""
    widths = (1, design.features, 1, LPC_ORDER)
    signal, features, pitch, lpc = (layers.Input((None, width), 128) for width in widths)
    condition = frame_network(design, features, pitch)
    if design.end_to_end:
        lpc = diff_rc2lpc(name="rc2lpc")(condition)
    weigh = lambda_layer(
        lambda x, gamma: x * gamma ** tf.range(1.0, LPC_ORDER + 1), gamma=design.lpc_gamma
    )
    predicted = diff_pred(name="lpc2preds")([signal, weigh(lpc)])
    error = lambda_layer(lambda x: mu_law(x[0] - tf.roll(x[1], 1, 1)))([signal, predicted])
    indices = layers.Concatenate()([mu_law(signal), mu_law(predicted), error])
    indices = layers.GaussianNoise(0.3)(indices)
    embedded = embed(diff_Embed(design.signal_embedding, name="embed_sig"), indices)
    tree = sample_network(design, [embedded], condition)
    unweighted = diff_pred(name="real_lpc2preds")([signal, lpc])
    leaves = lambda_layer(lambda x: leaf_probabilities(x))(tree)
    pdf = layers.Concatenate(name="pdf")([predicted, unweighted, leaves])
    if design.end_to_end:
        model = keras.Model([signal, features, pitch], [pdf, condition])
    else:
        model = keras.Model([signal, features, pitch, lpc], pdf)
    for name, value, dtype in (
        ("lpc_gamma", design.lpc_gamma, "float64"),
        ("flag_e2e", design.end_to_end, "bool"),
        ("lookahead", design.lookahead, "int32"),
    ):
        model.add_weight(name, dtype=dtype, initializer="zeros", trainable=False).assign(value)
    return model


def pruned(gate: Array, density: float) -> Array:
    """One gate's recurrent weights, with only its diagonal and its strongest blocks left."""
    rows, columns = np.indices(gate.shape)
    blocks = rows // BLOCK[0] * len(gate) + columns // BLOCK[1]
    energy = np.bincount(blocks.ravel(), np.where(rows == columns, 0, gate**2).ravel())
    strongest = np.argsort(-energy)[: round(density * np.unique(blocks).size)]
    return np.where(np.isin(blocks, strongest) | (rows == columns), gate, 0)


def on_grid(weights: Array) -> Array:
    """Rounded, and small enough that no two neighbours overflow LPCNet's 8-bit products."""
    steps: Array = np.round(weights * GRID).clip(1 - GRID // 2, GRID // 2 - 1)
    return steps / GRID


def seeded_weights(design: Design, model: keras.Model) -> Weights:
    """Weights by layer name, of a scale that saturates nothing. GRUs have the plain layout."""
    random = np.random.default_rng(design.seed)

    def draw(variable: tf.Variable) -> Array:
        shape = tuple(variable.shape)
        role = variable.name.rpartition("/")[2].removesuffix(":0")
        if role == "factor":
            return random.uniform(0.5, 1.5, shape)
        inputs = shape[1] if variable.name.startswith("dual_fc/kernel") else np.prod(shape[:-1])
        return random.normal(0, inputs**-0.5 if role.endswith("kernel") else 0.3, shape)

    weights = {x.name: [draw(w) for w in x.weights] for x in model.layers if x.weights}
    kernel, recurrent, bias = weights["gru_a"]
    gates = [pruned(*gate) for gate in zip(np.hsplit(recurrent, 3), design.density, strict=True)]
    weights["gru_a"] = [kernel, on_grid(np.hstack(gates)), bias.reshape(2, -1)]
    kernel, recurrent, bias = weights["gru_b"]
    weights["gru_b"] = [on_grid(kernel), on_grid(recurrent), bias.reshape(2, -1)]
    return {name: [w.astype(np.float32) for w in arrays] for name, arrays in weights.items()}


def build(design: Design, given: Weights | None = None) -> tuple[keras.Model, Weights]:
    """The training model, and the weights that it holds: those given, or seeded ones."""
    keras.backend.clear_session()  # so that layers are numbered from the start
    model = latest_graph(design) if design.shape == "2023" else early_graph(design)
    weights = given or seeded_weights(design, model)
    for name, arrays in weights.items():
        layer = model.get_layer(name)
        layer.set_weights(preprocess_weights_for_loading(layer, arrays))  # to cuDNN's layout
    return model, weights


def save(design: Design, path: Path, weights_only: bool = False) -> None:
    model, _ = build(design)
    (model.save_weights if weights_only else model.save)(path, save_format="h5")


def main() -> None:
    parser = argparse.ArgumentParser(description="Make an LPCNet file with seeded weights.")
    parser.add_argument("path", type=Path)
    parser.add_argument("--shape", choices=("2018", "2019", "2023"), default="2023")
    for flag in ("--end-to-end", "--full-size", "--weights-only"):
        parser.add_argument(flag, action="store_true")
    arguments = parser.parse_args()
    if arguments.end_to_end and arguments.shape != "2023":
        parser.error("only the 2023 shape can be end to end")
    design = Design(arguments.shape, arguments.end_to_end)
    design = design.full_size() if arguments.full_size else design
    save(design, arguments.path, arguments.weights_only)


if __name__ == "__main__":
    main()
