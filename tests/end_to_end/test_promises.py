"""What docs/compatibility.md promises. A release may add lines to data/interface.txt, only."""

import json
from dataclasses import fields

import click
import pytest
from projects import DATA, QUICK, cli, shell, write_tiny

import nnetgen
from nnetgen import plugin
from nnetgen.cli import main
from nnetgen.options import CodeOptions, ReadOptions
from nnetgen.verify.check_options import CheckOptions


def keys_of(value, path):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys_of(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys_of(item, path)


def command_line():
    for name, command in {"nnetgen": main, **main.commands}.items():
        for option in (x for x in command.params if isinstance(x, click.Option)):
            values = getattr(option.type, "choices", [])
            yield from (
                " ".join([name, flag, *[x] * bool(x)])
                for flag in option.opts
                for x in ("", *values)
            )


def json_keys(folder):
    model, data = write_tiny(folder / "tiny.h5"), DATA / "tiny_reference.npz"
    for words, status in (
        (["generate", "-o", folder], 0),
        (["inspect"], 0),
        (["check", "--precision", "int8", "--layers", "--rtol", "0"], 1),
        (["run", "--input", data, "-o", folder / "y.npz"], 0),
        (["bench"], 0),
    ):
        result = json.loads(cli(*words, model, "--json", status=status).stdout)
        yield from keys_of(result, f"json {words[0]}")


def python_names():
    yield from (f"nnetgen.{name}" for name in nnetgen.__all__ if getattr(nnetgen, name))
    for options in (ReadOptions, CodeOptions, CheckOptions):
        yield from (f"{options.__name__}.{field.name}" for field in fields(options))
    own = [k for k, x in vars(plugin).items() if getattr(x, "__module__", "") == plugin.__name__]
    yield from (
        f"plugin.{name}" for name in own if not name.startswith("_") and name != "Description"
    )
    for kind in (plugin.Tensor, plugin.Layer):
        names = {*vars(kind), *getattr(kind, "__annotations__", ())}
        yield from (f"{kind.__name__}.{name}" for name in names if not name.startswith("_"))


def interface(folder):
    return {*command_line(), *json_keys(folder), *python_names()}


def test_nothing_that_was_released_is_gone(tmp_path):
    released = set((DATA / "interface.txt").read_text().splitlines())
    assert released
    assert released - interface(tmp_path) == set()


_COMMON = "void tiny_reset(tiny_state *);"
_STREAM = """
    int tiny_step(tiny_state *, const float *x, float *dense);
    int tiny_process(tiny_state *, int steps, const float *x, float *dense);
    int tiny_flush(tiny_state *, float *dense);
    typedef char sizes[TINY_X_SIZE == 5 && TINY_DENSE_SIZE == 3 && TINY_DELAY == 1
                       && TINY_MAX_OUT_STEPS == 1 ? 1 : -1];"""


@pytest.mark.parametrize(
    ("options", "declarations"),
    [
        ([], "void tiny_init(tiny_state *);" + _STREAM),
        (["--steps", "4"], "void tiny_run(tiny_state *, const float *x, float *dense);"),
        (["--weights-file"], "int tiny_load(tiny_state *, const void *, size_t);" + _STREAM),
        (["--self-test"], "int tiny_self_test(tiny_state *);"),
    ],
)
def test_the_c_interface(options, declarations, tmp_path):
    """Declaring a function again in another way is an error, and so is one that is not defined."""
    cli(write_tiny(tmp_path / "tiny.h5"), "-o", tmp_path, *options)
    names = [word.partition("(")[0] for word in declarations.split() if "(tiny_state" in word]
    uses = "".join(f"keep = (void (*)(void)){name};" for name in ("tiny_reset", *names))
    includes = "".join(f'#include "{path.name}"\n' for path in sorted(tmp_path.glob("tiny*.c")))
    (tmp_path / "main.c").write_text(
        f"{includes}{_COMMON}{declarations}\n"
        f"int main(void) {{ void (*volatile keep)(void); {uses} return !keep; }}\n"
    )
    shell("cc", *QUICK.split(), "main.c", "-lm", cwd=tmp_path)
