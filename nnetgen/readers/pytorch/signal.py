"""What stands in for PyTorch's signal functions, as functions of readers/onnx/own_signal.py."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from nnetgen.nn.audio_features import cosine_window
from nnetgen.readers.onnx.own_functions import DOMAIN
from nnetgen.readers.onnx.own_signal import PADDINGS
from nnetgen.readers.pytorch.complex_tensors import Pair, constant, polar


class _Traced(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any, name: str, shape: list[int], settings: dict[str, int], *operands: Tensor
    ) -> Tensor:
        return torch.ones(shape)

    @staticmethod
    def symbolic(
        graph: Any, name: str, shape: list[int], settings: dict[str, int], *operands: Any
    ) -> Any:
        result = graph.op(
            f"{DOMAIN}::{name}", *operands, **{f"{k}_i": x for k, x in settings.items()}
        )
        return result.setType(operands[0].type().with_sizes([None] * len(shape)))


def _number(size: Any) -> Any:
    """The tracer makes sizes tensors, and warns where one becomes a number again."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return int(size) if isinstance(size, Tensor) else size


def _own(name: str, shape: Sequence[Any], *operands: Tensor, **settings: Any) -> Tensor:
    shape, settings = (
        list(map(_number, shape)),
        {key: int(_number(x)) for key, x in settings.items()},
    )
    if torch.jit.is_tracing():
        return _Traced.apply(name, shape, settings, *operands)
    return torch.onnx.ops.symbolic(
        f"{DOMAIN}::{name}", operands, settings, dtype=torch.float32, shape=shape, version=1
    )


def _frame(
    x: Tensor, axis: int, size: int, hop: int, pad: int = 0, mode: str = "constant"
) -> Tensor:
    axis %= x.ndim
    shape = [
        *x.shape[:axis],
        (x.shape[axis] + 2 * pad - size) // hop + 1,
        size,
        *x.shape[axis + 1 :],
    ]
    padding = PADDINGS.index("edge" if mode == "replicate" else mode)
    return _own(
        "frame", shape, x, axis=axis, size=size, hop=hop, before=pad, after=pad, padding=padding
    )


def _scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


def _transform(name: str, input: Any, n: Any = None, dim: int = -1, norm: str | None = None) -> Any:
    x, is_inverse = input.transpose(dim, -1), name in ("ifft", "irfft")
    size = _number(n or (2 * x.shape[-1] - 2 if name == "irfft" else x.shape[-1]))
    if name == "rfft":
        y: Any = Pair.planar(_own(name, [*x.shape[:-1], 2, size // 2 + 1], x.float(), size=size))
    elif name == "irfft":
        y = _own(name, [*x.shape[:-1], size], Pair.of(x).stacked(), size=size)
    else:
        y = Pair.planar(
            _own(
                "fft", [*x.shape[:-1], 2, size], Pair.of(x).stacked(), size=size, inverse=is_inverse
            )
        )
    exponent = {"forward": 1, "ortho": 0.5}.get(norm or "", 0)
    return _scaled(y, size ** (exponent if is_inverse else -exponent)).transpose(dim, -1)


def _window(window: Tensor | None, size: int, length: int | None) -> Tensor:
    spare = size - _number(length or size)
    return functional.pad(
        torch.ones(size - spare) if window is None else window, (spare // 2, spare - spare // 2)
    )


def _cosine_window(
    name: str, window_length: Any, periodic: bool = True, *weights: float, **keywords: Any
) -> Tensor | None:
    """The exporters write ONNX's HammingWindow, whose weights are others."""
    if weights or {"alpha", "beta"} & set(keywords):
        return None
    return constant(cosine_window(name, _number(window_length), periodic).tolist())


def _stft(
    input: Any,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Any:
    if align_to_window or isinstance(input, Pair):
        raise NotImplementedError(
            "nnetgen supports stft only of a real signal, without align_to_window"
        )
    frames = _frame(input, -1, n_fft, hop_length or n_fft // 4, n_fft // 2 * center, pad_mode)
    frames, norm = frames * _window(window, n_fft, win_length), "ortho" if normalized else None
    z = _transform("fft" if onesided is False else "rfft", frames, n_fft, -1, norm).transpose(
        -1, -2
    )
    return z if return_complex else z.stacked(-1)


def _istft(
    input: Pair,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Any = None,
    return_complex: bool = False,
) -> Tensor:
    if return_complex:
        raise NotImplementedError("nnetgen supports istft only to a real signal")
    frames = _transform(
        "irfft", input.transpose(-1, -2), n_fft, -1, "ortho" if normalized else None
    )
    hop, before = hop_length or n_fft // 4, n_fft // 2 * center
    after = before if length is None else 0
    shape = [*frames.shape[:-2], (frames.shape[-2] - 1) * hop + n_fft - before - after]
    window = _window(window, n_fft, win_length)
    y = _own("weighted_overlap_add", shape, frames, window, hop=hop, before=before, after=after)
    if length is None:
        return y
    # Zeros make up for what the last whole frame falls short by.
    short = length - _number(shape[-1]) if isinstance(length, int) else hop - 1 - before
    return (functional.pad(y, (0, short)) if short > 0 else y)[..., :length]


def _unfold(input: Tensor, *settings: Any, **keywords: Any) -> Tensor:
    """Both the method and the function have this name."""
    if len(settings) == 1 or "kernel_size" in keywords:
        return _patches(input, *settings, **keywords)
    axis, size, hop = (
        *settings,
        *(keywords[x] for x in ("dimension", "size", "step") if x in keywords),
    )
    return _frame(input, axis, size, hop).movedim(axis % input.ndim + 1, -1)


def _pair(value: Any) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else tuple(value)


def _patches(
    input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    (top, left), sizes, gaps, hops = map(_pair, (padding, kernel_size, dilation, stride))
    x = functional.pad(input, (left, left, top, top))
    rows, columns = (
        [slice(k * gap, (k + 1 - size) * gap or None, hop) for k in range(size)]
        for size, gap, hop in zip(sizes, gaps, hops, strict=True)
    )
    taps = torch.stack([x[..., row, column] for row in rows for column in columns], -3)
    return taps.flatten(-4, -3).flatten(-2)


def _fold(
    input: Tensor,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Tensor | None:
    """As it serves for overlap-add, with a kernel that is one row or one column."""
    sizes, hops = _pair(kernel_size), _pair(stride)
    axis = int(sizes[0] == 1)
    if (
        sizes[1 - axis] != 1
        or (_pair(dilation), _pair(padding)) != ((1, 1), (0, 0))
        or _number(output_size[1 - axis]) != 1
    ):
        return None
    frames = input.unflatten(-2, (-1, sizes[axis])).transpose(-1, -2)
    shape = [*frames.shape[:-2], (frames.shape[-2] - 1) * hops[axis] + sizes[axis]]
    return _own("overlap_add", shape, frames, hop=hops[axis]).unsqueeze(-1 - axis)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    weight: Tensor | None,
    bias: Tensor | None,
    bias_k: Any,
    bias_v: Any,
    add_zero_attn: bool,
    dropout_p: float,
    out_weight: Tensor,
    out_bias: Tensor | None,
    **keywords: Any,
) -> Any:
    """For a batch that is time. PyTorch's own folds the heads into it, which no stream can."""
    masks = keywords.get("key_padding_mask"), keywords.get("attn_mask"), bias_k
    if (
        query.ndim < 3
        or _number(query.shape[1]) == 1
        or weight is None
        or add_zero_attn
        or any(x is not None for x in masks)
    ):
        return None
    biases = [None] * 3 if bias is None else bias.chunk(3)
    q, k, v = (
        functional.linear(x.transpose(0, 1), w, b)
        .unflatten(-1, (heads, width // heads))
        .transpose(1, 2)
        for x, w, b in zip((query, key, value), weight.chunk(3), biases, strict=True)
    )
    shares = (q @ k.transpose(-1, -2) / math.sqrt(width // heads)).softmax(-1)
    y = functional.linear((shares @ v).transpose(1, 2).flatten(-2), out_weight, out_bias)
    shown = shares.mean(1) if keywords.get("average_attn_weights", True) else shares
    return y.transpose(0, 1), shown if keywords.get("need_weights", True) else None


SIGNAL: dict[str, Callable[..., Any]] = {
    "fold": _fold,
    **{f"{name}_window": partial(_cosine_window, name) for name in ("hamming", "blackman")},
    "stft": _stft,
    "istft": _istft,
    "complex": Pair,
    "polar": polar,
    "view_as_complex": lambda x: Pair(x.select(-1, 0), x.select(-1, 1)),
    **{f"fft_{name}": partial(_transform, name) for name in ("fft", "ifft", "rfft", "irfft")},
}
# These export as they are at a fixed length.
FOR_STREAMS: dict[str, Callable[..., Any]] = {
    "unfold": _unfold,
    "multi_head_attention_forward": _attention,
}
