"""NAM's WaveNet: arrays of dilated residual layers, whose skips add up to the output."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from nnetgen.errors import LayerError
from nnetgen.ir import Node
from nnetgen.readers.common.json_fields import Fields, size
from nnetgen.readers.nam.network import Kernel, Network, Signal


@dataclass(frozen=True)
class _Layer:
    taps: int
    dilation: int
    activation: Any
    gating: str
    gate: Any


def wavenet(network: Network, config: Fields, x: Signal) -> Signal:
    condition, skips = x, None
    if config.has("condition_dsp"):
        prefix = f"{network.prefix}condition_"
        condition = network.read_inner(config.child("condition_dsp"), x, prefix)
    for number, item in enumerate(config.items("layers")):
        array = Fields.of(item, "layer array")
        if (array.size("input_size"), array.size("condition_size")) != (
            x.channels,
            condition.channels,
        ):
            raise LayerError(f"its layer array {number} does not fit what comes before it")
        network.start(f"rechannel_{number}", "Conv1x1")
        kernel = network.kernel(x.channels, array.size("channels"), bias=False)
        x = network.end(network.convolve(x, kernel, centered=True))
        for index, layer in enumerate(_layers_of(array)):
            network.start(f"layer_{number}_{index}", "WaveNet layer")
            x, skip = _residual(network, array, layer, x, condition)
            skips = network.end(network.add(skips, skip) if skips else skip)
        assert skips
        network.start(f"head_{number}", "Conv1D")
        skips = network.end(_array_head(network, array, skips))
    assert skips
    return _head(network, config, skips)


def _layers_of(array: Fields) -> list[_Layer]:
    dilations = array.sizes("dilations")

    def each(key: str, default: Any = None) -> list[Any]:
        values = value if isinstance(value := array.get(key, default), list) else [value]
        if isinstance(value, list) and len(values) != len(dilations):
            raise LayerError(f"it has {len(values)} items in {key}, for {len(dilations)} layers")
        return values if isinstance(value, list) else values * len(dilations)

    taps = each("kernel_sizes" if array.has("kernel_sizes") else "kernel_size")
    modes = [
        Fields({"gating_mode": mode}).choice("gating_mode", ("none", "gated", "blended"))
        for mode in each("gating_mode", "gated" if array.flag("gated", False) else "none")
    ]
    taps, gates = [size(n, "kernel size") for n in taps], each("secondary_activation", "Sigmoid")
    return list(map(_Layer, taps, dilations, each("activation"), modes, gates))


def _residual(
    network: Network, array: Fields, layer: _Layer, x: Signal, condition: Signal
) -> tuple[Signal, Signal]:
    """The next layer's input, and the skip. The weights are taken in the file's order."""
    channels, conditions = x.channels, condition.channels
    inner = array.size("bottleneck", channels)
    wide = inner * (1 if layer.gating == "none" else 2)
    conv = network.kernel(channels, wide, layer.taps, groups=array.size("groups_input", 1))
    mixin = network.kernel(conditions, wide, bias=False, groups=array.size("groups_input_mixin", 1))
    onward = _optional_kernel(network, array.child("layer1x1", True), True, inner, channels)
    own = array.child("head1x1", True)
    outward = _optional_kernel(network, own, False, inner, own.size("out_channels", channels))
    widths = {
        "conv_pre": channels,
        "conv_post": wide,
        "input_mixin_pre": conditions,
        "input_mixin_post": wide,
        "activation_pre": wide,
        "activation_post": inner,
        "layer1x1_post": channels * bool(onward),
        "head1x1_post": outward.weights.shape[-1] if outward else 0,
    }
    films = {place: _film(network, array, place, conditions, n) for place, n in widths.items()}

    def modulated(place: str, y: Signal) -> Signal:
        if not (film := films[place]):
            return y
        return network.apply(partial(_modulate, network), y, network.convolve(condition, film))

    z = modulated("conv_post", network.convolve(modulated("conv_pre", x), conv, layer.dilation))
    mixed = network.convolve(modulated("input_mixin_pre", condition), mixin)
    z = modulated("activation_pre", network.add(z, modulated("input_mixin_post", mixed)))
    z = modulated("activation_post", network.apply(partial(_activated, network, layer), z))
    if onward:
        y = network.convolve(z, onward, centered=True)
        # The player applies this one only to a blended layer.
        x = network.add(x, modulated("layer1x1_post", y) if layer.gating == "blended" else y)
    return x, modulated("head1x1_post", network.convolve(z, outward)) if outward else z


def _optional_kernel(
    network: Network, own: Fields, by_default: bool, inputs: int, outputs: int
) -> Kernel | None:
    is_active = own.flag("active", by_default)
    return network.kernel(inputs, outputs, groups=own.size("groups", 1)) if is_active else None


def _film(network: Network, array: Fields, place: str, inputs: int, width: int) -> Kernel | None:
    """Feature-wise linear modulation: the condition gives a scale, and perhaps a shift."""
    if array.get(f"{place}_film", False) is False:
        return None
    own = array.child(f"{place}_film")
    if own.flag("active", True) and not width:
        raise LayerError(f"its {place}_film follows a layer that is not active")
    return _optional_kernel(network, own, True, inputs, width * (1 + own.flag("shift", True)))


def _halves(network: Network, x: Node) -> tuple[Node, Node]:
    half = (x.shape[-1] or 0) // 2
    return network.build.slice(x, -1, slice(half)), network.build.slice(x, -1, slice(half, None))


def _modulate(network: Network, x: Node, film: Node) -> Node:
    if film.shape[-1] == x.shape[-1]:
        return network.build.multiply(x, film)
    scale, shift = _halves(network, film)
    return network.build.add(network.build.multiply(x, scale), shift)


def _activated(network: Network, layer: _Layer, z: Node) -> Node:
    if layer.gating == "none":
        return network.activate(z, layer.activation)
    build, (z, gate) = network.build, _halves(network, z)
    y, gate = network.activate(z, layer.activation), network.activate(gate, layer.gate)
    if layer.gating == "gated":
        return build.multiply(y, gate)
    return build.add(z, build.multiply(gate, build.subtract(y, z)))


def _array_head(network: Network, array: Fields, skips: Signal) -> Signal:
    if not array.has("head"):
        kernel = network.kernel(skips.channels, array.size("head_size"), 1, array.flag("head_bias"))
        return network.convolve(skips, kernel)
    head = array.child("head")
    sizes = skips.channels, head.size("out_channels"), head.size("kernel_size")
    kernel = network.kernel(*sizes, head.flag("bias"))
    return network.convolve(skips, kernel, head.size("head_dilation", 1))


def _head(network: Network, config: Fields, x: Signal) -> Signal:
    """The scale comes before this head, and its weight after the head's."""
    head, kernels, channels = config.child("head", True), [], x.channels
    taps = head.sizes("kernel_sizes") if config.has("head") else []
    for number, count in enumerate(taps, 1):
        outputs = head.size("out_channels" if number == len(taps) else "channels")
        kernels.append(network.kernel(channels, outputs, count))
        channels = outputs
    scale = network.take(1)
    x = network.end(network.apply(lambda y: network.build.multiply(y, scale), x))
    for number, kernel in enumerate(kernels):
        network.start(f"post_{number}", "Conv1D")
        x = network.apply(lambda y: network.activate(y, head.get("activation")), x)
        x = network.end(network.convolve(x, kernel))
    return x
