"""Runs the Python files that a user names on the command line. No model file ever names one."""

import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from nnetgen.errors import NnetgenError
from nnetgen.readers.common import files, frameworks


def describe_failure(error: BaseException, path: Path) -> str:
    """The exception, and the last line of `path` that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    where = f"{path}, line {lines[-1]}" if lines else str(path)
    return f"{where}: {type(error).__name__}: {frameworks.summary(error)}"


@contextmanager
def beside(path: Path) -> Iterator[None]:
    """Inside, the file's neighbours can be imported."""
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        if folder in sys.path:
            sys.path.remove(folder)


@contextmanager
def running(path: Path, option: str) -> Iterator[None]:
    """While code from `path` runs, it can import its neighbours, and it prints to stderr."""
    try:
        with beside(path), redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        raise NnetgenError(f"{option}: {describe_failure(error, path)}") from None


def callable_named(path: Path, name: str, option: str) -> Any:
    if not callable(found := run(path, option).get(name)):
        raise NnetgenError(f"{option}: {path} has no function or class named {name!r}.")
    return found


def run(path: Path, option: str) -> dict[str, Any]:
    """The file's global names, once it has run as a fresh module."""
    source = files.read_bytes(path)
    module = types.ModuleType(f"nnetgen_script_{path.stem}")
    module.__file__ = str(path)
    # Dataclasses and Keras look a class's module up by name.
    sys.modules[module.__name__] = module
    with running(path, option):
        exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    return vars(module)
