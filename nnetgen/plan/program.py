"""What a plan is made of. `emit` prints these objects."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from nnetgen.ir import Array, DType, Graph, Quant, Shape
from nnetgen.plan.clocks import Schedule
from nnetgen.plan.kernels import C_TYPES, ELEMENT_TYPES, Kernel, Symbol
from nnetgen.targets import CodePath


@dataclass(eq=False)
class Variable:
    """A parameter or local of the generated code. `declaration` is its C type."""

    name: str
    declaration: str = "int "
    dtype: DType = DType.I32  # of what it holds, or points to


@dataclass(frozen=True)
class Count:
    """factor * variable, or just the factor. It is never more than `most`."""

    factor: int
    variable: Variable | None = None
    variable_most: int = 1

    @property
    def most(self) -> int:
        return self.factor * self.variable_most

    def __mul__(self, factor: int) -> "Count":
        return replace(self, factor=self.factor * factor)


ONE = Count(1)


@dataclass(eq=False)
class Data:
    """A constant array."""

    name: str
    layer: str
    values: Array
    role: str  # in its layer, such as "bias"
    packing: str  # the order of its values

    @property
    def dtype(self) -> DType:
        return DType.of(self.values.dtype)


@dataclass(eq=False)
class Buffer:
    """An array in the state. Reset clears "memory", keeps "held", and "scratch" is shared. Only a
    "local" one is not in the state, but on the stack."""

    name: str
    layer: str
    size: int
    region: Literal["memory", "held", "scratch", "local"] = "scratch"
    dtype: DType = DType.F32
    offset: int = 0  # in elements of the scratch array that holds it

    @property
    def ctype(self) -> str:
        return C_TYPES[self.dtype]

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.numpy.itemsize

    @property
    def arena(self) -> DType:
        """The type of the scratch array that holds it. C lets bytes, and nothing else, reuse the
        memory of another type."""
        return DType.F32 if self.dtype.numpy.itemsize == 1 else self.dtype


@dataclass(frozen=True)
class Pointer:
    base: Buffer | Data | Variable
    offset: int = 0
    terms: tuple[Count, ...] = ()

    @property
    def dtype(self) -> DType:
        return self.base.dtype

    @property
    def type(self) -> Symbol:
        """For a kernel that takes arrays of any type."""
        return ELEMENT_TYPES[self.dtype]

    def __add__(self, shift: "int | Count") -> "Pointer":
        count = Count(shift) if isinstance(shift, int) else shift
        if count.variable is None or not count.factor:
            return replace(self, offset=self.offset + count.factor)
        return replace(self, terms=(*self.terms, count))


@dataclass(frozen=True)
class Element:
    """One integer of an array."""

    array: Pointer
    index: Symbol | int


@dataclass(eq=False)
class Struct:
    """A descriptor that is declared where it is used, and passed by address."""

    ctype: str
    name: str
    fields: Mapping[str, "Argument"]

    @property
    def static(self) -> bool:
        """Those with pointers are automatic, or position-independent code would need them
        writable."""
        return not any(isinstance(value, Pointer | Element) for value in self.fields.values())


Argument = Pointer | Element | Count | Struct | Symbol | int | float | None


@dataclass
class KernelCall:
    kernel: Kernel
    arguments: tuple[Argument, ...]
    result: Variable | None = None


@dataclass
class Loop:
    """Counts `variable` up to `count` by `chunk`. `rows` is then the size of each chunk."""

    variable: Variable
    count: Count
    chunk: int = 1
    rows: Variable | None = None
    body: list["Statement"] = field(default_factory=list)


@dataclass
class IfNonZero:
    condition: Pointer | Count
    body: list["Statement"] = field(default_factory=list)


Statement = KernelCall | Loop | IfNonZero
Part = Variable | Buffer | Data | Struct | Symbol | Kernel


def mentions(items: Iterable[Statement | Argument]) -> Iterator[Part]:
    """Everything that statements or arguments refer to, in order."""
    for item in items:
        match item:
            case KernelCall():
                yield item.kernel
                yield from mentions(item.arguments)
            case Loop():
                yield from mentions([item.count, *item.body])
            case IfNonZero():
                yield from mentions([item.condition, *item.body])
            case Element():
                yield from mentions([item.array])
            case Pointer():
                yield item.base
                yield from mentions(item.terms)
            case Count(variable=Variable() as variable):
                yield variable
            case Struct():
                yield from mentions(item.fields.values())
                yield item
            case Symbol():
                yield item


def defined(statements: Iterable[Statement]) -> Iterator[Variable]:
    for statement in statements:
        if isinstance(statement, KernelCall):
            yield from [statement.result] if statement.result else []
            continue
        if isinstance(statement, Loop):
            yield from filter(None, (statement.variable, statement.rows))
        yield from defined(statement.body)


@dataclass
class Stage:
    """One C function: the work of one layer, or of part of it."""

    layer: str
    body: list[Statement] = field(default_factory=list)
    result: Variable | None = None  # a count of steps that later stages need, or a getter's value
    name: str = ""
    # Stages that work row by row take turns in one loop. It is this one, whose body is left empty.
    loop: Loop | None = None

    @cached_property
    def parts(self) -> list[Part]:
        """Ask only once the body is complete."""
        return list(dict.fromkeys(mentions(self.body)))

    @property
    def parameters(self) -> list[Variable]:
        own = set(defined(self.body))
        return [part for part in self.parts if isinstance(part, Variable) and part not in own]

    @property
    def structs(self) -> list[Struct]:
        return [part for part in self.parts if isinstance(part, Struct)]

    def buffers(self, region: str) -> list[Buffer]:
        return [part for part in self.parts if isinstance(part, Buffer) and part.region == region]

    @property
    def uses_state(self) -> bool:
        return any(isinstance(part, Buffer) and part.region != "local" for part in self.parts)


@dataclass
class Routine:
    """Stages that run one after another."""

    stages: list[Stage] = field(default_factory=list)

    @property
    def variables(self) -> set[Variable]:
        counts = (stage.loop.count.variable for stage in self.stages if stage.loop)
        return {*filter(None, counts), *(x for stage in self.stages for x in stage.parameters)}


@dataclass(frozen=True, eq=False)
class PortPlan:
    name: str  # as in the model
    symbol: str  # in macros and setters
    variable: Variable
    shape: Shape
    size: int  # values in one step, or in all where there is no time axis
    setter: Routine | None = None  # for a held input
    quant: Quant | None = None
    home: Buffer | None = None  # the room that --ports-in-scratch makes for it
    index: Variable | None = None  # the parameter of the getter of an output on demand

    @property
    def dtype(self) -> DType:
        return self.variable.dtype

    @property
    def ctype(self) -> str:
        return C_TYPES[self.dtype]

    @property
    def integer(self) -> bool:
        return self.dtype.is_integer

    @property
    def getter(self) -> str:
        """Names its routine, if it is on demand."""
        return f"get_{self.symbol}"

    @property
    def timed(self) -> bool:
        return None in self.shape


@dataclass(frozen=True)
class StreamPlan:
    steps: Variable
    tick: Variable
    produced: Count  # steps that one pass over the stream routine gives
    block: int
    schedule: Schedule

    @property
    def most_out_steps(self) -> int:
        return self.schedule.most(1)[self.schedule.output]


@dataclass(frozen=True)
class MatrixSummary:
    """How one matrix or table is stored, for reports."""

    layer: str
    role: str
    shape: tuple[int, ...]
    storage: str
    size: int  # in bytes


@dataclass(frozen=True, eq=False)
class EntryPlan:
    name: str  # "" for a model's only entry point
    prefix: str
    graph: Graph  # as the code computes it: after the passes, and with its weights rounded
    inputs: tuple[PortPlan, ...]
    outputs: tuple[PortPlan, ...]
    stream: StreamPlan | None
    # By name: "reset", "held", "call", "stream", "summary", and each getter's.
    routines: dict[str, Routine]
    buffers: tuple[Buffer, ...]
    arenas: Mapping[DType, int]  # the elements of each scratch array
    aligns_scratch: bool  # whether floats start at their array's first cache line, at run time
    shares_scratch: bool  # whether the scratch is a struct of its own, which the state points to
    sample_rate: float | None = None  # of the audio that it takes, if the model states one

    @property
    def passed(self) -> list[PortPlan]:
        """The inputs that are arguments of step, process or run."""
        return [port for port in self.inputs if port.setter is None]

    @property
    def held(self) -> list[PortPlan]:
        return [port for port in self.inputs if port.setter is not None]

    @property
    def written(self) -> list[PortPlan]:
        """The outputs that are arguments of step, process, flush or run."""
        return [port for port in self.outputs if port.index is None]

    @property
    def on_demand(self) -> list[PortPlan]:
        return [port for port in self.outputs if port.index is not None]

    @property
    def housed(self) -> list[PortPlan]:
        return [port for port in (*self.inputs, *self.outputs) if port.home]

    @property
    def flush_ticks(self) -> int:
        return self.stream.schedule.flush_ticks if self.stream else 0

    @property
    def timed(self) -> list[PortPlan]:
        """The arguments that move on with each step."""
        return [port for port in (*self.passed, *self.written) if port.timed]

    @property
    def stages(self) -> list[Stage]:
        routines = [*(port.setter for port in self.inputs if port.setter), *self.routines.values()]
        return [stage for routine in routines for stage in routine.stages]

    @property
    def scratch_bytes(self) -> int:
        return sum(size * dtype.numpy.itemsize for dtype, size in self.arenas.items())

    def region(self, region: str) -> list[Buffer]:
        return [buffer for buffer in self.buffers if buffer.region == region]


@dataclass(frozen=True)
class WeightsFile:
    """Where the arrays lie in NAME.bin."""

    version: int
    offsets: Mapping[Data, int]
    size: int
    fingerprint: tuple[int, int]
    # The file that release 0.1.0 wrote for the same model, if it differs. The code loads it too.
    earlier: "WeightsFile | None" = None

    @property
    def built_in(self) -> list[Data]:
        """The arrays that the earlier file lacks."""
        return [x for x in self.offsets if self.earlier and x not in self.earlier.offsets]


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    entries: tuple[EntryPlan, ...]
    data: tuple[Data, ...]
    matrices: tuple[MatrixSummary, ...]
    kernels: frozenset[Kernel]
    subroutines: tuple[Stage, ...]  # kernels that were generated for this model
    symbols: frozenset[Symbol]  # those that the code uses, and the target's instruction sets
    share_kernels: bool
    layer_kinds: Mapping[str, str]
    properties: Mapping[str, int | float]
    alignment: int  # of weights, in bytes
    paths: tuple[CodePath, ...]  # beside the one that the compiler's flags choose
    # Scales and zero points that are in the code itself, so that a weights file must share them.
    assumptions: tuple[str, ...] = ()
    file: WeightsFile | None = None
