"""`bench`: how long the compiled C takes on this machine, or its instructions on a target."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nnetgen import examples
from nnetgen.examples import step_by_step
from nnetgen.ir import Array, Graph
from nnetgen.model import Model
from nnetgen.options import CodeOptions
from nnetgen.plan.program import EntryPlan, Plan
from nnetgen.toolchain.compiled import Host, output_room
from nnetgen.toolchain.cross import choose_board
from nnetgen.toolchain.emulator import Emulator

BLOCK = 64
# Noise, then silence, in which recurrent state decays.
NOISE_STEPS = 256
SILENT_STEPS = 1792
# Calls are timed in slices of at least this long, beside which Python's share is small.
SLICE_SECONDS = 2e-4


@dataclass(frozen=True)
class Timing:
    """The cost of a step, or of a run of a fixed-shape model."""

    entry: str
    typical: float  # over the input: the median time, or the mean count
    slowest: float  # where in the input it is slowest
    in_blocks: float | None  # per step, through `process`


@dataclass(frozen=True)
class Timings:
    ran_on: str
    entries: tuple[Timing, ...]
    unit: Literal["nanoseconds", "instructions"] = "nanoseconds"


def measure_all(
    model: Model, plan: Plan, sources: Mapping[str, str], options: CodeOptions, seconds: float = 1
) -> Timings:
    if board := choose_board(options):
        guests = [Emulator(board, plan, e, sources, options.optimize) for e in plan.entries]
        counts = tuple(
            count(entry, model.entries[entry.name], guest)
            for entry, guest in zip(plan.entries, guests, strict=True)
        )
        return Timings(guests[0].description, counts, "instructions")
    hosts = [Host(plan, entry, sources) for entry in plan.entries]
    entries = tuple(
        measure(entry, model.entries[entry.name], host, seconds)
        for entry, host in zip(plan.entries, hosts, strict=True)
    )
    return Timings(hosts[0].description, entries)


def _noise(entry: EntryPlan, graph: Graph, least_steps: int) -> tuple[list[Array], int]:
    data = examples.make_up(entry, graph, 1, least_steps, seed=0)
    pairs = zip(entry.inputs, data.example(0), strict=True)
    return [step_by_step(*pair) for pair in pairs], data.steps


def count(entry: EntryPlan, graph: Graph, guest: Emulator) -> Timing:
    """A count is exact, so one pass will do. Its first half fills the stream's windows."""
    inputs, steps = _noise(entry, graph, BLOCK)
    outputs = output_room(entry, BLOCK if entry.stream else 1)
    if not entry.stream:
        (run,) = guest.count(inputs, outputs, [(0, 1)])
        return Timing(entry.name, run, run, None)
    calls = [*((step, 1) for step in range(steps)), (0, BLOCK)]
    *each, block = guest.count(inputs, outputs, calls)
    return Timing(entry.name, statistics.fmean(each[steps // 2 :]), max(each), block / BLOCK)


def measure(entry: EntryPlan, graph: Graph, host: Host, seconds: float) -> Timing:
    """The same input is run over and over, and each part of it keeps its best time. So the
    machine's own noise drops out, and what the data does to the time stays."""
    inputs, length = _noise(entry, graph, NOISE_STEPS + SILENT_STEPS)
    for port, values in zip(entry.inputs, inputs, strict=True):
        if port.timed and not port.integer:
            values[NOISE_STEPS:] = 0
    outputs = output_room(entry, BLOCK if entry.stream else 1)
    x, y = host.pointers(inputs), host.pointers(outputs)

    def repeat(first: int, calls: int, block: int) -> float:
        if first == 0:
            host.library.nnet_driver_start(host.state, x)
        start = time.perf_counter()
        host.library.nnet_driver_repeat(host.state, first, calls, block, x, y)
        return time.perf_counter() - start

    if not entry.stream:
        (best,) = _best_times(repeat, None, 1, seconds)
        return Timing(entry.name, best, best, None)
    steps = _best_times(repeat, length, 1, seconds * 0.7)
    blocks = _best_times(repeat, length, BLOCK, seconds * 0.3)
    return Timing(entry.name, statistics.median(steps), max(steps), statistics.median(blocks))


def _best_times(
    repeat: Callable[[int, int, int], float], steps: int | None, block: int, seconds: float
) -> list[float]:
    """Nanoseconds per step in each slice of the input."""
    overhead = min(repeat(1, 0, block) for _ in range(100))
    one_call = max(min(repeat(0, 1, block) for _ in range(5)) - overhead, 1e-8)
    calls = max(1, round(SLICE_SECONDS / one_call))
    calls = min(calls, max(1, NOISE_STEPS // block)) if steps else calls
    starts = range(0, steps - calls * block + 1, calls * block) if steps else range(1)
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < 3 or time.perf_counter() < deadline:
        rounds.append([repeat(first, calls, block) for first in starts])
    return [float(best - overhead) * 1e9 / (calls * block) for best in np.min(rounds, 0)]
