/* Streams STEPS steps of IN inputs and OUT outputs, for wasm.mjs. */
#include "net.h"

#define EXPORT(name) __attribute__((export_name(#name))) name

static net_state state;
static float x[STEPS * IN], y[STEPS * OUT];

float *EXPORT(inputs)(void) { return x; }
float *EXPORT(outputs)(void) { return y; }
int EXPORT(output_bytes)(void) { return sizeof y; }

void EXPORT(step)(void) {
  net_init(&state);
  for (int t = 0; t < STEPS; t++) net_step(&state, x + t * IN, y + t * OUT);
}

void EXPORT(process)(void) {
  net_init(&state);
  net_process(&state, STEPS, x, y);
}
