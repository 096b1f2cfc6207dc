#include "wav.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum { PCM = 1, IEEE_FLOAT = 3, EXTENSIBLE = 0xfffe };
enum { EXTENSIBLE_FORMAT_BYTES = 40 };

/* A program that writes to a pipe cannot know the length, and gives 0 or about 2 GiB and more. */
#define UNKNOWN_LENGTH 0x7fff0000u

static int fail(wav_reader *wav, const char *error) {
  wav->error = ferror(wav->file) ? strerror(errno) : error;
  return 0;
}

static int take(wav_reader *wav, unsigned char *bytes, size_t size) {
  return fread(bytes, 1, size, wav->file) == size;
}

static uint32_t little_endian(const unsigned char *bytes, uint32_t size) {
  uint32_t value = 0;
  while (size--) value = value << 8 | bytes[size];
  return value;
}

static int parse_format(wav_reader *wav, const unsigned char *format) {
  uint32_t encoding = little_endian(format, 2);
  if (encoding == EXTENSIBLE) encoding = little_endian(format + 24, 2);
  const uint32_t size = (little_endian(format + 14, 2) + 7) / 8;
  wav->channels = little_endian(format + 2, 2);
  wav->rate = little_endian(format + 4, 4);
  wav->sample_bytes = size;
  wav->is_float = encoding == IEEE_FLOAT;
  if (wav->is_float ? size != 4 && size != 8 : encoding != PCM || size < 1 || size > 4)
    return fail(wav, "its samples are not plain integers or floats: convert it to 16-bit PCM");
  if (!wav->channels || little_endian(format + 12, 2) != wav->channels * size)
    return fail(wav, "its header is damaged");
  return 1;
}

int wav_start(wav_reader *wav, FILE *file) {
  unsigned char header[12];
  *wav = (wav_reader){.file = file};
  if (!take(wav, header, 12) || memcmp(header, "RIFF", 4) || memcmp(header + 8, "WAVE", 4))
    return fail(wav, "it is not a RIFF WAV file");
  while (take(wav, header, 8)) {
    const uint32_t size = little_endian(header + 4, 4);
    if (!memcmp(header, "data", 4)) {
      wav->bytes_left = size;
      wav->has_length = size && size < UNKNOWN_LENGTH;
      return wav->channels ? 1 : fail(wav, "its samples come before their format");
    }
    /* Only a chunk's start matters. One of odd length is followed by a byte of padding. */
    unsigned char start[EXTENSIBLE_FORMAT_BYTES] = {0};
    for (uint64_t i = 0; i < (uint64_t)size + size % 2; i++) {
      const int byte = getc(file);
      if (byte == EOF) return fail(wav, "it ends before its samples");
      if (i < sizeof start) start[i] = (unsigned char)byte;
    }
    if (!memcmp(header, "fmt ", 4) && !parse_format(wav, start)) return 0;
  }
  return fail(wav, "it ends before its samples");
}

static float decode(const wav_reader *wav, const unsigned char *bytes) {
  const uint32_t size = wav->sample_bytes;
  if (size == 8) {
    const uint64_t bits = (uint64_t)little_endian(bytes + 4, 4) << 32 | little_endian(bytes, 4);
    double value;
    memcpy(&value, &bits, sizeof value);
    return (float)value;
  }
  const uint32_t bits = little_endian(bytes, size) << (32 - 8 * size);
  if (wav->is_float) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }
  /* Single bytes are unsigned, and wider samples signed. */
  return (float)(int32_t)(size == 1 ? bits ^ 0x80000000u : bits) / 2147483648.0f;
}

int wav_next(wav_reader *wav, float *sample) {
  const uint32_t size = wav->channels * wav->sample_bytes;
  if (wav->has_length && wav->bytes_left < size) return 0;
  wav->bytes_left -= size;
  float sum = 0;
  for (uint32_t channel = 0; channel < wav->channels; channel++) {
    unsigned char bytes[8];
    if (!take(wav, bytes, wav->sample_bytes))
      return fail(wav, wav->has_length ? "it is shorter than its header says" : NULL);
    sum += decode(wav, bytes);
  }
  if (!isfinite(sum)) return fail(wav, "a sample is NaN or infinite");
  sum /= (float)wav->channels;
  *sample = sum < -1 ? -1 : sum > 1 ? 1 : sum;
  return 1;
}

static void put(FILE *file, uint32_t value, int size) {
  for (; size > 0; size--, value >>= 8) putc((int)(value & 0xff), file);
}

int wav_write(FILE *file, uint32_t rate, const int16_t *samples, uint32_t count) {
  fputs("RIFF", file), put(file, 36 + 2 * count, 4);
  fputs("WAVEfmt ", file), put(file, 16, 4), put(file, PCM, 2), put(file, 1, 2);
  put(file, rate, 4), put(file, 2 * rate, 4), put(file, 2, 2), put(file, 16, 2);
  fputs("data", file), put(file, 2 * count, 4);
  for (uint32_t i = 0; i < count; i++) put(file, (uint16_t)samples[i], 2);
  return !ferror(file);
}
