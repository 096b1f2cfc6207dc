"""Compares what an exporter gave with its own framework, since exporters can be wrong."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from nnetgen import limits
from nnetgen.errors import FIX_THE_LENGTH, ModelError, Problem
from nnetgen.ir import Array, Port
from nnetgen.ir.indices import index_limits
from nnetgen.ir.phases import phases
from nnetgen.ir.shapes import step_shape, step_size
from nnetgen.model import Model, Sample
from nnetgen.plan.clocks import Schedule, Unplannable
from nnetgen.readers.common import frameworks
from nnetgen.samples import Difference, first_difference, meets_nan

# The source's outputs for its inputs, both by name.
Runner = Callable[[Mapping[str, Array]], Mapping[str, Array]]

_LENGTHS = (17, 48, 8, 3, 2, 1, 131)
_LONGEST = 1 << 16
# A difference counts once it shows again in one of this many further draws.
_RETRIES = 3
_JUMP = 0.01  # of an output's peak
MEETS_NAN = "A layer gives NaN there, so this is harmless if your inputs never are like that."
_MAY_BE_WRONG = "may be wrong, since"


@dataclass(frozen=True)
class _Inputs:
    """A kind of made-up data."""

    description: str
    from_normal: Callable[[Array], Array]
    integers: tuple[int, int] = (-100, 100)  # for an input that is no index
    is_ordinary: bool = True  # If not, a difference is only warned of.


_NORMAL = _Inputs("random inputs", lambda x: x, (0, 8))
_OTHER_INPUTS = (
    _Inputs("positive inputs", np.abs, (1, 100)),
    _Inputs("negative inputs", lambda x: -np.abs(x), (-100, 0)),
    _Inputs("inputs of about 30", lambda x: x * 30, (-30_000, 30_000)),
    _Inputs("inputs of about 0.03", lambda x: x * 0.03),
    _Inputs("small whole numbers", np.rint, (-2, 3), False),
    _Inputs("very large inputs", lambda x: x * 1e4, (-(2**31), 2**31), False),
    _Inputs("inputs of about 1e-5", lambda x: x * 1e-5, is_ordinary=False),
    _Inputs("inputs of about 1e-8", lambda x: x * 1e-8, is_ordinary=False),
)


def feeds(model: Model, inputs: Sequence[Array]) -> dict[str, Array]:
    """The source's inputs, given those of the model's ports. A state starts as zeros."""
    fed, steps = {}, 1
    for port, x in zip(model.only_entry()[1].inputs, inputs, strict=True):
        shape = port.node.shape
        fed[port.name] = np.reshape(x, [length or -1 for length in shape])
        steps = fed[port.name].shape[shape.index(None)] if None in shape else steps
    constants = {key.removesuffix(":0"): x for key, x in model.source.options.constants.items()}
    for name, shape in model.closed_inputs.items():
        step = np.resize(constants.get(name.removesuffix(":0"), 0), step_shape(shape))
        fed[name] = np.broadcast_to(step, [length or steps for length in shape])
    return fed


def checked_export(
    model: Model, run: Runner, way_out: str = "", lengths: Iterable[int] = ()
) -> Model:
    """The model with its samples, unless it computes something else than `run` does. `lengths` are
    tried beside the usual ones."""
    if model.source.options.released_form:
        return model
    trials, streams = _Trials(model, run, way_out), model.only_entry()[1].streams
    working = [n for n in ((*_LENGTHS, *lengths) if streams else [1]) if trials.run(_NORMAL, n)]
    if streams and len(working) < 2:
        working += [n for n in islice(_lengths_that_fit(model), 2) if trials.run(_NORMAL, n)]
    for inputs in _OTHER_INPUTS:
        trials.run(inputs, working[0] if working else _LENGTHS[0])
    judged = {name for x in trials.samples for name, y in x.outputs.items() if np.isfinite(y).any()}
    unjudged = [port.name for port in model.only_entry()[1].outputs if port.name not in judged]
    if unjudged:
        cause = trials.failure or "it gives only NaN or infinity"
        trials.warnings.append(
            f"The output {unjudged[0]} could not be compared with {model.source.framework} on "
            f"made-up data: {cause}. Check it with your own."
        )
    warnings = (*model.warnings, *trials.warnings[:1])
    return replace(model, warnings=warnings, samples=tuple(trials.samples))


def is_doubt(warning: str) -> bool:
    return _MAY_BE_WRONG in warning


def _lengths_that_fit(model: Model) -> Iterator[int]:
    """For long windows, and for strides that must come out even."""
    graph = model.only_entry()[1]
    with suppress(Unplannable):
        schedule = Schedule(graph, phases(graph))
        start = max(*_LENGTHS, schedule.reach) + 1
        yield from filter(schedule.out_steps, range(start, start + _LONGEST))


class _Trials:
    def __init__(self, model: Model, run: Runner, way_out: str) -> None:
        self._model, self._run, self._way_out = model, run, way_out
        self._graph = model.only_entry()[1]
        self._limits = index_limits(self._graph)
        self._generator = np.random.default_rng(0)
        self.samples: list[Sample] = []  # those that agree
        self.warnings: list[str] = []
        self.failure = ""  # why the framework first refused to run

    def run(self, inputs: _Inputs, steps: int) -> bool:
        """Whether the framework takes such data."""
        differences = 0
        for _ in range(1 + _RETRIES):
            if not (sample := self._sample(inputs, steps)):
                break
            if difference := first_difference(self._model, self._graph, sample):
                differences += 1
                if differences > 1:
                    self._report(inputs, sample, difference)
                    break
            elif not differences:
                self.samples.append(sample)
                break
        return bool(sample or differences)

    def _report(self, inputs: _Inputs, sample: Sample, difference: Difference) -> None:
        source = self._model.source
        cause = difference.cause(source.framework, sample)
        if meets_nan(self._graph, sample):
            self.warnings.append(
                f"The output {difference.output} {_MAY_BE_WRONG} {cause}. {MEETS_NAN}"
            )
            return
        if not inputs.is_ordinary:
            self.warnings.append(f"The output {difference.output} {_MAY_BE_WRONG} {cause}.")
            return
        if self._is_ill_conditioned(sample, difference.output):
            self.warnings.append(
                f"The output {difference.output} {_MAY_BE_WRONG} {cause}. But {source.framework}'s "
                "own result jumps when the last bit of its input changes, as where a phase wraps. "
                "Compare the two on your own data."
            )
            return
        by_length = self._graph.streams and self.samples and inputs is _NORMAL
        way_out = FIX_THE_LENGTH if by_length else self._way_out
        raise ModelError(str(source.path), [Problem(difference.output, "output", cause, way_out)])

    def _is_ill_conditioned(self, sample: Sample, output: str) -> bool:
        def nudged(x: Array) -> Array:
            away = self._generator.choice(np.array([-np.inf, np.inf], np.float32), x.shape)
            return np.where(x == 0, x, np.nextafter(x, away)) if x.dtype.kind == "f" else x

        inputs, y = list(sample.inputs.values()), sample.outputs[output]
        with frameworks.quiet():
            again, moved = (
                self._run(feeds(self._model, each))[output]
                for each in (inputs, list(map(nudged, inputs)))
            )
        if not np.array_equal(again, y) or moved.shape != y.shape:  # It is random, as dropout is.
            return False
        return bool(abs(moved - y).max() > _JUMP * abs(y).max())

    def _sample(self, inputs: _Inputs, steps: int) -> Sample | None:
        ports = self._graph.inputs
        if any(steps * step_size(port.node.shape) > limits.WEIGHTS for port in ports):
            return None
        # Integers may be indices that no table shows, and every table has rows 0 and 1.
        has_integers = any(port.node.dtype.is_integer for port in ports)
        for kind in (inputs, replace(inputs, integers=(0, 2)))[: 1 + has_integers]:
            given = {port.name: self._made_up(port, kind, steps) for port in ports}
            try:
                with frameworks.quiet():
                    results = self._run(feeds(self._model, list(given.values())))
                    outputs = {
                        port.name: np.asarray(results[port.name], np.float32)
                        for port in self._graph.outputs
                    }
            except Exception as error:  # A framework refuses a length or an index in its own way.
                self.failure = self.failure or frameworks.summary(error)
                continue
            length = f" of {steps} step{'s' * (steps > 1)}" * self._graph.streams
            if all(y.size for y in outputs.values()):
                return Sample(inputs.description + length, given, outputs)
        return None

    def _made_up(self, port: Port, inputs: _Inputs, steps: int) -> Array:
        shape = [length or steps for length in port.node.shape]
        # The states of --state start as zeros in the code.
        if port.name.removesuffix(":0") in (
            name.removesuffix(":0") for name in self._model.source.options.states.values()
        ):
            return np.zeros(shape, port.node.dtype.numpy)
        if port.node.dtype.is_float:
            return inputs.from_normal(self._generator.normal(size=shape)).astype(np.float32)
        low, high = inputs.integers
        if (limit := self._limits.get(port.node)) and inputs.integers != (0, 2):
            low, high = (-limit, 0) if high <= 0 else (0, limit)
        return self._generator.integers(low, high, shape, np.int32)
