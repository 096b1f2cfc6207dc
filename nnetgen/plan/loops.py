"""Lowers a loop. Its body goes through the usual rules, and their stages take turns in one loop."""

from dataclasses import replace

from nnetgen.ir import DType, Node, ops
from nnetgen.ir.phases import Phase
from nnetgen.ir.shapes import step_size
from nnetgen.plan import kernels
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import View
from nnetgen.plan.program import Count, Loop, Stage, Variable
from nnetgen.plan.rules import apply_rule
from nnetgen.plan.rules.aliases import find_aliases, offer_alias
from nnetgen.plan.rules.movement import update_states
from nnetgen.plan.rules.recurrent import fused_projections


def loop_stages(outer: Lowering, node: Node, op: ops.Scan, views: list[View]) -> list[Stage]:
    """The stage at hand gets what comes before the loop. This gives the stages within it."""
    body, loop = op.body, Loop(Variable(outer.names.claim("turn")), outer.length(node.shape[0]))
    inner = Lowering(body, outer.weights, outer.subroutines, outer.block)
    inner.names, inner.features = outer.names, outer.features

    def this_step(view: View) -> View:
        start = view.start + Count(view.strides[0], loop.variable)
        return replace(view, start=start, shape=view.shape[1:], strides=view.strides[1:])

    for index, (port, view) in enumerate(zip(body.inputs, views, strict=False)):
        inner.views[port.node] = this_step(view) if index < op.sequences else view
    states = [_started(outer, node, view) for view in views[len(body.inputs) :]]
    inner.views.update(zip(body.updates, states, strict=True))

    places, further = [], outer.results[node]
    is_read = outer.graph.uses[node] > len(further)
    for y in [node, *further]:
        index = y.op.index if isinstance(y.op, ops.Result) else 0
        if index >= len(body.outputs):
            outer.views[y] = states[index - len(body.outputs)]
        elif index or is_read:
            places.append((body.outputs[index].node, this_step(outer.result(y))))
            offer_alias(inner, *places[-1], Phase.CALL, None)
    outer.views.setdefault(node, views[0])  # which nothing reads

    find_aliases(inner)
    inner.fused = fused_projections(body, inner.phases, inner.options)
    for x in (x for x in body.nodes if x not in inner.views):
        with inner.staging(x.layer, inner.phases[x]):
            apply_rule(inner, x, [inner.views[operand] for operand in x.operands])
    with inner.staging(node.layer, Phase.CALL):
        for y, place in places:
            inner.copy(place, inner.views[y])
        update_states(inner)
    outer.routines[Phase.HELD].stages += inner.routines[Phase.HELD].stages
    return [replace(stage, loop=loop) for stage in inner.routines[Phase.CALL].stages]


def _started(lowering: Lowering, node: Node, initial: View) -> View:
    size, dtype = step_size(initial.shape), initial.dtype
    state = View.packed(lowering.buffer("state", size, node.across_steps, dtype), initial.shape)
    if node.across_steps:
        started = lowering.buffer("started", 1, memory=True, dtype=DType.I32)
        source = lowering.packed(initial, initial.step_axes).start
        lowering.call(
            kernels.INITIAL_STATE, state.start, started, source, size * dtype.numpy.itemsize
        )
    else:
        lowering.copy(state, initial)
    return state
