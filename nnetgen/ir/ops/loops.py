"""A loop over steps, whose body is a graph."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nnetgen.errors import LayerError
from nnetgen.ir.ops.base import Op
from nnetgen.ir.shapes import common_length, step_size
from nnetgen.ir.time_rules import PER_STEP, Carry, TimeRule
from nnetgen.ir.types import TensorType

if TYPE_CHECKING:
    from nnetgen.ir.graph import Graph


@dataclass(frozen=True, eq=False)
class Scan(Op):
    """Runs `body`, a graph of fixed shapes, for each position along axis 0 of its sequences.

    The operands are the sequences, the body's other inputs, and the first value of each of its
    states. The results are each of its outputs at every step, and then the last states.
    """

    body: "Graph"
    sequences: int

    def results(self, *operands: TensorType) -> list[TensorType]:
        shapes = [x.shape for x in operands[: self.sequences]]
        steps = common_length((shape[0] for shape in shapes), shapes)
        given = [
            x.with_shape(x.shape[index < self.sequences :]) for index, x in enumerate(operands)
        ]
        wanted = [x.type for x in (*(port.node for port in self.body.inputs), *self.body.updates)]
        if given != wanted:
            raise LayerError(f"its body takes {', '.join(map(str, wanted))}")
        outputs = (port.node.type for port in self.body.outputs)
        return [
            *(y.with_shape((steps, *y.shape)) for y in outputs),
            *wanted[len(self.body.inputs) :],
        ]

    def infer(self, *operands: TensorType) -> TensorType:
        return self.results(*operands)[0]

    def time_rule(self, x: TensorType, result: TensorType) -> TimeRule:
        return Carry() if self.body.updates else PER_STEP

    def macs(self, result: TensorType, *operands: TensorType) -> int:
        return step_size(result.shape[:1]) * sum(node.macs for node in self.body.nodes)
