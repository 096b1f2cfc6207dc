/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Quantises the inputs of an int8 matmul on the fly, each row over its own range. */
#ifndef NNET_QUANTIZE_ROWS_H
#define NNET_QUANTIZE_ROWS_H

/* Floats that a quantised row of n inputs takes up. */
NNET_INLINE int nnet_quantized_pitch(int n) { return 2 + nnet_round_up(n, NNET_PANEL) / 4; }

#ifndef NNET_ANY_MIN
#define NNET_ANY_MIN nnet_vmin
#define NNET_ANY_MAX nnet_vmax
#endif

/* A row is quantised in three parts, each of which leaves its results in the row's first floats.
 * This one finds how far the inputs reach above and below 0, and their sum. */
NNET_INLINE void nnet_measure_row(float *row, const float *in, int n) {
  const int whole = n / NNET_LANES * NNET_LANES;
  const nnet_vec none = nnet_vsplat(0.0f);
  const nnet_vec rest = whole < n ? nnet_vload_part(in + whole, n - whole) : none;
  nnet_vec low = nnet_vmin(none, rest), high = nnet_vmax(none, rest), poison = rest;
  /* In wide vectors, four at a time join each other first, which shortens the chains. */
  const int grouped = NNET_LANES < 8 ? 0 : n / (4 * NNET_LANES) * (4 * NNET_LANES);
  for (const float *p = in; p < in + grouped; p += 4 * NNET_LANES) {
    const nnet_vec a = nnet_vload(p), b = nnet_vload(p + NNET_LANES),
                   c = nnet_vload(p + 2 * NNET_LANES), d = nnet_vload(p + 3 * NNET_LANES);
    low = NNET_ANY_MIN(low, NNET_ANY_MIN(NNET_ANY_MIN(a, b), NNET_ANY_MIN(c, d)));
    high = NNET_ANY_MAX(high, NNET_ANY_MAX(NNET_ANY_MAX(a, b), NNET_ANY_MAX(c, d)));
    poison = nnet_vadd(poison, nnet_vadd(nnet_vadd(a, b), nnet_vadd(c, d)));
  }
  NNET_FOR_VECTORS(whole - grouped, {
    const nnet_vec x = nnet_vload(in + grouped + i);
    low = NNET_ANY_MIN(low, x);
    high = NNET_ANY_MAX(high, x);
    poison = nnet_vadd(poison, x);
  })
  row[0] = nnet_vhmax(high), row[1] = nnet_vhmax(NNET_TIMES(low, -1.0f)),
  row[2] = nnet_vhsum(poison);
}

/* Spreads that range over 8 bits, so nothing saturates and zero stays exact. After the row's scale
 * and offset, it leaves the gain and the zero point. */
NNET_INLINE void nnet_scale_row(float *row, int is_unsigned) {
  /* Half a step is left at each end, for rounding. The floor keeps the scale a normal number. */
  const float depth = row[1], scale = (row[0] + depth + 1e-25f) * (1.0f / 252.99f);
  const float gain = 1.0f / scale;
  float zero[NNET_LANES];
  nnet_vstore(zero, nnet_vround(nnet_vsplat(depth * gain + (is_unsigned ? 1.505f : -126.495f))));
  /* Integers cannot hold NaN, so it reaches the outputs through the offset. */
  row[0] = scale, row[1] = row[2] * 0.0f - zero[0] * scale, row[2] = gain, row[3] = zero[0];
}

NNET_INLINE void nnet_quantize_row(float *row, const float *in, int n, int is_unsigned) {
  const float gain = row[2], zero = row[3];
  int8_t *out = (int8_t *)(row + 2);
#ifdef NNET_NARROWS_FOUR
  for (int fours = n / (4 * NNET_LANES); fours > 0; fours--, out += 4 * NNET_LANES) {
    nnet_vec x[4];
    NNET_UNROLL
    for (int v = 0; v < 4; v++, in += NNET_LANES) x[v] = nnet_vaffine(nnet_vload(in), gain, zero);
    nnet_vstore_four_int8(out, x, is_unsigned);
  }
  n %= 4 * NNET_LANES;
#endif
  const int whole = n / NNET_LANES * NNET_LANES;
  (void)is_unsigned;
  NNET_FOR_VECTORS(whole,
                   { nnet_vstore_int8(out + i, nnet_vaffine(nnet_vload(in + i), gain, zero)); })
  const nnet_vec rest = whole < n ? nnet_vload_part(in + whole, n - whole) : nnet_vsplat(0.0f);
  for (int i = whole; i < nnet_round_up(n, 4); i += NNET_LANES)
    nnet_vstore_int8(out + i, nnet_vaffine(rest, gain, zero));
}

#ifdef NNET_WIDE_ROWS
NNET_INLINE void nnet_quantize_wide_row(float *row, const float *in, int n) {
  const float gain = row[2], zero = row[3];
  int8_t *out = (int8_t *)(row + 2);
  for (; n >= 2 * NNET_LANES; n -= 2 * NNET_LANES, in += 2 * NNET_LANES, out += 4 * NNET_LANES)
    nnet_vstore_int16(out, nnet_vaffine(nnet_vload(in), gain, zero),
                      nnet_vaffine(nnet_vload(in + NNET_LANES), gain, zero));
  if (n == 0) return;
  const nnet_vec last =
      n > NNET_LANES ? nnet_vload_part(in + NNET_LANES, n - NNET_LANES) : nnet_vsplat(0.0f);
  nnet_vstore_int16(out, nnet_vaffine(nnet_vload_some(in, n), gain, zero),
                    nnet_vaffine(last, gain, zero));
}
#endif

/* What n floats stand for once their rows of `width` are quantised. */
NNET_HELPER void nnet_round_rows(float *out, const float *in, int width, int n) {
  for (; n > 0; n -= width, in += width, out += width) {
    float head[4];
    nnet_measure_row(head, in, width);
    nnet_scale_row(head, 0);
    for (int i = 0; i < width; i += NNET_LANES) {
      const nnet_vec x = nnet_vaffine(nnet_vload_some(in + i, width - i), head[2], head[3]);
      nnet_vstore_some(out + i, nnet_vaffine(nnet_vround(x), head[0], head[1]), width - i);
    }
  }
}

#endif
