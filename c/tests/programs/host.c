/* Loads and unloads two plugins in turn, while the library stays. */
#include <dlfcn.h>

#include "check.h"
#include "solco.h"

int main(int argc, char **argv) {
  CHECK(argc == 3);
  solco_session *session = solco_start("trace", NULL, NULL);
  for (int round = 0; round < 100; ++round) {
    const char *path = argv[1 + round % 2];
    const solco_scope scope = SOLCO_BEGIN("host", "round");
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CHECK(plugin != NULL);
    solco_span *(*work)(int) = NULL;
    *(void **)&work = dlsym(plugin, "work");
    solco_span *span = work(round);
    CHECK(dlclose(plugin) == 0);
    CHECK(dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
    /* This visits every callsite. */
    CHECK(solco_set_categories(session, round % 2 == 0 ? "host,plugin" : "*", NULL));
    SOLCO_SPAN_END(span);
    SOLCO_END(scope);
  }
  CHECK(solco_finish(session, NULL, NULL));
  return 0;
}
