//! A session's settings. They are checked when it starts.
#![cfg_attr(not(feature = "record"), allow(dead_code))]

use std::fmt;
use std::io::Write;
use std::path::PathBuf;

use super::{Session, Triggers, start};
use crate::{Error, WhenFull};

pub(super) enum Destination {
    File(PathBuf),
    Writer(Box<dyn Write + Send>),
    /// A flight recorder of so many bytes, in a file or else in memory.
    Buffer(Option<PathBuf>, usize),
    #[cfg(all(feature = "system", unix))]
    System,
}

/// Settings for a [`Session`]. It needs one destination; a later one replaces an earlier one.
///
/// ```
/// use solco::{Session, WhenFull};
///
/// let session = Session::builder()
///     .writer(std::io::sink())
///     .categories("net.*, db, -net.poll")
///     .ring_size(16 << 20)
///     .when_full(WhenFull::Drop)
///     .start()?;
/// # Ok::<(), solco::Error>(())
/// ```
#[must_use = "nothing is recorded until `start` is called"]
#[derive(Default)]
pub struct SessionBuilder {
    pub(super) destination: Option<Destination>,
    pub(super) categories: String,
    pub(super) ring_size: Option<usize>,
    pub(super) when_full: WhenFull,
    pub(super) source_locations: bool,
    pub(super) compress: bool,
    pub(super) max_size: Option<u64>,
    pub(super) rotation: Option<(u64, usize)>,
    pub(super) drain_threads: Option<usize>,
    pub(super) max_threads: Option<usize>,
    pub(super) triggers: Option<Triggers>,
    pub(super) process_counters: bool,
    pub(super) metadata: Vec<(String, String)>,
}

impl SessionBuilder {
    /// Writes to a file, which is replaced if it exists. Its folder must exist.
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        Self { destination: Some(Destination::File(path.into())), ..self }
    }

    /// Writes to `writer`, from the drain's threads, in large pieces of whole packets. It is
    /// flushed after each, and dropped when the session finishes.
    pub fn writer(self, writer: impl Write + Send + 'static) -> Self {
        Self { destination: Some(Destination::Writer(Box::new(writer))), ..self }
    }

    /// Makes a flight recorder: a file of `bytes` bytes (at least 256 KiB), mapped into memory,
    /// that holds the latest events. [`Session::snapshot`] makes a trace of it, and so does the
    /// `solco` command, even if this process has hung or died. On Linux, put it in `/dev/shm`.
    ///
    /// The file stays when the session ends. If `path` holds the buffer of a run that did not
    /// finish, that is kept as `PATH.crashed-1`, or the next free number.
    pub fn shared_memory(self, path: impl Into<PathBuf>, bytes: usize) -> Self {
        Self { destination: Some(Destination::Buffer(Some(path.into()), bytes)), ..self }
    }

    /// A flight recorder like [`shared_memory`](Self::shared_memory), but with no file, so it
    /// dies with the process.
    pub fn in_memory(self, bytes: usize) -> Self {
        Self { destination: Some(Destination::Buffer(None, bytes)), ..self }
    }

    /// How many threads can record into a flight recorder at once. The events of any more are
    /// lost and counted. The default is 64, or more on a machine with over 24 cores, or as many
    /// as have room in a quarter of the buffer.
    pub fn max_threads(self, threads: usize) -> Self {
        Self { max_threads: Some(threads), ..self }
    }

    /// Makes a flight recorder write snapshots by itself.
    pub fn triggers(self, triggers: Triggers) -> Self {
        Self { triggers: Some(triggers), ..self }
    }

    /// Stops a file or writer before it is larger than `bytes` (at least 64 KiB). Later events
    /// are lost and counted.
    pub fn max_size(self, bytes: u64) -> Self {
        Self { max_size: Some(bytes), ..self }
    }

    /// Starts a new file whenever one has reached `bytes` (at least 64 KiB), and keeps the latest
    /// `files`. They get a number before the extension, as in `app.0001.perfetto-trace`. Each loads
    /// alone: a slice that crosses into it has its true start there, and is unfinished in the file
    /// before.
    ///
    /// The files of earlier runs count too. A file that solco did not write, or that another
    /// process is writing, is never deleted. If a file cannot be made or written, events are lost
    /// and counted until a new one can.
    pub fn rotate(self, bytes: u64, files: usize) -> Self {
        Self { rotation: Some((bytes, files)), ..self }
    }

    /// Chooses categories with a list of patterns, such as `"net.*, db, -net.poll"`.
    ///
    /// - Commas separate patterns. `*` matches any text and `?` one character, in either case.
    /// - `-` before a pattern excludes. Exclusion wins, but an exact name beats a wildcard.
    /// - With no pattern that includes, everything else is on. That is also the default.
    /// - Categories that start with `debug.` are on only for a pattern that starts with `debug`.
    pub fn categories(self, filter: impl Into<String>) -> Self {
        Self { categories: filter.into(), ..self }
    }

    /// The size of each thread's ring, in bytes: 4 KiB to 1 GiB, rounded up to a power of two.
    /// The default, 4 MiB, holds 131,072 scopes without arguments. A ring takes up memory only
    /// as far as it has been filled, or is about to be, and one event can take a quarter of it. In a flight
    /// recorder the default is what fits `max_threads` rings into a quarter of the buffer.
    pub fn ring_size(self, bytes: usize) -> Self {
        Self { ring_size: Some(bytes), ..self }
    }

    /// Fixes how many threads (1 to 64) encode and compress for a file or writer, each for its own
    /// rings. By default there is one, and another is added whenever they fall behind while a core
    /// is free.
    pub fn drain_threads(self, threads: usize) -> Self {
        Self { drain_threads: Some(threads), ..self }
    }

    /// What a thread does when its ring is full. The default is to wait.
    pub fn when_full(self, when_full: WhenFull) -> Self {
        Self { when_full, ..self }
    }

    /// Gives each slice and instant its file, line and module, for about 3 bytes more.
    pub fn source_locations(self, on: bool) -> Self {
        Self { source_locations: on, ..self }
    }

    /// Adds graphs of the process's resident memory and CPU use, whatever the category filter.
    /// The drain samples them at the start, at the end, and at most every 50 ms in between.
    pub fn process_counters(self, on: bool) -> Self {
        Self { process_counters: on, ..self }
    }

    /// Adds an entry to the trace's metadata, where the viewer shows it as `cr-KEY`. It replaces
    /// one with the same key, and an empty value removes it. Each text is cut at 4 KiB.
    ///
    /// Every trace has `solco.version`, `solco.clock` and `solco.command_line`.
    ///
    /// ```
    /// let builder = solco::Session::builder()
    ///     .metadata("commit", "4f5126a")
    ///     .metadata("solco.command_line", ""); // It holds a password.
    /// ```
    pub fn metadata(mut self, key: impl Into<String>, value: impl fmt::Display) -> Self {
        self.metadata.push((key.into(), value.to_string()));
        self
    }

    /// Compresses a file or writer's packets with zlib, on the drain thread. The viewer reads
    /// them as they are.
    #[cfg(feature = "compress")]
    pub fn compress(self, on: bool) -> Self {
        Self { compress: on, ..self }
    }

    /// Starts recording. If it fails because of a setting or another session, no file is touched.
    pub fn start(self) -> Result<Session, Error> {
        start::start(self)
    }
}

impl fmt::Debug for SessionBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("SessionBuilder")
            .field("categories", &self.categories)
            .finish_non_exhaustive()
    }
}
