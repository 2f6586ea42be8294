// Perfetto's C++ SDK, streaming to a file through its largest buffers.
#include <fcntl.h>

// The source of the C SDK holds the whole C++ SDK, and has no header for it.
#include "perfetto_c.cc"
#include "tracer.hpp"

PERFETTO_DEFINE_CATEGORIES(perfetto::Category("bench"));
PERFETTO_TRACK_EVENT_STATIC_STORAGE();

static std::unique_ptr<perfetto::TracingSession> session;

void start(const char *file) {
  perfetto::TracingInitArgs arguments;
  arguments.backends = perfetto::kInProcessBackend;
  arguments.shmem_size_hint_kb = 32 << 10;
  perfetto::Tracing::Initialize(arguments);
  perfetto::TrackEvent::Register();

  perfetto::TraceConfig config;
  config.add_buffers()->set_size_kb(64 << 10);
  config.set_write_into_file(true);
  config.set_file_write_period_ms(100);
  config.add_data_sources()->mutable_config()->set_name("track_event");
  session = perfetto::Tracing::NewTrace();
  session->Setup(config, open(file, O_RDWR | O_CREAT | O_TRUNC, 0600));
  session->StartBlocking();
}

void finish() {
  perfetto::TrackEvent::Flush();
  session->StopBlocking();
  session.reset();
}

void empty_scopes(std::uint64_t count) {
  for (std::uint64_t index = 0; index < count; ++index) {
    TRACE_EVENT("bench", "scope");
  }
}
