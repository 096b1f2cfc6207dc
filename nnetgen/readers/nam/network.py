"""NAM's building blocks, each of which starts as if it had always heard silence.

The player runs a model on zeros after a reset, so a convolution's history starts at what its input
is in silence. nnetgen's starts at zero. So a convolution is given its input less that resting
value, and its bias makes up the difference. That costs nothing at run time.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnetgen import limits
from nnetgen.errors import LayerError
from nnetgen.ir import Activation, Array, Builder, Node, Window
from nnetgen.ir.evaluator import values_of
from nnetgen.nn.activations import prelu
from nnetgen.nn.conv import convolve
from nnetgen.readers.common.json_fields import Fields, numbers


@dataclass(frozen=True, eq=False)
class Signal:
    node: Node  # of (1, steps, channels)
    rest: Array  # the signal's value in silence
    is_centered: bool = False  # whether the node holds the signal less `rest`

    @property
    def channels(self) -> int:
        return len(self.rest)

    def plain(self) -> "Signal":
        return self._shifted(self.rest, False) if self.is_centered else self

    def centered(self) -> "Signal":
        return self if self.is_centered else self._shifted(-self.rest, True)

    def _shifted(self, shift: Array, is_centered: bool) -> "Signal":
        is_input = not self.node.operands
        node = self.node if is_input else Builder(self.node.layer).add(self.node, shift)
        return Signal(node, self.rest, is_centered)


@dataclass(frozen=True, eq=False)
class Kernel:
    weights: Array  # (taps, inputs in a group, outputs)
    bias: Array | None
    groups: int = 1


@dataclass
class Network:
    """Hands out a file's weights in their order, and makes the nodes of one layer at a time."""

    weights: Array
    sample_rate: int
    prefix: str
    read_inner: Callable[[Fields, Signal, str], Signal]
    layers: dict[str, Node] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    build: Builder = field(default_factory=lambda: Builder("input"))
    _taken: int = 0

    def start(self, layer: str, kind: str) -> None:
        self.build = Builder(self.prefix + layer)
        self.kinds[self.build.layer] = kind
        if len(self.kinds) > limits.LAYERS:
            raise LayerError(f"it is past the limit of {limits.LAYERS:,} layers")

    def end(self, y: Signal) -> Signal:
        self.layers[self.build.layer] = y.node
        return y

    def finish(self) -> None:
        if self._taken < len(self.weights):
            raise LayerError(
                f"it has {len(self.weights):,} weights, and its config needs only {self._taken:,}"
            )

    def take(self, *shape: int) -> Array:
        start, self._taken = self._taken, self._taken + math.prod(shape)
        if self._taken > len(self.weights):
            raise LayerError(f"its config needs more than its {len(self.weights):,} weights")
        return self.weights[start : self._taken].reshape(shape)

    def kernel(
        self, inputs: int, outputs: int, taps: int = 1, bias: bool = True, groups: int = 1
    ) -> Kernel:
        if inputs % groups or outputs % groups:
            raise LayerError(f"{groups} groups do not divide {inputs} and {outputs} channels")
        weights = self.take(outputs, inputs // groups, taps).T
        return Kernel(weights, self.take(outputs) if bias else None, groups)

    def convolve(
        self, x: Signal, kernel: Kernel, dilation: int = 1, centered: bool = False
    ) -> Signal:
        """A causal convolution. Ask for a `centered` result where another will follow."""
        (taps, inputs, outputs), groups = kernel.weights.shape, kernel.groups
        if inputs * groups != x.channels:
            raise LayerError(f"a layer for {inputs * groups} channels is given {x.channels}")
        x = x.centered() if taps > 1 else x
        sums = kernel.weights.sum(0, float).reshape(inputs, groups, -1)
        response = np.einsum("gi,igo->go", x.rest.reshape(groups, -1), sums).ravel()
        rest = response + (0 if kernel.bias is None else kernel.bias)
        bias: Array | None = rest * (not centered) - response * (not x.is_centered)
        if centered == x.is_centered and (centered or kernel.bias is None):
            bias = None
        elif not x.node.operands and kernel.bias is None:
            bias = None  # The model's input rests at zero.
        window = Window(taps, 1, dilation, (taps - 1) * dilation)
        y = convolve(self.build, x.node, kernel.weights, bias, [window], groups)
        return Signal(y, rest.reshape(outputs), centered)

    def add(self, x: Signal, y: Signal) -> Signal:
        if x.channels != y.channels:
            raise LayerError(f"it adds {x.channels} channels to {y.channels}")
        if x.is_centered != y.is_centered:
            x, y = x.plain(), y.plain()
        return Signal(self.build.add(x.node, y.node), x.rest + y.rest, x.is_centered)

    def apply(self, function: Callable[..., Node], *signals: Signal) -> Signal:
        """A function that treats each step by itself."""
        resting = [self.build.real(x.rest.reshape(1, 1, -1)) for x in signals]
        (rest,) = values_of([function(*resting)], {})
        return Signal(function(*(x.plain().node for x in signals)), rest.ravel().astype(float))

    def activate(self, x: Node, config: Any) -> Node:
        own = (
            Fields({"type": config}) if isinstance(config, str) else Fields.of(config, "activation")
        )
        build, kind = self.build, own.choice("type", [*_FUNCTIONS, *_COMPOSED])
        if kind in _FUNCTIONS:
            return build.activate(x, _FUNCTIONS[kind])
        return _COMPOSED[kind](build, x, own)


def _leaky_relu(build: Builder, x: Node, own: Fields) -> Node:
    return build.activate(x, Activation("leaky_relu", (own.number("negative_slope", 0.01),)))


def _prelu(build: Builder, x: Node, own: Fields) -> Node:
    slopes = numbers(own.get("negative_slope", own.get("negative_slopes", 0.01)), "slopes")
    if slopes.size not in (1, x.shape[-1]):
        raise LayerError(f"its PReLU has {slopes.size} slopes for {x.shape[-1]} channels")
    return prelu(build, x, slopes.ravel())


def _leaky_hard_tanh(build: Builder, x: Node, own: Fields) -> Node:
    low, high = own.number("min_val", -1.0), own.number("max_val", 1.0)
    below = build.binary("minimum", build.subtract(x, low), 0.0)
    above = build.binary("maximum", build.subtract(x, high), 0.0)
    leaks = build.add(
        build.multiply(below, own.number("min_slope", 0.01)),
        build.multiply(above, own.number("max_slope", 0.01)),
    )
    return build.add(build.activate(x, Activation("clip", (low, high))), leaks)


def _fast_tanh(build: Builder, x: Node, own: Fields) -> Node:
    """The player's rational function. A model that names it was trained with it."""
    size, square = build.activate(x, "abs"), build.activate(x, "square")

    def line(t: Node, slope: float, offset: float) -> Node:
        return build.activate(t, Activation("affine", (slope, offset)))

    cubic = build.multiply(line(size, 0.821226666969744, 0.893229853513558), square)
    above = build.multiply(x, build.add(line(size, 2.45550750702956, 2.45550750702956), cubic))
    grown = build.multiply(size, line(size, 0.814642734961073, 1.0))
    below = build.multiply(build.add(square, 2.44506634652299), grown)
    return build.divide(above, build.add(below, 2.44506634652299))


_FUNCTIONS = {
    "Tanh": Activation("tanh"),
    "Hardtanh": Activation("clip", (-1.0, 1.0)),
    "ReLU": Activation("relu"),
    "Sigmoid": Activation("sigmoid"),
    "SiLU": Activation("silu"),
    "Hardswish": Activation("hard_silu"),
    "Softsign": Activation("softsign"),
}
_COMPOSED = {
    "LeakyReLU": _leaky_relu,
    "PReLU": _prelu,
    "LeakyHardtanh": _leaky_hard_tanh,
    "LeakyHardTanh": _leaky_hard_tanh,
    "Fasttanh": _fast_tanh,
}
