"""Joins the stages of one layer into one function where they fit, and names what they declare."""

from collections.abc import Iterable
from dataclasses import replace

from nnetgen.plan.names import Names, identifier
from nnetgen.plan.program import KernelCall, Routine, Stage, Variable, mentions

# Bounds a function's stack frame, and the time that it takes to compile.
MOST_DESCRIPTORS = 4
MOST_STATEMENTS = 16


def name_stages(
    routines: Iterable[Routine], prefix: str, names: Names, returned: Variable | None
) -> None:
    """`returned` is a count that is needed even if no stage reads it."""
    for routine in routines:
        joined: list[Stage] = []
        for stage in routine.stages:
            if joined and _fit_together(joined[-1], stage):
                last = joined[-1]
                joined[-1] = Stage(
                    stage.layer,
                    last.body + stage.body,
                    last.result or stage.result,
                    loop=stage.loop,
                )
            else:
                joined.append(stage)
        routine.stages = joined
        needed = {returned, *routine.variables}
        for stage in joined:
            stage.result = (
                stage.result if stage.result in needed or stage.buffers("local") else None
            )
            _drop_unread_counts(stage)
            stage.name = names.claim(f"{prefix}_do_{identifier(stage.layer)}")
            local = Names(frozenset(variable.name for variable in stage.parameters))
            for struct in stage.structs:
                struct.name = local.claim(struct.name)


def _drop_unread_counts(stage: Stage) -> None:
    """Compilers warn of them."""
    read = {stage.result, *mentions(stage.body)}
    stage.body = [
        replace(x, result=None) if isinstance(x, KernelCall) and x.result not in read else x
        for x in stage.body
    ]


def _fit_together(first: Stage, second: Stage) -> bool:
    return (
        first.layer == second.layer
        and first.loop is second.loop
        and not (first.result and second.result)
        and len(first.body) + len(second.body) <= MOST_STATEMENTS
        and len(first.structs) + len(second.structs) <= MOST_DESCRIPTORS
    )
