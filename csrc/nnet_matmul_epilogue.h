/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * What every kind of matmul shares: its operands, and the scaling, bias and activation at its end.
 */
#ifndef NNET_MATMUL_EPILOGUE_H
#define NNET_MATMUL_EPILOGUE_H

#include "nnet_activation.h"

/* `rows` inputs, outputs and addends, each kind a pitch apart. In an integer matmul, `in` holds
 * the quantised rows: a scale, an offset, then int8 values that stand for value * scale + offset.
 */
typedef struct {
  float *out;
  const float *in, *addend;
  int out_pitch, in_pitch, addend_pitch, rows;
} nnet_operands;

NNET_INLINE const int8_t *nnet_quantized_values(const float *row) {
  return (const int8_t *)(row + 2);
}

/* Whether the matmul is taken in integers. Sparse columns of int8 are widened instead. */
NNET_INLINE int nnet_is_integer(const nnet_matrix *m) {
  return NNET_IS(m->type, NNET_INT8) && !NNET_IS(m->layout, NNET_BLOCKS_16X1);
}

/* The products that a vector of raw sums stands for. It holds n outputs, from `first` on. */
NNET_INLINE nnet_vec nnet_scaled(const nnet_matrix *m, const nnet_operands *x, int row, int first,
                                 int n, nnet_vec sum) {
  if (nnet_is_integer(m)) {
    const float *header = x->in + row * x->in_pitch;
    const nnet_vec total = nnet_vload_some(m->sums + first, n);
    sum = nnet_vfma(total, nnet_vsplat(header[1]), NNET_TIMES(sum, header[0]));
  }
  if (NNET_IS(m->type, NNET_FLOAT16) || NNET_IS(m->type, NNET_INT8))
    sum = nnet_vmul(sum, nnet_vload_some(m->scales + first, n));
  return sum;
}

/* Adds bias and addend to those products, activates them, and stores them. */
NNET_INLINE void nnet_store_outputs(const nnet_matrix *m, const nnet_operands *x, int row,
                                    int first, int n, nnet_vec sum) {
  if (m->bias) sum = nnet_vadd(sum, nnet_vload_some(m->bias + first, n));
  if (x->addend)
    sum = nnet_vadd(sum, nnet_vload_some(x->addend + row * x->addend_pitch + first, n));
  nnet_vstore_some(x->out + row * x->out_pitch + first, nnet_vactivate(m->activation, sum), n);
}

NNET_INLINE void nnet_finish_vector(const nnet_matrix *m, const nnet_operands *x, int row,
                                    int first, int n, nnet_vec sum) {
  nnet_store_outputs(m, x, row, first, n, nnet_scaled(m, x, row, first, n, sum));
}

/* Both of those, for the sums of `panels` panels of one row. */
NNET_INLINE void nnet_finish(const nnet_matrix *m, const nnet_operands *x, int row, int panel,
                             int panels, const nnet_vec *sums) {
  const int first = panel * NNET_PANEL, n = nnet_min(panels * NNET_PANEL, m->outputs - first);
  const int whole = n / NNET_LANES;
  for (int v = 0; v < whole; v++)
    nnet_finish_vector(m, x, row, first + v * NNET_LANES, NNET_LANES, sums[v]);
  if (n % NNET_LANES)
    nnet_finish_vector(m, x, row, first + whole * NNET_LANES, n % NNET_LANES, sums[whole]);
}

/* The same for a tile whose panels are all whole. It stays in the registers, and each question is
 * asked once for all of it. Past the last row, that row is repeated. */
NNET_INLINE void nnet_finish_whole(const nnet_matrix *m, const nnet_operands *x, int row, int rows,
                                   int panel, int panels, nnet_vec *sums) {
  const int vectors = panels * NNET_PANEL_VECTORS, first = panel * NNET_PANEL;
  const int is_cheap = NNET_IS(m->activation, NNET_RELU) || NNET_IS_CONSTANT(m->activation);
#define NNET_EACH_SUM(statement)                                                                   \
  NNET_UNROLL                                                                                      \
  for (int i = 0; i < rows * vectors; i++) {                                                       \
    const int r = nnet_min(row + i / vectors, x->rows - 1), j = first + i % vectors * NNET_LANES;  \
    (void)r, (void)j, statement;                                                                   \
  }
  if (m->bias) {
    NNET_EACH_SUM(
        sums[i] = nnet_vadd(nnet_scaled(m, x, r, j, NNET_LANES, sums[i]), nnet_vload(m->bias + j)))
  } else {
    NNET_EACH_SUM(sums[i] = nnet_scaled(m, x, r, j, NNET_LANES, sums[i]))
  }
  if (x->addend) {
    NNET_EACH_SUM(sums[i] = nnet_vadd(sums[i], nnet_vload(x->addend + r * x->addend_pitch + j)))
  }
  if (is_cheap) {
    NNET_EACH_SUM(sums[i] = nnet_vactivate(m->activation, sums[i]))
  }
  NNET_EACH_SUM(nnet_vstore(x->out + r * x->out_pitch + j, sums[i]))
  if (is_cheap || m->activation == NNET_IDENTITY) return;
  for (int r = row; r < nnet_min(row + rows, x->rows); r++) {
    float *out = x->out + r * x->out_pitch + first;
    for (int v = 0; v < vectors; v++, out += NNET_LANES)
      nnet_vstore(out, nnet_vactivate(m->activation, nnet_vload(out)));
  }
}

/* Accumulators in the largest tile. */
#define NNET_STEP_SUMS (NNET_LANES == 16 ? 8 : NNET_STEP_PANELS * NNET_PANEL_VECTORS)
#define NNET_TILE_SUMS (NNET_STEP_SUMS > NNET_BLOCK_SUMS ? NNET_STEP_SUMS : NNET_BLOCK_SUMS)

NNET_INLINE void nnet_finish_tile(const nnet_matrix *m, const nnet_operands *x, int row, int rows,
                                  int panel, int panels, nnet_vec *sums) {
  const int vectors = panels * NNET_PANEL_VECTORS;
#if NNET_HAS_MANY_REGISTERS
  if (m->outputs % NNET_PANEL == 0 || (panel + panels) * NNET_PANEL <= m->outputs) {
    nnet_finish_whole(m, x, row, rows, panel, panels, sums);
    return;
  }
  /* A copy, since an array that a loop indexes cannot stay in registers. */
  nnet_vec copy[NNET_TILE_SUMS];
  NNET_UNROLL
  for (int i = 0; i < rows * vectors; i++) copy[i] = sums[i];
  sums = copy;
#endif
  for (int r = 0; r < rows && row + r < x->rows; r++)
    nnet_finish(m, x, row + r, panel, panels, sums + r * vectors);
}

#endif
