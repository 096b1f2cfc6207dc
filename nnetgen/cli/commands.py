"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import os
import re
import sys
import time
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from nnetgen import build_rules
from nnetgen.cli.arguments import (
    FILE,
    Function,
    GroupedCommand,
    comparing,
    model_options,
    reporting,
    select,
)
from nnetgen.cli.messages import warn, working
from nnetgen.errors import BudgetError, ModelError, NnetgenError, printable
from nnetgen.options import CodeOptions, ReadOptions
from nnetgen.version import VERSION

FAILED = 1
BAD_INPUT = 2

EXAMPLES = """\b
Examples:
  nnetgen model.h5 -o build/                    write C into build/
  nnetgen model.h5 -o build/ --precision int8   with 8-bit weights
  nnetgen model.h5 -o build/ --activations int8 --calibrate x.npz
                                                in integers only
  nnetgen model.tflite -o Model --package arduino
                                                as an Arduino library
  nnetgen inspect model.h5                      ports, layers and memory
  nnetgen check model.h5 --against keras        prove that the C matches Keras
  nnetgen generate --help                       every option
"""


class Commands(click.Group):
    """`nnetgen MODEL ...` is short for `nnetgen generate MODEL ...`."""

    command_class = GroupedCommand

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = [*self.commands, *(name for p in self.get_params(ctx) for name in p.opts)]
        if not args or args[0] in own:
            return super().parse_args(ctx, args)
        if re.fullmatch(r"\w+", args[0]) and not os.path.lexists(args[0]):
            likely = get_close_matches(args[0].lower(), self.commands, 1) or self.commands
            ctx.fail(f"{args[0]!r} is neither a command nor a file. Try {', '.join(likely)}.")
        return super().parse_args(ctx, ["generate", *args])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NnetgenError as error:
            click.echo(f"error: {printable(str(error))}", err=True)
            sys.exit(FAILED if isinstance(error, BudgetError) else BAD_INPUT)


def _path_option(name: str, path: Path, text: str) -> Callable[[Function], Function]:
    def show(ctx: click.Context, parameter: click.Parameter, given: bool) -> None:
        if given:
            click.echo(path)
            ctx.exit()

    return click.option(name, is_flag=True, expose_value=False, callback=show, help=text)


@click.group(
    cls=Commands, epilog=EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(VERSION, prog_name="nnetgen", message="%(prog)s %(version)s")
@_path_option("--cmake-dir", build_rules.CMAKE_DIR, "Print the folder for CMake's nnetgen_DIR.")
@_path_option("--makefile", build_rules.MAKEFILE, "Print the path of the rules for Make.")
def main() -> None:
    """Compile a trained neural network into fast, dependency-free C.

    The exit status is 0 for success, 1 if a check or a budget fails, and 2 for bad input.
    """


def _load(path: Path, given: dict[str, Any], data: Any = None) -> Any:
    """The model or its layers, as the format needs. `data` can give a model its length."""
    from nnetgen import api, pipeline
    from nnetgen.calibrating import calibrated

    read, code = select(ReadOptions, given), CodeOptions(**select(CodeOptions, given))
    pipeline.refuse_inapplicable(ReadOptions(**read), code)
    if given["format"] != "model":
        loaded: Any = api.load_layers(path, **read)
    elif data is None:
        loaded = api.load(path, **read)
    else:
        loaded = api.load_for_data(path, ReadOptions(**read), data)
    for warning in loaded.warnings:
        warn(warning)
    return calibrated(loaded, code)


@main.command()
@click.option("-o", "--output", type=FILE, metavar="DIR", help="Where to write.")
@click.option("--depfile", type=FILE, metavar="FILE", help="Also write a Make rule of the inputs.")
@model_options
def generate(
    model: Path, output: Path | None, depfile: Path | None, as_json: bool, **given: Any
) -> None:
    """Write C sources and the runtime into a folder."""
    from nnetgen import api
    from nnetgen.cli import printing

    if output is None and given["format"] != "xiph":
        raise click.UsageError("Missing option '-o' / '--output'.")
    output = output or Path()  # as with dump_lpcnet.py
    with working():
        loaded = _load(model, given)
        files = api.generate(loaded, output, depfile, **select(CodeOptions, given))
    errors = loaded.calibration.errors if given["activations"] and loaded.calibration else {}
    if as_json:
        printing.as_json({"files": files} | ({"calibration_errors": errors} if errors else {}))
        return
    click.echo(f"Wrote {', '.join(str(path.relative_to(output)) for path in files)} to {output}")
    for name, error in errors.items():
        click.echo(
            printable(
                f"On the calibration data, {name} has an RMS error of {error:.2%} of its peak."
            )
        )


@main.command()
@model_options
def inspect(model: Path, as_json: bool, **given: Any) -> None:
    """Show ports, layers, delay, work and memory."""
    from nnetgen import api
    from nnetgen.cli import costs, printing

    try:
        with working():
            summary = api.inspect(_load(model, given), **select(CodeOptions, given))
    except ModelError as error:
        if as_json:
            printing.as_json({"problems": error.problems})
        raise
    (printing.as_json if as_json else costs.summary)(summary)
    summary.require_within_budgets()


@main.command()
@comparing
@reporting
@model_options
def check(model: Path, junit: Path | None, html: Path | None, as_json: bool, **given: Any) -> None:
    """Compile the C and compare it with Python."""
    from nnetgen import api, emit
    from nnetgen.cli import printing, tables
    from nnetgen.verify import reports
    from nnetgen.verify.check_options import CheckOptions

    options, start = select(CheckOptions, given), time.monotonic()
    named = [
        model,
        *given["plugins"],
        *given["front_ends"],
        *filter(None, map(given.get, ("input", "reference", "calibrate"))),
    ]
    named += [Path(re.sub(r"(?<=\.py):\w+$", "", given["arch"]))] if given["arch"] else []
    emit.check_writable([path for path in (junit, html) if path], named, given["generated"])
    try:
        if html:
            reports.require_plotting()
            options["layers"] = True
        with working():
            loaded = _load(model, given, CheckOptions(**options).data)
            named += loaded.source.files
            report = api.check(loaded, **options)
    except NnetgenError as error:
        # Without it, a CI server would show the file of the run before.
        text = reports.junit_of_error(str(error), model.name, time.monotonic() - start)
        emit.write_files({junit: text} if junit else {}, named)
        raise
    for warning in report.warnings:
        warn(warning)
    (printing.as_json if as_json else tables.report)(report)
    files = {junit: reports.junit(report, model.name, time.monotonic() - start)} if junit else {}
    emit.write_files(files | ({html: reports.html(report, model.name)} if html else {}), named)
    sys.exit(0 if report.passed else FAILED)


@main.command()
@click.option(
    "--input", "data", type=FILE, required=True, metavar="X.npz|X.wav", help="The inputs."
)
@click.option(
    "-o", "--output", type=FILE, required=True, metavar="Y.npz|Y.wav", help="The outputs."
)
@model_options
def run(model: Path, data: Path, output: Path, as_json: bool, **given: Any) -> None:
    """Run the compiled C on your data."""
    from nnetgen import api, emit
    from nnetgen.audio import as_wav
    from nnetgen.cli import printing
    from nnetgen.examples import as_npz, read_arrays

    arrays = read_arrays(data)
    with working():
        loaded = _load(model, given, arrays)
        compiled = api.compile(loaded, **select(CodeOptions, given))
        outputs = compiled.run(arrays)
        named = {f"output_{index}": values for index, values in enumerate(outputs)}
        rate = getattr(arrays.get("input_0"), "rate", compiled.entry.sample_rate)
        is_wav = output.suffix.lower() == ".wav"
        content = as_wav(compiled.entry, outputs, rate) if is_wav else as_npz(named)
        emit.write_files({output: content}, [data, *loaded.source.files])
    if as_json:
        printing.as_json({"file": output, "shapes": {k: v.shape for k, v in named.items()}})
    else:
        click.echo(f"Wrote {', '.join(f'{k} {v.shape}' for k, v in named.items())} to {output}")


@main.command()
@model_options
def bench(model: Path, as_json: bool, **given: Any) -> None:
    """Time the compiled C, or count its instructions on a target."""
    from nnetgen import api
    from nnetgen.cli import costs, printing

    with working():
        loaded = _load(model, given)
    timings = api.bench(loaded, **select(CodeOptions, given))
    (printing.as_json if as_json else costs.timings)(timings)
