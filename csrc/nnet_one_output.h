/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * What the getter of an output on demand needs. */
#ifndef NNET_ONE_OUTPUT_H
#define NNET_ONE_OUTPUT_H

NNET_INLINE int nnet_clamp_index(int index, int n) {
  /* As a branch that is never taken, this adds nothing to the wait for a value. */
  if ((unsigned)index < (unsigned)n) return index;
  return index < 0 ? 0 : n - 1;
}

NNET_INLINE float nnet_first(const float *values) { return *values; }

/* Value `first` + `more` of the product of `rows` rows of inputs with a matrix in NNET_ROWS, plus
 * its bias, and the addend unless that is NULL. */
NNET_INLINE void nnet_one_output(float *out, const nnet_matrix *m, const float *in, int rows,
                                 int first, int more, const float *addend) {
  const int at = first + more, row = rows > 1 ? at / m->outputs : 0, j = at - row * m->outputs;
  const ptrdiff_t line = (ptrdiff_t)j * nnet_round_up(m->inputs, NNET_PANEL);
  float sum = nnet_dot_weights(m->type, m->values, line, in + row * m->inputs, m->inputs);
  if (m->scales) sum *= m->scales[j];
  if (m->bias) sum += m->bias[j];
  *out = addend ? sum + *addend : sum;
}

#endif
