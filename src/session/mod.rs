//! Starting, steering and finishing a recording.

mod builder;
mod output;

#[cfg(feature = "record")]
mod checks;
#[cfg(feature = "record")]
mod control;
#[cfg(feature = "record")]
mod environment;
#[cfg(feature = "record")]
mod hooks;
#[cfg(feature = "record")]
mod metadata;
#[cfg(feature = "record")]
mod open;
#[cfg(feature = "record")]
pub(crate) mod outside;
#[cfg(feature = "record")]
mod plan;
#[cfg(feature = "record")]
mod start;
#[cfg(all(feature = "system", unix))]
mod system;

#[cfg(not(feature = "record"))]
mod inert;
#[cfg(all(test, not(loom), feature = "record", target_os = "linux"))]
mod under_faults;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use builder::SessionBuilder;
#[cfg(feature = "record")]
use control::{Attached, Control, Owner};
#[cfg(not(feature = "record"))]
use inert::{Attached, Control, Joined, Owner, environment, host_generation, start};
pub use output::{Capture, Output};

use crate::heap::watch::own_work;
use crate::record::Uncancellable;
use crate::{Error, Report};
#[cfg(feature = "record")]
use crate::{plugin::Joined, record::registry::host_generation};

/// A recording. A process has at most one at a time.
///
/// A session ends when you call [`finish`](Self::finish), when it is dropped, or when the process
/// exits. Each of these leaves a complete trace, and no thread ever has to flush.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("app.perfetto-trace");
/// let session = solco::Session::builder().file(&path).start()?;
/// solco::trace_instant!("app", "started");
/// let report = session.finish()?;
/// assert_eq!(report.bytes_written, std::fs::metadata(&path)?.len());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Without the `record` feature every session is *inert*: it starts, and writes nothing.
#[must_use = "recording stops when the session is dropped; write `let _session = ..` to keep it"]
#[derive(Debug)]
pub struct Session {
    handle: Handle,
}

/// Steers a [`Session`] from any thread. A handle does not keep its session running.
///
/// ```
/// let session = solco::Session::builder().writer(std::io::sink()).start()?;
/// let handle = session.handle();
///
/// let admin = std::thread::spawn(move || handle.set_categories("db"));
/// admin.join().unwrap()?;
///
/// assert!(solco::trace_enabled!("db"));
/// assert!(!solco::trace_enabled!("net"));
/// # Ok::<(), solco::Error>(())
/// ```
#[derive(Clone)]
pub struct Handle {
    /// `None` if the session is inert.
    control: Option<Arc<Control>>,
    /// In place of that, the session of another copy of solco.
    joined: Option<Joined>,
}

impl Session {
    /// Settings for a new session.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }

    /// Starts the session that the environment asks for, or an inert one if it asks for none.
    ///
    /// | Variable | Meaning |
    /// |---|---|
    /// | `SOLCO_TRACE` | the file to write; `%p` becomes the process id, `%n` the number of the session in this process, and `%%` a `%`; `1` names it after the program, and `0` is off |
    /// | `SOLCO_MAX_SIZE`, `SOLCO_ROTATE` | the file's [largest size](SessionBuilder::max_size); if `SOLCO_ROTATE` gives a number of files to keep, the file [rotates](SessionBuilder::rotate) at that size |
    /// | `SOLCO_BUFFER`, `SOLCO_BUFFER_SIZE` | a [flight recorder](SessionBuilder::shared_memory) instead, of 64 MiB by default |
    /// | `SOLCO_MAX_THREADS` | [how many threads](SessionBuilder::max_threads) the flight recorder has room for |
    /// | `SOLCO_BUFFER_SPARSE` | `1` to give the flight recorder's file its room only as it fills (Linux) |
    /// | `SOLCO_LISTEN` | `1` to let the `solco` command [attach](SessionBuilder::listen) |
    /// | `SOLCO_STACKS`, `SOLCO_THREAD_STATES` | `1` to sample [stacks](SessionBuilder::stacks), or [thread states](SessionBuilder::thread_states) |
    /// | `SOLCO_STACK_RATE` | [samples a second](SessionBuilder::stack_rate) |
    /// | `SOLCO_WAKE_DELAYS` | `1` or `0`: see [`wake_delays`](SessionBuilder::wake_delays) |
    /// | `SOLCO_HEAP` | `1` to [profile the heap](SessionBuilder::heap) |
    /// | `SOLCO_FOLLOW_FORKS` | `1` to trace [forked children](SessionBuilder::follow_forks) too |
    /// | `SOLCO_SYSTEM` | `1` to record for the `traced` daemon instead (feature `system`) |
    /// | `SOLCO_CATEGORIES` | a [filter](SessionBuilder::categories), in which `all` means `*` |
    /// | `SOLCO_COMMAND_LINE` | `1` to keep the program's [arguments](SessionBuilder::command_line) |
    /// | `SOLCO_RING_SIZE` | [each thread's ring](SessionBuilder::ring_size), such as `16M` or `512 KiB` |
    /// | `SOLCO_DRAIN_THREADS` | [how many threads encode](SessionBuilder::drain_threads) |
    /// | `SOLCO_WHEN_FULL` | `wait` or `drop` |
    /// | `SOLCO_SOURCE_LOCATIONS`, `SOLCO_COMPRESS`, `SOLCO_PROCESS_COUNTERS` | `1` or `0` |
    ///
    /// Any other `SOLCO_` variable gets a line on stderr.
    ///
    /// Child processes inherit these. If another process is writing the file or the buffer, or an earlier
    /// session of this one has, the session writes beside it, as in `app.pid-1234.perfetto-trace`. To add
    /// settings of your own, use
    /// [`SessionBuilder::from_env`].
    ///
    /// ```
    /// let _session = solco::Session::from_env()?;
    /// # Ok::<(), solco::Error>(())
    /// ```
    ///
    /// In a plugin whose host or sibling is recording already, it starts nothing, and stands for that session.
    /// Finishing it then leaves that session running, and gives an empty report.
    pub fn from_env() -> Result<Self, Error> {
        let _uncancellable = Uncancellable::begin();
        match environment::asks_for_session()? {
            true => SessionBuilder::from_env()?.start(),
            false => Ok(Self::joined().unwrap_or(Self::new(None))),
        }
    }

    fn new(control: Option<Arc<Control>>) -> Self {
        Self { handle: Handle { control, joined: None } }
    }

    fn joined() -> Option<Self> {
        Some(Self {
            handle: Handle { control: None, joined: Some(Joined::of(host_generation()?)?) },
        })
    }

    /// A handle that other threads can keep.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// See [`Handle::is_recording`].
    pub fn is_recording(&self) -> bool {
        self.handle.is_recording()
    }

    /// See [`Handle::set_categories`].
    pub fn set_categories(&self, filter: &str) -> Result<(), Error> {
        self.handle.set_categories(filter)
    }

    /// See [`Handle::add_output`].
    pub fn add_output(&self, output: Output) -> Result<Capture, Error> {
        self.handle.add_output(output)
    }

    /// See [`Handle::flush`].
    pub fn flush(&self) -> Result<(), Error> {
        self.handle.flush()
    }

    /// See [`Handle::snapshot`].
    pub fn snapshot(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.handle.snapshot(path)
    }

    /// See [`Handle::snapshot_bytes`].
    pub fn snapshot_bytes(&self) -> Result<Vec<u8>, Error> {
        self.handle.snapshot_bytes()
    }

    /// See [`Handle::trigger`].
    pub fn trigger(&self, reason: &str) -> bool {
        self.handle.trigger(reason)
    }

    /// Stops recording, writes what is left and closes every output. Slices that are still
    /// open show as unfinished. A `GpuTracer` that has passes on their way is flushed first.
    ///
    /// It fails if the main output has failed, or takes nothing for five seconds. The error then has
    /// the [report](Error::report). A failure that a [rotating](SessionBuilder::rotate) recording got
    /// over is in [`Report::problems`] instead, and another output's is in that output's report.
    pub fn finish(mut self) -> Result<Report, Error> {
        let _own = own_work();
        let control = self.handle.control.take().and_then(|control| control.here());
        control.map_or(Ok(Report::default()), |control| control.finish())
    }
}

impl Drop for Session {
    /// Finishes the session. Errors, losses, problems and misnested scopes go to stderr.
    fn drop(&mut self) {
        let _own = own_work();
        if let Some(control) = self.handle.control.take().and_then(|control| control.here()) {
            control.finish_aloud();
        }
    }
}

impl Handle {
    /// For the session that this copy of solco runs, if any.
    #[cfg(feature = "record")]
    pub(crate) fn of_own_session() -> Self {
        Self { control: hooks::current(), joined: None }
    }

    /// The session's controls, unless it is inert, as it is in a forked child that is not followed.
    #[cfg(feature = "read")]
    pub(crate) fn is_running(&self) -> bool {
        self.control().is_some_and(|control| control.is_running())
    }

    fn control(&self) -> Option<Arc<Control>> {
        self.control.as_ref()?.started_here()
    }

    /// Whether the session is running, and has an output that takes events. The daemon counts only
    /// while one of its consumers is recording, and the socket only while a client is.
    pub fn is_recording(&self) -> bool {
        self.control().is_some_and(|control| control.is_recording())
            || self.joined.is_some_and(Joined::is_recording)
    }

    /// Replaces the main output's [category filter](SessionBuilder::categories). Slices that are open still
    /// get their ends. If the filter is invalid, this fails and the old one stays.
    /// It may wait briefly for the drain.
    pub fn set_categories(&self, filter: &str) -> Result<(), Error> {
        let _own = own_work();
        self.joined.iter().try_for_each(|joined| joined.set_categories(filter))?;
        self.control().map_or(Ok(()), |control| control.set_categories(filter))
    }

    /// Starts another output, which gets every event of its categories from this call's return on.
    ///
    /// It begins with the slices that are open, at their true starts and with their arguments, and
    /// with each counter's last value. Those are known only if some output had their categories on.
    pub fn add_output(&self, output: Output) -> Result<Capture, Error> {
        let _own = own_work();
        if self.joined.is_some() {
            return Err(Error::setting(
                "another module of this process runs the session, so only that can add an output",
            ));
        }
        let added = self.control().map(|control| control.add_output(output, Owner::Program));
        Ok(Capture { output: added.transpose()? })
    }

    /// Waits until each output has every event that any thread recorded before this call.
    /// It does not wait for the disk. It fails as [`Session::finish`] does.
    pub fn flush(&self) -> Result<(), Error> {
        let _own = own_work();
        self.joined.into_iter().try_for_each(Joined::flush)?;
        self.control().map_or(Ok(()), |control| control.flush())
    }

    /// Writes a flight recorder's contents to a trace file, with every event that any thread
    /// recorded before this call and that is not yet overwritten. Recording goes on meanwhile.
    /// It also works after the session has finished.
    pub fn snapshot(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let _own = own_work();
        self.joined.iter().try_for_each(|joined| joined.snapshot(path.as_ref()))?;
        self.control().map_or(Ok(()), |control| control.snapshot(path.as_ref()))
    }

    /// The same trace in memory, as a browser needs it. An inert session gives no bytes.
    ///
    /// ```
    /// let session = solco::Session::builder().in_memory(8 << 20).start()?;
    /// solco::trace_instant!("app", "started");
    /// let trace: Vec<u8> = session.snapshot_bytes()?;
    /// # assert!(!trace.is_empty());
    /// # Ok::<(), solco::Error>(())
    /// ```
    pub fn snapshot_bytes(&self) -> Result<Vec<u8>, Error> {
        let _own = own_work();
        if self.joined.is_some() {
            return Err(Error::setting(
                "another module of this process runs the session, so only that can have its bytes: use `snapshot`",
            ));
        }
        self.control().map_or(Ok(Vec::new()), |control| control.snapshot_bytes())
    }

    /// Asks for a snapshot, which is marked with `reason` and written as the session's
    /// [`Triggers`](crate::Triggers) describe. The call does not wait for it.
    ///
    /// Returns whether a snapshot will follow. None does if the session has no triggers, or if
    /// their [rate limit](crate::Triggers::rate_limit) refuses it.
    pub fn trigger(&self, reason: &str) -> bool {
        let _own = own_work();
        self.control().is_some_and(|control| control.trigger(reason))
            || self.joined.is_some_and(|joined| joined.trigger(reason))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // The last one closes the session's files.
        let _uncancellable = Uncancellable::begin();
        self.control = None;
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Handle").field("recording", &self.is_recording()).finish()
    }
}

// The same with and without the recorder, whose internals would otherwise decide it.
impl std::panic::UnwindSafe for Handle {}
impl std::panic::RefUnwindSafe for Handle {}
