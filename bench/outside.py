"""Peers that no package provides, which the user has built: FOLDER/MODEL/PEER[.FORM].so.

Each has the functions of c/nnetgen.c, and is built for AVX2.
"""

import ctypes
from pathlib import Path

from bench.cases import BLOCK, LPCNET, NARROW, Case
from bench.contender import Contender, address, opened

# nnetgen's contender that does the same work, the function that is timed, and its steps.
_STEP = "float32-avx2", "bench_step", 1
_WORK = {
    LPCNET: ("tree-avx2", "bench_tree", 1),
    **dict.fromkeys(NARROW, ("process-avx2", "bench_block", BLOCK)),
}


def rival(model: str) -> str:
    return _WORK.get(model, _STEP)[0]


def contenders(folder: Path, case: Case) -> list[Contender]:
    """They approximate their activations, so they have the tolerance of int8."""
    _, function, steps = _WORK.get(case.name, _STEP)
    checked, found = "bench_step" if case.name == LPCNET else "", []
    for path in sorted((folder / case.name).glob("*.so")):
        name, _, form = path.stem.partition(".")
        condition = None if case.condition is None else address(case.condition)
        built = opened(ctypes.CDLL(str(path.resolve())), condition)
        found.append(Contender(name, built, "int8", form, function, checked, steps))
    return found
