//! The application's side of a running session, and its end at process exit.

use std::io::Write;
use std::panic::PanicHookInfo;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Once};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use super::drain::{Drain, Request};
use super::snapshots::Snapshots;
use super::{Report, filter};
use crate::record::recorder::Recorder;
use crate::record::{registry, writer};
use crate::sink::buffer::Buffer;
use crate::{Error, ErrorKind, clock, os};

/// How long a request waits on a drain that makes no progress.
const PATIENCE: Duration = Duration::from_secs(5);

/// The pid of the process that has a session, or 0. A forked child finds its parent's there.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// Keeps the session within reach of the exit hooks, even if it was forgotten.
static CURRENT: std::sync::Mutex<Option<Arc<Control>>> = std::sync::Mutex::new(None);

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
    /// Taken by whoever finishes the session, and locked until that is done.
    running: Mutex<Option<(Claim, JoinHandle<()>)>>,
    #[cfg(all(feature = "system", unix))]
    pub daemon: std::sync::OnceLock<Arc<crate::sink::system::Status>>,
}

impl Control {
    pub fn spawn(claim: Claim, drain: Drain, flight: Option<Flight>) -> Result<Arc<Self>, Error> {
        let (recorder, (requests, inbox)) = (Arc::clone(&drain.recorder), mpsc::channel());
        let thread = std::thread::Builder::new()
            .name("solco-drain".to_owned())
            .spawn(move || drain.run(&inbox));
        let thread = thread.map_err(|cause| Error::io("cannot start the drain thread", &cause))?;
        recorder.set_drain(thread.thread().clone());
        let running = Mutex::new(Some((claim, thread)));
        let control = Arc::new(Self {
            flight,
            pid: std::process::id(),
            recorder,
            requests,
            is_running: true.into(),
            running,
            #[cfg(all(feature = "system", unix))]
            daemon: Default::default(),
        });
        set_current(Some(Arc::clone(&control)));
        install_exit_hooks(control.snapshots().is_some_and(Snapshots::watches_panics));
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
        self.ask(Request::Flush)
    }

    pub fn snapshot(&self, path: &Path) -> Result<(), Error> {
        let message = "only a flight recorder has snapshots: start the session with `.in_memory` or `.shared_memory`";
        self.flight.as_ref().ok_or_else(|| Error::setting(message))?.buffer.snapshot(path).map(drop)
    }

    fn snapshots(&self) -> Option<&Snapshots> {
        self.flight.as_ref()?.snapshots.as_deref()
    }

    pub fn trigger(&self, reason: &str) -> bool {
        let now = clock::boot_nanos();
        self.is_running()
            && self.snapshots().is_some_and(|it| it.fire(now, now, || reason.to_owned()))
    }

    fn on_panic(&self, panic: &PanicHookInfo<'_>) {
        let place = panic.location().map_or(String::new(), |place| format!(" at {place}"));
        match self.snapshots().and_then(|snapshots| snapshots.panicked(format!("panic{place}"))) {
            Some(Ok(path)) => warn(format_args!("wrote the snapshot {path:?}")),
            Some(Err(error)) => warn(error),
            None => {}
        }
        // An aborting panic runs neither destructors nor exit hooks.
        if cfg!(panic = "abort") {
            self.flush().unwrap_or_else(warn);
        }
    }

    fn ask<T>(
        &self,
        request: impl FnOnce(Sender<Result<T, Error>>) -> Request,
    ) -> Result<T, Error> {
        let (reply, answer) = mpsc::channel();
        self.requests.send(request(reply)).map_err(|_| finished())?;
        let answer = self.recorder.wait_on_drain(PATIENCE, || {
            match answer.recv_timeout(Duration::from_millis(50)) {
                Ok(answer) => Some(answer),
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
        self.is_running.store(false, Relaxed);
        registry::set_filter(self.recorder.generation, None);
        let mut result = self.ask(Request::Finish);
        // A blocked drain is left behind. It ends by itself if its write ever returns.
        let is_blocked = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stalled);
        if !is_blocked && thread.join().is_err() {
            let message = "the drain thread panicked, so the trace may be incomplete: see its message on stderr";
            result = Err(Error::new(ErrorKind::Io, message));
        }
        let snapshots = self.snapshots().map_or(Ok(Vec::new()), Snapshots::finish);
        writer::leave(self.recorder.generation);
        set_current(None);
        drop(claim);
        result.and_then(|report| Ok(Report { snapshots: snapshots?, ..report }))
    }

    /// Finishes where no result can be returned.
    pub fn finish_aloud(&self) {
        match self.finish() {
            Ok(report) if !report.is_clean() => warn(report),
            Err(error) if error.kind() != ErrorKind::Finished => warn(error),
            _ => {}
        }
    }
}

fn finished() -> Error {
    Error::new(ErrorKind::Finished, "the trace session has already finished")
}

/// Not `eprintln!`, which panics if stderr is closed.
fn warn(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "solco: {message}");
}

/// Gives up on a lock that stays held, as it does in a child that was forked at a bad moment.
fn with_current<R>(work: impl FnOnce(&mut Option<Arc<Control>>) -> R) -> Option<R> {
    let retry =
        |_| CURRENT.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(1))).ok();
    (0..100).find_map(retry).map(|mut current| work(&mut current))
}

fn set_current(control: Option<Arc<Control>>) {
    // Only a forked child finds another session here, and must not run its destructors.
    let before = with_current(|current| std::mem::replace(current, control)).flatten();
    std::mem::forget(before.filter(|before| !before.is_ours()));
}

fn current() -> Option<Arc<Control>> {
    with_current(|current| current.clone()).flatten().filter(|control| control.is_ours())
}

fn install_exit_hooks(watches_panics: bool) {
    extern "C" fn finish_at_exit() {
        current().inspect(|control| control.finish_aloud());
    }
    static AT_EXIT: Once = Once::new();
    AT_EXIT.call_once(|| os::on_process_exit(finish_at_exit));

    static AT_PANIC: Once = Once::new();
    if (watches_panics || cfg!(panic = "abort")) && !std::thread::panicking() {
        AT_PANIC.call_once(|| {
            let earlier = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                earlier(panic);
                current().inspect(|control| control.on_panic(panic));
            }));
        });
    }
}
