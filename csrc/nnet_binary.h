/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Functions of two arrays of n floats. */
#ifndef NNET_BINARY_H
#define NNET_BINARY_H

/* Defines the kernel `name`, which stores `result` for each x of a and y of b. A step is 1, or 0
 * to repeat the operand's only value. The output may be one of the operands. */
#define NNET_OPERANDS float *out, const float *a, int a_step, const float *b, int b_step, int n
#define NNET_VECTOR_OPERATOR(name, result)                                                         \
  NNET_HELPER void name(NNET_OPERANDS) {                                                           \
    NNET_FOR_VECTORS(n, {                                                                          \
      const nnet_vec x = a_step ? nnet_vload_first(a + i, NNET_LEFT(n)) : nnet_vsplat(*a);         \
      const nnet_vec y = b_step ? nnet_vload_first(b + i, NNET_LEFT(n)) : nnet_vsplat(*b);         \
      nnet_vstore_some(out + i, result, NNET_LEFT(n));                                             \
    })                                                                                             \
  }
#define NNET_SCALAR_OPERATOR(name, result)                                                         \
  NNET_HELPER void name(NNET_OPERANDS) {                                                           \
    for (int i = 0; i < n; i++) {                                                                  \
      const float x = a[i * a_step], y = b[i * b_step];                                            \
      out[i] = result;                                                                             \
    }                                                                                              \
  }

NNET_HELPER float nnet_modulo_of(float x, float y) {
  const float rest = fmodf(x, y);
  return rest != 0.0f && (rest < 0.0f) != (y < 0.0f) ? rest + y : rest;
}

/* As Python has it: the whole number that goes with nnet_modulo_of, where floorf(x / y) may not. */
NNET_HELPER float nnet_floor_quotient_of(float x, float y) {
  const float rest = fmodf(x, y), whole = rintf((x - rest) / y);
  return y == 0.0f ? x / y : rest != 0.0f && (rest < 0.0f) != (y < 0.0f) ? whole - 1.0f : whole;
}

/* clang-format off */
NNET_VECTOR_OPERATOR(nnet_add, nnet_vadd(x, y))
NNET_VECTOR_OPERATOR(nnet_subtract, nnet_vsub(x, y))
NNET_VECTOR_OPERATOR(nnet_multiply, nnet_vmul(x, y))
NNET_VECTOR_OPERATOR(nnet_divide, nnet_vdiv(x, y))
NNET_VECTOR_OPERATOR(nnet_maximum, nnet_vmax(x, y))
NNET_VECTOR_OPERATOR(nnet_minimum, nnet_vmin(x, y))
NNET_VECTOR_OPERATOR(nnet_less, nnet_vless(x, y, nnet_vsplat(1.0f), nnet_vsplat(0.0f)))
NNET_SCALAR_OPERATOR(nnet_less_equal, x <= y ? 1.0f : 0.0f)
NNET_SCALAR_OPERATOR(nnet_equal, x == y ? 1.0f : 0.0f)
NNET_SCALAR_OPERATOR(nnet_if_nonzero, x != 0.0f ? y : 0.0f)
NNET_SCALAR_OPERATOR(nnet_power, powf(x, y))
NNET_SCALAR_OPERATOR(nnet_modulo, nnet_modulo_of(x, y))
NNET_SCALAR_OPERATOR(nnet_floor_divide, nnet_floor_quotient_of(x, y))
NNET_SCALAR_OPERATOR(nnet_atan2, atan2f(x, y))
/* clang-format on */

#endif
