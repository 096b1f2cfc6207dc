/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Picks the vector header. nnet_vector_portable.h documents what each must define. */
#ifndef NNET_VECTOR_H
#define NNET_VECTOR_H

/* Zen 4, which GCC 12 takes for Zen 3, widens float16 much faster in 256 bits than in 512. */
#if defined(__znver3__) || defined(__znver4__)
#define NNET_SUITS_AVX512 (!NNET_HAS(NNET_FLOAT16) || NNET_HAS(NNET_INT8))
#else
#define NNET_SUITS_AVX512 1
#endif

#if NNET_HAS(NNET_X86) && defined(NNET_ON_X86) && NNET_COVERS(NNET_THIS_PATH, NNET_AVX512) &&      \
    NNET_SUITS_AVX512
#include "nnet_vector_avx512.h"
#elif NNET_HAS(NNET_X86) && defined(NNET_ON_X86) && NNET_COVERS(NNET_THIS_PATH, NNET_AVX2)
#include "nnet_vector_avx2.h"
#elif NNET_HAS(NNET_X86) && defined(NNET_ON_X86)
#include "nnet_vector_sse2.h"
#elif NNET_HAS(NNET_NEON) && defined(NNET_ON_ARM) && defined(__ARM_NEON)
#include "nnet_vector_neon.h"
#elif NNET_HAS(NNET_HELIUM) && defined(NNET_ON_ARM) && defined(__ARM_FEATURE_MVE) &&               \
    (__ARM_FEATURE_MVE & 2)
#include "nnet_vector_helium.h"
#elif NNET_HAS(NNET_WASM) && defined(NNET_ON_WASM)
#include "nnet_vector_wasm.h"
#else
#include "nnet_vector_portable.h"
#if NNET_HAS(NNET_ARM_DSP) && defined(NNET_ON_ARM) && defined(__ARM_FP) &&                         \
    defined(__ARM_FEATURE_FMA) && defined(__thumb2__)
#include "nnet_vector_fpu.h"
#endif
#endif

#define NNET_PANEL_VECTORS (NNET_PANEL / NNET_LANES)
/* Whether this is an application processor, on which unrolled code is worth its size. */
#define NNET_HAS_MANY_REGISTERS (NNET_BLOCK_ROWS > 1)
/* The sums that a matmul of many rows can keep in registers. */
#define NNET_BLOCK_SUMS (NNET_BLOCK_ROWS * NNET_BLOCK_PANELS * NNET_PANEL_VECTORS)

/* How many of n floats there are from the vector at i on. At -O2, GCC does not work out by itself
 * that every vector of a constant n is whole. */
#define NNET_LEFT(n) (NNET_IS_CONSTANT(n) && (n) % NNET_LANES == 0 ? NNET_LANES : (n) - i)

/* Up to `n` floats, for loops whose last vector may be partly filled. */
NNET_INLINE nnet_vec nnet_vload_some(const float *p, int n) {
  return NNET_LANES == 1 || n >= NNET_LANES ? nnet_vload(p) : nnet_vload_part(p, n);
}

/* The same where the other lanes may hold anything. A single float then needs no zeros beside it.
 */
NNET_INLINE nnet_vec nnet_vload_first(const float *p, int n) {
  return NNET_IS_CONSTANT(n) && n == 1 ? nnet_vsplat(*p) : nnet_vload_some(p, n);
}

NNET_INLINE void nnet_vstore_some(float *p, nnet_vec v, int n) {
  if (NNET_LANES == 1 || n >= NNET_LANES)
    nnet_vstore(p, v);
  else
    nnet_vstore_part(p, v, n);
}

/* Runs `statement` for the vector at each i below n. A short loop is unrolled, so that a fused
 * layer's values can stay in registers. */
#define NNET_FOR_VECTORS(n, statement)                                                             \
  if (NNET_LANES >= 8 && NNET_IS_CONSTANT(n) && (n) <= 16 * NNET_LANES) {                          \
    NNET_UNROLL                                                                                    \
    for (int i = 0; i < (n); i += NNET_LANES) statement                                            \
  } else                                                                                           \
    for (int i = 0; i < (n); i += NNET_LANES) statement

/* NaN stays NaN. */
NNET_INLINE nnet_vec nnet_vclip(nnet_vec x, float low, float high) {
  return nnet_vmin(nnet_vsplat(high), nnet_vmax(nnet_vsplat(low), x));
}

#define NNET_TIMES(v, factor) nnet_vmul(v, nnet_vsplat(factor))

/* x * a + b */
NNET_INLINE nnet_vec nnet_vaffine(nnet_vec x, float a, float b) {
  return nnet_vfma(x, nnet_vsplat(a), nnet_vsplat(b));
}

/* One vector of stored weights, from the value at `index` on, before their scale. */
NNET_INLINE nnet_vec nnet_vload_weights(int type, const void *values, ptrdiff_t index) {
  if (NNET_IS(type, NNET_FLOAT16)) return nnet_vload_float16((const uint16_t *)values + index);
  if (NNET_IS(type, NNET_INT8)) return nnet_vload_int8((const int8_t *)values + index);
  return nnet_vload((const float *)values + index);
}

/* The dot product of n inputs with the stored weights from `index` on, which are padded. */
NNET_INLINE float nnet_dot_weights(int type, const void *values, ptrdiff_t index, const float *in,
                                   int n) {
  nnet_vec lanes = nnet_vsplat(0.0f);
  for (int k = 0; k < n; k += NNET_LANES)
    lanes = nnet_vfma(nnet_vload_weights(type, values, index + k), nnet_vload_some(in + k, n - k),
                      lanes);
  return nnet_vhsum(lanes);
}

#endif
