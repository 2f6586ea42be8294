// An audio host that loads an effect written in Rust. Both record into one trace.
#include <dlfcn.h>

#include <cstdio>
#include <solco.hpp>

int main(int argc, char **argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: host PLUGIN\n");
    return 2;
  }
  const solco::Session session("host.perfetto-trace");
  if (!session) {
    std::fprintf(stderr, "%s\n", session.error());
    return 1;
  }

  void *const plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  void *const symbol = plugin == nullptr ? nullptr : dlsym(plugin, "process");
  if (symbol == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  const auto process = reinterpret_cast<void (*)(float(*)[256])>(symbol);

  for (int block = 0; block < 8; ++block) {
    SOLCO_SCOPE("host", "render", "block", block);
    float samples[256];
    {
      SOLCO_SCOPE("host", "mix");
      for (float &sample : samples) sample = static_cast<float>(block) / 4;
    }
    process(&samples);
  }

  dlclose(plugin);
  std::puts("Open host.perfetto-trace at https://ui.perfetto.dev");
}
