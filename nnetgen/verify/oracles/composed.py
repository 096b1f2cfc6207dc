"""Checks a model with a front end or a sliding window against its own framework, window by
window."""

from collections.abc import Callable, Sequence

import numpy as np

from nnetgen.ir import Array
from nnetgen.ir.evaluator import evaluate
from nnetgen.model import Model

Run = Callable[[Sequence[Array]], list[Array]]


def around(model: Model, start: Callable[[], Run]) -> Run:
    """`start` gives the framework's run of the core, in a fresh state."""
    assert model.core
    feeding, (_, core), (_, whole) = (
        model.core.feeding,
        model.core.model.only_entry(),
        model.only_entry(),
    )
    slides = [
        x.node.rank > port.node.rank for x, port in zip(feeding.outputs, core.inputs, strict=True)
    ]

    def run(inputs: Sequence[Array]) -> list[Array]:
        fed, framework = evaluate(feeding, inputs), start()
        if not any(slides):
            results = framework(fed)
        else:
            answers = [
                framework([x[index] if slid else x for x, slid in zip(fed, slides, strict=True)])
                for index in range(len(fed[slides.index(True)]))
            ]
            results = [np.stack(y) for y in zip(*answers, strict=True)]
        for index, (inner, outer) in enumerate(zip(core.outputs, whole.outputs, strict=True)):
            if (quant := inner.node.type.quant) and outer.node.dtype.is_float:
                results[index] = quant.dequantize(results[index])
            results[index] = results[index].reshape([n or -1 for n in outer.node.shape])
        return results

    return run
