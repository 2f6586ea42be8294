// solco's loop, which is built both into the program and as a plugin.
#include "solco.hpp"
#include "tracer.hpp"

void empty_scopes(std::uint64_t count) {
  for (std::uint64_t index = 0; index < count; ++index) {
    SOLCO_SCOPE("bench", "scope");
  }
}
