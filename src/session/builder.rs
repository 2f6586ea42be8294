//! A session's settings. They are checked when it starts.
#![cfg_attr(not(feature = "record"), allow(dead_code))]

use std::fmt;
use std::io::Write;
use std::path::PathBuf;

use super::output::{Destination, SiblingName};
use super::{Output, Session, environment, start};
use crate::{Error, Triggers, WhenFull};

/// Settings for a [`Session`].
///
/// [`file`](Self::file) and its siblings set the session's *main output*, and a later one replaces an
/// earlier one. [`output`](Self::output) adds others.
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
    pub(super) command_line: bool,
    pub(super) outputs: Vec<Output>,
    pub(super) listen: bool,
    pub(super) follow_forks: bool,
    pub(super) stacks: bool,
    pub(super) stack_rate: Option<u32>,
    pub(super) thread_states: bool,
    pub(super) heap: bool,
    /// Only the environment asks for these without thread states, as `solco record` does.
    pub(super) awaits: bool,
    pub(super) wake_delays: Option<bool>,
    pub(super) environment: FromEnvironment,
    /// For the main output.
    pub(super) beside: SiblingName,
}

/// What only the environment can ask for.
#[derive(Default)]
pub(super) struct FromEnvironment {
    /// Whether a session without any output is inert, and no error.
    pub is_optional: bool,
    /// `SOLCO_TRACE`, which is the main output unless the program names one.
    pub trace: Option<Output>,
    /// `SOLCO_CATEGORIES`, even if the program has replaced it.
    pub categories: Option<String>,
    pub is_sparse: bool,
    pub archives: Option<PathBuf>,
}

impl SessionBuilder {
    /// The settings that the [environment](Session::from_env) asks for, to add to. If neither it nor
    /// the program gives the session an output or a socket, the session is inert.
    ///
    /// If the program sets a main output, the file of `SOLCO_TRACE` is written beside it. A
    /// `SOLCO_BUFFER` or `SOLCO_SYSTEM` gives way to it.
    ///
    /// ```
    /// let _session = solco::SessionBuilder::from_env()?.metadata("commit", "4f5126a").start()?;
    /// # Ok::<(), solco::Error>(())
    /// ```
    pub fn from_env() -> Result<Self, Error> {
        environment::builder()
    }

    pub(super) fn main_output(self, destination: Destination) -> Self {
        Self { destination: Some(destination), beside: SiblingName::Never, ..self }
    }

    /// Writes to a file, which is replaced if it exists. Its folder must exist.
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        self.main_output(Destination::File(path.into()))
    }

    /// Writes to `writer`, from the drain's threads, in large pieces of whole packets. It is
    /// flushed after each, and dropped when the session finishes.
    pub fn writer(self, writer: impl Write + Send + 'static) -> Self {
        self.main_output(Destination::Writer(Box::new(writer)))
    }

    /// Makes a flight recorder: a file of `bytes` bytes (at least 256 KiB), mapped into memory,
    /// that holds the latest events. [`Session::snapshot`] makes a trace of it, and so does the
    /// `solco` command, even if this process has hung or died. On Linux, put it in `/dev/shm`.
    ///
    /// The file stays when the session ends. If `path` holds the buffer of a run that did not
    /// finish, that is kept as `PATH.crashed-N`. The first of those and the latest two stay.
    pub fn shared_memory(self, path: impl Into<PathBuf>, bytes: usize) -> Self {
        self.main_output(Destination::Buffer(Some(path.into()), bytes))
    }

    /// A flight recorder like [`shared_memory`](Self::shared_memory), but with no file, so it
    /// dies with the process.
    pub fn in_memory(self, bytes: usize) -> Self {
        self.main_output(Destination::Buffer(None, bytes))
    }

    /// Adds an output beside the main one. In a session that has no main output, the first of these
    /// becomes it.
    pub fn output(mut self, output: Output) -> Self {
        self.outputs.push(output);
        self
    }

    /// Lets the `solco` command attach to this process, for `solco record --pid` and
    /// `solco stuck --pid`. Only the same user can. In a session that has no output, every category
    /// is off while nobody is attached.
    ///
    /// The socket is in `/tmp/solco-UID`, or in the folder that `SOLCO_SOCKET_DIR` names. On Windows it is
    /// a named pipe.
    ///
    /// ```no_run
    /// let _session = solco::Session::builder().listen(true).start()?;
    /// # Ok::<(), solco::Error>(())
    /// ```
    pub fn listen(self, on: bool) -> Self {
        Self { listen: on, ..self }
    }

    /// Traces forked children too, such as a daemon or a pre-fork server's workers. By default a
    /// child records nothing.
    ///
    /// A child starts a session of its own at its first event, with the same settings. Its files lie
    /// beside the parent's, as `app.pid-1234.perfetto-trace` does, and `solco merge` joins them. In the
    /// child, the inherited [`Session`] and its handles stand for that session. Writers and pipes stay
    /// with the parent.
    ///
    /// A child that leaves through `_exit` or `exec` loses about the last 20 ms of a file, unless it
    /// finishes the session first. A flight recorder loses nothing.
    pub fn follow_forks(self, on: bool) -> Self {
        Self { follow_forks: on, ..self }
    }

    /// How many threads can record into a flight recorder at once. The events of any more are lost
    /// and counted.
    ///
    /// Without this setting, or with [other outputs](Self::output), there is no such limit. Threads
    /// for which the buffer has no ring get one outside it, so a crash loses about their last 20 ms.
    /// By default it has 64 rings, or more on a machine with over 24 cores, or as many as have room in
    /// a quarter of it.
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

    /// Chooses the main output's categories with a list of patterns, such as `"net.*, db, -net.poll"`.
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
    /// for the events that wait in it, and one event can take a quarter of it. In a
    /// flight recorder without other outputs, the default is what fits `max_threads` rings into a
    /// quarter of the buffer.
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

    /// Samples the stack of every thread while it runs, so that selecting an area in the viewer gives a
    /// flame graph. Every output gets the samples, whatever its categories.
    ///
    /// It needs the `stacks` feature and Linux, or else the session fails to start. It needs
    /// neither privileges nor frame pointers. [`Report::sampling`](crate::Report::sampling) says how it
    /// went.
    ///
    /// ```no_run
    /// let session = solco::Session::builder().file("app.perfetto-trace").stacks(true).start()?;
    /// # Ok::<(), solco::Error>(())
    /// ```
    pub fn stacks(self, on: bool) -> Self {
        Self { stacks: on, ..self }
    }

    /// How many [stacks](Self::stacks) to take in each second of a thread's CPU time: 1 to 10,000, and
    /// 1,000 by default. Without `perf_event_open`, the kernel's tick rate is the most.
    pub fn stack_rate(self, per_second: u32) -> Self {
        Self { stack_rate: Some(per_second), ..self }
    }

    /// Records when each thread runs, waits for a CPU and sleeps, and samples where it is blocked. Tasks with
    /// [wake delays](Self::wake_delays) also tell at which `.await` they wait. It needs what [`stacks`](Self::stacks) needs.
    ///
    /// Without `perf_event_open` there are no states. Each scope then gets its CPU time as the argument
    /// `solco_cpu_ns`, which costs two system calls.
    pub fn thread_states(self, on: bool) -> Self {
        Self { thread_states: on, ..self }
    }

    /// Profiles the heap. Each scope and task gets the arguments `allocated_bytes` and `allocations`,
    /// a counter shows the live bytes, and sampled stacks give flame graphs of what was allocated and of
    /// what is not yet freed. Every output gets these, whatever its categories.
    ///
    /// It needs the `heap` feature, [`Heap`](crate::Heap) as the global allocator and Linux, or
    /// else the session fails to start. [`Report::heap`](crate::Report::heap) has the peak.
    ///
    /// ```no_run
    /// let session = solco::Session::builder().file("app.perfetto-trace").heap(true).start()?;
    /// # Ok::<(), solco::Error>(())
    /// ```
    pub fn heap(self, on: bool) -> Self {
        Self { heap: on, ..self }
    }

    /// Makes each traced task measure how long it waits to be polled after a wake-up. Its polls and its
    /// bar get the argument `wake_delay_ns`.
    ///
    /// By default it is on once solco watches a tokio runtime, and otherwise off. A task then gives its
    /// future a waker of solco's, which the timers of a few executors, such as embassy's, refuse.
    pub fn wake_delays(self, on: bool) -> Self {
        Self { wake_delays: Some(on), ..self }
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
    /// Every trace has `solco.version`, `solco.clock` and [`solco.command_line`](Self::command_line).
    ///
    /// ```
    /// let builder = solco::Session::builder().metadata("commit", "4f5126a");
    /// ```
    pub fn metadata(mut self, key: impl Into<String>, value: impl fmt::Display) -> Self {
        self.metadata.push((key.into(), value.to_string()));
        self
    }

    /// Puts the program's path and arguments into the metadata entry `solco.command_line`. By default
    /// that has only the program's name, because arguments can hold passwords.
    pub fn command_line(self, on: bool) -> Self {
        Self { command_line: on, ..self }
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
