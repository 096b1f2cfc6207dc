/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * WebAssembly's 128-bit SIMD: four lanes. */
#ifndef NNET_VECTOR_WASM_H
#define NNET_VECTOR_WASM_H

#include <wasm_simd128.h>

/* The runtime may have only the 16 registers of x86-64 to give. */
#define NNET_LANES 4
#define NNET_STEP_PANELS 2
#define NNET_BLOCK_ROWS 2
#define NNET_BLOCK_PANELS 1

typedef v128_t nnet_vec;

NNET_INLINE nnet_vec nnet_vload(const float *p) { return wasm_v128_load(p); }
NNET_INLINE void nnet_vstore(float *p, nnet_vec v) { wasm_v128_store(p, v); }

NNET_INLINE nnet_vec nnet_vload_part(const float *p, int n) {
  return wasm_f32x4_make(p[0], n > 1 ? p[1] : 0.0f, n > 2 ? p[2] : 0.0f, 0.0f);
}

NNET_INLINE void nnet_vstore_part(float *p, nnet_vec v, int n) {
  p[0] = wasm_f32x4_extract_lane(v, 0);
  if (n > 1) p[1] = wasm_f32x4_extract_lane(v, 1);
  if (n > 2) p[2] = wasm_f32x4_extract_lane(v, 2);
}

NNET_INLINE nnet_vec nnet_vload_float16(const uint16_t *p) {
  const v128_t shifted = wasm_i32x4_shl(wasm_i32x4_load16x4(p), 13);
  const v128_t bits = wasm_v128_andnot(shifted, wasm_i32x4_splat(0x70000000));
  return wasm_f32x4_mul(bits, wasm_f32x4_splat(5.192296858534828e33f)); /* 2^112 */
}

NNET_INLINE nnet_vec nnet_vload_int8(const int8_t *p) {
  const v128_t words = wasm_i16x8_extend_low_i8x16(wasm_i32x4_splat(nnet_word(p)));
  return wasm_f32x4_convert_i32x4(wasm_i32x4_extend_low_i16x8(words));
}

NNET_INLINE nnet_vec nnet_vsplat(float x) { return wasm_f32x4_splat(x); }
NNET_INLINE nnet_vec nnet_vload_quads(const float *p, int index) {
  (void)index;
  return nnet_vload(p);
}

NNET_INLINE nnet_vec nnet_vadd(nnet_vec a, nnet_vec b) { return wasm_f32x4_add(a, b); }
NNET_INLINE nnet_vec nnet_vsub(nnet_vec a, nnet_vec b) { return wasm_f32x4_sub(a, b); }
NNET_INLINE nnet_vec nnet_vmul(nnet_vec a, nnet_vec b) { return wasm_f32x4_mul(a, b); }
NNET_INLINE nnet_vec nnet_vdiv(nnet_vec a, nnet_vec b) { return wasm_f32x4_div(a, b); }
NNET_INLINE nnet_vec nnet_vquotient(nnet_vec a, nnet_vec b) { return wasm_f32x4_div(a, b); }
NNET_INLINE nnet_vec nnet_vfma(nnet_vec a, nnet_vec b, nnet_vec c) {
  return wasm_f32x4_add(wasm_f32x4_mul(a, b), c);
}
NNET_INLINE nnet_vec nnet_vabs(nnet_vec a) { return wasm_f32x4_abs(a); }

/* These give their first operand where either is NaN, and are one instruction on x86. */
NNET_INLINE nnet_vec nnet_vmin(nnet_vec a, nnet_vec b) { return wasm_f32x4_pmin(b, a); }
NNET_INLINE nnet_vec nnet_vmax(nnet_vec a, nnet_vec b) { return wasm_f32x4_pmax(b, a); }

NNET_INLINE nnet_vec nnet_vless(nnet_vec a, nnet_vec b, nnet_vec yes, nnet_vec no) {
  return wasm_v128_bitselect(yes, no, wasm_f32x4_lt(a, b));
}

NNET_INLINE nnet_vec nnet_vround(nnet_vec a) { return wasm_f32x4_nearest(a); }

/* Adding 1.5 * 2^23 leaves the nearest integer in the low bits. A conversion would cost more. */
NNET_INLINE v128_t nnet_vlow_bits(nnet_vec a) {
  return wasm_f32x4_add(a, wasm_f32x4_splat(12582912.0f));
}

NNET_INLINE nnet_vec nnet_vldexp(nnet_vec a, nnet_vec n) {
  const v128_t exponent = wasm_i32x4_add(nnet_vlow_bits(n), wasm_i32x4_splat(127));
  return wasm_f32x4_mul(a, wasm_i32x4_shl(exponent, 23));
}

NNET_INLINE nnet_vec nnet_vsum_pairs(nnet_vec a, nnet_vec b) {
  return wasm_f32x4_add(wasm_i32x4_shuffle(a, b, 0, 2, 4, 6), wasm_i32x4_shuffle(a, b, 1, 3, 5, 7));
}

NNET_INLINE nnet_vec nnet_vsum_quads(nnet_vec a, nnet_vec b, nnet_vec c, nnet_vec d) {
  return nnet_vsum_pairs(nnet_vsum_pairs(a, b), nnet_vsum_pairs(c, d));
}

NNET_INLINE float nnet_vhsum(nnet_vec a) {
  return wasm_f32x4_extract_lane(nnet_vsum_quads(a, a, a, a), 0);
}

NNET_INLINE float nnet_vhmax(nnet_vec a) {
  a = nnet_vmax(a, wasm_i32x4_shuffle(a, a, 2, 3, 0, 1));
  return wasm_f32x4_extract_lane(nnet_vmax(a, wasm_i32x4_shuffle(a, a, 1, 0, 3, 2)), 0);
}

#define NNET_INPUTS_UNSIGNED(cannot_saturate) 0

typedef v128_t nnet_ivec;
typedef v128_t nnet_quad;

NNET_INLINE void nnet_vstore_int8(int8_t *p, nnet_vec v) {
  const v128_t bits = nnet_vlow_bits(v);
  const int32_t bytes = wasm_i32x4_extract_lane(
      wasm_i8x16_shuffle(bits, bits, 0, 4, 8, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0), 0);
  memcpy(p, &bytes, sizeof bytes);
}

NNET_INLINE nnet_quad nnet_load_quad(const int8_t *inputs) {
  return wasm_i32x4_splat(nnet_word(inputs));
}
NNET_INLINE nnet_ivec nnet_izero(void) { return wasm_i32x4_splat(0); }
NNET_INLINE nnet_vec nnet_ifloat(nnet_ivec a) { return wasm_f32x4_convert_i32x4(a); }

NNET_INLINE v128_t nnet_even_bytes(v128_t v) { return wasm_i16x8_shr(wasm_i16x8_shl(v, 8), 8); }

/* The dot product is of 16-bit lanes, so even and odd bytes take turns. */
NNET_INLINE nnet_ivec nnet_idot(nnet_ivec sum, const int8_t *w, nnet_quad x, int cannot_saturate) {
  const v128_t y = wasm_v128_load(w);
  const v128_t odd = wasm_i32x4_dot_i16x8(wasm_i16x8_shr(x, 8), wasm_i16x8_shr(y, 8));
  const v128_t even = wasm_i32x4_dot_i16x8(nnet_even_bytes(x), nnet_even_bytes(y));
  (void)cannot_saturate;
  return wasm_i32x4_add(sum, wasm_i32x4_add(even, odd));
}

#endif
