"""The command line: builds, checks, races and reports."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import get_args

import click

from bench import (
    boards,
    bounds,
    cases,
    chart,
    conversion,
    library,
    manual,
    ours,
    outside,
    peers,
    tables,
    tiny,
    wasm,
)
from bench.cases import BUILD, LPCNET, NARROW, ROOT, SHAPES, TINY, Case
from bench.contender import Contender, check
from bench.race import race
from bench.results import Measurement, Results
from nnetgen.options import Precision

MODELS = (*SHAPES, *NARROW, LPCNET, *TINY)
Builders = dict[str, Callable[[str, Case], list[Contender]]]
BUILDS = {"": library.DEFAULT, "-native": library.NATIVE, "-avx2": library.DEFAULT_AVX2}
OURS: Builders = {
    **{
        precision + build: partial(ours.by_step, precision=precision, flags=flags)
        for precision in get_args(Precision)
        for build, flags in BUILDS.items()
        if not (build and precision == "float16")
    },
    **{f"process{build}": partial(ours.by_block, flags=flags) for build, flags in BUILDS.items()},
    **{f"tree{build}": partial(ours.by_tree, flags=BUILDS[build]) for build in ("", "-avx2")},
}
PEERS: Builders = {
    "litert": partial(peers.litert, precision="float32"),
    "litert-int8": partial(peers.litert, precision="int8"),
    "onnxruntime": peers.onnxruntime,
    "emx": peers.emx,
}
BUILDERS: Builders = {**OURS, **PEERS, "bounds": bounds.contenders}
PARTS = (*BUILDERS, "conversion", "tiny", "wasm", "boards")


def _some_of(
    flag: str, choices: Sequence[str]
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def parse(context: click.Context, option: click.Parameter, text: str | None) -> list[str]:
        names = text.split(",") if text else choices
        chosen = {click.Choice(choices).convert(name, option, context) for name in names}
        return [name for name in choices if name in chosen]

    return click.option(flag, metavar="A,B", callback=parse, help=f"Of: {', '.join(choices)}.")


def _setting(with_peers: bool) -> dict[str, str]:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    compiler = subprocess.check_output([*library.COMPILER, "--version"], text=True)
    versions = {package: version(package) for package in peers.PACKAGES if with_peers}
    return {"Processor": processor, "Compiler": compiler.splitlines()[0], **versions}


def _build(case: Case, parts: Sequence[str]) -> list[Contender]:
    click.echo(f"Building {case.name}", err=True)
    builders = BUILDERS if case.name in SHAPES else OURS
    return [each for name in parts if name in builders for each in builders[name](name, case)]


def _measure(case: Case, contenders: list[Contender], seconds: float) -> Iterator[Measurement]:
    click.echo(f"Timing {case.name}", err=True)
    errors = {each: check(each, case) for each in contenders}
    right = [each for each, error in errors.items() if error is None or error.passed]
    times = dict(zip(right, race(right, case, seconds), strict=True))
    for each, error in errors.items():
        yield Measurement(
            case.name, each.name, each.form, times.get(each), error, each.weight_bytes
        )


@click.command()
@_some_of("--models", MODELS)
@_some_of("--only", PARTS)
@click.option("--seconds", type=click.FloatRange(0), default=10, help="Of timing, for each model.")
@click.option(
    "--peers",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of further peers. See bench/outside.py.",
)
def main(models: list[str], only: list[str], seconds: float, folder: Path | None) -> None:
    """Race nnetgen against its peers. A run of everything also rewrites the manual's figures.

    It needs Linux on x86-64 with AVX2, and the tools in .ci/target-packages.txt. Models and
    the peers' files are kept in build/bench: delete it to remake them.
    """
    chosen = cases.load([name for name in models if name not in TINY])
    if with_peers := any(name in PEERS for name in only):
        peers.export_missing([name for name in models if name in SHAPES])
    cost = conversion.measure() if LPCNET in models and "conversion" in only else None
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        fields = list(pool.map(partial(_build, parts=only), chosen))
    others = [outside.contenders(folder, case) if folder else [] for case in chosen]
    measurements = [
        measurement
        for case, contenders, more in zip(chosen, fields, others, strict=True)
        for measurement in _measure(case, contenders + more, seconds)
    ]
    quantized = cases.load([x for x in models if x in TINY and "tiny" in only], "bench.tiny_models")
    in_wasm = (x for x in chosen if "wasm" in only and x.name in wasm.MODELS)
    figures = {
        "MLPerf Tiny's shapes in int8": {x.name: tiny.measure(x, seconds) for x in quantized},
        "WebAssembly, in nanoseconds per step": {x.name: wasm.measure(x, seconds) for x in in_wasm},
        **{title: measure() for title, measure in boards.TABLES.items() if "boards" in only},
    }
    names = sorted({each.name for more in others for each in more})
    results = Results(_setting(with_peers), measurements, cost, figures, names)
    (BUILD / "results.json").write_text(json.dumps(asdict(results), indent=1), encoding="utf-8")
    made = tables.by_title(results)
    print("\n\n".join(f"### {title}\n\n{table}" for title, table in made.items()))
    if wrong := [each for each in measurements if each.nanoseconds is None]:
        lines = (f"  {each.model}, {each.form}: {each.error}" for each in wrong)
        sys.exit("\n".join(["These differ from Keras, and were not timed:", *lines]))
    if (tuple(models), tuple(only)) == (MODELS, PARTS):
        chart.draw(results, ROOT / "docs" / "performance.svg", BUILD / "performance.png")
        manual.update(made)


if __name__ == "__main__":
    main()
