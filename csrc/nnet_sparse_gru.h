/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * One step of a GRU that resets after a sparse matmul. The gates finish that matmul's sums
 * themselves, so that its scales and biases load while they compute. */
#ifndef NNET_SPARSE_GRU_H
#define NNET_SPARSE_GRU_H

#include "nnet_matmul.h"
#include "nnet_recurrent.h"

/* Output j of the matmul, for the units whose state is h. */
NNET_INLINE nnet_vec nnet_recurrent_term(const nnet_matrix *m, const nnet_operands *x, int j, int n,
                                         nnet_vec h) {
  nnet_vec sum = nnet_scaled(m, x, 0, j, n, nnet_vload_some(x->out + j, n));
  if (m->bias) sum = nnet_vadd(sum, nnet_vload_some(m->bias + j, n));
  return m->diagonal ? nnet_vfma(nnet_vload_some(m->diagonal + j, n), h, sum) : sum;
}

/* `in` holds z, r and h, and `gates` has room for as much. */
NNET_KERNEL void nnet_sparse_gru(const nnet_matrix *m, float *state, const float *in, float *gates,
                                 float *work, int activation, int gate) {
  const nnet_matrix matrix = *m; /* the copy keeps `m` a constant here */
  const int n = m->inputs;
  nnet_operands x = {gates, state, NULL, 0, 0, 0, 1};
  nnet_prepare_rows(m, &x, work);
  nnet_sparse_sums(&matrix, gates, x.in);
  /* No store can change this copy, so it stays in registers. */
  const float header[2] = {x.in[0], x.in[1]};
  x.in = header;
#define NNET_TERM(part)                                                                            \
  nnet_recurrent_term(m, &x, (part) * n + i, NNET_LEFT(n), NNET_UNITS(state, 0))
  /* The processor overlaps short chains of instructions best, so each has a loop of its own. */
  NNET_UNROLL_BY(2)
  for (int i = 0; i < n; i += NNET_LANES) {
    const nnet_vec z = nnet_vadd(NNET_TERM(0), NNET_UNITS(in, 0)),
                   r = nnet_vadd(NNET_TERM(1), NNET_UNITS(in, 1));
    nnet_vstore_some(gates + i, z, NNET_LEFT(n));
    nnet_vstore_some(gates + n + i, r, NNET_LEFT(n));
  }
  NNET_UNROLL_BY(2)
  for (int i = 0; i < 2 * n; i += NNET_LANES)
    nnet_vstore_some(gates + i, nnet_vgate(gate, nnet_vload_some(gates + i, NNET_LEFT(2 * n))),
                     NNET_LEFT(2 * n));
  NNET_UNROLL_BY(2)
  for (int i = 0; i < n; i += NNET_LANES)
    nnet_vstore_some(gates + n + i,
                     nnet_vfma(NNET_TERM(2), NNET_UNITS(gates, 1), NNET_UNITS(in, 2)),
                     NNET_LEFT(n));
  NNET_UNROLL_BY(2)
  for (int i = 0; i < n; i += NNET_LANES) {
    const nnet_vec h = nnet_vactivate(activation, NNET_UNITS(gates, 1));
    nnet_vstore_some(state + i, nnet_vblend(NNET_UNITS(gates, 0), NNET_UNITS(state, 0), h),
                     NNET_LEFT(n));
  }
}

#endif
