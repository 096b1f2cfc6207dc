/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * A step of a convolution along time, in a network whose weights outgrow the first cache. The next
 * step's taps are all known already, but for its last. So every other step computes those for two
 * steps, and the weights of those taps are loaded half as often. */
#ifndef NNET_CONV_STEP_H
#define NNET_CONV_STEP_H

#include "nnet_matmul.h"
#include "nnet_window.h"

#define NNET_TWO_STEP_PANELS (NNET_STEP_PANELS > 1 ? NNET_STEP_PANELS / 2 : 1)

/* What `ahead` holds. */
enum { NNET_FRESH, NNET_NOTHING, NNET_NEXT_SUMS };

/* Adds the taps from `first` up to `end`, for one step or for two, to the sums of some panels. */
NNET_INLINE void nnet_conv_taps(nnet_vec *sums, const nnet_matrix *m, const nnet_window *w,
                                const float *ring, int top, int first, int end, int rows, int panel,
                                int panels) {
  for (int tap = first; tap < end; tap++) {
    const float *in[2];
    nnet_vec part[NNET_TILE_SUMS];
    nnet_matrix own = *m; /* this tap's lines of each panel */
    own.values = (const char *)m->values +
                 tap * w->channels * NNET_PANEL * (NNET_IS(m->type, NNET_FLOAT16) ? 2 : 4);
    NNET_UNROLL
    for (int r = 0; r < rows; r++)
      in[r] = ring + nnet_window_row(w, top, tap * w->dilation_y + r) * w->row_pitch;
    nnet_dense_tile(part, m->type, &own, in, w->channels, rows, panel, panels);
    NNET_UNROLL
    for (int i = 0; i < rows * panels * NNET_PANEL_VECTORS; i++)
      sums[i] = nnet_vadd(sums[i], part[i]);
  }
}

NNET_INLINE void nnet_conv_panels(const nnet_matrix *m, const nnet_window *w, float *out,
                                  const float *ring, int top, float *ahead, int holds, int panel,
                                  int panels) {
  const nnet_operands x = {out, NULL, NULL, 0, 0, 0, 1};
  const int count = panels * NNET_PANEL_VECTORS, last = w->size_y - 1;
  nnet_vec sums[NNET_TILE_SUMS];
  ahead += panel * NNET_PANEL;
  if (holds == NNET_NEXT_SUMS) {
    NNET_UNROLL
    for (int i = 0; i < count; i++) sums[i] = nnet_vload(ahead + i * NNET_LANES);
  } else {
    NNET_UNROLL
    for (int i = 0; i < 2 * count; i++) sums[i] = nnet_vsplat(0.0f);
    nnet_conv_taps(sums, m, w, ring, top, 0, last, 2, panel, panels);
    NNET_UNROLL
    for (int i = 0; i < count; i++) nnet_vstore(ahead + i * NNET_LANES, sums[count + i]);
  }
  nnet_conv_taps(sums, m, w, ring, top, last, last + 1, 1, panel, panels);
  nnet_finish_tile(m, &x, 0, 1, panel, panels, sums);
}

/* Computes the position at `top` if it is the only one of `rows`, and gives the rows that are left
 * to compute. `m` is in NNET_DENSE and in floats, and `ahead` has room for its panels. Layers that
 * are `late` start their turns one step after the others, so that all steps take about as long. */
NNET_KERNEL int nnet_conv_step(const nnet_matrix *m, const nnet_window *w, float *out,
                               const float *ring, int top, int rows, float *ahead, int32_t *holds,
                               int late) {
#if NNET_HAS_MANY_REGISTERS
  if (rows == 1) {
    const int panels = nnet_panels(m), now = (int)*holds;
    const int whole = panels / NNET_TWO_STEP_PANELS * NNET_TWO_STEP_PANELS;
    for (int panel = 0; panel < whole; panel += NNET_TWO_STEP_PANELS)
      nnet_conv_panels(m, w, out, ring, top, ahead, now, panel, NNET_TWO_STEP_PANELS);
    if (whole < panels) nnet_conv_panels(m, w, out, ring, top, ahead, now, whole, 1);
    *holds = now == NNET_NEXT_SUMS || (now == NNET_FRESH && late) ? NNET_NOTHING : NNET_NEXT_SUMS;
    return 0;
  }
#endif
  (void)m, (void)w, (void)out, (void)ring, (void)top, (void)ahead, (void)late;
  if (rows) *holds = NNET_FRESH;
  return rows;
}

#endif
