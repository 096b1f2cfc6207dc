"""Puts the tables into the manual, each under the comment that has its title."""

import re
from collections.abc import Mapping

from bench.cases import ROOT

_TABLE = re.compile(r"(<!-- make bench: (.+) -->\n)(?:[|-].*\n)*")


def update(tables: Mapping[str, str]) -> None:
    def filled(found: re.Match[str]) -> str:
        return f"{found[1]}{tables[found[2]]}\n" if found[2] in tables else found[0]

    for page in (ROOT / "docs").glob("*.md"):
        page.write_text(_TABLE.sub(filled, page.read_text(encoding="utf-8")), encoding="utf-8")
