"""What a user may say about a model and about the code. Every command takes the same options."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args

from nnetgen import limits
from nnetgen.errors import NnetgenError

Format = Literal["model", "layers", "xiph"]
Precision = Literal["float32", "float16", "int8"]
Activations = Literal["int8", "int16"]
PortTypes = Literal["float", "integer"]
Goal = Literal["speed", "size"]
Package = Literal["arduino", "esp-idf", "zephyr"]
# An .npz file, or the arrays that it would hold.
Data = Path | str | Mapping[str, Any]

_FLAGS = {
    "constants": "constant",
    "front_ends": "front-end",
    "input_shapes": "input-shape",
    "plugins": "plugin",
    "states": "state",
}


def flags_given(options: "ReadOptions | CodeOptions", names: Container[str]) -> list[str]:
    """The flags of those fields among `names` that are not at their defaults."""
    defaults = type(options)()
    return [
        "--" + _FLAGS.get(field.name, field.name.replace("_", "-"))
        for field in fields(options)
        if field.name in names
        and getattr(options, field.name) not in (getattr(defaults, field.name), [], "")
    ]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a model. Each field is the command-line option of the same name."""

    arch: str | None = None
    keras_version: str | None = None
    plugins: Sequence[Path] = ()
    epoch: int | None = None
    best: bool = False
    allow_missing: bool = False
    trust: bool = False
    key: str | None = None
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    # By input name; "" stands for the only input. None in a shape is the time axis.
    input_shapes: Mapping[str, tuple[int | None, ...]] = field(default_factory=dict)
    steps: int | None = None
    hold: Sequence[str] = ()
    constants: Mapping[str, Sequence[float]] = field(default_factory=dict)
    # For each output that is state, the input that it is fed back to.
    states: Mapping[str, str] = field(default_factory=dict)
    entry: str | None = None
    front_ends: Sequence[Path | str] = ()  # in the order in which they run
    slide: int | None = None
    sample_rate: int | None = None
    ports: PortTypes | None = None  # by default the file's own, if it is quantised
    # Values in one example of each input, by name or as "input_0". It fixes the time axis of a
    # model that cannot stream, where data is at hand.
    example_sizes: Mapping[str, int] = field(default_factory=dict)
    # Reads the model as release 0.1.0 did, faults included, to find how its weights files lie.
    released_form: bool = False

    def gives_shape(self, name: str) -> bool:
        return name in self.input_shapes or "" in self.input_shapes


@dataclass(frozen=True, kw_only=True)
class CodeOptions:
    """What code to write. Each field is the command-line option of the same name."""

    name: str | None = None
    format: Format = "model"
    precision: Precision = "float32"
    keep_float: Sequence[str] = ()
    activations: Activations | None = None
    calibrate: Data | None = None
    int16: Sequence[str] = ()
    optimize: Goal = "speed"
    block: int | None = None
    target: str = "generic"
    run_on: str | None = None  # "host" or a target. By default, the target that the code is for.
    self_test: bool = False
    max_flash: int | None = None  # in bytes
    max_ram: int | None = None
    ports_in_scratch: bool = False
    shared_scratch: bool = False
    on_demand: Sequence[str] = ()
    single_file: bool = False
    package: Package | None = None
    weights_file: bool = False
    weights_version: int | None = None  # by default 1, unless that cannot hold the model
    nnet_source: str | None = None
    nnet_header: str | None = None
    lpc_gamma: float | None = None
    lookahead: int | None = None

    def __post_init__(self) -> None:
        for option, choices in (("format", Format), ("precision", Precision), ("optimize", Goal)):
            if getattr(self, option) not in get_args(choices):
                raise NnetgenError(f"--{option} must be one of: {', '.join(get_args(choices))}.")
        self._check_calibration()
        self._follow_package()
        if self.weights_file and self.self_test:
            raise NnetgenError("--self-test needs the weights built in: drop --weights-file.")
        if self.weights_version not in ((None, 1, 2) if self.weights_file else (None,)):
            raise NnetgenError("--weights-version must be 1 or 2, and needs --weights-file.")
        if self.block is not None and not 1 <= self.block <= limits.BLOCK_STEPS:
            raise NnetgenError(f"--block must be from 1 to {limits.BLOCK_STEPS}.")

    def _follow_package(self) -> None:
        """A package is for a microcontroller, and holds one source file and a self-test."""
        if self.package is None:
            return
        if self.package not in get_args(Package):
            raise NnetgenError(f"--package must be one of: {', '.join(get_args(Package))}.")
        if self.weights_file or self.format != "model":
            raise NnetgenError("--package needs --format model, and the weights built in.")
        implied: dict[str, object] = {"single_file": True, "self_test": True}
        if self.target == "generic":
            # Code for either is right on any processor. No ESP32 has Arm's DSP instructions.
            target = "riscv32" if self.package == "esp-idf" else "cortex-m4"
            implied |= {"target": target, "run_on": self.run_on or "host"}
        for name, value in implied.items():
            object.__setattr__(self, name, value)

    def _check_calibration(self) -> None:
        if self.activations not in (None, *get_args(Activations)):
            raise NnetgenError("--activations must be int8 or int16.")
        if self.activations and self.calibrate is None:
            raise NnetgenError("--activations needs --calibrate X.npz, with typical inputs.")
        if not self.activations and (self.calibrate is not None or self.int16):
            raise NnetgenError("--calibrate and --int16 need --activations int8 or int16.")
        if self.activations and self.precision == "float16":
            raise NnetgenError("with --activations, the weights are int8. Drop --precision.")
        for layer in sorted(set(self.int16) & set(self.keep_float)):
            raise NnetgenError(f"{layer} is named by both --int16 and --keep-float.")
