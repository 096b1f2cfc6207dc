"""One visitor for each of Torch7's modules, as it computes in evaluation mode."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Activation, Node, Window
from nnetgen.ir.shapes import describe, fixed, step_size
from nnetgen.nn import activations, norm
from nnetgen.nn.conv import convolve, convolve_channels_first, convolve_transposed_channels_first
from nnetgen.nn.indexing import one_hot, pad_with_own_values
from nnetgen.nn.pool import pool, pool_channels_first
from nnetgen.nn.windows import with_output_padding
from nnetgen.readers.torch7.fields import Module

ModuleVisitor = Callable[[Module, Node], Node]
VISITORS: dict[str, ModuleVisitor] = {}
# Their output shares the input's storage.
VIEWS = frozenset({"View", "Reshape", "Contiguous", "Squeeze", "Unsqueeze", "Narrow", "Select"})


def visits(names: str) -> Callable[[ModuleVisitor], ModuleVisitor]:
    def register(visitor: ModuleVisitor) -> ModuleVisitor:
        VISITORS.update(dict.fromkeys(names.split(), visitor))
        return visitor

    return register


def _images(x: Node) -> Node:
    if x.rank != 4:
        raise LayerError(f"it takes (1, planes, height, width), not {describe(x.shape)}")
    return x


@visits("Linear")
def linear(m: Module, x: Node) -> Node:
    if x.rank > 2 or (weight := m.tensor("weight")).ndim != 2:
        raise LayerError(f"its weight does not fit an input of {describe(x.shape)}")
    return m.build.linear(x, weight.T, m.bias)


@visits("SpatialConvolution SpatialConvolutionMM SpatialDilatedConvolution SpatialShareConvolution")
def convolution(m: Module, x: Node) -> Node:
    sizes = [window.size for window in m.windows]
    kernel = m.tensor("weight").reshape(m.integer("nOutputPlane"), -1, *sizes)
    groups = m.integer("groups", 1)
    return convolve_channels_first(m.build, _images(x), kernel, m.bias, m.windows, groups)


@visits("SpatialFullConvolution")
def full_convolution(m: Module, x: Node) -> Node:
    windows = [
        with_output_padding(window, m.integer(key, 0))
        for window, key in zip(m.windows, ("adjH", "adjW"), strict=True)
    ]
    kernel = m.tensor("weight").reshape(m.integer("nInputPlane"), -1, *(w.size for w in windows))
    groups = m.integer("groups", 1)
    return convolve_transposed_channels_first(m.build, _images(x), kernel, m.bias, windows, groups)


@visits("TemporalConvolution")
def temporal_convolution(m: Module, x: Node) -> Node:
    pad = m.integer("padH", 0)  # cudnn's
    size, stride = (m.integer(f"{k}W") if m.package == "nn" else m.integer(f"{k}H") for k in "kd")
    kernel = m.tensor("weight").reshape(m.integer("outputFrameSize"), size, -1).transpose(1, 2, 0)
    return convolve(m.build, x, kernel, m.bias, [Window(size, stride, 1, pad, pad)])


@visits("TemporalMaxPooling")
def temporal_pooling(m: Module, x: Node) -> Node:
    return pool(m.build, x, "max", [Window(m.integer("kW"), m.integer("dW"))])


@visits("SpatialMaxPooling SpatialDilatedMaxPooling SpatialAveragePooling")
def pooling(m: Module, x: Node) -> Node:
    x, windows, ceil = _images(x), m.windows, m.flag("ceil_mode")
    is_max = m.kind != "SpatialAveragePooling"
    counted = not is_max and m.flag("count_include_pad", "EXCLUDE" not in str(m.fields.get("mode")))
    y = pool_channels_first(m.build, x, "max" if is_max else "mean", windows, ceil, counted)
    # Only with padding does Torch leave out a last window that starts beyond the input.
    if ceil and not any(window.before for window in windows) and not m.released_form:
        for axis, window in enumerate(windows, 2):
            if window.stride > window.span:
                length = fixed(x.shape[axis], "pools past the end of")
                beyond = -((window.span - length) // window.stride) + 1 - (y.shape[axis] or 0)
                if beyond and not is_max:
                    raise LayerError("its last window lies beyond its input, and has no average")
                y = m.build.pad(y, axis, 0, beyond, -math.inf)
    # Before it had the field, nn's own module gave the sum.
    if is_max or m.flag("divide", m.package != "nn" or m.released_form):
        return y
    return m.build.multiply(y, math.prod(window.size for window in windows))


@visits("BatchNormalization SpatialBatchNormalization")
def batch_normalization(m: Module, x: Node) -> Node:
    if m.has("running_var"):
        variance, epsilon = m.tensor("running_var"), m.number("eps")
    else:
        with np.errstate(divide="ignore"):
            variance, epsilon = m.tensor("running_std") ** -2.0, 0.0  # which holds the inverse
    gamma, beta = (m.tensor(key) if m.has(key) else None for key in ("weight", "bias"))
    return norm.batch_norm(
        m.build, x, [1], (m.tensor("running_mean"), variance), epsilon, gamma, beta
    )


# nnetgen's function for each module, and its parameters: fields by name, or numbers.
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    **{name: (name.lower(),) for name in "Abs Exp Log ReLU Sigmoid SoftSign Square Tanh".split()},
    "Clamp": ("clip", "min_val", "max_val"),
    "ClippedReLU": ("clip", 0.0, "ceiling"),
    "Contiguous": ("identity",),
    "Copy": ("identity",),
    "ELU": ("elu", "alpha", 1.0),
    "InplaceClip01": ("clip", 0.0, 1.0),
    "LeakyReLU": ("leaky_relu", "negval"),
    "LogSigmoid": ("log_sigmoid",),
    "ReLU6": ("clip", 0.0, 6.0),
    "Threshold": ("threshold", "threshold", "val"),
}


@visits(" ".join(_ACTIVATIONS))
def activation(m: Module, x: Node) -> Node:
    name, *parameters = _ACTIVATIONS[m.kind]
    values = tuple(m.number(p) if isinstance(p, str) else p for p in parameters)
    return m.build.activate(x, Activation(name, values))


@visits("HardTanh")
def hard_tanh(m: Module, x: Node) -> Node:
    return m.build.activate(
        x, Activation("clip", (m.number("min_val", -1), m.number("max_val", 1)))
    )


@visits("SoftPlus")
def softplus(m: Module, x: Node) -> Node:
    return activations.softplus(m.build, x, m.number("beta", 1))


@visits("PReLU")
def prelu(m: Module, x: Node) -> Node:
    if (slopes := m.tensor("weight")).size == 1:
        return activations.prelu_of_one_slope(m.build, x, slopes, m.released_form)
    return activations.prelu(m.build, x, slopes.reshape(-1, *[1] * (x.rank - 2)))


@visits("SoftMax LogSoftMax SpatialSoftMax SpatialLogSoftMax")
def softmax(m: Module, x: Node) -> Node:
    name = "log_softmax" if "Log" in m.kind else "softmax"
    if "INSTANCE" in str(m.fields.get("mode")) and x.rank > 2:
        return activations.softmax(m.build, x, range(1 - x.rank % 2, x.rank), name)
    return m.build.activate(x, name, 1 - x.rank % 2)


@visits("Dropout SpatialDropout")
def dropout(m: Module, x: Node) -> Node:
    if m.flag("stochastic_inference") and m.number("p"):
        raise LayerError("it drops values at random in evaluation mode too")
    return x if m.flag("v2") else m.build.multiply(x, 1 - m.number("p"))


@visits("MulConstant AddConstant Mul CMul Add CAdd")
def scaling(m: Module, x: Node) -> Node:
    function = m.build.multiply if "Mul" in m.kind else m.build.add
    if "Constant" in m.kind and not m.has("constant_scalar"):
        return function(x, m.number("constant_scalar"))
    key = "constant_scalar" if "Constant" in m.kind else "weight" if "Mul" in m.kind else "bias"
    values = m.tensor(key)
    if (
        m.kind in ("CMul", "CAdd", "Add")
        and values.size == step_size(x.shape[1:])
        and None not in x.shape[1:]
    ):
        values = values.reshape([length or 1 for length in x.shape[1:]])
    if (y := function(x, values)).shape != x.shape:
        raise LayerError(f"its {key} does not fit an input of {describe(x.shape)}")
    return y


@visits("View Reshape")
def reshape(m: Module, x: Node) -> Node:
    sizes = [int(size) for size in m.tensor("size").flat]
    batch: tuple[int | None, ...] = () if -1 in sizes else (-1,)
    is_whole = not x.timed and step_size(x.shape) == math.prod(sizes) and not m.keeps_batch
    if "numInputDims" in m.fields:
        batch = x.shape[: max(x.rank - m.integer("numInputDims"), 0)]
        if not m.released_form and not x.timed and step_size(x.shape) > math.prod(sizes) > 0:
            batch = (-1,)
        elif not m.released_form and not x.timed and batch:
            batch = (step_size(batch),)
    elif m.kind == "Reshape":
        mode = m.fields.get("batchMode")
        is_bare = mode is False or (mode is None and is_whole and x.shape[0] != 1)
        batch = () if is_bare else x.shape[:1]
    elif is_whole:
        batch = ()
    return m.build.reshape(x, (*batch, *sizes))


@visits("Transpose")
def transpose(m: Module, x: Node) -> Node:
    order, batch = list(range(x.rank)), x.rank > m.integer("numInputDims", x.rank)
    for pair in m.sequence("permutations"):
        own = replace(m, fields=pair if isinstance(pair, dict) else {})
        a, b = (int(own.number(key)) for key in (1, 2))
        a, b = (n if n < 0 else n - 1 + batch for n in (a, b))
        order[a], order[b] = order[b], order[a]
    return m.build.transpose(x, order)


@visits("Squeeze Unsqueeze")
def squeeze(m: Module, x: Node) -> Node:
    if m.kind == "Unsqueeze":
        return m.build.expand_dims(x, m.axis("pos", x, "numInputDims"))
    if "dim" in m.fields:
        return m.build.squeeze(x, [m.axis("dim", x, "numInputDims")])
    return m.build.squeeze(x, [axis for axis in range(1, x.rank) if x.shape[axis] == 1])


@visits("Narrow")
def narrow(m: Module, x: Node) -> Node:
    first, length = m.integer("index"), m.integer("length")
    if first < 1:
        raise LayerError("nnetgen does not support its negative offset")
    stop = first - 1 + length if length > 0 else length + 1 or None
    return m.build.slice(x, m.axis("dimension", x, ""), slice(first - 1, stop))


@visits("SpatialZeroPadding SpatialReflectionPadding SpatialReplicationPadding")
def padding(m: Module, x: Node) -> Node:
    for axis, sides in ((-2, "tb"), (-1, "lr")):
        before, after = (m.integer(f"pad_{side}") for side in sides)
        if m.kind == "SpatialZeroPadding":
            x = m.build.pad(x, axis, before, after)
        elif m.kind == "SpatialReflectionPadding":
            x = pad_with_own_values(m.build, x, axis, before, after, "reflect")
        else:
            x = pad_with_own_values(m.build, x, axis, before, after, "edge")
    return x


@visits("Padding")
def padding_along_one_axis(m: Module, x: Node) -> Node:
    """A residual network's shortcut gets its further planes so."""
    if m.integer("index", 1) != 1:
        raise LayerError("nnetgen does not support its index")
    count, axis = m.integer("pad"), m.axis("dim", x, "nInputDim")
    return m.build.pad(x, axis, max(-count, 0), max(count, 0), m.number("value", 0))


@visits("SpatialUpSamplingNearest")
def upsampling(m: Module, x: Node) -> Node:
    factor = m.integer("scale_factor")
    return m.build.repeat(m.build.repeat(x, -1, factor), -2, factor)


@visits("Select")
def select(m: Module, x: Node) -> Node:
    index = m.integer("index")
    return m.build.index(m.build.move_axis(x, m.axis("dimension", x, ""), 0), [index - (index > 0)])


@visits("LookupTable OneHot")
def lookup(m: Module, x: Node) -> Node:
    """Lua counts from 1, so the table gets a spare first row."""
    if "maxNorm" in m.fields:
        raise LayerError("nnetgen does not support its maxNorm")
    if m.kind == "OneHot":
        return m.build.real(one_hot(m.build, m.build.subtract(x, 1), m.integer("outputSize")))
    table = m.tensor("weight")
    return m.build.lookup(x, np.concatenate([table[:1], table]))
