/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Functions of each of n floats: nnet_NAME(out, in, n, parameters...). `out` may be `in`. */
#ifndef NNET_UNARY_H
#define NNET_UNARY_H

#include "nnet_activation.h"

/* Defines the kernel `head`, which stores `result` for each vector or float x of its input. */
#define NNET_VECTOR_FUNCTION(head, result)                                                         \
  NNET_HELPER void head {                                                                          \
    NNET_FOR_VECTORS(n, {                                                                          \
      const nnet_vec x = nnet_vload_first(in + i, NNET_LEFT(n));                                   \
      nnet_vstore_some(out + i, result, NNET_LEFT(n));                                             \
    })                                                                                             \
  }
#define NNET_SCALAR_FUNCTION(head, result)                                                         \
  NNET_HELPER void head {                                                                          \
    for (int i = 0; i < n; i++) {                                                                  \
      const float x = in[i];                                                                       \
      out[i] = result;                                                                             \
    }                                                                                              \
  }
#define NNET_ARRAYS float *out, const float *in, int n
#define NNET_IF_POSITIVE(yes, no) nnet_vless(nnet_vsplat(0.0f), x, yes, no)

NNET_HELPER float nnet_softplus_of(float x) {
  return (x < 0.0f ? 0.0f : x) + log1pf(expf(-fabsf(x)));
}

NNET_HELPER float nnet_squareplus_of(float x, float b) {
  const float root = hypotf(x, sqrtf(b));
  return 0.5f * (x < 0.0f ? b / (root - x) : x + root);
}

/* The logarithm of the normal distribution function. Where erfcf would underflow, its series. */
NNET_HELPER float nnet_log_ndtr_of(float x) {
  const float tail = 0.5f * erfcf(fabsf(x) * 0.707106781f);
  if (!(x < -10.0f)) return x > 0.0f ? log1pf(-tail) : logf(tail);
  const float s = 1.0f / (x * x);
  return log1pf(s * (s * (3.0f - 15.0f * s) - 1.0f)) - logf(-x) - 0.918938533f - 0.5f * x * x;
}

/* The nearest value of a narrower float, which has `digits` bits of precision, the smallest step
 * 2^`finest` and the largest value `most`. */
NNET_HELPER float nnet_narrowed(float x, int digits, int finest, float most) {
  const int exponent = (int)(nnet_bits(x) >> 23 & 0xff) - 126 - digits;
  const int step = exponent > finest ? exponent : finest;
  const float rounded = ldexpf(rintf(ldexpf(x, -step)), step);
  return fabsf(rounded) > most ? copysignf(NNET_INFINITY, x) : rounded;
}

/* clang-format off */
NNET_VECTOR_FUNCTION(nnet_relu(NNET_ARRAYS), nnet_vmax(nnet_vsplat(0.0f), x))
NNET_VECTOR_FUNCTION(nnet_leaky_relu(NNET_ARRAYS, float slope),
                     NNET_IF_POSITIVE(x, NNET_TIMES(x, slope)))
NNET_VECTOR_FUNCTION(nnet_clip(NNET_ARRAYS, float low, float high), nnet_vclip(x, low, high))
NNET_VECTOR_FUNCTION(nnet_sigmoid(NNET_ARRAYS), nnet_vsigmoid(x))
NNET_VECTOR_FUNCTION(nnet_tanh(NNET_ARRAYS), nnet_vtanh(x))
NNET_VECTOR_FUNCTION(nnet_coarse_tanh(NNET_ARRAYS), nnet_vcoarse_tanh(x))
NNET_VECTOR_FUNCTION(nnet_affine(NNET_ARRAYS, float slope, float offset), nnet_vaffine(x, slope, offset))
NNET_VECTOR_FUNCTION(nnet_scaled_tanh(NNET_ARRAYS, float gain, float slope),
                     NNET_TIMES(nnet_vtanh(NNET_TIMES(x, slope)), gain))
NNET_VECTOR_FUNCTION(nnet_exp(NNET_ARRAYS), nnet_vexp(x))
NNET_VECTOR_FUNCTION(nnet_hard_sigmoid(NNET_ARRAYS, float slope, float offset),
                     nnet_vhard_sigmoid(x, slope, offset))
NNET_VECTOR_FUNCTION(nnet_silu(NNET_ARRAYS), nnet_vmul(x, nnet_vsigmoid(x)))
NNET_VECTOR_FUNCTION(nnet_hard_silu(NNET_ARRAYS), nnet_vmul(x, nnet_vhard_sigmoid(x, 1.0f / 6, 0.5f)))
NNET_VECTOR_FUNCTION(nnet_elu(NNET_ARRAYS, float alpha, float scale),
                     NNET_TIMES(NNET_IF_POSITIVE(x, NNET_TIMES(nnet_vexpm1_negative(x), alpha)), scale))
NNET_VECTOR_FUNCTION(nnet_gelu(NNET_ARRAYS), nnet_vgelu(x))
NNET_VECTOR_FUNCTION(nnet_gelu_tanh(NNET_ARRAYS), nnet_vgelu_tanh(x))
NNET_VECTOR_FUNCTION(nnet_softsign(NNET_ARRAYS), nnet_vdiv(x, nnet_vadd(nnet_vsplat(1.0f), nnet_vabs(x))))
NNET_VECTOR_FUNCTION(nnet_threshold(NNET_ARRAYS, float threshold, float otherwise),
                     nnet_vless(nnet_vsplat(threshold), x, x, nnet_vsplat(otherwise)))
NNET_VECTOR_FUNCTION(nnet_hard_shrink(NNET_ARRAYS, float threshold),
                     nnet_vless(nnet_vsplat(threshold), nnet_vabs(x), x, nnet_vsplat(0.0f)))
NNET_VECTOR_FUNCTION(nnet_soft_shrink(NNET_ARRAYS, float threshold),
                     nnet_vsub(x, nnet_vclip(x, -threshold, threshold)))
NNET_VECTOR_FUNCTION(nnet_abs(NNET_ARRAYS), nnet_vabs(x))
NNET_VECTOR_FUNCTION(nnet_square(NNET_ARRAYS), nnet_vmul(x, x))

NNET_SCALAR_FUNCTION(nnet_celu(NNET_ARRAYS, float alpha), x > 0.0f ? x : alpha * expm1f(x / alpha))
NNET_SCALAR_FUNCTION(nnet_softplus(NNET_ARRAYS), nnet_softplus_of(x))
NNET_SCALAR_FUNCTION(nnet_mish(NNET_ARRAYS), x * tanhf(nnet_softplus_of(x)))
NNET_SCALAR_FUNCTION(nnet_log_sigmoid(NNET_ARRAYS), -nnet_softplus_of(-x))
NNET_SCALAR_FUNCTION(nnet_squareplus(NNET_ARRAYS, float b), nnet_squareplus_of(x, b))
NNET_SCALAR_FUNCTION(nnet_sparse_plus(NNET_ARRAYS),
                     x <= -1.0f ? 0.0f : x < 1.0f ? 0.25f * (x + 1.0f) * (x + 1.0f) : x)
NNET_SCALAR_FUNCTION(nnet_tanh_shrink(NNET_ARRAYS), x - tanhf(x))
NNET_SCALAR_FUNCTION(nnet_one(NNET_ARRAYS), ((void)x, 1.0f))
NNET_SCALAR_FUNCTION(nnet_sign(NNET_ARRAYS), x > 0.0f ? 1.0f : x < 0.0f ? -1.0f : x)
NNET_SCALAR_FUNCTION(nnet_sqrt(NNET_ARRAYS), sqrtf(x))
NNET_SCALAR_FUNCTION(nnet_expm1(NNET_ARRAYS), expm1f(x))
NNET_SCALAR_FUNCTION(nnet_log(NNET_ARRAYS), logf(x))
NNET_SCALAR_FUNCTION(nnet_log1p(NNET_ARRAYS), log1pf(x))
NNET_SCALAR_FUNCTION(nnet_erf(NNET_ARRAYS), erff(x))
NNET_SCALAR_FUNCTION(nnet_erfc(NNET_ARRAYS), erfcf(x))
NNET_SCALAR_FUNCTION(nnet_log_ndtr(NNET_ARRAYS), nnet_log_ndtr_of(x))
NNET_SCALAR_FUNCTION(nnet_sin(NNET_ARRAYS), sinf(x))
NNET_SCALAR_FUNCTION(nnet_cos(NNET_ARRAYS), cosf(x))
NNET_SCALAR_FUNCTION(nnet_tan(NNET_ARRAYS), tanf(x))
NNET_SCALAR_FUNCTION(nnet_asin(NNET_ARRAYS), asinf(x))
NNET_SCALAR_FUNCTION(nnet_acos(NNET_ARRAYS), acosf(x))
NNET_SCALAR_FUNCTION(nnet_atan(NNET_ARRAYS), atanf(x))
NNET_SCALAR_FUNCTION(nnet_sinh(NNET_ARRAYS), sinhf(x))
NNET_SCALAR_FUNCTION(nnet_cosh(NNET_ARRAYS), coshf(x))
NNET_SCALAR_FUNCTION(nnet_asinh(NNET_ARRAYS), asinhf(x))
NNET_SCALAR_FUNCTION(nnet_acosh(NNET_ARRAYS), acoshf(x))
NNET_SCALAR_FUNCTION(nnet_atanh(NNET_ARRAYS), atanhf(x))
NNET_SCALAR_FUNCTION(nnet_floor(NNET_ARRAYS), floorf(x))
NNET_SCALAR_FUNCTION(nnet_ceil(NNET_ARRAYS), ceilf(x))
NNET_SCALAR_FUNCTION(nnet_round(NNET_ARRAYS), rintf(x))
NNET_SCALAR_FUNCTION(nnet_trunc(NNET_ARRAYS), truncf(x))
NNET_SCALAR_FUNCTION(nnet_round_to_float16(NNET_ARRAYS), nnet_narrowed(x, 11, -24, 65504.0f))
NNET_SCALAR_FUNCTION(nnet_round_to_bfloat16(NNET_ARRAYS), nnet_narrowed(x, 8, -133, FLT_MAX))
/* clang-format on */

#endif
