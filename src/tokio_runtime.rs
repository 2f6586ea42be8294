//! Shows what a tokio runtime does, from tokio's stable API.
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tokio::runtime::{Builder, Handle, Runtime, RuntimeMetrics};

use crate::event::task::wake_delays;
use crate::record::field::number;
use crate::record::gauges::{GAUGES, Gauge};
use crate::record::layout::{Kind, Tag, flag};
use crate::record::recorder::Recorder;
use crate::record::{Callsite, clock};
use crate::{__callsite, Scope, Track, trace_scope};

const CATEGORY: &str = "tokio";
/// A value that has not changed is written again after so long, for an output that came meanwhile.
const REPEAT_NANOS: u64 = 1_000_000_000;

/// Builds a tokio runtime that shows in the trace. It adds to what [`watch_tokio`] does a slice `park` for
/// each time that a worker has nothing to do.
///
/// It replaces the builder's `on_thread_park` and `on_thread_unpark`.
///
/// ```
/// let runtime = solco::build_tokio(tokio::runtime::Builder::new_multi_thread().enable_all())?;
/// assert_eq!(runtime.block_on(async { 7 }), 7);
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn build_tokio(builder: &mut Builder) -> io::Result<Runtime> {
    thread_local!(static PARKED: Cell<Scope> = const { Cell::new(Scope::none()) });
    let unpark = || _ = PARKED.try_with(|parked| parked.set(Scope::none()));
    let park = move || {
        // A panic in between can have left one open.
        unpark();
        _ = PARKED.try_with(|parked| parked.set(trace_scope!(CATEGORY, "park")));
    };
    let runtime = builder.on_thread_park(park).on_thread_unpark(unpark).build()?;
    watch_tokio(runtime.handle());
    Ok(runtime)
}

/// Shows a running tokio runtime in every session's trace, until it shuts down. Call it once for a runtime.
///
/// The category `tokio` gets the counters `global queue depth`, `alive tasks` and `parked workers`. Traced
/// tasks also begin to measure their [wake delays](crate::SessionBuilder::wake_delays).
///
/// ```
/// #[tokio::main]
/// async fn main() {
///     solco::watch_tokio(&tokio::runtime::Handle::current());
/// }
/// ```
pub fn watch_tokio(runtime: &Handle) {
    static RUNTIMES: AtomicU32 = AtomicU32::new(1);
    let track = match RUNTIMES.fetch_add(1, Relaxed) {
        1 => Track::new("tokio"),
        number => Track::new(format!("tokio {number}")),
    };
    let gauge: Arc<dyn Gauge> =
        Arc::new(RuntimeGauge { metrics: runtime.metrics(), track, latest: Mutex::default() });
    GAUGES.add(&Arc::downgrade(&gauge));
    wake_delays::make_default();
    // The gauge keeps the runtime's descriptors open. A task is dropped when the runtime shuts down.
    runtime.spawn(async move {
        let _gauge = gauge;
        std::future::pending::<()>().await;
    });
}

struct RuntimeGauge {
    metrics: RuntimeMetrics,
    track: Track,
    /// Each counter's last sample: its session, its value and its boot time.
    latest: Mutex<[(u32, usize, u64); 3]>,
}

impl RuntimeGauge {
    /// A worker's count is odd while it is parked.
    fn parked_workers(&self) -> usize {
        let is_parked = |worker: &usize| self.metrics.worker_park_unpark_count(*worker) % 2 == 1;
        (0..self.metrics.num_workers()).filter(is_parked).count()
    }
}

impl Gauge for RuntimeGauge {
    fn sample(&self, recorder: &Recorder) {
        let Ok(mut latest) = self.latest.try_lock() else { return };
        let samples: [(&'static Callsite, usize); 3] = [
            (
                __callsite!(new, CATEGORY, "global queue depth", []),
                self.metrics.global_queue_depth(),
            ),
            // One of them is solco's.
            (
                __callsite!(new, CATEGORY, "alive tasks", []),
                self.metrics.num_alive_tasks().saturating_sub(1),
            ),
            (__callsite!(new, CATEGORY, "parked workers", []), self.parked_workers()),
        ];
        let now = clock::boot_nanos();
        for ((callsite, value), latest) in samples.into_iter().zip(latest.iter_mut()) {
            let Some(permit) =
                callsite.enabled().filter(|it| it.generation() == recorder.generation)
            else {
                continue;
            };
            if (latest.0, latest.1) != (permit.generation(), value)
                || now >= latest.2 + REPEAT_NANOS
            {
                *latest = (permit.generation(), value, now);
                let fields = (self.track.path(), number(Tag::Unsigned, value as u64));
                recorder.write_common(permit.header(Kind::Counter, flag::BOOT_TIME), now, &fields);
            }
        }
    }
}
