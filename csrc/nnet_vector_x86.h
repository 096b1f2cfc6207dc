/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * What AVX2 and AVX-512 share. */
#ifndef NNET_VECTOR_X86_H
#define NNET_VECTOR_X86_H

/* -ffast-math would estimate a quotient, and then a gate that is wide open would leak. */
#if defined(__GNUC__) && defined(__FAST_MATH__)
#define NNET_RETURN_QUOTIENT(a, b)                                                                 \
  __asm__("vdivps {%2, %1, %0|%0, %1, %2}" : "=v"(a) : "v"(a), "v"(b));                            \
  return a
#else
#define NNET_RETURN_QUOTIENT(a, b) return nnet_vdiv(a, b)
#endif

/* The first n floats, for n from 0 to 3. A load gets its value straight from a store only if that
 * store holds all of it, and neither is masked. So loads and stores take the same pieces. */
NNET_INLINE __m128 nnet_load_few(const float *p, int n) {
  if (n < 2) return n ? _mm_load_ss(p) : _mm_setzero_ps();
  const __m128 two = _mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)(const void *)p));
  return n == 2 ? two : _mm_movelh_ps(two, _mm_load_ss(p + 2));
}

/* For n from 0 to 7. */
NNET_INLINE __m256 nnet_load_pieces(const float *p, int n) {
  const __m128 low = n & 4 ? _mm_loadu_ps(p) : nnet_load_few(p, n);
  return _mm256_insertf128_ps(_mm256_castps128_ps256(low),
                              nnet_load_few(p + (n & 4), n & 4 ? n - 4 : 0), 1);
}

NNET_INLINE void nnet_store_pieces(float *p, __m256 v, int n) {
  __m128 rest = _mm256_castps256_ps128(v);
  if (n & 4) {
    _mm_storeu_ps(p, rest);
    rest = _mm256_extractf128_ps(v, 1);
  }
  if (n & 2) {
    _mm_storel_epi64((__m128i *)(void *)(p + (n & 4)), _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
  }
  if (n & 1) p[n - 1] = _mm_cvtss_f32(rest);
}

#endif
