"""nnetgen's contenders, from its public API and the generated C interface."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import nnetgen
from bench import library
from bench.cases import BLOCK, BUILD, LPCNET, Case, model_path
from bench.contender import Contender, address, opened
from nnetgen.model import Model
from nnetgen.options import Precision


@cache
def model(name: str) -> Model:
    return nnetgen.load(model_path(name))


@cache
def generated(name: str, precision: Precision) -> tuple[dict[str, str], int]:
    """The sources, and the bytes of all their weights."""
    sources = nnetgen.sources(model(name), name="net", precision=precision)
    texts = {file: text for file, text in sources.items() if isinstance(text, str)}
    return texts, nnetgen.inspect(model(name), precision=precision).weights


def by_step(name: str, case: Case, precision: Precision, flags: Sequence[str]) -> list[Contender]:
    sources, weight_bytes = generated(case.name, precision)
    macros = library.defines(STREAMS=int(case.streams), BLOCK=BLOCK)
    built = library.build(
        BUILD / case.name / name,
        sources | library.drivers("nnetgen.c"),
        ["net.c", "net_data.c", "nnetgen.c"],
        [*flags, *macros, *(["-DLPCNET"] if case.name == LPCNET else [])],
    )
    opened(built, None if case.condition is None else address(case.condition))
    return [Contender(name, built, precision, weight_bytes=weight_bytes)]


def by_block(name: str, case: Case, flags: Sequence[str]) -> list[Contender]:
    if not case.streams or case.name == LPCNET:
        return []
    (stepped,) = by_step(name.replace("process", "float32"), case, "float32", flags)
    return [replace(stepped, name=name, function="bench_block", steps=BLOCK)]
