"""What this machine's arithmetic and caches allow, raced as contenders themselves."""

import nnetgen
from bench import library, ours
from bench.cases import BUILD, Case
from bench.contender import Contender, opened

LIMITS = ("arithmetic", "loads")
PRECISIONS = ("float32", "int8")
# Each call does at least this many multiply-adds, beside which the call itself is nothing.
LEAST_MACS = 500_000


def contenders(name: str, case: Case) -> list[Contender]:
    macs = nnetgen.inspect(ours.model(case.name)).entries[0].macs
    steps = -(-LEAST_MACS // macs)
    macros = library.defines(MACS=macs, PARAMETERS=case.parameters, BLOCK=steps)
    found = []
    # Narrower vectors may run at a higher clock.
    for form, flags in (("native", library.NATIVE), ("avx2", library.AVX2)):
        folder, sources = BUILD / case.name / f"{name}-{form}", library.drivers("bounds.c")
        built = opened(library.build(folder, sources, ["bounds.c"], [*flags, *macros]))
        found += [
            Contender(f"{kind}-{limit}", built, None, form, f"bench_{kind}_{limit}", steps=steps)
            for kind in PRECISIONS
            for limit in LIMITS
        ]
    return found
