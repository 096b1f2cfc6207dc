/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Rows of a table. */
#ifndef NNET_LOOKUP_H
#define NNET_LOOKUP_H

/* An index, clamped to the table. Its bits are compared, which holds for NaN under any flags. */
NNET_INLINE int nnet_row_of_float(const float *index, int rows) {
  const uint32_t bits = nnet_bits(*index);
  return bits >> 31 ? 0 : bits >= nnet_bits((float)(rows - 1)) ? rows - 1 : (int)*index;
}

NNET_INLINE int nnet_row_of_int32(const int32_t *index, int rows) {
  return *index < 0 ? 0 : *index >= rows ? rows - 1 : (int)*index;
}

/* Up to n values of a table, from value `first` on, before their scale. */
NNET_INLINE nnet_vec nnet_vload_table(int storage, const void *table, ptrdiff_t first, int n) {
  return NNET_IS(storage, NNET_FLOAT16) ? nnet_vload_float16((const uint16_t *)table + first)
                                        : nnet_vload_some((const float *)table + first, n);
}

/* One row of n values, plus `addend` unless that is NULL. `out` may be the addend. A float16 table
 * has a scale, and one panel of padding after its last row. */
NNET_KERNEL void nnet_lookup(float *out, int row, const float *addend, int storage,
                             const void *table, const float *scale, int n) {
  const ptrdiff_t first = (ptrdiff_t)row * n;
  const nnet_vec factor = nnet_vsplat(scale ? *scale : 1.0f);
  for (int i = 0; i < n; i += NNET_LANES) {
    const nnet_vec x = nnet_vload_table(storage, table, first + i, NNET_LEFT(n));
    const nnet_vec sum = addend ? nnet_vfma(x, factor, nnet_vload_some(addend + i, NNET_LEFT(n)))
                                : nnet_vmul(x, factor);
    nnet_vstore_some(out + i, sum, NNET_LEFT(n));
  }
}

/* The same for the sum of a row each of two tables, or of three unless `c` is NULL. In one pass,
 * their cache misses overlap. */
NNET_KERNEL void nnet_lookup_sum(float *out, const float *addend, int storage, int n, int row_a,
                                 const void *a, const float *scale_a, int row_b, const void *b,
                                 const float *scale_b, int row_c, const void *c,
                                 const float *scale_c) {
  const float by_a = scale_a ? *scale_a : 1.0f, by_b = scale_b ? *scale_b : 1.0f,
              by_c = scale_c ? *scale_c : 1.0f;
#define NNET_ADD_ROW(x)                                                                            \
  sum = nnet_vfma(nnet_vload_table(storage, x, (ptrdiff_t)row_##x * n + i, NNET_LEFT(n)),          \
                  nnet_vsplat(by_##x), sum)
  NNET_UNROLL_BY(4)
  for (int i = 0; i < n; i += NNET_LANES) {
    nnet_vec sum = addend ? nnet_vload_some(addend + i, NNET_LEFT(n)) : nnet_vsplat(0.0f);
    NNET_ADD_ROW(a), NNET_ADD_ROW(b);
    if (c) NNET_ADD_ROW(c);
    nnet_vstore_some(out + i, sum, NNET_LEFT(n));
  }
}

#endif
