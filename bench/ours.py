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
def generated(name: str, precision: Precision, on_demand: bool) -> tuple[dict[str, str], int]:
    """The sources, and the bytes of all their weights."""
    outputs = ["dual_fc"] * on_demand
    sources = nnetgen.sources(model(name), name="net", precision=precision, on_demand=outputs)
    texts = {file: text for file, text in sources.items() if isinstance(text, str)}
    return texts, nnetgen.inspect(model(name), precision=precision, on_demand=outputs).weights


def by_step(
    name: str, case: Case, precision: Precision, flags: Sequence[str], on_demand: bool = False
) -> list[Contender]:
    sources, weight_bytes = generated(case.name, precision, on_demand)
    macros = library.defines(STREAMS=int(case.streams), BLOCK=BLOCK, ON_DEMAND=int(on_demand))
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


def by_tree(name: str, case: Case, flags: Sequence[str]) -> list[Contender]:
    if case.name != LPCNET:
        return []
    (every,) = by_step(name, case, "int8", flags, on_demand=True)
    return [replace(every, function="bench_tree", checked="bench_step")]
