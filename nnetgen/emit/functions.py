"""The public functions of NAME.c."""

from collections.abc import Iterator
from dataclasses import dataclass

from nnetgen.emit.interface import getter, home, setter, signature, size_macro, variables
from nnetgen.emit.routines import IGNORE_STATE, OPEN, Function, Routines, fingerprint, ignored
from nnetgen.emit.syntax import INDENT, listed
from nnetgen.plan.memory.state import TICK, lasting_members
from nnetgen.plan.program import EntryPlan, Plan, Routine, StreamPlan, Variable


def public_functions(plan: Plan) -> Iterator[Function]:
    for entry in plan.entries:
        yield from _EntryFunctions(plan, entry, Routines(plan, entry))


@dataclass(frozen=True)
class _EntryFunctions:
    plan: Plan
    entry: EntryPlan
    routines: Routines

    def __iter__(self) -> Iterator[Function]:
        entry = self.entry
        yield from self.routines.routines()
        yield self._reset()
        yield self._start()
        for port in entry.held:
            stored = self.routines.stage_calls(port.setter or Routine())
            body = stored or [IGNORE_STATE, *ignored([port.variable], ())]
            yield Function(setter(entry, port, OPEN), body + self.routines.call("held"))
        for port in entry.on_demand:
            yield Function(getter(entry, port, OPEN), self.routines.call(port.getter))
        for port in entry.housed:
            assert port.home
            yield Function(
                home(entry, port, OPEN), [f"  return {self.routines.address(port.home)};"]
            )
        if entry.stream:
            yield from (self._step(), self._process(entry.stream), self._flush())
        else:
            ports = variables([*entry.passed, *entry.written])
            unused = ignored(ports, entry.routines["call"].variables)
            yield self._public("run", IGNORE_STATE, *unused, *self.routines.call("call"))

    def _public(self, name: str, *body: str) -> Function:
        return Function(signature(self.entry, name, OPEN), list(body))

    def _clear(self, region: str) -> list[str]:
        exists = region in lasting_members(self.entry)
        return [f"  memset(&state->{region}, 0, sizeof state->{region});"] if exists else []

    def _reset(self) -> Function:
        filled = self.routines.stage_calls(self.entry.routines["reset"])
        return self._public("reset", *self._clear("memory") or [IGNORE_STATE], *filled)

    def _start(self) -> Function:
        body = [
            *["  state->shared = scratch;"] * self.entry.shares_scratch,
            *["  state->path = nnet_best_path();"] * bool(self.plan.paths),
            *self._clear("held"),
            *self.routines.call("held"),
            f"  {self.entry.prefix}_reset(state);",
        ]
        if not (file := self.plan.file):
            return self._public("init", *body)
        size = f"{self.plan.name.upper()}_WEIGHTS_BYTES"
        expected = [size, str(file.version), *fingerprint(file)]
        checks = [listed("int result = nnet_check_file(bytes, size, ", expected, ");", INDENT)]
        if earlier := file.earlier:
            given = f"size == {size} && size > {earlier.size} ? {earlier.size} : size"
            expected = [given, str(earlier.size), str(earlier.version), *fingerprint(earlier)]
            checks += [
                "  /* A file that nnetgen 0.1.0 wrote for this model loads too. */",
                listed("if (nnet_check_file(bytes, ", expected, ") == NNET_LOAD_OK)", INDENT),
                "    result = NNET_LOAD_OK;",
            ]
        return self._public(
            "load",
            *checks,
            "  if (result != NNET_LOAD_OK) return result;",
            "  state->weights = bytes;",
            *body,
            "  return NNET_LOAD_OK;",
        )

    # Streams

    def _advancing(self, result: str, steps: str, indent: str) -> str:
        entry = self.entry
        arguments = ["state", steps, *["0"] * bool(entry.flush_ticks)]
        arguments += [port.variable.name for port in entry.timed]
        return listed(
            f"const int {result} = {self.routines.name('stream')}(", arguments, ");", indent
        )

    @property
    def _used_once(self) -> set[Variable]:
        return self.entry.routines["call"].variables | self.entry.routines["summary"].variables

    def _before_steps(self) -> list[str]:
        untimed = (port for port in (*self.entry.passed, *self.entry.written) if not port.timed)
        return ignored(variables(untimed), self._used_once) + self.routines.call("call")

    def _after_steps(self) -> list[str]:
        return [*self.routines.call("summary"), "  return produced;"]

    def _step(self) -> Function:
        advance = self._advancing("produced", "1", INDENT)
        return self._public("step", *self._before_steps(), advance, *self._after_steps())

    def _process(self, stream: StreamPlan) -> Function:
        entry = self.entry
        return self._public(
            "process",
            "  int produced = 0;",
            *self._before_steps(),
            "  while (steps > 0) {",
            f"    const int rows = nnet_min(steps, {stream.block});",
            self._advancing("done", "rows", 2 * INDENT),
            *(
                f"    {port.variable.name} += "
                f"{'done' if port in entry.written else 'rows'} * {size_macro(entry, port)};"
                for port in entry.timed
            ),
            "    produced += done;",
            "    steps -= rows;",
            "  }",
            *self._after_steps(),
        )

    def _flush(self) -> Function:
        entry, tick = self.entry, f"state->memory.{TICK.name}[0]"
        body = [IGNORE_STATE, *ignored(variables(entry.written), self._used_once)]
        if entry.flush_ticks:
            arguments = ["state", "0", f"(int)++{tick}"] + [
                x.name if port in entry.written else f"({x.declaration})(const void *)state"
                for port, x in zip(entry.timed, variables(entry.timed), strict=True)
            ]
            body = [
                "  /* No input is read now, so any valid pointer will do for it. */",
                f"  while (produced == 0 && {tick} < {entry.flush_ticks}) {{",
                listed(f"produced = {self.routines.name('stream')}(", arguments, ");", 2 * INDENT),
                "  }",
            ]
        return self._public("flush", "  int produced = 0;", *body, *self._after_steps())
