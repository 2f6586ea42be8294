//! Writes [Perfetto](https://perfetto.dev) traces of threads, async tasks and GPU passes.
//!
//! A library marks what it does, with no set-up:
//!
//! ```
//! fn decode(block: &[u8]) {
//!     solco::trace_event!("codec", "decode", bytes = block.len());
//!     // The slice lasts until the end of this block.
//! }
//! ```
//!
//! An application starts a [`Session`], and opens the file at <https://ui.perfetto.dev>:
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! let session = solco::Session::builder().file("app.perfetto-trace").start()?;
//! solco::trace_instant!("app", "started");
//! let report = session.finish()?;
//! assert_eq!(report.events_lost, 0);
//! # Ok(())
//! # }
//! ```
//!
//! The viewer draws a trace as rows, which are called *tracks*. Anything on a track that has a
//! start and an end is a *slice*.
//!
//! | To record | Use |
//! |---|---|
//! | a *scope*: a slice that starts and ends on one thread | [`trace_event!`], or [`trace_scope!`] to hold the guard |
//! | a *span*: a slice that may cross `.await` or threads | [`trace_span!`] |
//! | a *task*: a future, with its polls | [`trace_task!`] |
//! | a *stage*: work on a GPU | `trace_gpu!` for wgpu, or [`trace_gpu_stage!`] for any API |
//! | a slice whose times you already have | [`trace_slice!`] |
//! | a moment, a value, a frame | [`trace_instant!`], [`trace_counter!`], [`trace_frame!`] |
//!
//! With `default-features = false` the crate has the same API and no dependencies, and the
//! macros optimise away until an application turns the `record` feature on.

#[cfg(feature = "record")]
mod attach;
#[cfg(feature = "c")]
mod c;
#[cfg(feature = "record")]
mod drain;
#[cfg(feature = "record")]
mod encode;
mod error;
mod event;
mod flight;
mod gpu;
mod heap;
#[cfg(feature = "record")]
mod linking;
#[cfg(feature = "log")]
mod logger;
#[cfg(any(test, doctest))]
mod manual;
#[cfg(feature = "record")]
mod output;
#[cfg(feature = "record")]
mod plugin;
#[cfg(feature = "read")]
pub mod read;
mod record;
mod report;
#[cfg(feature = "record")]
#[cfg_attr(not(has_stacks), path = "sample/unavailable.rs")]
mod sample;
mod session;
#[cfg(feature = "locks")]
pub mod sync;
#[cfg(all(feature = "system", unix))]
mod system;
#[cfg(all(test, feature = "record"))]
mod tests;
#[cfg(feature = "tokio")]
mod tokio_runtime;
#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "tracing")]
pub mod tracing;
#[cfg(any(browser, doc))]
pub mod web;

pub use error::{Error, ErrorKind};
pub use event::{
    CounterValue, Flow, Flows, Name, Parent, ParseTraceContextError, PlainValue, Scope, Span, Task,
    Timestamp, TraceContext, Traced, Track, Unit, Value,
};
pub use flight::Triggers;
#[cfg(feature = "wgpu-30")]
pub use gpu::wgpu30;
#[cfg(feature = "wgpu-31")]
pub use gpu::wgpu31;
pub use gpu::{GpuApi, GpuFault, GpuQueue, GpuStage, GpuTimeline};
pub use heap::Heap;
#[cfg(feature = "log")]
pub use logger::Logger;
pub use record::WhenFull;
pub use report::{
    HeapUse, MisnestedScope, MissingCause, MissingStages, Report, Sampling, SamplingMethod,
};
pub use session::{Capture, Handle, Output, Session, SessionBuilder};
#[cfg(feature = "attributes")]
pub use solco_macros::trace;
#[cfg(feature = "record")]
use solco_os::{self as os, clock};
#[cfg(feature = "tokio")]
pub use tokio_runtime::{build_tokio, watch_tokio};

/// The names that instrumented code and applications use most.
///
/// ```
/// use solco::prelude::*;
///
/// let session = Session::builder().writer(std::io::sink()).start()?;
/// trace_counter!("cache", "size", 4096; unit = Unit::Bytes);
/// assert_eq!(session.finish()?.events_written, 1);
/// # Ok::<(), solco::Error>(())
/// ```
pub mod prelude {
    #[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
    pub use crate::trace_gpu;
    pub use crate::{
        Flow, GpuTimeline, Scope, Session, Span, Timestamp, Track, Unit, WhenFull, trace_counter,
        trace_enabled, trace_event, trace_frame, trace_gpu_stage, trace_instant, trace_scope,
        trace_slice, trace_span, trace_task,
    };
}

/// What the macros expand to, and what the `solco` command needs. Not part of the API: it changes without notice.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "record")]
    pub use crate::attach::client as attach;
    pub use crate::event::builder::{Event, Finish, capture, form};
    pub use crate::record::{Callsite, Metadata};
    #[cfg(feature = "record")]
    pub use crate::{
        flight::{Buffer, Snapshot},
        session::outside::OutsideSampler,
    };
}
