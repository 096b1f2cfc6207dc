/* The papers give the method: Valin and Skoglund, "LPCNet: Improving Neural Speech Synthesis
 * Through Linear Prediction" (2019). The constants are those that xiph's models are trained with. */
#include "envelope.h"

#include <math.h>
#include <string.h>

#define PI 3.14159265358979

enum { BINS = WINDOW / 2 };

/* The peak of each triangular band, in bins of 50 Hz. */
static const int peaks[BANDS] = {0, 4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 112, 136, 160};

/* The first coefficient is about 0 for speech once it has lost this. */
static const float level_offset = 4;

void envelope_init(envelope_tables *tables) {
  for (int i = 0; i < WINDOW; i++) {
    const double sine = sin(PI * (i + 0.5) / WINDOW);
    tables->window[i] = (float)sin(PI / 2 * sine * sine); /* Vorbis's */
    tables->cosine[i] = (float)cos(2 * PI * i / WINDOW);
  }
  for (int k = 0; k < BANDS; k++)
    for (int band = 0; band < BANDS; band++)
      tables->dct[k][band] = (float)(cos(PI * k * (band + 0.5) / BANDS) * sqrt((k ? 2.0 : 1.0) / BANDS));
}

/* The share of a bin that goes to the band above it. The rest goes to `*band`. */
static float upper_share(int bin, int *band) {
  while (bin >= peaks[*band + 1]) ++*band;
  return (float)(bin - peaks[*band]) / (float)(peaks[*band + 1] - peaks[*band]);
}

/* A plain DFT, which is small beside the network. */
static float power_of_bin(const envelope_tables *tables, const float *windowed, int bin) {
  float real = 0, imaginary = 0;
  for (int i = 0, angle = 0; i < WINDOW; i++, angle += angle + bin < WINDOW ? bin : bin - WINDOW) {
    real += windowed[i] * tables->cosine[angle];
    imaginary += windowed[i] * tables->cosine[angle + (angle < WINDOW / 4 ? 3 * WINDOW / 4 : -WINDOW / 4)];
  }
  return (real * real + imaginary * imaginary) / (WINDOW * WINDOW);
}

void envelope_cepstrum(const envelope_tables *tables, const float *samples, float *cepstrum) {
  float windowed[WINDOW], energy[BANDS] = {0}, level = -2, loudest = -2;
  for (int i = 0; i < WINDOW; i++) windowed[i] = samples[i] * tables->window[i];
  for (int bin = 0, band = 0; bin < BINS; bin++) {
    const float share = upper_share(bin, &band), power = power_of_bin(tables, windowed, bin);
    energy[band] += (1 - share) * power;
    energy[band + 1] += share * power;
  }
  /* The outer bands are half triangles. */
  energy[0] *= 2, energy[BANDS - 1] *= 2;

  memset(cepstrum, 0, BANDS * sizeof *cepstrum);
  for (int band = 0; band < BANDS; band++) {
    /* No band is 25 dB under the one before it, or 80 dB under any before it. */
    level = fmaxf(log10f(energy[band] + 0.01f), fmaxf(level - 2.5f, loudest - 8));
    loudest = fmaxf(loudest, level);
    for (int k = 0; k < BANDS; k++) cepstrum[k] += tables->dct[k][band] * level;
  }
  cepstrum[0] -= level_offset;
}

/* The power in each bin under the peak of a band, times 4. */
static float density(const envelope_tables *tables, const float *cepstrum, int band) {
  const int last = BANDS - 1;
  const int width = band == 0 ? 5 : band == last ? 23 : (peaks[band + 1] - peaks[band - 1]) / 2;
  float level = tables->dct[0][band] * level_offset;
  for (int k = 0; k < BANDS; k++) level += tables->dct[k][band] * cepstrum[k];
  return powf(10, level) * 4 / (float)width;
}

void predictor_extend(float *predictor, int order, float reflection) {
  float before[ORDER];
  memcpy(before, predictor, (size_t)order * sizeof *before);
  for (int i = 0; i < order; i++) predictor[i] += reflection * before[order - 1 - i];
  predictor[order] = reflection;
}

void envelope_predictor(const envelope_tables *tables, const float *cepstrum, float *predictor) {
  float densities[BANDS], correlation[ORDER + 1] = {0};
  for (int band = 0; band < BANDS; band++) densities[band] = density(tables, cepstrum, band);
  for (int bin = 0, band = 0; bin < BINS; bin++) {
    const float share = upper_share(bin, &band);
    const float power = (1 - share) * densities[band] + share * densities[band + 1];
    for (int lag = 0; lag <= ORDER; lag++)
      correlation[lag] += (bin ? 2.0f : 1.0f) * power * tables->cosine[bin * lag % WINDOW];
  }
  /* A floor of noise and a window on the lags keep the filter well conditioned. */
  correlation[0] = 1.0001f * correlation[0] + 26.0f / 38;
  for (int lag = 1; lag <= ORDER; lag++) correlation[lag] *= 1 - 6e-5f * (float)(lag * lag);

  /* Levinson and Durbin's recursion, until the prediction gains 30 dB. */
  float error = correlation[0];
  memset(predictor, 0, ORDER * sizeof *predictor);
  for (int order = 0; order < ORDER && error >= 1e-3f * correlation[0]; order++) {
    float missed = correlation[order + 1];
    for (int i = 0; i < order; i++) missed += predictor[i] * correlation[order - i];
    predictor_extend(predictor, order, -missed / error);
    error *= 1 - predictor[order] * predictor[order];
  }
}
