"""The options that commands share, in the groups that --help shows."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from nnetgen.options import Activations, Format, Goal, Package, PortTypes, Precision
from nnetgen.targets import TARGETS

Function = TypeVar("Function", bound=Callable[..., Any])
FILE = click.Path(path_type=Path)


class GroupedOption(click.Option):
    def __init__(self, *args: Any, group: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.group = group


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                groups.setdefault(getattr(parameter, "group", "Options"), []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _names(ctx: click.Context, parameter: click.Parameter, values: Sequence[str]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def _shapes(
    ctx: click.Context, parameter: click.Parameter, values: Sequence[str]
) -> dict[str, tuple[int | None, ...]]:
    shapes = {}
    for value in values:
        name, _, listed = value.rpartition("=")
        words = [word.strip() for word in listed.split(",")]
        if words.count("time") > 1 or not all(
            word == "time" or (word.isdecimal() and int(word)) for word in words
        ):
            raise click.BadParameter(f"{value!r} is not like 1,time,40 or features=1,49,10.")
        shapes[name] = tuple(None if word == "time" else int(word) for word in words)
    return shapes


def _constants(
    ctx: click.Context, parameter: click.Parameter, values: Sequence[str]
) -> dict[str, list[float]]:
    constants = {}
    for value in values:
        name, _, listed = value.rpartition("=")
        # A float would round a long integer.
        constants[name] = [
            (click.INT if re.fullmatch(r"-?\d{16,19}", word) else click.FLOAT)(word, parameter, ctx)
            for word in listed.split(",")
        ]
        if not name or not all(map(math.isfinite, constants[name])):
            raise click.BadParameter(f"{value!r} is not like rate=16000 or gains=1,0.5.")
    return constants


def _pairs(ctx: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    pairs = {}
    for value in _names(ctx, parameter, values):
        output, _, fed = value.partition("=")
        if not output or not fed or output in pairs:
            raise click.BadParameter(f"{value!r} is not like state_out=state_in, once each.")
        pairs[output] = fed
    return pairs


def _bytes(ctx: click.Context, parameter: click.Parameter, value: str | None) -> int | None:
    if value is None:
        return None
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(?:([KMG])I?)?B?", value.strip().upper())
    if not found:
        raise click.BadParameter(f"{value!r} is not a size like 4096, 256K or 1.5M.")
    return int(float(found[1]) * 1024 ** " KMG".index(found[2] or " "))


def _group(
    title: str, *options: tuple[str, str, str, dict[str, Any]]
) -> Callable[[Function], Function]:
    """Each option is its declarations, its metavar, its help and click's further settings."""

    def decorate(function: Function) -> Function:
        for declared, metavar, text, settings in reversed(options):
            function = click.option(
                *declared.split(),
                cls=GroupedOption,
                group=title,
                metavar=metavar or None,
                help=text,
                **settings,
            )(function)
        return function

    return decorate


def _choice(choices: object, default: str) -> dict[str, Any]:
    return {"type": click.Choice(get_args(choices)), "default": default, "show_default": True}


_NAMES: dict[str, Any] = {"multiple": True, "callback": _names}
_POSITIVE: dict[str, Any] = {"type": click.IntRange(min=1)}
_FLAG: dict[str, Any] = {"is_flag": True}

# fmt: off
reading = _group(
    "To open the file",
    ("--arch", "FILE", "The model's code or architecture: file.py:callable, which builds it, "
     "file.py, which defines its custom classes, or Keras JSON. Python files are run.", {}),
    ("--trust", "", "Let PyTorch load a file that is code: TorchScript, .pt2 or a pickled module.",
     _FLAG),
    ("--key", "A.B", "Which network to take from a file that holds several.", {}),
    ("--epoch", "N", "In a training folder, the checkpoint of this number.",
     {"type": click.IntRange(min=0)}),
    ("--best", "", "In a training folder, the checkpoint named best.", _FLAG),
    ("--allow-missing", "", "Keep a PyTorch class's initial values where the checkpoint has none.",
     _FLAG),
    ("--keras-version", "VERSION", "Read the file as this version of Keras meant it.", {}),
    ("--plugin plugins", "FILE.py", "Describes custom Keras layers. May be repeated.",
     {"multiple": True, "type": FILE}),
)
shaping = _group(
    "To choose the inputs and outputs",
    ("--entry", "NAME", "One entry point of a model that has several.", {}),
    ("--inputs", "A,B", "Cut the graph: the caller supplies these layers' results.", _NAMES),
    ("--outputs", "C,D", "Cut the graph: keep only what these layers need.", _NAMES),
    ("--input-shape input_shapes", "[NAME=]1,time,40", "An input's shape, batch included. "
     "`time` marks the axis that streams.", {"multiple": True, "callback": _shapes}),
    ("--steps", "N", "Fix a free time axis at N steps.", _POSITIVE),
    ("--hold", "INPUT", "This input changes rarely: give it a setter.", _NAMES),
    ("--constant constants", "INPUT=VALUE", "Fix an input now.",
     {"multiple": True, "callback": _constants}),
    ("--state states", "OUTPUT=INPUT", "Keep this output in the state, and feed it to this input.",
     {"multiple": True, "callback": _pairs}),
    ("--on-demand", "OUTPUT", "Give this output a getter, which computes one value at a time.",
     _NAMES),
)
listening = _group(
    "To take audio or a stream",
    ("--front-end front_ends", "FILE", "Run this first: another model, or a JSON description of "
     "audio features. May be repeated.", {"multiple": True, "type": FILE}),
    ("--slide", "N", "Slide a model's fixed window over a stream, and answer every N steps.",
     _POSITIVE),
    ("--sample-rate", "HZ", "The rate of the model's audio, if its file does not say.", _POSITIVE),
)
quantizing = _group(
    "To quantise",
    ("--precision", "", "How weight matrices are stored.", _choice(Precision, "float32")),
    ("--activations", "", "Compute in integers only, with int8 weights. It needs --calibrate.",
     {"type": click.Choice(get_args(Activations))}),
    ("--calibrate", "X.npz|X.wav", "Typical inputs, from which the ranges are chosen.",
     {"type": FILE}),
    ("--keep-float", "LAYER", "Keep this layer in float32.", _NAMES),
    ("--int16", "LAYER", "With --activations int8, give this layer 16 bits.", _NAMES),
    ("--ports", "", "Whether a quantised model takes and gives floats or integers.  "
     "[default: as its file does, or integer with --activations]",
     {"type": click.Choice(get_args(PortTypes))}),
)
targeting = _group(
    "To fit the processor and its memory",
    ("--target", "NAME", f"The processor to tune for: {', '.join(TARGETS)}.",
     {"default": "generic", "show_default": True}),
    ("--run-on", "host|NAME", "Where the code runs.  [default: the target's emulator]", {}),
    ("--optimize", "", "What to favour. `size` implies --block 1.", _choice(Goal, "speed")),
    ("--block", "N", "Steps that `process` works on at once. It sets the scratch size.", _POSITIVE),
    ("--ports-in-scratch", "", "Make room for the inputs and outputs in the scratch.", _FLAG),
    ("--shared-scratch", "", "Keep the scratch apart from the state, for states to share.", _FLAG),
    ("--max-flash", "SIZE", "Fail if weights and code need more than this, such as 256K.",
     {"callback": _bytes}),
    ("--max-ram", "SIZE", "Fail if state and stack need more than this.", {"callback": _bytes}),
)
coding = _group(
    "To fit your project",
    ("--name", "NAME", "Prefix of files and symbols.  [default: the file's stem]", {}),
    ("--package", "", "Write a library for that system, with an example that tests and times it.",
     {"type": click.Choice(get_args(Package))}),
    ("--single-file", "", "Write one .c and one .h, with the runtime inside.", _FLAG),
    ("--self-test", "", "Also write NAME_self_test.c, to run on your own board.", _FLAG),
    ("--weights-file", "", "Write the weights to NAME.bin, to load at run time.", _FLAG),
    ("--weights-version", "1|2", "The format of NAME.bin.  [default: 1, if it can hold the model]",
     {"type": int}),
)
replacing = _group(
    "To replace LPCNet's dump_lpcnet.py",
    ("--format", "", "A whole forward pass, layers to wire up yourself, or xiph/LPCNet's data.",
     _choice(Format, "model")),
    ("--nnet-source", "FILE", "In the layers and xiph formats, the name of nnet_data.c.", {}),
    ("--nnet-header", "FILE", "In the layers and xiph formats, the name of nnet_data.h.", {}),
    ("--lpc-gamma", "G", "In the xiph format, LPC_GAMMA.  [default: the file's, or 1]",
     {"type": float}),
    ("--lookahead", "N", "In the xiph format, FEATURES_DELAY.  [default: the file's, or 2]",
     {"type": int}),
)
comparing = _group(
    "To choose the comparison",
    ("--against", "", "What computes the expected outputs. `source` is the file's own framework.",
     {"type": click.Choice(["numpy", "source", "keras"]), "default": "numpy",
      "show_default": True}),
    ("--reference", "X.npz", "Stored inputs and expected outputs.", {"type": FILE}),
    ("--input", "X.npz|X.wav", "Real inputs, in place of random ones.", {"type": FILE}),
    ("--seed", "N", "Of the random inputs.", {"type": click.IntRange(min=0), "default": 0}),
    ("--rtol", "R", "The error allowed, as a share of each output's peak.", {"type": float}),
    ("--atol", "A", "A further absolute error allowed.", {"type": float}),
    ("--max-accuracy-drop", "POINTS", "With `labels` in the data, the percentage points of "
     "accuracy that the C may lose.", {"type": float}),
    ("--generated", "DIR", "Check the sources in this folder, and that they are up to date.",
     {"type": FILE}),
)
reporting = _group(
    "To report",
    ("--layers", "", "Give each layer's error too.", {"is_flag": True}),
    ("--junit", "FILE", "Write JUnit XML, for a CI server.", {"type": FILE}),
    ("--html", "FILE", "Write a page that plots error by layer and over time.", {"type": FILE}),
)
# fmt: on


def model_options(function: Function) -> Function:
    """The model's path and every option that describes it or its code."""
    function = click.option("--json", "as_json", is_flag=True, help="Print results as JSON.")(
        function
    )
    for group in (replacing, coding, targeting, quantizing, listening, shaping, reading):
        function = group(function)
    return click.argument("model", type=FILE)(function)


def select(options_class: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's options that are fields of an options class."""
    return {field.name: given[field.name] for field in fields(options_class) if field.name in given}
