"""Compiles C with this machine's compiler, and loads it through cffi."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cffi

from nnetgen.emit.runtime import SHARED_FILES, source
from nnetgen.errors import NnetgenError
from nnetgen.progress import progress

_DEFAULT_LEVEL = "-O2"
_PROBE = """
#include "nnet.c"
#include "nnet_dispatch.h"
int nnet_probe(void);
int nnet_probe(void) { return nnet_best_path(); }
"""


def compiler_command() -> list[str]:
    """CC and CFLAGS, at -O2 unless they say otherwise."""
    try:
        compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
        flags = shlex.split(os.environ.get("CFLAGS", ""))
    except ValueError as error:
        raise NnetgenError(f"cannot read CC and CFLAGS: {error}.") from None
    level = [] if any(flag.startswith("-O") for flag in flags) else [_DEFAULT_LEVEL]
    program = str(Path(compiler[0]).absolute()) if os.sep in compiler[0] else compiler[0]
    return [program, *compiler[1:], *level, *flags]


def run_compiler(command: Iterable[str], folder: Path) -> None:
    program, *arguments = command
    progress.info("Compiling with %s", program)
    try:
        done = subprocess.run(
            [program, *arguments], cwd=folder, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise NnetgenError(
            f"cannot run the C compiler {program}: {error.strerror}. Install one, or set CC."
        ) from None
    if done.returncode:
        raise NnetgenError(f"{shlex.join([program, *arguments])} failed:\n{done.stderr[-4000:]}")


def declarations(header: str) -> str:
    """A generated header without its directives, as cffi's parser, pycparser, takes it."""
    without_cplusplus = re.sub(r"#ifdef __cplusplus.*?#endif", "", header, flags=re.S)
    return re.sub(r"^#.*$", "", without_cplusplus, flags=re.M)


@cache
def for_this_processor(command: tuple[str, ...]) -> tuple[str, ...]:
    """The command that builds only the path that would be chosen here, which is faster to do."""
    if any(re.search("NNET_(PATH|PORTABLE|NO_DISPATCH)", word) for word in command):
        return command
    files = {name: source(name) for name in (*SHARED_FILES, "nnet_dispatch.h")}
    _, probe = load_library(files | {"probe.c": _PROBE}, ["probe.c"], "int nnet_probe();", command)
    return *command, f"-DNNET_PATH={probe.nnet_probe()}"


def load_library(
    sources: Mapping[str, str], units: Iterable[str], declared: str, command: Sequence[str]
) -> tuple[Any, Any]:
    """Build `units`, which are some of `sources`. Gives the cffi instance and the library."""
    with TemporaryDirectory(prefix="nnetgen-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        for file, text in sources.items():
            (folder / file).write_text(text, encoding="utf-8")
        # Linking with -ffast-math would change this process's FPU mode, so the steps are apart.
        run_compiler([*command, "-fPIC", "-x", "c", "-c", *units], folder)
        linking = [word for word in command if word not in ("-ffast-math", "-Ofast")]
        objects = [path.name for path in folder.glob("*.o")]
        run_compiler([*linking, "-shared", *objects, "-o", "model.so", "-lm"], folder)
        ffi = cffi.FFI()
        ffi.cdef(declared)
        try:
            return ffi, ffi.dlopen(str(folder / "model.so"))
        except OSError as error:
            raise NnetgenError(f"cannot load what {command[0]} built: {error}") from None
