//! Reads traces and buffers back, as slices with their parents and arguments.
//!
//! A [`Reader`] is an iterator over a trace's [`Item`]s. Its memory does not grow with the file, and it
//! needs nothing but Rust, so a program's own tests can assert on what it does:
//!
//! ```
//! let ((), mut reader) = solco::read::record(|| {
//!     solco::trace_event!("app", "request");
//!     (0..3).for_each(|_| drop(solco::trace_span!("db", "query")));
//! })?;
//!
//! let queries = reader.slices().filter(|it| it.name() == "query" && it.is_inside("request"));
//! assert_eq!(queries.count(), 3);
//! assert!(reader.warnings().is_empty());
//! # Ok::<(), solco::Error>(())
//! ```

mod own_trace;

use std::fs::File;
use std::io::{Cursor, Read, Seek};
use std::path::Path;

pub use own_trace::{record, record_async};
pub use solco_read::{
    CounterSample, Frame, Item, Slice, SliceKind, StackSample, StateChange, Thread, ThreadState,
    Value,
};
use solco_read::{OpenError, SliceDetails};

use crate::flight::Buffer;
use crate::{Error, ErrorKind};

/// An iterator over the [`Item`]s of a trace, from solco or from another producer. It reads Perfetto's protobuf
/// and Chrome's JSON, plain or compressed with gzip or zstd.
///
/// The items of each process come in the order of time, and a slice comes when it ends. To sort them in
/// little memory, the reader goes through the file once when it is opened, and again as it is iterated.
///
/// A damaged file gives what comes before the damage. Look at [`warnings`](Self::warnings) after the last
/// item, to learn whether anything was missing.
///
/// ```no_run
/// let mut reader = solco::read::Reader::open("app.perfetto-trace")?;
/// let slowest = reader.slices().max_by_key(|slice| slice.duration());
/// println!("{slowest:?}");
/// reader.warnings().iter().for_each(|warning| eprintln!("{warning}"));
/// # Ok::<(), solco::Error>(())
/// ```
#[derive(Debug)]
pub struct Reader(solco_read::Reader);

fn open(
    input: impl Read + Seek + Send + 'static,
    title: String,
) -> Result<solco_read::Reader, Error> {
    solco_read::Reader::new(input, title).map_err(error_of)
}

fn error_of(error: OpenError) -> Error {
    match error {
        OpenError::Io(title, cause) => Error::reading(title, &cause),
        OpenError::NotATrace(message) => Error::new(ErrorKind::NotATrace, message),
    }
}

impl Reader {
    /// Opens a trace, or the buffer of a flight recorder, whether its process is live or dead.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let title = format!("{path:?}");
        if Buffer::is_at(path) {
            return open(Cursor::new(Buffer::trace_at(path)?), title).map(Self);
        }
        let file = File::open(path).map_err(|cause| Error::reading(&title, &cause))?;
        open(file, title).map(Self)
    }

    /// Reads a trace from the start of `input`, such as a [`Cursor`] over its bytes.
    pub fn new(input: impl Read + Seek + Send + 'static) -> Result<Self, Error> {
        open(input, "the trace".to_owned()).map(Self)
    }

    /// The slices among the remaining items.
    pub fn slices(&mut self) -> impl Iterator<Item = Slice> {
        self.filter_map(|item| if let Item::Slice(slice) = item { Some(slice) } else { None })
    }

    /// How many events the trace says were lost while it was recorded. It is complete after the last item.
    pub fn events_lost(&self) -> u64 {
        self.0.events_lost()
    }

    /// A sentence for each way in which the items are not the whole truth: lost events, damage, and what the
    /// reader has left out because it does not understand it. It is complete after the last item.
    pub fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }
}

impl Iterator for Reader {
    type Item = Item;

    #[inline]
    fn next(&mut self) -> Option<Item> {
        let item = self.0.next()?;
        if let Item::Slice(slice) = &item {
            slice.leave_to_caller();
        }
        Some(item)
    }
}

impl std::iter::FusedIterator for Reader {}
