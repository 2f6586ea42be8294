//! Each tracer, with the best of its ordinary settings for writing scopes to a file.

use std::fs::File;
use std::hint::black_box;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use dial9::core::clock_monotonic_ns;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::count;

pub const TEXT: &str = "sixteen bytes.ok";

pub trait Tracer {
    const HAS_ARGUMENTS: bool = true;
    /// Whether it can be compiled in and not record.
    const HAS_OFF: bool = true;

    /// Starts recording into `folder`, and returns what finishes and closes the file.
    fn start(folder: &Path) -> impl FnOnce();
    /// Sets up as far as a program must that is not being traced.
    fn stay_off() {}
    fn before_thread(_scopes: usize) {}
    fn after_thread() {}
    fn empty(index: u64);
    fn two_arguments(_index: u64) {}

    /// How many scopes `file` holds, if its format is one that is read here.
    fn count(file: &[u8]) -> Option<u64> {
        Some(count::perfetto_begins(file))
    }
}

pub struct Solco;

impl Tracer for Solco {
    fn start(folder: &Path) -> impl FnOnce() {
        let session = solco::Session::builder().file(folder.join("trace")).start().unwrap();
        || drop(session.finish().unwrap())
    }

    #[inline(always)]
    fn empty(_: u64) {
        solco::trace_event!("bench", "span");
    }

    #[inline(always)]
    fn two_arguments(index: u64) {
        solco::trace_event!("bench", "span", index, text = black_box(TEXT));
    }

    /// Without the slices that show its own waits.
    fn count(file: &[u8]) -> Option<u64> {
        Some(count::perfetto_begins(file) - count::occurrences(file, b"solco: ring full"))
    }
}

pub struct Sparkles;

impl Tracer for Sparkles {
    const HAS_ARGUMENTS: bool = false;
    const HAS_OFF: bool = false;

    fn start(folder: &Path) -> impl FnOnce() {
        // It writes into the current folder.
        std::env::set_current_dir(folder).unwrap();
        let guard = sparkles::init_default();
        || drop(guard)
    }

    #[inline(always)]
    fn empty(_: u64) {
        let _range = sparkles_macro::range_event_start!("span");
    }

    fn count(_: &[u8]) -> Option<u64> {
        None
    }
}

/// With no viewer connected, Tracy keeps its events in memory and writes no file.
pub struct Tracy;

impl Tracer for Tracy {
    const HAS_OFF: bool = false;

    fn start(_: &Path) -> impl FnOnce() {
        tracy_client::Client::start();
        || ()
    }

    #[inline(always)]
    fn empty(_: u64) {
        let _span = tracy_client::span!("span");
    }

    #[inline(always)]
    fn two_arguments(index: u64) {
        let span = tracy_client::span!("span");
        span.emit_value(index);
        span.emit_text(black_box(TEXT));
    }
}

/// dial9's own way to time something is one custom event with its duration, in its own format.
pub struct Dial9;

#[derive(dial9::format::TraceEvent)]
struct Empty {
    #[traceevent(timestamp)]
    start: u64,
    duration: u64,
}

#[derive(dial9::format::TraceEvent)]
struct TwoArguments {
    #[traceevent(timestamp)]
    start: u64,
    duration: u64,
    index: u64,
    text: dial9::format::InternedString,
}

/// Interns its text, which spares the allocation of a `String`.
#[derive(Clone, Copy)]
struct WithText(u64, u64, u64, &'static str);

impl dial9::core::Encodable for WithText {
    fn encode(&self, encoder: &mut dial9::core::ThreadLocalEncoder<'_>) {
        let (Self(start, duration, index, _), text) = (*self, encoder.intern_string(self.3));
        encoder.encode(&TwoArguments { start, duration, index, text });
    }
}

static DIAL9: OnceLock<dial9::Dial9Handle> = OnceLock::new();

impl Tracer for Dial9 {
    const HAS_OFF: bool = false;

    fn start(folder: &Path) -> impl FnOnce() {
        let file = dial9::DiskBuffer::single_file(folder.join("trace.bin")).unwrap();
        let recorder = dial9::recorder(file).build();
        DIAL9.get_or_init(|| recorder.handle().clone());
        || drop(recorder)
    }

    #[inline(always)]
    fn empty(_: u64) {
        let start = clock_monotonic_ns();
        DIAL9.wait().record_event(Empty { start, duration: clock_monotonic_ns() - start });
    }

    #[inline(always)]
    fn two_arguments(index: u64) {
        let (start, text) = (clock_monotonic_ns(), black_box(TEXT));
        DIAL9.wait().record_event(WithText(start, clock_monotonic_ns() - start, index, text));
    }

    fn count(file: &[u8]) -> Option<u64> {
        let mut count = 0;
        let each = |name: &str| u64::from(matches!(name, "Empty" | "TwoArguments"));
        dial9::format::Decoder::new(file)?.for_each_event(|it| count += each(it.name)).ok()?;
        Some(count)
    }
}

pub struct PerfettoRecorder;

static RECORDED: Mutex<Vec<perfetto_recorder::ThreadTraceData>> = Mutex::new(Vec::new());

impl Tracer for PerfettoRecorder {
    fn start(folder: &Path) -> impl FnOnce() {
        perfetto_recorder::start().unwrap();
        || {
            let mut builder = perfetto_recorder::TraceBuilder::new().unwrap();
            RECORDED
                .lock()
                .unwrap()
                .iter()
                .for_each(|thread| _ = builder.process_thread_data(thread));
            builder.write_to_file(folder.join("trace")).unwrap();
        }
    }

    fn before_thread(spans: usize) {
        perfetto_recorder::current_thread_reserve(spans * (perfetto_recorder::EVENTS_PER_SPAN + 4));
    }

    fn after_thread() {
        RECORDED.lock().unwrap().push(perfetto_recorder::ThreadTraceData::take_current_thread());
    }

    #[inline(always)]
    fn empty(_: u64) {
        perfetto_recorder::scope!("span");
    }

    #[inline(always)]
    fn two_arguments(index: u64) {
        perfetto_recorder::scope!("span", index = index, text = black_box(TEXT));
    }
}

#[inline(always)]
fn tracing_empty() {
    let _span = tracing::info_span!("span").entered();
}

#[inline(always)]
fn tracing_two_arguments(index: u64) {
    let _span = tracing::info_span!("span", index, text = black_box(TEXT)).entered();
}

pub struct TracingPerfettoFile;

impl Tracer for TracingPerfettoFile {
    fn start(folder: &Path) -> impl FnOnce() {
        let builder = tracing_perfetto_file::PerfettoLayer::builder(
            File::create(folder.join("trace")).unwrap(),
        );
        let builder = builder.span_mode(tracing_perfetto_file::SpanMode::ThreadTracks);
        let (layer, guard) = builder.with_debug_annotations().build();
        tracing_subscriber::registry().with(layer).init();
        move || guard.flush().unwrap()
    }

    #[inline(always)]
    fn empty(_: u64) {
        tracing_empty();
    }

    #[inline(always)]
    fn two_arguments(index: u64) {
        tracing_two_arguments(index);
    }
}

pub struct TracingChrome;

impl Tracer for TracingChrome {
    fn start(folder: &Path) -> impl FnOnce() {
        let builder = tracing_chrome::ChromeLayerBuilder::new().file(folder.join("trace"));
        let (layer, guard) = builder.include_args(true).include_locations(false).build();
        tracing_subscriber::registry().with(layer).init();
        || drop(guard)
    }

    #[inline(always)]
    fn empty(_: u64) {
        tracing_empty();
    }

    #[inline(always)]
    fn two_arguments(index: u64) {
        tracing_two_arguments(index);
    }

    fn count(file: &[u8]) -> Option<u64> {
        Some(count::occurrences(file, b"\"ph\":\"B\""))
    }
}

pub use sdk::PerfettoSdk;

mod sdk {
    use std::path::Path;
    use std::time::Duration;

    use perfetto_sdk::heap_buffer::HeapBuffer;
    use perfetto_sdk::pb_msg::{PbMsg, PbMsgWriter};
    use perfetto_sdk::producer::{Backends, Producer, ProducerInitArgsBuilder};
    use perfetto_sdk::protos::config::data_source_config::DataSourceConfig;
    use perfetto_sdk::protos::config::trace_config::{
        TraceConfig, TraceConfigBufferConfig, TraceConfigDataSource,
    };
    use perfetto_sdk::protos::config::track_event::track_event_config::TrackEventConfig;
    use perfetto_sdk::tracing_session::TracingSession;
    use perfetto_sdk::track_event::{EventContext, TrackEvent, TrackEventDebugArg};

    perfetto_sdk::track_event_categories! {
        pub mod perfetto_te_ns {
            ("bench", "The benchmark", []),
        }
    }

    pub struct PerfettoSdk;

    /// Streams to `path`, through buffers large enough to lose nothing.
    fn config(path: &Path) -> Vec<u8> {
        let writer = PbMsgWriter::new();
        let heap = HeapBuffer::new(writer.stream_writer());
        let mut message = PbMsg::new(&writer).unwrap();
        let mut config = TraceConfig { msg: &mut message };
        config.set_buffers(|buffer: &mut TraceConfigBufferConfig| _ = buffer.set_size_kb(64 << 10));
        config
            .set_write_into_file(true)
            .set_file_write_period_ms(100)
            .set_output_path(path.to_str().unwrap());
        config.set_data_sources(|source: &mut TraceConfigDataSource| {
            source.set_config(|source: &mut DataSourceConfig| {
                source.set_name("track_event");
                source.set_track_event_config(|events: &mut TrackEventConfig| {
                    _ = events.set_enabled_categories("bench")
                });
            });
        });
        message.finalize();
        let mut bytes = vec![0; writer.stream_writer().get_written_size()];
        heap.copy_into(&mut bytes);
        bytes
    }

    impl super::Tracer for PerfettoSdk {
        fn stay_off() {
            Producer::init(
                ProducerInitArgsBuilder::new()
                    .backends(Backends::IN_PROCESS)
                    .shmem_size_hint_kb(16 << 10)
                    .build(),
            );
            TrackEvent::init();
            perfetto_te_ns::register().unwrap();
        }

        fn start(folder: &Path) -> impl FnOnce() {
            Self::stay_off();
            let mut session = TracingSession::in_process().unwrap();
            session.setup(&config(&folder.join("trace")));
            session.start_blocking();
            move || {
                session.flush_blocking(Duration::from_secs(5));
                session.stop_blocking();
            }
        }

        #[inline(always)]
        fn empty(_: u64) {
            perfetto_sdk::scoped_track_event!("bench", "span");
        }

        #[inline(always)]
        fn two_arguments(index: u64) {
            perfetto_sdk::scoped_track_event!("bench", "span", |context: &mut EventContext| {
                context.add_debug_arg("index", TrackEventDebugArg::Uint64(index));
                context.add_debug_arg(
                    "text",
                    TrackEventDebugArg::String(std::hint::black_box(super::TEXT)),
                );
            });
        }
    }
}
