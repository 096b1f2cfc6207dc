/* vocoder IN.wav OUT.wav [SEED]
 *
 * Turns speech into features and back, and prints how long that took. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "synthesis.h"
#include "wav.h"

/* Silence before the speech, so that it starts after the frame network's first output. */
enum { LEAD = LPCNET_FRAME_DELAY * FRAME };
/* By how much the output then lags. */
enum { LAG = LEAD + FRAME / 2 + LPCNET_LOOKAHEAD * FRAME };
enum { MOST_SECONDS = 3600 };

static void fail(const char *path, const char *cause) {
  fprintf(stderr, "%s: %s.\n", path, cause);
  exit(2);
}

/* The samples of a file, between LEAD zeros and enough to cover the lag. */
static float *read_speech(const char *path, size_t *count) {
  float *const samples = calloc((size_t)MOST_SECONDS * RATE + LAG + FRAME, sizeof *samples);
  FILE *const file = fopen(path, "rb");
  wav_reader wav;
  float sample;
  if (!samples || !file) fail(path, strerror(errno));
  if (!wav_start(&wav, file)) fail(path, wav.error);
  if (wav.rate != RATE) fail(path, "LPCNet needs 16000 Hz. Try: sox IN.wav -r 16000 OUT.wav");
  for (*count = 0; wav_next(&wav, &sample); samples[LEAD + (*count)++] = 32768 * sample)
    if (*count == (size_t)MOST_SECONDS * RATE) fail(path, "it is longer than an hour");
  if (wav.error || !*count) fail(path, wav.error ? wav.error : "it has no samples");
  fclose(file);
  return samples;
}

int main(int argc, char **argv) {
  static analyser analysis;
  static synthesiser synthesis;
  size_t count;
  if (argc != 3 && argc != 4) fail("usage", "vocoder IN.wav OUT.wav [SEED]");
  float *const input = read_speech(argv[1], &count);
  int16_t *const output = malloc((count + LAG + FRAME) * sizeof *output);
  if (!output) fail(argv[1], strerror(errno));

  analyser_init(&analysis);
  synthesiser_init(&synthesis, argc == 4 ? strtoull(argv[3], NULL, 10) : 0);
  const clock_t start = clock();
  for (size_t at = 0; at < count + LAG; at += FRAME) {
    frame_features features;
    analyse(&analysis, input + at, &features);
    synthesise(&synthesis, &features, output + at);
  }
  const double taken = (double)(clock() - start) / CLOCKS_PER_SEC, length = (double)count / RATE;

  FILE *const file = fopen(argv[2], "wb");
  if (!file || !wav_write(file, RATE, output + LAG, (uint32_t)count) || fclose(file))
    fail(argv[2], strerror(errno));
  printf("Wrote %s: %.1f s of speech in %.3f s, a real-time factor of %.3f.\n", argv[2], length,
         taken, taken / length);
  free(input), free(output);
  return 0;
}
