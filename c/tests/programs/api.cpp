// solco.hpp, as C++17.
#include <string>
#include <thread>
#include <utility>

#include "check.h"
#include "solco.hpp"

namespace {

enum class Level : std::int8_t { low = -2 };

// Too long to be kept inside a std::string, so that the sanitizer sees a use after its end.
std::string long_text(char letter) { return std::string(20, letter); }

void arguments() {
  const solco::Session session("trace");
  const std::string text = "string";
  char buffer[16] = "buffer";
  const char *const none = nullptr;
  struct {
    unsigned bits : 3;
  } const packed{5};
  const auto [left, right] = std::pair(short{-1}, 2.5F);
  SOLCO_SCOPE("app", "values", "bool", true, "short", left, "float", right, "u64", 1ULL << 40U, "enum",
              Level::low, "bits", packed.bits, "pointer", reinterpret_cast<const int *>(16),
              solco_int("from C", 1));
  SOLCO_INSTANT("app", "texts", "literal", "literal", "buffer", buffer, "none", none, "string", text, "view",
                std::string_view(text).substr(0, 3), "empty", std::string_view(), "temporary",
                long_text('t'));
}

template <int index>
void templated() {
  SOLCO_INSTANT("app", index == 0 ? "zero" : "one");
}

void names() {
  const solco::Session session("trace");
  SOLCO_SCOPE("app", __func__);
  const char local[] = "local";
  const char *const constant = "constant";
  SOLCO_INSTANT("app", local);
  SOLCO_INSTANT("app", constant);
  char buffer[] = "buffer 0";
  for (const char *name : {"first", "second"}) {
    SOLCO_INSTANT("app", name);
    SOLCO_INSTANT("app", buffer);
    ++buffer[7];
  }
  SOLCO_INSTANT("app", long_text('n'));
  SOLCO_INSTANT("app", std::string_view("viewer", 4));
  templated<0>();
  templated<1>();
  int evaluated = 0;
  SOLCO_INSTANT("app", ++evaluated == 1 ? "once" : "again");
  CHECK(evaluated == 1);
}

void events() {
  const solco::Session session("trace");
  const std::uint64_t flow = solco_flow_new();
  {
    const auto scope = SOLCO_BEGIN("app", "send");
    CHECK(scope);
    scope.add("rows", 7, solco_flow(flow));
  }
  SOLCO_INSTANT("app", "receive", solco_flow_end(flow));

  const solco::Track reads("reads", solco::Track("disk"));
  SOLCO_COUNTER("io", "queued", 3, reads, solco_unit("count"));
  SOLCO_COUNTER("io", std::string("busy"), true);
  solco::Span span = SOLCO_SPAN("io", "read", "block", 9, reads);
  std::thread([moved = std::move(span)]() mutable {
    moved.end("bytes", 512);
    CHECK(!moved);
    moved.end("again", true);
  }).join();

  span = SOLCO_SPAN("io", "replaced");
  span = SOLCO_SPAN("io", "last");
  SOLCO_INSTANT("io", "after replacing");
  for (int index = 0; index < 3; ++index) SOLCO_FRAME("app", "frame", "index", index);
}

void sessions() {
  solco::Session failed("no folder/trace");
  CHECK(!failed && !failed.flush() && !failed.finish());
  CHECK(strstr(failed.error(), "no folder") != nullptr);

  solco::Session session("trace", "net");
  int evaluated = 0;
  const solco::Gpu gpu("GPU 0", 1.0);
  {
    SOLCO_SCOPE("db", std::to_string(++evaluated));
    SOLCO_SCOPE("db", "off", "key", ++evaluated);
    SOLCO_INSTANT("db", "off", "key", ++evaluated);
    SOLCO_COUNTER("db", "off", ++evaluated);
    SOLCO_FRAME("db", "off", "key", ++evaluated);
    CHECK(!SOLCO_BEGIN("db", "off", "key", ++evaluated));
    CHECK(!SOLCO_SPAN("db", "off", "key", ++evaluated));
    CHECK(SOLCO_GPU_STAGE(gpu, "queue", "db", "off", "key", ++evaluated).finish(1, 2));
  }
  CHECK(evaluated == 0 && SOLCO_ENABLED("net") && !SOLCO_ENABLED("db"));
  CHECK(session.set_categories("db") && session.flush());
  SOLCO_INSTANT("db", "on");
  CHECK(session.finish() && !session);

  session = solco::Session::flight_recorder("buffer", 8 << 20);
  SOLCO_INSTANT("db", "kept");
  CHECK(session.snapshot("snapshot"));
}

void gpu() {
  solco::Session session("trace");
  const solco::Gpu device("GPU 0", 1.0, 64, SOLCO_VULKAN);
  const std::uint64_t before = solco_now();
  CHECK(device.sync(before, before, solco_now()));
  solco::GpuStage stage = SOLCO_GPU_STAGE(device, "graphics", "render", "shadows", "lights", 3);
  const std::uint64_t first = solco_now();
  while (solco_now() < first + 200000) continue;
  CHECK(stage.finish(first, first + 200000));

  stage = SOLCO_GPU_STAGE(device, "graphics", "render", "abandoned");
  stage = {};
  std::uint64_t lost = 0;
  CHECK(session.finish(&lost) && lost == 1);
}

}  // namespace

int main(int argc, char **argv) {
  SCENARIO(arguments)
  SCENARIO(names)
  SCENARIO(events)
  SCENARIO(sessions)
  SCENARIO(gpu)
  return 2;
}
