//! Work that moves between threads, a tokio runtime, and logs. These change the whole process.

#[path = "../common/mod.rs"]
mod common;
mod logs;
mod parents;
mod runtime;

use std::sync::Once;

use solco::{Session, SessionBuilder};
use solco_test_support::{Trace, Turn};
use tracing_subscriber::prelude::*;

/// As the manual says to combine them: solco's logger first, which also feeds `tracing`.
fn record_with(builder: SessionBuilder, work: impl FnOnce()) -> Trace {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        solco::Logger::new().beside(tracing_log::LogTracer::new()).init().unwrap();
        let subscriber = tracing_subscriber::registry().with(solco::tracing::layer());
        tracing::subscriber::set_global_default(subscriber.with(logs::Counter)).unwrap();
    });
    let (trace, report) = common::record_in(&Turn::take(), builder, work);
    assert!(report.is_clean(), "{report}");
    trace
}

fn record(work: impl FnOnce()) -> Trace {
    record_with(Session::builder(), work)
}
