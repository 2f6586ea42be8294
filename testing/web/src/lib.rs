//! What the page of `tests/web` can do. Each export returns a trace.
#![cfg(target_os = "unknown")]

mod gpu;

use std::cell::RefCell;

use solco::prelude::*;
use solco::{Output, SessionBuilder, Triggers};
use tracing::Instrument;
use tracing_subscriber::prelude::*;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console)]
    fn error(text: &str);
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &js_sys::Function, millis: u32);
}

#[wasm_bindgen(start)]
fn show_panics() {
    std::panic::set_hook(Box::new(|panic| error(&panic.to_string())));
}

async fn sleep(millis: u32) {
    let promise = js_sys::Promise::new(&mut |resolve, _| set_timeout(&resolve, millis));
    wasm_bindgen_futures::JsFuture::from(promise).await.unwrap();
}

fn start(bytes: usize) -> Session {
    Session::builder().in_memory(bytes).start().unwrap()
}

fn finish(session: Session) -> Vec<u8> {
    let trace = session.snapshot_bytes().unwrap();
    let report = session.finish().unwrap();
    assert!(report.is_clean(), "{report}");
    trace
}

/// Most of it happens within one step of the clock.
#[wasm_bindgen]
pub async fn every_kind() -> Vec<u8> {
    tracing_subscriber::registry().with(solco::tracing::layer()).init();
    let builder = SessionBuilder::from_env().unwrap().in_memory(8 << 20).process_counters(true);
    let (session, lock) = (builder.start().unwrap(), solco::sync::Mutex::new(0));
    for round in 0..50 {
        trace_event!("app", "round", round);
        assert_eq!(decoder::decode(&[(2, 7)]), [7, 7]);
        *lock.lock() += 1;
        trace_counter!("app", "rounds", round);
    }
    let request = |id| {
        trace_task!("app", "request", id).wrap(async {
            drop(trace_span!("app", "first"));
            drop(trace_span!("app", "second"));
            trace_task!("app", "query").wrap(sleep(30)).await;
        })
    };
    request(1).await;
    request(2).await;
    let instrumented = async {
        tracing::info_span!("parse").in_scope(|| tracing::info!("parsed"));
        sleep(300).await;
    };
    instrumented.instrument(tracing::info_span!("load")).await;
    finish(session)
}

fn memory_bytes() -> usize {
    core::arch::wasm32::memory_size::<0>() << 16
}

/// Never returns to the event loop. The last event says how much the module's memory has grown since it was warm.
#[wasm_bindgen]
pub fn flat_out() -> Vec<u8> {
    let session = start(1 << 20);
    trace_event!("app", "life");
    let steps =
        |range: std::ops::Range<u32>| range.for_each(|n| drop(trace_scope!("app", "step", n)));
    steps(0..100_000);
    let warm = memory_bytes();
    steps(100_000..1_000_000);
    trace_instant!("app", "memory", warm, growth = memory_bytes() - warm);
    finish(session)
}

thread_local!(static WRITTEN: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

struct Collector;

impl std::io::Write for Collector {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        trace_event!("app", "inside the writer");
        WRITTEN.with_borrow_mut(|written| written.write(bytes))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// What a writer has been given by the timer alone, and then by a second output.
#[wasm_bindgen]
pub async fn unasked() -> Vec<u8> {
    let session = Session::builder().writer(Collector).ring_size(4096).start().unwrap();
    let other = session.add_output(Output::writer(std::io::sink())).unwrap();
    (0..1000).for_each(|_| drop(trace_scope!("app", "step")));
    while !WRITTEN.with_borrow(|written| written.windows(4).any(|it| it == b"last")) {
        trace_instant!("app", "last");
        sleep(100).await;
    }
    assert!(other.finish().unwrap().events_written > 1000);
    WRITTEN.take()
}

#[wasm_bindgen]
pub fn refusals() -> Vec<String> {
    let memory = || Session::builder().in_memory(1 << 20);
    let builders = [
        Session::builder().file("trace"),
        Session::builder().shared_memory("buffer", 1 << 20),
        memory().listen(true),
        memory().triggers(Triggers::new("slow")),
        memory().stacks(true),
    ];
    builders.into_iter().map(|builder| builder.start().unwrap_err().to_string()).collect()
}

/// A session that lasts across the calls below.
#[wasm_bindgen]
pub struct Recording(Session);

#[wasm_bindgen]
impl Recording {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self(start(1 << 20))
    }

    /// Returns the id of an arrow that starts here.
    pub fn send(&self) -> u64 {
        let flow = Flow::new();
        trace_event!("app", "send"; flow = flow);
        flow.id()
    }

    pub fn receive(&self, flow: u64) {
        trace_event!("app", "receive"; flow_end = Flow::from_id(flow));
    }

    pub fn finish(self) -> Vec<u8> {
        finish(self.0)
    }
}

impl Default for Recording {
    fn default() -> Self {
        Self::new()
    }
}

#[wasm_bindgen]
pub fn merge(page: &[u8], first: &[u8], second: &[u8]) -> Result<Vec<u8>, JsError> {
    Ok(solco::web::merge(&[page, first, second])?)
}

#[wasm_bindgen]
pub fn download(trace: &[u8]) -> Result<(), JsError> {
    Ok(solco::web::download(trace, "my page.perfetto-trace")?)
}

#[wasm_bindgen]
pub fn open_in(address: &str, trace: &[u8]) -> Result<(), JsError> {
    Ok(solco::web::open_in(address, trace, "my page")?)
}
