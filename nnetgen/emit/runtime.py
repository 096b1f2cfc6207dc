"""The part of the runtime that a model needs, as text for its C file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from nnetgen.emit.syntax import wrapped
from nnetgen.plan.kernels import Symbol

# Both files start like this, which tells them from the nnet.c and nnet.h of LPCNet and Opus.
SIGNATURE = "/* The nnetgen runtime"
# These are the same for every model, so that models can share a folder.
SHARED_FILES = "nnet.h", "nnet.c"
_WITHOUT_FLOAT_VECTORS = re.compile(r"nnet(\.c|_quant|_typed|_rows|_load|_dispatch)")
# An include, and the features of the condition that directly precedes it, if there is one.
_INCLUDE = re.compile(
    r"^(?P<condition>#(?:el)?if NNET_HAS\((?P<features>[\w |]+)\)(?:\\\n|.)*\n)?"
    r'#include "(?P<name>nnet\w*\.[ch])"\n',
    re.M,
)


@cache
def source(name: str) -> str:
    return (files("nnetgen.csrc") / name).read_text(encoding="utf-8")


def format_version() -> int:
    return int(re.findall(r"#define NNET_FORMAT_VERSION (\d+)", source("nnet.h"))[0])


def shared_sources() -> dict[str, str]:
    return {name: source(name) for name in SHARED_FILES}


@dataclass(frozen=True)
class RuntimeText:
    features: str  # the definition of NNET_FEATURES
    base: str  # nnet.c, or the line that includes it
    kernels: str


def runtime_text(
    headers: Iterable[str], symbols: Iterable[Symbol], single_file: bool
) -> RuntimeText:
    """`headers` hold the kernels that are called, and `symbols` are what they are given."""
    features = _features(symbols)
    listed = " |\n".join(features) or "0"
    return RuntimeText(
        wrapped(f"#define NNET_FEATURES ({listed})".split("\n"), continuation=" \\"),
        _inlined(["nnet.c"], features, ()) if single_file else '#include "nnet.c"',
        kernel_text(headers, symbols),
    )


def kernel_text(
    headers: Iterable[str], symbols: Iterable[Symbol], without: Iterable[str] = ()
) -> str:
    """The headers, with all that they include. Those `without` are left out."""
    own = sorted(set(headers))
    vectors = [] if own and all(map(_WITHOUT_FLOAT_VECTORS.match, own)) else ["nnet_vector.h"]
    kernels = _inlined([*vectors, *own], _features(symbols), [*SHARED_FILES, *without])
    return f"NNET_BEGIN_KERNELS\n\n{kernels}\n\nNNET_END_KERNELS"


def _features(symbols: Iterable[Symbol]) -> list[str]:
    names = {symbol.name for symbol in symbols}
    return [x for x in re.findall(r"#define (\w+) \(1 << \d+\)", source("nnet.h")) if x in names]


def _inlined(names: Iterable[str], features: Iterable[str], without: Iterable[str]) -> str:
    seen = set(without)

    def expand(include: re.Match[str]) -> str:
        name, condition, wanted = include["name"], include["condition"] or "", include["features"]
        if name in seen or (wanted and set(features).isdisjoint(wanted.split(" | "))):
            return condition
        # Only the compiler knows which vector header counts, so each needs all that it includes.
        if not name.startswith("nnet_vector_"):
            seen.add(name)
        return f"{condition}{_INCLUDE.sub(expand, source(name))}\n"

    text = _INCLUDE.sub(expand, "".join(f'#include "{name}"\n' for name in names))
    return re.sub(r"\n{3,}", "\n\n", text).rstrip()
