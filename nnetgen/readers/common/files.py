"""Checks that a file is worth opening, whatever framework wrote it."""

import json
from pathlib import Path
from typing import Any

from nnetgen import limits
from nnetgen.errors import NnetgenError

_LFS_POINTER = b"version https://git-lfs"
_WEB_PAGE = (b"<!doctype html", b"<html", b"<!--", b"<head", b"<meta")


def first_bytes(path: Path, count: int = 1024) -> bytes:
    """The start of a regular file that is neither empty nor past the size limit."""
    try:
        if not path.exists():
            raise NnetgenError(f"{path} does not exist.")
        if not path.is_file():
            raise NnetgenError(f"{path} is not a regular file.")
        size = path.stat().st_size
        if size > limits.FILE_BYTES:
            raise NnetgenError(
                f"{path} has {size:,} bytes, past the limit of {limits.FILE_BYTES:,}."
            )
        with path.open("rb") as file:
            start = file.read(count)
    except OSError as error:
        raise NnetgenError(f"cannot read {path}: {error.strerror}.") from None
    if not start:
        raise NnetgenError(f"{path} is empty. Copy or download it again.")
    return start


def check_file(path: Path) -> None:
    """Refuse what a failed copy or download leaves in a file's place."""
    start = first_bytes(path).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if start.startswith(_LFS_POINTER):
        raise NnetgenError(
            f"{path} is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`."
        )
    if start.startswith(_WEB_PAGE):
        raise NnetgenError(
            f"{path} is a saved web page (HTML), not the file itself. Download the raw file."
        )


def read_bytes(path: Path) -> bytes:
    check_file(path)
    return first_bytes(path, path.stat().st_size)


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise NnetgenError(f"{path} is not valid JSON: {error}.") from None


def in_folder(folder: Path) -> list[Path]:
    """Its regular files, in order."""
    try:
        return sorted(path for path in folder.iterdir() if path.is_file())
    except OSError as error:
        raise NnetgenError(f"cannot read {folder}: {error.strerror}.") from None
