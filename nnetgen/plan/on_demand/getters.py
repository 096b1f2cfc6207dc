"""Keeps what the getters read, and lowers each getter's terms."""

from collections.abc import Mapping

from nnetgen.errors import NnetgenError
from nnetgen.ir import IDENTITY, Activation, Node, Port, ops
from nnetgen.ir.phases import Phase
from nnetgen.ir.shapes import step_size
from nnetgen.plan import kernels
from nnetgen.plan.kernels import Kernel
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import View
from nnetgen.plan.on_demand.terms import REDUCTIONS, Deferral, Term
from nnetgen.plan.program import Argument, Buffer, Count, Pointer, Routine, Struct, Variable


class Getters:
    def __init__(self, lowering: Lowering, deferral: Deferral) -> None:
        self._lowering, self._terms = lowering, deferral.terms
        self._stored: dict[Node, Pointer] = {}
        self._rounded: dict[Node, Pointer] = {}
        self._matrices: dict[Node, Struct] = {}
        # Where each stored tensor is to be copied to, unless it stays where it is.
        self.places = [self._place(node) for node in deferral.stored]
        for port in deferral.terms:
            if port.node.timed and lowering.schedule.most(1)[lowering.schedule.output] > 1:
                raise NnetgenError(
                    f"--on-demand {port.name}: a step gives several steps of it, and a getter "
                    "could reach only the last."
                )

    def _place(self, node: Node) -> View | None:
        lowering = self._lowering
        if lowering.phases[node] == Phase.HELD and not node.timed:
            return None
        with lowering.staging(node.layer, Phase.HELD):
            self._stored[node] = lowering.buffer("latest", step_size(node.shape), memory=True)
        view = View.packed(self._stored[node], node.shape)
        # Each step takes the place of the one before.
        return view.with_axis(node.shape.index(None), None, 0) if node.timed else view

    def lower(self, port: Port, index: Variable) -> Routine:
        """Call this once all the other nodes are lowered."""
        lowering, routine, terms = self._lowering, Routine(), list(self._terms[port].walk())
        for term in terms:
            self._prepare(term)
        with lowering.staging(port.node.layer, Phase.CALL, routine):
            at, values = Variable("clamped"), dict[Term, Pointer]()
            size = step_size(port.node.shape)
            lowering.call(kernels.CLAMP_INDEX, Count(1, index), size, result=at)
            for term in terms:
                values[term] = self._value(term, Count(1, at), values)
            lowering.stage.result = Variable("value", "float ")
            lowering.call(kernels.FIRST, values[terms[-1]], result=lowering.stage.result)
        return routine

    def _prepare(self, term: Term) -> None:
        lowering, op = self._lowering, term.node.op
        node = term.node.operands[0] if term.is_matmul else term.node
        if (term.is_matmul or term.why_stored) and node not in self._stored:
            with lowering.staging(node.layer, Phase.HELD):
                self._stored[node] = lowering.packed(lowering.views[node], range(node.rank)).start
        if not (term.is_matmul and isinstance(op, ops.Linear)) or term.node in self._matrices:
            return
        self._matrices[term.node] = lowering.weights.rows(term.node.layer, op.stored[""], op.bias)
        if op.stored[""].quantizes_inputs and node not in self._rounded:
            with lowering.staging(
                term.node.layer, Phase.SUMMARY if lowering.graph.streams else Phase.CALL
            ):
                size = step_size(node.shape)
                rounded = self._rounded[node] = lowering.buffer("rounded", size, memory=True)
                lowering.call(
                    kernels.ROUND_ROWS, rounded, self._stored[node], len(op.weights), size
                )

    def _value(self, term: Term, index: Count, values: Mapping[Term, Pointer]) -> Pointer:
        node, op, operands = term.node, term.node.op, [values[x] for x in term.operands]
        if term.why_stored:
            return self._stored[node] + term.first + index * term.stride
        match op:
            case ops.Linear():
                (x, *_), addend = node.operands, next(iter(operands), None)
                source = self._rounded[x] if op.stored[""].quantizes_inputs else self._stored[x]
                rows, place = step_size(x.shape[:-1]), (term.first, index * term.stride)
                total = self._computed(
                    kernels.ONE_OUTPUT, self._matrices[node], source, rows, *place, addend
                )
                return self._activated(op.activation, total)
            case ops.Unary():
                return self._activated(op.activation, operands[0])
            case ops.Binary():
                return self._activated(op.activation, self._combined(op.function, operands))
            case ops.Reduce():
                total = self._combined(REDUCTIONS[op.kind], operands)
                mean = Activation("affine", (1 / len(operands), 0.0))
                return self._activated(mean if op.kind == "mean" else IDENTITY, total)
        return operands[0]

    def _computed(self, kernel: Kernel, *arguments: Argument) -> Pointer:
        out = Pointer(Buffer(self._lowering.names.claim("term"), "", 1, "local"))
        self._lowering.call(kernel, out, *arguments)
        return out

    def _activated(self, activation: Activation, x: Pointer) -> Pointer:
        if activation == IDENTITY:
            return x
        return self._computed(
            kernels.ACTIVATIONS[activation.name], x, 1, *map(float, activation.parameters)
        )

    def _combined(self, function: ops.BinaryFunction, operands: list[Pointer]) -> Pointer:
        total, *others = operands
        for other in others:
            total = self._computed(kernels.BINARY[function], total, 1, other, 1, 1)
        return total
