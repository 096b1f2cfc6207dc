/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * The matmul under every layer. Outputs overlap neither inputs nor addends. Where the matmul
 * is in integers, `work` has room for a quantised row. For a block, it has room for the rows and
 * one panel, in 16 bits. */
#ifndef NNET_MATMUL_H
#define NNET_MATMUL_H

#include "nnet_matmul_epilogue.h"
#if NNET_HAS(NNET_FLOAT32 | NNET_FLOAT16)
#include "nnet_matmul_float.h"
#endif
#if NNET_HAS(NNET_INT8)
#include "nnet_matmul_int8.h"
#endif
#if NNET_HAS(NNET_BLOCKS_16X1 | NNET_BLOCKS_8X4)
#include "nnet_matmul_sparse.h"
#endif

NNET_INLINE int nnet_is_sparse(const nnet_matrix *m) {
  return NNET_IS(m->layout, NNET_BLOCKS_16X1) || NNET_IS(m->layout, NNET_BLOCKS_8X4);
}

NNET_INLINE int nnet_panels(const nnet_matrix *m) {
  return (m->outputs + (NNET_IS(m->layout, NNET_DENSE_AND_ROWS) ? 0 : NNET_PANEL - 1)) / NNET_PANEL;
}

/* The raw sums of a tile. Gives 0 for a type that the model does not use. */
NNET_INLINE int nnet_tile_sums(nnet_vec *sums, const nnet_matrix *m, const float *const *in,
                               int rows, int panel, int panels) {
#if NNET_HAS(NNET_INT8)
  if (m->type == NNET_INT8) {
    if (m->cannot_saturate)
      nnet_int8_tile(sums, 1, m, in, rows, panel, panels);
    else
      nnet_int8_tile(sums, 0, m, in, rows, panel, panels);
    return 1;
  }
#endif
#if NNET_HAS(NNET_FLOAT16)
  if (m->type == NNET_FLOAT16) {
    nnet_dense_tile(sums, NNET_FLOAT16, m, in, m->inputs, rows, panel, panels);
    return 1;
  }
#endif
#if NNET_HAS(NNET_FLOAT32)
  nnet_dense_tile(sums, NNET_FLOAT32, m, in, m->inputs, rows, panel, panels);
#endif
  return NNET_HAS(NNET_FLOAT32);
}

/* In an integer matmul, quantises the rows into `work`, and has the operands point there. */
NNET_INLINE void nnet_prepare_rows(const nnet_matrix *m, nnet_operands *x, float *work) {
#if NNET_HAS(NNET_INT8)
  if (!nnet_is_integer(m)) return;
  const int is_wide = x->rows > 1 && nnet_has_wide_rows(m), n = m->inputs;
  const int pitch = nnet_quantized_pitch(n) << is_wide,
            is_unsigned = NNET_INPUTS_UNSIGNED(m->cannot_saturate);
  /* Each part is a long chain of instructions, which overlaps with those of other rows. */
  for (int row = 0; row < x->rows; row++)
    nnet_measure_row(work + row * pitch, x->in + row * x->in_pitch, n);
  for (int row = 0; row < x->rows; row++) nnet_scale_row(work + row * pitch, is_unsigned);
  for (int row = 0; !is_wide && row < x->rows; row++)
    nnet_quantize_row(work + row * pitch, x->in + row * x->in_pitch, n, is_unsigned);
#ifdef NNET_WIDE_ROWS
  for (int row = 0; is_wide && row < x->rows; row++)
    nnet_quantize_wide_row(work + row * pitch, x->in + row * x->in_pitch, n);
#endif
  x->in = work;
  x->in_pitch = pitch;
#else
  (void)m, (void)x, (void)work;
#endif
}

/* `rows` by `panels` of a dense matmul, both constant. Past the last row, that row is repeated. */
NNET_INLINE void nnet_tile(const nnet_matrix *m, const nnet_operands *x, int row, int rows,
                           int panel, int panels) {
  const float *in[2 * NNET_BLOCK_ROWS];
  nnet_vec sums[NNET_TILE_SUMS];
  NNET_UNROLL
  for (int r = 0; r < rows; r++) {
    in[r] = x->in + nnet_min(row + r, x->rows - 1) * x->in_pitch;
  }
  if (!nnet_tile_sums(sums, m, in, rows, panel, panels)) return;
  nnet_finish_tile(m, x, row, rows, panel, panels, sums);
}

/* The same matrix, at an address that the compiler cannot foresee. Before a loop over steps, it
 * would otherwise copy small constant arrays to the stack, even if there is only one step. */
NNET_INLINE nnet_matrix nnet_read_in_place(const nnet_matrix *m) {
  nnet_matrix same = *m;
#if NNET_HAS_MANY_REGISTERS && defined(__GNUC__)
  ptrdiff_t zero = 0;
  __asm__ volatile("" : "+r"(zero));
  same.values = (const char *)m->values + zero;
  if (m->bias) same.bias += zero;
  if (m->scales) same.scales += zero;
  if (m->sums) same.sums += zero;
#endif
  return same;
}

/* Some panels of one row. Those that are left over join the last tile, if they fit the registers.
 */
NNET_INLINE void nnet_row_panels(const nnet_matrix *matrix, const nnet_operands *x, int first,
                                 int panels, int backwards) {
  const nnet_matrix copy = nnet_read_in_place(matrix), *m = &copy;
  const int odd = panels % NNET_STEP_PANELS, joined = nnet_min(panels, odd + NNET_STEP_PANELS);
  const int may_join = NNET_HAS_MANY_REGISTERS && NNET_IS_CONSTANT(panels);
  const int last = may_join && odd && joined * NNET_PANEL_VECTORS <= NNET_TILE_SUMS ? joined : 0;
  const int whole = panels - (last ? last : odd);
  for (int i = 0; i < whole; i += NNET_STEP_PANELS)
    nnet_tile(m, x, 0, 1, first + (backwards ? whole - NNET_STEP_PANELS - i : i), NNET_STEP_PANELS);
  if (last) nnet_tile(m, x, 0, 1, first + whole, last);
  if (NNET_STEP_PANELS > 2 && !last && (odd & 2)) nnet_tile(m, x, 0, 1, first + whole, 2);
  if (NNET_STEP_PANELS > 1 && !last && (odd & 1)) nnet_tile(m, x, 0, 1, first + panels - 1, 1);
}

NNET_INLINE void nnet_one_row(const nnet_matrix *m, float *out, const float *in,
                              const float *addend, float *work, int backwards) {
  nnet_operands x = {out, in, addend, 0, 0, 0, 1};
  nnet_prepare_rows(m, &x, work);
#if NNET_HAS(NNET_BLOCKS_16X1 | NNET_BLOCKS_8X4)
  if (nnet_is_sparse(m)) {
    nnet_sparse(m, &x, in);
    return;
  }
#endif
  nnet_row_panels(m, &x, 0, nnet_panels(m), backwards);
#if NNET_HAS(NNET_DENSE_AND_ROWS)
  if (m->layout == NNET_DENSE_AND_ROWS) nnet_dense_rows(m, &x, 0);
#endif
}

/* A matrix times one vector. Its speed is that at which weights can be read. */
NNET_KERNEL void nnet_gemv(const nnet_matrix *m, float *out, const float *in, const float *addend,
                           float *work) {
  nnet_one_row(m, out, in, addend, work, 0);
}

/* The same result, for a matrix that outgrows a cache and is used again and again. Each call
 * starts with the panels that the last one left in the cache. */
NNET_KERNEL void nnet_gemv_alternating(const nnet_matrix *m, float *out, const float *in,
                                       const float *addend, float *work, int32_t *direction) {
  *direction ^= 1;
  nnet_one_row(m, out, in, addend, work, (int)*direction);
}

/* Some panels for every row, while their weights are in the cache. */
NNET_INLINE void nnet_strip(const nnet_matrix *m, const nnet_operands *x, int rows, int panel,
                            int panels) {
  for (int row = 0; row < x->rows; row += rows) nnet_tile(m, x, row, rows, panel, panels);
}

/* A dense matrix times several vectors, which share each weight once it is loaded. */
NNET_SHARED void nnet_gemm_block(const nnet_matrix *matrix, const nnet_operands *operands,
                                 float *work) {
  /* Copies, so that the compiler need not fear that a store changes them. */
  const nnet_matrix copy = *matrix, *m = &copy;
  nnet_operands x = *operands;
  nnet_prepare_rows(m, &x, work);
  const int panels = nnet_panels(m), whole = panels / NNET_BLOCK_PANELS * NNET_BLOCK_PANELS;
#if NNET_HAS(NNET_INT8) && defined(NNET_WIDE_ROWS)
  if (nnet_has_wide_rows(m)) {
    int8_t *const wide = (int8_t *)nnet_aligned(work + x.rows * x.in_pitch);
    for (int panel = 0; panel < panels; panel++) nnet_wide_strip(m, &x, panel, wide);
    return;
  }
#endif
  for (int panel = 0; panel < whole; panel += NNET_BLOCK_PANELS)
    nnet_strip(m, &x, NNET_BLOCK_ROWS, panel, NNET_BLOCK_PANELS);
  if (NNET_BLOCK_PANELS > 2 && (panels & 2)) nnet_strip(m, &x, 2 * NNET_BLOCK_ROWS, panels & ~3, 2);
  if (NNET_BLOCK_PANELS > 1 && (panels & 1)) nnet_strip(m, &x, 2 * NNET_BLOCK_ROWS, panels & ~1, 1);
#if NNET_HAS(NNET_DENSE_AND_ROWS)
  if (m->layout == NNET_DENSE_AND_ROWS)
    for (int row = 0; row < x.rows; row++) nnet_dense_rows(m, &x, row);
#endif
}

/* A matrix times any number of vectors, by whichever way suits that number. */
NNET_KERNEL void nnet_gemm(const nnet_matrix *m, float *out, int out_pitch, const float *in,
                           int in_pitch, const float *addend, int addend_pitch, int rows,
                           float *work) {
  if (NNET_BLOCK_ROWS > 1 && rows > 1 && !nnet_is_sparse(m)) {
    /* The copy keeps `m` a constant for the other way. */
    const nnet_matrix matrix = *m;
    const nnet_operands x = {out, in, addend, out_pitch, in_pitch, addend_pitch, rows};
    nnet_gemm_block(&matrix, &x, work);
    return;
  }
  /* Here a dense matrix has one row at most, and the compiler is told so. */
  const int count = NNET_BLOCK_ROWS > 1 && !nnet_is_sparse(m) ? nnet_min(rows, 1) : rows;
  for (int row = 0; row < count; row++)
    nnet_gemv(m, out + row * out_pitch, in + row * in_pitch,
              addend ? addend + row * addend_pitch : NULL, work);
}

#endif
