/* The spectral envelope of a frame, as LPCNet has it: the cepstrum of 18 Bark-spaced bands, and the
 * linear predictor that follows from it. Signals are at 16 kHz, in the range of 16-bit samples. */
#ifndef ENVELOPE_H
#define ENVELOPE_H

enum { RATE = 16000, FRAME = 160, WINDOW = 2 * FRAME, BANDS = 18, ORDER = 16 };

#define PRE_EMPHASIS 0.85f

typedef struct {
  float cosine[WINDOW], window[WINDOW], dct[BANDS][BANDS];
} envelope_tables;

void envelope_init(envelope_tables *tables);

/* The cepstrum of WINDOW samples that have been pre-emphasised. */
void envelope_cepstrum(const envelope_tables *tables, const float *samples, float *cepstrum);

/* ORDER coefficients, which predict a sample as minus their dot product with those before it. */
void envelope_predictor(const envelope_tables *tables, const float *cepstrum, float *predictor);

/* Makes a predictor of order + 1 coefficients from one of `order`. */
void predictor_extend(float *predictor, int order, float reflection);

#endif
