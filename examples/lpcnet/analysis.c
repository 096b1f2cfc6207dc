#include "analysis.h"

#include <math.h>
#include <string.h>

enum { SPAN = LONGEST_PERIOD + WINDOW };

void analyser_init(analyser *self) {
  memset(self, 0, sizeof *self);
  envelope_init(&self->tables);
}

static float dot(const float *a, const float *b) {
  float sum = 0;
  for (int i = 0; i < WINDOW; i++) sum += a[i] * b[i];
  return sum;
}

/* How well each period repeats, in what the predictor leaves. Formants would mislead. */
static void correlate(const float *emphasised, const float *predictor, float *correlations) {
  float residual[SPAN], previous = 0;
  for (int i = 0; i < SPAN; i++) {
    float error = emphasised[ORDER + i];
    for (int k = 0; k < ORDER; k++) error += predictor[k] * emphasised[ORDER + i - 1 - k];
    residual[i] = error + 0.7f * previous; /* the highest harmonics repeat least */
    previous = error;
  }
  const float *const now = residual + LONGEST_PERIOD, energy = dot(now, now);
  for (int period = SHORTEST_PERIOD; period <= LONGEST_PERIOD; period++) {
    const float *const then = now - period;
    correlations[period] = 2 * dot(now, then) / (1 + energy + dot(then, then));
  }
}

/* One step of a Viterbi search, which favours periods near the last ones. Gives the best. */
static int track(float *scores, const float *correlations) {
  const float cost_of_a_jump = 0.6f, cost_of_drift = 1.5f, cost_of_length = 0.15f / LONGEST_PERIOD;
  float before[LONGEST_PERIOD + 1];
  int best = SHORTEST_PERIOD;
  memcpy(before, scores, sizeof before);
  for (int period = SHORTEST_PERIOD; period <= LONGEST_PERIOD; period++) {
    float score = -cost_of_a_jump;
    for (int other = period - period / 8; other <= period + period / 8; other++)
      if (other >= SHORTEST_PERIOD && other <= LONGEST_PERIOD)
        score = fmaxf(score, before[other] - cost_of_drift * fabsf((float)other / (float)period - 1));
    /* Twice a period repeats as well as the period does, so the shorter must win. */
    scores[period] = score + correlations[period] - cost_of_length * (float)period;
    if (scores[period] > scores[best]) best = period;
  }
  const float top = scores[best];
  for (int period = SHORTEST_PERIOD; period <= LONGEST_PERIOD; period++) scores[period] -= top;
  return best;
}

void analyse(analyser *self, const float *samples, frame_features *features) {
  float *const end = self->emphasised + SPAN + ORDER, correlations[LONGEST_PERIOD + 1];
  memmove(self->emphasised, self->emphasised + FRAME, (SPAN + ORDER - FRAME) * sizeof *end);
  for (int i = 0; i < FRAME; i++) {
    end[i - FRAME] = samples[i] - PRE_EMPHASIS * self->last_sample;
    self->last_sample = samples[i];
  }
  envelope_cepstrum(&self->tables, end - WINDOW, features->cepstrum);
  envelope_predictor(&self->tables, features->cepstrum, features->predictor);
  correlate(self->emphasised, features->predictor, correlations);
  const int period = track(self->scores, correlations);
  features->period = (float)(period - 100) / 50;
  features->correlation = correlations[period] - 0.5f;
}
