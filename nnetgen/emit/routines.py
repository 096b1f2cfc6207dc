"""The private functions of NAME.c: one for each stage, and one for each routine of stages."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from nnetgen.emit import literals
from nnetgen.emit.interface import head, variables
from nnetgen.emit.syntax import INDENT, definition, expression, listed, statements, wrapped
from nnetgen.plan.memory.state import arena_name
from nnetgen.plan.program import (
    Buffer,
    Count,
    Data,
    EntryPlan,
    Plan,
    Routine,
    Stage,
    Variable,
    WeightsFile,
)
from nnetgen.targets import CodePath

OPEN = " {"
IGNORE_STATE = "  (void)state;"
# The function of each routine that is worth a copy for each path. Getters are, too.
_NAMES = {"held": "apply_held", "call": "forward", "stream": "advance", "summary": "summarize"}


@dataclass(frozen=True)
class Function:
    head: str
    body: list[str]
    comment: str = ""


def built_in_name(data: Data) -> str:
    return f"{data.name}_built_in"


def fingerprint(file: WeightsFile) -> list[str]:
    return [f"0x{word:08X}u" for word in file.fingerprint]


def ignored(parameters: Iterable[Variable], used: Collection[Variable]) -> list[str]:
    return [f"  (void){x.name};" for x in parameters if x not in used]


def on_path(path: CodePath | None, name: str) -> str:
    """The name of a function's copy. No name from a model starts with nnet_."""
    return f"nnet_{path.name}_{name}" if path else name


def _locals(stage: Stage) -> Iterator[str]:
    for x in stage.buffers("local"):
        yield f"  {'NNET_ALIGNED(64) ' * (x.nbytes >= 64)}{x.ctype} {x.name}[{x.size}];"


def subroutine(stage: Stage) -> Function:
    body = [
        *(definition(x, "", INDENT) for x in stage.structs),
        *_locals(stage),
        *statements(stage.body),
    ]
    start = f"NNET_FUSED void {stage.name}"
    comment = f"{literals.comment(stage.layer)} with the layers after it, and any others like them."
    return Function(head(start, None, stage.parameters, OPEN), body, comment)


@dataclass(frozen=True)
class Routines:
    """Those of one entry point, for one path or else for the compiler's flags."""

    plan: Plan
    entry: EntryPlan
    path: CodePath | None = None

    def stages(self) -> Iterator[Function]:
        """A path has only those that its routines call."""
        copied = (x for name in self._names for x in self.entry.routines[name].stages)
        return map(self._stage, copied if self.path else self.entry.stages)

    def routines(self) -> Iterator[Function]:
        return (self._routine(name) for name in self._names if self._exists(name))

    def call(self, routine: str) -> list[str]:
        """The statement that runs a routine, unless that is empty."""
        arguments = ["state", *(x.name for x in self._parameters(routine))]
        start = f"{'return ' * (routine not in _NAMES)}{self.name(routine)}("
        return [listed(start, arguments, ");", INDENT)] * self._exists(routine)

    def name(self, routine: str) -> str:
        return on_path(self.path, f"{self.entry.prefix}_{self._names[routine]}")

    def stage_calls(self, routine: Routine) -> list[str]:
        lines: list[str] = []
        for _, group in groupby(routine.stages, lambda stage: id(stage.loop)):
            stages = list(group)
            calls = [self._call(stage, INDENT * (1 + bool(stage.loop))) for stage in stages]
            if loop := stages[0].loop:
                start, end = statements([loop])
                calls = ["  /* These take turns, a row at a time. */", start, *calls, end]
            lines += calls
        return lines

    def address(self, buffer: Buffer) -> str:
        address = f"state->{'shared->' * self.entry.shares_scratch}{arena_name(buffer.arena)}"
        if self.entry.aligns_scratch and buffer.arena.is_float:
            address = f"nnet_aligned({address})"
        address += f" + {buffer.offset}" if buffer.offset else ""
        return address if buffer.dtype is buffer.arena else f"({buffer.ctype} *)({address})"

    # Routines

    @property
    def _names(self) -> dict[str, str]:
        return _NAMES | {port.getter: f"compute_{port.symbol}" for port in self.entry.on_demand}

    def _result(self, routine: str) -> Count | None:
        if routine == "stream" and self.entry.stream:
            return self.entry.stream.produced
        return (
            None if routine in _NAMES else Count(1, self.entry.routines[routine].stages[-1].result)
        )

    def _exists(self, routine: str) -> bool:
        return bool(
            self.entry.stream if routine == "stream" else self.entry.routines[routine].stages
        )

    def _parameters(self, routine: str) -> list[Variable]:
        entry, stream = self.entry, self.entry.stream
        if routine == "stream" and stream:
            return [stream.steps, *[stream.tick] * bool(entry.flush_ticks), *variables(entry.timed)]
        used = entry.routines[routine].variables
        ports = [
            *variables([*entry.passed, *entry.written]),
            *(x.index for x in entry.outputs if x.index),
        ]
        return [x for x in ports if x in used]

    def _routine(self, name: str) -> Function:
        entry, parameters, routine = self.entry, self._parameters(name), self.entry.routines[name]
        body = [IGNORE_STATE, *ignored(parameters, routine.variables)]
        body += [*self._dispatch(name), *self.stage_calls(routine)]
        start, comment = f"static {self.path.attribute} " if self.path else "static ", ""
        if result := self._result(name):
            body.append(f"  return {expression(result)};")
        if stream := entry.stream if name == "stream" else None:
            comment = f"Moves the stream on by up to {stream.block} step{'s' * (stream.block > 1)}"
            comment += f"{', or by one tick of a flush' * bool(entry.flush_ticks)}."
        start += f"{'int' if stream else 'float' if result else 'void'} {self.name(name)}"
        return Function(head(start, entry, parameters, OPEN), body, comment)

    def _dispatch(self, routine: str) -> Iterator[str]:
        """Hands the call to the copy for the best path that the processor has."""
        arguments = ["state", *(x.name for x in self._parameters(routine))]
        for path in () if self.path else self.plan.paths:
            copy, returns = replace(self, path=path).name(routine), bool(self._result(routine))
            yield f"#if NNET_BUILDS({path.macro})"
            yield f"  if (NNET_TAKES(state, {path.macro})) {{"
            yield listed(f"{'return ' * returns}{copy}(", arguments, ");", 2 * INDENT)
            yield from ["    return;"] * (not returns)
            yield from ("  }", "#endif")

    # Stages

    def _loaded(self, stage: Stage) -> list[Data]:
        """The arrays that a stage finds in the weights file."""
        return [part for part in stage.parts if isinstance(part, Data)] if self.plan.file else []

    def _takes_state(self, stage: Stage) -> bool:
        return stage.uses_state or bool(self._loaded(stage))

    def _stage(self, stage: Stage) -> Function:
        start = "NNET_FUSED " if stage.buffers("local") else "NNET_LAYER "
        start += (stage.result.declaration if stage.result else "void ") + on_path(
            self.path, stage.name
        )
        state = self.entry if self._takes_state(stage) else None
        body = [
            *map(self._file_array, self._loaded(stage)),
            *(definition(x, "static " if x.static else "", INDENT) for x in stage.structs),
            *(
                f"  {x.ctype} *const {x.name} = {self.address(x)};"
                for x in stage.buffers("scratch")
            ),
            *_locals(stage),
            *statements(stage.body),
            *([f"  return {stage.result.name};"] if stage.result else []),
        ]
        words = filter(None, (stage.layer, self.plan.layer_kinds.get(stage.layer)))
        comment = ": ".join(map(literals.comment, words))
        return Function(head(start, state, stage.parameters, OPEN), body, comment)

    def _file_array(self, data: Data) -> str:
        file = self.plan.file
        assert file
        pointer = f"const {literals.c_type(data.values)} *"

        def address(layout: WeightsFile) -> str:
            if data not in layout.offsets:
                return built_in_name(data)
            return f"({pointer})nnet_file_array(state->weights, {layout.offsets[data]})"

        choice = []
        if file.earlier:
            words = ", ".join(fingerprint(file.earlier))
            choice = [f"nnet_file_is(state->weights, {words})", f"? {address(file.earlier)}", ":"]
        return wrapped([f"{pointer}const {data.name} =", *choice, f"{address(file)};"], INDENT)

    def _call(self, stage: Stage, indent: str) -> str:
        start = f"const {stage.result.declaration}{stage.result.name} = " if stage.result else ""
        arguments = ["state"] * self._takes_state(stage) + [x.name for x in stage.parameters]
        return listed(f"{start}{on_path(self.path, stage.name)}(", arguments, ");", indent)
