"""--shared-scratch: states that take turns with one scratch."""

import boards
import keras_cases as cases
import numpy as np
import pytest
from c_program import SANITIZERS, STRICT, compile_c
from projects import QUICK, cli, shell, write_tiny

import nnetgen

# Three voices take turns, and the scratch is spoiled between any two calls.
VOICES = """
#include <stdio.h>
#include <string.h>
#include "net.h"
int net_self_test(net_state *, net_scratch *);
int main(void) {
  static net_state voices[3];
  static net_scratch scratch;
  float x[5 * NET_X_SIZE], y[5 * NET_DENSE_SIZE];
  if (!net_self_test(voices, &scratch)) return 1;
  for (int i = 0; i < 3; i++) net_init(&voices[i], &scratch);
  for (int i = 0; fread(x, sizeof x, 1, stdin); i = (i + 1) % 3) {
    memset(&scratch, 0xff, sizeof scratch);
    fwrite(y, sizeof *y * NET_DENSE_SIZE, (size_t)net_process(&voices[i], 5, x, y), stdout);
  }
  fprintf(stderr, "%d %d", (int)sizeof *voices, (int)sizeof scratch);
}
"""


@pytest.mark.optimised
def test_voices_do_not_disturb_each_other(tmp_path):
    model = write_tiny(tmp_path / "tiny.h5")
    cli(model, "-o", tmp_path, "--name", "net", "--shared-scratch", "--self-test")
    (tmp_path / "main.c").write_text(VOICES)
    compile_c(tmp_path, *STRICT, *SANITIZERS, *QUICK.split(), *tmp_path.glob("*.c"), "-o", "voices")
    x = np.random.default_rng(0).standard_normal((3, 40, 5), np.float32)
    x.reshape(3, 8, -1).swapaxes(0, 1).tofile(tmp_path / "x")
    sizes = shell("sh", "-ec", "./voices < x 2>&1 > y", cwd=tmp_path)

    (expected,) = nnetgen.compile(model).run([x])
    # The first call of each voice gives one step less.
    first, rest = np.split(np.fromfile(tmp_path / "y", np.float32), [3 * 4 * 3])
    actual = np.concatenate([first.reshape(3, 4, 3), *rest.reshape(-1, 3, 5, 3)], axis=1)
    cases.assert_close([actual], [expected[:, :-1]])

    (entry,) = nnetgen.inspect(model, shared_scratch=True).entries
    assert [entry.state, entry.scratch] == list(map(int, sizes.split()))


@pytest.mark.parametrize(
    "options",
    [{"weights_file": True}, {"target": "cortex-m4", "precision": "int8"}],
    ids=["weights file", "board"],
)
@pytest.mark.long_for("board")
def test_check_passes(options):
    boards.require_board("cortex-m4")
    assert nnetgen.check(boards.LPCNET, shared_scratch=True, **options).passed


def test_the_ports_can_lie_in_it():
    assert nnetgen.check(boards.dense(7, 5), shared_scratch=True, ports_in_scratch=True).passed
