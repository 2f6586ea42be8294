//! Reads traces and buffers back, as slices with their parents and arguments.
//!
//! A [`Reader`] is an iterator over a trace's [`Item`]s. Its memory does not grow with the file, and it
//! needs nothing but Rust, so a program's own tests can assert on what it does:
//!
//! ```
//! # #[cfg(feature = "read")]
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("test.perfetto-trace");
//! use solco::read::Reader;
//!
//! let session = solco::Session::builder().file(&path).start()?;
//! {
//!     solco::trace_event!("app", "request");
//!     (0..3).for_each(|_| drop(solco::trace_span!("db", "query")));
//! }
//! session.finish()?;
//!
//! let mut reader = Reader::open(&path)?;
//! let queries = reader.slices().filter(|it| it.name() == "query" && it.is_inside("request"));
//! assert_eq!(queries.count(), 3);
//! assert!(reader.warnings().is_empty());
//! # Ok(())
//! # }
//! # #[cfg(not(feature = "read"))]
//! # fn main() {}
//! ```

pub(crate) mod buffer;
#[cfg(feature = "read")]
mod decode;
#[cfg(feature = "read")]
mod item;
#[cfg(feature = "read")]
mod links;
#[cfg(feature = "read")]
mod live;
#[cfg(feature = "read")]
mod omissions;
#[cfg(feature = "read")]
mod order;
#[cfg(feature = "read")]
mod packets;
#[cfg(feature = "read")]
mod reader;
#[cfg(feature = "read")]
mod recent;
#[cfg(feature = "read")]
mod slice;
#[cfg(feature = "read")]
mod timeline;
#[cfg(feature = "read")]
mod value;

#[cfg(feature = "read")]
pub use item::{CounterSample, Item, StackSample, StateChange, Thread, ThreadState};
#[cfg(feature = "read")]
pub use reader::Reader;
#[cfg(feature = "read")]
pub use slice::{Slice, SliceKind};
#[cfg(feature = "read")]
pub use value::Value;

/// What the `solco` command needs besides. Not part of the API: it changes without notice.
#[cfg(feature = "read")]
#[doc(hidden)]
pub mod __private {
    pub use super::live::LiveReader;
    pub use super::packets::{PacketReader, Stop, check_start};
    pub use super::reader::ReaderDetails;
    pub use super::slice::{Role, SliceDetails};
    pub use super::timeline::Step;
    pub use crate::output::readers::Readers;
}
