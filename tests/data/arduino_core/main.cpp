#include <stdlib.h>

#include "Arduino.h"

int main() {
  setup();
  loop();
  exit(0);
}
