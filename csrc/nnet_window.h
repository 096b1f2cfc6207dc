/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Sliding windows. `top` is the row under the first position's first tap: negative where padding
 * lies, or a place in a ring. Positions count along each row, and then down. */
#ifndef NNET_WINDOW_H
#define NNET_WINDOW_H

#include "nnet_copy.h"
#include "nnet_reduce.h"
#include "nnet_rows.h"

/* Lays out what `count` positions see, from `first` on, so that a convolution is a matmul. */
NNET_KERNEL void nnet_im2col(const nnet_window *w, float *out, const float *in, int top, int first,
                             int count) {
  const int run = w->size_x * w->channels;
  int y = first / w->out_width, x = first % w->out_width;
  for (; count > 0; count--) {
    const int left = x * w->stride_x - w->left;
    const int whole = w->dilation_x == 1 && left >= 0 && left + w->size_x <= w->width;
    const int up = top + y * w->stride_y, down = up + (w->size_y - 1) * w->dilation_y;
    /* Most positions meet no padding, and neither end of a ring. */
    const int inside = NNET_HAS_MANY_REGISTERS && whole && !w->kept && up >= 0 && down < w->height;
    for (int i = 0; inside && i < w->size_y; i++, out += run)
      nnet_copy(out, in + (up + i * w->dilation_y) * w->row_pitch + left * w->channels, run);
    for (int i = 0; !inside && i < w->size_y; i++, out += run) {
      const int row = nnet_window_row(w, top, y * w->stride_y + i * w->dilation_y);
      if (whole && row >= 0) {
        nnet_copy(out, in + row * w->row_pitch + left * w->channels, run);
        continue;
      }
      for (int j = 0; j < w->size_x; j++) {
        const int column = left + j * w->dilation_x;
        if (row >= 0 && column >= 0 && column < w->width)
          nnet_copy(out + j * w->channels, in + row * w->row_pitch + column * w->channels,
                    w->channels);
        else
          nnet_fill(out + j * w->channels, 0.0f, w->channels);
      }
    }
    if (++x == w->out_width) x = 0, y++;
  }
}

#define NNET_WINDOW_VECTORS 4

/* `vectors` vectors of channels at one position, of which n channels exist. With `kernel` this is
 * a weighted sum, and otherwise a mean or a maximum. */
NNET_INLINE void nnet_window_channels(nnet_vec *sums, const nnet_window *w, int reduction,
                                      const float *kernel, const float *in, int top, int y, int x,
                                      int vectors, int n) {
  int taps = 0;
  for (int i = 0; i < w->size_y; i++) {
    const int row = nnet_window_row(w, top, y * w->stride_y + i * w->dilation_y);
    if (row < 0) continue;
    for (int j = 0; j < w->size_x; j++) {
      const int column = x * w->stride_x - w->left + j * w->dilation_x;
      if (column < 0 || column >= w->width) continue;
      const float *pixel = in + row * w->row_pitch + column * w->channels;
      const int tap = (i * w->size_x + j) * w->channels;
      NNET_UNROLL
      for (int v = 0; v < vectors; v++) {
        const nnet_vec value = nnet_vload_some(pixel + v * NNET_LANES, n);
        sums[v] = reduction == NNET_SUM
                      ? nnet_vfma(value, nnet_vload_some(kernel + tap + v * NNET_LANES, n), sums[v])
                      : nnet_vcombine(reduction, sums[v], value);
      }
      taps++;
    }
  }
  if (reduction != NNET_MEAN) return;
  NNET_UNROLL
  for (int v = 0; v < vectors; v++) sums[v] = NNET_TIMES(sums[v], 1.0f / (float)taps);
}

/* Those channels, from `channel` on, at every position of `rows` rows. Its other parameters are
 * those of nnet_depthwise and nnet_window_channels. */
NNET_INLINE void nnet_window_strip(const nnet_window *w, int reduction, const float *kernel,
                                   const float *bias, int activation, float *out, int out_pitch,
                                   const float *in, int top, int rows, int channel, int vectors,
                                   int n) {
  for (int y = 0; y < rows; y++) {
    for (int x = 0; x < w->out_width; x++) {
      float *pixel = out + (y * w->out_width + x) * out_pitch + channel;
      nnet_vec sums[NNET_WINDOW_VECTORS];
      NNET_UNROLL
      for (int v = 0; v < vectors; v++) {
        sums[v] = bias ? nnet_vload_some(bias + channel + v * NNET_LANES, n)
                       : nnet_vsplat(reduction == NNET_MAX ? -NNET_INFINITY : 0.0f);
      }
      nnet_window_channels(sums, w, reduction, kernel ? kernel + channel : NULL, in + channel, top,
                           y, x, vectors, n);
      NNET_UNROLL
      for (int v = 0; v < vectors; v++) {
        nnet_vstore_some(pixel + v * NNET_LANES, nnet_vactivate(activation, sums[v]), n);
      }
    }
  }
}

NNET_INLINE void nnet_window_reduce(const nnet_window *w, int reduction, const float *kernel,
                                    const float *bias, int activation, float *out, int out_pitch,
                                    const float *in, int top, int rows) {
#ifdef NNET_SHARE_KERNELS
  const int in_strips = 0;
#else
  const int strip = NNET_WINDOW_VECTORS * NNET_LANES, in_strips = w->channels / strip * strip;
  for (int channel = 0; channel < in_strips; channel += strip)
    nnet_window_strip(w, reduction, kernel, bias, activation, out, out_pitch, in, top, rows,
                      channel, NNET_WINDOW_VECTORS, NNET_LANES);
#endif
  for (int channel = in_strips; channel < w->channels; channel += NNET_LANES)
    nnet_window_strip(w, reduction, kernel, bias, activation, out, out_pitch, in, top, rows,
                      channel, 1, w->channels - channel);
}

#define NNET_ROW_POSITIONS 8

/* A depthwise convolution's n channels at `count` positions of row y, from x on. These share each
 * weight, and their inputs too. Padding is looked for only if it `may_pad`. */
NNET_INLINE void nnet_depthwise_positions(const nnet_window *w, float *out, int out_pitch,
                                          const float *in, int top, int y, int x, int count,
                                          int may_pad, const float *kernel, nnet_vec bias,
                                          int activation, int n) {
  nnet_vec sums[NNET_ROW_POSITIONS];
  NNET_UNROLL
  for (int p = 0; p < count; p++) sums[p] = bias;
  NNET_UNROLL_BY(3)
  for (int i = 0; i < w->size_y; i++, kernel += w->size_x * w->channels) {
    const int row = nnet_window_row(w, top, y * w->stride_y + i * w->dilation_y);
    if (row < 0) continue;
    const float *const line = in + row * w->row_pitch;
    NNET_UNROLL
    for (int j = 0; j < w->size_x; j++) {
      const nnet_vec weight = nnet_vload_some(kernel + j * w->channels, n);
      NNET_UNROLL
      for (int p = 0; p < count; p++) {
        const int column = (x + p) * w->stride_x - w->left + j * w->dilation_x;
        if (!may_pad || (column >= 0 && column < w->width))
          sums[p] = nnet_vfma(nnet_vload_some(line + column * w->channels, n), weight, sums[p]);
      }
    }
  }
  out += (y * w->out_width + x) * out_pitch;
  NNET_UNROLL
  for (int p = 0; p < count; p++)
    nnet_vstore_some(out + p * out_pitch, nnet_vactivate(activation, sums[p]), n);
}

/* The same for a whole row, in runs of `run` positions. Only the first and the last meet padding.
 */
NNET_INLINE void nnet_depthwise_row(const nnet_window *w, float *out, int out_pitch,
                                    const float *in, int top, int y, int run, const float *kernel,
                                    const float *bias, int activation, int channel, int n) {
  const int last = (w->out_width - 1) / run * run;
  const nnet_vec first = bias ? nnet_vload_some(bias + channel, n) : nnet_vsplat(0.0f);
  out += channel, in += channel, kernel += channel;
  if (last > 0)
    nnet_depthwise_positions(w, out, out_pitch, in, top, y, 0, run, 1, kernel, first, activation,
                             n);
  for (int x = run; x < last; x += run)
    nnet_depthwise_positions(w, out, out_pitch, in, top, y, x, run, 0, kernel, first, activation,
                             n);
  nnet_depthwise_positions(w, out, out_pitch, in, top, y, last, w->out_width - last, 1, kernel,
                           first, activation, n);
}

/* `rows` rows of positions, whose results lie `out_pitch` apart. The kernel is [tap][channel], and
 * `bias` may be NULL. `activation` is one of those that nnet.h lists. */
NNET_KERNEL void nnet_depthwise(const nnet_window *w, float *out, int out_pitch, const float *in,
                                int top, int rows, const float *kernel, const float *bias,
                                int activation) {
#if NNET_HAS_MANY_REGISTERS && !defined(NNET_SHARE_KERNELS)
  const int runs = (w->out_width + NNET_ROW_POSITIONS - 1) / NNET_ROW_POSITIONS;
  const int run = (w->out_width + runs - 1) / runs, whole = w->channels / NNET_LANES * NNET_LANES;
  const int reach =
      ((runs - 1) * run - 1) * w->stride_x - w->left + (w->size_x - 1) * w->dilation_x;
  if (run > 2 && w->size_x <= 7 && w->left <= run * w->stride_x && reach < w->width) {
    for (int y = 0; y < rows; y++) {
      NNET_UNROLL_BY(1)
      for (int channel = 0; channel < whole; channel += NNET_LANES)
        nnet_depthwise_row(w, out, out_pitch, in, top, y, run, kernel, bias, activation, channel,
                           NNET_LANES);
      if (whole < w->channels)
        nnet_depthwise_row(w, out, out_pitch, in, top, y, run, kernel, bias, activation, whole,
                           w->channels - whole);
    }
    return;
  }
#endif
  nnet_window_reduce(w, NNET_SUM, kernel, bias, activation, out, out_pitch, in, top, rows);
}

NNET_KERNEL void nnet_max_pool(const nnet_window *w, float *out, int out_pitch, const float *in,
                               int top, int rows) {
  nnet_window_reduce(w, NNET_MAX, NULL, NULL, NNET_IDENTITY, out, out_pitch, in, top, rows);
}

NNET_KERNEL void nnet_mean_pool(const nnet_window *w, float *out, int out_pitch, const float *in,
                                int top, int rows) {
  nnet_window_reduce(w, NNET_MEAN, NULL, NULL, NNET_IDENTITY, out, out_pitch, in, top, rows);
}

#endif
