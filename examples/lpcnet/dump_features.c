/* Reads floats in the range of 16-bit samples, and writes their features, for training. */
#include <stdio.h>

#include "analysis.h"

int main(void) {
  static analyser analysis;
  frame_features features;
  float samples[FRAME];
  analyser_init(&analysis);
  while (fread(samples, sizeof samples, 1, stdin)) {
    analyse(&analysis, samples, &features);
    fwrite(&features, sizeof features, 1, stdout);
  }
  return 0;
}
