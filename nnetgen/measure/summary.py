"""`inspect`: what a model consists of, and what its code costs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from nnetgen import emit
from nnetgen.errors import BudgetError
from nnetgen.ir import Shape
from nnetgen.measure.budgets import overrun
from nnetgen.model import Model
from nnetgen.options import CodeOptions
from nnetgen.plan import Plan
from nnetgen.plan.memory.state import ram_size
from nnetgen.plan.program import Data, EntryPlan, MatrixSummary, PortPlan
from nnetgen.targets import TARGETS, find_target
from nnetgen.toolchain.cross import CrossCompiler, MissingTool, choose_board
from nnetgen.toolchain.footprint import Footprint, measure


@dataclass(frozen=True)
class PortSummary:
    name: str
    shape: Shape
    type: str
    held: bool
    scale: float | None = None  # of a quantised port
    zero_point: int | None = None


@dataclass(frozen=True)
class LayerSummary:
    """Sizes are in bytes. Work that was folded into a neighbour counts there."""

    name: str
    kind: str
    shape: Shape
    macs: int  # as the model states them, for each step of this layer's result
    weights: int
    state: int
    scratch: int  # before layers share it


@dataclass(frozen=True)
class EntrySummary:
    name: str
    inputs: tuple[PortSummary, ...]
    outputs: tuple[PortSummary, ...]
    streams: bool
    delay: int
    layers: tuple[LayerSummary, ...]
    macs: int
    state: int
    scratch: int
    ram: int  # sizeof the state struct, and of the scratch struct if there is one


@dataclass(frozen=True)
class Summary:
    name: str
    source: str
    entries: tuple[EntrySummary, ...]
    matrices: tuple[MatrixSummary, ...]
    weights: int  # all the arrays, or the whole weights file
    ram: int  # that of all the entry points
    footprint: Footprint | None  # from the target's compiler
    note: str  # why there is no footprint
    # What the budgets are compared with: the figures above, and the footprint if there is one.
    total_flash: int
    total_ram: int
    over_budget: tuple[str, ...]
    recomputed: tuple[str, ...] = ()  # with --slide, the layers that keep windows from sharing work

    def require_within_budgets(self) -> None:
        if self.over_budget:
            raise BudgetError("\n".join(self.over_budget))


def enforce_budgets(model: Model, plan: Plan, options: CodeOptions) -> None:
    if options.max_flash is not None or options.max_ram is not None:
        summarize(model, plan, options).require_within_budgets()


def summarize(model: Model, plan: Plan, options: CodeOptions) -> Summary:
    file = plan.file
    pointer = _pointer_size(options)
    entries = tuple(_entry(model, x, ram_size(plan, x, pointer)) for x in plan.entries)
    weights = file.size if file else sum(data.values.nbytes for data in plan.data)
    built, note = _build(plan, options, weights)
    flash, ram = _flash_parts(plan, weights, built), _ram_parts(entries, built)
    return Summary(
        plan.name,
        model.source.description,
        entries,
        plan.matrices,
        weights,
        sum(entry.ram for entry in entries),
        built,
        note,
        flash.total(),
        ram.total(),
        overrun("flash", flash, options.max_flash) + overrun("RAM", ram, options.max_ram),
        model.notes,
    )


def _pointer_size(options: CodeOptions) -> int:
    """On the board that the footprint is for, which --run-on may name."""
    return (TARGETS.get(options.run_on or "") or find_target(options.target)).pointer_size


def _build(plan: Plan, options: CodeOptions, weights: int) -> tuple[Footprint | None, str]:
    """The target's footprint, or else why there is none."""
    # A package is checked on this machine, but must fit the board that it is tuned for.
    board = choose_board(options) or (
        find_target(options.target).board if options.package else None
    )
    if board is None:
        return None, "Give a --target to count code and stack too."
    try:
        compiler = CrossCompiler(board, options.optimize)
    except MissingTool as error:
        # A budget must not pass just because a part of the total went uncounted.
        if options.max_flash is not None or options.max_ram is not None:
            raise
        return None, f"Code and stack are not counted, as {error}"
    return measure(compiler, emit.model_sources(plan), 0 if plan.file else weights), ""


def _flash_parts(plan: Plan, weights: int, built: Footprint | None) -> Counter[str]:
    parts = Counter[str]()
    for data in plan.data:
        parts[f"weights of {data.layer}"] += data.values.nbytes
    parts["the weights file's header and padding"] = weights - parts.total()
    parts["code"] = built.code if built else 0
    return parts


def _ram_parts(entries: Sequence[EntrySummary], built: Footprint | None) -> Counter[str]:
    parts = Counter({"stack": built.stack, "the C library": built.library_ram} if built else {})
    for entry in entries:
        widest = max(entry.layers, key=lambda layer: layer.scratch)
        parts[f"scratch, of which {widest.name} needs the most"] += entry.scratch
        parts["bookkeeping"] += entry.state - sum(layer.state for layer in entry.layers)
        for layer in entry.layers:
            parts[f"state of {layer.name}"] += layer.state
    return parts


def _entry(model: Model, entry: EntryPlan, ram: int) -> EntrySummary:
    graph = model.entries[entry.name]
    macs, weights, state, scratch = (Counter[str]() for _ in range(4))
    for node in graph.nodes:
        macs[node.layer] += node.macs
    for part in {part for stage in entry.stages for part in stage.parts}:
        if isinstance(part, Data):
            weights[part.layer] += part.values.nbytes
    for buffer in entry.buffers:
        (scratch if buffer.region == "scratch" else state)[buffer.layer] += buffer.nbytes
    shapes = {node.layer: node.shape for node in graph.nodes}
    shapes |= {name: node.shape for name, node in graph.layers.items() if name in shapes}
    layers = tuple(
        LayerSummary(
            name,
            model.layer_kinds.get(name, ""),
            shapes.get(name, ()),
            *(counter[name] for counter in (macs, weights, state, scratch)),
        )
        for name in dict.fromkeys([*shapes, *weights, *state, *scratch])
    )
    return EntrySummary(
        entry.name,
        tuple(map(_port, entry.inputs)),
        tuple(map(_port, entry.outputs)),
        graph.streams,
        entry.stream.schedule.delay if entry.stream else 0,
        layers,
        macs.total(),
        ram - entry.scratch_bytes,
        entry.scratch_bytes,
        ram,
    )


def _port(port: PortPlan) -> PortSummary:
    quant = (port.quant.step, port.quant.zero_point) if port.quant else ()
    return PortSummary(port.name, port.shape, port.ctype, port.setter is not None, *quant)
