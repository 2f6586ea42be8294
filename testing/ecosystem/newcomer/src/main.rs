//! A first program with solco, which meets each of the platform's calls. `verify` checks its trace.

use std::time::{Duration, Instant};

use solco::prelude::*;
use tracing_subscriber::prelude::*;

#[solco::trace("app")]
fn nap() {
    std::thread::sleep(Duration::from_millis(60));
}

fn main() -> Result<(), solco::Error> {
    let path = std::env::args().nth(1).unwrap_or_else(|| "newcomer.perfetto-trace".to_owned());
    let session = Session::builder().file(path).process_counters(true).start()?;
    tracing_subscriber::registry().with(solco::tracing::layer()).init();

    let (flow, start) = (Flow::new(), Instant::now());
    let scope = trace_scope!("app", "wait"; flow = flow);
    let worker = std::thread::Builder::new().name("worker".to_owned()).spawn(move || {
        trace_event!("app", "work"; flow_end = flow);
        tracing::info_span!("spin").in_scope(|| while start.elapsed().as_millis() < 200 {});
        nap();
        trace_instant!("app", "rested");
    });
    worker.unwrap().join().unwrap();
    drop(scope);
    trace_instant!("app", "done", nanos = start.elapsed());

    // The exit hook finishes the session.
    std::mem::forget(session);
    Ok(())
}
