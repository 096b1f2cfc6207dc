/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Activations of one vector, for the kernels that apply them. */
#ifndef NNET_ACTIVATION_H
#define NNET_ACTIVATION_H

/* Keeps -ffast-math from regrouping a value with what follows it. */
#ifdef __FAST_MATH__
#define NNET_AS_WRITTEN volatile
#else
#define NNET_AS_WRITTEN const
#endif

NNET_INLINE nnet_vec nnet_vhorner(nnet_vec sum, nnet_vec x, float coefficient) {
  return nnet_vfma(sum, x, nnet_vsplat(coefficient));
}

/* Within 1e-6, relatively, from -87 to 88.7. Finite above that, and 0 below. */
NNET_INLINE nnet_vec nnet_vexp(nnet_vec x) {
  const nnet_vec within = nnet_vclip(x, -87.3f, 88.7228f);
  const nnet_vec log2 = nnet_vmul(within, nnet_vsplat(1.44269504f));
  const nnet_vec n = nnet_vround(log2);
  /* ln 2 in two parts, the first of which is exact in a product. */
  NNET_AS_WRITTEN nnet_vec rough = nnet_vfma(n, nnet_vsplat(-0.693359375f), within);
  const nnet_vec r = nnet_vfma(n, nnet_vsplat(2.12194440e-4f), rough);
  /* A minimax fit of exp(r) for |r| <= ln(2) / 2. */
  nnet_vec sum = nnet_vaffine(r, 0.00829020746f, 0.041898521f);
  sum = nnet_vhorner(nnet_vhorner(sum, r, 0.166676411f), r, 0.499991452f);
  sum = nnet_vhorner(nnet_vhorner(sum, r, 0.999999705f), r, 1.0f);
  /* 2^128 is no float, so the last doubling is done apart. */
  const nnet_vec safe = nnet_vmin(nnet_vsplat(127.0f), n);
  NNET_AS_WRITTEN nnet_vec mantissa = nnet_vfma(sum, nnet_vsub(n, safe), sum);
  return nnet_vless(x, within, nnet_vsplat(0.0f), nnet_vldexp(mantissa, safe));
}

/* gain * tanh(x / stretch), as a minimax rational function fitted for |x / stretch| <= 9. It
 * passes 1 just beyond that, so that callers who clip it saturate exactly. */
NNET_INLINE nnet_vec nnet_vscaled_tanh(nnet_vec x, float gain, float stretch) {
  const float a = gain / stretch, b = 1.0f / (stretch * stretch);
  const nnet_vec t = nnet_vclip(x, -10.0f * stretch, 10.0f * stretch), s = nnet_vmul(t, t);
  nnet_vec p = nnet_vaffine(s, 1.34196405e-8f * a * b * b * b * b, 2.06611329e-5f * a * b * b * b);
  nnet_vec q = nnet_vaffine(s, 7.80465551e-7f * b * b * b * b, 3.29102553e-4f * b * b * b);
  p = nnet_vhorner(nnet_vhorner(p, s, 3.49898824e-3f * a * b * b), s, 0.133839737f * a * b);
  q = nnet_vhorner(nnet_vhorner(q, s, 2.58901766e-2f * b * b), s, 0.467172952f * b);
  return nnet_vquotient(nnet_vmul(t, nnet_vhorner(p, s, a)), nnet_vhorner(q, s, 1.0f));
}

NNET_INLINE nnet_vec nnet_vtanh(nnet_vec x) {
  return nnet_vclip(nnet_vscaled_tanh(x, 1.0f, 1.0f), -1.0f, 1.0f);
}

/* Within 7.1e-5, for layers whose int8 inputs are far rougher. It is exactly 1 from 5.13 on. */
NNET_INLINE nnet_vec nnet_vcoarse_tanh(nnet_vec x) {
  const nnet_vec t = nnet_vclip(x, -5.5f, 5.5f), s = nnet_vmul(t, t);
  const nnet_vec p = nnet_vfma(nnet_vaffine(s, 6.728338e-4f, 0.102647044f), nnet_vmul(s, t), t);
  const nnet_vec q = nnet_vhorner(nnet_vaffine(s, 0.01286459f, 0.43579006f), s, 1.0f);
  return nnet_vclip(nnet_vquotient(p, q), -1.0f, 1.0f);
}

/* Accurate relatively too, since small probabilities are compared and have their log taken. */
NNET_INLINE nnet_vec nnet_vsigmoid(nnet_vec x) {
  const nnet_vec one = nnet_vsplat(1.0f), limit = nnet_vsplat(-80.0f);
#if defined(NNET_OWN_LOGISTIC) && NNET_HAS(NNET_INT8)
  /* Beside int8's error, that of the quicker exponential is nothing. */
  const nnet_vec top = nnet_vless(x, limit, nnet_vsplat(0.0f), one);
  return nnet_vquotient(top, nnet_vone_plus_exp_minus(nnet_vclip(x, -80.0f, 80.0f)));
#else
  const nnet_vec e = nnet_vexp(nnet_vmul(nnet_vmax(limit, x), nnet_vsplat(-1.0f)));
  return nnet_vless(x, limit, nnet_vsplat(0.0f), nnet_vquotient(one, nnet_vadd(one, e)));
#endif
}

NNET_INLINE nnet_vec nnet_vhard_sigmoid(nnet_vec x, float slope, float offset) {
  return nnet_vclip(nnet_vaffine(x, slope, offset), 0.0f, 1.0f);
}

/* One of the activations that nnet.h lists. */
NNET_INLINE nnet_vec nnet_vactivate(int activation, nnet_vec x) {
  if (NNET_IS(activation, NNET_RELU)) return nnet_vmax(nnet_vsplat(0.0f), x);
  if (NNET_IS(activation, NNET_RELU6)) return nnet_vclip(x, 0.0f, 6.0f);
  if (NNET_IS(activation, NNET_TANH)) return nnet_vtanh(x);
  if (NNET_IS(activation, NNET_COARSE_TANH)) return nnet_vcoarse_tanh(x);
  if (NNET_IS(activation, NNET_SIGMOID)) return nnet_vsigmoid(x);
  if (NNET_IS(activation, NNET_HARD_SIGMOID)) return nnet_vhard_sigmoid(x, 0.2f, 0.5f);
  return x;
}

/* exp(x) - 1 for x <= 0, as 2t / (1 - t) with t = tanh(x / 2), which does not cancel near 0. */
NNET_INLINE nnet_vec nnet_vexpm1_negative(nnet_vec x) {
  const nnet_vec t = nnet_vclip(nnet_vscaled_tanh(x, 1.0f, 2.0f), -1.0f, 0.0f);
  return nnet_vquotient(nnet_vadd(t, t), nnet_vsub(nnet_vsplat(1.0f), t));
}

/* x times the normal distribution function, whose tail is formula 7.1.26 of Abramowitz and
 * Stegun's handbook: within 1e-7. */
NNET_INLINE nnet_vec nnet_vgelu(nnet_vec x) {
  const nnet_vec one = nnet_vsplat(1.0f), z = nnet_vmin(nnet_vsplat(20.0f), nnet_vabs(x));
  const nnet_vec t = nnet_vquotient(one, nnet_vaffine(z, 0.3275911f * 0.70710678f, 1.0f));
  nnet_vec tail = nnet_vhorner(nnet_vaffine(t, 1.061405429f, -1.453152027f), t, 1.421413741f);
  tail = nnet_vmul(nnet_vhorner(nnet_vhorner(tail, t, -0.284496736f), t, 0.254829592f), t);
  tail = nnet_vmul(tail, nnet_vexp(nnet_vaffine(nnet_vmul(z, z), -0.5f, -0.69314718f)));
  return nnet_vmul(x, nnet_vless(x, nnet_vsplat(0.0f), tail, nnet_vsub(one, tail)));
}

NNET_INLINE nnet_vec nnet_vgelu_tanh(nnet_vec x) {
  const nnet_vec z = nnet_vclip(x, -20.0f, 20.0f);
  const nnet_vec slope = nnet_vaffine(nnet_vmul(z, z), 1.59576912f * 0.044715f, 1.59576912f);
  return nnet_vmul(x, nnet_vsigmoid(nnet_vmul(z, slope)));
}

#endif
