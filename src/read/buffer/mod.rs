//! Reads buffers and the live state back: as a trace, or as a list of what is open.

mod copy;
mod snapshot;
mod stuck;

pub(crate) use snapshot::Excerpt;
pub use snapshot::Snapshot;
#[cfg(unix)]
pub(crate) use stuck::Evidence;
pub use stuck::{Argument, NativeFrame, OpenSlice, Stuck, StuckThread, TaskActivity};
