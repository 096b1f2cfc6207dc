/* What processor.js calls: one state for each channel, and one scratch for them all. */
#include "overdrive.h"

#define EXPORT(name) __attribute__((export_name(#name))) name

enum { CHANNELS = 2, FRAMES = 128 };

static overdrive_state states[CHANNELS];
static overdrive_scratch scratch;
static float dry[FRAMES], wet[FRAMES];

float *EXPORT(input)(void) { return dry; }
float *EXPORT(output)(void) { return wet; }

void EXPORT(start)(void) {
  for (int channel = 0; channel < CHANNELS; channel++) overdrive_init(&states[channel], &scratch);
}

void EXPORT(process)(int channel) { overdrive_process(&states[channel], FRAMES, dry, wet); }
