"""Builds many graphs into one program, with strict warnings and sanitizers, and runs them."""

import functools
import io
import os
import re
import subprocess
from pathlib import Path

import numpy as np

from nnetgen import emit, pipeline
from nnetgen.ir import Graph, Port
from nnetgen.model import Model, Source
from nnetgen.options import CodeOptions, ReadOptions
from nnetgen.toolchain.compiled import Compiled
from nnetgen.toolchain.host import for_this_processor

CC = os.environ.get("CC", "cc")
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wvla", "-Wdouble-promotion", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
# The flags of each vector path, and the macros that say that this processor has it.
_PATHS = {
    "portable": (["-DNNET_PORTABLE"], "__STDC__"),
    "sse2": ([], "__SSE2__"),
    "avx2": (["-mavx2", "-mfma"], "__AVX2__"),
    "avx512": (["-march=skylake-avx512"], "__AVX512BW__"),
    "avx_vnni": (["-march=haswell", "-mavxvnni"], "__AVXVNNI__"),
    "avx512_vnni": (["-march=cascadelake"], "__AVX512VNNI__"),
    "zen4": (["-march=znver3", "-mavx512f", "-mavx512bw", "-mavx512dq"], "__SSE4A__ __AVX512BW__"),
    "neon": ([], "__ARM_NEON"),
}

# Each array is an allocation of its own, of its exact size, so that ASan sees any overrun.
_MAIN = """
#include <stdio.h>
#include <stdlib.h>
static int number(void) { int n; if (fread(&n, sizeof n, 1, stdin) != 1) exit(0); return n; }
int main(void) {
  for (;;) {
    const int entry = number(), steps = number(), count = number(), inputs = number();
    void *arrays[256], *state = NULL;
    size_t sizes[256];
    int result = 0;
    for (int i = 0; i < count; i++) {
      arrays[i] = malloc(sizes[i] = (size_t)number());
      if (fread(arrays[i], 1, sizes[i], stdin) != sizes[i]) return 1;
    }
    switch (entry) { %s }
    fwrite(&result, sizeof result, 1, stdout);
    for (int i = 0; i < count; i++) {
      if (i >= inputs) fwrite(arrays[i], 1, sizes[i], stdout);
      free(arrays[i]);
    }
    free(state);
  }
}
"""
_CASE = """
  case {index}:
    nnet_driver_init_{index}(state = malloc(sizeof({prefix}_state)));
    result = nnet_driver_run_{index}(state, steps, (void *)arrays, (void *)(arrays + inputs));
    break;
"""


@functools.cache
def vector_paths():
    """The flags of each vector path that this processor can run."""
    command = [CC, "-march=native", "-dM", "-E", "-xc", os.devnull]
    macros = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    found = {
        name: flags for name, (flags, own) in _PATHS.items() if set(own.split()) <= set(macros)
    }
    return {name: [*flags, "-DNNET_NO_DISPATCH"] for name, flags in found.items()}


def _best_path(is_sanitized):
    """Sanitizers are slow to compile, so they get one copy of the code and no dispatch."""
    if not is_sanitized:
        return for_this_processor((CC,))[1:]
    return [flags for name, flags in vector_paths().items() if name != "zen4"][-1]


def graph_of(inputs, outputs, held=()):
    return Graph(
        tuple(Port(f"x{index}", x, held=x in held) for index, x in enumerate(inputs)),
        tuple(Port(f"y{index}", y) for index, y in enumerate(outputs)),
    )


def model_of(graphs):
    return Model(Source(Path("net"), ReadOptions(), "Keras", "made by a test", ()), graphs, {})


def compile_c(folder, *arguments, compiler=()):
    command = [*(compiler or [CC]), *arguments, *([] if "-c" in arguments else ["-lm"])]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:4000]


def build(graphs, folder, flags, compiler=(), runner=(), **options):
    """A `Compiled` for each of `graphs`, by the same key. `runner` starts the program."""
    plan = pipeline.plan(
        model_of({f"e{index}": graph for index, graph in enumerate(graphs.values())}),
        CodeOptions(**options),
    )
    emit.write_sources(emit.model_sources(plan), folder)
    drivers, cases = "", ""
    for index, entry in enumerate(plan.entries):
        driver = emit.render("driver.c", plan=plan, entry=entry)
        drivers += re.sub(r"(nnet_driver_\w+|changes)\(", rf"\1_{index}(", driver)
        cases += _CASE.format(index=index, prefix=entry.prefix)
    (folder / "main.c").write_text(drivers + _MAIN % cases)
    if not runner and "NNET_" not in "".join(flags):
        flags = [*flags, *_best_path(is_sanitized=SANITIZERS[0] in flags)]
    compile_c(folder, *STRICT, *flags, "-c", "net.c", compiler=compiler)
    linking = [flag for flag in flags if "sanitize" in flag]
    compile_c(folder, "-c", "main.c", compiler=compiler)
    compile_c(folder, *linking, "main.o", "net_data.c", "net.o", "-o", "program", compiler=compiler)
    return {
        key: Compiled(entry, _Process([*runner, folder / "program"], index))
        for index, (key, entry) in enumerate(zip(graphs, plan.entries, strict=True))
    }


class _Process:
    description = "a test program"

    def __init__(self, command, entry):
        self.command, self.entry = command, entry

    def run(self, steps, inputs, outputs):
        sent = b""
        for xs, ys in zip(inputs, outputs, strict=True):
            sent += np.int32([self.entry, steps, len(xs) + len(ys), len(xs)]).tobytes()
            sent += b"".join(np.int32(a.nbytes).tobytes() + a.tobytes() for a in (*xs, *ys))
        done = subprocess.run(self.command, input=sent, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[:4000]
        received, results = io.BytesIO(done.stdout), []
        for ys in outputs:
            results.append(int(np.frombuffer(received.read(4), np.int32)[0]))
            for y in ys:
                y.flat = np.frombuffer(received.read(y.nbytes), y.dtype)
        return results
