/* Loads a plugin that has its own copy of the library, again and again, and prints how many bytes that leaks.
 */
#include <dlfcn.h>
#include <malloc.h>

#include "check.h"
#include "solco.h"

int main(int argc, char **argv) {
  CHECK(argc == 2);
  solco_session *session = solco_start("trace", "-*", NULL);
  size_t before = 0;
  for (int round = 0; round < 1100; ++round) {
    if (round == 100) before = mallinfo2().uordblks;
    void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    CHECK(plugin != NULL);
    solco_span *(*work)(int) = NULL;
    *(void **)&work = dlsym(plugin, "work");
    CHECK(work(round) == NULL);
    CHECK(dlclose(plugin) == 0);
    CHECK(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) == NULL);
  }
  printf("%ld", (long)(mallinfo2().uordblks - before));
  CHECK(solco_finish(session, NULL, NULL));
  return 0;
}
