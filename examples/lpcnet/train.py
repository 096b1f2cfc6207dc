"""Trains lpcnet.h5 on one core: `python -m examples.lpcnet.train`. It needs `keras` and flite.

This follows the LPCNet papers: teacher forcing with noise in the prediction loop, a binary tree
for the output, and a GRU that is pruned in blocks and then rounded.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
import tf_keras as keras

from examples.lpcnet import corpus, make_model
from examples.lpcnet.corpus import FEATURES, FRAME, ORDER
from examples.lpcnet.make_model import GRID, LEVELS, Design, Tensor
from nnetgen.ir import Array

DESIGN = Design(
    pitch_embedding=16,
    signal_embedding=32,
    condition=64,
    gru_a=128,
    density=(0.2, 0.2, 0.4),
    lpc_gamma=1,
)
SECONDS, UPDATES, BATCH = 900, 6000, 32
# An example is so many runs of so many frames. The state passes from one run to the next.
RUNS, FRAMES = 5, 2
CONTEXT = 4  # frames that the two convolutions use up
PRUNING, ROUNDING = (0.2, 0.6), 0.9  # as shares of the updates


@dataclass(frozen=True)
class Examples:
    features: Array  # (example, frame, feature)
    signals: Array  # (example, sample, 3): the last sample, the prediction and the last excitation
    targets: Array  # (example, sample)


def to_mu_law(x: Array) -> Array:
    levels: Array = np.rint(128 + np.sign(x) * 16 * np.log2(1 + np.abs(x) * 255 / 32768))
    return levels.clip(0, LEVELS - 1)


def from_mu_law(levels: Array) -> Array:
    x: Array = np.sign(levels - 128) * (2 ** (np.abs(levels - 128) / 16) - 1) * 32768 / 255
    return x


def make_examples(random: np.random.Generator) -> Examples:
    """The network hears a signal with errors, as it will hear its own, and learns to mend them."""
    frames, samples = corpus.analysed(corpus.training_speech(SECONDS, random))
    length = RUNS * FRAMES
    starts = np.arange(CONTEXT, len(frames) - length - CONTEXT, length // 2)[:, None]
    clean = samples[starts + np.arange(length)].reshape(len(starts), -1)
    past, excitation = samples[starts[:, 0] - 1, ::-1][:, :ORDER], np.full(len(starts), 128.0)
    noise = random.exponential(0.7, len(starts))
    levels = np.empty((*clean.shape, 4), np.uint8)
    for t in range(length * FRAME):
        predicted = -(frames[starts[:, 0] + t // FRAME, FEATURES:] * past).sum(1)
        target = to_mu_law(clean[:, t] - predicted)
        levels[:, t] = np.stack(
            [to_mu_law(past[:, 0]), to_mu_law(predicted), excitation, target], 1
        )
        excitation = np.rint(target + random.laplace(0, noise)).clip(0, LEVELS - 1)
        past = np.column_stack([predicted + from_mu_law(excitation), past[:, :-1]])
    seen = starts + np.arange(length + CONTEXT) - (CONTEXT - DESIGN.lookahead)
    return Examples(frames[seen, :FEATURES], levels[..., :3], levels[..., 3])


def initial_weights(random: np.random.Generator) -> dict[str, list[tf.Variable]]:
    def draw(array: Array) -> Array:
        return random.normal(0, np.prod(array.shape[:-1]) ** -0.5, array.shape)

    _, seeded = make_model.build(DESIGN)
    weights = {name: [draw(x) for x in arrays] for name, arrays in seeded.items()}
    for name, arrays in weights.items():
        if not name.startswith("embed"):
            arrays[1 if name == "dual_fc" else -1] *= 0
    # Neighbouring levels start out alike: as waves over the level, and over the value.
    levels = np.arange(LEVELS)[:, None]
    axes = np.where(
        np.arange(DESIGN.signal_embedding) % 2,
        levels / 128 - 1,
        np.tanh(from_mu_law(levels) / 1500),
    )
    rates, phases = random.normal(0, 4, axes.shape[1]), random.uniform(0, 2 * np.pi, axes.shape[1])
    weights["embed_sig"] = [np.sin(axes * rates + phases)]
    weights["feature_conv1"][0] *= 0.5
    kernel, bias, factor = weights["dual_fc"]
    weights["dual_fc"] = [random.normal(0, 0.2, kernel.shape), bias, factor * 0 + 1.5]
    return {name: [tf.Variable(np.float32(x)) for x in arrays] for name, arrays in weights.items()}


def gru(projected: Tensor, recurrent: Tensor, bias: Tensor, state: Tensor) -> Tensor:
    """Time is the first axis."""

    def step(h: Tensor, x: Tensor) -> Tensor:
        (xz, xr, xn), (hz, hr, hn) = tf.split(x, 3, 1), tf.split(h @ recurrent + bias[1], 3, 1)
        update = tf.sigmoid(xz + hz)
        return update * h + (1 - update) * tf.tanh(xn + tf.sigmoid(xr + hr) * hn)

    return tf.scan(step, projected + bias[0], state)


def loss_of(
    weights: dict[str, list[Tensor]],
    features: Tensor,
    signals: Tensor,
    targets: Tensor,
    states: list[Tensor],
) -> tuple[Tensor, list[Tensor]]:
    """The cross-entropy in nats, and the last states. Each product is taken at its lowest rate."""
    pitch = tf.cast(100.1 + 50 * features[..., FEATURES - 2], tf.int32)
    x = tf.concat([features, tf.gather(weights["embed_pitch"][0], pitch)], -1)
    for name in ("feature_conv1", "feature_conv2", "feature_dense1", "feature_dense2"):
        kernel, bias = weights[name]
        x = tf.tanh((tf.nn.conv1d(x, kernel, 1, "VALID") if "conv" in name else x @ kernel) + bias)

    def conditioning(kernel: Tensor) -> Tensor:
        return tf.repeat(tf.transpose(x @ kernel[-DESIGN.condition :], [1, 0, 2]), FRAME, 0)

    kernel, *others = weights["gru_a"]
    rows = tf.reshape(tf.gather(weights["embed_sig"][0], signals), [*targets.shape, -1])
    first = gru(rows @ kernel[: -DESIGN.condition] + conditioning(kernel), *others, states[0])
    kernel, *others = weights["gru_b"]
    second = gru(first @ kernel[: -DESIGN.condition] + conditioning(kernel), *others, states[1])

    # Only the nodes on the way to each target count.
    path = tf.bitwise.right_shift(targets[..., None] + LEVELS, tf.range(8))
    kernel, bias, factor = (tf.gather(x, path // 2) for x in weights["dual_fc"])
    hidden = tf.tanh(tf.reduce_sum(kernel * second[:, :, None, :, None], 3) + bias)
    costs = tf.nn.sigmoid_cross_entropy_with_logits(
        tf.cast(path % 2, tf.float32), tf.reduce_sum(factor * hidden, -1)
    )
    return 8 * tf.reduce_mean(costs), [first[-1], second[-1]]


def constrained(
    weights: dict[str, list[Tensor]], mask: Tensor, rounds: Tensor
) -> dict[str, list[Tensor]]:
    """The GRUs' matrices as the C will hold them. Gradients pass the rounding unchanged."""

    def fitted(w: Tensor) -> Tensor:
        pairs = tf.repeat(tf.abs(w[::2]) + tf.abs(w[1::2]), 2, 0)
        w = w / tf.maximum(pairs / 0.99, 1)  # so that two 8-bit products fit in 16 bits
        return w + rounds * tf.stop_gradient(tf.round(w * GRID) / GRID - w)

    a, b = weights["gru_a"], weights["gru_b"]
    return weights | {
        "gru_a": [a[0], fitted(a[1] * mask), a[2]],
        "gru_b": [fitted(b[0]), fitted(b[1]), b[2]],
    }


def mask_at(progress: float, recurrent: Array) -> Array:
    done = 1 - (1 - np.clip((progress - PRUNING[0]) / (PRUNING[1] - PRUNING[0]), 0, 1)) ** 3
    gates = zip(np.hsplit(recurrent, 3), DESIGN.density, strict=True)
    kept = np.hstack([make_model.pruned(gate, 1 - done * (1 - share)) for gate, share in gates])
    return (kept != 0).astype(np.float32)


def trainer(weights: dict[str, list[tf.Variable]]) -> Callable[..., tuple[Tensor, list[Tensor]]]:
    variables = [x for arrays in weights.values() for x in arrays]
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, UPDATES, 0.02, warmup_target=6e-3, warmup_steps=100
    )
    optimizer = keras.optimizers.Adam(rate, beta_2=0.98, global_clipnorm=1.0)
    optimizer.build(variables)

    def update(mask: Tensor, rounds: Tensor, *batch: Tensor) -> tuple[Tensor, list[Tensor]]:
        with tf.GradientTape() as tape:
            loss, states = loss_of(constrained(weights, mask, rounds), *batch)
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, variables))
        optimizer.apply_gradients(zip(gradients, variables, strict=True))
        return loss, states

    compiled: Callable[..., tuple[Tensor, list[Tensor]]] = tf.function(update, jit_compile=True)
    return compiled


def main() -> None:
    random = np.random.default_rng(0)
    data, weights = make_examples(random), initial_weights(random)
    update, losses = trainer(weights), list[float]()
    mask = np.ones(weights["gru_a"][1].shape, np.float32)
    for done in range(0, UPDATES, RUNS):
        if done % 50 == 0 and done <= PRUNING[1] * UPDATES:
            mask = mask_at(done / UPDATES, weights["gru_a"][1].numpy() * mask)
        chosen = random.integers(len(data.targets), size=BATCH)
        states = [tf.zeros((BATCH, units)) for units in (DESIGN.gru_a, DESIGN.gru_b)]
        for first in range(0, RUNS * FRAMES, FRAMES):
            span = slice(first * FRAME, (first + FRAMES) * FRAME)
            signals, targets = (
                np.int32(x[chosen, span].swapaxes(0, 1)) for x in (data.signals, data.targets)
            )
            features, rounds = (
                data.features[chosen, first : first + FRAMES + CONTEXT],
                np.float32(done >= ROUNDING * UPDATES),
            )
            loss, states = update(mask, np.asarray(rounds), features, signals, targets, states)
            losses.append(float(loss))
        if done % 250 == 0:
            print(f"{done} updates: {np.mean(losses[-250:]):.3f} nats a sample", file=sys.stderr)
    final = {
        name: [np.float32(x) for x in arrays]
        for name, arrays in constrained(weights, mask, 1.0).items()
    }
    make_model.build(DESIGN, final)[0].save(corpus.HERE / "lpcnet.h5", save_format="h5")


if __name__ == "__main__":
    main()
