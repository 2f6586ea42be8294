// Each line with a comment must fail to compile, with a message that has the comment's words.
// clang-format off
#include "solco_perfetto.hpp"

void refused(const char *category, const std::vector<int> &list, const solco::Track &track) {
  SOLCO_INSTANT(category, "name");  // constant expression
  SOLCO_INSTANT("app", 7);  // a name must be
  SOLCO_INSTANT("app", "name", "list", list);  // a value must be
  SOLCO_INSTANT("app", "name", "key");  // and then its value
  SOLCO_COUNTER("app", "name", "text");  // value is a number
  SOLCO_SCOPE("app", "name", track);  // use SOLCO_SPAN
  SOLCO_SCOPE("app", "name", 5);  // expected an option
  TRACE_EVENT("app", "name", [](auto) {});  // expected an option
  TRACE_EVENT("app", "name", [](perfetto::EventContext) {});  // not in a lambda
  TRACE_EVENT("app", "name", 1UL);  // needs a track
  TRACE_EVENT_BEGIN("app", "name", 1L);  // needs a track
  TRACE_EVENT_END("app", 1U);  // needs a track
  TRACE_EVENT_INSTANT("app,net", "name");  // not a group
  TRACE_COUNTER("app", "name", 1.5, 1);  // a timestamp is
  perfetto::Category::Group("app,net");  // has one category
  perfetto::DynamicCategory *dynamic;  // must be a constant
  perfetto::ThreadTrack::Current();  // leave the track out
  perfetto::Track(1).Serialize();  // with NamedTrack
  perfetto::CounterTrack("name").set_unit_multiplier(2);  // multiply
  perfetto::CounterTrack("name").set_is_incremental();  // running total
  perfetto::Tracing::NewTrace();  // solco::Session
}
