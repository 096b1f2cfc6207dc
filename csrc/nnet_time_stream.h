/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * Streams tiles of steps through a convolution's history. */
#ifndef NNET_TIME_STREAM_H
#define NNET_TIME_STREAM_H

#include "nnet_stream.h"
#include "nnet_time_tiles.h"

/* What nnet_ring_advance is for rows. */
NNET_INLINE int nnet_history_advance(const nnet_queue *q, float *history, int32_t *cursor,
                                     const float *in, int steps, int tick) {
  const int pads = nnet_ring_pads(q, tick), rows = pads ? 1 : steps;
  cursor[NNET_WRITE] = nnet_history_write(history, q->capacity, (int)cursor[NNET_WRITE],
                                          pads ? NULL : in, q->width, rows);
  const int ready = nnet_min(nnet_ring_count(q, cursor, rows), rows);
  nnet_ring_take(q, cursor, ready);
  return ready;
}

#endif
