"""--self-test: a C file that checks the model on the user's own board."""

from dataclasses import dataclass

import numpy as np

from nnetgen import examples
from nnetgen.emit import render
from nnetgen.errors import NnetgenError
from nnetgen.examples import step_by_step
from nnetgen.ir import Array, Graph, evaluate
from nnetgen.ir.evaluator import precisely
from nnetgen.model import Model
from nnetgen.options import CodeOptions
from nnetgen.plan.program import EntryPlan, Plan, PortPlan
from nnetgen.quant.tolerance import TOLERANCES

# A stream's vectors are this many steps, or as few more as the model needs.
STEPS = 8
# Expected values are rounded to this share of the error allowed, so that the last bits of this
# machine's arithmetic seldom reach the file.
_GRAIN = 1 / 16
# In int8, a board may round an input the other way. It is allowed this many times the RMS error
# that all the rounding causes, in the worst of this many examples.
_ROUNDING_MARGIN, _EXAMPLES = 2, 4


@dataclass(frozen=True)
class Expected:
    """One output. Its errors are taken as shares of `allowed`."""

    port: PortPlan
    values: Array
    allowed: float


@dataclass(frozen=True)
class Trial:
    """The vectors of one entry point, with time outermost."""

    entry: EntryPlan
    steps: int
    out_steps: int
    inputs: list[tuple[PortPlan, Array]]
    outputs: list[Expected]


def self_test_sources(model: Model, plan: Plan, options: CodeOptions) -> dict[str, str]:
    if not options.self_test:
        return {}
    graphs = model.entries.values()
    exact = all(graph.is_exact for graph in graphs)
    by_rms = not exact and (options.precision == "int8" or any(x.is_quantized for x in graphs))
    trials = [_trial(entry, model.entries[entry.name], by_rms, exact) for entry in plan.entries]
    text = render("self_test.c", plan=plan, trials=trials, by_rms=by_rms, exact=exact)
    return {f"{plan.name}_self_test.c": text}


def _trial(entry: EntryPlan, in_float: Graph, by_rms: bool, exact: bool) -> Trial:
    """The expected values are those of the weights as they are rounded, so the limits are tight."""
    data = examples.make_up(entry, in_float, _EXAMPLES if by_rms else 1, STEPS, seed=0)
    steps = data.steps
    if entry.stream:
        # A length that wraps every ring would cost flash, so the shortest useful one is taken.
        out_steps = entry.stream.schedule.out_steps
        steps = next(n for n in range(STEPS, data.steps + 1) if out_steps(n))
    # A model may take logarithms or roots of its inputs.
    for change in (np.asarray, np.abs):
        given = [
            [
                change(x.take(range(steps), port.shape.index(None)) if port.timed else x)
                for port, x in zip(entry.inputs, data.example(index), strict=True)
            ]
            for index in range(data.count)
        ]
        results = _results(entry.graph, given)
        if all(np.isfinite(values).all() for values in results):
            break
    else:
        raise NnetgenError("--self-test cannot be made: the model gives NaN on made-up inputs.")
    limits = [TOLERANCES["float32"].rtol * float(np.abs(y[0]).max()) for y in results]
    if in_float.is_quantized:
        # A float that lies on the edge between two steps may fall to either side on a board.
        limits = [TOLERANCES["int8"].rtol * float(np.abs(y[0]).max()) for y in results]
    elif by_rms:
        costs = (y - real for y, real in zip(results, _results(in_float, given), strict=True))
        limits = [
            limit + _ROUNDING_MARGIN * np.sqrt(np.mean(cost**2, tuple(range(1, cost.ndim)))).max()
            for limit, cost in zip(limits, costs, strict=True)
        ]
    outputs = [
        Expected(x, step_by_step(x, y[0]).ravel().astype(x.dtype.numpy), 0)
        if exact
        else _expected(x, y[0], n)
        for x, y, n in zip(entry.outputs, results, limits, strict=True)
    ]
    return Trial(
        entry,
        steps,
        max((y.values.size // y.port.size for y in outputs if y.port.timed), default=0),
        [
            (port, step_by_step(port, x).ravel())
            for port, x in zip(entry.inputs, given[0], strict=True)
        ],
        outputs,
    )


def _results(graph: Graph, inputs: list[list[Array]]) -> list[Array]:
    each = [evaluate(graph, example, compute=precisely) for example in inputs]
    return [np.stack(output).astype(float) for output in zip(*each, strict=True)]


def _expected(port: PortPlan, values: Array, limit: float) -> Expected:
    allowed = float(f"{max(limit, 1e-30):.1e}")
    grain = allowed * _GRAIN
    rounded = np.rint(step_by_step(port, values).ravel() / grain) * grain
    return Expected(port, rounded.astype(np.float32), allowed)
