// Code that is written for Perfetto's C++ SDK, apart from its sessions.
#include <thread>

#include "check.h"
#include "solco_perfetto.hpp"

PERFETTO_DEFINE_CATEGORIES(perfetto::Category("render").SetDescription("Drawing"),
                           perfetto::Category("net").SetTags("io", "verbose"));
PERFETTO_TRACK_EVENT_STATIC_STORAGE();
PERFETTO_DEFINE_CATEGORIES_IN_NAMESPACE(audio, perfetto::Category("audio"));
PERFETTO_TRACK_EVENT_STATIC_STORAGE_IN_NAMESPACE(audio);
PERFETTO_USE_CATEGORIES_FROM_NAMESPACE(audio);

namespace {

void slices() {
  PERFETTO_USE_CATEGORIES_FROM_NAMESPACE_SCOPED(audio);
  const solco::Session session("trace");
  CHECK(perfetto::TrackEvent::Register() && audio::TrackEvent::Register());
  TRACE_EVENT_END("render");
  {
    TRACE_EVENT("render", "draw", "player", 3, "mode", perfetto::DynamicString(std::string(20, 'm')));
    TRACE_EVENT_BEGIN("render", perfetto::DynamicString{std::string(20, 'd')}, "first", 1);
    TRACE_EVENT_BEGIN("net", perfetto::StaticString{"static"});
    TRACE_EVENT_INSTANT("render", perfetto::DynamicString("marker", 4));
    TRACE_EVENT_END("net");
    TRACE_EVENT_END("render", "last", 2);
    TRACE_EVENT(TRACE_DISABLED_BY_DEFAULT("render"), "left out");
  }

  const int job = 0;
  TRACE_EVENT_INSTANT("net", "a", perfetto::Flow::ProcessScoped(1), perfetto::Flow::FromPointer(&job));
  TRACE_EVENT_INSTANT("net", "b", perfetto::Flow::Global(1));
  TRACE_EVENT_INSTANT("net", "c", perfetto::TerminatingFlow::ProcessScoped(1));
  TRACE_EVENT_INSTANT("net", "d", perfetto::TerminatingFlow::Global(1), "key", 1);
  TRACE_EVENT("net", "e", perfetto::TerminatingFlow::FromPointer(&job));
  perfetto::TrackEvent::Flush();
}

void tracks() {
  const solco::Session session("trace");
  const std::uint64_t now = perfetto::TrackEvent::GetTraceTimeNs();
  TRACE_EVENT_INSTANT("net", "now", now, "now", now);

  TRACE_EVENT_END("net", perfetto::Track(7), now);
  TRACE_EVENT_BEGIN("net", "outer", perfetto::Track(7), now + 10, "first", 1);
  TRACE_EVENT_BEGIN("net", "beside", perfetto::Track::Global(7), now + 15);
  TRACE_EVENT_BEGIN("net", "inner", perfetto::Track(7), now + 20);
  std::thread([now] {
    TRACE_EVENT_END("net", perfetto::Track(7), now + 30);
    TRACE_EVENT_END("net", perfetto::Track(7), now + 40, "last", 2);
  }).join();
  TRACE_EVENT_END("net", perfetto::Track::Global(7), now + 50);

  static constexpr perfetto::NamedTrack disk("disk");
  const perfetto::NamedTrack reads(perfetto::DynamicString(std::string("reads")), 1, disk);
  TRACE_EVENT_INSTANT("net", "timed", reads, now + 60);
  TRACE_EVENT_INSTANT("net", "on the process", perfetto::ProcessTrack::Current());
  TRACE_EVENT_INSTANT("net", "on a long name",
                      perfetto::NamedTrack(perfetto::DynamicString(std::string(999, 'x'))));
  TRACE_EVENT_BEGIN("net", "by pointer", perfetto::Track::FromPointer(reinterpret_cast<void *>(16), disk));
  TRACE_EVENT_END("net", perfetto::Track::FromPointer(reinterpret_cast<void *>(16), disk));
  TRACE_EVENT("net", "scoped", reads);

  constexpr auto memory = perfetto::CounterTrack("memory").set_unit(perfetto::CounterTrack::UNIT_SIZE_BYTES);
  TRACE_COUNTER("net", memory, now + 70, 1024);
  TRACE_COUNTER("net", "plain", 1);
  TRACE_COUNTER("net", perfetto::CounterTrack("rate", "fps", disk), 59.5);
  TRACE_COUNTER("net", perfetto::CounterTrack(perfetto::DynamicString(std::string(20, 'c'))), -2);
}

void nulls() {
  const solco::Session session("trace");
  const char *const null = nullptr;
  TRACE_EVENT_INSTANT("net", "values", "dynamic", perfetto::DynamicString(null), "measured",
                      perfetto::DynamicString(null, 5), "static", perfetto::StaticString(null), "empty",
                      perfetto::DynamicString(std::string_view()));
  TRACE_EVENT_INSTANT("net", perfetto::DynamicString(null),
                      perfetto::NamedTrack(perfetto::DynamicString(null)));
}

void filters() {
  solco::Session session("trace", "net");
  CHECK(TRACE_EVENT_CATEGORY_ENABLED("net") && !TRACE_EVENT_CATEGORY_ENABLED("render"));
  TRACE_EVENT_BEGIN("net", "on the thread");
  TRACE_EVENT_BEGIN("net", "on a track", perfetto::Track(1));

  std::uint64_t evaluated = 0;
  TRACE_EVENT("render", "off", "key", ++evaluated);
  TRACE_EVENT_INSTANT("render", "off", "key", ++evaluated);
  TRACE_COUNTER("render", "off", ++evaluated);
  TRACE_EVENT_BEGIN("render", "off", "key", ++evaluated);
  TRACE_EVENT_END("render", "key", ++evaluated);
  TRACE_EVENT_BEGIN("render", "off", perfetto::Track(++evaluated));
  TRACE_EVENT_END("render", perfetto::Track(++evaluated));
  CHECK(evaluated == 0);
  TRACE_EVENT_INSTANT("net", "inside");

  CHECK(session.set_categories("render"));
  TRACE_EVENT_BEGIN("net", "off");
  TRACE_EVENT_BEGIN("net", "off", perfetto::Track(1));
  TRACE_EVENT_END("net");
  TRACE_EVENT_END("net", perfetto::Track(1));
  TRACE_EVENT_INSTANT("render", "still inside");
  TRACE_EVENT_END("net");
  TRACE_EVENT_END("net", perfetto::Track(1));
  TRACE_EVENT_INSTANT("render", "after");
}

}  // namespace

int main(int argc, char **argv) {
  SCENARIO(slices)
  SCENARIO(tracks)
  SCENARIO(nulls)
  SCENARIO(filters)
  return 2;
}
