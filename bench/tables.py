"""The results as Markdown. Rows that were not measured are left out."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from bench import outside
from bench.cases import LPCNET, NARROW, SHAPES
from bench.results import LABELS, Figures, Results

Row = Sequence[str]

# A label, and the two times that are divided.
RATIOS = (
    ("The best float peer over float32", "float-peer", "float32"),
    ("LiteRT's dynamic int8 over int8", "litert-int8", "int8"),
    ("float32 over its native build", "float32", "float32-native"),
    ("`process` over its native build", "process", "process-native"),
    ("int8 over its native build", "int8", "int8-native"),
)


def _table(header: Row, rows: Iterable[Row]) -> str:
    filled = [row for row in rows if any(row[1:])]
    rule = ["---", *["--:"] * len(header)]
    lines = [f"| {' | '.join(row)} |" for row in (["", *header], rule, *filled)]
    return "\n".join(lines) if filled else ""


def _time(results: Results, model: str, name: str) -> str:
    time = results.time(model, name)
    return f"{time:,.0f}" if time else ""


def _times(results: Results, models: Row) -> Iterator[Row]:
    for name, label in LABELS.items():
        yield [label, *(_time(results, model, name) for model in models)]
    for label, above, below in RATIOS:
        pairs = ((results.time(model, above), results.time(model, below)) for model in models)
        yield [label, *(f"{a / b:.2f}" if a and b else "" for a, b in pairs)]


def _errors(results: Results, models: Row) -> Iterator[Row]:
    for name, label in LABELS.items():
        if "native" not in name and "avx2" not in name:
            errors = (results.error(model, name) for model in models)
            yield [label, *(f"{error.relative_error:.1e}" if error else "" for error in errors)]


def _lpcnet(results: Results) -> Iterator[Row]:
    for name, label in LABELS.items():
        if (found := results.best(LPCNET, name)) and found.error:
            error = f"{100 * found.error.relative_error:.4f}"
            yield [label, _time(results, LPCNET, name), f"{found.weight_bytes:,}", error]


def _outside(results: Results) -> Iterator[Row]:
    for name, model in product(results.outside, results.models):
        pair = results.best(model, outside.rival(model)), results.best(model, name)
        if len(times := [x.nanoseconds for x in pair if x and x.nanoseconds]) == 2:
            errors = (f"{x.error.relative_error:.1e}" for x in pair if x and x.error)
            speed = *(f"{x:,.0f}" for x in times), f"{times[1] / times[0]:.2f}"
            yield [f"{model}, beside {name}", *speed, *errors]


def _conversion(results: Results) -> Iterator[Row]:
    if cost := results.conversion:
        seconds = (f"{x:.2f}" for x in (cost.wall_seconds, cost.cpu_seconds))
        yield ["`nnetgen MODEL -o DIR`", *seconds, f"{cost.peak_megabytes:.0f}"]


def _by_label(figures: Figures) -> str:
    def row(label: str) -> Row:
        values = (own[label] for own in figures.values())
        return [label, *(f"{x:,}" if isinstance(x, int) else f"{x:,.2f}" for x in values)]

    return _table(list(figures), map(row, next(iter(figures.values()), ())))


def by_title(results: Results) -> dict[str, str]:
    shapes, narrow = ([x for x in results.models if x in group] for group in (SHAPES, NARROW))
    tables = {
        "Setting": "\n".join(f"- {key}: {value}" for key, value in results.setting.items()),
        "Nanoseconds per step": _table(shapes, _times(results, shapes)),
        "Largest error against Keras, over its peak": _table(shapes, _errors(results, shapes)),
        "Narrow networks, in nanoseconds per step": _table(narrow, _times(results, narrow)),
        "LPCNet's sample step": _table(
            ["ns", "Weight bytes, both entries", "Largest error, % of peak"], _lpcnet(results)
        ),
        "Converting LPCNet": _table(["Wall s", "CPU s", "Peak MB"], _conversion(results)),
        "Beside hand-written code": _table(
            ["nnetgen, ns", "Peer, ns", "Speed-up", "nnetgen's error", "Peer's error"],
            _outside(results),
        ),
        **{title: _by_label(figures) for title, figures in results.figures.items()},
    }
    return {title: table for title, table in tables.items() if table}
