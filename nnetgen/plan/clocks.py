"""When each step of each stream exists: rates, delays and the queues that they need.

A clock counts the steps that a value has produced. The model's input ticks once per step. A flush
adds further ticks, in each of which one queue gets one row of padding. Queues take their turns in
graph order, so none is padded before all that precedes it has ended.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import numpy as np

from nnetgen.errors import LayerError, NeedsLength, Problem
from nnetgen.ir import Array, Graph, Node, ops
from nnetgen.ir.phases import Phase
from nnetgen.ir.time_rules import Sliding, Split

LONGEST_PERIOD = 1 << 16
MOST_SIMULATED = 1 << 23


class Unplannable(Exception):
    """Why a layer of a valid graph cannot be planned."""

    def __init__(self, layer: str, error: LayerError) -> None:
        self.problem = Problem(layer, "", error.cause, error.way_out)


def _unstreamable(layer: str, cause: str) -> Unplannable:
    return Unplannable(layer, NeedsLength(cause))


@dataclass(eq=False)
class Clock:
    """The input's clock, or its parents' after a window, after splitting steps, or joined."""

    layer: str = ""
    parents: tuple["Clock", ...] = ()
    slide: Sliding | None = None
    first_tick: int = 1  # of the flush, at which padding or a tail starts
    split: Split = field(default_factory=lambda: Split(1))
    rate: Fraction = Fraction(1)
    # For a join: the most steps by which each parent can be ahead.
    leads: dict["Clock", int] = field(default_factory=dict)
    truncates: bool = False  # whether its parents may end at different lengths

    def count(self, parents: Sequence[Array], tick: Array) -> Array:
        """Steps so far, given those of the parents and the tick of the flush."""
        count: Array = np.minimum.reduce(parents)
        ticks, split = tick - self.first_tick + 1, self.split
        if slide := self.slide:
            count = count + np.clip(ticks, 0, slide.flush_steps)
            ready = np.clip((count + slide.before - slide.span) // slide.stride + 1, 0, count)
            return np.where(count + slide.before < slide.span + slide.late, 0, ready)
        tail = np.clip(ticks * split.factor, 0, split.tail)
        return np.asarray(np.maximum(count * split.factor + tail - split.skip, 0))


class Schedule:
    """The clocks of one streaming graph. Raises `Unplannable`."""

    def __init__(self, graph: Graph, phases: dict[Node, Phase]) -> None:
        self.input = Clock()
        self.clocks = [self.input]
        self.flush_ticks = 0
        # The clock of each value with a time axis, and that at which each op meets its operands.
        self.of: dict[Node, Clock] = {}
        self.meeting: dict[Node, Clock] = {}
        self.slides: dict[Node, Sliding] = {}
        self.first_ticks: dict[Node, int] = {}
        for node in graph.nodes:
            self._place(node, phases)
        timed = [port.node for port in graph.outputs if port.node.timed]
        summaries = [node for node in self.meeting if not node.timed]
        if timed:
            self.output = self._join(timed[-1].layer, [self.of[node] for node in timed])
        else:
            self.output = self.meeting[summaries[-1]] if summaries else self.input
        self._measure_joins()

    def most(self, steps: int) -> dict[Clock, int]:
        """The most steps that each clock advances when the input advances by `steps`."""
        most = {self.input: steps}
        for clock in self.clocks[1:]:
            stride, late = (clock.slide.stride, clock.slide.late) if clock.slide else (1, 0)
            given = max(most[parent] for parent in clock.parents)
            most[clock] = min(-(-(given + late) // stride), given) * clock.split.factor
        return most

    @cached_property
    def delay(self) -> int:
        """The steps that go in before the one that gives the first output."""

        def has_output(steps: int) -> bool:
            return bool(self._counts(steps, 0)[self.output])

        limit = 1
        while not has_output(limit):
            limit *= 2
        return bisect_left(range(1, limit), True, key=has_output)

    @property
    def reach(self) -> int:
        """Input steps after which every window has moved past the start."""
        spans = (slide.span / self.meeting[node].rate for node, slide in self.slides.items())
        return self.delay + math.ceil(max(spans, default=0))

    def out_steps(self, steps: int) -> int:
        """The steps that come out of a whole stream: 0 if the model cannot take that length."""
        counts = self._counts(steps, self.flush_ticks)
        joins = (x for x in self.clocks if len(x.parents) > 1 and not x.truncates)
        uneven = any(counts[parent] != counts[join] for join in joins for parent in join.parents)
        uneven |= any(
            (slide.exact and counts[self.meeting[node]] % slide.stride)
            or counts[self.meeting[node]] < slide.least
            for node, slide in self.slides.items()
        )
        return 0 if uneven or not all(counts.values()) else counts[self.output]

    def _place(self, node: Node, phases: dict[Node, Phase]) -> None:
        clocks = [self.of[operand] for operand in node.operands if operand in self.of]
        if not clocks:
            self.of.update({node: self.input} if node.timed else {})
            return
        if any(phases[operand] == Phase.SUMMARY for operand in node.operands):
            raise _unstreamable(node.layer, "every step depends on a summary of all steps")
        clock = self.meeting[node] = self._join(node.layer, clocks)
        if isinstance(node.op, ops.Truncate) and clock not in clocks:
            clock.truncates = True
        if node.timed:
            self.of[node] = self._after(node, clock)

    def _after(self, node: Node, clock: Clock) -> Clock:
        match rule := node.time_rule:
            case Split():
                first_tick, rate = self._take_ticks(node, rule), clock.rate * rule.factor
                return self._add(Clock(node.layer, (clock,), None, first_tick, rule, rate))
            case Sliding():
                self.slides[node], first_tick = rule, self._take_ticks(node, rule)
                if not rule.keeps_pace:
                    rate = clock.rate / rule.stride
                    return self._add(Clock(node.layer, (clock,), rule, first_tick, rate=rate))
        return clock

    def _take_ticks(self, node: Node, rule: Sliding | Split) -> int:
        self.first_ticks[node] = self.flush_ticks + 1
        self.flush_ticks += rule.flush_steps
        return self.first_ticks[node]

    def _join(self, layer: str, clocks: Sequence[Clock]) -> Clock:
        distinct = tuple(dict.fromkeys(clocks))
        if len({clock.rate for clock in distinct}) > 1:
            raise _unstreamable(layer, "streams at different rates meet here")
        if len(distinct) == 1:
            return distinct[0]
        return self._add(Clock(layer, distinct, rate=distinct[0].rate))

    def _add(self, clock: Clock) -> Clock:
        if max(clock.rate.numerator, clock.rate.denominator) > LONGEST_PERIOD:
            raise _unstreamable(clock.layer, f"it changes the rate over {LONGEST_PERIOD:,} times")
        self.clocks.append(clock)
        return clock

    def _simulate(self, steps: Array, tick: Array) -> Iterator[tuple[Clock, dict[Clock, Array]]]:
        """Each clock in turn, with the counts that are still needed: its own and its parents'."""
        last_use = {parent: clock for clock in self.clocks for parent in clock.parents}
        counts = {self.input: steps + 0 * tick}
        yield self.input, counts
        for clock in self.clocks[1:]:
            counts[clock] = clock.count([counts[parent] for parent in clock.parents], tick)
            yield clock, counts
            for parent in clock.parents:
                if last_use[parent] is clock:
                    del counts[parent]

    def _counts(self, steps: int, tick: int) -> dict[Clock, int]:
        return {c: int(counts[c]) for c, counts in self._simulate(np.array(steps), np.array(tick))}

    def _measure_joins(self) -> None:
        """Simulate the end of a long stream of every length, up to the strides' common period."""
        joins = [clock for clock in self.clocks if len(clock.parents) > 1]
        if not joins:
            return
        period = math.lcm(*(clock.rate.denominator for clock in self.clocks))
        if period * (self.flush_ticks + 1) > MOST_SIMULATED:
            raise _unstreamable(joins[0].layer, "the strides and look-ahead around it are too long")
        lengths = (1 << 30) + np.arange(period)[:, None]
        for join, counts in self._simulate(lengths, np.arange(self.flush_ticks + 1)):
            if len(join.parents) < 2:
                continue
            join.leads = {p: int((counts[p] - counts[join]).max()) for p in join.parents}
            agree = np.all([counts[p][:, -1] == counts[join][:, -1] for p in join.parents], 0)
            # Inside the graph, it is for the user to give a length that the framework accepts.
            joins_outputs = join is self.output and join not in self.meeting.values()
            if not (join.truncates or (agree.all() if joins_outputs else agree.any())):
                raise _unstreamable(join.layer, "streams of different lengths meet here")
        # A first frame that is late lets the other streams get further ahead than they ever are
        # again.
        if any(slide.late for slide in self.slides.values()):
            for join, counts in self._simulate(np.arange(self.reach + period), np.array(0)):
                for parent, lead in join.leads.items():
                    join.leads[parent] = max(lead, int((counts[parent] - counts[join]).max()))
