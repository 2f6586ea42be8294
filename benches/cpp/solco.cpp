// solco's session, with the default settings.
#include "solco.hpp"

#include <cstdlib>
#include <optional>

#include "tracer.hpp"

static std::optional<solco::Session> session;

void start(const char *file) { session.emplace(file); }

void finish() {
  std::uint64_t lost = 0;
  if (session->finish(&lost) && lost == 0) return;
  std::fprintf(stderr, "%llu events were lost. %s\n", static_cast<unsigned long long>(lost),
               session->error());
  std::exit(1);
}
