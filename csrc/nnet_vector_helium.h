/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Helium, on a Cortex-M55 or M85. The loops of dense matmuls are in assembly, because GCC 12
 * neither folds addresses into vector loads nor keeps predicates in their register. */
#ifndef NNET_VECTOR_HELIUM_H
#define NNET_VECTOR_HELIUM_H

#include <arm_mve.h>

#include "nnet_vector_arm.h"

#define NNET_STEP_PANELS 1
#define NNET_BLOCK_ROWS 1
#define NNET_BLOCK_PANELS 1

/* GNU as 2.40 doubles the register numbers of this instruction, which leaves only q0 right. */
#define NNET_WIDEN_Q0 "vcvtb.f32.f16 q0, q0\n"

NNET_INLINE nnet_vec nnet_vload_float16(const uint16_t *p) {
  register nnet_vec v __asm__("q0") = vreinterpretq_f32_u32(vldrhq_u32(p));
  __asm__(NNET_WIDEN_Q0 : "+w"(v));
  return v;
}
NNET_INLINE nnet_vec nnet_vload_int8(const int8_t *p) { return vcvtq_f32_s32(vldrbq_s32(p)); }

/* Helium's "less than" is true for NaN, and its "greater than" is not. */
NNET_INLINE nnet_vec nnet_vless(nnet_vec a, nnet_vec b, nnet_vec yes, nnet_vec no) {
#ifdef __clang__
  return vpselq_f32(yes, no, vcmpgtq_f32(b, a));
#else
  nnet_vec chosen;
  __asm__("vcmp.f32 gt, %q2, %q1\n vpsel %q0, %q3, %q4"
          : "=w"(chosen)
          : "w"(a), "w"(b), "w"(yes), "w"(no)
          : "p0");
  return chosen;
#endif
}

/* vminnm and vmaxnm hide NaN, so they serve only where it does not matter. */
#define NNET_ANY_MIN vminnmq_f32
#define NNET_ANY_MAX vmaxnmq_f32
NNET_INLINE nnet_vec nnet_vmin(nnet_vec a, nnet_vec b) { return nnet_vless(a, b, a, b); }
NNET_INLINE nnet_vec nnet_vmax(nnet_vec a, nnet_vec b) { return nnet_vless(b, a, a, b); }
#define NNET_VFMS vfmsq_f32
NNET_INLINE nnet_vec nnet_vround(nnet_vec a) { return vrndnq_f32(a); }

/* There is no vector division. Negating b's bits gives 1 / b to 3 bits, and each of Newton's steps
 * doubles that. The last is taken on the quotient itself. */
NNET_INLINE nnet_vec nnet_vquotient(nnet_vec a, nnet_vec b) {
  nnet_vec inverse =
      vreinterpretq_f32_u32(vsubq_u32(vdupq_n_u32(0x7ef311c7), vreinterpretq_u32_f32(b)));
  inverse = vmulq_f32(inverse, vfmsq_f32(nnet_vsplat(2.0f), b, inverse));
  inverse = vmulq_f32(inverse, vfmsq_f32(nnet_vsplat(2.0f), b, inverse));
  const nnet_vec quotient = vmulq_f32(a, inverse);
  return vfmaq_f32(quotient, vfmsq_f32(a, b, quotient), inverse);
}

NNET_INLINE nnet_vec nnet_vsum_quads(nnet_vec a, nnet_vec b, nnet_vec c, nnet_vec d) {
  const float sums[] = {nnet_vhsum(a), nnet_vhsum(b), nnet_vhsum(c), nnet_vhsum(d)};
  return nnet_vload(sums);
}

NNET_INLINE void nnet_vstore_int8(int8_t *p, nnet_vec v) { vstrbq_s32(p, vcvtnq_s32_f32(v)); }

/* No weight is -128, so two products add up within int16. */
NNET_INLINE nnet_ivec nnet_idot(nnet_ivec sum, const int8_t *w, nnet_quad x, int cannot_saturate) {
  const int8x16_t y = vld1q_s8(w);
  const int16x8_t pairs = vaddq_s16(vmullbq_int_s8(x, y), vmulltq_int_s8(x, y));
  (void)cannot_saturate;
  return vaddq_s32(sum, vaddq_s32(vmovlbq_s16(pairs), vmovltq_s16(pairs)));
}

/* Four floats that lie `step` apart. Offsets are unsigned, but their sums wrap around. */
#define NNET_GATHERS
NNET_INLINE uint32x4_t nnet_offsets(int step) {
  const uint32_t bytes = 4 * (uint32_t)step;
  const uint32x4_t offsets = {0, bytes, 2 * bytes, 3 * bytes};
  return offsets;
}

NNET_INLINE nnet_vec nnet_vgather(const float *p, int step) {
  nnet_vec v;
  __asm__ volatile("vldrw.u32 %q0, [%1, %q2]"
                   : "=&w"(v)
                   : "r"(p), "w"(nnet_offsets(step))
                   : "memory");
  return v;
}

NNET_INLINE void nnet_vscatter(float *p, int step, nnet_vec v) {
  __asm__ volatile("vstrw.32 %q0, [%1, %q2]"
                   :
                   : "w"(v), "r"(p), "w"(nnet_offsets(step))
                   : "memory");
}

#define NNET_OWN_PANEL

/* clang-format off */
#define NNET_LOAD_FLOAT32 "vldrw.u32 q0, [%[w]], #16\n"
#define NNET_LOAD_FLOAT16 "vldrh.u32 q0, [%[w]], #8\n" NNET_WIDEN_Q0
#define NNET_ONE_INPUT(load, x)                                                                    \
  load "vfma.f32 %q0, q0, " x "\n" load "vfma.f32 %q1, q0, " x "\n"                                \
  load "vfma.f32 %q2, q0, " x "\n" load "vfma.f32 %q3, q0, " x "\n"

/* Inputs go two at a time, and then the odd one. `load` puts the next four weights in q0. Without
 * volatile, GCC lifts this out of a loop that puts new inputs at the same address. */
#define NNET_PANEL_SUMS(load)                                                                      \
  __asm__ volatile(                                                                                \
      "vmov.i32 %q0, #0\n vmov.i32 %q1, #0\n vmov.i32 %q2, #0\n vmov.i32 %q3, #0\n"                \
      "lsr %[x], %[n], #1\n wls lr, %[x], 2f\n"                                                    \
      "1: ldrd %[x], %[y], [%[in]], #8\n"                                                          \
      NNET_ONE_INPUT(load, "%[x]") NNET_ONE_INPUT(load, "%[y]")                                    \
      "le lr, 1b\n"                                                                                \
      "2: tst %[n], #1\n beq 3f\n ldr %[x], [%[in]]\n"                                             \
      NNET_ONE_INPUT(load, "%[x]")                                                                 \
      "3:"                                                                                         \
      : "=&w"(result[0]), "=&w"(result[1]), "=&w"(result[2]), "=&w"(result[3]),                    \
        [x] "=&r"(x), [y] "=&r"(y), [w] "+&l"(weights), [in] "+&r"(in)                             \
      : [n] "r"(n)                                                                                 \
      : "q0", "lr", "cc", "memory")
/* clang-format on */

/* The raw sums of one panel, whose weights start at value number `first`, for n inputs. */
NNET_INLINE void nnet_own_panel(nnet_vec *result, int type, const void *values, ptrdiff_t first,
                                const float *in, int n) {
  const char *weights = (const char *)values + first * (NNET_IS(type, NNET_FLOAT16) ? 2 : 4);
  uint32_t x, y;
  if (NNET_IS(type, NNET_FLOAT16))
    NNET_PANEL_SUMS(NNET_LOAD_FLOAT16);
  else
    NNET_PANEL_SUMS(NNET_LOAD_FLOAT32);
}

#define NNET_OWN_8X16
#include "nnet_vector_8x16.h"

#endif
