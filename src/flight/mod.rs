//! The flight recorder: it keeps the latest events in a buffer, and makes snapshots of that.
//!
//! | Module | Job |
//! |---|---|
//! | `buffer` | the memory's layout |
//! | `sink` | the drain's side, which fills it |
//! | `copy`, `snapshot`, `stuck` | a reader's side: a steady copy, and a trace or a list of what is open |
//! | `triggers`, `slow`, `snapshot_thread` | snapshots that the program takes by itself |

mod triggers;

#[cfg(feature = "record")]
pub(crate) mod buffer;
#[cfg(feature = "record")]
mod copy;
#[cfg(feature = "record")]
mod sink;
#[cfg(feature = "record")]
mod slow;
#[cfg(feature = "record")]
mod snapshot;
#[cfg(feature = "record")]
mod snapshot_thread;
#[cfg(feature = "record")]
mod stuck;

pub use triggers::Triggers;
#[cfg(feature = "record")]
pub use {buffer::Buffer, snapshot::Snapshot};
#[cfg(feature = "record")]
pub(crate) use {sink::BufferSink, snapshot::Excerpt, snapshot_thread::Snapshots};
