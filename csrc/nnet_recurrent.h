/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * The gates of recurrent cells, for n units. The matmuls come before. */
#ifndef NNET_RECURRENT_H
#define NNET_RECURRENT_H

#include "nnet_activation.h"

/* A gate needs no relative accuracy near 0, so its sigmoid can be a cheaper one. Both are 1 when
 * they are wide open. When they are shut, the first is 1e-13 and the second 0. */
#ifdef NNET_OWN_LOGISTIC
NNET_INLINE nnet_vec nnet_vsigmoid_times(nnet_vec x, nnet_vec value) {
  return nnet_vquotient(value, nnet_vone_plus_exp_minus(nnet_vclip(x, -30.0f, 30.0f)));
}
#else
NNET_INLINE nnet_vec nnet_vsigmoid_times(nnet_vec x, nnet_vec value) {
  const nnet_vec share = nnet_vadd(nnet_vscaled_tanh(x, 0.5f, 2.0f), nnet_vsplat(0.5f));
  return nnet_vmul(nnet_vclip(share, 0.0f, 1.0f), value);
}
#endif

/* What the gate whose input is x lets through of a value. */
NNET_INLINE nnet_vec nnet_vgated(int gate, nnet_vec x, nnet_vec value) {
  if (NNET_IS(gate, NNET_SIGMOID)) return nnet_vsigmoid_times(x, value);
  return nnet_vmul(nnet_vactivate(gate, x), value);
}

NNET_INLINE nnet_vec nnet_vgate(int gate, nnet_vec x) {
  if (NNET_IS(gate, NNET_SIGMOID)) return nnet_vsigmoid_times(x, nnet_vsplat(1.0f));
  return nnet_vactivate(gate, x);
}

/* A state that decays would reach subnormal numbers, which are slow. It goes to zero first. */
NNET_INLINE nnet_vec nnet_vflush_denormals(nnet_vec x) {
  return nnet_vless(nnet_vabs(x), nnet_vsplat(1e-15f), nnet_vsplat(0.0f), x);
}

/* update * old + (1 - update) * candidate, exact when the gate is fully open or shut. */
NNET_INLINE nnet_vec nnet_vblend(nnet_vec update, nnet_vec old, nnet_vec candidate) {
  const nnet_vec rest = nnet_vsub(nnet_vsplat(1.0f), update);
  return nnet_vflush_denormals(nnet_vfma(rest, candidate, nnet_vmul(update, old)));
}

/* The vector at unit i of part number `part` of an array. */
#define NNET_UNITS(array, part) nnet_vload_some((array) + (part) * n + i, NNET_LEFT(n))

NNET_KERNEL void nnet_rnn_state(float *state, const float *in, int n) {
  for (int i = 0; i < n; i += NNET_LANES)
    nnet_vstore_some(state + i, nnet_vflush_denormals(NNET_UNITS(in, 0)), NNET_LEFT(n));
}

/* A GRU that resets after its matmul. `in` and `recurrent` each hold z, r and h. Each
 * activation is a long chain of dependent instructions, and the processor overlaps many only if
 * none waits for another. So the gates come first, and then what depends on them. */
NNET_KERNEL void nnet_gru_gates(float *state, const float *in, float *recurrent, int n,
                                int activation, int gate) {
  NNET_FOR_VECTORS(2 * n, {
    const nnet_vec x = nnet_vadd(nnet_vload_some(recurrent + i, NNET_LEFT(2 * n)),
                                 nnet_vload_some(in + i, NNET_LEFT(2 * n)));
    nnet_vstore_some(recurrent + i, nnet_vgate(gate, x), NNET_LEFT(2 * n));
  })
  for (int i = 0; i < n; i += NNET_LANES) {
    const nnet_vec x =
        nnet_vfma(NNET_UNITS(recurrent, 1), NNET_UNITS(recurrent, 2), NNET_UNITS(in, 2));
    const nnet_vec h = nnet_vactivate(activation, x);
    nnet_vstore_some(state + i, nnet_vblend(NNET_UNITS(recurrent, 0), NNET_UNITS(state, 0), h),
                     NNET_LEFT(n));
  }
}

/* Turns a gate's input into what the gate lets through of x. A GRU that resets before its matmul
 * takes this kernel, and then the next. */
NNET_KERNEL void nnet_gated(float *in_out, const float *x, int n, int gate) {
  for (int i = 0; i < n; i += NNET_LANES) {
    nnet_vstore_some(in_out + i, nnet_vgated(gate, NNET_UNITS(in_out, 0), NNET_UNITS(x, 0)),
                     NNET_LEFT(n));
  }
}

NNET_KERNEL void nnet_gru_update(float *state, const float *z, const float *candidate, int n,
                                 int gate) {
  for (int i = 0; i < n; i += NNET_LANES) {
    const nnet_vec update = nnet_vgate(gate, NNET_UNITS(z, 0));
    nnet_vstore_some(state + i, nnet_vblend(update, NNET_UNITS(state, 0), NNET_UNITS(candidate, 0)),
                     NNET_LEFT(n));
  }
}

/* `state` holds h and c, and `in` holds i, f, c and o, which it spoils. This part needs no o. */
NNET_INLINE void nnet_lstm_cell(float *state, float *in, int n, int activation, int gate) {
  NNET_FOR_VECTORS(n, {
    nnet_vstore_some(in + n + i, nnet_vgated(gate, NNET_UNITS(in, 1), NNET_UNITS(state, 1)),
                     NNET_LEFT(n));
    nnet_vstore_some(in + 2 * n + i, nnet_vactivate(activation, NNET_UNITS(in, 2)), NNET_LEFT(n));
  })
  NNET_FOR_VECTORS(n, {
    const nnet_vec fresh = nnet_vgated(gate, NNET_UNITS(in, 0), NNET_UNITS(in, 2));
    nnet_vstore_some(state + n + i, nnet_vflush_denormals(nnet_vadd(NNET_UNITS(in, 1), fresh)),
                     NNET_LEFT(n));
  })
}

NNET_INLINE void nnet_lstm_output(float *state, float *in, int n, int activation, int gate) {
  NNET_FOR_VECTORS(n, {
    nnet_vstore_some(in + i, nnet_vactivate(activation, NNET_UNITS(state, 1)), NNET_LEFT(n));
  })
  NNET_FOR_VECTORS(n, {
    nnet_vstore_some(state + i, nnet_vgated(gate, NNET_UNITS(in, 3), NNET_UNITS(in, 0)),
                     NNET_LEFT(n));
  })
}

NNET_KERNEL void nnet_lstm_gates(float *state, float *in, int n, int activation, int gate) {
  nnet_lstm_cell(state, in, n, activation, gate);
  nnet_lstm_output(state, in, n, activation, gate);
}

#endif
