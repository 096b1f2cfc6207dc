"""Loads a checkpoint. None of its code runs unless the user gives --trust."""

import argparse
import pickle
import re
import types
import zipfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch

from nnetgen import limits
from nnetgen.errors import NnetgenError
from nnetgen.readers import detection
from nnetgen.readers.common import files, frameworks, scripts

_TRUST = "If you trust where it came from, add --trust."


def _plain_data() -> list[Any]:
    """What training scripts store beside their weights, and that runs no code of theirs."""
    rebuilders = {
        "scalar": np.float32(0).__reduce__()[0],
        "_reconstruct": np.zeros(0).__reduce__()[0],
    }
    return [
        argparse.Namespace,
        *(
            (PurePosixPath, f"{module}.{kind}Path")
            for module in ("pathlib", "pathlib._local")  # The second is Python 3.13's.
            for kind in ("Posix", "Windows")
        ),
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"},
        *(
            (x, f"numpy.{core}.multiarray.{n}")
            for n, x in rebuilders.items()
            for core in ("core", "_core")
        ),
    ]


def load_checkpoint(path: Path, trust: bool, classes: Mapping[str, Any]) -> Any:
    """`classes` stand in for those of a pickle whose modules cannot be imported."""
    files.check_file(path)
    with frameworks.working(f"{path} is damaged or truncated"):
        if detection.SAFETENSORS.match(files.first_bytes(path)):
            return frameworks.require("safetensors.torch", "torch", f"Reading {path}").load_file(
                path
            )
        names = _members(path)
        if any(name.endswith("/constants.pkl") for name in names):
            _require_trust(path, "TorchScript", trust)
            return _load_program(path, lambda file: torch.jit.load(file, map_location="cpu"))
        if any(name.endswith(("/archive_format", "_exported_program.json")) for name in names):
            _require_trust(path, "an exported program", trust)
            return _load_program(path, torch.export.load)
        try:
            with torch.serialization.safe_globals(_plain_data()), path.open("rb") as file:
                return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            if not trust:
                raise NnetgenError(f"{path} {_why_not_loaded(str(error))}") from None
        return _unpickled(path, classes)


def _why_not_loaded(error: str) -> str:
    if name := re.search(r"GLOBAL (\S+)", error):
        return f"holds a {name[1]}, and loading that would run code. {_TRUST}"
    if "zipfile format" in error:
        return f"has the format from before 1.6, which this PyTorch loads only as code. {_TRUST}"
    return "holds more than weights, or is damaged."


def _members(path: Path) -> list[str]:
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if sum(member.file_size for member in members) > limits.FILE_BYTES:
        raise NnetgenError(f"{path} unpacks past the limit of {limits.FILE_BYTES:,} bytes.")
    return [member.filename for member in members]


def _require_trust(path: Path, kind: str, trust: bool) -> None:
    if not trust:
        raise NnetgenError(
            f"{path} is {kind}, which is code, and loading it may run that. {_TRUST}"
        )


def _load_program(path: Path, load: Any) -> Any:
    failure = f"PyTorch {torch.__version__} cannot load {path}"
    way_out = "If it is not damaged, install the version of PyTorch that saved it."
    with frameworks.working(failure, way_out), path.open("rb") as file:
        return load(file)


def _unpickled(path: Path, classes: Mapping[str, Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            try:
                return super().find_class(module, name)
            except (ImportError, AttributeError):
                if name in classes:
                    return classes[name]
                raise NnetgenError(
                    f"{path} needs the class {module}.{name}. Install its package, "
                    "or name the file that defines it with --arch file.py."
                ) from None

    module = types.SimpleNamespace(**{**vars(pickle), "Unpickler": Unpickler})
    with scripts.beside(path), path.open("rb") as file:
        return torch.load(file, map_location="cpu", pickle_module=module, weights_only=False)
