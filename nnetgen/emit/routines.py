"""The private functions of NAME.c: one for each stage, and one for each routine of stages."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from nnetgen.emit import literals
from nnetgen.emit.interface import head, variables
from nnetgen.emit.syntax import INDENT, definition, expression, listed, statements, wrapped
from nnetgen.plan.memory.state import arena_name
from nnetgen.plan.program import (
    Buffer,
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
# The function of each routine that is worth a copy for each path.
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


def subroutine(stage: Stage) -> Function:
    body = [
        *(definition(struct, "", INDENT) for struct in stage.structs),
        *(f"  NNET_ALIGNED(64) {x.ctype} {x.name}[{x.size}];" for x in stage.buffers("local")),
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
        copied = (x for name in _NAMES for x in self.entry.routines[name].stages)
        return map(self._stage, copied if self.path else self.entry.stages)

    def routines(self) -> Iterator[Function]:
        return (self._routine(name) for name in _NAMES if self._exists(name))

    def call(self, routine: str) -> list[str]:
        """The statement that runs a routine, unless that is empty."""
        arguments = ["state", *(x.name for x in self._parameters(routine))]
        return [listed(f"{self.name(routine)}(", arguments, ");", INDENT)] * self._exists(routine)

    def name(self, routine: str) -> str:
        return on_path(self.path, f"{self.entry.prefix}_{_NAMES[routine]}")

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

    def _exists(self, routine: str) -> bool:
        return bool(
            self.entry.stream if routine == "stream" else self.entry.routines[routine].stages
        )

    def _parameters(self, routine: str) -> list[Variable]:
        entry, stream = self.entry, self.entry.stream
        if routine == "stream" and stream:
            return [stream.steps, *[stream.tick] * bool(entry.flush_ticks), *variables(entry.timed)]
        used = entry.routines[routine].variables
        return [x for x in variables([*entry.passed, *entry.outputs]) if x in used]

    def _routine(self, name: str) -> Function:
        entry, parameters, routine = self.entry, self._parameters(name), self.entry.routines[name]
        body = [IGNORE_STATE, *ignored(parameters, routine.variables)]
        body += [*self._dispatch(name), *self.stage_calls(routine)]
        start, comment = f"static {self.path.attribute} " if self.path else "static ", ""
        if stream := entry.stream if name == "stream" else None:
            body.append(f"  return {expression(stream.produced)};")
            comment = f"Moves the stream on by up to {stream.block} step{'s' * (stream.block > 1)}"
            comment += f"{', or by one tick of a flush' * bool(entry.flush_ticks)}."
        start += f"{'int' if stream else 'void'} {self.name(name)}"
        return Function(head(start, entry, parameters, OPEN), body, comment)

    def _dispatch(self, routine: str) -> Iterator[str]:
        """Hands the call to the copy for the best path that the processor has."""
        arguments = ["state", *(x.name for x in self._parameters(routine))]
        for path in () if self.path else self.plan.paths:
            copy, returns = Routines(self.plan, self.entry, path).name(routine), routine == "stream"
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
        start = f"NNET_LAYER {'int' if stage.result else 'void'} {on_path(self.path, stage.name)}"
        state = self.entry if self._takes_state(stage) else None
        body = [
            *map(self._file_array, self._loaded(stage)),
            *(definition(x, "static " if x.static else "", INDENT) for x in stage.structs),
            *(
                f"  {x.ctype} *const {x.name} = {self.address(x)};"
                for x in stage.buffers("scratch")
            ),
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
        start = f"const int {stage.result.name} = " if stage.result else ""
        arguments = ["state"] * self._takes_state(stage) + [x.name for x in stage.parameters]
        return listed(f"{start}{on_path(self.path, stage.name)}(", arguments, ");", indent)
