//! The calling thread's half of the work: records, and the rings that carry them to the drain.
//!
//! Without the `record` feature, `inert` stands in for the parts that need a recorder.
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

#[cfg_attr(not(feature = "record"), allow(dead_code))]
pub(crate) mod allocations;
mod callsite;
#[cfg_attr(not(feature = "record"), allow(dead_code))]
pub(crate) mod field;
#[cfg_attr(not(feature = "record"), allow(dead_code))]
pub(crate) mod layout;
pub(crate) mod scratch;
pub(crate) mod traces;

#[cfg(feature = "record")]
mod cache;
#[cfg(feature = "record")]
mod chunk_pool;
#[cfg(feature = "record")]
pub(crate) mod generations;
#[cfg(feature = "record")]
pub(crate) mod gpu;
#[cfg(feature = "record")]
pub(crate) mod ids;
#[cfg(feature = "record")]
pub(crate) mod kept;
#[cfg(any(feature = "log", feature = "tracing"))]
pub(crate) mod log_sites;
#[cfg(feature = "record")]
mod once_ref;
#[cfg(feature = "record")]
mod producer;
#[cfg(feature = "record")]
pub(crate) mod reader;
#[cfg(feature = "record")]
pub(crate) mod recorder;
#[cfg(feature = "record")]
pub(crate) mod registry;
#[cfg(feature = "record")]
pub(crate) mod ring;
#[cfg(feature = "record")]
pub(crate) mod ring_reader;
#[cfg(feature = "record")]
pub(crate) mod site_table;
#[cfg(feature = "record")]
pub(crate) mod source;
#[cfg(feature = "record")]
mod sync;
#[cfg(feature = "record")]
pub(crate) mod table;
#[cfg(feature = "record")]
pub(crate) mod weak_list;
#[cfg(feature = "record")]
pub(crate) mod writer;

#[cfg(not(feature = "record"))]
mod inert;
pub use callsite::{Callsite, Metadata, RecordPermit};
#[cfg(not(feature = "record"))]
pub(crate) use inert::{Uncancellable, clock, gpu, ids, plugin, registry, source, writer};

#[cfg(feature = "record")]
pub(crate) use crate::{clock, os::Uncancellable, plugin};

#[cfg(all(browser, feature = "record", any(feature = "wgpu-30", feature = "wgpu-31")))]
pub(crate) use crate::os::browser;
#[cfg(all(browser, not(feature = "record"), any(feature = "wgpu-30", feature = "wgpu-31")))]
pub(crate) use inert::browser;

/// Whether the recorder is compiled in.
pub(crate) const COMPILED_IN: bool = cfg!(feature = "record");

/// What a thread does when its ring is full.
///
/// Each thread writes its events to a buffer of its own, its *ring*, and a background thread, the
/// *drain*, empties the rings. A ring fills up when its thread records faster than that.
///
/// ```
/// use solco::{Session, WhenFull, trace_instant};
///
/// // This thread must never wait, even if that costs events.
/// let builder = Session::builder().writer(std::io::sink()).ring_size(4096);
/// let session = builder.when_full(WhenFull::Drop).start()?;
/// for _ in 0..10_000 {
///     trace_instant!("audio", "sample");
/// }
/// let report = session.finish()?;
/// assert_eq!(report.waits, 0);
/// assert_eq!(report.events_written + report.events_lost, 10_000);
/// # Ok::<(), solco::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// Wait for room, and show the pause as a slice. An event waits for one second at most, and is
    /// then lost. Once the drain has made no progress for a second, threads drop events without
    /// waiting until it moves again.
    #[default]
    Wait,
    /// Never wait: drop the event, or the whole slice, and count it.
    Drop,
}
