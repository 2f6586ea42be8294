//! Takes the snapshots that triggers ask for, on a thread of its own so that the drain runs on.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Excerpt, Triggers};
use crate::drain::PATIENCE;
use crate::flight::buffer::Buffer;
use crate::output::file::{anchored, creation_error};
use crate::output::series::Series;
use crate::record::recorder::Recorder;
use crate::record::writer;
use crate::report::Problems;
use crate::{Error, ErrorKind, clock, os};

/// How far a snapshot may reach beyond its window.
const BLOCK_NANOS: u64 = 250_000_000;
const NAP: Duration = Duration::from_millis(50);

pub(super) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Why a snapshot is wanted, and the boot times of what caused it.
struct Cause {
    reason: String,
    start: u64,
    end: u64,
}

/// The rate limit of one sort of trigger.
#[derive(Default)]
struct Limit {
    last: Option<u64>,
    count: usize,
}

#[derive(Default)]
struct Outcome {
    written: Vec<PathBuf>,
    error: Option<Error>,
}

pub(crate) struct Snapshots {
    buffer: Arc<Buffer>,
    recorder: Arc<Recorder>,
    pub triggers: Triggers,
    limit: Mutex<Limit>,
    panic_limit: Mutex<Limit>,
    /// `None` asks the thread to hurry and end.
    queue: Sender<Option<Cause>>,
    /// With a channel that closes as it ends.
    thread: Mutex<Option<(JoinHandle<()>, Receiver<()>)>>,
    /// Rises with each write.
    progress: AtomicU64,
    /// How many snapshots have got as far as their files. Only those can be blocked.
    writing: AtomicU64,
    series: Mutex<Series>,
    outcome: Mutex<Outcome>,
    problems: Problems,
}

impl Snapshots {
    pub fn check(triggers: &Triggers) -> Result<(), Error> {
        let folder = triggers.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let found = folder.map(std::fs::metadata).transpose();
        found.map(drop).map_err(|cause| creation_error("snapshots named", &triggers.path, &cause))
    }

    pub fn start(
        buffer: Arc<Buffer>,
        recorder: Arc<Recorder>,
        triggers: Triggers,
        problems: &Problems,
    ) -> Result<Arc<Self>, Error> {
        let ((queue, causes), (lives, ended)) = (mpsc::channel(), mpsc::channel());
        let (limit, panic_limit, thread, progress, writing, outcome) = Default::default();
        let snapshots = Arc::new(Self {
            series: Series::resume(&triggers.path, problems).0.into(),
            problems: problems.clone(),
            buffer,
            recorder,
            triggers,
            limit,
            panic_limit,
            queue,
            thread,
            progress,
            writing,
            outcome,
        });
        let own = Arc::clone(&snapshots);
        let thread = os::spawn("solco-snapshot", move || {
            own.run(&causes);
            drop((own, lives));
        });
        let thread =
            thread.map_err(|cause| Error::io("cannot start the snapshot thread", &cause))?;
        *snapshots.thread.lock() = Some((thread, ended));
        Ok(snapshots)
    }

    /// How old a block of the history may get, if windows depend on it.
    pub fn max_block_nanos(&self) -> Option<u64> {
        self.triggers.before.map(|_| BLOCK_NANOS)
    }

    fn admits(&self, limit: &Mutex<Limit>, time: u64) -> bool {
        let mut limit = limit.lock();
        let is_due =
            limit.last.is_none_or(|last| time.abs_diff(last) >= nanos(self.triggers.interval));
        let admitted = is_due && limit.count < self.triggers.max_snapshots;
        if admitted {
            *limit = Limit { last: Some(time), count: limit.count + 1 };
        }
        admitted
    }

    /// Returns whether a snapshot will follow.
    pub fn fire(&self, start: u64, end: u64, reason: impl FnOnce() -> String) -> bool {
        self.admits(&self.limit, end)
            && self.queue.send(Some(Cause { reason: reason(), start, end })).is_ok()
    }

    pub fn watches_panics(&self) -> bool {
        self.triggers.on_panic
    }

    /// Writes on the panicking thread, since the process may not outlive it.
    pub fn panicked(&self, reason: &str) -> Option<Result<PathBuf, Error>> {
        let now = clock::boot_nanos();
        let wanted = self.triggers.on_panic && self.admits(&self.panic_limit, now);
        wanted.then(|| self.write(&Cause { reason: reason.to_owned(), start: now, end: now }))
    }

    /// Puts a newer snapshot in the place of one that `panicked` wrote.
    pub fn retake(&self, first: &Path, reason: &str) -> Result<PathBuf, Error> {
        let now = clock::boot_nanos();
        let newer = self.write(&Cause { reason: reason.to_owned(), start: now, end: now })?;
        if os::rename(&newer, first).is_err() {
            return Ok(newer);
        }
        self.outcome.lock().written.retain(|path| *path != newer);
        Ok(first.to_owned())
    }

    fn run(&self, causes: &Receiver<Option<Cause>>) {
        writer::mute();
        let (mut waiting, mut is_ending) = (std::collections::VecDeque::<Cause>::new(), false);
        while !(is_ending && waiting.is_empty()) {
            let due = |cause: &Cause| cause.end.saturating_add(nanos(self.triggers.after));
            let wait = waiting
                .front()
                .map_or(u64::MAX, |cause| due(cause).saturating_sub(clock::boot_nanos()));
            match causes.recv_timeout(Duration::from_nanos(if is_ending { 0 } else { wait })) {
                Ok(Some(cause)) => waiting.push_back(cause),
                Ok(None) | Err(RecvTimeoutError::Disconnected) if !is_ending => is_ending = true,
                _ => waiting.pop_front().into_iter().for_each(|cause| drop(self.write(&cause))),
            }
        }
    }

    fn write(&self, cause: &Cause) -> Result<PathBuf, Error> {
        let _own = crate::heap::watch::own_work();
        self.recorder.sources.before_snapshot();
        self.recorder.sources.catch_up();
        if self.buffer.has_rings_outside() {
            self.recorder.let_drain_catch_up();
        }
        let note = format!("trigger: {}", cause.reason);
        let excerpt = Excerpt {
            since: self.triggers.before.map(|before| cause.start.saturating_sub(nanos(before))),
            is_by_writer: true,
            note: Some((&note, cause.end)),
            on_progress: &|| _ = self.progress.fetch_add(1, Relaxed),
        };
        let (mut path, mut writing) = (None, 0);
        let create = || {
            writing = 1;
            self.writing.fetch_add(writing, Relaxed);
            let series = self.series.try_lock_for(PATIENCE).ok_or_else(stalled);
            let file = series?.create_next(self.buffer.readers(), &self.problems);
            file.inspect(|file| path = Some(file.path().to_owned()))
        };
        let result = self.buffer.write_excerpt(excerpt, create, &self.problems);
        if let (Err(_), Some(partial)) = (&result, &path) {
            let _ = os::remove(partial);
        }
        self.writing.fetch_sub(writing, Relaxed);
        let (result, mut outcome) = (result.map(|_| path.unwrap_or_default()), self.outcome.lock());
        match &result {
            Ok(path) => outcome.written.push(path.clone()),
            Err(error) => outcome.error = Some(error.clone()),
        }
        result
    }

    /// `path` as the program spelt it, unless that now means another file.
    fn as_given(&self, path: PathBuf) -> PathBuf {
        let given = self.triggers.path.with_file_name(path.file_name().unwrap_or_default());
        if anchored(&given) == path { given } else { path }
    }

    /// Waits for the thread for as long as it makes progress. A stuck one is left behind.
    fn join(&self) -> Result<(), Error> {
        let Some((thread, ended)) = self.thread.lock().take() else { return Ok(()) };
        let (mut progress, mut stuck) = (0, Duration::ZERO);
        // Counted in naps, so that time for which the whole process was stopped does not count.
        while ended.recv_timeout(NAP) == Err(RecvTimeoutError::Timeout) {
            let latest = self.progress.load(Relaxed);
            let is_blocked = latest == progress && self.writing.load(Relaxed) != 0;
            stuck = if is_blocked { stuck + NAP } else { Duration::ZERO };
            progress = latest;
            if stuck >= PATIENCE {
                return Err(stalled());
            }
        }
        let panicked = "the snapshot thread panicked: see its message on stderr";
        thread.join().map_err(|_| Error::new(ErrorKind::Io, panicked))
    }

    /// Writes what is still due. Returns the files, and the last failure.
    pub fn finish(&self) -> (Vec<PathBuf>, Result<(), Error>) {
        let _ = self.queue.send(None);
        let joined = self.join();
        let Outcome { written, error } = std::mem::take(&mut *self.outcome.lock());
        let written = written.into_iter().map(|path| self.as_given(path)).collect();
        (written, error.map_or(joined, Err))
    }
}

fn stalled() -> Error {
    let message = "a snapshot has been blocked for 5 seconds, so it is incomplete: check its disk";
    Error::new(ErrorKind::Stalled, message)
}
