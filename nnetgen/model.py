"""What a reader gives: graphs to compile, or bare layers to print."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nnetgen.errors import NnetgenError
from nnetgen.ir import Array, Graph, Node, Shape
from nnetgen.nn import Layer
from nnetgen.options import ReadOptions

Framework = Literal[
    "Keras", "ONNX", "TensorFlow", "TFLite", "PyTorch", "Torch7", "NAM", "RTNeural", "a front end"
]


@dataclass(frozen=True)
class Source:
    """Where a model came from, so that its own framework can be asked to run it."""

    path: Path
    options: ReadOptions
    framework: Framework
    description: str  # such as "Keras 2.2.4, whole-model HDF5"
    # Every file that was read: the model, its architecture and its plugins.
    files: tuple[Path, ...]


@dataclass(frozen=True, eq=False)
class Sample:
    """One run of the source in its own framework. Arrays are by port name."""

    description: str  # of the inputs
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Model:
    source: Source
    # By entry point. A model with only one calls it "".
    entries: Mapping[str, Graph]
    # The class that each layer has in the source, by layer name.
    layer_kinds: Mapping[str, str]
    warnings: tuple[str, ...] = ()
    # The shapes of the source's inputs that --constant and --state have taken from the ports.
    closed_inputs: Mapping[str, Shape] = field(default_factory=dict)
    # Whether the source computes in floats of 16 bits, so that float32 cannot match it closely.
    half_precision: bool = False
    # Whether it rounds floats to 8 bits between layers, so that a last bit can move a result far.
    quantizes_inputs: bool = False
    # What the source's framework gave at conversion, if an exporter came between.
    samples: tuple[Sample, ...] = ()
    # Reads it again with `ReadOptions.released_form`.
    read_released_form: "Callable[[], Model] | None" = None
    calibration: "Calibration | None" = None  # if --activations has made it of a float model
    # What the file says of the model's use, such as its sample rate. Each becomes a macro.
    properties: Mapping[str, int | float] = field(default_factory=dict)

    core: "Core | None" = None  # if --front-end or --slide has built it around the source's model
    notes: tuple[str, ...] = ()  # for `inspect`

    def only_entry(self) -> tuple[str, Graph]:
        if len(self.entries) > 1:
            raise NnetgenError(
                f"{self.source.path} has several entry points. "
                f"Pick one with --entry: {', '.join(self.entries)}."
            )
        return next(iter(self.entries.items()))


@dataclass(frozen=True, eq=False)
class Core:
    model: Model
    # From the whole model's inputs to this one's. For windows, a first axis counts them.
    feeding: Graph


@dataclass(frozen=True, eq=False)
class CalibratedEntry:
    """How the integer nodes of an entry point came from the float ones."""

    floats: Graph  # after the passes
    integers: Mapping[Node, Node]  # for each of its nodes that has been quantised
    others: Mapping[Node, Node]  # what stands for each of the rest
    # For a quantised node, the values past which saturation does no harm.
    what_matters: Mapping[Node, tuple[float, float]]
    data: Sequence[Array]  # for each input, with the examples on axis 0
    errors: Mapping[str, float]  # each output's RMS error on that data, as a share of its peak


@dataclass(frozen=True, eq=False)
class Calibration:
    original: Model
    entries: Mapping[str, CalibratedEntry]

    @property
    def errors(self) -> dict[str, float]:
        return {
            f"{name}/{output}".lstrip("/"): error
            for name, entry in self.entries.items()
            for output, error in entry.errors.items()
        }


@dataclass(frozen=True, eq=False)
class LayerSet:
    """A model's weighted layers, in the file's order and without their wiring."""

    source: Source
    layers: Mapping[str, Layer]
    layer_kinds: Mapping[str, str]
    # Scalars stored beside the layers, such as LPCNet's lpc_gamma, lookahead and flag_e2e.
    parameters: Mapping[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
