/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Narrow layers, with time along the lanes of a vector. Their values lie in tiles of
 * [channel][NNET_TILE_STEPS], of which the last may be partly filled. A few steps are not worth a
 * tile, and follow as [step][channel]. Either way, what starts at step t lies at t * channels. */
#ifndef NNET_TIME_TILES_H
#define NNET_TIME_TILES_H

#include "nnet_copy.h"

#define NNET_TILE_STEPS 32
#define NNET_MOST_SINGLE_STEPS 6

NNET_INLINE int nnet_tiles(int steps) {
  return (int)((unsigned)(steps + NNET_TILE_STEPS - 1 - NNET_MOST_SINGLE_STEPS) / NNET_TILE_STEPS);
}

/* The steps that follow the tiles, or less than 1 if there are none. */
NNET_INLINE int nnet_single_steps(int steps) { return steps - nnet_tiles(steps) * NNET_TILE_STEPS; }

NNET_INLINE int nnet_step_after(int tiles, int singles) {
  return tiles * NNET_TILE_STEPS + singles;
}

/* From an array whose steps lie `pitch` apart, and its channels `spacing`. */
NNET_SHARED void nnet_to_tiles(float *out, const float *in, int pitch, int spacing, int channels,
                               int steps) {
  int t = 0;
  for (; steps - t > NNET_MOST_SINGLE_STEPS; t += NNET_TILE_STEPS) {
    const int n = nnet_min(steps - t, NNET_TILE_STEPS);
    for (int c = 0; c < channels; c++, out += NNET_TILE_STEPS) {
      if (n < NNET_TILE_STEPS) nnet_fill(out, 0.0f, NNET_TILE_STEPS);
      if (pitch == 1)
        nnet_copy(out, in + t + c * spacing, n);
      else
        nnet_strided_copy(out, 1, in + t * pitch + c * spacing, pitch, n);
    }
  }
  for (; t < steps; t++, out += channels)
    nnet_strided_copy(out, 1, in + t * pitch, spacing, channels);
}

NNET_SHARED void nnet_from_tiles(float *out, int pitch, const float *in, int channels, int steps) {
  int t = 0;
  for (; steps - t > NNET_MOST_SINGLE_STEPS; t += NNET_TILE_STEPS) {
    const int n = nnet_min(steps - t, NNET_TILE_STEPS);
    for (int c = 0; c < channels; c++, in += NNET_TILE_STEPS) {
      if (pitch == 1)
        nnet_copy(out + t + c, in, n);
      else
        nnet_strided_copy(out + t * pitch + c, pitch, in, 1, n);
    }
  }
  for (; t < steps; t++, in += channels) nnet_strided_copy(out + t * pitch, 1, in, 1, channels);
}

/* A convolution's history is a ring for each channel. The first tile of a ring is repeated after
 * its end, so a tile from any place is in one piece. Then comes room for writes that overshoot, at
 * this ring's end and at the next one's start. */
NNET_INLINE int nnet_history_pitch(int capacity) { return capacity + 2 * NNET_TILE_STEPS; }

NNET_INLINE int nnet_wrapped(int place, int capacity) {
  return place < capacity ? place : place - capacity;
}

/* Adds `steps` steps from the place `at` on, or zeros if `in` is NULL. The unused lanes of a tile
 * are written too, so a ring needs room for whole tiles. Gives the place that follows. */
NNET_SHARED int nnet_history_write(float *history, int capacity, int at, const float *in,
                                   int channels, int steps) {
  const int pitch = nnet_history_pitch(capacity);
  while (steps > 0) {
    const int is_tile = steps > NNET_MOST_SINGLE_STEPS;
    const int n = is_tile ? nnet_min(steps, NNET_TILE_STEPS) : 1;
    const int again = at < NNET_TILE_STEPS                         ? capacity
                      : is_tile && at + NNET_TILE_STEPS > capacity ? -capacity
                                                                   : 0;
    float *to = history + at;
    for (int c = 0; is_tile && c < channels; c++, to += pitch, in += NNET_TILE_STEPS) {
      NNET_UNROLL
      for (int i = 0; i < NNET_TILE_STEPS; i += NNET_LANES) nnet_vstore(to + i, nnet_vload(in + i));
      if (!again) continue;
      NNET_UNROLL
      for (int i = 0; i < NNET_TILE_STEPS; i += NNET_LANES)
        nnet_vstore(to + again + i, nnet_vload(in + i));
    }
    for (int c = 0; !is_tile && c < channels; c++, to += pitch) to[again] = *to = in ? *in++ : 0.0f;
    at = nnet_wrapped(at + n, capacity);
    steps -= n;
  }
  return at;
}

#endif
