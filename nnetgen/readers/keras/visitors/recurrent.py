"""Recurrent layers: direction, state, masks and stacks of cells."""

from collections.abc import Sequence
from dataclasses import dataclass

from nnetgen.errors import LayerError
from nnetgen.ir import Builder, Node
from nnetgen.ir.shapes import describe
from nnetgen.nn import Recurrent
from nnetgen.nn.recurrent import AnyCell, any_so_far, run_cells, zero_masked_steps
from nnetgen.readers.keras.config import GIVE_THE_CODE
from nnetgen.readers.keras.registry import is_foreign, reads, visits
from nnetgen.readers.keras.specs import Spec
from nnetgen.readers.keras.traced import TracedCell
from nnetgen.readers.keras.version import Version
from nnetgen.readers.keras.visit import KerasTensor, LayerCall, LayerFunction, Result, Visit
from nnetgen.readers.keras.visitors.cells import CELLS, read_cell

_CELL_CLASSES = ("SimpleRNNCell", "GRUCell", "LSTMCell")


@dataclass(frozen=True)
class Run:
    """How a layer runs its cells over a sequence."""

    cells: Sequence[AnyCell]
    version: Version
    return_sequences: bool
    return_state: bool
    go_backwards: bool
    stateful: bool
    time_major: bool
    zero_output_for_mask: bool
    drops_out: bool

    @property
    def state_count(self) -> int:
        return sum(cell.state_count for cell in self.cells)

    def __call__(self, call: LayerCall) -> list[KerasTensor]:
        output, states = self.lower(call, initial_states(call))
        mask = call.mask if self.return_sequences and hands_mask_on(self.version) else None
        return [KerasTensor(output, mask), *map(KerasTensor, states if self.return_state else ())]

    def lower(self, call: LayerCall, initial: Sequence[Node]) -> tuple[Node, list[Node]]:
        """The output, and the final states."""
        build, x, mask = call.build, call.inputs[0].node, self.mask_in(call)
        self._check(call, initial)
        if self.time_major:
            x, mask = build.move_axis(x, 0, 1), mask and build.move_axis(mask, 0, 1)
        if mask and mask.shape == (*x.shape[:2], 1):
            mask = build.squeeze(mask, [-1])
        kept = self._kept_states(call, x)
        initial = self._starting_states(build, initial, kept)
        result, mask = run_cells(build, self.cells, x, initial, mask, self.go_backwards)
        x, states = result.sequence, list(result.states)
        call.updates.update(zip(kept, states, strict=False))
        y = self._masked(build, x, mask, bool(initial)) if mask else x
        if self.return_sequences:
            return build.move_axis(y, 1, 0) if self.time_major else y, states
        last = states[-self.cells[-1].state_count]
        is_output = y is x and isinstance(self.cells[-1], Recurrent)
        return last if is_output else build.index(y, (slice(None), -1)), states

    def mask_in(self, call: LayerCall) -> Node | None:
        """Keras 3 passes a mask by itself only to a call that has no other tensors."""
        implied = call.arguments.get("mask", None) is None
        return None if self.version.major > 2 and implied and initial_states(call) else call.mask

    def _check(self, call: LayerCall, initial: Sequence[Node]) -> None:
        shape = call.inputs[0].node.shape
        if len(shape) != 3:
            raise LayerError(f"it takes (batch, steps, features), not {describe(shape)}")
        if self.time_major and shape[0] == 1:
            raise LayerError("it is time_major, so its steps lie along the model's batch axis")
        if len(initial) not in (0, self.state_count):
            raise LayerError(f"it takes {self.state_count} initial states, not {len(initial)}")
        if self.drops_out:
            call.refuse_training("is random")
        if len(self.cells) > 1 and (
            (call.mask and not self.version.at_least(2, 2, 5) and self.version.multi_backend)
            or ((initial or self.return_state) and not self.version.at_least(2, 2, 3))
        ):
            raise LayerError(f"Keras {self.version.text} mixes up the states of stacked cells")

    def _kept_states(self, call: LayerCall, x: Node) -> list[Node]:
        """A stream carries its state anyway, so only a fixed length needs it kept."""
        if not self.stateful or x.shape[1] is None:
            return []
        shapes = [shape for cell in self.cells for shape in cell.state_shapes]
        return [call.build.state((x.shape[0], *shape)) for shape in shapes]

    def _starting_states(
        self, build: Builder, given: Sequence[Node], kept: Sequence[Node]
    ) -> Sequence[Node]:
        if not (given and kept) or self.version.multi_backend or self.version.major > 2:
            return given or kept
        # tf.keras uses the given states only while the kept ones are all zero.
        peak = build.reduce(build.activate(build.concat(kept, -1), "abs"), "max", [0, 1])
        return [build.where(peak, old, new) for old, new in zip(kept, given, strict=True)]

    def _masked(self, build: Builder, sequence: Node, mask: Node, has_initial: bool) -> Node:
        """A masked step repeats the output before it, and that starts as zeros."""
        if not self.zero_output_for_mask:
            # Up to Keras 2.2.4, it starts as the initial state instead.
            if not has_initial or (
                self.version.multi_backend and not self.version.at_least(2, 2, 5)
            ):
                return sequence
            mask = any_so_far(build, mask)
        return zero_masked_steps(build, sequence, mask)


def hands_mask_on(version: Version) -> bool:
    """In Keras 3.16 recurrent layers and wrappers use a mask, but those after them get none."""
    return not version.at_least(3, 16)


def initial_states(call: LayerCall) -> list[Node]:
    """Keras 2 lists them after the input, and Keras 3 passes them as an argument."""
    call.arguments.only("constants")
    named = call.tensors(("#1", "initial_state"))
    return [value.node for value in call.inputs[1:] or named]


def _cells_in(spec: Spec, visit: Visit) -> list[AnyCell]:
    inner = Visit(spec, visit.context)
    inner.config.ignore("dtype")
    if spec.kind == "StackedRNNCells" and spec.children:
        inner.config.ignore("cells")
        cells = [cell for child in spec.children for cell in _cells_in(child, visit)]
    elif spec.kind in _CELL_CLASSES and not is_foreign(spec):
        cells = [read_cell(inner)]
    elif visit.context.code and visit.context.code.has(spec):
        return [TracedCell(visit, spec)]
    else:
        raise LayerError(f"its cell is of the unknown class {spec.kind}", GIVE_THE_CODE)
    inner.finish()
    return cells


def read_run(visit: Visit) -> Run:
    config, spec = visit.config, visit.spec
    config.ignore("unroll", "use_cudnn", "input_dim", "input_length", "enable_caching_device")
    if spec.kind == "RNN":
        config.ignore("cell")
        config.only("num_constants", 0)
        cells = _cells_in(spec.children[0], visit)
    else:
        cells = [read_cell(visit)]
    configs = [inner.config for inner in (spec, *spec.walk())]
    return Run(
        cells,
        visit.version,
        config.flag("return_sequences"),
        config.flag("return_state"),
        config.flag("go_backwards"),
        config.flag("stateful"),
        config.flag("time_major"),
        config.flag("zero_output_for_mask"),
        any(inner.get("dropout") or inner.get("recurrent_dropout") for inner in configs),
    )


def once_if_stateful(stateful: bool, lowering: LayerFunction) -> LayerFunction:
    """Calls of one stateful layer would share their state, in an order that the file omits."""
    calls: list[LayerCall] = []

    def lower(call: LayerCall) -> Result | Sequence[Result]:
        calls.append(call)
        if len(calls) > 1:
            raise LayerError("it is stateful, and is called more than once")
        return lowering(call)

    return lower if stateful else lowering


@visits(*CELLS, "RNN", weighted=True)
def recurrent(visit: Visit) -> LayerFunction:
    run = read_run(visit)
    return once_if_stateful(run.stateful, run)


@visits(*_CELL_CLASSES, weighted=True)
def single_step(visit: Visit) -> LayerFunction:
    """A cell that is called as a layer: (input, states) gives (output, states)."""
    cell = read_cell(visit)

    def lower(call: LayerCall) -> list[Node]:
        if visit.spec.config.get("dropout") or visit.spec.config.get("recurrent_dropout"):
            call.refuse_training("is random")
        states = [value.node for value in call.tensors(("#1", "states"))]
        result = cell.lower(call.build, call.build.expand_dims(call.x_of_rank(2), 1), states)
        return [result.states[0], *result.states]

    return lower


@reads("GRU", "CuDNNGRU")
def bare_gru(visit: Visit) -> Recurrent:
    run = read_run(visit)
    if run.go_backwards:
        visit.warn("it has go_backwards set, so give it the steps last to first.")
    assert isinstance(run.cells[0], Recurrent)
    return run.cells[0]
