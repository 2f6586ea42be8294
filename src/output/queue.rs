//! Packets that wait for a destination that may block, and the thread that writes them.
//!
//! A full queue refuses nothing, since packets depend on each other. It says that it is blocked, and
//! the drain leaves new events out of this output from the next pass on.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::backlog::Backlog;
use super::transport::NamedWriter;
use crate::drain::Delivery;
use crate::record::writer;
use crate::{Error, ErrorKind, os};

const MAX_BYTES: u64 = 32 << 20;
/// The drain waits this long for a destination that sets its pace. It is less than threads wait for
/// their rings.
const PACE_PATIENCE: Duration = Duration::from_millis(500);
const NAP: Duration = Duration::from_millis(50);
/// Nothing tells a writer when a pipe gets a reader, so the thread looks this often.
const READER_PERIOD: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Default)]
struct Totals {
    events: u64,
    bytes: u64,
}

#[derive(Default)]
struct QueueState {
    /// Until the thread takes it.
    writer: Option<NamedWriter>,
    /// The pipe whose first reader the thread is waiting for. Only the end of the output waits too.
    unopened: Option<PathBuf>,
    pieces: Backlog,
    accepted: Totals,
    delivered: Totals,
    error: Option<Error>,
    is_blocked: bool,
    /// Whether nothing more will come, whether nothing more counts, and whether the writer is gone.
    is_closed: bool,
    is_abandoned: bool,
    has_ended: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<QueueState>,
    changed: Condvar,
}

/// The drain's end. Dropping it lets the thread finish.
pub(super) struct Queue {
    shared: Arc<Shared>,
    pub sets_pace: bool,
}

impl QueueState {
    fn backlog(&self) -> u64 {
        self.accepted.bytes - self.delivered.bytes
    }
}

impl Queue {
    pub fn spawn(sets_pace: bool) -> Result<Self, Error> {
        let shared = Arc::new(Shared::default());
        let own = Arc::clone(&shared);
        os::spawn("solco-output", move || own.run())
            .map_err(|cause| Error::io("cannot start a thread for the output", &cause))?;
        Ok(Self { shared, sets_pace })
    }

    pub fn deliver_to(&self, writer: NamedWriter) {
        self.shared.change(|state| {
            state.unopened = writer.unopened_pipe().map(Path::to_owned);
            state.writer = Some(writer);
        });
    }

    /// Returns false if the destination has failed.
    pub fn push(&self, packets: &[u8], events: u64) -> bool {
        let mut state = self.shared.state.lock();
        let has_room = |state: &QueueState| state.backlog() < MAX_BYTES || state.error.is_some();
        if !state.is_blocked && !has_room(&state) {
            let sets_pace = self.sets_pace && state.unopened.is_none();
            state.is_blocked =
                !(sets_pace && self.shared.wait_until(&mut state, PACE_PATIENCE, has_room));
        }
        if state.error.is_none() {
            match state.pieces.push(packets, events) {
                Ok(()) => {
                    state.accepted.events += events;
                    state.accepted.bytes += packets.len() as u64;
                }
                Err(cause) => {
                    state.error =
                        Some(Error::io("cannot map memory for the output's queue", &cause));
                }
            }
            self.shared.changed.notify_all();
        }
        state.error.is_none()
    }

    pub fn is_blocked(&self) -> bool {
        self.shared.state.lock().is_blocked
    }

    pub fn status(&self) -> Result<(), Error> {
        self.shared.state.lock().error.clone().map_or(Ok(()), Err)
    }

    pub fn delivery(&self) -> Arc<dyn Delivery> {
        Arc::clone(&self.shared) as _
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.shared.change(|state| state.is_closed = true);
    }
}

impl Shared {
    fn change(&self, change: impl FnOnce(&mut QueueState)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    /// Returns false if nothing was delivered for `patience` first.
    fn wait_until(
        &self,
        state: &mut MutexGuard<'_, QueueState>,
        patience: Duration,
        is_done: impl Fn(&QueueState) -> bool,
    ) -> bool {
        let mut stuck = Duration::ZERO;
        // Counted in naps, so that time for which the whole process was stopped does not count.
        while !is_done(state) && stuck < patience {
            let before = state.delivered.bytes;
            let has_moved =
                |state: &mut QueueState| is_done(state) || state.delivered.bytes != before;
            let nap = self.changed.wait_while_for(state, |state| !has_moved(state), NAP);
            stuck = if nap.timed_out() { stuck + NAP } else { Duration::ZERO };
        }
        is_done(state)
    }

    /// Gives up once nobody wants the packets any more.
    fn wait_for_reader(self: &Arc<Self>, writer: &mut NamedWriter) {
        while let Some(path) = writer.unopened_pipe() {
            if self.state.lock().is_abandoned || Arc::strong_count(self) == 1 {
                *writer = NamedWriter::failed(no_reader(path));
                break;
            }
            std::thread::sleep(READER_PERIOD);
            writer.look_for_reader();
        }
        self.change(|state| {
            state.unopened = None;
            state.error = state.error.take().or(writer.status().err());
        });
    }

    /// Returns whether more may follow.
    fn deliver(&self, writer: &mut NamedWriter, packets: &[u8], events: u64) -> bool {
        let is_written = writer.attempt(|it| it.write_all(packets).and_then(|()| it.flush()));
        let mut state = self.state.lock();
        let counts = is_written && !state.is_abandoned;
        if counts {
            state.delivered.events += events;
            state.delivered.bytes += packets.len() as u64;
            state.is_blocked &= state.backlog() > MAX_BYTES / 2;
        }
        state.error = state.error.take().or(writer.status().err());
        self.changed.notify_all();
        counts
    }

    fn run(self: &Arc<Self>) {
        writer::mute();
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.writer.is_none());
        let Some(mut writer) = state.writer.take() else { return };
        MutexGuard::unlocked(&mut state, || self.wait_for_reader(&mut writer));
        while state.error.is_none() && !state.is_abandoned {
            let is_idle = |it: &mut QueueState| it.pieces.is_empty() && !it.is_closed;
            self.changed.wait_while(&mut state, is_idle);
            let Some(block) = state.pieces.pop() else { break };
            MutexGuard::unlocked(&mut state, || {
                for (packets, events) in block.pieces() {
                    if !self.deliver(&mut writer, packets, events) {
                        break;
                    }
                }
            });
            state.pieces.recycle(block);
        }
        state.pieces = Backlog::default();
        drop(state);
        drop(writer);
        self.change(|state| (state.has_ended, state.is_blocked) = (true, false));
    }
}

fn no_reader(pipe: &Path) -> Error {
    let message = format!("nothing has opened the pipe {pipe:?} to read it, so the trace is lost");
    Error::new(ErrorKind::Stalled, message)
}

impl Delivery for Shared {
    fn wait(&self, patience: Duration) -> Result<(), Error> {
        let mut state = self.state.lock();
        if state.unopened.is_some() && !state.is_closed {
            return Ok(());
        }
        let target = state.accepted.bytes;
        let is_done =
            |it: &QueueState| it.has_ended || !it.is_closed && it.delivered.bytes >= target;
        self.wait_until(&mut state, patience, |state| is_done(state) || state.is_abandoned);
        match &state.error {
            Some(error) => Err(error.clone()),
            None if is_done(&state) && state.delivered.bytes >= target => Ok(()),
            None => {
                Err(state.unopened.as_deref().map_or_else(|| Error::stalled(patience), no_reader))
            }
        }
    }

    fn abandon(&self) -> (u64, u64) {
        let mut state = self.state.lock();
        (state.is_abandoned, state.pieces) = (true, Backlog::default());
        (state.accepted.events - state.delivered.events, state.backlog())
    }
}
