"""The files of a model, by name. The header comes first."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from nnetgen.emit.functions import public_functions
from nnetgen.emit.paths import path_copy
from nnetgen.emit.rendering import render
from nnetgen.emit.routines import Function, Routines, built_in_name, subroutine
from nnetgen.emit.runtime import runtime_text, shared_sources
from nnetgen.plan import Plan
from nnetgen.plan.program import Data

Files = dict[str, str | bytes]


def model_sources(plan: Plan, single_file: bool = False) -> dict[str, str]:
    headers = [kernel.header for kernel in plan.kernels]
    headers += ["nnet_load.h"] * bool(plan.file) + ["nnet_dispatch.h"] * bool(plan.paths)
    weights_apart = not (single_file or plan.file)
    stages = [*map(subroutine, plan.subroutines)]
    stages += [stage for entry in plan.entries for stage in Routines(plan, entry).stages()]
    functions = list(public_functions(plan))
    tagged = _tagged(plan, stages + functions) if weights_apart else {}
    sources = {
        f"{plan.name}.h": render("model.h", plan=plan),
        f"{plan.name}.c": render(
            "model.c",
            plan=plan,
            runtime=runtime_text(headers, plan.symbols, single_file),
            declared=plan.data if weights_apart else (),
            defined=_defined(plan, single_file),
            stages=stages,
            copies={path: path_copy(plan, path, headers) for path in plan.paths},
            functions=functions,
            tagged=tagged,
        ),
    }
    if weights_apart:
        sources[f"{plan.name}_data.c"] = render("model_data.c", plan=plan, tagged=tagged)
    return sources if single_file else sources | shared_sources()


def _tagged(plan: Plan, code: Sequence[Function]) -> dict[str, str]:
    """A new name for the first array of each entry point, which holds a hash of the code and of the
    arrays' layout. So the linker refuses a data file that was made for other code."""
    layout = [(data.name, data.values.dtype.name, data.values.size) for data in plan.data]
    tag = hashlib.sha256(repr((code, layout)).encode()).hexdigest()[:8]
    firsts = (
        next((x for stage in entry.stages for x in stage.parts if isinstance(x, Data)), None)
        for entry in plan.entries
    )
    return {data.name: f"{data.name}_for_{tag}" for data in firsts if data}


def _defined(plan: Plan, single_file: bool) -> Sequence[Data]:
    """The arrays that lie in NAME.c itself."""
    if plan.file:
        return [replace(data, name=built_in_name(data)) for data in plan.file.built_in]
    return plan.data if single_file else ()
