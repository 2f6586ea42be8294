// Tracy with no viewer connected. It keeps its events in memory, and writes no file.
#include "tracy/Tracy.hpp"
#include "tracer.hpp"

void start(const char * /*file*/) {}
void finish() {}

void empty_scopes(std::uint64_t count) {
  for (std::uint64_t index = 0; index < count; ++index) {
    ZoneScopedN("scope");
  }
}
