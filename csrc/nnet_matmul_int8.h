/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Dense matmuls in integers: int8 weights, and inputs that are quantised on the fly. */
#ifndef NNET_MATMUL_INT8_H
#define NNET_MATMUL_INT8_H

#include "nnet_quantize_rows.h"

/* Whether a matmul of several rows keeps them in 16 bits. */
NNET_INLINE int nnet_has_wide_rows(const nnet_matrix *m) {
#ifdef NNET_WIDE_ROWS
  return nnet_is_integer(m) && m->layout == NNET_DENSE && !m->cannot_saturate;
#else
  return (void)m, 0;
#endif
}

#ifdef NNET_WIDE_ROWS
/* One panel for every row, in 16 bits. Its weights are widened once, into `wide`. */
NNET_INLINE void nnet_wide_strip(const nnet_matrix *m, const nnet_operands *x, int panel,
                                 int8_t *wide) {
  const int depth = nnet_round_up(m->inputs, 4), line = 4 * NNET_PANEL;
  const int8_t *const weights = (const int8_t *)m->values + (ptrdiff_t)panel * NNET_PANEL * depth;
  for (int at = 0; at < NNET_PANEL * depth; at += line) {
    NNET_UNROLL
    for (int i = 0; i < line; i += 4 * NNET_LANES)
      nnet_iwiden(wide + 2 * at + i, line, weights + at + i);
  }
  for (int row = 0; row < x->rows; row += NNET_WIDE_ROWS) {
    const int8_t *in[NNET_WIDE_ROWS], *pairs = wide;
    nnet_ivec sums[NNET_WIDE_ROWS * NNET_PANEL_VECTORS], w[NNET_PANEL_VECTORS];
    nnet_vec result[NNET_WIDE_ROWS * NNET_PANEL_VECTORS];
    NNET_UNROLL
    for (int r = 0; r < NNET_WIDE_ROWS; r++)
      in[r] = nnet_quantized_values(x->in + nnet_min(row + r, x->rows - 1) * x->in_pitch);
    NNET_UNROLL
    for (int i = 0; i < NNET_WIDE_ROWS * NNET_PANEL_VECTORS; i++) sums[i] = nnet_izero();
    NNET_UNROLL_BY(2)
    for (ptrdiff_t k = 0; k < 2 * depth; k += 4, pairs += line) {
      NNET_UNROLL
      for (int v = 0; v < NNET_PANEL_VECTORS; v++) {
        w[v] = nnet_iload(pairs + 4 * NNET_LANES * v);
        NNET_KEEP(w[v]);
      }
      NNET_UNROLL
      for (int i = 0; i < NNET_WIDE_ROWS * NNET_PANEL_VECTORS; i++)
        sums[i] = nnet_idot_pairs(sums[i], w[i % NNET_PANEL_VECTORS],
                                  nnet_load_quad(in[i / NNET_PANEL_VECTORS] + k));
    }
    NNET_UNROLL
    for (int i = 0; i < NNET_WIDE_ROWS * NNET_PANEL_VECTORS; i++) result[i] = nnet_ifloat(sums[i]);
    nnet_finish_tile(m, x, row, NNET_WIDE_ROWS, panel, 1, result);
  }
}
#endif

#ifndef NNET_OWN_8X16
/* The sums of eight outputs in NNET_DENSE_8X16, on a processor that it was not chosen for. */
NNET_HELPER void nnet_sums_8x16(int32_t *sums, const int8_t *weights, const int8_t *inputs,
                                int blocks, int is_unsigned) {
  memset(sums, 0, 8 * sizeof *sums);
  for (; blocks > 0; blocks--, inputs += 16)
    for (int j = 0; j < 8; j++, weights += 16)
      for (int k = 0; k < 16; k++)
        sums[j] += weights[k] * (is_unsigned ? (uint8_t)inputs[k] : inputs[k]);
}
#endif

/* The raw sums of one quantised row by one panel in NNET_DENSE_8X16. */
NNET_INLINE void nnet_panel_8x16(nnet_vec *result, const nnet_matrix *m, const float *in,
                                 int panel) {
  const int depth = nnet_round_up(m->inputs, 16);
  int32_t sums[NNET_PANEL];
  for (int j = 0; j < NNET_PANEL; j += 8) {
    nnet_sums_8x16(sums + j,
                   (const int8_t *)m->values + ((ptrdiff_t)panel * NNET_PANEL + j) * depth,
                   nnet_quantized_values(in), depth / 16, NNET_INPUTS_UNSIGNED(m->cannot_saturate));
  }
  NNET_UNROLL
  for (int v = 0; v < NNET_PANEL_VECTORS; v++) {
    nnet_ivec lanes;
    memcpy(&lanes, sums + v * NNET_LANES, sizeof lanes);
    result[v] = nnet_ifloat(lanes);
  }
}

/* Adds four inputs of each quantised row, from input k on, times their weights, to a tile of sums.
 */
NNET_INLINE void nnet_int8_quad(nnet_ivec *sums, int cannot_saturate, const int8_t *weights,
                                int depth, const float *const *in, int k, int rows, int vectors) {
  NNET_UNROLL
  for (int r = 0; r < rows; r++) {
    const nnet_quad x = nnet_load_quad(nnet_quantized_values(in[r]) + k);
    NNET_UNROLL
    for (int v = 0; v < vectors; v++) {
      const int8_t *w = weights + v / NNET_PANEL_VECTORS * NNET_PANEL * depth +
                        v % NNET_PANEL_VECTORS * NNET_LANES * 4;
      sums[r * vectors + v] = nnet_idot(sums[r * vectors + v], w, x, cannot_saturate);
    }
  }
}

/* The raw sums of `rows` quantised rows by `vectors` vectors of outputs in NNET_DENSE. In wide
 * vectors, a tile too small to hide the latency of its multiply-adds keeps `ways` sets of sums. */
NNET_INLINE void nnet_int8_sums(nnet_vec *result, int cannot_saturate, const int8_t *weights,
                                int depth, const float *const *in, int rows, int vectors) {
  const int count = rows * vectors, ways = NNET_LANES >= 8 && count < 4 ? 4 / count : 1;
  nnet_ivec sums[NNET_TILE_SUMS];
  int k = 0;
  NNET_UNROLL
  for (int i = 0; i < ways * count; i++) sums[i] = nnet_izero();
  while (ways > 1 && k + 4 * ways <= depth) {
    NNET_UNROLL
    for (int j = 0; j < ways; j++, k += 4, weights += 4 * NNET_PANEL)
      nnet_int8_quad(sums + j * count, cannot_saturate, weights, depth, in, k, rows, vectors);
  }
  for (; k < depth; k += 4, weights += 4 * NNET_PANEL)
    nnet_int8_quad(sums, cannot_saturate, weights, depth, in, k, rows, vectors);
  NNET_UNROLL
  for (int i = 0; i < count; i++) result[i] = nnet_ifloat(sums[i]);
  NNET_UNROLL
  for (int i = count; i < ways * count; i++) {
    result[i % count] = nnet_vadd(result[i % count], nnet_ifloat(sums[i]));
  }
}

/* The raw sums of `rows` quantised rows by `panels` panels, both constant. */
NNET_INLINE void nnet_int8_tile(nnet_vec *result, int cannot_saturate, const nnet_matrix *m,
                                const float *const *in, int rows, int panel, int panels) {
  if (NNET_IS(m->layout, NNET_DENSE_8X16)) {
    for (int r = 0; r < rows; r++)
      for (int p = 0; p < panels; p++, result += NNET_PANEL_VECTORS)
        nnet_panel_8x16(result, m, in[r], panel + p);
    return;
  }
  const int depth = nnet_round_up(m->inputs, 4);
  const int8_t *weights = (const int8_t *)m->values + (ptrdiff_t)panel * NNET_PANEL * depth;
#ifdef NNET_INT8_SUMS
  for (int j = 0; j < NNET_PANEL; j += NNET_INT8_SUMS)
    nnet_int8_sums(result + j, cannot_saturate, weights + 4 * j, depth, in, 1, NNET_INT8_SUMS);
#else
  nnet_int8_sums(result, cannot_saturate, weights, depth, in, rows, panels * NNET_PANEL_VECTORS);
#endif
}

#endif
