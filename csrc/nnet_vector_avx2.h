/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * AVX2 with FMA: eight lanes. F16C and AVX-VNNI are used where the path has them. */
#ifndef NNET_VECTOR_AVX2_H
#define NNET_VECTOR_AVX2_H

#include <immintrin.h>

#include "nnet_vector_x86.h"

#define NNET_LANES 8
#define NNET_STEP_PANELS 4
#define NNET_BLOCK_ROWS 6
#define NNET_BLOCK_PANELS 1

typedef __m256 nnet_vec;

NNET_INLINE nnet_vec nnet_vload(const float *p) { return _mm256_loadu_ps(p); }
NNET_INLINE void nnet_vstore(float *p, nnet_vec v) { _mm256_storeu_ps(p, v); }

NNET_INLINE nnet_vec nnet_vload_part(const float *p, int n) {
  if (NNET_IS_CONSTANT(n)) return nnet_load_pieces(p, n);
  const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  return _mm256_maskload_ps(p, _mm256_cmpgt_epi32(_mm256_set1_epi32(n), lanes));
}

/* Masked stores are slow on AMD processors. */
NNET_INLINE void nnet_vstore_part(float *p, nnet_vec v, int n) { nnet_store_pieces(p, v, n); }

NNET_INLINE nnet_vec nnet_vload_float16(const uint16_t *p) {
  const __m128i halves = _mm_loadu_si128((const __m128i *)(const void *)p);
#if defined(__F16C__) || defined(_MSC_VER) || NNET_THIS_PATH != NNET_FLAGS_PATH
  return _mm256_cvtph_ps(halves);
#else
  const __m256i shifted = _mm256_slli_epi32(_mm256_cvtepi16_epi32(halves), 13);
  const __m256i bits = _mm256_andnot_si256(_mm256_set1_epi32(0x70000000), shifted);
  return _mm256_mul_ps(_mm256_castsi256_ps(bits), _mm256_set1_ps(5.192296858534828e33f));
#endif
}

NNET_INLINE nnet_vec nnet_vload_int8(const int8_t *p) {
  const __m128i bytes = _mm_loadl_epi64((const __m128i *)(const void *)p);
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes));
}

NNET_INLINE nnet_vec nnet_vsplat(float x) { return _mm256_set1_ps(x); }
NNET_INLINE nnet_vec nnet_vload_quads(const float *p, int index) {
  (void)index;
  return _mm256_broadcast_ps((const __m128 *)(const void *)p);
}

NNET_INLINE nnet_vec nnet_vadd(nnet_vec a, nnet_vec b) { return _mm256_add_ps(a, b); }
NNET_INLINE nnet_vec nnet_vsub(nnet_vec a, nnet_vec b) { return _mm256_sub_ps(a, b); }
NNET_INLINE nnet_vec nnet_vmul(nnet_vec a, nnet_vec b) { return _mm256_mul_ps(a, b); }
NNET_INLINE nnet_vec nnet_vdiv(nnet_vec a, nnet_vec b) { return _mm256_div_ps(a, b); }
NNET_INLINE nnet_vec nnet_vquotient(nnet_vec a, nnet_vec b) { NNET_RETURN_QUOTIENT(a, b); }
NNET_INLINE nnet_vec nnet_vfma(nnet_vec a, nnet_vec b, nnet_vec c) {
  return _mm256_fmadd_ps(a, b, c);
}
NNET_INLINE nnet_vec nnet_vabs(nnet_vec a) {
  return _mm256_and_ps(a, _mm256_castsi256_ps(_mm256_set1_epi32(0x7fffffff)));
}
NNET_INLINE nnet_vec nnet_vmin(nnet_vec a, nnet_vec b) { return _mm256_min_ps(a, b); }
NNET_INLINE nnet_vec nnet_vmax(nnet_vec a, nnet_vec b) { return _mm256_max_ps(a, b); }

NNET_INLINE nnet_vec nnet_vless(nnet_vec a, nnet_vec b, nnet_vec yes, nnet_vec no) {
  return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

NNET_INLINE nnet_vec nnet_vround(nnet_vec a) {
  return _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

NNET_INLINE nnet_vec nnet_vldexp(nnet_vec a, nnet_vec n) {
  const __m256i exponent = _mm256_add_epi32(_mm256_cvtps_epi32(n), _mm256_set1_epi32(127));
  return _mm256_mul_ps(a, _mm256_castsi256_ps(_mm256_slli_epi32(exponent, 23)));
}

/* 1 + exp(-x) for |x| <= 80, within 1e-6 times |x| + 1, relatively: a power of 2^(1/8) from a
 * table, times a minimax polynomial for the rest. */
#define NNET_OWN_LOGISTIC
NNET_INLINE nnet_vec nnet_vone_plus_exp_minus(nnet_vec x) {
  const __m256 rate = _mm256_set1_ps(-8 * 1.44269504f), one = _mm256_set1_ps(1.0f);
  /* Adding 1.5 * 2^23 rounds to an integer, and leaves that in the low bits. */
  const __m256 large = _mm256_set1_ps(12582912.0f);
  __m256 eighths = _mm256_fmadd_ps(x, rate, large);
  NNET_KEEP(eighths);
  const __m256i n = _mm256_castps_si256(eighths);
  __m256 rounded = _mm256_sub_ps(eighths, large);
  NNET_KEEP(rounded);
  const __m256 r = _mm256_fmsub_ps(x, rate, rounded);
  const __m256 table = _mm256_setr_ps(1.0f, 1.09050775f, 1.18920708f, 1.29683959f, 1.41421354f,
                                      1.54221082f, 1.68179286f, 1.8340081f);
  /* One shift of n gives the exponent. What it adds to the mantissa is taken off the table. */
  const __m256i excess = _mm256_slli_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), 20);
  const __m256i less = _mm256_sub_epi32(_mm256_castps_si256(table), excess);
  const __m256i power =
      _mm256_add_epi32(_mm256_permutevar8x32_epi32(less, n), _mm256_slli_epi32(n, 20));
  __m256 sum = _mm256_fmadd_ps(r, _mm256_set1_ps(1.08391058e-4f), _mm256_set1_ps(3.75402547e-3f));
  sum = _mm256_fmadd_ps(_mm256_fmadd_ps(sum, r, _mm256_set1_ps(0.0866434018f)), r, one);
  return _mm256_fmadd_ps(sum, _mm256_castsi256_ps(power), one);
}

NNET_INLINE float nnet_vhsum(nnet_vec a) {
  const __m128 quad = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
  const __m128 pair = _mm_add_ps(quad, _mm_movehl_ps(quad, quad));
  return _mm_cvtss_f32(_mm_add_ss(pair, _mm_movehdup_ps(pair)));
}

NNET_INLINE float nnet_vhmax(nnet_vec a) {
  const __m128 quad = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
  const __m128 pair = _mm_max_ps(quad, _mm_movehl_ps(quad, quad));
  return _mm_cvtss_f32(_mm_max_ss(pair, _mm_movehdup_ps(pair)));
}

NNET_INLINE nnet_vec nnet_vsum_quads(nnet_vec a, nnet_vec b, nnet_vec c, nnet_vec d) {
  const __m256 sums = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
  return _mm256_permutevar8x32_ps(sums, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

#if NNET_THIS_PATH == NNET_AVX_VNNI
#define NNET_INPUTS_UNSIGNED(cannot_saturate) 1
#else
#define NNET_INPUTS_UNSIGNED(cannot_saturate) (cannot_saturate)
#endif

typedef __m256i nnet_ivec;
typedef __m256i nnet_quad;

NNET_INLINE void nnet_vstore_int8(int8_t *p, nnet_vec v) {
  const __m256i low = _mm256_and_si256(_mm256_cvtps_epi32(v), _mm256_set1_epi32(0xff));
  const __m128i words =
      _mm_packs_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
  _mm_storel_epi64((__m128i *)(void *)p, _mm_packus_epi16(words, words));
}

/* Four vectors share the instructions that narrow them. Their values are all signed, or all not. */
#define NNET_NARROWS_FOUR
NNET_INLINE void nnet_vstore_four_int8(int8_t *p, const nnet_vec *v, int is_unsigned) {
  const __m256i a = _mm256_packs_epi32(_mm256_cvtps_epi32(v[0]), _mm256_cvtps_epi32(v[1]));
  const __m256i b = _mm256_packs_epi32(_mm256_cvtps_epi32(v[2]), _mm256_cvtps_epi32(v[3]));
  const __m256i bytes = is_unsigned ? _mm256_packus_epi16(a, b) : _mm256_packs_epi16(a, b);
  _mm256_storeu_si256((__m256i *)(void *)p, _mm256_permutevar8x32_epi32(
                                                bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

#if NNET_THIS_PATH != NNET_AVX_VNNI
/* Where pairs of products could saturate, many rows multiply faster in 16 bits. */
#define NNET_WIDE_ROWS 4

NNET_INLINE void nnet_vstore_int16(int8_t *p, nnet_vec first, nnet_vec second) {
  const __m256i words = _mm256_packs_epi32(_mm256_cvtps_epi32(first), _mm256_cvtps_epi32(second));
  _mm256_storeu_si256((__m256i *)(void *)p, _mm256_permute4x64_epi64(words, 0xd8));
}

NNET_INLINE nnet_ivec nnet_iload(const int8_t *p) {
  return _mm256_loadu_si256((const __m256i *)(const void *)p);
}

/* Stores the first two of each lane's four weights in 16 bits, and the other two `apart` later. */
NNET_INLINE void nnet_iwiden(int8_t *out, int apart, const int8_t *w) {
  const __m256i order = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15));
  const __m256i bytes = _mm256_shuffle_epi8(nnet_iload(w), order);
  _mm256_storeu_si256((__m256i *)(void *)out, _mm256_srai_epi16(_mm256_slli_epi16(bytes, 8), 8));
  _mm256_storeu_si256((__m256i *)(void *)(out + apart), _mm256_srai_epi16(bytes, 8));
}

NNET_INLINE nnet_ivec nnet_idot_pairs(nnet_ivec sum, nnet_ivec w, nnet_quad x) {
  sum = _mm256_add_epi32(sum, _mm256_madd_epi16(w, x));
  NNET_KEEP(sum);
  return sum;
}
#endif

/* On AMD's processors, only the broadcast of a float takes no more than its load. */
NNET_INLINE nnet_quad nnet_load_quad(const int8_t *inputs) {
  return _mm256_castps_si256(_mm256_set1_ps(nnet_from_bits((uint32_t)nnet_word(inputs))));
}
NNET_INLINE nnet_ivec nnet_izero(void) { return _mm256_setzero_si256(); }
NNET_INLINE nnet_vec nnet_ifloat(nnet_ivec a) { return _mm256_cvtepi32_ps(a); }

NNET_INLINE nnet_ivec nnet_idot(nnet_ivec sum, const int8_t *w, nnet_quad x, int cannot_saturate) {
  const __m256i y = _mm256_loadu_si256((const __m256i *)(const void *)w);
#if NNET_THIS_PATH == NNET_AVX_VNNI
  (void)cannot_saturate;
  return _mm256_dpbusd_avx_epi32(sum, x, y);
#else
  /* Pairs of products saturate at 16 bits. With signs moved to the weights, none gets there. */
  const __m256i pairs = cannot_saturate
                            ? _mm256_maddubs_epi16(x, y)
                            : _mm256_maddubs_epi16(_mm256_abs_epi8(x), _mm256_sign_epi8(y, x));
  const __m256i quads = _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
#if defined(__GNUC__) && !defined(__clang__)
  /* Around the intrinsic, GCC 12 copies each sum. */
  __asm__("vpaddd {%1, %0, %0|%0, %0, %1}" : "+x"(sum) : "x"(quads));
  return sum;
#else
  return _mm256_add_epi32(sum, quads);
#endif
#endif
}

#endif
