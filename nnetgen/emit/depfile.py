"""--depfile: a rule that tells Make, Ninja and CMake what the generated files were made from."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from nnetgen.errors import NnetgenError

# Ninja has no spelling for most of these. Make takes brackets for a pattern, and a name that ends
# in a parenthesis for a member of an archive.
_UNSPEAKABLE = re.compile(r"""['"&*?^<>`;|\\\x00-\x1f\[]|\)(?= |$)""")


@dataclass(frozen=True)
class Depfile:
    """An input whose path a build tool would misread is named through a symbolic link."""

    path: Path
    contents: bytes
    links: Mapping[Path, Path]

    def make_links(self) -> None:
        for link, target in self.links.items():
            # Without its link, a file looks missing, and the C is merely generated each time.
            with suppress(OSError):
                link.symlink_to(target, target.is_dir())


def depfile(path: Path, targets: Iterable[Path], inputs: Iterable[Path]) -> Depfile:
    links: dict[Path, Path] = {}

    def speakable(file: Path) -> Path:
        odd = next((x for x in (file, *file.parents) if _UNSPEAKABLE.search(x.name)), None)
        if odd is None:
            return file
        tag = hashlib.sha256(os.fsencode(odd)).hexdigest()[:8]
        links[link := path.with_name(f"{path.name}.{tag}")] = odd
        return link / file.relative_to(odd)

    # The generator comes first: Make would take a first word like lr=0.1/a.h5 for an assignment.
    needed = [*_generator(), *(file for each in inputs for file in _behind(each.absolute()))]
    words = list(dict.fromkeys(_escaped(speakable(file)) for file in needed))
    # As targets too, so that a build goes on once one is removed. With %, it would be a pattern.
    removable = [word for word in words if "%" not in word]
    lines = [f"{' '.join(map(_escaped, targets))}: {' '.join(words)}", f"{' '.join(removable)}:"]
    return Depfile(path, os.fsencode("".join(f"{line}\n" for line in lines)), links)


def _generator() -> list[Path]:
    folders = {Path(str(files(f"nnetgen{part}"))) for part in ("", ".csrc", ".templates")}
    found = {path for folder in folders for path in folder.rglob("*")}
    return sorted(path for path in found if path.suffix in (".py", ".j2", ".c", ".h"))


def _behind(path: Path) -> Iterator[Path]:
    """The file, what lies in it if it is a folder, and the neighbours that a script imported."""
    yield path
    if path.is_dir():
        yield from sorted(path.rglob("*"))
    if path.suffix != ".py":
        return
    for name, module in sorted(sys.modules.items()):
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
            neighbour = path.resolve().parent / name.partition(".")[0]
            if Path(file).with_suffix("").is_relative_to(neighbour):
                yield Path(file)


def _escaped(path: Path) -> str:
    text = path.as_posix()
    if found := re.search(r"[\x00-\x1f;|\\]", text):
        raise NnetgenError(f"a depfile cannot name {text!r}, which holds {found[0]!r}.")
    rest = re.sub(r"[ #:]", r"\\\g<0>", text[len(path.drive) :])
    return text[: len(path.drive)] + rest.replace("$", "$$")
