/* What the test programs share. Each runs the scenario that its argument names, in the test's folder. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

#define SCENARIO(function)                            \
  if (argc == 2 && strcmp(argv[1], #function) == 0) { \
    (function)();                                     \
    return 0;                                         \
  }

static inline void fail(const char *file, int line, const char *condition) {
  fprintf(stderr, "%s:%d: this is false: %s\n", file, line, condition);
  abort();
}

#endif
