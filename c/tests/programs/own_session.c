/* A plugin that starts a session of its own, and leaves it running. */
#include "check.h"
#include "solco.h"

void record(void) {
  CHECK(solco_start("plugin", NULL, NULL) != NULL);
  SOLCO_INSTANT("plugin", "in the plugin");
}
