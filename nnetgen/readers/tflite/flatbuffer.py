"""The tensors and operators of a TFLite file, as plain data."""

import math
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from nnetgen import limits
from nnetgen.errors import LayerError, NnetgenError, unknown_name
from nnetgen.ir import Array, DType, Quant
from nnetgen.readers.common import files, ports
from nnetgen.readers.tflite import c_array


def enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if isinstance(value, int)}


_TYPES, _OPERATORS, _OPTIONS = map(
    enum_names, (tflite.TensorType, tflite.BuiltinOperator, tflite.BuiltinOptions)
)
_NUMERIC = "float16 float32 float64 bool int8 uint8 int16 uint16 int32 uint32 int64 uint64".split()


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    type_name: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]  # the shape, with -1 for a free axis
    content: Array | None  # the bytes of a constant
    scales: Array
    zero_points: Array
    quantized_axis: int
    is_variable: bool
    is_sparse: bool

    @property
    def is_quantized(self) -> bool:
        """The first converter gave float tensors a scale too, and indices may have one of 0. So
        may a constant of zeros."""
        is_constant_zero = self.content is not None and self.scales.size and not self.content.any()
        is_narrow = self.type_name in ("int8", "int16")
        return "int" in self.type_name and bool(
            self.scales.any() or (is_constant_zero and is_narrow)
        )

    @property
    def is_complex(self) -> bool:
        return self.type_name.startswith("complex")

    @property
    def is_unsigned(self) -> bool:
        """nnetgen holds such a tensor as int8, with a zero point that is 128 lower."""
        return self.is_quantized and self.type_name == "uint8"

    @property
    def dtype(self) -> DType:
        if self.is_unsigned or self.type_name == "int4":
            return DType.I8
        if self.type_name not in _NUMERIC:
            raise LayerError(f"its type is {self.type_name}, which nnetgen does not support")
        return DType.of(np.dtype(self.type_name))

    @property
    def quant(self) -> Quant | None:
        if not self.is_quantized:
            return None
        zero_point = int(self.zero_points[0]) - 128 * self.is_unsigned
        if self.scales.size > 1 or not 0 <= self.scales[0] < math.inf:
            raise LayerError(f"{self.name} needs one scale, which is finite and not negative")
        if not self.dtype.holds(zero_point) or (zero_point and self.type_name == "int64"):
            raise LayerError(f"the zero point of {self.name} is out of range")
        return Quant.of(self.scales[0], zero_point)

    @property
    def values(self) -> Array:
        """Those of a constant, in `dtype`."""
        assert self.content is not None
        if self.is_complex:
            return self.content.view(np.dtype(self.type_name).newbyteorder("<")).reshape(self.shape)
        dtype, size = self.dtype, math.prod(self.shape)
        if self.is_sparse:
            raise LayerError(f"{self.name} is stored sparse. Convert it without that optimisation")
        if self.type_name == "int4":
            nibbles = np.stack([self.content << 4, self.content], -1).view(np.int8) >> 4
            stored = nibbles.ravel()[:size]
        else:
            element = np.dtype(self.type_name).newbyteorder("<")
            stored = self.content[: len(self.content) // element.itemsize * element.itemsize].view(
                element
            )
        if stored.size != size:
            raise LayerError(
                f"the file is damaged: {self.name} does not have the size of its shape"
            )
        with np.errstate(over="ignore"):
            return (
                (stored ^ 128 if self.is_unsigned else stored)
                .astype(dtype.numpy)
                .reshape(self.shape)
            )

    def per_channel(self, values: Array) -> Array:
        """One value, or one for each channel, in a shape that fits the tensor's."""
        shape = [-1 if axis == self.quantized_axis else 1 for axis in range(len(self.shape))]
        return values.reshape(shape if values.size > 1 and len(shape) > 1 else -1)

    def centered(self, values: Array) -> Array:
        return values.astype(np.int64) - self.per_channel(self.zero_points - 128 * self.is_unsigned)


@dataclass(frozen=True, eq=False)
class Operator:
    kind: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    options: Any  # a table of the schema, or None


@dataclass(frozen=True, eq=False)
class Subgraph:
    tensors: tuple[Tensor, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]

    @property
    def computes_in_integers(self) -> bool:
        return any(x.is_quantized and x.content is None for x in self.tensors)

    @cached_property
    def layer_names(self) -> dict[Tensor, str]:
        """The converter joins the names of all that it fused. The first will do if it is unique."""
        firsts = {x: x.name.partition(";")[0] for x in self.tensors if x.content is None}
        uses = Counter(firsts.values())
        return {x: first if first and uses[first] == 1 else x.name for x, first in firsts.items()}

    def named(self, option: str, name: str) -> Tensor:
        known = {short: tensor for tensor, short in self.layer_names.items()}
        known |= {tensor.name: tensor for tensor in self.layer_names if tensor.name == name}
        for candidate in (name, f"{name}:0", name.removesuffix(":0")):
            if candidate in known:
                return known[candidate]
        raise unknown_name(option, name, known, "tensor")


def content_of(path: Path, key: str | None) -> bytes:
    """The flatbuffer, from a file that is one, or from C source."""
    content = files.read_bytes(path)
    if content[4:8] != c_array.IDENTIFIER:
        return c_array.model_in(path, content, key)
    if key is not None:
        raise NnetgenError(f"--key picks an array in C source, and {path} is the model itself.")
    return content


@contextmanager
def blaming_damage(path: Path) -> Iterator[None]:
    """The schema's classes follow whatever offsets they find."""
    try:
        yield
    except (struct.error, IndexError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise NnetgenError(f"{path} is damaged or cut short: {error}") from None


def parse(path: Path, content: bytes) -> list[Subgraph]:
    with blaming_damage(path):
        model = tflite.Model.GetRootAs(content, 0)
        kinds = [_kind(code) for code in _listed(model, "OperatorCodes")]
        buffers = [_bytes_of(buffer, content) for buffer in _listed(model, "Buffers")]
        graphs = [_subgraph(graph, kinds, buffers) for graph in _listed(model, "Subgraphs")]
        if not graphs or not graphs[0].outputs:
            raise ValueError("it has no outputs")
        return graphs


def _listed(table: Any, field: str) -> list[Any]:
    if (count := getattr(table, f"{field}Length")()) > 10 * limits.LAYERS:
        raise ValueError(f"its {field} are past the limit of {10 * limits.LAYERS:,}")
    return list(map(getattr(table, field), range(count)))


def _vector(table: Any, field: str, dtype: type) -> Array:
    is_empty = not table or not getattr(table, f"{field}Length")()
    return np.asarray([] if is_empty else getattr(table, f"{field}AsNumpy")(), dtype)


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _kind(code: Any) -> str:
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    kind = _OPERATORS.get(number, f"operator {number}")
    return f"custom {_text(code.CustomCode())}" if kind == "CUSTOM" else kind


def _bytes_of(buffer: Any, content: bytes) -> Array | None:
    """A large model keeps its weights after the flatbuffer."""
    if buffer.Offset() > 1:
        return np.frombuffer(content, np.uint8, buffer.Size(), buffer.Offset())
    return _vector(buffer, "Data", np.uint8) if buffer.DataLength() else None


def _subgraph(graph: Any, kinds: list[str], buffers: list[Array | None]) -> Subgraph:
    tables = _listed(graph, "Tensors")
    inputs, outputs = _listed(graph, "Inputs"), _listed(graph, "Outputs")
    # Some tools strip the names, to save flash.
    roles = dict.fromkeys(inputs, "input") | dict.fromkeys(outputs, "output")
    names = [_text(table.Name()) or roles.get(n, f"tensor_{n}") for n, table in enumerate(tables)]
    tensors = dict(
        enumerate(
            _tensor(*pair, buffers) for pair in zip(tables, ports.unique_names(names), strict=True)
        )
    )
    operators = tuple(
        Operator(
            kinds[table.OpcodeIndex()],
            tuple(None if n == -1 else tensors[n] for n in _listed(table, "Inputs")),
            tuple(tensors[n] for n in _listed(table, "Outputs")),
            _options(table),
        )
        for table in _listed(graph, "Operators")
    )
    given, results = (tuple(tensors[n] for n in numbers) for numbers in (inputs, outputs))
    return Subgraph(tuple(tensors.values()), given, results, operators)


def _tensor(table: Any, name: str, buffers: list[Array | None]) -> Tensor:
    shape, quantization = tuple(_vector(table, "Shape", int).tolist()), table.Quantization()
    scales, zero_points = (
        _vector(quantization, "Scale", np.float32),
        _vector(quantization, "ZeroPoint", np.int64),
    )
    content = buffers[table.Buffer()] if table.Buffer() else None
    return Tensor(
        name,
        _TYPES.get(table.Type(), "unknown").lower(),
        shape,
        tuple(_vector(table, "ShapeSignature", int).tolist()) or shape,
        np.zeros(0, np.uint8) if content is None and 0 in shape else content,
        scales,
        zero_points if zero_points.size else np.zeros(1, np.int64),
        quantization.QuantizedDimension() if quantization else 0,
        table.IsVariable(),
        table.Sparsity() is not None,
    )


def _options(operator: Any) -> Any:
    if not (table := operator.BuiltinOptions()) or not operator.BuiltinOptionsType():
        return None
    options = getattr(tflite, _OPTIONS.get(operator.BuiltinOptionsType(), "AbsOptions"))()
    options.Init(table.Bytes, table.Pos)
    return options
