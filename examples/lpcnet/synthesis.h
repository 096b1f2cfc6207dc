/* Turns LPCNet's features into speech, with the generated networks. */
#ifndef SYNTHESIS_H
#define SYNTHESIS_H

#include "analysis.h"
#include "lpcnet.h"

typedef struct {
  lpcnet_sample_state sample;
  lpcnet_frame_state frame;
  envelope_tables tables;
  float cepstra[LPCNET_LOOKAHEAD + 1][BANDS]; /* the oldest first */
  float past[ORDER];                          /* of the pre-emphasised speech, the latest first */
  float last_output;
  int32_t last_excitation;
  uint64_t random;
} synthesiser;

void synthesiser_init(synthesiser *self, uint64_t seed);

/* Gives FRAME samples, for the features that it was given LPCNET_LOOKAHEAD frames earlier. The
 * first LPCNET_FRAME_DELAY frames are silent. */
void synthesise(synthesiser *self, const frame_features *features, int16_t *samples);

#endif
