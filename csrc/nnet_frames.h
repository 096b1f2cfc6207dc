/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Cuts a stream into frames. Rows are often single samples, so they are copied in runs. */
#ifndef NNET_FRAMES_H
#define NNET_FRAMES_H

#include "nnet_stream.h"

/* What padding holds, as numpy.pad names it. */
enum { NNET_PAD_CONSTANT, NNET_PAD_EDGE, NNET_PAD_SYMMETRIC, NNET_PAD_REFLECT };

/* How far inside the stream the row lies that row k of the padding repeats, both from 0. */
NNET_INLINE int nnet_mirrored(int mirror, int k) {
  return mirror == NNET_PAD_EDGE ? 0 : k + (mirror == NNET_PAD_REFLECT);
}

NNET_INLINE int nnet_ring_row(const nnet_queue *q, int row) {
  return row < q->capacity ? row : row - q->capacity;
}

/* As nnet_ring_advance. The padding at the start is made once `needed` rows have come. */
NNET_KERNEL int nnet_frame_advance(const nnet_queue *q, void *ring, int32_t *cursor, int mirror,
                                   int needed, int32_t *started, const void *in, int pitch,
                                   int steps, int tick) {
  const int pads = nnet_ring_pads(q, tick), rows = pads ? 1 : steps, k = tick - q->first_tick;
  int write = (int)cursor[NNET_WRITE];
  for (int row = 0, run = 1; row < rows; row += run, write = nnet_ring_row(q, write + run)) {
    if (!pads) {
      run = pitch == q->width ? nnet_min(rows - row, q->capacity - write) : 1;
      nnet_copy_rows(q, ring, write * q->width, in, row * pitch, run);
    } else if (mirror == NNET_PAD_CONSTANT) {
      nnet_pad_row(q, ring, write * q->width);
    } else {
      const int back = mirror == NNET_PAD_EDGE ? 1 : 1 + k + nnet_mirrored(mirror, k);
      const int from = nnet_ring_row(q, write + q->capacity - nnet_min(back, q->capacity - 1));
      nnet_copy_rows(q, ring, write * q->width, ring, from * q->width, 1);
    }
  }
  cursor[NNET_WRITE] = write;
  const int ready = nnet_min(nnet_ring_count(q, cursor, rows), rows);
  if (needed && !*started) {
    if (write < needed) return 0;
    for (int i = 0; i < q->before; i++)
      nnet_copy_rows(q, ring, (q->capacity - 1 - i) * q->width, ring,
                     nnet_mirrored(mirror, i) * q->width, 1);
    *started = 1;
  }
  nnet_ring_take(q, cursor, ready);
  return ready;
}

/* Copies out the frames just taken. Each has `size` rows that lie `dilation` apart. */
NNET_KERNEL void nnet_frame_read(const nnet_queue *q, void *out, const void *ring,
                                 const int32_t *cursor, int frames, int size, int dilation) {
  for (int frame = 0; frame < frames; frame++) {
    for (int i = 0, run; i < size; i += run) {
      const int row = nnet_ring_row(q, (int)cursor[NNET_TOP] + frame * q->stride + i * dilation);
      run = dilation == 1 ? nnet_min(size - i, q->capacity - row) : 1;
      nnet_copy_rows(q, out, (frame * size + i) * q->width, ring, row * q->width, run);
    }
  }
}

#endif
