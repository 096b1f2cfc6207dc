/* Turns speech into LPCNet's features, 10 ms at a time. */
#ifndef ANALYSIS_H
#define ANALYSIS_H

#include "envelope.h"

enum { SHORTEST_PERIOD = 33, LONGEST_PERIOD = 255 };

/* This is also a record of xiph's .f32 files. */
typedef struct {
  float cepstrum[BANDS];
  float period;           /* of the pitch: (samples - 100) / 50 */
  float correlation;      /* at that period, less 0.5 */
  float predictor[ORDER]; /* follows from the cepstrum. Only training reads it. */
} frame_features;

typedef struct {
  envelope_tables tables;
  float last_sample, emphasised[LONGEST_PERIOD + WINDOW + ORDER];
  float scores[LONGEST_PERIOD + 1]; /* of the best track that ends at each period */
} analyser;

void analyser_init(analyser *self);

/* Takes FRAME samples. The features are those of the frame that began FRAME / 2 earlier. */
void analyse(analyser *self, const float *samples, frame_features *features);

#endif
