/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Matmuls and convolutions of a tile of steps, or of a single step, by a dense float32 matrix. All
 * sizes but those of a history are constants. */
#ifndef NNET_TIME_MATMUL_H
#define NNET_TIME_MATMUL_H

#include "nnet_activation.h"
#include "nnet_time_tiles.h"

/* With so few channels a tile fits the registers, and stays there if every loop is unrolled. */
#define NNET_FEW_CHANNELS 4

/* Where a matrix finds its inputs: `channels` rings, with `dilation` from one tap to the next. */
typedef struct {
  const float *rings;
  int channels, pitch, capacity, dilation, at;
} nnet_taps;

NNET_INLINE float nnet_weight(const nnet_matrix *m, int input, int output) {
  const float *const values = (const float *)m->values;
  const int in_panels = m->outputs / NNET_PANEL * NNET_PANEL;
  const int panel = m->outputs > NNET_PANEL ? output / NNET_PANEL : 0;
  if (m->layout == NNET_DENSE_AND_ROWS && (!in_panels || output >= in_panels))
    return values[in_panels * m->inputs +
                  (output - in_panels) * nnet_round_up(m->inputs, NNET_PANEL) + input];
  return values[(panel * (m->inputs - 1) + input) * NNET_PANEL + output];
}

/* Adds one input, times its weights, to the sums of `outputs` outputs by `vectors` vectors of
 * steps. Of the weights and the steps, the fewer wait in registers. */
NNET_INLINE void nnet_time_input(nnet_vec *sums, const nnet_matrix *m, const float *in, int input,
                                 int first, int outputs, int vectors) {
  const int keeps_steps = vectors <= outputs, few = nnet_min(vectors, outputs);
  nnet_vec kept[4];
  NNET_UNROLL
  for (int i = 0; i < few; i++) {
    kept[i] = keeps_steps ? nnet_vload(in + i * NNET_LANES)
                          : nnet_vsplat(nnet_weight(m, input, first + i));
    if (keeps_steps) NNET_KEEP(kept[i]);
  }
  NNET_UNROLL
  for (int k = 0; k < outputs + vectors - few; k++) {
    nnet_vec other = keeps_steps ? nnet_vsplat(nnet_weight(m, input, first + k))
                                 : nnet_vload(in + k * NNET_LANES);
    if (!keeps_steps) NNET_KEEP(other);
    NNET_UNROLL
    for (int i = 0; i < few; i++) {
      const int at = keeps_steps ? k * vectors + i : i * vectors + k;
      sums[at] = nnet_vfma(kept[i], other, sums[at]);
    }
  }
}

/* `outputs` outputs from `first` on, for `vectors` vectors of steps from `step` on. */
NNET_INLINE void nnet_time_outputs(const nnet_matrix *m, float *out, const nnet_taps *x,
                                   const float *addend, int step, int first, int outputs,
                                   int vectors) {
  const int start = first * NNET_TILE_STEPS + step;
  nnet_vec sums[NNET_BLOCK_SUMS];
#define NNET_PLACE(i) (start + (i) / vectors * NNET_TILE_STEPS + (i) % vectors * NNET_LANES)
  NNET_UNROLL
  for (int i = 0; i < outputs * vectors; i++) {
    sums[i] = nnet_vsplat(m->bias ? m->bias[first + i / vectors] : 0.0f);
    if (addend) {
      const nnet_vec more = nnet_vload(addend + NNET_PLACE(i));
      sums[i] = m->bias ? nnet_vadd(sums[i], more) : more;
    }
  }
  if (m->inputs == x->channels && m->inputs <= NNET_FEW_CHANNELS) {
    NNET_UNROLL
    for (int c = 0; c < nnet_min(m->inputs, NNET_FEW_CHANNELS); c++)
      nnet_time_input(sums, m, x->rings + x->at + step + c * x->pitch, c, first, outputs, vectors);
  } else {
    for (int input = 0, at = x->at; input < m->inputs; input += x->channels) {
      const float *in = x->rings + at + step;
      NNET_UNROLL_BY(1)
      for (int c = 0; c < x->channels; c++, in += x->pitch)
        nnet_time_input(sums, m, in, input + c, first, outputs, vectors);
      at = nnet_wrapped(at + x->dilation, x->capacity);
    }
  }
  NNET_UNROLL
  for (int i = 0; i < outputs * vectors; i++)
    nnet_vstore(out + NNET_PLACE(i), nnet_vactivate(m->activation, sums[i]));
}

/* The outputs go in groups that fill the registers, and differ in size by one at most. */
NNET_INLINE void nnet_time_tile(const nnet_matrix *m, float *out, const nnet_taps *x,
                                const float *addend) {
  const int vectors = NNET_LANES < 16 && 4 * m->outputs <= NNET_BLOCK_SUMS ? 4 : 2;
  const int most = NNET_BLOCK_SUMS / vectors, groups = (m->outputs + most - 1) / most;
  const int small = m->outputs / groups, in_large = m->outputs % groups * (small + 1);
  for (int step = 0; step < NNET_TILE_STEPS; step += vectors * NNET_LANES) {
    NNET_UNROLL_BY(1)
    for (int first = 0; first < in_large; first += small + 1)
      nnet_time_outputs(m, out, x, addend, step, first, nnet_min(small + 1, most), vectors);
    NNET_UNROLL_BY(1)
    for (int first = in_large; first < m->outputs; first += small)
      nnet_time_outputs(m, out, x, addend, step, first, small, vectors);
  }
}

#define NNET_STEP_WAYS 4

/* Adds input i, which is x, times its weights for the outputs from `first` on. An output that has
 * a row of its own gets all the lanes. */
NNET_INLINE nnet_vec nnet_step_input(nnet_vec sum, const nnet_matrix *m, int has_row, int first,
                                     int i, float x) {
  const float *const panel = (const float *)m->values + first / NNET_PANEL * m->inputs * NNET_PANEL;
  const nnet_vec w = has_row ? nnet_vsplat(nnet_weight(m, i, first))
                             : nnet_vload(panel + i * NNET_PANEL + first % NNET_PANEL);
  return nnet_vfma(w, nnet_vsplat(x), sum);
}

/* n outputs of a single step, along the lanes. The channels take turns at several sums. */
NNET_INLINE void nnet_step_outputs(const nnet_matrix *m, float *out, const nnet_taps *x,
                                   const float *addend, int has_row, int first, int n) {
  const int ways = nnet_min(x->channels, NNET_STEP_WAYS), whole = x->channels / ways * ways;
  nnet_vec sums[NNET_STEP_WAYS];
  NNET_UNROLL
  for (int j = 0; j < ways; j++) sums[j] = nnet_vsplat(0.0f);
  if (m->bias) sums[0] = has_row ? nnet_vsplat(m->bias[first]) : nnet_vload(m->bias + first);
  for (int input = 0, at = x->at; input < m->inputs; input += x->channels) {
    const float *in = x->rings + at;
    for (int c = 0; c < whole; c += ways) {
      NNET_UNROLL
      for (int j = 0; j < ways; j++, in += x->pitch)
        sums[j] = nnet_step_input(sums[j], m, has_row, first, input + c + j, *in);
    }
    NNET_UNROLL
    for (int j = 0; j < x->channels - whole; j++, in += x->pitch)
      sums[j] = nnet_step_input(sums[j], m, has_row, first, input + whole + j, *in);
    at = nnet_wrapped(at + x->dilation, x->capacity);
  }
  if (ways > 3) sums[1] = nnet_vadd(sums[1], sums[3]);
  if (ways > 2) sums[0] = nnet_vadd(sums[0], sums[2]);
  if (ways > 1) sums[0] = nnet_vadd(sums[0], sums[1]);
  if (addend) sums[0] = nnet_vadd(sums[0], nnet_vload_some(addend + first, n));
  nnet_vstore_some(out + first, nnet_vactivate(m->activation, sums[0]), n);
}

NNET_INLINE void nnet_time_step(const nnet_matrix *m, float *out, const nnet_taps *x,
                                const float *addend) {
  const int has_rows = m->layout == NNET_DENSE_AND_ROWS, rest = m->outputs % NNET_LANES;
  const int whole = m->outputs - (has_rows ? m->outputs % NNET_PANEL : rest);
  for (int first = 0; first < whole; first += NNET_LANES)
    nnet_step_outputs(m, out, x, addend, 0, first, NNET_LANES);
  if (!has_rows && rest) nnet_step_outputs(m, out, x, addend, 0, whole, rest);
  for (int first = whole; has_rows && first < m->outputs; first++)
    nnet_step_outputs(m, out, x, addend, 1, first, 1);
}

/* `steps` is NNET_TILE_STEPS or 1. `addend` may be NULL. */
NNET_INLINE void nnet_time_matmul(const nnet_matrix *m, float *out, const float *in,
                                  const float *addend, int steps) {
  const nnet_taps x = {in, m->inputs, steps, 1, 0, 0};
  steps == 1 ? nnet_time_step(m, out, &x, addend) : nnet_time_tile(m, out, &x, addend);
}

/* The same for a convolution, whose first tap is `step` places after `top` in its history. */
NNET_INLINE void nnet_time_conv(const nnet_matrix *m, float *out, const float *history,
                                int capacity, int channels, int dilation, int top, int step,
                                const float *addend, int steps) {
  const nnet_taps x = {history,  channels, nnet_history_pitch(capacity),
                       capacity, dilation, nnet_wrapped(top + step, capacity)};
  steps == 1 ? nnet_time_step(m, out, &x, addend) : nnet_time_tile(m, out, &x, addend);
}

#endif
