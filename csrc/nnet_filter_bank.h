/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * A matmul in which each output reads one band of the inputs. */
#ifndef NNET_FILTER_BANK_H
#define NNET_FILTER_BANK_H

/* `bands` has the first input and the length of each of n bands. Their weights lie end to end. */
NNET_HELPER void nnet_filter_bank(float *out, const float *in, const float *weights,
                                  const int32_t *bands, int n) {
  for (; n > 0; n--, weights += bands[1], bands += 2) {
    nnet_vec sum = nnet_vsplat(0.0f);
    const float *x = in + bands[0], *w = weights;
    int left = (int)bands[1];
    for (; left >= NNET_LANES; left -= NNET_LANES, x += NNET_LANES, w += NNET_LANES)
      sum = nnet_vfma(nnet_vload(w), nnet_vload(x), sum);
    if (left > 0) sum = nnet_vfma(nnet_vload(w), nnet_vload_part(x, left), sum);
    *out++ = nnet_vhsum(sum);
  }
}

#endif
