/* The nnetgen runtime: what every kernel builds on. SPDX-License-Identifier: BSD-3-Clause
 *
 * NAME.c includes this file, and then holds the kernels that its model calls. All of them are
 * static. So each model gets kernels that are specialised for its sizes and its compiler flags, and
 * any number of models link into one program. Compiling this file by itself is harmless, and gives
 * an empty object. */
#ifndef NNET_RUNTIME_C
#define NNET_RUNTIME_C

#include <string.h>

#include "nnet.h"

#ifndef NNET_FEATURES
#define NNET_FEATURES 0
#endif

/* Whether the model uses any of these features. If not, nnetgen leaves out a header that is
 * included under this condition. */
#define NNET_HAS(features) ((NNET_FEATURES & (features)) != 0)
/* Whether `value` is `feature`. Constantly false if the model lacks the feature. */
#define NNET_IS(value, feature) (NNET_HAS(feature) && (value) == (feature))

/* A fault in GCC, from release 12 on. Its induction-variable pass can address one array of a loop
 * as 0 plus offsets. Two later analyses take that for a null pointer, conclude that the function
 * does nothing, and have its calls dropped. They gain nothing here, so they are turned off. */
#if defined(__GNUC__) && __GNUC__ >= 12 && !defined(__clang__)
#pragma GCC optimize("no-ipa-pure-const", "no-ipa-modref")
#ifdef __SSE2__
/* Without this, a constant that is moved out of a loop can push a sum out of the registers. */
#pragma GCC optimize("ira-loop-pressure")
#endif
#endif

/* A kernel serves every size. Once GCC has fitted it to one, it can warn of paths that this size
 * never takes, so those warnings are off between these two. */
#if defined(__GNUC__) && __GNUC__ >= 7 && !defined(__clang__)
#define NNET_BEGIN_KERNELS                                                                         \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Warray-bounds\"")              \
      _Pragma("GCC diagnostic ignored \"-Wmaybe-uninitialized\"")                                  \
          _Pragma("GCC diagnostic ignored \"-Wstringop-overflow\"")
#define NNET_END_KERNELS _Pragma("GCC diagnostic pop")
#else
#define NNET_BEGIN_KERNELS
#define NNET_END_KERNELS
#endif

/* Descriptors name their fields, as C99 allows. C++ allows it from C++20, and GCC and Clang always.
 */
#if defined(__cplusplus) && defined(__GNUC__)
#define NNET_DESCRIPTOR __extension__
#else
#define NNET_DESCRIPTOR
#endif

#if defined(__OPTIMIZE_SIZE__) && !defined(NNET_SHARE_KERNELS)
#define NNET_SHARE_KERNELS
#endif

/* NNET_INLINE is a part of a kernel. NNET_SHARED has one copy. NNET_HELPER is the compiler's
 * choice. NNET_FUSED is several layers in one loop, with their kernels inlined. */
#if defined(__GNUC__)
#define NNET_HELPER static inline __attribute__((unused))
#define NNET_SHARED static __attribute__((unused, noinline))
#define NNET_FUSED static __attribute__((noinline, flatten, nonnull))
#else
#define NNET_HELPER static inline
#define NNET_SHARED static inline
#define NNET_FUSED static
#endif

#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define NNET_INLINE static inline __attribute__((unused, always_inline))
#elif defined(_MSC_VER)
#define NNET_INLINE static __forceinline
#else
#define NNET_INLINE NNET_HELPER
#endif

/* NNET_KERNEL is specialised for each layer, unless kernels are shared. */
#ifdef NNET_SHARE_KERNELS
#define NNET_KERNEL NNET_HELPER
#else
#define NNET_KERNEL NNET_INLINE
#endif

/* NNET_LAYER is one layer of a generated model. On a microcontroller each keeps its own stack
 * frame, so that no frame grows with the model. */
#if defined(__GNUC__) && !defined(__SSE2__) && !defined(__aarch64__)
#define NNET_LAYER static __attribute__((noinline))
#else
#define NNET_LAYER static
#endif

/* An array of accumulators stays in registers only if the loops over it are unrolled. */
#define NNET_PRAGMA(words) _Pragma(#words)
#if defined(__clang__) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#pragma clang diagnostic ignored "-Wpass-failed" /* a shared kernel's counts are not constants */
#define NNET_UNROLL NNET_PRAGMA(clang loop unroll(full))
#define NNET_UNROLL_BY(count) NNET_PRAGMA(unroll count)
#elif defined(__GNUC__) && __GNUC__ >= 8 && !defined(__clang__)
#define NNET_UNROLL NNET_UNROLL_BY(32)
#define NNET_UNROLL_BY(count) NNET_PRAGMA(GCC unroll count)
#else
#define NNET_UNROLL
#define NNET_UNROLL_BY(count)
#endif

/* Whether the compiler knows a value, once it has inlined the kernel. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define NNET_IS_CONSTANT(value) __builtin_constant_p(value)
#else
#define NNET_IS_CONSTANT(value) 0
#endif

/* Emscripten can pretend to have SSE2. */
#if !defined(NNET_PORTABLE) && (defined(__SSE2__) || defined(_M_X64)) && !defined(__wasm__)
#define NNET_ON_X86
#endif

/* Makes a vector be loaded once. GCC would rather load it anew for each product that uses it. */
#if defined(NNET_ON_X86) && defined(__GNUC__) && __GNUC__ >= 7 && !defined(__clang__)
#define NNET_KEEP(vector) __asm__("" : "+v"(vector))
/* Without this, GCC works out anew where a loop leaves its pointers. */
#define NNET_KEEP_POINTERS(a, b) __asm__("" : "+r"(a), "+r"(b))
#else
#define NNET_KEEP(vector) (void)(vector)
#define NNET_KEEP_POINTERS(a, b) (void)0
#endif

/* Arm's paths use GNU C's assembly, and read bytes as little-endian words. */
#if !defined(NNET_PORTABLE) && defined(__GNUC__) && (defined(__ARMEL__) || defined(__AARCH64EL__))
#define NNET_ON_ARM
#endif

#if !defined(NNET_PORTABLE) && defined(__wasm_simd128__)
#define NNET_ON_WASM
#endif

/* The best path that the compiler's flags allow by themselves. */
#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__) &&                     \
    defined(__AVX512VNNI__)
#define NNET_FLAGS_PATH NNET_AVX512_VNNI
#elif defined(__AVX512BW__) && defined(__AVX512DQ__)
#define NNET_FLAGS_PATH NNET_AVX512
#elif defined(__AVXVNNI__) && defined(__FMA__)
#define NNET_FLAGS_PATH NNET_AVX_VNNI
#elif defined(__AVX2__) && (defined(__FMA__) || defined(_MSC_VER))
#define NNET_FLAGS_PATH NNET_AVX2
#elif defined(__ARM_FEATURE_DOTPROD)
#define NNET_FLAGS_PATH NNET_DOTPROD
#else
#define NNET_FLAGS_PATH NNET_BASELINE
#endif

/* The path that a kernel is compiled for. In the kernels' copy for another path, nnetgen writes
 * that one in place of this name. */
#define NNET_THIS_PATH NNET_FLAGS_PATH
#define NNET_COVERS(path, part) (((path) & (part)) == (part))

NNET_INLINE int nnet_min(int a, int b) { return a < b ? a : b; }

NNET_INLINE int nnet_round_up(int n, int multiple) {
  return (n + multiple - 1) / multiple * multiple;
}

/* The first float of an array that starts a cache line. */
NNET_INLINE float *nnet_aligned(float *array) {
  return (float *)(void *)((char *)array + ((0 - (uintptr_t)array) & 63));
}

NNET_INLINE uint32_t nnet_bits(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

NNET_INLINE float nnet_from_bits(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

/* The bytes of an element of that type. */
NNET_INLINE int nnet_size_of(int type) {
  if (type == NNET_I8 || type == NNET_U8 || type == NNET_BOOL) return 1;
  return type == NNET_I16 || type == NNET_U16 ? 2 : type == NNET_I64 || type == NNET_U64 ? 8 : 4;
}

NNET_INLINE void nnet_copy_bytes(void *out, const void *in, int n) { memcpy(out, in, (size_t)n); }

/* Four bytes at any address. */
NNET_INLINE int32_t nnet_word(const void *bytes) {
  int32_t word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

#endif
