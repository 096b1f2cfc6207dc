/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Quantised models with NEON, and with its dot products where the processor has them. */
#ifndef NNET_QUANT_NEON_H
#define NNET_QUANT_NEON_H

#include <arm_neon.h>

#include "nnet_vector_quant_arm.h"
#if NNET_THIS_PATH == NNET_DOTPROD
#include "nnet_vector_sdot.h"
#endif

NNET_INLINE int8x16_t nnet_qsplat_bytes(const int8_t *four) {
  return vreinterpretq_s8_s32(vdupq_n_s32(nnet_word(four)));
}

NNET_INLINE nnet_qvec nnet_qload8(const int8_t *p) {
  return vmovl_s16(vget_low_s16(vmovl_s8(vget_low_s8(nnet_qsplat_bytes(p)))));
}
NNET_INLINE nnet_qvec nnet_qload16(const int16_t *p) { return vmovl_s16(vld1_s16(p)); }

NNET_INLINE void nnet_qstore8(int8_t *p, nnet_qvec v, int32_t low, int32_t high) {
  const int16x4_t halves = vqmovn_s32(low == -128 && high == 127 ? v : nnet_qclamp(v, low, high));
  const int32_t word =
      vget_lane_s32(vreinterpret_s32_s8(vqmovn_s16(vcombine_s16(halves, halves))), 0);
  memcpy(p, &word, sizeof word);
}
NNET_INLINE void nnet_qstore16(int16_t *p, nnet_qvec v, int32_t low, int32_t high) {
  vst1_s16(p, vqmovn_s32(low == INT16_MIN && high == INT16_MAX ? v : nnet_qclamp(v, low, high)));
}

#define NNET_TAP_VECTORS 2

NNET_INLINE void nnet_qtap(nnet_qvec *sums, const int8_t *x, const int16_t *weights, int vectors) {
  const int16x8_t wide = vmovl_s8(vectors == 1 ? vget_low_s8(nnet_qsplat_bytes(x)) : vld1_s8(x));
  sums[0] = vmlal_s16(sums[0], vget_low_s16(wide), vld1_s16(weights));
  if (vectors > 1) sums[1] = vmlal_s16(sums[1], vget_high_s16(wide), vld1_s16(weights + 4));
}

#if NNET_THIS_PATH == NNET_DOTPROD
#define NNET_TILE_ROWS 4
#define NNET_PARTS 1
#else
#define NNET_TILE_ROWS (sizeof(void *) == 8 ? 2 : 1)
/* Each output has two lanes, which are added in the end. */
#define NNET_PARTS 2
#endif

NNET_INLINE void nnet_int16_tile(nnet_qvec *sums, int vectors, const int8_t *weights,
                                 const int16_t *in, int pitch, int rows, int tiles) {
  for (; tiles > 0; tiles--, weights += NNET_TILE_BYTES, in += 4) {
    NNET_UNROLL
    for (int v = 0; v < vectors; v += 2) {
      /* For each input, the weights of eight outputs. */
      const int8x8x4_t by_input = vld4_s8(weights + 16 * v);
      NNET_UNROLL
      for (int i = 0; i < 4 * rows; i++) {
        const int16x8_t w = vmovl_s8(by_input.val[i % 4]);
        const int16_t x = in[i / 4 * pitch + i % 4];
        nnet_qvec *const own = sums + i / 4 * 4 + v;
        own[0] = vmlal_n_s16(own[0], vget_low_s16(w), x);
        own[1] = vmlal_n_s16(own[1], vget_high_s16(w), x);
      }
    }
  }
}

NNET_INLINE void nnet_int8_tile(nnet_qvec *sums, int vectors, const int8_t *weights,
                                const int8_t *in, int pitch, int rows, int tiles) {
  nnet_qvec parts[4 * 4][NNET_PARTS];
  NNET_UNROLL
  for (int i = 0; i < 4 * rows * NNET_PARTS; i++)
    parts[i / NNET_PARTS][i % NNET_PARTS] = vdupq_n_s32(0);
  for (; tiles > 0; tiles--, weights += NNET_TILE_BYTES, in += 4) {
    NNET_UNROLL
    for (int i = 0; i < 4 * rows; i++) {
      const int8x16_t w = vld1q_s8(weights + i % 4 * 16), x = nnet_qsplat_bytes(in + i / 4 * pitch);
      if (i % 4 >= vectors) continue;
#if NNET_THIS_PATH == NNET_DOTPROD
      parts[i][0] = nnet_sdot(parts[i][0], w, x);
#else
      parts[i][0] = vpadalq_s16(parts[i][0], vmull_s8(vget_low_s8(w), vget_low_s8(x)));
      parts[i][1] = vpadalq_s16(parts[i][1], vmull_s8(vget_high_s8(w), vget_high_s8(x)));
#endif
    }
  }
  NNET_UNROLL
  for (int i = 0; i < 4 * rows; i++) {
    const nnet_qvec a = parts[i][0], b = parts[i][NNET_PARTS - 1];
    const nnet_qvec paired = vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)),
                                          vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
    sums[i] = nnet_qadd(sums[i], NNET_PARTS == 1 ? a : paired);
  }
}

NNET_INLINE void nnet_qtile(nnet_qvec *sums, int vectors, const int8_t *weights, const void *in,
                            int type, int pitch, int rows, int tiles) {
  if (type == NNET_I8)
    nnet_int8_tile(sums, vectors, weights, (const int8_t *)in, pitch, rows, tiles);
  else
    nnet_int16_tile(sums, vectors, weights, (const int16_t *)in, pitch, rows, tiles);
}

#endif
