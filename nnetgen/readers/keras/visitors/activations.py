"""Keras's activations, as names in a config and as layers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import IDENTITY, Activation, Builder, Node
from nnetgen.ir.builder import normalized_axis
from nnetgen.ir.shapes import describe, fixed
from nnetgen.nn.activations import general_relu, glu, prelu, softmax
from nnetgen.nn.attention import masked_softmax
from nnetgen.readers.keras import traced
from nnetgen.readers.keras.config import GIVE_THE_CODE, Config
from nnetgen.readers.keras.plugin_calls import described_activation
from nnetgen.readers.keras.registry import is_foreign, visits
from nnetgen.readers.keras.specs import parse_layer
from nnetgen.readers.keras.visit import LayerCall, LayerFunction, Visit

# One of the IR's own functions, or a function that builds several nodes.
Function = Activation | Callable[[Builder, Node], Node]


def _same(*names: str) -> dict[str, Function]:
    return {name: Activation(name) for name in names}


_KERAS_2: dict[str, Function] = {
    **_same("relu", "sigmoid", "softmax", "softplus", "softsign", "tanh"),
    "linear": IDENTITY,
    "elu": Activation("elu", (1.0, 1.0)),
    "selu": Activation("elu", (1.6732632423543772, 1.0507009873554805)),
    "exponential": Activation("exp"),
    "hard_sigmoid": Activation("hard_sigmoid", (0.2, 0.5)),
}
# tf.keras also knows the names of TensorFlow's own functions.
_TF_KERAS: dict[str, Function] = {
    **_KERAS_2,
    **_same("gelu", "log_softmax", "mish", "silu"),
    "swish": Activation("silu"),
    "softmax_v2": Activation("softmax"),
    "log_softmax_v2": Activation("log_softmax"),
    "leaky_relu": Activation("leaky_relu", (0.2,)),
    "relu6": Activation("clip", (0.0, 6.0)),
}
NAMED: dict[str, Function] = {
    **_TF_KERAS,
    **_same("hard_silu", "log_sigmoid", "sparse_plus", "sparsemax", "tanh_shrink"),
    "hard_sigmoid": Activation("hard_sigmoid", (1 / 6, 0.5)),
    "hard_swish": Activation("hard_silu"),
    "hard_tanh": Activation("clip", (-1.0, 1.0)),
    "sparse_sigmoid": Activation("hard_sigmoid", (0.5, 0.5)),
    "celu": Activation("celu", (1.0,)),
    "hard_shrink": Activation("hard_shrink", (0.5,)),
    "soft_shrink": Activation("soft_shrink", (0.5,)),
    "squareplus": Activation("squareplus", (4.0,)),
    "glu": glu,
}
# Functions that users wrote for themselves before Keras had them, all in the same way.
_UNAMBIGUOUS = ("swish", "silu", "mish", "relu6", "hard_swish", "hard_silu", "log_softmax")


def apply(build: Builder, function: Function, x: Node) -> Node:
    return build.activate(x, function) if isinstance(function, Activation) else function(build, x)


def configured(visit: Visit, key: str = "activation", default: str = "linear") -> Function:
    """The activation under `key`. As in Keras, null is linear whatever the default."""
    return parse(visit, visit.config.get(key, "linear" if key in visit.config else default), key)


def simple(visit: Visit, key: str = "activation", default: str = "linear") -> Activation:
    """An activation that must be one of the IR's own functions."""
    function = configured(visit, key, default)
    if not isinstance(function, Activation):
        visit.config.refuse(key, "a single built-in function here")
    return function


def parse(visit: Visit, value: Any, key: str = "activation") -> Function:
    try:
        return _known(visit, value, key)
    except LayerError as error:
        name, code = value.get("config") if isinstance(value, dict) else value, visit.context.code
        if function := code and code.activation(visit.spec, key, str(name).rpartition(">")[2]):
            return partial(traced.activation, visit, function)
        raise LayerError(error.cause, error.way_out or GIVE_THE_CODE) from None


def _known(visit: Visit, value: Any, key: str) -> Function:
    foreign = False
    if isinstance(value, dict) and isinstance(value.get("config"), dict):
        return _from_layer(visit, value, key)
    if isinstance(value, dict):  # a function, with its module
        package = str(value.get("module")).partition(".")[0]
        value, foreign = value.get("config"), package not in ("keras", "tf_keras", "tensorflow")
    name = "linear" if value is None else str(value).rpartition(">")[2]
    if found := visit.context.plugins.find(("activation", name)):
        return partial(described_activation, *found)
    version = visit.version
    known = NAMED if version.major > 2 else _KERAS_2 if version.multi_backend else _TF_KERAS
    if name in known and not (foreign and name not in _TF_KERAS) and ">" not in str(value):
        return known[name]
    if name in _UNAMBIGUOUS:
        visit.context.warn(f"The activation {name} is the user's own. nnetgen takes the usual one.")
        return NAMED[name]
    raise LayerError(f"{key} is {name[:60]!r}, which Keras {version.text} does not define")


def _from_layer(visit: Visit, entry: dict[str, Any], key: str) -> Function:
    spec = parse_layer(entry, visit.spec)
    if spec.kind not in _LAYERS or is_foreign(spec):
        raise LayerError(f"{key} is a {spec.kind}, which is no activation layer of Keras")
    inner = Visit(spec, visit.context)
    inner.weights = visit.weights
    inner.config.ignore("dtype")
    function = _LAYERS[spec.kind](inner)
    inner.config.finish()
    return function


def relu(config: Config) -> Function:
    slope = config.number(("alpha", "negative_slope"), 0.0)
    threshold = config.number("threshold", 0.0)
    top = config.number("max_value", math.inf, minimum=0)
    if not threshold and top == math.inf:
        return Activation("leaky_relu", (slope,)) if slope else Activation("relu")
    if not threshold and not slope:
        return Activation("clip", (0.0, top))
    return lambda build, x: general_relu(build, x, slope, threshold, top)


def _prelu(visit: Visit) -> Function:
    shared = visit.config.axes("shared_axes", ())
    alpha = visit.weights.take("alpha")

    def function(build: Builder, x: Node) -> Node:
        axes = {normalized_axis(axis, x.rank) for axis in shared}
        shape = tuple(
            1 if axis in axes else fixed(x.shape[axis], "has weights along")
            for axis in range(1, x.rank)
        )
        if alpha.shape != shape:
            raise LayerError(f"its alpha has shape {alpha.shape}, not the {shape} of shared_axes")
        return prelu(build, x, alpha[np.newaxis])

    return function


def _softmax(visit: Visit) -> Function:
    axes = visit.config.axes(default=-1)
    visit.config.ignore("robust_masking")
    if axes == (-1,):
        return Activation("softmax")
    return lambda build, x: softmax(build, x, axes)


def _with_number(name: str, key: Any, default: float, *rest: float) -> Callable[[Visit], Function]:
    return lambda visit: Activation(name, (visit.config.number(key, default), *rest))


_LAYERS: dict[str, Callable[[Visit], Function]] = {
    "Activation": configured,
    "ELU": _with_number("elu", "alpha", 1.0, 1.0),
    "LeakyReLU": _with_number("leaky_relu", ("alpha", "negative_slope"), 0.3),
    "PReLU": _prelu,
    "ReLU": lambda visit: relu(visit.config),
    "Softmax": _softmax,
    "ThresholdedReLU": _with_number("threshold", "theta", 1.0, 0.0),
}


@visits("Activation", "ELU", "LeakyReLU", "ReLU", "ThresholdedReLU", keeps_mask=True)
@visits("PReLU", weighted=True, keeps_mask=True)
def activation_layer(visit: Visit) -> LayerFunction:
    function = _LAYERS[visit.spec.kind](visit)
    return lambda call: apply(call.build, function, call.x)


@visits("Softmax", keeps_mask=True)
def softmax_layer(visit: Visit) -> LayerFunction:
    function, axes = _softmax(visit), visit.config.axes(default=-1)

    def lower(call: LayerCall) -> Node:
        build, x = call.build, call.x
        mask = next((value.node for value in call.tensors("#1")), call.mask)
        if mask is None or not visit.version.at_least(2, 4):
            return apply(build, function, x)
        # Keras lines a mask up with the last axes, which suits only a mask of the input's rank.
        if mask.rank != x.rank:
            raise LayerError(
                f"its mask of {describe(mask.shape)} lacks axes of its input {describe(x.shape)}"
            )
        return masked_softmax(build, x, [mask], axes, zeroes=visit.version.at_least(3, 10))

    return lower
