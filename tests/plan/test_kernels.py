"""The table of kernels, against the C that defines them."""

import re
import subprocess
from typing import get_args

import c_program
import pytest
from projects import ROOT
from pycparser import c_ast, c_generator, c_parser

from nnetgen.ir import activations, ops
from nnetgen.plan import kernels
from nnetgen.plan.rules import RULES

# pycparser cannot read the system's headers, and needs only the names of their types.
TYPES = "ptrdiff_t size_t uintptr_t " + " ".join(
    f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)
)


def declared(kind):
    """Every `kind` that the module holds, by itself or in a table."""
    values = vars(kernels).values()
    found = (x for v in values for x in (v.values() if isinstance(v, dict) else [v]))
    return {x for x in found if isinstance(x, kind)}


def preprocessed(folder, *headers):
    for path in (ROOT / "csrc").glob("nnet*"):
        (folder / path.name).write_text(re.sub(r"#include <.*>", "", path.read_text()))
    text = "".join(f"typedef int {name};\n" for name in TYPES.split())
    text += "".join(f'#include "{name}"\n' for name in ("nnet.c", "nnet_vector.h", *headers))
    command = [c_program.CC, "-E", "-undef", "-DNNET_FEATURES=-1", "-DNNET_PORTABLE", "-xc", "-"]
    return subprocess.check_output(command, input=text, cwd=folder, text=True)


@pytest.mark.parametrize("header", sorted({x.header for x in declared(kernels.Kernel)}))
def test_each_kernel_is_declared_as_its_header_defines_it(header, tmp_path):
    spell, defined = c_generator.CGenerator().visit, {}
    for node in c_parser.CParser().parse(preprocessed(tmp_path, header)).ext:
        if isinstance(node, c_ast.FuncDef) and node.coord.file.endswith(header):
            function = node.decl.type
            defined[node.decl.name] = spell(function.type), list(map(spell, function.args.params))
    for kernel in (x for x in declared(kernels.Kernel) if x.header == header):
        parameters = [f"{p.ctype} {p.name}".replace("* ", "*") for p in kernel.parameters]
        assert defined[kernel.name] == (kernel.result, parameters)


def test_a_kernel_overwrites_only_what_it_reads_and_only_through_out():
    for kernel in (x for x in declared(kernels.Kernel) if x.may_overwrite):
        assert [p.name for p in kernel.parameters if p.is_written] == ["out"]
        assert set(kernel.may_overwrite) <= {p.name for p in kernel.parameters} - {"out"}


def test_each_symbol_is_the_runtimes():
    text = "".join((ROOT / "csrc" / name).read_text() for name in ("nnet.h", "nnet_typed.h"))
    assert {x.name for x in declared(kernels.Symbol)} <= set(re.findall(r"\w+", text))


def test_every_function_has_a_kernel_and_every_op_a_rule():
    assert set(kernels.ACTIVATIONS) == set(activations.FUNCTIONS)
    assert set(kernels.BINARY) == set(get_args(ops.BinaryFunction))
    classes = {x for x in vars(ops).values() if isinstance(x, type) and issubclass(x, ops.Op)}
    concrete = {x for x in classes if not x.__abstractmethods__}
    assert concrete - set(RULES) == {ops.Input, ops.Result, ops.Scan}
