"""Data for a model's ports: read from the user's files, or made up."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nnetgen import audio
from nnetgen.errors import NnetgenError
from nnetgen.ir import Array, DType, Graph
from nnetgen.ir.indices import index_limits
from nnetgen.ir.shapes import describe
from nnetgen.plan.program import EntryPlan, PortPlan

# Made-up held inputs keep each value for this many steps.
HELD_FOR = 10


@dataclass(frozen=True)
class Examples:
    """For each input, an array of (examples, *the port's shape), with the time axis filled in."""

    inputs: list[Array]
    count: int
    steps: int  # 1 where nothing streams
    # With fixed shapes, so many in a row are the calls of one example, and carry its state along.
    calls: int = 1

    def example(self, index: int) -> list[Array]:
        return [values[index] for values in self.inputs]


def read_arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            start = file.read(6)
        if start.startswith(audio.STARTS):
            return {"input_0": audio.read(path)}
        if not start.startswith((b"PK", b"\x93NUMPY")):
            raise ValueError("it is neither that nor a WAV file. Write one with numpy.savez.")
        loaded = np.load(path)
        arrays = {"input_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except NnetgenError:
        raise
    except Exception as error:  # A damaged archive raises many kinds.
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise NnetgenError(f"cannot read {path} as a NumPy .npz file: {cause}") from None
    return {key: values for key, values in arrays.items() if isinstance(values, np.ndarray)}


def as_npz(arrays: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def keys_of(arrays: Mapping[str, Array], ports: Sequence[PortPlan], kind: str) -> list[str]:
    """The ports' names, or "input_0" and so on. There are none unless every port has one."""
    # Keras names its first input "input_1", so one way must serve for all the ports.
    ways = [f"{kind}_{index}" for index in range(len(ports))], [port.name for port in ports]
    return next((keys for keys in ways if all(key in arrays for key in keys)), [])


def pick(arrays: Mapping[str, Array], ports: Sequence[PortPlan], kind: str) -> list[Array]:
    """Each port's array."""
    if len(keys := keys_of(arrays, ports, kind)) == len(ports):
        return [np.asanyarray(arrays[key]) for key in keys]
    wanted = ", ".join(f"{kind}_{index} (or {port.name})" for index, port in enumerate(ports))
    raise NnetgenError(
        f"the data needs the arrays {wanted}, but has: {', '.join(arrays) or 'none'}."
    )


def pick_outputs(
    arrays: Mapping[str, Array], entry: EntryPlan, data: Examples, may_hold_more: bool
) -> list[Array]:
    """A reference's outputs, checked against the ports and against its inputs."""
    outputs = pick(arrays, entry.outputs, "output")
    ports = (*entry.inputs, *entry.outputs)
    known = {*(f"output_{index}" for index in range(len(outputs))), *(x.name for x in ports)}
    extra = [key for key in arrays if re.fullmatch(r"output_\d+", key) and key not in known]
    if extra and not may_hold_more:
        raise NnetgenError(
            f"the reference has {extra[0]}, but the model has no further output to compare with it."
        )
    steps = entry.stream.schedule.out_steps(data.steps) if entry.stream else 1
    for port, values in zip(entry.outputs, outputs, strict=True):
        shape = data.count, *full_shape(port, steps)
        if values.dtype.kind not in "biuf":
            raise NnetgenError(f"the reference for {port.name} must be numbers.")
        by_call = (data.count // data.calls, data.calls, *shape[1:]) if data.calls > 1 else shape
        if values.size != np.prod(shape) or (
            data.calls == 1 and _is_rearranged(values.shape, shape)
        ):
            raise NnetgenError(
                f"the reference for {port.name} has shape {values.shape}, but for its inputs the "
                f"model gives {by_call}. Axes of length 1 do not matter."
            )
    return outputs


def _is_rearranged(given: Sequence[int], wanted: Sequence[int]) -> bool:
    """Values that are flat can be meant in only one way, but transposed ones must not pass."""
    own, other = ([n for n in lengths if n != 1] for lengths in (given, wanted))
    return len(own) == len(other) and own != other


def full_shape(port: PortPlan, steps: int) -> tuple[int, ...]:
    return tuple(steps if length is None else length for length in port.shape)


def step_by_step(port: PortPlan, values: Array) -> Array:
    """One example of a port as the C takes it: with time outermost."""
    return np.ascontiguousarray(
        np.moveaxis(values, port.shape.index(None), 0) if port.timed else values
    )


def fit(entry: EntryPlan, arrays: Sequence[Array], as_clips: bool = False) -> Examples:
    """Check the user's arrays against the ports. A recording may be cut into examples,
    `as_clips`."""
    if len(arrays) != len(entry.inputs):
        raise NnetgenError(f"the model has {len(entry.inputs)} inputs, not {len(arrays)}.")
    arrays = [
        audio.for_port(entry, port, x, as_clips) if isinstance(x, audio.Recording) else x
        for port, x in zip(entry.inputs, arrays, strict=True)
    ]
    fitted = [
        _fit_port(port, values, not entry.stream)
        for port, values in zip(entry.inputs, arrays, strict=True)
    ]
    counts = {len(values) for values, _ in fitted} or {1}
    lengths = {steps for port, (_, steps) in zip(entry.inputs, fitted, strict=True) if port.timed}
    calls = {len(x) // len(given) for (x, _), given in zip(fitted, arrays, strict=True)} or {1}
    for what, numbers in (("calls", calls), ("examples", counts), ("steps", lengths)):
        if len(numbers) > 1:
            raise NnetgenError(f"the inputs have different numbers of {what}: {sorted(numbers)}.")
    steps = lengths.pop() if lengths else 1
    if entry.stream and not entry.stream.schedule.out_steps(steps):
        raise NnetgenError(
            f"the model cannot take {steps} steps: that is too short for its windows, "
            "or leaves branches of unequal length."
        )
    return Examples([values for values, _ in fitted], counts.pop(), steps, calls.pop())


def _holds_calls(given: Sequence[int], wanted: Sequence[int]) -> bool:
    """Whether one example is several of a port's arrays, along a new first axis or along theirs."""
    own, other = ([n for n in lengths if n != 1] for lengths in (given, wanted))
    if own[1:] == other:
        return bool(other) or given[-1] == 1
    is_longer = len(own) == len(other) and own[1:] == other[1:] and own[0] % other[0] == 0
    return is_longer and own != other and given[-1] == wanted[-1]


def _fit_port(port: PortPlan, values: Array, takes_calls: bool) -> tuple[Array, int]:
    if values.dtype.kind not in "biuf" or not values.ndim or not values.size:
        raise NnetgenError(f"the data for {port.name} must be numbers, with examples on axis 0.")
    steps = values[0].size // port.size if port.timed else 1
    if port.timed and steps == 1 < len(values) and values.ndim < len(port.shape):
        raise NnetgenError(
            f"the data for {port.name} has shape {values.shape}, which lacks an axis for examples "
            "or for steps. For one sequence, give it a first axis of length 1."
        )
    shape = full_shape(port, steps)
    # Such as stereo for a mono model, whose channels would pass for further steps.
    given, wanted = ([n for n in lengths if n != 1] for lengths in (values.shape[1:], shape))
    has_unit_axis = 1 in shape[1:] and values.ndim >= len(shape) and len(given) > len(wanted)
    folds = len(given) > 1 and (steps not in (1, *given) if port.timed else has_unit_axis)
    is_wrong = values[0].size != np.prod(shape) or _is_rearranged(given, wanted) or folds
    if is_wrong and not (takes_calls and values.ndim > 1 and _holds_calls(values.shape[1:], shape)):
        raise NnetgenError(
            f"the data for {port.name} has shape {values.shape}. With examples on axis 0, "
            f"each must fit {describe(port.shape)}."
        )
    with np.errstate(all="ignore"):
        typed = values.astype(port.dtype.numpy)
        # A uint32 goes through the port bit for bit.
        fits = typed == values if port.quant else np.abs(typed - values.astype(float)) < 1
    goes_through = values.dtype == np.uint32 and port.dtype is DType.I32
    if port.integer and not goes_through and not fits.all():
        way_out = " For real values, give --ports float." if port.quant else ""
        raise NnetgenError(
            f"the data for {port.name} holds {values[~fits][0]}, which is no {port.dtype}.{way_out}"
        )
    return typed.reshape(-1, *shape), steps


def usable_steps(entry: EntryPlan, least: int) -> int:
    """A length, from `least` up, that wraps every ring around and that the model accepts."""
    if not entry.stream:
        return 1
    steps = max(least, 2 * entry.stream.schedule.reach + entry.stream.block)
    for candidate in range(steps, 3 * steps):
        if entry.stream.schedule.out_steps(candidate):
            return candidate
    raise NnetgenError("no sequence length leaves the model's branches equally long.")


def make_up(
    entry: EntryPlan, graph: Graph, count: int, least_steps: int, seed: int, calls: int = 1
) -> Examples:
    """Standard normal values, indices from all over their tables, and quantised values."""
    generator, steps = np.random.default_rng(seed), usable_steps(entry, least_steps)
    limits, inputs = index_limits(graph), []
    for port, source in zip(entry.inputs, graph.inputs, strict=True):
        shape = count * calls, *full_shape(port, steps)
        if port.quant:
            values = _quantized_noise(generator, shape, port.dtype)
        elif port.integer:
            values = generator.integers(0, limits.get(source.node, 8), shape, np.int32)
            values = values.astype(port.dtype.numpy)
        else:
            values = generator.standard_normal(shape, np.float32)
        if port.setter and port.timed:
            values = values.take(np.arange(steps) // HELD_FOR, 1 + port.shape.index(None))
        inputs.append(values)
    return Examples(inputs, count * calls, steps, calls)


def _quantized_noise(generator: np.random.Generator, shape: Sequence[int], dtype: DType) -> Array:
    """The first example spans the whole range. A classifier says much the same of all such noise,
    so each of the others lies around a level of its own."""
    low, high = dtype.limits
    each = shape[0], *[1] * (len(shape) - 1)
    reach = np.where(np.arange(shape[0]).reshape(each), 2 ** generator.uniform(-4, 0, each), 1)
    centre = (1 - reach) * generator.uniform(-1, 1, each)
    shares = (centre + reach * generator.uniform(-1, 1, shape) + 1) / 2
    return np.asarray(low + np.floor(shares * (high - low + 1)), dtype.numpy)
