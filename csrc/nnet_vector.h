/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Picks the vector header. nnet_vector_portable.h documents what each must define. */
#ifndef NNET_VECTOR_H
#define NNET_VECTOR_H

#if NNET_HAS(NNET_X86) && defined(NNET_ON_X86) && NNET_COVERS(NNET_THIS_PATH, NNET_AVX512)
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
#else
#include "nnet_vector_portable.h"
#if NNET_HAS(NNET_ARM_DSP) && defined(NNET_ON_ARM) && defined(__ARM_FP) &&                         \
    defined(__ARM_FEATURE_FMA) && defined(__thumb2__)
#include "nnet_vector_fpu.h"
#endif
#endif

#define NNET_PANEL_VECTORS (NNET_PANEL / NNET_LANES)

/* Up to `n` floats, for loops whose last vector may be partly filled. */
NNET_INLINE nnet_vec nnet_vload_some(const float *p, int n) {
  return NNET_LANES == 1 || n >= NNET_LANES ? nnet_vload(p) : nnet_vload_part(p, n);
}

NNET_INLINE void nnet_vstore_some(float *p, nnet_vec v, int n) {
  if (NNET_LANES == 1 || n >= NNET_LANES)
    nnet_vstore(p, v);
  else
    nnet_vstore_part(p, v, n);
}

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

#endif
