"""Which precision each layer gets. Passes whose choices depend on that ask here."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from nnetgen.ir import DType, Graph, ops
from nnetgen.ir.graph import in_order
from nnetgen.options import CodeOptions, Precision
from nnetgen.quant.rounding import MOST_INT8_INPUTS

# A layer is minor below both this many weights and this share of the model's.
_MINOR_WEIGHTS = 1024
_MINOR_SHARE = 0.05
# A last layer is a narrow head within both this many inputs and this share of the model's weights.
_HEAD_INPUTS = 16
_HEAD_SHARE = 0.02


@dataclass(frozen=True)
class Policy:
    precision: Precision = "float32"
    kept_float: frozenset[str] = frozenset()  # layers
    activations: DType | None = None  # of a model that is to be calibrated
    raised: frozenset[str] = frozenset()  # its layers that are to be in int16
    halved: frozenset[str] = frozenset()  # the layers of an int8 model that are in float16

    @staticmethod
    def of(options: CodeOptions) -> "Policy":
        kept, raised = frozenset(options.keep_float), frozenset(options.int16)
        if options.activations:
            return Policy("float32", kept, DType(options.activations), raised)
        return Policy(options.precision, kept)

    @property
    def needs_normalized_inputs(self) -> bool:
        """The inputs of an int8 matmul share one scale, so their normalisation must stay."""
        return self.precision == "int8" or self.activations is not None

    def quantizes_inputs(self, layer: str) -> bool:
        return self.precision == "int8" and layer not in self.kept_float

    def may_merge_weights_of(self, layer: str) -> bool:
        """Whether its weights may go into another layer's, and so take that one's precision."""
        return layer not in self.kept_float

    def for_table(self, layer: str) -> Precision:
        """Where int8 would cost accuracy and gain no speed, an int8 model uses float16."""
        return "float32" if self.precision == "float32" or layer in self.kept_float else "float16"

    def for_matrix(self, layer: str, shape: tuple[int, ...], held: bool) -> Precision:
        """A matrix stays wider where scales and padding would leave it no smaller. A `held` one is
        used too seldom for its speed to matter."""
        inputs, outputs = shape
        if self.quantizes_inputs(layer) and not held and layer not in self.halved:
            if inputs > MOST_INT8_INPUTS:
                return "float16"
            return "float32" if inputs < 4 or outputs <= 4 else "int8"
        return "float32" if inputs <= 2 else self.for_table(layer)

    def sparing_minor_layers(self, graphs: Iterable[Graph]) -> "Policy":
        """int8 would only add error in a layer too small for it to save anything, such as a
        classifier's last."""
        if self.precision != "int8":
            return self
        sizes = _weights_by_layer(graphs)
        limit = min(_MINOR_WEIGHTS, _MINOR_SHARE * sizes.total())
        minor = {layer for layer, size in sizes.items() if size < limit}
        return replace(self, kept_float=self.kept_float | minor)

    def sparing_narrow_heads(self, graphs: Collection[Graph]) -> "Policy":
        """The rounding of a last layer's inputs goes straight to the outputs, and few inputs do not
        average it out. With so few, int8 also saves little, beside its scales and sums."""
        sizes = _weights_by_layer(graphs)
        weighted = [x for graph in graphs for x in graph.nodes if isinstance(x.op, ops.Weighted)]
        inner = set(in_order([x for node in weighted for x in node.operands]))
        unfit = {
            node.layer
            for node in weighted
            if node in inner
            or not (isinstance(node.op, ops.Linear) and len(node.op.weights) <= _HEAD_INPUTS)
        }
        small = {layer for layer, size in sizes.items() if size < _HEAD_SHARE * sizes.total()}
        return replace(self, halved=frozenset(small - unfit))


def _weights_by_layer(graphs: Iterable[Graph]) -> Counter[str]:
    arrays = {
        id(values): (node.layer, values.size)
        for graph in graphs
        for node in graph.all_nodes
        for values in vars(node.op).values()
        if isinstance(values, np.ndarray) and values.ndim > 1
    }
    sizes: Counter[str] = Counter()
    for layer, size in arrays.values():
        sizes[layer] += size
    return sizes
