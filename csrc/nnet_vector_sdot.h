/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * NEON's sdot, which adds to each lane the products of four pairs of bytes. */
#ifndef NNET_VECTOR_SDOT_H
#define NNET_VECTOR_SDOT_H

NNET_INLINE int32x4_t nnet_sdot(int32x4_t sum, int8x16_t a, int8x16_t b) {
#ifdef __ARM_FEATURE_DOTPROD
  return vdotq_s32(sum, a, b);
#else
  /* Without a flag, compilers and assemblers differ in how they allow it. All take its encoding,
   * for which the first line gives each register's name its number. */
  __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,"
          "30,31\n.set .Lnnet_v\\n, \\n\n.endr\n"
          ".inst 0x4e809400 | .Lnnet_%0 | (.Lnnet_%1 << 5) | (.Lnnet_%2 << 16)"
          : "+w"(sum)
          : "w"(a), "w"(b));
  return sum;
#endif
}

#endif
