// With SOLCO_DISABLE, this must become the same code as with PLAIN, and give no warning.
#ifndef PLAIN
#include "solco_perfetto.hpp"

static int only_for_tracing(int value) { return value + 1; }
#endif

int work(int value);

int marked(int value) {
#ifndef PLAIN
  const int unused = 3;
  const solco::Session session("marker");
  const solco::Track track("marker");
  const solco::Gpu gpu("marker", 1.0);
  SOLCO_SCOPE("marker", std::string(99, 'm'), "marker", only_for_tracing(unused), "marker", work(0));
  const auto scope = SOLCO_BEGIN("marker", "marker", solco_flow(solco_flow_new()));
  auto span = SOLCO_SPAN("marker", "marker", track);
  auto stage = SOLCO_GPU_STAGE(gpu, "marker", "marker", "marker");
  SOLCO_INSTANT("marker", "marker", solco_at(solco_now()));
  SOLCO_COUNTER("marker", "marker", work(0));
  SOLCO_FRAME("marker", "marker");
  if (SOLCO_ENABLED("marker") || TRACE_EVENT_CATEGORY_ENABLED("marker")) work(0);
  TRACE_EVENT("marker", "marker", "marker", work(0));
  TRACE_EVENT_BEGIN("marker", "marker", perfetto::Track(1));
  TRACE_EVENT_END("marker", perfetto::Track(1));
  TRACE_EVENT_END("marker");
  TRACE_EVENT_INSTANT("marker", "marker");
  TRACE_COUNTER("marker", "marker", work(0));
#endif
  return work(value) + 1;
}
