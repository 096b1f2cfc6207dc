/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Copying and filling floats. */
#ifndef NNET_COPY_H
#define NNET_COPY_H

NNET_HELPER void nnet_copy(float *out, const float *in, int n) {
  for (int i = 0; i < n; i += NNET_LANES)
    nnet_vstore_some(out + i, nnet_vload_some(in + i, NNET_LEFT(n)), NNET_LEFT(n));
}

/* Up to n floats that lie `step` apart. */
NNET_INLINE nnet_vec nnet_vload_strided(const float *p, int step, int n) {
  float lanes[NNET_LANES];
  if (step == 1) return nnet_vload_some(p, n);
#ifdef NNET_GATHERS
  if (n >= NNET_LANES) return nnet_vgather(p, step);
#endif
  NNET_UNROLL
  for (int i = 0; i < NNET_LANES; i++) lanes[i] = !i || i < n ? p[i * step] : 0.0f;
  return nnet_vload(lanes);
}

NNET_INLINE void nnet_vstore_strided(float *p, int step, nnet_vec v, int n) {
  float lanes[NNET_LANES];
  if (step == 1) {
    nnet_vstore_some(p, v, n);
    return;
  }
#ifdef NNET_GATHERS
  if (n >= NNET_LANES) {
    nnet_vscatter(p, step, v);
    return;
  }
#endif
  nnet_vstore(lanes, v);
  NNET_UNROLL
  for (int i = 0; i < NNET_LANES; i++)
    if (!i || i < n) p[i * step] = lanes[i];
}

/* A copy between arrays whose elements lie `step` apart. */
NNET_HELPER void nnet_strided_copy(float *out, int out_step, const float *in, int in_step, int n) {
  int i = 0;
#ifdef NNET_GATHERS
  for (; i + NNET_LANES <= n; i += NNET_LANES)
    nnet_vstore_strided(out + i * out_step, out_step,
                        nnet_vload_strided(in + i * in_step, in_step, NNET_LANES), NNET_LANES);
#endif
  for (; i < n; i++) out[i * out_step] = in[i * in_step];
}

NNET_HELPER void nnet_fill(float *out, float value, int n) {
  for (int i = 0; i < n; i += NNET_LANES)
    nnet_vstore_some(out + i, nnet_vsplat(value), NNET_LEFT(n));
}

#endif
