/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * The gates of integer cells, for one step of n units. `in` is the projected input, and `recurrent`
 * is h times the weights. Both have 12 fractional bits. A gate's table gives -2^15 times its value,
 * so each product with a gate is subtracted. */
#ifndef NNET_QUANT_RECURRENT_H
#define NNET_QUANT_RECURRENT_H

#include "nnet_quant.h"

#define NNET_LANES_AT(i, n) ((n) % NNET_QLANES ? (n) - (i) : NNET_QLANES)

NNET_INLINE nnet_qvec nnet_qsample(const nnet_sampled_function *f, nnet_qvec x) {
  if (f->shift < 0) x = nnet_qshift_left(x, -f->shift);
  if (f->shift > 0)
    x = nnet_qshift_right(nnet_qadd(x, nnet_qsplat((int32_t)1 << (f->shift - 1))), f->shift);
  return nnet_qinterpolate(f->values, x);
}

NNET_INLINE nnet_qvec nnet_qgate(const nnet_sampled_function *f, const int32_t *in,
                                 const int32_t *recurrent, int i, int n) {
  return nnet_qsample(f, nnet_qadd(nnet_qload_some(in, NNET_I32, i, n),
                                   nnet_qload_some(recurrent, NNET_I32, i, n)));
}

/* -x / 2^bits, with halves rounded up. */
NNET_INLINE nnet_qvec nnet_qnegated_shift(nnet_qvec x, int bits) {
  return nnet_qshift_right(nnet_qsub(nnet_qsplat((int32_t)1 << (bits - 1)), x), bits);
}

NNET_INLINE void nnet_qstore_state(int16_t *state, int i, nnet_qvec v, int n) {
  nnet_qstore_some(state, NNET_I16, i, v, n, INT16_MIN, INT16_MAX);
}

NNET_KERNEL void nnet_integer_rnn_state(int16_t *state, const int32_t *in, const int32_t *recurrent,
                                        int n, const nnet_sampled_function *activation) {
  for (int i = 0; i < n; i += NNET_QLANES) {
    const int some = NNET_LANES_AT(i, n);
    nnet_qstore_state(state, i, nnet_qgate(activation, in, recurrent, i, some), some);
  }
}

/* h times the reset gate, for a GRU whose second matmul comes after that. */
NNET_KERNEL void nnet_integer_gru_reset(int16_t *out, const int16_t *state, const int32_t *in,
                                        const int32_t *recurrent, int n,
                                        const nnet_sampled_function *gate) {
  for (int i = 0; i < n; i += NNET_QLANES) {
    const int some = NNET_LANES_AT(i, n);
    const nnet_qvec reset = nnet_qgate(gate, in, recurrent, n + i, some);
    nnet_qstore_state(
        out, i,
        nnet_qnegated_shift(nnet_qmul(reset, nnet_qload_some(state, NNET_I16, i, some)), 15), some);
  }
}

NNET_KERNEL void nnet_integer_gru_gates(int16_t *state, const int32_t *in, const int32_t *recurrent,
                                        int n, const nnet_sampled_function *activation,
                                        const nnet_sampled_function *gate, int resets_after) {
  for (int i = 0; i < n; i += NNET_QLANES) {
    const int some = NNET_LANES_AT(i, n);
    nnet_qvec term = nnet_qload_some(recurrent, NNET_I32, 2 * n + i, some);
    if (resets_after) {
      /* The term has 25 bits, and is multiplied in two parts. */
      const nnet_qvec reset = nnet_qgate(gate, in, recurrent, n + i, some),
                      upper = nnet_qshift_right(term, 9);
      const nnet_qvec lower = nnet_qmul(reset, nnet_qsub(nnet_qshift_left(upper, 9), term));
      term =
          nnet_qnegated_shift(nnet_qsub(nnet_qmul(reset, upper), nnet_qshift_right(lower, 9)), 6);
    }
    const nnet_qvec candidate =
        nnet_qsample(activation, nnet_qadd(nnet_qload_some(in, NNET_I32, 2 * n + i, some), term));
    const nnet_qvec update = nnet_qgate(gate, in, recurrent, i, some),
                    h = nnet_qload_some(state, NNET_I16, i, some);
    const nnet_qvec kept = nnet_qsub(nnet_qmul(update, h), nnet_qmul(update, candidate));
    nnet_qstore_state(state, i, nnet_qadd(candidate, nnet_qnegated_shift(kept, 15)), some);
  }
}

/* The state is h, and then c, whose steps are 2^cell_shift times as large. */
NNET_KERNEL void nnet_integer_lstm_gates(int16_t *state, const int32_t *in,
                                         const int32_t *recurrent, int n,
                                         const nnet_sampled_function *activation,
                                         const nnet_sampled_function *gate,
                                         const nnet_sampled_function *closing, int cell_shift,
                                         int32_t cell_low, int32_t cell_high) {
  for (int i = 0; i < n; i += NNET_QLANES) {
    const int some = NNET_LANES_AT(i, n);
    const nnet_qvec added = nnet_qmul(nnet_qgate(gate, in, recurrent, i, some),
                                      nnet_qgate(activation, in, recurrent, 2 * n + i, some));
    const nnet_qvec kept = nnet_qmul(nnet_qgate(gate, in, recurrent, n + i, some),
                                     nnet_qload_some(state, NNET_I16, n + i, some));
    const nnet_qvec c =
        nnet_qadd(nnet_qnegated_shift(kept, 15), nnet_qnegated_shift(added, 15 + cell_shift));
    const nnet_qvec shown =
        nnet_qmul(nnet_qgate(gate, in, recurrent, 3 * n + i, some), nnet_qsample(closing, c));
    nnet_qstore_some(state, NNET_I16, n + i, c, some, cell_low, cell_high);
    nnet_qstore_state(state, i, nnet_qnegated_shift(shown, 15), some);
  }
}

#endif
