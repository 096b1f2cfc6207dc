/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * An audio front end in integers, whose results are those of TFLite Micro's microfrontend.
 * nnetgen/ir/micro_frontend.py describes the tables. */
#ifndef NNET_QUANT_FRONTEND_H
#define NNET_QUANT_FRONTEND_H

typedef struct {
  int32_t re, im;
} nnet_q15_pair;

NNET_HELPER int nnet_bit_length(uint32_t x) {
  int length = 0;
  for (int step = 16; step > 0; step /= 2)
    if (x >> step) x >>= step, length += step;
  return length + (int)x;
}

NNET_INLINE int32_t nnet_q15(int32_t product) { return (int16_t)((product + 16384) >> 15); }

NNET_INLINE nnet_q15_pair nnet_q15_scaled(const int16_t *z, int32_t factor) {
  const nnet_q15_pair scaled = {nnet_q15(z[0] * factor), nnet_q15(z[1] * factor)};
  return scaled;
}

NNET_INLINE nnet_q15_pair nnet_q15_turned(nnet_q15_pair z, const int16_t *w) {
  const nnet_q15_pair turned = {nnet_q15(z.re * w[0] - z.im * w[1]),
                                nnet_q15(z.re * w[1] + z.im * w[0])};
  return turned;
}

NNET_INLINE void nnet_q15_store(int16_t *z, int32_t re, int32_t im) {
  z[0] = (int16_t)re, z[1] = (int16_t)im;
}

/* A complex FFT of n points in place, from inputs in the order of their reversed digits. */
NNET_HELPER void nnet_q15_fft(int16_t *z, const int16_t *twiddles, int n) {
  int done = nnet_bit_length((uint32_t)n) % 2 ? 1 : 2;
  for (int16_t *p = z; done == 2 && p < z + 2 * n; p += 4) {
    const nnet_q15_pair a = nnet_q15_scaled(p, 16383),
                        b = nnet_q15_turned(nnet_q15_scaled(p + 2, 16383), twiddles);
    nnet_q15_store(p, a.re + b.re, a.im + b.im);
    nnet_q15_store(p + 2, a.re - b.re, a.im - b.im);
  }
  for (int pitch = done == 2 ? n / 4 : n / 2; done < n; done *= 4, pitch /= 4)
    for (int k = 0; k < done; k++)
      for (int at = k; at < n; at += 4 * done) {
        int16_t *const p = z + 2 * at;
        const nnet_q15_pair a = nnet_q15_scaled(p, 8191);
        const nnet_q15_pair b =
            nnet_q15_turned(nnet_q15_scaled(p + 2 * done, 8191), twiddles + k * pitch);
        const nnet_q15_pair c =
            nnet_q15_turned(nnet_q15_scaled(p + 4 * done, 8191), twiddles + 2 * k * pitch);
        const nnet_q15_pair d =
            nnet_q15_turned(nnet_q15_scaled(p + 6 * done, 8191), twiddles + 3 * k * pitch);
        nnet_q15_store(p, a.re + c.re + (b.re + d.re), a.im + c.im + (b.im + d.im));
        nnet_q15_store(p + 2 * done, a.re - c.re + (b.im - d.im), a.im - c.im - (b.re - d.re));
        nnet_q15_store(p + 4 * done, a.re + c.re - (b.re + d.re), a.im + c.im - (b.im + d.im));
        nnet_q15_store(p + 6 * done, a.re - c.re - (b.im - d.im), a.im - c.im + (b.re - d.re));
      }
}

/* The bins of one frame, from the second to the last but one. The frame is first scaled up by as
 * many bits as it has room for, and this gives their number. */
NNET_HELPER int nnet_micro_spectrum(int16_t *out, const int16_t *in, const int16_t *window,
                                    const int16_t *twiddles, int size, int fft_size) {
  const int n = fft_size / 2;
  int32_t peak = 0;
  for (int i = 0; i < n; i++) {
    int at = 0;
    for (int digits = i, left = n; left > 1; digits /= 4, left /= 4)
      at += left == 2 ? digits : digits % 4 * (left / 4);
    for (int j = 2 * i; j < 2 * i + 2; j++) {
      const int16_t x = (int16_t)(j < size ? (in[j] * (int32_t)window[j]) >> 12 : 0),
                    size_of_x = (int16_t)(x < 0 ? -x : x);
      out[2 * at + j % 2] = x;
      if (size_of_x > peak) peak = size_of_x;
    }
  }
  const int shift = 15 - nnet_bit_length((uint32_t)peak);
  for (int i = 0; i < fft_size; i++) out[i] = (int16_t)((uint32_t)out[i] << shift);
  nnet_q15_fft(out, twiddles, n);
  for (int k = 1; k <= n / 2; k++) {
    int16_t *const low = out + 2 * k, *const high = out + 2 * (n - k);
    const int16_t conjugate[2] = {high[0], (int16_t)-high[1]};
    const nnet_q15_pair a = nnet_q15_scaled(low, 16383), b = nnet_q15_scaled(conjugate, 16383);
    const nnet_q15_pair even = {(int16_t)(a.re + b.re), (int16_t)(a.im + b.im)},
                        gap = {(int16_t)(a.re - b.re), (int16_t)(a.im - b.im)};
    const nnet_q15_pair odd = nnet_q15_turned(gap, twiddles + 2 * (n + k - 1));
    nnet_q15_store(low, (even.re + odd.re) >> 1, (even.im + odd.im) >> 1);
    nnet_q15_store(high, (even.re - odd.re) >> 1, (odd.im - even.im) >> 1);
  }
  return shift;
}

/* The nearest square root, within half as many bits as the word that x needs. */
NNET_HELPER uint32_t nnet_nearest_root(uint64_t x) {
  const uint32_t most = x >> 32 ? 0xffffffffu : 0xffffu;
  const int length =
      x >> 32 ? 32 + nnet_bit_length((uint32_t)(x >> 32)) : nnet_bit_length((uint32_t)x | 1);
  uint64_t root = 0;
  for (uint64_t bit = (uint64_t)1 << ((length - 1) & ~1); bit; bit >>= 2) {
    const uint64_t trial = root + bit;
    root >>= 1;
    if (x >= trial) x -= trial, root += bit;
  }
  return (uint32_t)root + (x > root && root < most);
}

NNET_HELPER void nnet_micro_bands(uint32_t *out, const int16_t *spectrum, const int16_t *edges,
                                  const int16_t *slopes, int n, int shift) {
  uint64_t rising = 0;
  for (int band = 0; band <= n; band++) {
    uint64_t whole = rising;
    rising = 0;
    for (const int16_t *z = spectrum + 2 * edges[band]; z < spectrum + 2 * edges[band + 1];
         z += 2, slopes += 2) {
      const int64_t energy =
          (int32_t)((uint32_t)((int32_t)z[0] * z[0]) + (uint32_t)((int32_t)z[1] * z[1]));
      rising += (uint64_t)(energy * slopes[0]), whole += (uint64_t)(energy * slopes[1]);
    }
    if (band) out[band - 1] = nnet_nearest_root(whole) >> shift;
  }
}

/* Takes off the noise, and unless `gains` is NULL, scales each level by the noise in its channel.
 */
NNET_HELPER void nnet_micro_gain(uint32_t *levels, uint32_t *noise, int n, int bits, uint32_t even,
                                 uint32_t odd, uint32_t least_share, const int16_t *gains,
                                 int snr_shift) {
  for (int i = 0; i < n; i++) {
    const uint32_t share = i % 2 ? odd : even, scaled = levels[i] << bits;
    const uint32_t least = (uint32_t)((uint64_t)levels[i] * least_share >> 14);
    noise[i] = (uint32_t)(((uint64_t)scaled * share + (uint64_t)noise[i] * (16384 - share)) >> 14);
    const uint32_t rest = noise[i] < scaled ? (scaled - noise[i]) >> bits : 0;
    levels[i] = rest > least ? rest : least;
    if (!gains) continue;
    const int length = nnet_bit_length(noise[i]);
    const int32_t part =
        (int32_t)((length < 11 ? noise[i] << (11 - length) : noise[i] >> (length - 11)) & 0x3ff);
    const int16_t *const c = gains + 3 * length;
    const int16_t gain =
        (int16_t)(c[0] + nnet_q15((((c[2] * part) >> 5) + c[1] * (int32_t)32) * part));
    const uint32_t snr = (uint32_t)((uint64_t)levels[i] * (uint32_t)gain >> snr_shift);
    levels[i] = snr < 8192 ? snr * snr >> 20 : (snr >> 6) - 64;
  }
}

/* Natural logarithms with `shift` fractional bits, or if `table` is NULL the levels themselves. */
NNET_HELPER void nnet_micro_log(uint16_t *out, const uint32_t *levels, int n, const uint16_t *table,
                                int correction, int shift) {
  for (int i = 0; i < n; i++) {
    uint32_t x = levels[i];
    if (table) {
      x = (uint32_t)((uint64_t)x << 16 >> (16 - correction));
      const int whole = nnet_bit_length(x | 1) - 1;
      const int32_t part = (int32_t)((whole < 16 ? x << (16 - whole) : x >> (whole - 16)) & 0xffff);
      const int32_t low = table[part >> 9], high = table[(part >> 9) + 1];
      const int32_t log2 =
          whole * (int32_t)65536 + part + low + (((high - low) * (part & 511)) >> 16);
      x = x > 1 ? (((uint32_t)(((uint64_t)log2 * 45426 + 32768) >> 16) << shift) + 32768) >> 16 : 0;
    }
    out[i] = (uint16_t)(x < 0xffff ? x : 0xffff);
  }
}

#endif
