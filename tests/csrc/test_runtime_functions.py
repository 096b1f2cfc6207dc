"""The runtime's own sigmoid, tanh, exp and gate, against libm in double, for all floats."""

import subprocess

import c_program
import pytest
from projects import ROOT

PATHS = c_program.vector_paths()
PROGRAM = r"""
#include <stdio.h>
#define NNET_FEATURES (NNET_X86 | NNET_NEON | NNET_SIGMOID)
#include "nnet.c"
#include "nnet_vector.h"
#include "nnet_unary.h"
#include "nnet_recurrent.h"
static double worse(double so_far, double error) { return error <= so_far ? so_far : error; }
int main(void) {
  enum { N = 1001 };
  double worst[4] = {0, 0, 0, 0};
  int bad = 0;
  for (uint32_t next = 0; next < 0x7f800000u;) {
    float x[N], y[4][N], ones[N];
    for (int i = 0; i < N; i++, next += 997)
      x[i] = (i % 2 ? -1 : 1) * nnet_from_bits(next < 0x7f800000u ? next : 0x7f7fffffu);
    nnet_sigmoid(y[0], x, N), nnet_tanh(y[1], x, N), nnet_exp(y[2], x, N);
    for (int i = 0; i < N; i++) y[3][i] = x[i], ones[i] = 1;
    nnet_gated(y[3], ones, N, NNET_SIGMOID);
    for (int i = 0; i < N; i++) {
      const double v = x[i], s = v < -700 ? 0 : 1 / (1 + exp(-v));
      worst[0] = worse(worst[0], fabs(y[0][i] - s) / (v > -80 ? s : 1));
      worst[1] = worse(worst[1], fabs(y[1][i] - tanh(v)) / fmax(fabs(tanh(v)), 1e-30));
      if (v < 88.72) worst[2] = worse(worst[2], fabs(y[2][i] - exp(v)) / (v > -87 ? exp(v) : 1));
      worst[3] = worse(worst[3], fabs(y[3][i] - s));
      bad += y[3][i] < 0 || y[3][i] > 1 || (v > 40 && y[3][i] != 1);
      for (int k = 0; k < 4; k++) bad += (nnet_bits(y[k][i]) >> 23 & 0xff) == 0xff;
      bad += y[0][i] < 0 || y[0][i] > 1 || fabsf(y[1][i]) > 1;
    }
  }
  printf("%g %g %g %g %d\n", worst[0], worst[1], worst[2], worst[3], bad);
}
"""


@pytest.mark.parametrize("math", ["-fno-fast-math", "-ffast-math"])
@pytest.mark.parametrize("path", PATHS)
def test_relative_error_is_within_a_millionth_and_results_are_finite(path, math, tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    c_program.compile_c(
        tmp_path, "-O2", f"-I{ROOT / 'csrc'}", math, *PATHS[path], "main.c", "-o", "program"
    )
    printed = subprocess.run([tmp_path / "program"], capture_output=True, check=True).stdout
    *errors, out_of_range = map(float, printed.split())
    assert all(0 < error <= 1e-6 for error in errors), errors
    assert out_of_range == 0
