/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Quantised models with SSE2 or AVX2, and with VNNI where the processor has it. NNET_X and NNET_SI
 * spell an intrinsic at either width. */
#ifndef NNET_QUANT_X86_H
#define NNET_QUANT_X86_H

#include <immintrin.h>

NNET_INLINE __m128i nnet_load_128(const void *p) { return _mm_loadu_si128((const __m128i *)p); }
NNET_INLINE __m128i nnet_load_64(const void *p) { return _mm_loadl_epi64((const __m128i *)p); }

#if NNET_COVERS(NNET_THIS_PATH, NNET_AVX2)
#define NNET_QLANES 8
#define NNET_X(name) _mm256_##name
#define NNET_SI(name) _mm256_##name##_si256

typedef __m256i nnet_qvec;

NNET_INLINE nnet_qvec nnet_qload8(const int8_t *p) { return _mm256_cvtepi8_epi32(nnet_load_64(p)); }
NNET_INLINE nnet_qvec nnet_qload16(const int16_t *p) {
  return _mm256_cvtepi16_epi32(nnet_load_128(p));
}
NNET_INLINE __m128i nnet_qpack(nnet_qvec v) {
  return _mm_packs_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
}
#else
#define NNET_QLANES 4
#define NNET_X(name) _mm_##name
#define NNET_SI(name) _mm_##name##_si128

typedef __m128i nnet_qvec;

NNET_INLINE nnet_qvec nnet_qload8(const int8_t *p) {
  const __m128i bytes = _mm_cvtsi32_si128(nnet_word(p)), twice = _mm_unpacklo_epi8(bytes, bytes);
  return _mm_srai_epi32(_mm_unpacklo_epi16(twice, twice), 24);
}
NNET_INLINE nnet_qvec nnet_qload16(const int16_t *p) {
  return _mm_srai_epi32(_mm_unpacklo_epi16(nnet_load_64(p), nnet_load_64(p)), 16);
}
NNET_INLINE __m128i nnet_qpack(nnet_qvec v) { return _mm_packs_epi32(v, v); }
#endif

NNET_INLINE nnet_qvec nnet_qsplat(int32_t x) { return NNET_X(set1_epi32)(x); }
NNET_INLINE nnet_qvec nnet_qload(const void *p) { return NNET_SI(loadu)((const nnet_qvec *)p); }
NNET_INLINE void nnet_qstore(void *p, nnet_qvec v) { NNET_SI(storeu)((nnet_qvec *)p, v); }

NNET_INLINE void nnet_qstore8(int8_t *p, nnet_qvec v, int32_t low, int32_t high) {
  __m128i halves = nnet_qpack(v);
  if (low != -128) halves = _mm_max_epi16(halves, _mm_set1_epi16((short)low));
  if (high != 127) halves = _mm_min_epi16(halves, _mm_set1_epi16((short)high));
  halves = _mm_packs_epi16(halves, halves);
  memcpy(p, &halves, NNET_QLANES);
}

NNET_INLINE void nnet_qstore16(int16_t *p, nnet_qvec v, int32_t low, int32_t high) {
  __m128i halves = nnet_qpack(v);
  if (low != INT16_MIN) halves = _mm_max_epi16(halves, _mm_set1_epi16((short)low));
  if (high != INT16_MAX) halves = _mm_min_epi16(halves, _mm_set1_epi16((short)high));
  memcpy(p, &halves, 2 * NNET_QLANES);
}

NNET_INLINE nnet_qvec nnet_qadd(nnet_qvec a, nnet_qvec b) { return NNET_X(add_epi32)(a, b); }
NNET_INLINE nnet_qvec nnet_qsub(nnet_qvec a, nnet_qvec b) { return NNET_X(sub_epi32)(a, b); }
NNET_INLINE nnet_qvec nnet_qmax(nnet_qvec a, nnet_qvec b) { return NNET_X(max_epi16)(a, b); }
NNET_INLINE nnet_qvec nnet_qshift_left(nnet_qvec a, int bits) {
  return NNET_X(slli_epi32)(a, bits);
}
NNET_INLINE nnet_qvec nnet_qshift_right(nnet_qvec a, int bits) {
  return NNET_X(srai_epi32)(a, bits);
}
NNET_INLINE nnet_qvec nnet_qmul(nnet_qvec a, nnet_qvec b) {
  return NNET_X(madd_epi16)(a, NNET_SI (and)(b, nnet_qsplat(0xffff)));
}

#if NNET_COVERS(NNET_THIS_PATH, NNET_AVX2)
#define NNET_OWN_INTERPOLATE

/* One word holds both points, and another both of their shares. */
NNET_INLINE nnet_qvec nnet_qinterpolate(const int16_t *table, nnet_qvec x) {
  x = _mm256_min_epi32(_mm256_max_epi32(x, nnet_qsplat(INT16_MIN)), nnet_qsplat(INT16_MAX));
  const __m256i points =
      _mm256_i32gather_epi32((const int *)(const void *)(table + 256), nnet_qshift_right(x, 7), 2);
  const __m256i rest = _mm256_and_si256(x, nnet_qsplat(127));
  const __m256i shares = nnet_qadd(nnet_qsub(nnet_qsplat(128), rest), nnet_qshift_left(rest, 16));
  return nnet_qshift_right(nnet_qadd(_mm256_madd_epi16(points, shares), nnet_qsplat(64)), 7);
}
#endif

/* Bits `first` to `first` + 31 of a * b + nudge, where a and b are unsigned. */
NNET_INLINE nnet_qvec nnet_qproduct(nnet_qvec a, nnet_qvec b, int32_t nudge, int first) {
  const nnet_qvec lower = NNET_X(set1_epi64x)(0xffffffff), addend = NNET_X(set1_epi64x)(nudge);
  const nnet_qvec even = NNET_X(add_epi64)(NNET_X(mul_epu32)(a, b), addend);
  const nnet_qvec odd = NNET_X(add_epi64)(
      NNET_X(mul_epu32)(NNET_X(srli_epi64)(a, 32), NNET_X(srli_epi64)(b, 32)), addend);
  return NNET_SI(or)(NNET_SI (and)(lower, NNET_X(srli_epi64)(even, first)),
                     NNET_SI(andnot)(lower, NNET_X(slli_epi64)(odd, 32 - first)));
}

/* 2^n for n from 0 to 31, by way of a float's exponent. SSE2 cannot shift each lane by itself. */
NNET_INLINE nnet_qvec nnet_qpower(nnet_qvec n) {
#if NNET_COVERS(NNET_THIS_PATH, NNET_AVX2)
  return _mm256_sllv_epi32(nnet_qsplat(1), n);
#else
  const __m128i negative = _mm_slli_epi32(_mm_add_epi32(n, nnet_qsplat(256 + 127)), 23);
  return _mm_sub_epi32(_mm_setzero_si128(), _mm_cvttps_epi32(_mm_castsi128_ps(negative)));
#endif
}

NNET_INLINE nnet_qvec nnet_qrescale(nnet_qvec x, nnet_qvec multiplier, nnet_qvec shift,
                                    int32_t zero_point, int is_small, int keeps_negatives) {
#if NNET_COVERS(NNET_THIS_PATH, NNET_AVX2)
  if (is_small) {
    const __m256i nudge = _mm256_set1_epi64x((int64_t)1 << 30);
    const __m256i even = _mm256_add_epi64(_mm256_mul_epi32(x, multiplier), nudge);
    const __m256i odd = _mm256_add_epi64(
        _mm256_mul_epi32(_mm256_srli_epi64(x, 32), _mm256_srli_epi64(multiplier, 32)), nudge);
    x = _mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xaa);
    if (keeps_negatives) x = nnet_qadd(x, _mm256_srai_epi32(x, 31));
    x = _mm256_srav_epi32(x, nnet_qsub(nnet_qsplat(-1), shift));
    return _mm256_srai_epi32(nnet_qadd(x, nnet_qsplat(2 * zero_point + 1)), 1);
  }
#endif
  if (!is_small) {
    const nnet_qvec left = nnet_qmax(shift, nnet_qsplat(0));
    x = nnet_qproduct(x, nnet_qpower(left), 0, 0);
    shift = nnet_qsub(shift, left);
  }
  /* The products are unsigned. So the first is corrected for the sign, and the second is of the
   * size. */
  const nnet_qvec sign = NNET_X(srai_epi32)(x, 31);
  x = nnet_qsub(nnet_qproduct(x, multiplier, (int32_t)1 << 30, 31),
                NNET_SI (and)(sign, nnet_qadd(multiplier, multiplier)));
  x = nnet_qsub(NNET_SI(xor)(x, sign), sign);
  x = nnet_qproduct(x, nnet_qpower(nnet_qadd(shift, nnet_qsplat(31))), (int32_t)1 << 30, 31);
  (void)keeps_negatives;
  return nnet_qadd(nnet_qsub(NNET_SI(xor)(x, sign), sign), nnet_qsplat(zero_point));
}

#if NNET_THIS_PATH == NNET_AVX512_VNNI
#define NNET_DOT_BYTES _mm256_dpbusd_epi32
#elif NNET_THIS_PATH == NNET_AVX_VNNI
#define NNET_DOT_BYTES _mm256_dpbusd_avx_epi32
#endif

#define NNET_INT16_TILE_ROWS (NNET_QLANES / 2)
#define NNET_OWN_PREPARE

#ifdef NNET_DOT_BYTES
/* VNNI wants one side unsigned. */
#define NNET_WEIGHT_OFFSET 128
#define NNET_TILE_ROWS 6
#else
#define NNET_TILE_ROWS NNET_INT16_TILE_ROWS
#endif

/* The even bytes of a vector as 16-bit numbers, and the odd ones. */
#define NNET_EVEN(width, v) width(srai_epi16)(width(slli_epi16)(v, 8), 8)
#define NNET_ODD(width, v) width(srai_epi16)(v, 8)
#define NNET_128(name) _mm_##name

/* For each row, its even inputs, and then its odd ones. */
NNET_INLINE const void *nnet_qprepare(void *work, const void *inputs, int type, int pitch, int rows,
                                      int tiles) {
  const int8_t *in = (const int8_t *)inputs;
  int8_t *out = (int8_t *)work;
#ifdef NNET_DOT_BYTES
  if (type == NNET_I8) return in;
#endif
  for (int row = 0; row < rows; row++, in += pitch * nnet_size_of(type), out += 8 * tiles) {
    for (int i = 0; type == NNET_I16 && i < 4 * tiles; i += 4) {
      const __m128i sorted = _mm_shufflelo_epi16(nnet_load_64(in + 2 * i), 0xd8);
      memcpy(out + i, &sorted, 4), memcpy(out + 4 * tiles + i, (const char *)&sorted + 4, 4);
    }
    for (int i = 0, n = 16; type == NNET_I8 && i < 4 * tiles; i += n) {
      n = 4 * tiles - i >= 16 ? 16 : 4;
      const __m128i x = n == 16 ? nnet_load_128(in + i) : _mm_cvtsi32_si128(nnet_word(in + i));
      const __m128i even = NNET_EVEN(NNET_128, x), odd = NNET_ODD(NNET_128, x);
      if (n == 16)
        memcpy(out + i, &even, 16), memcpy(out + 4 * tiles + i, &odd, 16);
      else
        memcpy(out + i, &even, 4), memcpy(out + 4 * tiles + i, &odd, 4);
    }
  }
  return work;
}

NNET_INLINE void nnet_qtile(nnet_qvec *sums, int vectors, const int8_t *weights,
                            const void *prepared, int type, int pitch, int rows, int tiles) {
  const int8_t *in = (const int8_t *)prepared;
  (void)type, (void)pitch;
  for (int tile = 0; tile < tiles; tile++, weights += NNET_TILE_BYTES, in += 4) {
#ifdef NNET_DOT_BYTES
    if (type == NNET_I8) {
      NNET_UNROLL
      for (int i = 0; i < 2 * rows; i++) {
        const __m256i w =
            _mm256_xor_si256(nnet_qload(weights + i % 2 * 32), _mm256_set1_epi8(-128));
        if (i % 2 < vectors)
          sums[i] = NNET_DOT_BYTES(sums[i], w, nnet_qsplat(nnet_word(in + i / 2 * pitch)));
      }
      continue;
    }
#endif
    NNET_UNROLL
    for (int half = 0; half < 2; half++) {
      nnet_qvec w[NNET_TILE_VECTORS];
      NNET_UNROLL
      for (int v = 0; v < NNET_TILE_VECTORS; v++) {
        const nnet_qvec bytes = nnet_qload(weights + v * 4 * NNET_QLANES);
        w[v] = half ? NNET_ODD(NNET_X, bytes) : NNET_EVEN(NNET_X, bytes);
      }
      NNET_UNROLL
      for (int i = 0; i < rows * NNET_TILE_VECTORS; i++) {
        const int row = i / NNET_TILE_VECTORS, v = i % NNET_TILE_VECTORS;
        const nnet_qvec x = nnet_qsplat(nnet_word(in + (2 * row + half) * 4 * tiles));
        if (v < vectors) sums[i] = nnet_qadd(sums[i], NNET_X(madd_epi16)(w[v], x));
        NNET_KEEP(sums[i]);
      }
    }
  }
}

#endif
