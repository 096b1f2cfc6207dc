/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * AVX-512 (F, BW and DQ): sixteen lanes. VNNI is used where the path has it. */
#ifndef NNET_VECTOR_AVX512_H
#define NNET_VECTOR_AVX512_H

/* GCC 12 warns about its own header when it compiles C++. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

#include "nnet_vector_x86.h"

#define NNET_LANES 16
#define NNET_STEP_PANELS 4
#define NNET_BLOCK_ROWS 4
#define NNET_BLOCK_PANELS 4

typedef __m512 nnet_vec;

NNET_INLINE nnet_vec nnet_vload(const float *p) { return _mm512_loadu_ps(p); }
NNET_INLINE void nnet_vstore(float *p, nnet_vec v) { _mm512_storeu_ps(p, v); }

NNET_INLINE nnet_vec nnet_vload_part(const float *p, int n) {
  if (!NNET_IS_CONSTANT(n)) return _mm512_maskz_loadu_ps((__mmask16)((1u << n) - 1), p);
  const __m256 low = n & 8 ? _mm256_loadu_ps(p) : nnet_load_pieces(p, n);
  const __m256 high = nnet_load_pieces(p + (n & 8), n & 8 ? n - 8 : 0);
  return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
}

NNET_INLINE void nnet_vstore_part(float *p, nnet_vec v, int n) {
  if (!NNET_IS_CONSTANT(n)) {
    _mm512_mask_storeu_ps(p, (__mmask16)((1u << n) - 1), v);
    return;
  }
  if (n & 8) _mm256_storeu_ps(p, _mm512_castps512_ps256(v));
  nnet_store_pieces(p + (n & 8), n & 8 ? _mm512_extractf32x8_ps(v, 1) : _mm512_castps512_ps256(v),
                    n & 7);
}

NNET_INLINE nnet_vec nnet_vload_float16(const uint16_t *p) {
  return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)(const void *)p));
}

NNET_INLINE nnet_vec nnet_vload_int8(const int8_t *p) {
  const __m128i bytes = _mm_loadu_si128((const __m128i *)(const void *)p);
  return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(bytes));
}

NNET_INLINE nnet_vec nnet_vsplat(float x) { return _mm512_set1_ps(x); }
NNET_INLINE nnet_vec nnet_vload_quads(const float *p, int index) {
  (void)index;
  return _mm512_broadcast_f32x4(_mm_loadu_ps(p));
}

/* p[lane] in every lane, for lane < 4. Four of these share one load, and loads are what a GEMV
 * of one row runs out of. */
#define NNET_SPLATS_LANES
NNET_INLINE nnet_vec nnet_vsplat_lane(const float *p, int lane) {
  const __m512 quads = nnet_vload_quads(p, 0);
  switch (lane) {
  case 0: return _mm512_shuffle_ps(quads, quads, 0x00);
  case 1: return _mm512_shuffle_ps(quads, quads, 0x55);
  case 2: return _mm512_shuffle_ps(quads, quads, 0xaa);
  default: return _mm512_shuffle_ps(quads, quads, 0xff);
  }
}

NNET_INLINE nnet_vec nnet_vadd(nnet_vec a, nnet_vec b) { return _mm512_add_ps(a, b); }
NNET_INLINE nnet_vec nnet_vsub(nnet_vec a, nnet_vec b) { return _mm512_sub_ps(a, b); }
NNET_INLINE nnet_vec nnet_vmul(nnet_vec a, nnet_vec b) { return _mm512_mul_ps(a, b); }
NNET_INLINE nnet_vec nnet_vdiv(nnet_vec a, nnet_vec b) { return _mm512_div_ps(a, b); }
NNET_INLINE nnet_vec nnet_vquotient(nnet_vec a, nnet_vec b) { NNET_RETURN_QUOTIENT(a, b); }
NNET_INLINE nnet_vec nnet_vfma(nnet_vec a, nnet_vec b, nnet_vec c) {
  return _mm512_fmadd_ps(a, b, c);
}
NNET_INLINE nnet_vec nnet_vabs(nnet_vec a) { return _mm512_abs_ps(a); }
NNET_INLINE nnet_vec nnet_vmin(nnet_vec a, nnet_vec b) { return _mm512_min_ps(a, b); }
NNET_INLINE nnet_vec nnet_vmax(nnet_vec a, nnet_vec b) { return _mm512_max_ps(a, b); }

NNET_INLINE nnet_vec nnet_vless(nnet_vec a, nnet_vec b, nnet_vec yes, nnet_vec no) {
  return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}

NNET_INLINE nnet_vec nnet_vround(nnet_vec a) { return _mm512_cvtepi32_ps(_mm512_cvtps_epi32(a)); }
NNET_INLINE nnet_vec nnet_vldexp(nnet_vec a, nnet_vec n) { return _mm512_scalef_ps(a, n); }

/* As nnet_vector_avx2.h has it, but with powers of 2^(1/16). */
#define NNET_OWN_LOGISTIC
NNET_INLINE nnet_vec nnet_vone_plus_exp_minus(nnet_vec x) {
  const __m512 rate = _mm512_set1_ps(-16 * 1.44269504f), one = _mm512_set1_ps(1.0f);
  const __m512 large = _mm512_set1_ps(12582912.0f);
  __m512 sixteenths = _mm512_fmadd_ps(x, rate, large);
  NNET_KEEP(sixteenths);
  const __m512i n = _mm512_castps_si512(sixteenths);
  __m512 rounded = _mm512_sub_ps(sixteenths, large);
  NNET_KEEP(rounded);
  const __m512 r = _mm512_fmsub_ps(x, rate, rounded);
  const __m512 table =
      _mm512_setr_ps(1.0f, 1.04427373f, 1.09050775f, 1.13878858f, 1.18920708f, 1.24185777f,
                     1.29683959f, 1.35425556f, 1.41421354f, 1.47682619f, 1.54221082f, 1.61049032f,
                     1.68179286f, 1.75625217f, 1.8340081f, 1.91520655f);
  const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  const __m512i less = _mm512_sub_epi32(_mm512_castps_si512(table), _mm512_slli_epi32(lanes, 19));
  const __m512i power =
      _mm512_add_epi32(_mm512_permutexvar_epi32(n, less), _mm512_slli_epi32(n, 19));
  const __m512 slope =
      _mm512_fmadd_ps(r, _mm512_set1_ps(9.38385331e-4f), _mm512_set1_ps(0.043324233f));
  return _mm512_fmadd_ps(_mm512_fmadd_ps(slope, r, one), _mm512_castsi512_ps(power), one);
}

NNET_INLINE float nnet_vhsum(nnet_vec a) { return _mm512_reduce_add_ps(a); }
NNET_INLINE float nnet_vhmax(nnet_vec a) { return _mm512_reduce_max_ps(a); }

NNET_INLINE nnet_vec nnet_vsum_pairs(nnet_vec a, nnet_vec b) {
  return _mm512_add_ps(_mm512_shuffle_ps(a, b, 0x88), _mm512_shuffle_ps(a, b, 0xdd));
}

NNET_INLINE nnet_vec nnet_vsum_quads(nnet_vec a, nnet_vec b, nnet_vec c, nnet_vec d) {
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  const __m512 sums = nnet_vsum_pairs(nnet_vsum_pairs(a, b), nnet_vsum_pairs(c, d));
  return _mm512_permutexvar_ps(order, sums);
}

#if NNET_THIS_PATH == NNET_AVX512_VNNI
#define NNET_INPUTS_UNSIGNED(cannot_saturate) 1
#else
#define NNET_INPUTS_UNSIGNED(cannot_saturate) (cannot_saturate)
#endif

typedef __m512i nnet_ivec;
typedef __m512i nnet_quad;

NNET_INLINE void nnet_vstore_int8(int8_t *p, nnet_vec v) {
  _mm_storeu_si128((__m128i *)(void *)p, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(v)));
}

NNET_INLINE nnet_quad nnet_load_quad(const int8_t *inputs) {
  return _mm512_set1_epi32(nnet_word(inputs));
}
NNET_INLINE nnet_ivec nnet_izero(void) { return _mm512_setzero_si512(); }
NNET_INLINE nnet_vec nnet_ifloat(nnet_ivec a) { return _mm512_cvtepi32_ps(a); }

NNET_INLINE nnet_ivec nnet_idot(nnet_ivec sum, const int8_t *w, nnet_quad x, int cannot_saturate) {
  __m512i y = _mm512_loadu_si512(w);
#if NNET_THIS_PATH == NNET_AVX512_VNNI && defined(__GNUC__) && !defined(__clang__)
  /* Around the intrinsic, GCC 12 copies each sum twice, and loads the weights anew for each row. */
  (void)cannot_saturate;
  __asm__("vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(x), "v"(y));
  return sum;
#elif NNET_THIS_PATH == NNET_AVX512_VNNI
  (void)cannot_saturate;
  return _mm512_dpbusd_epi32(sum, x, y);
#else
  /* Pairs of products saturate at 16 bits. With signs moved to the weights, none gets there. */
  if (!cannot_saturate) {
    y = _mm512_mask_sub_epi8(y, _mm512_movepi8_mask(x), _mm512_setzero_si512(), y);
    x = _mm512_abs_epi8(x);
  }
  return _mm512_add_epi32(sum, _mm512_madd_epi16(_mm512_maddubs_epi16(x, y), _mm512_set1_epi16(1)));
#endif
}

/* One vector holds two 8x4 blocks, each with its own quad. */
NNET_INLINE nnet_quad nnet_load_two_quads(const int8_t *low, const int8_t *high) {
  return _mm512_mask_set1_epi32(nnet_load_quad(low), 0xff00, nnet_word(high));
}

NNET_INLINE void nnet_vstore_halves(float *low, float *high, nnet_vec v) {
  _mm256_storeu_ps(low, _mm512_castps512_ps256(v));
  _mm256_storeu_ps(high, _mm512_extractf32x8_ps(v, 1));
}

#endif
