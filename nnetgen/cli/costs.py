"""The tables of `inspect` and `bench`."""

from collections.abc import Sequence

from nnetgen.cli.tables import Cell, say, table
from nnetgen.ir.shapes import describe
from nnetgen.measure.bench import BLOCK, Timings
from nnetgen.measure.summary import EntrySummary, PortSummary, Summary


def summary(result: Summary) -> None:
    say(f"{result.name}: {result.source}")
    for entry in result.entries:
        _entry(entry)
    for note in result.recomputed:
        say(note)
    if result.matrices:
        rows = [(m.layer, m.role, describe(m.shape), m.storage, m.size) for m in result.matrices]
        table(("Layer", "Matrix", "Shape", "Stored as", "Bytes"), rows, 4)
    built = result.footprint
    if built is None:
        say(f"Flash: {result.weights:,} bytes of weights. RAM: {result.ram:,} bytes.")
        say(result.note)
        return
    library = f", {built.library_ram:,} for the C library" if built.library_ram else ""
    say(f"Built with {built.built_with}")
    say(
        f"Flash: {result.total_flash:,} bytes: {result.weights:,} of weights, "
        f"{built.code:,} of code."
    )
    say(
        f"RAM: {result.total_ram:,} bytes: {result.ram:,} of state and scratch, "
        f"at most {built.stack:,} of stack{library}."
    )


def _type(port: PortSummary) -> str:
    if port.scale is None:
        return port.type
    return f"{port.type}, scale {port.scale:.7g}, zero point {port.zero_point}"


def _entry(entry: EntrySummary) -> None:
    if entry.name:
        say(f"\nEntry point {entry.name}")
    ports = [
        (port.name, "held input" if port.held else role, _type(port), describe(port.shape))
        for role, listed in (("input", entry.inputs), ("output", entry.outputs))
        for port in listed
    ]
    table(("Port", "Role", "Type", "Shape"), ports, 4)
    say(f"Streams, with a delay of {entry.delay} steps." if entry.streams else "Runs at once.")
    layers = [
        (x.name, x.kind, describe(x.shape), x.macs, x.weights, x.state, x.scratch)
        for x in entry.layers
    ]
    table(("Layer", "Class", "Shape", "MACs", "Weights", "State", "Scratch"), layers, 3)
    say(
        f"{entry.macs:,} multiply-adds for each {'step' if entry.streams else 'run'}. "
        f"State: {entry.state:,} bytes, and {entry.scratch:,} of scratch."
    )


def timings(result: Timings) -> None:
    say(f"{result.unit.capitalize()} for each step or run, built with {result.ran_on}")
    rows: list[Sequence[Cell]] = [
        (
            timing.entry or "model",
            *(round(t or 0) for t in (timing.typical, timing.slowest, timing.in_blocks)),
        )
        for timing in result.entries
    ]
    table(("Entry point", "Typical", "Slowest", f"In blocks of {BLOCK}"), rows, 1)
