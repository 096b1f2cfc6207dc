/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * NEON: AArch64, with or without sdot, and ARMv7, which has half the registers. */
#ifndef NNET_VECTOR_NEON_H
#define NNET_VECTOR_NEON_H

#include <arm_neon.h>

#include "nnet_vector_arm.h"
#if NNET_THIS_PATH == NNET_DOTPROD
#include "nnet_vector_sdot.h"
#endif

#define NNET_BLOCK_PANELS 1

NNET_INLINE nnet_vec nnet_vload_float16(const uint16_t *p) {
#if defined(__aarch64__) || defined(__ARM_FP16_FORMAT_IEEE) && (__ARM_FP & 2)
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
#elif __ARM_FP & 2 /* the instruction is there, but GCC hides its type */
  nnet_vec v;
  __asm__("vcvt.f32.f16 %q0, %P1" : "=w"(v) : "w"(vld1_u16(p)));
  return v;
#else
  const int32x4_t shifted = vshll_n_s16(vreinterpret_s16_u16(vld1_u16(p)), 13);
  const int32x4_t bits = vbicq_s32(shifted, vdupq_n_s32(0x70000000));
  return vmulq_n_f32(vreinterpretq_f32_s32(bits), 5.192296858534828e33f); /* 2^112 */
#endif
}

NNET_INLINE nnet_vec nnet_vload_int8(const int8_t *p) {
  const int16x8_t wide = vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(nnet_word(p))));
  return vcvtq_f32_s32(vmovl_s16(vget_low_s16(wide)));
}

NNET_INLINE nnet_vec nnet_vmin(nnet_vec a, nnet_vec b) { return vminq_f32(a, b); }
NNET_INLINE nnet_vec nnet_vmax(nnet_vec a, nnet_vec b) { return vmaxq_f32(a, b); }

NNET_INLINE nnet_vec nnet_vless(nnet_vec a, nnet_vec b, nnet_vec yes, nnet_vec no) {
  return vbslq_f32(vcltq_f32(a, b), yes, no);
}

#ifdef __aarch64__
#define NNET_STEP_PANELS 4
#define NNET_BLOCK_ROWS 4

NNET_INLINE nnet_vec nnet_vquotient(nnet_vec a, nnet_vec b) { return vdivq_f32(a, b); }
NNET_INLINE nnet_ivec nnet_vnearest(nnet_vec a) { return vcvtnq_s32_f32(a); }
NNET_INLINE nnet_vec nnet_vround(nnet_vec a) { return vrndnq_f32(a); }
NNET_INLINE nnet_vec nnet_vsum_pairs(nnet_vec a, nnet_vec b) { return vpaddq_f32(a, b); }
NNET_INLINE int16x8_t nnet_isum_pairs(int16x8_t a, int16x8_t b) { return vpaddq_s16(a, b); }
#else
#define NNET_STEP_PANELS 2
#define NNET_BLOCK_ROWS 2

/* An estimate of 1 / b to 16 bits, and then one correction of the quotient itself. */
NNET_INLINE nnet_vec nnet_vquotient(nnet_vec a, nnet_vec b) {
  const nnet_vec rough = vrecpeq_f32(b), inverse = vmulq_f32(rough, vrecpsq_f32(b, rough));
  const nnet_vec quotient = vmulq_f32(a, inverse);
  return nnet_vfma(nnet_vfma(vnegq_f32(b), quotient, a), inverse, quotient);
}

/* Adding 1.5 * 2^23 leaves the nearest integer in the low bits. */
NNET_INLINE nnet_ivec nnet_vnearest(nnet_vec a) {
  const nnet_vec shift = vdupq_n_f32(12582912.0f);
  return vreinterpretq_s32_u32(
      vsubq_u32(vreinterpretq_u32_f32(vaddq_f32(a, shift)), vreinterpretq_u32_f32(shift)));
}
NNET_INLINE nnet_vec nnet_vround(nnet_vec a) { return vcvtq_f32_s32(nnet_vnearest(a)); }

NNET_INLINE nnet_vec nnet_vsum_pairs(nnet_vec a, nnet_vec b) {
  return vcombine_f32(vpadd_f32(vget_low_f32(a), vget_high_f32(a)),
                      vpadd_f32(vget_low_f32(b), vget_high_f32(b)));
}
NNET_INLINE int16x8_t nnet_isum_pairs(int16x8_t a, int16x8_t b) {
  return vcombine_s16(vpadd_s16(vget_low_s16(a), vget_high_s16(a)),
                      vpadd_s16(vget_low_s16(b), vget_high_s16(b)));
}
#endif

NNET_INLINE nnet_vec nnet_vsum_quads(nnet_vec a, nnet_vec b, nnet_vec c, nnet_vec d) {
  return nnet_vsum_pairs(nnet_vsum_pairs(a, b), nnet_vsum_pairs(c, d));
}

NNET_INLINE void nnet_vstore_int8(int8_t *p, nnet_vec v) {
  const int16x4_t words = vmovn_s32(nnet_vnearest(v));
  const int32_t bytes =
      vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(words, words))), 0);
  memcpy(p, &bytes, sizeof bytes);
}

NNET_INLINE nnet_ivec nnet_idot(nnet_ivec sum, const int8_t *w, nnet_quad x, int cannot_saturate) {
  const int8x16_t y = vld1q_s8(w);
  (void)cannot_saturate;
#if NNET_THIS_PATH == NNET_DOTPROD
  return nnet_sdot(sum, y, x);
#else
  /* No weight is -128, so two products add up within int16. */
  return vpadalq_s16(sum, nnet_isum_pairs(vmull_s8(vget_low_s8(y), vget_low_s8(x)),
                                          vmull_s8(vget_high_s8(y), vget_high_s8(x))));
#endif
}

#endif
