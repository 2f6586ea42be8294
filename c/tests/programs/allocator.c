/* Replaces malloc with one that traces, also for solco's own allocations. */
#include "check.h"
#include "solco.h"

/* glibc's own, by its second name. */
void *real_malloc(size_t bytes) __asm__("__libc_malloc");

void *malloc(size_t bytes) {
  const solco_arg n = solco_uint("bytes", bytes);
  SOLCO_INSTANT("heap", "malloc", n, n, n, n, n, n, n, n, n);
  return real_malloc(bytes);
}

int main(void) {
  solco_session *session = solco_start("trace", NULL, NULL);
  void *volatile block = malloc(12345);
  free(block);
  CHECK(solco_finish(session, NULL, NULL));
  return 0;
}
