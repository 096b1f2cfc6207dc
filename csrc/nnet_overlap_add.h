/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Adds a stream of frames up into a signal. */
#ifndef NNET_OVERLAP_ADD_H
#define NNET_OVERLAP_ADD_H

#include "nnet_binary.h"
#include "nnet_copy.h"

/* Each frame completes `hop` samples, of which a stream's first `skip` are left out. From
 * `first_tick` on, a flush gives `tail` more, a hop at a time. Gives the samples that it wrote. */
NNET_KERNEL int nnet_overlap_add(float *out, float *sums, int32_t *skipped, const float *in,
                                 int pitch, int frames, int size, int hop, int skip, int tail,
                                 int channels, int tick, int first_tick) {
  const int rest = tick < first_tick ? 0 : tail - nnet_min(tick - first_tick, tail / hop + 1) * hop;
  const int complete = rest > 0 ? nnet_min(rest, hop) : hop;
  int written = 0;
  for (int frame = 0; frame < (rest > 0 ? 1 : frames); frame++) {
    const int first = nnet_min(skip - (int)*skipped, complete);
    if (rest <= 0) nnet_add(sums, sums, 1, in + frame * pitch, 1, size * channels);
    nnet_copy(out + written * channels, sums + first * channels, (complete - first) * channels);
    nnet_copy(sums, sums + hop * channels, (size - hop) * channels);
    nnet_fill(sums + (size - hop) * channels, 0.0f, hop * channels);
    *skipped += first;
    written += complete - first;
  }
  return written;
}

#endif
