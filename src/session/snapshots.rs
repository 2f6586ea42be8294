//! Takes the snapshots that triggers ask for, on a thread of its own so that the drain runs on.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use wildmatch::WildMatch;

use super::Triggers;
use crate::encode::{Ended, Watch};
use crate::record::writer;
use crate::sink::buffer::Buffer;
use crate::sink::file::{creation_error, number_after_existing, numbered};
use crate::{Error, clock, os};

/// How far a snapshot may reach beyond its window.
const BLOCK_NANOS: u64 = 250_000_000;

fn nanos(duration: Duration) -> u64 {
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

struct Outcome {
    next_number: u64,
    written: Vec<PathBuf>,
    error: Option<Error>,
}

pub(super) struct Snapshots {
    buffer: Arc<Buffer>,
    triggers: Triggers,
    limit: Mutex<Limit>,
    panic_limit: Mutex<Limit>,
    /// `None` asks the thread to hurry and end.
    queue: Sender<Option<Cause>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    outcome: Mutex<Outcome>,
}

impl Snapshots {
    pub fn check(triggers: &Triggers) -> Result<(), Error> {
        let folder = triggers.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let found = folder.map(std::fs::metadata).transpose();
        found.map(drop).map_err(|cause| creation_error("snapshots named", &triggers.path, &cause))
    }

    pub fn start(buffer: Arc<Buffer>, triggers: Triggers) -> Result<Arc<Self>, Error> {
        let (queue, causes) = mpsc::channel();
        let outcome = Outcome {
            next_number: number_after_existing(&triggers.path),
            written: Vec::new(),
            error: None,
        }
        .into();
        let (limit, panic_limit, thread) = Default::default();
        let snapshots =
            Arc::new(Self { buffer, triggers, limit, panic_limit, queue, thread, outcome });
        let own = Arc::clone(&snapshots);
        let thread = std::thread::Builder::new()
            .name("solco-snapshot".to_owned())
            .spawn(move || own.run(&causes));
        *snapshots.thread.lock() =
            Some(thread.map_err(|cause| Error::io("cannot start the snapshot thread", &cause))?);
        Ok(snapshots)
    }

    /// How old a block of the history may get, if windows depend on it.
    pub fn max_block_nanos(&self) -> Option<u64> {
        self.triggers.before.map(|_| BLOCK_NANOS)
    }

    /// What the drain needs to report slow slices.
    pub fn watch(self: &Arc<Self>) -> Option<Watch> {
        let slow = self.triggers.slow.iter();
        let rules: Vec<_> =
            slow.map(|(name, limit)| (WildMatch::new(name.trim()), nanos(*limit))).collect();
        let (min_nanos, snapshots) =
            (rules.iter().map(|(_, limit)| *limit).min()?, Arc::clone(self));
        let notify = move |Ended { name, start, end }: Ended<'_>| {
            if rules.iter().any(|(pattern, limit)| end - start > *limit && pattern.matches(name)) {
                snapshots.fire(start, end, || {
                    format!("{name} took {:?}", Duration::from_nanos(end - start))
                });
            }
        };
        Some(Watch { min_nanos, notify: Box::new(notify) })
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
    pub fn panicked(&self, reason: String) -> Option<Result<PathBuf, Error>> {
        let now = clock::boot_nanos();
        let wanted = self.triggers.on_panic && self.admits(&self.panic_limit, now);
        wanted.then(|| self.write(&Cause { reason, start: now, end: now }))
    }

    fn run(&self, causes: &Receiver<Option<Cause>>) {
        writer::mute();
        os::block_signals();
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
        let path = numbered(&self.triggers.path, &mut self.outcome.lock().next_number);
        let since =
            self.triggers.before.map_or(0, |before| cause.start.saturating_sub(nanos(before)));
        let note = format!("trigger: {}", cause.reason);
        let result = self.buffer.snapshot_since(&path, since, Some((&note, cause.end)));
        let mut outcome = self.outcome.lock();
        match &result {
            Ok(_) => outcome.written.push(path.clone()),
            Err(error) => outcome.error = Some(error.clone()),
        }
        result.map(|_| path)
    }

    /// Writes what is still due, and returns the files.
    pub fn finish(&self) -> Result<Vec<PathBuf>, Error> {
        let _ = self.queue.send(None);
        self.thread.lock().take().into_iter().for_each(|thread| drop(thread.join()));
        let mut outcome = self.outcome.lock();
        outcome.error.take().map_or(Ok(std::mem::take(&mut outcome.written)), Err)
    }
}
