/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Chooses the instruction set at run time. NAME.c holds a copy of its code for each path, and the
 * state holds the best path that the processor has. */
#ifndef NNET_DISPATCH_H
#define NNET_DISPATCH_H

#ifdef __has_include
#define NNET_COMPILER_HAS(header) __has_include(header)
#else
#define NNET_COMPILER_HAS(header) 0
#endif

/* NNET_COMPILER_PATHS has the bits of the paths that this compiler can build. */
#if defined(NNET_NO_DISPATCH) || !defined(__GNUC__)
#define NNET_COMPILER_PATHS 0
#elif defined(NNET_ON_ARM) && defined(__aarch64__) && defined(__ARM_NEON) && defined(__linux__)
#define NNET_COMPILER_PATHS NNET_DOTPROD
#elif !defined(NNET_ON_X86) || !defined(__x86_64__) || defined(_MSC_VER)
#define NNET_COMPILER_PATHS 0
#elif (defined(_WIN32) || defined(__CYGWIN__)) && !defined(__clang__)
#define NNET_COMPILER_PATHS 0 /* GCC misaligns AVX's vectors on the stack there: its bug 54412 */
#elif NNET_COMPILER_HAS(<avxvnniintrin.h>)
#define NNET_COMPILER_PATHS (NNET_AVX512_VNNI | NNET_AVX_VNNI)
#elif NNET_COMPILER_HAS(<avx512vnniintrin.h>)
#define NNET_COMPILER_PATHS NNET_AVX512_VNNI
#else
#define NNET_COMPILER_PATHS 0
#endif

/* With NNET_PATH the choice is a constant, so the compiler drops the other paths. */
#ifdef NNET_PATH
#define NNET_POSSIBLE_PATHS (NNET_COMPILER_PATHS & (NNET_PATH))
#define NNET_TAKES(state, wanted) 1
#else
#define NNET_POSSIBLE_PATHS NNET_COMPILER_PATHS
#define NNET_TAKES(state, wanted) NNET_COVERS((state)->path, wanted)
#endif
#define NNET_BUILDS(path) (NNET_COVERS(NNET_POSSIBLE_PATHS, path) && (path) > NNET_FLAGS_PATH)

/* What lets a function use the instructions of a path. */
#define NNET_FOR_AVX2 __attribute__((target("avx2,fma,f16c")))
#define NNET_FOR_AVX_VNNI __attribute__((target("avx2,fma,f16c,avxvnni")))
#define NNET_AVX512_TARGET "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl"
#define NNET_FOR_AVX512 __attribute__((target(NNET_AVX512_TARGET)))
#define NNET_FOR_AVX512_VNNI __attribute__((target(NNET_AVX512_TARGET ",avx512vnni")))
#define NNET_FOR_DOTPROD /* nothing: its one instruction is written as a number */

#if defined(NNET_PATH) || !NNET_COMPILER_PATHS
NNET_INLINE int32_t nnet_best_path(void) { return NNET_POSSIBLE_PATHS; }
#elif defined(__aarch64__)
#include <sys/auxv.h>

NNET_HELPER int32_t nnet_best_path(void) {
  const unsigned long has_dot_products = 1ul << 20; /* Linux's HWCAP_ASIMDDP */
  return getauxval(AT_HWCAP) & has_dot_products ? NNET_DOTPROD : NNET_BASELINE;
}
#else
#include <cpuid.h>

/* Not __builtin_cpu_supports, which keeps its answer in a writable global. */
NNET_HELPER int32_t nnet_best_path(void) {
  const unsigned avx = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C;
  const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
  const unsigned avx_vnni = 1u << 4, ymm_state = 0x06, zmm_state = 0xe6;
  unsigned a, b, c, d, saved;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !NNET_COVERS(c, avx)) return NNET_BASELINE;
  /* The operating system must save the wide registers too. */
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!NNET_COVERS(saved, ymm_state) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2))
    return NNET_BASELINE;
  if (NNET_COVERS(saved, zmm_state) && NNET_COVERS(b, avx512))
    return c & bit_AVX512VNNI ? NNET_AVX512_VNNI : NNET_AVX512;
  if (a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & avx_vnni)) return NNET_AVX_VNNI;
  return NNET_AVX2;
}
#endif

#endif
