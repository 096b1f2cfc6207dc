/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Copying and filling floats. */
#ifndef NNET_COPY_H
#define NNET_COPY_H

NNET_HELPER void nnet_copy(float *out, const float *in, int n) {
  for (int i = 0; i < n; i += NNET_LANES)
    nnet_vstore_some(out + i, nnet_vload_some(in + i, NNET_LEFT(n)), NNET_LEFT(n));
}

/* A copy between arrays whose elements lie `step` apart. */
NNET_HELPER void nnet_strided_copy(float *out, int out_step, const float *in, int in_step, int n) {
  for (int i = 0; i < n; i++) out[i * out_step] = in[i * in_step];
}

NNET_HELPER void nnet_fill(float *out, float value, int n) {
  for (int i = 0; i < n; i += NNET_LANES)
    nnet_vstore_some(out + i, nnet_vsplat(value), NNET_LEFT(n));
}

#endif
