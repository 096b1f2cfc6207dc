/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Reductions, and functions of a whole row. Generated code loops over any further axes. */
#ifndef NNET_REDUCE_H
#define NNET_REDUCE_H

#include "nnet_activation.h"
#include "nnet_binary.h"

/* Terms that a lane adds up plainly. Longer sums go in such parts, and compensate for rounding. */
#define NNET_PLAIN_TERMS 256

/* total + x, by Kahan's method: `lost` carries what rounding has taken from the total so far. */
NNET_INLINE nnet_vec nnet_vadd_compensated(nnet_vec total, nnet_vec *lost, nnet_vec x) {
  NNET_AS_WRITTEN nnet_vec term = nnet_vadd(x, *lost);
  NNET_AS_WRITTEN nnet_vec sum = nnet_vadd(total, term);
  NNET_AS_WRITTEN nnet_vec added = nnet_vsub(sum, total);
  /* An infinite sum has lost nothing, where the difference would be NaN. */
  *lost =
      nnet_vless(nnet_vabs(sum), nnet_vsplat(FLT_MAX), nnet_vsub(term, added), nnet_vsplat(0.0f));
  return sum;
}

/* The sum of n floats, or of their squares. */
NNET_INLINE float nnet_sum_terms(const float *in, int n, int squares) {
  nnet_vec total = nnet_vsplat(0.0f), lost = total;
  for (int start = 0; start < n; start += NNET_PLAIN_TERMS * NNET_LANES) {
    const int stop = nnet_min(start + NNET_PLAIN_TERMS * NNET_LANES, n);
    nnet_vec sum = nnet_vsplat(0.0f);
    for (int i = start; i < stop; i += NNET_LANES) {
      const nnet_vec x = nnet_vload_some(in + i, NNET_LEFT(n));
      sum = squares ? nnet_vfma(x, x, sum) : nnet_vadd(sum, x);
    }
    total = start ? nnet_vadd_compensated(total, &lost, sum) : sum;
  }
  return nnet_vhsum(total);
}

NNET_HELPER float nnet_sum_of(const float *in, int n) { return nnet_sum_terms(in, n, 0); }

NNET_HELPER float nnet_max_of(const float *in, int n) {
  nnet_vec lanes = nnet_vsplat(in[0]);
  const int whole = n / NNET_LANES * NNET_LANES;
  for (int i = 0; i < whole; i += NNET_LANES) lanes = nnet_vmax(lanes, nnet_vload(in + i));
  float largest = nnet_vhmax(lanes);
  for (int i = whole; i < n; i++) largest = largest > in[i] ? largest : in[i];
  return largest;
}

/* One more step of a reduction. */
NNET_INLINE nnet_vec nnet_vcombine(int reduction, nnet_vec so_far, nnet_vec x) {
  switch (reduction) {
  case NNET_MAX: return nnet_vmax(so_far, x);
  case NNET_MIN: return nnet_vmin(so_far, x);
  case NNET_PRODUCT: return nnet_vmul(so_far, x);
  case NNET_FIRST: return so_far;
  case NNET_LAST: return x;
  default: return nnet_vadd(so_far, x);
  }
}

/* Reduces `rows` arrays of n floats, `pitch` apart, to one. */
NNET_KERNEL void nnet_reduce(int reduction, float *out, const float *in, int rows, int pitch,
                             int n) {
  const float scale = reduction == NNET_MEAN ? 1.0f / (float)rows : 1.0f;
  if (n == 1 && pitch == 1 && reduction <= NNET_MAX) {
    *out = reduction == NNET_MAX ? nnet_max_of(in, rows) : nnet_sum_of(in, rows) * scale;
    return;
  }
  for (int i = 0; i < n; i += NNET_LANES) {
    const int part = reduction <= NNET_MEAN ? NNET_PLAIN_TERMS : rows;
    nnet_vec result = nnet_vsplat(0.0f), lost = result;
    for (int start = 0; start < rows; start += part) {
      nnet_vec some = nnet_vload_some(in + start * pitch + i, NNET_LEFT(n));
      for (int row = start + 1; row < nnet_min(start + part, rows); row++)
        some = nnet_vcombine(reduction, some, nnet_vload_some(in + row * pitch + i, NNET_LEFT(n)));
      result = start ? nnet_vadd_compensated(result, &lost, some) : some;
    }
    nnet_vstore_some(out + i, reduction == NNET_MEAN ? NNET_TIMES(result, scale) : result,
                     NNET_LEFT(n));
  }
}

/* Adds one step to a reduction over the stream so far, which has seen `*seen` steps. Only a sum and
 * a mean have `lost`, as nnet_vadd_compensated does. */
NNET_KERNEL void nnet_accumulate(int reduction, float *total, float *lost, int32_t *seen,
                                 const float *in, int n) {
  /* A running mean stays in range, and stays right once the count has stopped. */
  const float share = 1.0f / ((float)*seen + 1.0f);
  for (int i = 0; i < n; i += NNET_LANES) {
    const nnet_vec so_far = nnet_vload_some(total + i, NNET_LEFT(n));
    nnet_vec x = nnet_vload_some(in + i, NNET_LEFT(n));
    if (*seen && reduction <= NNET_MEAN) {
      nnet_vec rest = nnet_vload_some(lost + i, NNET_LEFT(n));
      if (reduction == NNET_MEAN) x = NNET_TIMES(nnet_vsub(x, so_far), share);
      x = nnet_vadd_compensated(so_far, &rest, x);
      nnet_vstore_some(lost + i, rest, NNET_LEFT(n));
    } else if (*seen) {
      x = nnet_vcombine(reduction, so_far, x);
    }
    nnet_vstore_some(total + i, x, NNET_LEFT(n));
  }
  if (*seen < INT32_MAX) ++*seen;
}

NNET_HELPER void nnet_softmax(float *out, const float *in, int n) {
  const nnet_vec largest = nnet_vsplat(nnet_max_of(in, n));
  for (int i = 0; i < n; i += NNET_LANES)
    nnet_vstore_some(out + i, nnet_vexp(nnet_vsub(nnet_vload_some(in + i, NNET_LEFT(n)), largest)),
                     NNET_LEFT(n));
  const float scale = 1.0f / nnet_sum_of(out, n);
  nnet_multiply(out, out, 1, &scale, 0, n);
}

NNET_HELPER void nnet_log_softmax(float *out, const float *in, int n) {
  const float largest = nnet_max_of(in, n);
  nnet_vec total = nnet_vsplat(0.0f), lost = total;
  nnet_subtract(out, in, 1, &largest, 0, n);
  /* Every lane holds the whole sum. */
  for (int i = 0; i < n; i++)
    total = nnet_vadd_compensated(total, &lost, nnet_vsplat(expf(out[i])));
  const float sum = logf(nnet_vhmax(total));
  nnet_subtract(out, out, 1, &sum, 0, n);
}

/* Raises a threshold until the values above it exceed it by 1 in all. That needs no sorting. */
NNET_HELPER void nnet_sparsemax(float *out, const float *in, int n) {
  const float largest = nnet_max_of(in, n);
  float threshold = -1.0f;
  nnet_subtract(out, in, 1, &largest, 0, n);
  for (int above = n + 1;;) {
    float sum = 0.0f;
    int count = 0;
    for (int i = 0; i < n; i++) {
      if (!(out[i] > threshold)) continue;
      sum += out[i];
      count++;
    }
    if (count == 0 || count >= above) break;
    above = count;
    threshold = (sum - 1.0f) / (float)count;
  }
  nnet_subtract(out, out, 1, &threshold, 0, n);
  threshold = 0.0f;
  nnet_maximum(out, &threshold, 0, out, 1, n);
}

NNET_HELPER void nnet_normalize(float *out, const float *in, int n, float epsilon, int center) {
  /* The mean of data with a large offset is rounded coarsely, so a second pass takes off the rest.
   */
  for (int pass = 0; pass < 2 * center; pass++, in = out) {
    const float mean = nnet_sum_of(in, n) / (float)n;
    nnet_subtract(out, in, 1, &mean, 0, n);
  }
  const float scale = 1.0f / sqrtf(nnet_sum_terms(in, n, 1) / (float)n + epsilon);
  nnet_multiply(out, in, 1, &scale, 0, n);
}

/* out = the sum over k < depth of a[k] times the n floats at b + k * pitch. */
NNET_HELPER void nnet_gemv_strided(float *out, const float *a, const float *b, int depth, int pitch,
                                   int n) {
  for (int i = 0; i < n; i += NNET_LANES) {
    nnet_vec sum = nnet_vsplat(0.0f);
    for (int k = 0; k < depth; k++)
      sum = nnet_vfma(nnet_vsplat(a[k]), nnet_vload_some(b + k * pitch + i, NNET_LEFT(n)), sum);
    nnet_vstore_some(out + i, sum, NNET_LEFT(n));
  }
}

#endif
