"""A model's kernels and layers once more, for each instruction set that `init` may choose.

C has no templates, and a file cannot be sure to find itself for an #include. So each copy is text,
in which the runtime's names end in that of the path.
"""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from nnetgen.emit.rendering import render
from nnetgen.emit.routines import Routines, subroutine
from nnetgen.emit.runtime import SHARED_FILES, kernel_text, source
from nnetgen.plan import Plan
from nnetgen.targets import CodePath

# Of these there is one copy.
_COMMON = *SHARED_FILES, "nnet_load.h", "nnet_dispatch.h"
_NAME = re.compile(r"\b(?:nnet|NNET)_\w+")
_KINDS_OF_FUNCTION = "INLINE", "HELPER", "KERNEL", "SHARED", "FUSED", "LAYER"
_COMMENT = re.compile(r" */\*.*?\*/", re.S)
# A choice among the headers of instruction sets.
_CHOICE = re.compile(r'^#(?:(?:el)?if .*\bNNET_ON_(?:\\\n|.)*|else)\n#include "(\w+\.h)"', re.M)


def path_copy(plan: Plan, path: CodePath, headers: Collection[str]) -> str:
    offered = _CHOICE.findall(source("nnet_vector.h") + source("nnet_quant.h"))
    unused = {*_COMMON, *offered} - set(path.headers)
    kernels, new_names = _renamed_kernels(kernel_text(headers, plan.symbols, unused), path)
    entries = [Routines(plan, entry, path) for entry in plan.entries]
    functions = [*map(subroutine, plan.subroutines)]
    functions += [x for entry in entries for x in (*entry.stages(), *entry.routines())]
    new_names = {**new_names, **{x.name: _suffixed(x.name, path) for x in plan.subroutines}}
    layers = _renamed(render("path.c", functions=functions), new_names)
    return re.sub(r"\n{3,}", "\n\n", f"{kernels}\n{layers}").strip()


@lru_cache(64)  # This takes most of a small model's conversion, and a check converts several times.
def _renamed_kernels(kernels: str, path: CodePath) -> tuple[str, Mapping[str, str]]:
    own = set(_NAME.findall(kernels)) - set(_NAME.findall("".join(map(source, _COMMON))))
    new_names = {
        **{x: _suffixed(x, path) for x in own},
        **{f"NNET_{x}": f"NNET_{x} {path.attribute}" for x in _KINDS_OF_FUNCTION},
        "NNET_THIS_PATH": path.macro,
    }
    return _renamed(kernels, new_names), new_names


def _suffixed(name: str, path: CodePath) -> str:
    return f"{name}_{path.name.upper() if name.isupper() else path.name}"


def _renamed(text: str, new_names: Mapping[str, str]) -> str:
    return _NAME.sub(lambda name: new_names.get(name[0], name[0]), _COMMENT.sub("", text))
