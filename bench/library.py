"""Builds C into a shared library, unless the same build is already there."""

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

DRIVERS = Path(__file__).with_name("c")
COMPILER = shlex.split(os.environ.get("CC") or "gcc")
DEFAULT = ("-O2",)
DEFAULT_AVX2 = ("-O2", "-DNNET_PATH=NNET_AVX2")
NATIVE = ("-O3", "-march=native")
AVX2 = ("-O3", "-march=haswell")


def drivers(*names: str) -> dict[str, str]:
    return {name: (DRIVERS / name).read_text(encoding="utf-8") for name in names}


def defines(**values: object) -> list[str]:
    return [f"-D{name}={value}" for name, value in values.items()]


def build(
    folder: Path,
    sources: Mapping[str, str],
    units: Sequence[str],
    flags: Sequence[str],
    libraries: Sequence[Path] = (),
) -> ctypes.CDLL:
    """Compile `units`, which are some of `sources`, in a folder that is theirs alone."""
    recipe = repr((COMPILER, sources, units, flags, libraries))
    library = folder / f"{hashlib.sha256(recipe.encode()).hexdigest()[:16]}.so"
    if not library.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for name, text in sources.items():
            (folder / name).write_text(text, encoding="utf-8")
        # With these and -Bsymbolic, calls and constants cost what they would in a program.
        shared = ["-fPIC", "-fno-semantic-interposition"]
        subprocess.run([*COMPILER, *flags, *shared, "-c", *units], cwd=folder, check=True)
        # Linking with -ffast-math would change the FPU's mode for every contender.
        objects = [f"{Path(unit).stem}.o" for unit in units]
        linked = [word for path in libraries for word in (str(path), f"-Wl,-rpath,{path.parent}")]
        link = ["-shared", "-Wl,-Bsymbolic", *objects, *linked, "-lm", "-o", library.name]
        subprocess.run([*COMPILER, *link], cwd=folder, check=True)
    return ctypes.CDLL(str(library))
