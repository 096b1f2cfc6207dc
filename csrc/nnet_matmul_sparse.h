/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Block-sparse matmuls. Each walks `blocks` and the values together, one panel at a time. */
#ifndef NNET_MATMUL_SPARSE_H
#define NNET_MATMUL_SPARSE_H

typedef struct {
  const uint16_t *blocks;
  ptrdiff_t value;
  const int8_t *bytes; /* in place of `value`, where the matmul is in integers */
} nnet_walk;

NNET_INLINE void nnet_panel_16x1(nnet_vec *result, const nnet_matrix *m, const float *in,
                                 nnet_walk *at, int count) {
  /* Two sets of sums hide latency, where a panel leaves registers for them. */
  const int second = NNET_PANEL_VECTORS > 4 ? 0 : NNET_PANEL_VECTORS;
  nnet_vec sums[2 * NNET_PANEL_VECTORS];
  NNET_UNROLL
  for (int v = 0; v < second + NNET_PANEL_VECTORS; v++) sums[v] = nnet_vsplat(0.0f);
  for (; count > 0; count--) {
    NNET_UNROLL
    for (int way = 0; way < 2; way++) {
      const nnet_vec x = nnet_vsplat(in[*at->blocks++]);
      NNET_UNROLL
      for (int v = 0; v < NNET_PANEL_VECTORS; v++, at->value += NNET_LANES) {
        const nnet_vec w = nnet_vload_weights(m->type, m->values, at->value);
        sums[way * second + v] = nnet_vfma(w, x, sums[way * second + v]);
      }
    }
  }
  NNET_UNROLL
  for (int v = 0; v < NNET_PANEL_VECTORS; v++) {
    result[v] = second ? nnet_vadd(sums[v], sums[second + v]) : sums[v];
  }
}

/* In vectors, each output's four products are summed apart, and joined at the end. */
#define NNET_QUAD_SUMS (NNET_LANES == 1 ? 1 : 4)
#define NNET_BLOCK_VECTORS (32 / NNET_LANES)

NNET_INLINE void nnet_panel_8x4(nnet_vec *result, const nnet_matrix *m, const float *in,
                                nnet_walk *at, int count) {
  nnet_vec sums[NNET_QUAD_SUMS * NNET_PANEL_VECTORS];
  NNET_UNROLL
  for (int v = 0; v < NNET_QUAD_SUMS * NNET_PANEL_VECTORS; v++) {
    sums[v] = nnet_vsplat(0.0f);
  }
  for (; count > 0; count--, at->blocks += 2) {
    NNET_UNROLL
    for (int v = 0; v < 2 * NNET_BLOCK_VECTORS; v++, at->value += NNET_LANES) {
      const nnet_vec w = nnet_vload_weights(m->type, m->values, at->value);
      const nnet_vec x = nnet_vload_quads(in + at->blocks[v / NNET_BLOCK_VECTORS], v);
      sums[v * NNET_QUAD_SUMS / 4] = nnet_vfma(w, x, sums[v * NNET_QUAD_SUMS / 4]);
    }
  }
  NNET_UNROLL
  for (int v = 0; v < NNET_PANEL_VECTORS; v++) {
    const nnet_vec *s = sums + v * NNET_QUAD_SUMS;
    result[v] = NNET_LANES == 1 ? *s : nnet_vsum_quads(s[0], s[1], s[2], s[3]);
  }
}

/* Adds the next block to each half of a panel's sums. */
NNET_INLINE void nnet_block_pair(nnet_ivec *sums, int cannot_saturate, const int8_t *inputs,
                                 nnet_walk *at) {
  NNET_UNROLL
  for (int v = 0; v < NNET_PANEL_VECTORS; v++, at->bytes += 4 * NNET_LANES) {
#if NNET_LANES == 16
    const nnet_quad x = nnet_load_two_quads(inputs + at->blocks[0], inputs + at->blocks[1]);
#else
    const nnet_quad x = nnet_load_quad(inputs + at->blocks[v * NNET_LANES / 8]);
#endif
    sums[v] = nnet_idot(sums[v], at->bytes, x, cannot_saturate);
  }
  at->blocks += 2;
}

NNET_INLINE void nnet_panel_8x4_int8(nnet_vec *result, int cannot_saturate, const int8_t *inputs,
                                     nnet_walk *at, size_t count) {
  /* A panel that is one vector has two sums, to hide latency. */
  const size_t second = NNET_PANEL_VECTORS == 1;
  nnet_ivec sums[NNET_PANEL_VECTORS + (NNET_PANEL_VECTORS == 1)];
  NNET_UNROLL
  for (size_t v = 0; v < NNET_PANEL_VECTORS + second; v++) sums[v] = nnet_izero();
  /* In wide vectors, the loop's own instructions count, so it takes two pairs at a time. */
  const size_t pairs = NNET_LANES >= 8 ? 2 : 1;
  if (count % pairs) nnet_block_pair(sums, cannot_saturate, inputs, at);
  for (count /= pairs; count > 0; count--) {
    NNET_UNROLL
    for (size_t i = 0; i < pairs; i++)
      nnet_block_pair(sums + i * second, cannot_saturate, inputs, at);
    NNET_KEEP_POINTERS(at->blocks, at->bytes);
  }
  NNET_UNROLL
  for (int v = 0; v < NNET_PANEL_VECTORS; v++) result[v] = nnet_ifloat(sums[v]);
  if (second) *result = nnet_vadd(*result, nnet_ifloat(sums[second]));
}

/* The raw sum of every output. No size here is worth specialising on, and by itself the loop has
 * the registers that it needs. */
NNET_SHARED void nnet_sparse_sums(const nnet_matrix *matrix, float *out, const float *in) {
  const nnet_matrix copy = *matrix, *m = &copy;
  nnet_walk at = {m->blocks, 0, (const int8_t *)m->values};
  for (int left = m->outputs; left > 0; left -= NNET_PANEL) {
    const uint16_t *head = at.blocks;
    nnet_vec sums[NNET_PANEL_VECTORS];
    at.blocks += 3;
    if (NNET_IS(m->layout, NNET_BLOCKS_16X1))
      nnet_panel_16x1(sums, m, in, &at, head[0]);
    else if (!NNET_IS(m->type, NNET_INT8))
      nnet_panel_8x4(sums, m, in, &at, head[0]);
    else if (NNET_LANES >= 8 && m->cannot_saturate)
      nnet_panel_8x4_int8(sums, 1, nnet_quantized_values(in), &at, head[0]);
    else
      nnet_panel_8x4_int8(sums, 0, nnet_quantized_values(in), &at, head[0]);
#if NNET_LANES == 16
    if (m->outputs % NNET_PANEL == 0) {
      nnet_vstore_halves(out + (size_t)head[1] * 8, out + (size_t)head[2] * 8, sums[0]);
      continue;
    }
#endif
    NNET_UNROLL
    for (int half = 0; half < 2; half++) {
      const ptrdiff_t first = (ptrdiff_t)head[1 + half] * 8, n = m->outputs - first;
      const char *own = (const char *)sums + half * 8 * (int)sizeof *out;
      if (m->outputs % NNET_PANEL == 0 || n >= 8)
        memcpy(out + first, own, 8 * sizeof *out);
      else if (n > 0)
        memcpy(out + first, own, (size_t)n * sizeof *out);
    }
  }
}

/* One row of a sparse matmul. `in` is its input before it is quantised, for the diagonal. */
NNET_INLINE void nnet_sparse(const nnet_matrix *m, const nnet_operands *x, const float *in) {
  const nnet_matrix matrix = *m; /* the copy keeps `m` a constant here */
  const int run = m->diagonal ? m->inputs : m->outputs;
  nnet_sparse_sums(&matrix, x->out, x->in);
  for (int first = 0; first < m->outputs; first += run) {
    for (int i = 0; i < run; i += NNET_LANES) {
      const int j = first + i, n = NNET_LEFT(run);
      nnet_vec sum = nnet_scaled(m, x, 0, j, n, nnet_vload_some(x->out + j, n));
      if (m->diagonal)
        sum = nnet_vfma(nnet_vload_some(m->diagonal + j, n), nnet_vload_some(in + i, n), sum);
      nnet_store_outputs(m, x, 0, j, n, sum);
    }
  }
}

#endif
