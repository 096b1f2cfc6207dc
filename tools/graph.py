"""Prints a model's graph: python -m tools.graph MODEL [--after PASS] [nnetgen's options]."""

from pathlib import Path
from typing import Any

import click

import nnetgen
from nnetgen import pipeline
from nnetgen.cli.arguments import GroupedCommand, model_options, select
from nnetgen.ir.printer import format_graph
from nnetgen.options import CodeOptions, ReadOptions
from nnetgen.passes import PASSES, Settings, optimize

STAGES = ["read", *(rewrite.__name__ for rewrite in PASSES), "quant"]


@click.command(cls=GroupedCommand)
@click.option("--after", type=click.Choice(STAGES), default="quant", show_default=True)
@model_options
def main(model: Path, after: str, **given: Any) -> None:
    """Print a model's graph as it is read, after one of the passes, or as the C computes it."""
    try:
        loaded = nnetgen.load(model, **select(ReadOptions, given))
        options = CodeOptions(**select(CodeOptions, given))
        if after == "quant":
            graphs = {entry.name: entry.graph for entry in pipeline.plan(loaded, options).entries}
        else:
            settings, passes = Settings.of(options), PASSES[: STAGES.index(after)]
            graphs = {name: optimize(x, settings, passes) for name, x in loaded.entries.items()}
    except nnetgen.NnetgenError as error:
        raise click.ClickException(str(error)) from None
    for name, graph in graphs.items():
        click.echo(f"entry {name}\n" * bool(name) + format_graph(graph))


if __name__ == "__main__":
    main()
