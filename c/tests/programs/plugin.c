/* It is built twice, with two values of NAME, so that other code is loaded at the same address. */
#include "solco.h"

solco_span *work(int round) {
  const solco_scope scope = SOLCO_BEGIN("plugin", NAME, solco_int("round", round));
  SOLCO_END(scope);
  return SOLCO_SPAN_BEGIN("plugin", "outlives " NAME);
}
