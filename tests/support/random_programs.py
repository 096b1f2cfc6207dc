"""Random programs of a framework's own operations, and the judging of their results.

tests/data/operations lists the operations. A line such as `fi>f a * b` takes a float tensor `a` and
an int32 tensor `b`, and gives a float tensor. The third letter that may stand there is b, for bool.
Every tensor has the shape (1, steps, 4).
"""

import functools
import os
import re
from dataclasses import dataclass

import numpy as np
import pytest
from projects import DATA

from nnetgen.ir import evaluate, ops
from nnetgen.ir.evaluator import results_of
from nnetgen.ir.noise import rounding_noise

CHANNELS = 4
INPUTS = {"x": "f", "z": "f", "n": "i"}
# `make test-long` raises the number of programs by this factor, and may move their seeds.
SCALE = int(os.environ.get("NNETGEN_SCALE", 1))
FIRST_SEED = int(os.environ.get("NNETGEN_SEED", 0))


def seeds(count, quick=1):
    """`make test` tries only the first `quick` of them."""
    numbers = range(count * SCALE)
    return [pytest.param(FIRST_SEED + n, marks=[pytest.mark.long] * (n >= quick)) for n in numbers]


@dataclass(frozen=True)
class Operation:
    takes: str
    gives: str
    text: str


@dataclass(frozen=True)
class Program:
    """Statement k gives the tensor vk. `results` maps the outputs to their types."""

    statements: tuple
    results: dict
    steps: int
    streams: bool
    seed: int

    def __str__(self):
        return "; ".join(f"v{k} = {text}" for k, text in enumerate(self.statements))


@functools.cache
def operations(framework):
    lines = (DATA / "operations" / f"{framework}.txt").read_text().splitlines()
    found = (re.fullmatch(r"(\w+)>(\w) +(.*)", line) for line in lines if line and line[0] != "#")
    return [Operation(*match.groups()) for match in found]


def _applied(operation, names):
    return re.sub(r"(?<![\w.\"'])[abc]\b", lambda m: names["abc".index(m[0])], operation.text)


def random_program(framework, seed):
    random, types, statements = np.random.default_rng(seed), dict(INPUTS), []
    unused, length = [], random.integers(2, 7)
    while len(statements) < length:
        operation = random.choice(operations(framework))
        if not set(operation.takes) <= set(types.values()):
            continue
        names = []
        for kind in operation.takes:
            fresh = [name for name in unused if types[name] == kind and name not in names]
            names.append(str(random.choice(fresh or [x for x in types if types[x] == kind])))
        types[result := f"v{len(statements)}"] = operation.gives
        unused = [*(name for name in unused if name not in names), result]
        statements.append(_applied(operation, names))
    results = {name: types[name] for name in unused}
    return Program(tuple(statements), results, int(random.integers(3, 12)), seed % 2 == 1, seed)


def side_by_side(framework, listed, seed):
    """A program in which each operation works on the inputs, and gives an output."""
    names = {"f": ["x", "z", "x"], "i": ["n", "v0", "n"], "b": ["v1", "v2", "v1"]}
    first = [_applied(x, ["x", "z"]) for x in operations(framework)[:3]]
    own = [
        _applied(x, [names[k][x.takes[:i].count(k)] for i, k in enumerate(x.takes)]) for x in listed
    ]
    results = {f"v{3 + index}": x.gives for index, x in enumerate(listed)}
    return Program((*first, *own), results, 6, False, seed)


def input_sets(program, count):
    """Floats from 1e-30 to 1e30 in size, and integers from their whole range."""
    random, shape = np.random.default_rng(program.seed), (1, program.steps, CHANNELS)
    special = np.float32([0, 0, 1, -1, 2, -2, 0.5, -0.5, 3, 0.1, 100, -100, -16, 1e-8, 255.5])
    for index in range(count):
        reach = (0, 2, 30, 8)[index % 4]
        floats = random.standard_normal((2, *shape)) * 10 ** random.uniform(-reach, reach)
        floats = np.where(
            random.random(floats.shape) < 0.4 * (index % 3 == 1),
            random.choice(special, floats.shape),
            floats,
        )
        most = (9, 200, 2**31, 70_000)[index % 4]
        integers = random.integers(1 - most, most, shape, np.int32)
        values = *floats.astype(np.float32), integers
        yield dict(zip(INPUTS, values, strict=True)) | {"unused": np.zeros(1, np.float32)}


def _undefined(graph, inputs):
    """Where an output depends on NaN, or on a value at an end of float32's range. Frameworks
    differ among themselves there. A select that leaves such a value out is still judged."""

    chosen = []

    def replacing(value):
        def compute(node, operands):
            if _is_a_free_choice(node, operands):
                chosen.append(node)
            results = results_of(node, operands)
            if not node.dtype.is_float or isinstance(
                node.op, ops.Movement | ops.Constant | ops.Select
            ):
                return results
            wide = [x.astype(float) if x.dtype.kind == "f" else x for x in operands]
            sizes = np.abs(results[0])
            # Squares overflow and vanish inside some ops, as products do in others.
            extreme = any(((abs(x) > 1e18) | (abs(x) > 0) & (abs(x) < 1e-18)).any() for x in wide)
            hides = extreme and isinstance(node.op, ops.Normalize | ops.Recurrent)
            exact_zero = (sizes == 0) & ~_underflows(node, wide)
            odd = ~((sizes > 1e-34) & (sizes < 1e37) | exact_zero) | hides
            odd = sizes < 1e-34 if value is None else odd
            return [np.where(odd, np.float32(value or 0), results[0]), *results[1:]]

        return evaluate(graph, inputs, compute=compute)

    # None only flushes the tiny values to 0.
    others = map(replacing, (np.nan, 3e38, -3e38, 0, 0.37, None))
    runs = zip(evaluate(graph, inputs), *others, strict=True)
    return [np.any([y != first for y in others], 0) | bool(chosen) for first, *others in runs]


def _is_a_free_choice(node, operands):
    """Which value wins against NaN, what integer NaN becomes, whether -0 is less than 0, and the
    remainder of a number whose last bit is larger than the divisor."""
    if getattr(node.op, "function", "") == "modulo" and node.dtype.is_float:
        is_computed = not isinstance(node.operands[0].op, ops.Input | ops.Movement)
        return is_computed and (np.abs(operands[0]) > 2.0**23 * np.abs(operands[1])).any()
    if not isinstance(node.op, ops.Reduce | ops.Pool | ops.Cast) or operands[0].dtype.kind != "f":
        return False
    (x,), is_argmax = operands, getattr(node.op, "kind", "") == "argmax"
    return np.isnan(x).any() or (is_argmax and np.signbit(x[x == 0]).any())


def _underflows(node, operands):
    """Where a result of 0 may stand for a tiny one."""
    name = getattr(node.op, "function", "") or getattr(node.op, "kind", "")
    name = name or (node.op.activation.name if isinstance(node.op, ops.Unary) else "")
    if name == "product":
        return (operands[0] != 0).all(node.op.axis, keepdims=True)
    if name in ("multiply", "divide", "power", "square", "exp", "atan2"):
        return (operands[0] != 0) & ((operands[-1] != 0) | (name != "multiply"))
    return np.False_


def wrong_values(graph, inputs, expected, actual):
    """A sentence for each output with a value that rounding does not explain."""
    found, noise, undefined = [], None, None
    for index, (port, wanted, got) in enumerate(zip(graph.outputs, expected, actual, strict=True)):
        wanted, got = (np.ravel(y).astype(np.float32).astype(float) for y in (wanted, got))
        if wanted.size != got.size:
            found.append(f"{port.name} has {got.size} values, and not {wanted.size}")
            continue
        with np.errstate(all="ignore"):
            errors = np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf)
            wrong = np.isfinite(wanted) & (errors > 2e-5 * np.abs(wanted))
            if wrong.any():
                noise = noise or rounding_noise(graph, inputs, runs=32)
                undefined = undefined or _undefined(graph, inputs)
                wrong &= ~undefined[index].ravel()
                wrong &= errors > 2e-5 * np.abs(wanted) + 8 * noise[index].ravel()
        if wrong.any():
            at = wrong.argmax()
            given = [np.ravel(x)[at % np.size(x)].item() for x in inputs]
            found.append(
                f"{port.name}[{at}] is {got[at]:.9g}, and not {wanted[at]:.9g}, at {given}"
            )
    return found
