"""One visitor for each of RTNeural's layers. Weights lie as in Keras, and windows are causal."""

from collections.abc import Callable
from dataclasses import replace

from nnetgen.errors import LayerError
from nnetgen.ir import IDENTITY, Activation, Array, Builder, Node, Window, ops
from nnetgen.ir.shapes import describe, step_size
from nnetgen.nn import norm
from nnetgen.nn.activations import along, prelu
from nnetgen.nn.conv import convolve
from nnetgen.nn.recurrent import Recurrent
from nnetgen.nn.windows import padded
from nnetgen.readers.common.json_fields import Fields, numbers, size

_ACTIVATIONS = {
    "": IDENTITY,
    "linear": IDENTITY,
    "elu": Activation("elu", (1.0, 1.0)),
    **{name: Activation(name) for name in ("tanh", "relu", "sigmoid", "softmax")},
}
_CELLS: dict[str, ops.Cell] = {"gru": "gru_reset_after", "lstm": "lstm", "rnn": "rnn"}


def lower(build: Builder, layer: Fields, x: Node) -> Node:
    kind, listed = layer.get("type"), layer.get("weights", [])
    if not isinstance(listed, list):
        raise LayerError("its weights are not a list")
    y = VISITORS[kind](build, layer, x, [numbers(each, "weights") for each in listed])
    shape = layer.items("shape")
    stated = step_size([size(n, "shape") for n in shape[2 if len(shape) == 4 else -1 :]])
    if stated != step_size(y.shape[2:]):
        raise LayerError(
            f"it states {stated} outputs, and its weights give {describe(y.shape[2:])}"
        )
    activation = _ACTIVATIONS[layer.choice("activation", _ACTIVATIONS, "")]
    if kind in _CELLS:  # Its activation is the one inside it, and RTNeural has only tanh there.
        if activation.name not in ("identity", "tanh"):
            raise LayerError(f"it was trained with {activation}, where RTNeural computes tanh")
        return y
    if activation.elementwise:
        return build.activate(y, activation)
    return along(build, y, range(2, y.rank), lambda rows: build.activate(rows, activation))


def _counted(weights: list[Array], *counts: int) -> list[Array]:
    if len(weights) not in counts:
        raise LayerError(f"it has {len(weights)} arrays of weights, not {counts[-1]}")
    return weights


def _kernel_and_bias(weights: list[Array], rank: int) -> tuple[Array, Array | None]:
    kernel, *bias = _counted(weights, 1, 2)
    if kernel.ndim != rank:
        raise LayerError(f"its kernel has the shape {kernel.shape}")
    return kernel, bias[0] if bias else None


def _rows(build: Builder, x: Node) -> Node:
    return build.reshape(x, (*x.shape[:2], step_size(x.shape[2:])))


def _setting(layer: Fields, key: str) -> int:
    """The exporter writes some as a list of one."""
    return layer.sizes(key)[-1] if isinstance(layer.get(key), list) else layer.size(key)


def _causal(layer: Fields, key: str) -> Window:
    taps, dilation = _setting(layer, key), _setting(layer, "dilation")
    return Window(taps, 1, dilation, (taps - 1) * dilation)


def _dense(build: Builder, layer: Fields, x: Node, weights: list[Array]) -> Node:
    return build.linear(_rows(build, x), *_kernel_and_bias(weights, 2))


def _conv1d(build: Builder, layer: Fields, x: Node, weights: list[Array]) -> Node:
    windows, groups = [_causal(layer, "kernel_size")], layer.size("groups", 1)
    return convolve(build, _rows(build, x), *_kernel_and_bias(weights, 3), windows, groups)


def _image(build: Builder, layer: Fields, x: Node) -> Node:
    sizes = (_setting(layer, f"num_{key}_in") for key in ("features", "filters"))
    if step_size(shape := (*x.shape[:2], *sizes)) != step_size(x.shape):
        raise LayerError(f"it takes {describe(shape)}, not {describe(x.shape)}")
    return build.reshape(x, shape)


def _conv2d(build: Builder, layer: Fields, x: Node, weights: list[Array]) -> Node:
    x, across = _image(build, layer, x), Window(_setting(layer, "kernel_size_feature"))
    across = replace(across, stride=_setting(layer, "strides"))
    windows = padded(x, [across], layer.choice("padding", ("valid", "same")))
    along_time = _causal(layer, "kernel_size_time")
    return convolve(build, x, *_kernel_and_bias(weights, 4), [along_time, *windows])


def _recurrent(build: Builder, layer: Fields, x: Node, weights: list[Array]) -> Node:
    (kernel, recurrent_kernel, bias), cell = _counted(weights, 3), _CELLS[layer.get("type")]
    if (kernel.ndim, recurrent_kernel.ndim, bias.ndim) != (2, 2, 1 + (cell == "gru_reset_after")):
        raise LayerError("its weights are not those of an LSTM, or of a GRU with reset_after")
    first, second = bias if bias.ndim == 2 else (bias, None)
    functions = Activation("tanh"), IDENTITY if cell == "rnn" else Activation("sigmoid")
    made = Recurrent(cell, kernel, recurrent_kernel, first, second, *functions)
    return made.lower(build, _rows(build, x)).sequence


def _prelu(build: Builder, layer: Fields, x: Node, weights: list[Array]) -> Node:
    x, (slopes,) = _rows(build, x), _counted(weights, 1)
    if slopes.size not in (1, x.shape[-1]):
        raise LayerError(f"it has {slopes.size} slopes for {x.shape[-1]} channels")
    return prelu(build, x, slopes.ravel())


def _batch_norm(build: Builder, layer: Fields, x: Node, weights: list[Array]) -> Node:
    x = _image(build, layer, x) if layer.get("type") == "batchnorm2d" else _rows(build, x)
    *learned, mean, variance = _counted(weights, 2, 4)
    gamma, beta = learned or (None, None)
    return norm.batch_norm(build, x, [-1], (mean, variance), layer.number("epsilon"), gamma, beta)


VISITORS: dict[str, Callable[[Builder, Fields, Node, list[Array]], Node]] = {
    "dense": _dense,
    "time-distributed-dense": _dense,
    "conv1d": _conv1d,
    "conv2d": _conv2d,
    **dict.fromkeys(_CELLS, _recurrent),
    "prelu": _prelu,
    "batchnorm": _batch_norm,
    "batchnorm2d": _batch_norm,
    "activation": lambda build, layer, x, weights: x,
}
