#include "synthesis.h"

#include <math.h>
#include <string.h>

#if LPCNET_FRAME_FEATURES_SIZE != 20 || LPCNET_SAMPLE_SIGNAL_SIZE != 3
#error "This vocoder is for the LPCNet of 2021 and later, which has 20 features."
#endif

enum { LEVELS = 256, SILENCE = LEVELS / 2 };

/* mu-law with mu = 255: each 16 levels double the size. */
static int32_t to_mu_law(float x) {
  const float level = SILENCE + copysignf(16 * log2f(1 + fabsf(x) * (255.0f / 32768)), x);
  return (int32_t)(fminf(fmaxf(level, 0), LEVELS - 1) + 0.5f);
}

static float from_mu_law(int32_t level) {
  const float steps = (float)(level - SILENCE);
  return copysignf((exp2f(fabsf(steps) / 16) - 1) * (32768.0f / 255), steps);
}

void synthesiser_init(synthesiser *self, uint64_t seed) {
  memset(self, 0, sizeof *self);
  lpcnet_frame_init(&self->frame);
  lpcnet_sample_init(&self->sample);
  envelope_init(&self->tables);
  self->last_excitation = SILENCE;
  self->random = seed;
}

/* From 0 to 1, by Knuth's MMIX generator. */
static float uniform(uint64_t *random) {
  *random = *random * 6364136223846793005u + 1442695040888963407u;
  return (float)(*random >> 40) / (1 << 24);
}

/* The outputs are a binary tree: node n gives the chance of going on to 2n + 1 rather than to 2n.
 * So a level takes 8 of them. A branch with a chance under 2.5% is never taken, as it would click. */
static int32_t draw_excitation(synthesiser *self) {
  int node = 1;
  while (node < LEVELS) {
    const float threshold = 0.025f + 0.95f * uniform(&self->random);
    node = 2 * node + (lpcnet_sample_get_dual_fc(&self->sample, node) > threshold);
  }
  return node - LEVELS;
}

static void choose_predictor(const synthesiser *self, const float *condition, float *predictor) {
  if (LPCNET_END_TO_END) /* the frame network gives the reflection coefficients itself */
    for (int order = 0; order < ORDER; order++) predictor_extend(predictor, order, condition[order]);
  else
    envelope_predictor(&self->tables, self->cepstra[0], predictor);
  for (int i = 0; i < ORDER; i++) predictor[i] *= powf(LPCNET_LPC_GAMMA, (float)(i + 1));
}

static int16_t next_sample(synthesiser *self, const float *predictor) {
  float predicted = 0;
  for (int i = 0; i < ORDER; i++) predicted -= predictor[i] * self->past[i];
  const int32_t signal[3] = {to_mu_law(self->past[0]), to_mu_law(predicted), self->last_excitation};
  lpcnet_sample_step(&self->sample, signal);
  self->last_excitation = draw_excitation(self);

  memmove(self->past + 1, self->past, (ORDER - 1) * sizeof *self->past);
  self->past[0] = predicted + from_mu_law(self->last_excitation);
  self->last_output = self->past[0] + PRE_EMPHASIS * self->last_output;
  return (int16_t)lrintf(fminf(fmaxf(self->last_output, -32767), 32767));
}

void synthesise(synthesiser *self, const frame_features *features, int16_t *samples) {
  float inputs[LPCNET_FRAME_FEATURES_SIZE], condition[LPCNET_FRAME_CONDITION_SIZE], predictor[ORDER];
  const int32_t pitch = (int32_t)(100.1f + 50 * features->period);
  memcpy(inputs, features, sizeof inputs);
  memmove(self->cepstra, self->cepstra + 1, LPCNET_LOOKAHEAD * sizeof *self->cepstra);
  memcpy(self->cepstra[LPCNET_LOOKAHEAD], features->cepstrum, sizeof *self->cepstra);

  if (!lpcnet_frame_step(&self->frame, inputs, &pitch, condition)) {
    memset(samples, 0, FRAME * sizeof *samples);
    return;
  }
  lpcnet_sample_set_condition(&self->sample, condition);
  choose_predictor(self, condition, predictor);
  for (int i = 0; i < FRAME; i++) samples[i] = next_sample(self, predictor);
}
