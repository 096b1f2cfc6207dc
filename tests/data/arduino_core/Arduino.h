/* As much of an Arduino core as the packaged sketch uses, for QEMU's boards. */
#include <stdint.h>
#include <stdio.h>
#include <time.h>

static inline unsigned long micros() { return (unsigned long)clock() * (1000000 / CLOCKS_PER_SEC); }
static inline unsigned long millis() { return micros() / 1000; }

static struct {
  operator bool() { return true; }
  void begin(long) {}
  void print(const char *text) { printf("%s", text); }
  void print(double number, int digits) { printf("%.*f", digits, number); }
  void println(const char *text) { puts(text); }
} Serial;

void setup();
void loop();
