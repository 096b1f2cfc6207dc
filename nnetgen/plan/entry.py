"""Plans a model: for each entry point its ports, then its nodes in order, then its memory."""

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from nnetgen import limits
from nnetgen.errors import LayerError, ModelError, NnetgenError
from nnetgen.ir import DType, Graph, Node, Port, ops
from nnetgen.ir.phases import Phase, phases
from nnetgen.ir.shapes import step_size
from nnetgen.model import Model
from nnetgen.options import CodeOptions
from nnetgen.plan.along_time.groups import Groups
from nnetgen.plan.along_time.narrow import TILE_STEPS, find_narrow
from nnetgen.plan.clocks import Unplannable
from nnetgen.plan.kernels import C_TYPES, STORAGE, Kernel, Symbol
from nnetgen.plan.loops import loop_stages
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.arena import place_buffers
from nnetgen.plan.memory.chains import Chain, find_chains
from nnetgen.plan.memory.state import ram_size
from nnetgen.plan.memory.views import View
from nnetgen.plan.names import Names, identifier
from nnetgen.plan.on_demand.getters import Getters
from nnetgen.plan.on_demand.terms import Deferral, defer
from nnetgen.plan.program import (
    Buffer,
    Data,
    EntryPlan,
    Plan,
    Pointer,
    PortPlan,
    Routine,
    StreamPlan,
    Variable,
)
from nnetgen.plan.row_by_row import lower_chain
from nnetgen.plan.rules import apply_rule, queues
from nnetgen.plan.rules.aliases import find_aliases, offer_alias
from nnetgen.plan.rules.lookup import summed_lookups
from nnetgen.plan.rules.movement import update_states
from nnetgen.plan.rules.recurrent import fused_projections
from nnetgen.plan.stages import name_stages
from nnetgen.plan.subroutines import Subroutines
from nnetgen.plan.weights.store import Weights
from nnetgen.targets import CodePath, Target, block_of, find_target, has_many_registers

# With more matrices than this, a kernel for each would take long to compile, and crowd the cache.
MOST_SPECIALISED_MATRICES = 48


@contextmanager
def naming_problems(model: Model) -> Iterator[None]:
    try:
        yield
    except Unplannable as error:
        problem = replace(error.problem, kind=model.layer_kinds.get(error.problem.layer, ""))
        raise ModelError(str(model.source.path), [problem]) from None


def plan_model(model: Model, graphs: Mapping[str, Graph], name: str, options: CodeOptions) -> Plan:
    """Plan `graphs`, which are the model's entry points after the passes and `quant`."""
    target, weights = find_target(options.target), Weights(name, options)
    entries, symbols, subroutines = [], set(map(Symbol, target.instruction_sets)), Subroutines()
    in_subroutines = 0
    for entry, graph in graphs.items():
        with naming_problems(model):
            deferral = defer(graph, options.on_demand)
            narrow, block = _narrow_layers(deferral.graph, options)
            lowering = Lowering(deferral.graph, weights, subroutines, block)
            prefix = f"{name}_{entry}" if entry else name
            planned = _plan_entry(entry, prefix, lowering, narrow, deferral)
            entries.append(replace(planned, sample_rate=model.properties.get("sample_rate")))
        symbols |= lowering.features
        in_subroutines += sum(isinstance(node.op, ops.Weighted) for node in narrow)
    stages = [*(stage for entry in entries for stage in entry.stages), *subroutines.stages]
    parts = dict.fromkeys(part for stage in stages for part in stage.parts)
    crowded = len(weights.matrices) - in_subroutines > MOST_SPECIALISED_MATRICES
    symbols |= {part for part in parts if isinstance(part, Symbol)}
    plan = Plan(
        name,
        tuple(entries),
        data=tuple(part for part in parts if isinstance(part, Data)),
        matrices=tuple(dict.fromkeys(weights.matrices)),
        kernels=frozenset(part for part in parts if isinstance(part, Kernel)),
        subroutines=subroutines.stages,
        symbols=frozenset(symbols),
        share_kernels=options.optimize == "size" or crowded,
        layer_kinds=model.layer_kinds,
        properties=model.properties,
        alignment=target.alignment,
        paths=() if options.optimize == "size" else _useful_paths(target, symbols),
        assumptions=tuple(weights.assumptions),
    )
    with naming_problems(model):
        for each in entries:
            _require_room(plan, each)
    return plan


def _narrow_layers(graph: Graph, options: CodeOptions) -> tuple[set[Node], int]:
    """The nodes to vectorise along time, and the block that suits the graph."""
    block, known = block_of(options), phases(graph)
    if block < TILE_STEPS // 2 or not has_many_registers(options):
        return set(), block
    narrow = find_narrow(graph, known, fused_projections(graph, known, options))
    return narrow, options.block or (2 * TILE_STEPS if narrow else block)


def _useful_paths(target: Target, symbols: Container[Symbol]) -> tuple[CodePath, ...]:
    used = ["int8"] * (Symbol(target.tiles.feature) in symbols)
    used += [name for name in ("int8", "float16") if STORAGE[name] in symbols]
    return tuple(path for path in target.paths if [*used, "float32"][0] in path.precisions)


def _require_room(plan: Plan, entry: EntryPlan) -> None:
    if ram_size(plan, entry) > limits.STATE_BYTES:
        largest = max(entry.buffers, key=lambda buffer: buffer.nbytes)
        raise Unplannable(largest.layer, LayerError("the state is past the limit of 2 GiB"))


def _plan_entry(
    name: str, prefix: str, lowering: Lowering, narrow: set[Node], deferral: Deferral
) -> EntryPlan:
    target, getters = find_target(lowering.options.target), Getters(lowering, deferral)
    graph, symbols = deferral.whole, Names(frozenset())
    inputs = [_port(lowering, symbols, port, "const ") for port in graph.inputs]
    outputs = [_port(lowering, symbols, x, "", x in deferral.terms) for x in graph.outputs]
    for port, plan in zip(graph.inputs, inputs, strict=True):
        _receive(lowering, port.node, plan)
    places = [View.packed(Pointer(x.variable), x.shape) for x in outputs if not x.index]
    for port, place in zip(lowering.graph.outputs, places, strict=False):
        phase = _output_phase(graph, port.node)
        offer_alias(lowering, port.node, place, phase, lowering.schedule.output)
    find_aliases(lowering)
    lowering.fused = fused_projections(graph, lowering.phases, lowering.options)
    lowering.fused |= summed_lookups(lowering)
    _lower_nodes(lowering, narrow)
    _deliver(lowering, [*places, *getters.places])
    with lowering.staging("states", Phase.SUMMARY if graph.streams else Phase.CALL):
        update_states(lowering)

    routines = {"reset": lowering.reset}
    routines |= {phase.name.lower(): routine for phase, routine in lowering.routines.items()}
    for port, plan in zip(graph.outputs, outputs, strict=True):
        routines |= {plan.getter: getters.lower(port, plan.index)} if plan.index else {}
    every = [*(plan.setter for plan in inputs if plan.setter), *routines.values()]
    homes = [{x.variable: x.home for x in ports if x.home} for ports in (inputs, outputs)]
    buffers, arenas = place_buffers(every, target.alignment, *homes)
    arenas[DType.F32] += target.alignment // 4 if target.aligns_scratch else 0
    schedule, stream = lowering.schedule, None
    produced = lowering.counts[schedule.output]
    name_stages(every, prefix, lowering.weights.names, produced.variable)
    if graph.streams:
        stream = StreamPlan(
            lowering.steps, lowering.tick, produced, lowering.steps_at_once, schedule
        )
    ports = tuple(inputs), tuple(outputs)
    scratch = target.aligns_scratch, lowering.options.shared_scratch
    return EntryPlan(name, prefix, graph, *ports, stream, routines, buffers, arenas, *scratch)


def _port(
    lowering: Lowering, symbols: Names, port: Port, qualifier: str, on_demand: bool = False
) -> PortPlan:
    symbol, dtype = symbols.claim(identifier(port.name, "port")), port.node.dtype
    variable = Variable(
        lowering.names.claim(symbol.lower()), f"{qualifier}{C_TYPES[dtype]} *", dtype
    )
    shape, setter = port.node.shape, Routine() if port.held else None
    size, quant, home = step_size(shape), port.node.type.quant, None
    if quant:
        lowering.weights.assumptions.append(f"port {dtype} {quant.step.hex()} {quant.zero_point}")
    if lowering.options.ports_in_scratch and not (port.held or on_demand):
        if lowering.graph.streams:
            raise NnetgenError(
                "--ports-in-scratch is for fixed shapes: a stream's ports hold one step."
            )
        home = Buffer(variable.name, port.name, size, dtype=dtype)
    index = Variable("index") if on_demand else None
    return PortPlan(port.name, symbol, variable, shape, size, setter, quant, home, index)


def _receive(lowering: Lowering, node: Node, port: PortPlan) -> None:
    """Inputs are read in place, unless they must outlast the call."""
    view, phase = View.packed(Pointer(port.variable), node.shape), lowering.phases[node]
    outlasts = port.setter is not None or (phase == Phase.CALL and lowering.graph.streams)
    if outlasts and lowering.graph.uses[node]:
        with lowering.staging(port.name, phase, port.setter):
            given, view = view, lowering.allocate(node.shape, node.dtype)
            lowering.copy(view, given)
    lowering.views[node] = view


def _lower_nodes(lowering: Lowering, narrow: set[Node]) -> None:
    graph, nodes, chains = lowering.graph, list(lowering.graph.nodes), dict[Node, Chain]()
    # With larger blocks, speed matters more than RAM.
    if lowering.block == 1 and not graph.streams:
        computed = [x for x in nodes if x.operands and lowering.phases[x] == Phase.CALL]
        ports = {port.node for port in (*graph.inputs, *graph.outputs)}
        free = () if lowering.options.ports_in_scratch else ports
        found = find_chains(graph, computed, free, lowering.fused)
        chains = {chain.links[0].node: chain for chain in found}
        nodes.sort(key=set(computed if chains else ()).__contains__)
    groups = Groups(lowering, narrow)
    for node in nodes:
        if node in chains:
            lower_chain(lowering, chains[node])
        elif node in narrow:
            groups.add(node)
        elif node not in lowering.views:
            if lowering.phases[node] >= groups.phase:
                groups.finish()
            _lower(lowering, node)
    groups.finish()


def _lower(lowering: Lowering, node: Node) -> None:
    phase = Phase.STREAM if node.across_steps else lowering.phases[node]
    with lowering.staging(node.layer, phase):
        clock = lowering.schedule.meeting.get(node) if phase == Phase.STREAM else None
        if clock:
            views = queues.align(lowering, node.operands, clock)
        else:
            views = [lowering.views[operand] for operand in node.operands]
        if not isinstance(node.op, ops.Scan):
            apply_rule(lowering, node, views)
            return
        stages = loop_stages(lowering, node, node.op, views)
    lowering.routines[phase].stages += stages


def _output_phase(graph: Graph, node: Node) -> Phase:
    if node.timed:
        return Phase.STREAM
    return Phase.SUMMARY if graph.streams else Phase.CALL


def _deliver(lowering: Lowering, places: list[View | None]) -> None:
    """Copy the outputs that were not written in place."""
    pairs = [
        (x.node, place) for x, place in zip(lowering.graph.outputs, places, strict=True) if place
    ]
    for phase in (Phase.CALL, Phase.STREAM, Phase.SUMMARY):
        own = [pair for pair in pairs if _output_phase(lowering.graph, pair[0]) == phase]
        nodes = [node for node, _ in own]
        with lowering.staging("outputs", phase):
            if phase == Phase.STREAM and own:
                views = queues.align(lowering, nodes, lowering.schedule.output)
            else:
                views = [lowering.views[node] for node in nodes]
            for (_, place), view in zip(own, views, strict=True):
                lowering.copy(place, view)
