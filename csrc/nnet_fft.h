/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Fourier transforms of any size, by Stockham's method, which needs no reordering. Complex arrays
 * hold all their real parts, and then all their imaginary ones. */
#ifndef NNET_FFT_H
#define NNET_FFT_H

#include "nnet_copy.h"

#ifndef NNET_VFMS /* c - a * b */
#define NNET_VFMS(c, a, b) nnet_vsub(c, nnet_vmul(a, b))
#endif

typedef struct {
  nnet_vec re, im;
} nnet_complex;

NNET_INLINE nnet_complex nnet_pair(nnet_vec re, nnet_vec im) {
  nnet_complex z;
  z.re = re, z.im = im;
  return z;
}

NNET_INLINE nnet_complex nnet_cadd(nnet_complex a, nnet_complex b) {
  return nnet_pair(nnet_vadd(a.re, b.re), nnet_vadd(a.im, b.im));
}

NNET_INLINE nnet_complex nnet_csub(nnet_complex a, nnet_complex b) {
  return nnet_pair(nnet_vsub(a.re, b.re), nnet_vsub(a.im, b.im));
}

NNET_INLINE nnet_complex nnet_cmul(nnet_complex a, nnet_complex b) {
  return nnet_pair(NNET_VFMS(nnet_vmul(a.re, b.re), a.im, b.im),
                   nnet_vfma(a.re, b.im, nnet_vmul(a.im, b.re)));
}

NNET_INLINE nnet_complex nnet_cscale(nnet_complex a, float factor) {
  return nnet_pair(NNET_TIMES(a.re, factor), NNET_TIMES(a.im, factor));
}

/* a - ib, and a + ib. */
NNET_INLINE void nnet_cross(nnet_complex *minus, nnet_complex *plus, nnet_complex a,
                            nnet_complex b) {
  *minus = nnet_pair(nnet_vadd(a.re, b.im), nnet_vsub(a.im, b.re));
  *plus = nnet_pair(nnet_vsub(a.re, b.im), nnet_vadd(a.im, b.re));
}

/* The transform of 2 to 5 points, in place. */
NNET_INLINE void nnet_butterfly(int radix, nnet_complex *x) {
  const nnet_complex first = x[0];
  if (radix == 2) {
    x[0] = nnet_cadd(first, x[1]), x[1] = nnet_csub(first, x[1]);
    return;
  }
  const nnet_complex sum = nnet_cadd(x[1], x[radix - 1]), gap = nnet_csub(x[1], x[radix - 1]);
  if (radix == 3) {
    x[0] = nnet_cadd(first, sum);
    nnet_cross(x + 1, x + 2, nnet_csub(first, nnet_cscale(sum, 0.5f)),
               nnet_cscale(gap, 0.866025404f));
  } else if (radix == 4) {
    const nnet_complex even = nnet_cadd(first, x[2]);
    nnet_cross(x + 1, x + 3, nnet_csub(first, x[2]), gap);
    x[0] = nnet_cadd(even, sum), x[2] = nnet_csub(even, sum);
  } else {
    const float cos1 = 0.309016994f, cos2 = -0.809016994f, sin1 = 0.951056516f, sin2 = 0.587785252f;
    const nnet_complex sum2 = nnet_cadd(x[2], x[3]), gap2 = nnet_csub(x[2], x[3]);
#define NNET_MIX(a, by_a, b, by_b) nnet_cadd(nnet_cscale(a, by_a), nnet_cscale(b, by_b))
    x[0] = nnet_cadd(first, nnet_cadd(sum, sum2));
    nnet_cross(x + 1, x + 4, nnet_cadd(first, NNET_MIX(sum, cos1, sum2, cos2)),
               NNET_MIX(gap, sin1, gap2, sin2));
    nnet_cross(x + 2, x + 3, nnet_cadd(first, NNET_MIX(sum, cos2, sum2, cos1)),
               NNET_MIX(gap, sin2, gap2, -sin1));
  }
}

/* Up to n butterflies, side by side. Their inputs lie `step` apart and their outputs `spread`
 * apart. Each lane has its own twiddles if the outputs are spread, and otherwise all share one. */
NNET_INLINE void nnet_butterflies(int radix, float *out, const float *real, const float *imag,
                                  int step, const float *twiddles, int left, int done, int spread,
                                  int n) {
  nnet_complex x[5];
  const int part = left * done;
  NNET_UNROLL
  for (int r = 0; r < 5; r++)
    if (r < radix)
      x[r] = nnet_pair(nnet_vload_strided(real + r * part * step, step, n),
                       nnet_vload_strided(imag + r * part * step, step, n));
    else
      x[r] = x[0];
  nnet_butterfly(radix, x);
  NNET_UNROLL
  for (int r = 0; r < 5; r++) {
    if (r >= radix) continue;
    if (r && left > 1) {
      const float *w = twiddles + 2 * (r - 1) * left;
      x[r] = nnet_cmul(x[r], spread > 1
                                 ? nnet_pair(nnet_vload_some(w, n), nnet_vload_some(w + left, n))
                                 : nnet_pair(nnet_vsplat(w[0]), nnet_vsplat(w[left])));
    }
    nnet_vstore_strided(out + r * done, spread, x[r].re, n);
    nnet_vstore_strided(out + r * done + radix * part, spread, x[r].im, n);
  }
}

/* One pass of a transform of done * radix * left points, where `done` is the product of the
 * earlier radices. `twiddles` is [radix - 1][2][left], or NULL if `left` is 1. Only the first pass
 * may have a `step`. */
NNET_KERNEL void nnet_fft_pass(int radix, float *out, const float *real, const float *imag,
                               int step, const float *twiddles, int left, int done) {
  if (done == 1) {
    for (int i = 0; i < left; i += NNET_LANES)
      nnet_butterflies(radix, out + radix * i, real + i * step, imag + i * step, step,
                       twiddles ? twiddles + i : NULL, left, 1, radix, NNET_LEFT(left));
    return;
  }
  for (int j = 0; j < left; j++, out += radix * done, real += done, imag += done)
    for (int i = 0; i < done; i += NNET_LANES)
      nnet_butterflies(radix, out + i, real + i, imag + i, 1, twiddles ? twiddles + j : NULL, left,
                       done, 1, NNET_LEFT(done));
}

/* The same for any radix, in radix^2 steps. `roots` are its roots of unity. */
NNET_HELPER void nnet_dft_pass(int radix, float *out, const float *real, const float *imag,
                               int step, const float *twiddles, int left, int done,
                               const float *roots) {
  const int part = left * done;
  for (int j = 0; j < left; j++)
    for (int i = 0; i < done; i += NNET_LANES)
      for (int k = 0; k < radix; k++) {
        nnet_complex sum = nnet_pair(nnet_vsplat(0.0f), nnet_vsplat(0.0f));
        for (int r = 0, root = 0; r < radix; r++, root += root + k < radix ? k : k - radix) {
          const int at = (r * part + j * done + i) * step;
          const nnet_complex x =
              nnet_pair(nnet_vload_some(real + at, done - i), nnet_vload_some(imag + at, done - i));
          sum = nnet_cadd(sum, nnet_cmul(x, nnet_pair(nnet_vsplat(roots[root]),
                                                      nnet_vsplat(roots[radix + root]))));
        }
        if (k && left > 1) {
          const float *w = twiddles + 2 * (k - 1) * left + j;
          sum = nnet_cmul(sum, nnet_pair(nnet_vsplat(w[0]), nnet_vsplat(w[left])));
        }
        nnet_vstore_some(out + (radix * j + k) * done + i, sum.re, done - i);
        nnet_vstore_some(out + (radix * j + k) * done + i + radix * part, sum.im, done - i);
      }
}

/* A real transform of 2n points is a complex one of n, whose bins k and n - k are then mixed. This
 * mixes them, either way, for k from 1 to n - 1. */
NNET_INLINE void nnet_mix_bins(float *out_re, float *out_im, const float *real, const float *imag,
                               const float *twiddles, float gain, int n) {
  const int pairs = n / 2;
  for (int i = 0; i < pairs; i += NNET_LANES) {
    const int some = NNET_LEFT(pairs), low = i + 1, high = n - low;
    /* In this order, Helium's eight registers suffice. */
    const nnet_vec ar = nnet_vload_some(real + low, some),
                   br = nnet_vload_strided(real + high, -1, some);
    nnet_complex even, odd;
    even.re = NNET_TIMES(nnet_vadd(ar, br), gain), odd.re = nnet_vsub(ar, br);
    const nnet_vec bi = nnet_vload_strided(imag + high, -1, some),
                   ai = nnet_vload_some(imag + low, some);
    even.im = NNET_TIMES(nnet_vsub(ai, bi), gain), odd.im = nnet_vadd(ai, bi);
    odd = nnet_cmul(odd, nnet_pair(nnet_vload_some(twiddles + i, some),
                                   nnet_vload_some(twiddles + pairs + i, some)));
    nnet_vstore_some(out_re + low, nnet_vadd(even.re, odd.re), some);
    nnet_vstore_some(out_im + low, nnet_vadd(even.im, odd.im), some);
    nnet_vstore_strided(out_re + high, -1, nnet_vsub(even.re, odd.re), some);
    nnet_vstore_strided(out_im + high, -1, nnet_vsub(odd.im, even.im), some);
  }
}

NNET_KERNEL void nnet_rfft_finish(float *real, float *imag, const float *z, const float *twiddles,
                                  int n) {
  nnet_mix_bins(real, imag, z, z + n, twiddles, 0.5f, n);
  real[0] = z[0] + z[n], real[n] = z[0] - z[n], imag[0] = imag[n] = 0.0f;
}

/* With the real and the imaginary parts swapped, before and after, a transform is its inverse. */
NNET_KERNEL void nnet_irfft_start(float *z, const float *real, const float *imag,
                                  const float *twiddles, int n) {
  const float gain = 0.5f / (float)n;
  nnet_mix_bins(z + n, z, real, imag, twiddles, gain, n);
  z[n] = gain * (real[0] + real[n]), z[0] = gain * (real[0] - real[n]);
}

NNET_KERNEL void nnet_irfft_finish(float *out, const float *z, int n) {
  for (int i = 0; i < n; i += NNET_LANES) {
    nnet_vstore_strided(out + 2 * i, 2, nnet_vload_some(z + n + i, NNET_LEFT(n)), NNET_LEFT(n));
    nnet_vstore_strided(out + 2 * i + 1, 2, nnet_vload_some(z + i, NNET_LEFT(n)), NNET_LEFT(n));
  }
}

#endif
