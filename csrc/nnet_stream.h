/* The nnetgen runtime. SPDX-License-Identifier: BSD-3-Clause
 *
 * What a stream remembers between calls. All of it starts as zeros. */
#ifndef NNET_STREAM_H
#define NNET_STREAM_H

#include "nnet_copy.h"
#if NNET_HAS(NNET_INTEGER_QUEUES)
#include "nnet_typed.h"
#endif

/* A queue's cursor. */
enum {
  NNET_WRITE, /* the row to write next */
  NNET_COUNT, /* rows from the next position's first tap up to there, less `before` */
  NNET_TOP    /* where the positions that were last taken begin */
};

/* Copies n rows, from element `from` of `in` to element `to` of `out`. */
NNET_INLINE void nnet_copy_rows(const nnet_queue *q, void *out, int to, const void *in, int from,
                                int n) {
#if NNET_HAS(NNET_INTEGER_QUEUES)
  if (q->type != NNET_F32) {
    const int size = nnet_size_of(q->type);
    nnet_copy_bytes((char *)out + to * size, (const char *)in + from * size, n * q->width * size);
    return;
  }
#endif
  nnet_copy((float *)out + to, (const float *)in + from, n * q->width);
}

NNET_INLINE void nnet_pad_row(const nnet_queue *q, void *ring, int to) {
#if NNET_HAS(NNET_INTEGER_QUEUES)
  if (q->type != NNET_F32) {
    nnet_integer_fill((char *)ring + to * nnet_size_of(q->type), q->type, q->integer_fill,
                      q->width);
    return;
  }
#endif
  nnet_fill((float *)ring + to, q->fill, q->width);
}

NNET_INLINE int nnet_ring_pads(const nnet_queue *q, int tick) {
  return tick >= q->first_tick && tick < q->first_tick + q->padding;
}

/* Counts the rows that were just written. Gives the number of positions that are ready. */
NNET_INLINE int nnet_ring_count(const nnet_queue *q, int32_t *cursor, int rows) {
  /* Only streams of unequal length, which the model's framework refuses, could overfill it. */
  const int count = nnet_min((int)cursor[NNET_COUNT] + q->before + rows, q->capacity);
  cursor[NNET_COUNT] = count - q->before;
  return count < q->span ? 0 : (count - q->span) / q->stride + 1;
}

/* Adds `steps` rows, which lie `pitch` apart, or one of padding if this tick of a flush is the
 * queue's. Gives the number of positions that are ready. */
NNET_KERNEL int nnet_ring_push(const nnet_queue *q, void *ring, int32_t *cursor, const void *in,
                               int pitch, int steps, int tick) {
  const int pads = nnet_ring_pads(q, tick), rows = pads ? 1 : steps;
  int write = (int)cursor[NNET_WRITE];
  for (int row = 0; row < rows; row++) {
    if (pads)
      nnet_pad_row(q, ring, write * q->width);
    else
      nnet_copy_rows(q, ring, write * q->width, in, row * pitch, 1);
    write = write + 1 == q->capacity ? 0 : write + 1;
  }
  cursor[NNET_WRITE] = write;
  return nnet_ring_count(q, cursor, rows);
}

/* Moves on by `positions` that are ready. */
NNET_KERNEL void nnet_ring_take(const nnet_queue *q, int32_t *cursor, int positions) {
  const int count = (int)cursor[NNET_COUNT] + q->before;
  const int top = (int)cursor[NNET_WRITE] - (count > 0 ? count : 0);
  cursor[NNET_TOP] = top < 0 ? top + q->capacity : top;
  cursor[NNET_COUNT] -= positions * q->stride;
}

/* Both of those, for a queue that waits for no other. No more steps come out than went in. */
NNET_KERNEL int nnet_ring_advance(const nnet_queue *q, void *ring, int32_t *cursor, const void *in,
                                  int pitch, int steps, int tick) {
  const int rows = nnet_ring_pads(q, tick) ? 1 : steps;
  const int ready = nnet_min(nnet_ring_push(q, ring, cursor, in, pitch, steps, tick), rows);
  nnet_ring_take(q, cursor, ready);
  return ready;
}

/* Copies out the first `rows` rows under each of the positions just taken. */
NNET_KERNEL void nnet_ring_read(const nnet_queue *q, void *out, const void *ring,
                                const int32_t *cursor, int positions, int rows) {
  for (int position = 0; position < positions; position++) {
    for (int i = 0; i < rows; i++) {
      const int row = (int)cursor[NNET_TOP] + position * q->stride + i;
      const int wrapped = row < q->capacity ? row : row - q->capacity;
      nnet_copy_rows(q, out, (position * rows + i) * q->width, ring, wrapped * q->width, 1);
    }
  }
}

/* Gives a cell its initial state, once for each stream. */
NNET_HELPER void nnet_initial_state(void *state, int32_t *started, const void *initial, int bytes) {
  if (!*started) nnet_copy_bytes(state, initial, bytes);
  *started = 1;
}

#endif
