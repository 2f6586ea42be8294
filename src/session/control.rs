//! The application's side of a running session.

use std::panic::Location;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use super::drain::{Drain, Request};
use super::snapshots::Snapshots;
use super::{PATIENCE, Report, filter, hooks};
use crate::output::file::TraceFile;
use crate::output::history::{Buffer, Excerpt};
use crate::output::problems::Problems;
use crate::record::recorder::Recorder;
use crate::record::{registry, writer};
use crate::{Error, ErrorKind, clock, os};

/// How long a panic that may yet be caught waits on a drain that makes no progress.
const PANIC_PATIENCE: Duration = Duration::from_secs(1);

/// The pid of the process that has a session, or 0. A forked child finds its parent's there.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// The right to run this process's one session.
pub(super) struct Claim(());

impl Claim {
    pub fn take() -> Result<Self, Error> {
        if OWNER.swap(std::process::id(), Acquire) == std::process::id() {
            let message = "this process already has a trace session: finish or drop that one first";
            return Err(Error::new(ErrorKind::AlreadyRunning, message));
        }
        Ok(Self(()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        OWNER.store(0, Release);
    }
}

/// What only a flight recorder has.
pub(super) struct Flight {
    pub buffer: Arc<Buffer>,
    pub snapshots: Option<Arc<Snapshots>>,
}

pub(super) struct Control {
    flight: Option<Flight>,
    pid: u32,
    recorder: Arc<Recorder>,
    requests: Sender<Request>,
    is_running: AtomicBool,
    problems: Problems,
    has_heard_of_panic: AtomicBool,
    /// Whether a flush for a panic timed out, so that later panics do not wait.
    has_held_up_panic: AtomicBool,
    /// Taken by whoever finishes the session, and locked until that is done.
    running: Mutex<Option<(Claim, JoinHandle<()>)>>,
    #[cfg(all(feature = "system", unix))]
    pub daemon: std::sync::OnceLock<Arc<crate::output::traced::Status>>,
}

impl Control {
    pub fn spawn(
        claim: Claim,
        drain: Drain,
        flight: Option<Flight>,
        problems: Problems,
    ) -> Result<Arc<Self>, Error> {
        let (recorder, (requests, inbox)) = (Arc::clone(&drain.recorder), mpsc::channel());
        let thread = os::spawn("solco-drain", move || drain.run(&inbox)).map_err(|cause| {
            let snapshots = flight.iter().flat_map(|flight| &flight.snapshots);
            snapshots.for_each(|snapshots| drop(snapshots.finish()));
            Error::io("cannot start the drain thread", &cause)
        })?;
        recorder.set_drain(thread.thread().clone());
        let running = Mutex::new(Some((claim, thread)));
        let control = Arc::new(Self {
            flight,
            pid: std::process::id(),
            recorder,
            requests,
            is_running: true.into(),
            problems,
            has_heard_of_panic: false.into(),
            has_held_up_panic: false.into(),
            running,
            #[cfg(all(feature = "system", unix))]
            daemon: Default::default(),
        });
        hooks::watch(Arc::clone(&control));
        Ok(control)
    }

    /// False in a forked child, which must leave its parent's session alone.
    pub fn is_ours(&self) -> bool {
        self.pid == std::process::id()
    }

    pub fn is_running(&self) -> bool {
        self.is_running.load(Relaxed)
    }

    pub fn is_recording(&self) -> bool {
        #[cfg(all(feature = "system", unix))]
        if self.daemon.get().is_some_and(|daemon| !daemon.has_consumers()) {
            return false;
        }
        self.is_running()
    }

    pub fn set_categories(&self, filter: &str) -> Result<(), Error> {
        #[cfg(all(feature = "system", unix))]
        if let Some(daemon) = self.daemon.get() {
            daemon.set_limit(super::system::limit(filter)?);
            return self.is_running().then_some(()).ok_or_else(finished);
        }
        let filter = filter::parse(filter)?;
        registry::set_filter(self.recorder.generation, Some(filter));
        self.is_running().then_some(()).ok_or_else(finished)
    }

    pub fn flush(&self) -> Result<(), Error> {
        self.ask(PATIENCE, Request::Flush)?
    }

    pub fn snapshot(&self, path: &Path) -> Result<(), Error> {
        let message = "only a flight recorder has snapshots: start the session with `.in_memory` or `.shared_memory`";
        let buffer = &self.flight.as_ref().ok_or_else(|| Error::setting(message))?.buffer;
        let create = || TraceFile::create(path, &self.problems);
        buffer.write_excerpt(Excerpt::ALL, create, &self.problems).map(drop)
    }

    fn snapshots(&self) -> Option<&Snapshots> {
        self.flight.as_ref()?.snapshots.as_deref()
    }

    pub fn trigger(&self, reason: &str) -> bool {
        let now = clock::boot_nanos();
        self.is_running()
            && self.snapshots().is_some_and(|it| it.fire(now, now, || reason.to_owned()))
    }

    /// Whether a panic is of any concern. A flight recorder has its events even if it aborts.
    pub fn needs_panic_hook(&self) -> bool {
        self.flight.is_none() || self.snapshots().is_some_and(Snapshots::watches_panics)
    }

    /// Saves the trace before the host's hook, which may end the process, and again after it if it
    /// has recorded the panic.
    pub fn on_panic(&self, place: Option<&Location<'_>>, hosts_hook: impl FnOnce()) {
        self.has_heard_of_panic.store(true, Relaxed);
        let reason = place.map_or("panic".to_owned(), |place| format!("panic at {place}"));
        let mut snapshot = self.snapshots().and_then(|snapshots| snapshots.panicked(&reason));
        self.flush_for_panic();
        let before = writer::progress();
        hosts_hook();
        if writer::progress() != before {
            self.flush_for_panic();
            if let (Some(snapshots), Some(Ok(first))) = (self.snapshots(), &snapshot) {
                snapshot = Some(snapshots.retake(first, &reason));
            }
        }
        match snapshot {
            Some(Ok(path)) => os::warn(format_args!("wrote the snapshot {path:?}")),
            Some(Err(error)) => os::warn(error),
            None => {}
        }
    }

    /// Any panic may end in an abort, which runs neither destructors nor exit hooks.
    fn flush_for_panic(&self) {
        if self.flight.is_some() || os::is_own_thread() || self.has_held_up_panic.load(Relaxed) {
            return;
        }
        let patience = if cfg!(panic = "abort") { PATIENCE } else { PANIC_PATIENCE };
        let answer = self.ask(patience, Request::Flush);
        self.has_held_up_panic.fetch_or(answer.is_err(), Relaxed);
        // Otherwise `finish` may yet report it.
        if cfg!(panic = "abort") {
            answer.and_then(|flushed| flushed).unwrap_or_else(os::warn);
        }
    }

    /// A panic that unwinds through the session shows whether the hook is still being called.
    fn make_up_for_missed_panic(&self) {
        if std::thread::panicking()
            && self.snapshots().is_some_and(Snapshots::watches_panics)
            && !self.has_heard_of_panic.load(Relaxed)
        {
            self.problems.note(
                "solco's panic hook was not called, so the snapshot is from after the unwinding: \
                 a hook that keeps the one before it must call it",
            );
            self.on_panic(None, || ());
        }
    }

    fn ask<T>(
        &self,
        patience: Duration,
        request: impl FnOnce(Sender<T>) -> Request,
    ) -> Result<T, Error> {
        let (reply, answer) = mpsc::channel();
        self.requests.send(request(reply)).map_err(|_| finished())?;
        let answer = self.recorder.wait_on_drain(patience, || {
            match answer.recv_timeout(Duration::from_millis(50)) {
                Ok(answer) => Some(Ok(answer)),
                Err(RecvTimeoutError::Disconnected) => Some(Err(finished())),
                Err(RecvTimeoutError::Timeout) => None,
            }
        });
        answer.unwrap_or_else(|| {
            let message = "the trace's destination has been blocked for 5 seconds, so the trace is \
                           incomplete: check that whatever reads it is running";
            Err(Error::new(ErrorKind::Stalled, message))
        })
    }

    pub fn finish(&self) -> Result<Report, Error> {
        if !self.is_ours() {
            return Ok(Report::default());
        }
        // Another thread may be finishing as this one exits the process.
        let mut running = self.running.lock();
        let (claim, thread) = running.take().ok_or_else(finished)?;
        self.make_up_for_missed_panic();
        self.is_running.store(false, Relaxed);
        registry::set_filter(self.recorder.generation, None);
        let mut result = self.ask(PATIENCE, Request::Finish);
        // A blocked drain is left behind. It ends by itself if its write ever returns.
        let is_blocked = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stalled);
        if !is_blocked && thread.join().is_err() {
            let message = "the drain thread panicked, so the trace may be incomplete: see its message on stderr";
            result = Err(Error::new(ErrorKind::Io, message));
        }
        let (snapshots, snapshots_written) =
            self.snapshots().map_or((Vec::new(), Ok(())), Snapshots::finish);
        writer::leave(self.recorder.generation);
        hooks::stop_watching();
        drop(claim);
        let (mut report, closed) = result?;
        report.snapshots = snapshots;
        report.problems.append(&mut self.problems.list());
        match closed.and(snapshots_written) {
            Ok(()) => Ok(report),
            Err(error) => Err(error.and(format_args!("; {report}"))),
        }
    }

    /// Finishes where no result can be returned.
    pub fn finish_aloud(&self) {
        match self.finish() {
            Ok(report) if !report.is_clean() => os::warn(report),
            Err(error) if error.kind() != ErrorKind::Finished => os::warn(error),
            _ => {}
        }
    }
}

fn finished() -> Error {
    Error::new(ErrorKind::Finished, "the trace session has already finished")
}
