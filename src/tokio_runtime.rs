//! Shows what a tokio runtime does, from tokio's stable API.
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(tokio_unstable)]
mod every_task;
mod gauge;

use std::cell::Cell;
use std::io;
use std::sync::{Arc, OnceLock};

use gauge::{KeptAlive, RuntimeGauge};
use solco_format::vocabulary::{self, category};
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use crate::event::task::wake_delays;
use crate::{Scope, trace_scope};

const CATEGORY: &str = category::TOKIO;

/// Builds a tokio runtime that shows in the trace. It adds to what [`watch_tokio`] does a slice `park` for
/// each time that a worker has nothing to do.
///
/// With `--cfg tokio_unstable` it also records every task, named after where it was spawned.
///
/// It replaces the builder's `on_thread_park` and `on_thread_unpark`, and with that flag its hooks for tasks.
///
/// ```
/// let runtime = solco::build_tokio(tokio::runtime::Builder::new_multi_thread().enable_all())?;
/// assert_eq!(runtime.block_on(async { 7 }), 7);
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn build_tokio(builder: &mut Builder) -> io::Result<Runtime> {
    thread_local!(static PARKED: Cell<Scope> = const { Cell::new(Scope::none()) });
    let unpark = || _ = PARKED.try_with(|parked| parked.set(Scope::none()));
    let gauge = Arc::new(OnceLock::<Arc<RuntimeGauge>>::new());
    let hooks_gauge = Arc::clone(&gauge);
    let park = move || {
        if let Some(gauge) = hooks_gauge.get() {
            gauge.hold_current_runtime();
        }
        // A panic in between can have left one open.
        unpark();
        _ = PARKED.try_with(|parked| parked.set(trace_scope!(CATEGORY, vocabulary::PARK)));
    };
    #[cfg(tokio_unstable)]
    every_task::add_hooks(builder);
    let runtime = builder.on_thread_park(park).on_thread_unpark(unpark).build()?;
    gauge.get_or_init(|| watch(runtime.handle()));
    Ok(runtime)
}

/// Shows a running tokio runtime in every session's trace, without a task of its own. Call it once for a
/// runtime.
///
/// The category `tokio` gets the counters `global queue depth`, `alive tasks` and `parked workers`. Traced
/// tasks also begin to measure their [wake delays](crate::SessionBuilder::wake_delays).
///
/// Call it inside a current-thread runtime's `block_on`, or use [`build_tokio`]. Otherwise solco takes such
/// a runtime for shut down once it has had no task and no wait for five seconds.
///
/// ```
/// #[tokio::main]
/// async fn main() {
///     solco::watch_tokio(&tokio::runtime::Handle::current());
/// }
/// ```
pub fn watch_tokio(runtime: &Handle) {
    thread_local!(static RUNS_HERE: Cell<Option<KeptAlive>> = const { Cell::new(None) });
    let gauge = watch(runtime);
    // Such a runtime looks dead while its `block_on` works without tasks, as `main` does at first.
    if runtime.runtime_flavor() == RuntimeFlavor::CurrentThread && Handle::try_current().is_ok() {
        _ = RUNS_HERE.try_with(|kept| kept.set(Some(KeptAlive::new(gauge))));
    }
}

fn watch(runtime: &Handle) -> Arc<RuntimeGauge> {
    wake_delays::make_default();
    RuntimeGauge::start(runtime.metrics())
}
