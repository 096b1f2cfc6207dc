/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Dense matmuls in floating point, with float32 or float16 weights. */
#ifndef NNET_MATMUL_FLOAT_H
#define NNET_MATMUL_FLOAT_H

/* Vector v of the weights of input k, counted from the start of `panel`. */
NNET_INLINE nnet_vec nnet_dense_weights(int type, const nnet_matrix *m, int k, int panel, int v) {
  const ptrdiff_t line = (ptrdiff_t)(panel + v / NNET_PANEL_VECTORS) * m->inputs + k;
  return nnet_vload_weights(type, m->values,
                            line * NNET_PANEL + v % NNET_PANEL_VECTORS * NNET_LANES);
}

/* Adds x[r], times the weights of input k, to each row of a tile of sums. */
NNET_INLINE void nnet_dense_input(nnet_vec *sums, int type, const nnet_matrix *m, const nnet_vec *x,
                                  int k, int rows, int panel, int panels) {
  const int vectors = panels * NNET_PANEL_VECTORS;
  NNET_UNROLL
  for (int v = 0; v < vectors; v++) {
    const nnet_vec w = nnet_dense_weights(type, m, k, panel, v);
    NNET_UNROLL
    for (int r = 0; r < rows; r++) {
      sums[r * vectors + v] = nnet_vfma(w, x[r], sums[r * vectors + v]);
    }
  }
}

/* The same for input k of each row, in a tile that is no wider than tall. Its weights stay in
 * registers, where its rows' inputs would not fit. */
NNET_INLINE void nnet_dense_column(nnet_vec *sums, int type, const nnet_matrix *m,
                                   const float *const *in, int k, int rows, int panel, int panels) {
  const int vectors = panels * NNET_PANEL_VECTORS;
  nnet_vec w[NNET_TILE_SUMS];
  NNET_UNROLL
  for (int v = 0; v < vectors; v++) {
    w[v] = nnet_dense_weights(type, m, k, panel, v);
    NNET_KEEP(w[v]);
  }
  NNET_UNROLL
  for (int r = 0; r < rows; r++) {
    const nnet_vec x = nnet_vsplat(in[r][k]);
    NNET_UNROLL
    for (int v = 0; v < vectors; v++) {
      sums[r * vectors + v] = nnet_vfma(w[v], x, sums[r * vectors + v]);
    }
  }
}

/* The raw sums of the first `inputs`, for `rows` by `panels`, both constant. A tile too small to
 * hide the latency of its additions keeps `ways` sets of sums, which take inputs in turn. */
NNET_INLINE void nnet_dense_tile(nnet_vec *result, int type, const nnet_matrix *m,
                                 const float *const *in, int inputs, int rows, int panel,
                                 int panels) {
#ifdef NNET_OWN_PANEL /* a vector header may bring its own loop, for one row by one panel */
  (void)rows, (void)panels;
  nnet_own_panel(result, type, m->values, (ptrdiff_t)panel * NNET_PANEL * m->inputs, in[0], inputs);
#else
  const int count = rows * panels * NNET_PANEL_VECTORS;
  const int ways = count >= NNET_STEP_SUMS ? 1 : nnet_min(NNET_STEP_SUMS / count, 4);
  const int turn = NNET_LANES > 1 && rows == 1 ? 4 : ways, whole = inputs / turn * turn;
  nnet_vec sums[NNET_TILE_SUMS], x[2 * NNET_BLOCK_ROWS];
  NNET_UNROLL
  for (int i = 0; i < ways * count; i++) sums[i] = nnet_vsplat(0.0f);
  for (int k = 0; k < whole; k += turn) {
    NNET_UNROLL
    for (int j = 0; j < turn; j++) {
      if (rows >= panels * NNET_PANEL_VECTORS && rows > 1) {
        nnet_dense_column(sums + j % ways * count, type, m, in, k + j, rows, panel, panels);
        continue;
      }
      NNET_UNROLL
      for (int r = 0; r < rows; r++) x[r] = nnet_vsplat(in[r][k + j]);
#ifdef NNET_SPLATS_LANES
      if (rows == 1 && type == NNET_FLOAT32) x[0] = nnet_vsplat_lane(in[0] + k, j);
#endif
      nnet_dense_input(sums + j % ways * count, type, m, x, k + j, rows, panel, panels);
    }
  }
  for (int k = whole; k < inputs; k++) {
    NNET_UNROLL
    for (int r = 0; r < rows; r++) x[r] = nnet_vsplat(in[r][k]);
    nnet_dense_input(sums, type, m, x, k, rows, panel, panels);
  }
  NNET_UNROLL
  for (int i = count; i < ways * count; i++) {
    sums[i % count] = nnet_vadd(sums[i % count], sums[i]);
  }
  NNET_UNROLL
  for (int i = 0; i < count; i++) result[i] = sums[i];
#endif
}

/* The outputs after the last whole panel, for one row: a dot product each. */
NNET_INLINE void nnet_dense_rows(const nnet_matrix *m, const nnet_operands *x, int row) {
  const int first = m->outputs / NNET_PANEL * NNET_PANEL, n = m->inputs;
  const float *in = x->in + row * x->in_pitch;
  ptrdiff_t line = (ptrdiff_t)first * n;
  for (int j = first; j < m->outputs; j++, line += nnet_round_up(n, NNET_PANEL)) {
    float sum = nnet_dot_weights(m->type, m->values, line, in, n), result[NNET_LANES];
    if (NNET_IS(m->type, NNET_FLOAT16)) sum *= m->scales[j];
    if (m->bias) sum += m->bias[j];
    if (x->addend) sum += x->addend[row * x->addend_pitch + j];
    nnet_vstore(result, nnet_vactivate(m->activation, nnet_vsplat(sum)));
    x->out[row * x->out_pitch + j] = result[0];
  }
}

#endif
