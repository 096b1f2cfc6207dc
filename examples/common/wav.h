/* Reads a WAV file as one channel, without seeking, so that it may be a pipe. Writes one, too. */
#ifndef WAV_H
#define WAV_H

#include <stdint.h>
#include <stdio.h>

typedef struct {
  FILE *file;
  const char *error; /* why the last call failed, or NULL */
  uint32_t rate, channels, sample_bytes, bytes_left;
  int is_float, has_length;
} wav_reader;

/* Reads up to the first sample. Returns 0 on failure. */
int wav_start(wav_reader *wav, FILE *file);

/* Gives the mean of the channels, from -1 to 1. Returns 0 at the end, and on failure. */
int wav_next(wav_reader *wav, float *sample);

/* Writes one channel of 16 bits. Returns 0 on failure. */
int wav_write(FILE *file, uint32_t rate, const int16_t *samples, uint32_t count);

#endif
