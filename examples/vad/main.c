/* Prints the start and the end of each stretch of speech in a WAV file, in seconds. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "vad.h"
#include "wav.h"

#ifdef VAD_SPEECH_SCALE /* The network is in integers, and so is its output. */
typedef int8_t port_value;
#define THRESHOLD ((int)(0.5f / VAD_SPEECH_SCALE) + VAD_SPEECH_ZERO_POINT)
#else
typedef float port_value;
#define THRESHOLD 0.5f
#endif

enum { FRAMES_PER_SECOND = 100 };
enum { SHORTEST_SPEECH = 10, SHORTEST_PAUSE = 20 }; /* in frames */

/* The frames judged so far, and the speech that is not yet printed, if start < end. */
typedef struct {
  long now, start, end;
} segmenter;

static void end_segment(segmenter *s) {
  if (s->end - s->start >= SHORTEST_SPEECH) {
    printf("%ld.%02ld %ld.%02ld\n", s->start / FRAMES_PER_SECOND, s->start % FRAMES_PER_SECOND,
           s->end / FRAMES_PER_SECOND, s->end % FRAMES_PER_SECOND);
    fflush(stdout);
  }
  s->start = s->end;
}

static void add_frame(segmenter *s, port_value speech) {
  if (speech > THRESHOLD) {
    if (s->start == s->end) s->start = s->now;
    s->end = s->now + 1;
  }
  if (++s->now - s->end >= SHORTEST_PAUSE) end_segment(s);
}

static void detect(wav_reader *wav) {
  static vad_state network;
  segmenter segments = {1, 0, 0}; /* the first window is centred on frame 1 */
  float sample;
  port_value speech;

  vad_init(&network);
  while (wav_next(wav, &sample)) {
    const int16_t pcm = (int16_t)fminf(fmaxf(32768 * sample, INT16_MIN), INT16_MAX);
    if (vad_step(&network, &pcm, &speech)) add_frame(&segments, speech);
  }
  /* The convolution looks ahead, so the last frames are still inside it. */
  while (vad_flush(&network, &speech)) add_frame(&segments, speech);
  end_segment(&segments);
}

static int refuse(const char *path, const char *cause) {
  fprintf(stderr, "error: %s: %s\n", path, cause);
  return 2;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: detect FILE.wav, or - for standard input\n", stderr);
    return 2;
  }
  const char *path = argv[1];
  FILE *file = strcmp(path, "-") ? fopen(path, "rb") : stdin;
  wav_reader wav;
  if (!file) return refuse(path, strerror(errno));
  if (!wav_start(&wav, file)) return refuse(path, wav.error);
  if (wav.rate != VAD_SAMPLE_RATE)
    return refuse(path, "it needs 16000 Hz. Try: sox IN.wav -r 16000 OUT.wav");
  detect(&wav);
  return wav.error ? refuse(path, wav.error) : 0;
}
