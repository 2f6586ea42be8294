// Takes the loop from the plugin that the variable PLUGIN names.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "tracer.hpp"

void empty_scopes(std::uint64_t count) {
  static void *const plugin = dlopen(std::getenv("PLUGIN"), RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    std::exit(1);
  }
  reinterpret_cast<decltype(&empty_scopes)>(dlsym(plugin, "empty_scopes"))(count);
}
