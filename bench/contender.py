"""One way to run one model, and its check against Keras."""

import ctypes
from dataclasses import dataclass

import numpy as np

from bench.cases import Case
from nnetgen.ir import Array
from nnetgen.options import Precision
from nnetgen.quant.tolerance import TOLERANCES
from nnetgen.verify.comparison import Comparison, compare


@dataclass(frozen=True, eq=False)
class Contender:
    """A function of a driver in c/. It takes `steps` steps of input, and writes their outputs."""

    name: str
    library: ctypes.CDLL
    precision: Precision | None  # None where no tolerance applies, as for a bound
    form: str = ""  # tells apart contenders of one name, of which the fastest counts
    function: str = "bench_step"
    checked: str = ""  # the function that is checked instead, if that one gives only some outputs
    steps: int = 1
    weight_bytes: int | None = None


def address(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def opened(library: ctypes.CDLL, argument: bytes | ctypes.c_void_p | None = None) -> ctypes.CDLL:
    if status := library.bench_open(argument):
        raise RuntimeError(f"{library} failed to open, with status {status}")
    return library


def check(contender: Contender, case: Case) -> Comparison | None:
    """Run the function that will be timed over all the inputs, within nnetgen's own tolerances."""
    if contender.precision is None:
        return None
    actual = outputs_of(contender, case)
    return compare(contender.name, case.expected, actual, TOLERANCES[contender.precision])


def outputs_of(contender: Contender, case: Case) -> Array:
    outputs = np.zeros_like(case.expected)
    function = contender.library[contender.checked or contender.function]
    contender.library.bench_reset()
    for at in range(0, len(outputs), contender.steps):
        function(address(case.inputs[at]), address(outputs[at]))
    return outputs
