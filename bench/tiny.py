"""Measures MLPerf Tiny's shapes in int8: on emulated boards, and on this machine beside LiteRT."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import nnetgen
from bench import library, peers
from bench.boards import CORTEX_M
from bench.cases import BUILD, Case, tflite_path
from bench.contender import Contender, opened, outputs_of
from bench.race import race
from nnetgen.ir import Array


def _expect_equal(case: Case, outputs: Array, where: str) -> None:
    if not np.array_equal(outputs.ravel(), case.expected.ravel()):
        raise SystemExit(f"{case.name} differs from TFLite Micro on {where}.")


def _thousands_of_instructions(case: Case, target: str) -> float:
    path = tflite_path(case.name)
    _expect_equal(case, nnetgen.compile(path, target=target).run([case.inputs])[0], target)
    return nnetgen.bench(path, target=target).entries[0].typical / 1000


def _on_this_machine(case: Case, seconds: float) -> dict[str, float]:
    path, start = tflite_path(case.name), time.perf_counter()
    sources = {name: str(text) for name, text in nnetgen.sources(path, name="net").items()}
    conversion = time.perf_counter() - start
    units, sources = ["net.c", "net_data.c", "nnetgen.c"], sources | library.drivers("nnetgen.c")
    built = library.build(BUILD / case.name / "nnetgen", sources, units, library.DEFAULT)
    ours, peer = Contender("nnetgen", opened(built), None), peers.litert_in_integers(case, path)
    _expect_equal(case, outputs_of(ours, case), "this machine")
    difference = np.abs(outputs_of(peer, case).astype(int) - case.expected).max()
    own, litert = race([ours, peer], case, seconds)
    return {
        "nnetgen, µs": own / 1000,
        "LiteRT with XNNPACK, µs": litert / 1000,
        "LiteRT's time over nnetgen's": litert / own,
        "LiteRT's largest difference, in steps": int(difference),
        "Conversion, s": conversion,
    }


def measure(case: Case, seconds: float) -> dict[str, float]:
    """The figures, by their labels."""
    with ThreadPoolExecutor() as pool:
        counts = pool.map(_thousands_of_instructions, [case] * len(CORTEX_M), CORTEX_M)
        figures = {f"{x}, k instructions": round(n) for x, n in zip(CORTEX_M, counts, strict=True)}
    summary = nnetgen.inspect(tflite_path(case.name), target="cortex-m4", ports_in_scratch=True)
    assert summary.total_ram and summary.total_flash
    return {
        **figures,
        "cortex-m4, bytes of RAM with stack and ports": summary.total_ram,
        "cortex-m4, bytes of code and weights": summary.total_flash,
        **_on_this_machine(case, seconds),
    }
