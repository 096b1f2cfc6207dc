/* Drives the code that nnetgen generated under the name "net". */
#include "net.h"

#ifdef LPCNET
#define NET(name) net_sample_##name
#else
#define NET(name) net_##name
#endif

static _Alignas(64) NET(state) state;

int bench_open(const float *condition) {
  NET(init)(&state);
#ifdef LPCNET
  NET(set_condition)(&state, condition);
#endif
  return 0;
}

void bench_reset(void) { NET(reset)(&state); }

#if ON_DEMAND
void bench_step(const void *x, float *y) {
  NET(step)(&state, x);
  for (int i = 0; i < NET_SAMPLE_DUAL_FC_SIZE; i++) y[i] = NET(get_dual_fc)(&state, i);
}

/* As in a vocoder, each output chooses the next. */
void bench_tree(const void *x, float *y) {
  int node = 1;
  NET(step)(&state, x);
  while (node < NET_SAMPLE_DUAL_FC_SIZE) node = 2 * node + (NET(get_dual_fc)(&state, node) > 0.5f);
  *y = (float)node;
}
#elif STREAMS
void bench_step(const void *x, float *y) { NET(step)(&state, x, y); }
void bench_block(const void *x, float *y) { NET(process)(&state, BLOCK, x, y); }
#else
void bench_step(const void *x, void *y) { NET(run)(&state, x, y); }
#endif
