"""A model's generated C, built and ready to run."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from nnetgen import examples
from nnetgen.audio import Recording
from nnetgen.emit import render
from nnetgen.errors import NnetgenError
from nnetgen.examples import Examples, step_by_step
from nnetgen.ir import Array
from nnetgen.ir.fixed_point import quantize
from nnetgen.ir.shapes import step_shape
from nnetgen.plan.program import EntryPlan, Plan, PortPlan
from nnetgen.toolchain import host

DRIVER = "nnet_driver.c"
_DRIVER_DECLARATIONS = """
    void nnet_driver_init(void *);
    void nnet_driver_start(void *, void *);
    int nnet_driver_run(void *, int, void *, void *);
    void nnet_driver_repeat(void *, int, int, int, void *, void *);
"""


class Machine(Protocol):
    """Something that runs templates/driver.c.j2."""

    description: str

    def run(
        self, steps: int, inputs: Sequence[Sequence[Array]], outputs: Sequence[Sequence[Array]]
    ) -> list[int]:
        """Fill each example's `outputs` from its `inputs`. Gives the driver's result for each."""


def runnable(plan: Plan, files: Mapping[str, str | bytes]) -> dict[str, str]:
    """Sources with an init function. With a weights file, it loads a copy that is built in."""
    sources = {name: text for name, text in files.items() if isinstance(text, str)}
    if isinstance(weights := files.get(f"{plan.name}.bin"), bytes):
        words = np.frombuffer(weights, "<u4")
        sources["nnet_weights.c"] = render("weights_driver.c", plan=plan, words=words)
        sources[f"{plan.name}.h"] += render("weights_driver.h", plan=plan)
    return sources


def driver_sources(plan: Plan, entry: EntryPlan, sources: Mapping[str, str]) -> dict[str, str]:
    return {**sources, DRIVER: render("driver.c", plan=plan, entry=entry)}


def units(sources: Mapping[str, str]) -> list[str]:
    """The files to compile. The runtime is included by them."""
    return [name for name in sources if name.endswith(".c") and name != "nnet.c"]


class Host:
    """This process, through cffi."""

    def __init__(self, plan: Plan, entry: EntryPlan, sources: Mapping[str, str]) -> None:
        files = driver_sources(plan, entry, sources)
        declared = host.declarations(sources[f"{plan.name}.h"]) + _DRIVER_DECLARATIONS
        command = tuple(host.compiler_command())
        self.description = " ".join(command)
        command = host.for_this_processor(command) if plan.paths else command
        self.ffi, self.library = host.load_library(files, units(files), declared, command)
        self.state = self.ffi.new(f"{entry.prefix}_state *")
        self.library.nnet_driver_init(self.state)

    def pointers(self, arrays: Sequence[Array]) -> Any:
        """A C array of their addresses. The caller keeps the arrays alive."""
        return self.ffi.new("void *[]", [self.ffi.from_buffer(array) for array in arrays] or 1)

    def run(
        self, steps: int, inputs: Sequence[Sequence[Array]], outputs: Sequence[Sequence[Array]]
    ) -> list[int]:
        return [
            self.library.nnet_driver_run(self.state, steps, self.pointers(x), self.pointers(y))
            for x, y in zip(inputs, outputs, strict=True)
        ]


def output_room(entry: EntryPlan, steps: int) -> list[Array]:
    """Arrays for all that a stream of `steps`, or so many calls, may write. Floats start as NaN."""
    most = steps
    if stream := entry.stream:
        most = stream.schedule.most(steps)[stream.schedule.output]
        most += (entry.flush_ticks + 1) * stream.most_out_steps
    return [
        np.full(
            (most if port.timed or not entry.stream else 1, port.size),
            np.nan if port.dtype.is_float else 1,
            port.dtype.numpy,
        )
        for port in entry.outputs
    ]


class Compiled:
    """One entry point of a model, compiled."""

    def __init__(self, entry: EntryPlan, machine: Machine, quantizes: bool = False) -> None:
        """If it `quantizes`, floats for a quantised input are real values, and not its integers."""
        self.entry = entry
        self.machine = machine
        self._quantizes = quantizes

    def run(self, inputs: Sequence[Array] | Mapping[str, Array]) -> list[Array]:
        """The outputs, aligned as the framework's are. Axis 0 of every array counts examples, each
        from a fresh state. A stream goes through a mix of step, process and flush."""
        if isinstance(inputs, Mapping):
            inputs = examples.pick(inputs, self.entry.inputs, "input")
        arrays = [np.asanyarray(x) for x in inputs]
        for index, (port, x) in enumerate(zip(self.entry.inputs, arrays, strict=False)):
            is_real = x.dtype.kind == "f" and not isinstance(x, Recording)
            if self._quantizes and port.quant and is_real and not np.isnan(x).any():
                arrays[index] = quantize(x, port.dtype, port.quant)
        data = examples.fit(self.entry, arrays)
        # The examples take the place of the model's own batch axis.
        outputs = [
            y[:, 0] if y.ndim > 2 and y.shape[1] == 1 else y for y in self.run_examples(data)
        ]
        return [y.reshape(-1, data.calls, *y.shape[1:]) if data.calls > 1 else y for y in outputs]

    def run_examples(self, data: Examples) -> list[Array]:
        """For each output, an array of (examples times calls, *the port's shape)."""
        entry, steps = self.entry, data.steps * data.calls
        inputs = [
            [
                np.stack([step_by_step(port, x) for x in values[first : first + data.calls]])
                for port, values in zip(entry.inputs, data.inputs, strict=True)
            ]
            for first in range(0, data.count, data.calls)
        ]
        rooms = [output_room(entry, steps) for _ in inputs]
        produced = set(self.machine.run(steps, inputs, rooms))
        if min(produced) < 0 or len(produced) > 1:
            raise NnetgenError("the C returned a wrong number of steps.")
        steps = produced.pop()
        return [
            np.concatenate([_whole(port, room[index], steps) for room in rooms])
            for index, port in enumerate(entry.outputs)
        ]


def _whole(port: PortPlan, room: Array, steps: int) -> Array:
    """What each call gave."""
    if not port.timed:
        return room.reshape(-1, *step_shape(port.shape))
    by_step = room[:steps].reshape(steps, *(length for length in port.shape if length))
    return np.moveaxis(by_step, 0, port.shape.index(None))[np.newaxis]
