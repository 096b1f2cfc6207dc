/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * A step of an LSTM so small that waiting for its activations takes much of the time. */
#ifndef NNET_SMALL_LSTM_H
#define NNET_SMALL_LSTM_H

#include "nnet_matmul.h"
#include "nnet_recurrent.h"

#define NNET_SMALL_UNITS 48

/* Some panels of the gates. */
NNET_INLINE void nnet_lstm_panels(const nnet_matrix *m, const nnet_operands *recurrent,
                                  const nnet_matrix *projection, float *gates, const float *in,
                                  int first, int panels) {
  const nnet_operands projected = {gates, in, recurrent->out, 0, 0, 0, 1};
  nnet_row_panels(m, recurrent, first, panels, 0);
  if (projection) nnet_row_panels(projection, &projected, first, panels, 0);
}

/* Both matrices are in NNET_DENSE, and the projection is in floats. Without one, `in` is projected
 * already. The output gate's panels come late, and fill the wait for the cell state. */
NNET_KERNEL void nnet_small_lstm(const nnet_matrix *projection, const nnet_matrix *m, float *state,
                                 const float *in, float *work, int activation, int gate) {
  const int n = m->inputs, early = (3 * n + NNET_PANEL - 1) / NNET_PANEL;
  NNET_ALIGNED(64) float gates[4 * NNET_SMALL_UNITS], terms[4 * NNET_SMALL_UNITS];
  nnet_operands x = {projection ? terms : gates, state, projection ? NULL : in, 0, 0, 0, 1};
  nnet_prepare_rows(m, &x, work);
  nnet_lstm_panels(m, &x, projection, gates, in, 0, early);
  nnet_lstm_cell(state, gates, n, activation, gate);
  nnet_lstm_panels(m, &x, projection, gates, in, early, nnet_panels(m) - early);
  nnet_lstm_output(state, gates, n, activation, gate);
}

#endif
