"""--weights-file: one compiled program, and good, retrained and damaged files to load into it."""

import struct
import subprocess
import zlib

import numpy as np
import pytest
from c_program import SANITIZERS, STRICT, compile_c
from projects import DATA, LPCNET, cli, write_tiny

import nnetgen

OK, LENGTH, ALIGNMENT, MAGIC, VERSION, FINGERPRINT, CHECKSUM = range(7)
# Written by release 0.1.0 from write_tiny's default model, and what Keras gives for that model.
COMMITTED = (DATA / "tiny_v1.bin").read_bytes()
REFERENCE = dict(np.load(DATA / "tiny_reference.npz"))
STEPS = REFERENCE["input_0"].shape[1]

# Each file gets an allocation of its exact size. After a refusal, the last good file runs on.
MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include "tiny.h"
int main(void) {
  static tiny_state state;
  float x[STEPS * 5], y[STEPS * 3];
  char *loaded = NULL;
  int head[2];
  if (tiny_load(&state, NULL, TINY_WEIGHTS_BYTES) != NNET_LOAD_BAD_LENGTH) return 1;
  if (fread(x, sizeof x, 1, stdin) != 1) return 1;
  while (fread(head, sizeof head, 1, stdin) == 1) {
    const size_t shift = (size_t)head[0], size = (size_t)head[1];
    char *bytes = malloc(shift + size);
    if (fread(bytes + shift, 1, size, stdin) != size) return 1;
    const float result = (float)tiny_load(&state, bytes + shift, size);
    free(result == 0 ? loaded : bytes);
    if (result == 0) loaded = bytes;
    tiny_reset(&state);
    tiny_flush(&state, y + 3 * tiny_process(&state, STEPS, x, y));
    fwrite(&result, sizeof result, 1, stdout);
    fwrite(y, sizeof y, 1, stdout);
  }
  free(loaded);
  return 0;
}
"""


def files_of(folder, options=None, **design):
    model = write_tiny(folder / "model.h5", **design)
    return nnetgen.sources(model, **{"name": "tiny", "weights_file": True} | (options or {}))


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Loads files in turn, under ASan. Gives each one's result, and the output after it."""
    folder = tmp_path_factory.mktemp("program")
    cli(write_tiny(folder / "tiny.h5", seed=5), "-o", folder, "--weights-file")
    (folder / "main.c").write_text(MAIN)
    compile_c(folder, *STRICT, *SANITIZERS, f"-DSTEPS={STEPS}", "main.c", "tiny.c", "-o", "program")

    def run(*files, shift=0):
        sent = REFERENCE["input_0"][0].tobytes()
        for index, file in enumerate(files):
            sent += struct.pack("2i", shift if index else 0, len(file)) + file
        done = subprocess.run([folder / "program"], input=sent, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        rows = np.frombuffer(done.stdout, np.float32).reshape(len(files), -1)
        return rows[:, 0].astype(int).tolist(), rows[:, 1:]

    return run


def assert_as_keras(outputs):
    expected = np.broadcast_to(REFERENCE["output_0"][0].ravel(), outputs.shape)
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


def test_the_committed_file_stays_readable(load):
    results, outputs = load(COMMITTED)
    assert results == [OK]
    assert_as_keras(outputs)


def test_the_header_is_as_documented(tmp_path):
    file = files_of(tmp_path)["tiny.bin"]
    magic, version, _, size, checksum = struct.unpack_from("<4sIQII", file)
    assert (magic, version, size, checksum) == (b"NNGW", 1, len(file), zlib.crc32(file[24:]))
    assert file[24:64] == bytes(40)


def test_retrained_weights_load_without_recompiling(load, tmp_path):
    other = files_of(tmp_path, seed=1)["tiny.bin"]
    renamed = files_of(tmp_path, {"name": "again"}, suffix="_7")["again.bin"]
    results, outputs = load(other, renamed)
    assert results == [OK, OK]
    assert_as_keras(outputs[1:])
    assert np.abs(outputs[0] - outputs[1]).max() > 0.1


def zeros(weights):
    for arrays in weights.values():
        for values in arrays.values():
            values.fill(0)


def pruned(weights):
    weights["conv"]["kernel"][1:] = 0
    weights["gru"]["kernel"][2:] = 0
    weights["gru"]["recurrent_kernel"][:] = np.tile(np.eye(7), 3)


def shifted(weights):
    weights["norm"]["beta"] += 1e4


@pytest.mark.parametrize("precision", ["float32", "float16", "int8"])
@pytest.mark.parametrize("change", [zeros, pruned, shifted])
def test_the_code_and_the_layout_never_depend_on_values(change, precision, tmp_path):
    usual, odd = (files_of(tmp_path, {"precision": precision}, change=c) for c in (None, change))
    first, second = usual.pop("tiny.bin"), odd.pop("tiny.bin")
    assert usual == odd
    assert first[:20] == second[:20] and first != second


@pytest.mark.parametrize(
    ("options", "design"),
    [({}, {"units": 8}), ({}, {"activation": "sigmoid"}), ({"precision": "float16"}, {})],
)
def test_a_file_for_another_network_is_refused(options, design, load, tmp_path):
    assert load(COMMITTED, files_of(tmp_path, options, **design)["tiny.bin"])[0][1] == FINGERPRINT


def flipped(place, bit=0):
    return COMMITTED[:place] + bytes([COMMITTED[place] ^ 1 << bit]) + COMMITTED[place + 1 :]


def test_each_fault_has_its_own_code(load):
    faults = [b"", COMMITTED[:-1], COMMITTED + b"\0", *map(flipped, (0, 4, 8, 15, 16, 20, 40, 99))]
    assert load(COMMITTED, *faults)[0][1:] == [
        *(LENGTH, LENGTH, LENGTH, MAGIC, VERSION, FINGERPRINT, FINGERPRINT, LENGTH),
        *(CHECKSUM, CHECKSUM, CHECKSUM),
    ]
    assert load(COMMITTED, COMMITTED, shift=2)[0] == [OK, ALIGNMENT]
    assert load(COMMITTED, COMMITTED, shift=4)[0] == [OK, OK]


def test_damaged_files_are_refused_and_leave_the_state_working(load):
    random, size = np.random.default_rng(6), len(COMMITTED)
    files = [flipped(place, bit) for place in range(64) for bit in range(8)]
    for _ in range(100):
        start, stop = sorted(random.choice(size, 2, replace=False))
        noise = random.bytes(stop - start)
        files += [
            flipped(start, random.integers(8)),
            COMMITTED[:start],
            COMMITTED[:start] + COMMITTED[stop:],
            COMMITTED[:start] + noise + COMMITTED[stop:],
            COMMITTED + noise,
        ]
    results, outputs = load(COMMITTED, *files)
    assert results[0] == OK and OK not in results[1:]
    assert_as_keras(outputs)


def test_check_loads_the_file_into_every_entry_point():
    report = nnetgen.check(LPCNET, weights_file=True, single_file=True)
    assert [output.passed for output in report.outputs] == [True, True]


def test_run_works_in_int8(tmp_path):
    model = nnetgen.compile(write_tiny(tmp_path / "m.h5"), weights_file=True, precision="int8")
    np.testing.assert_allclose(model.run(REFERENCE)[0], REFERENCE["output_0"], atol=0.025)


@pytest.mark.parametrize("option", [["--self-test"], ["--format", "layers"]])
def test_what_cannot_load_weights_is_refused(option, tmp_path):
    assert (
        "--weights-file" in cli(LPCNET, "-o", tmp_path, "--weights-file", *option, status=2).stderr
    )
