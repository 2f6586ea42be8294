//! What runs the drain, and the requests that it is sent.
//!
//! That is a thread of its own. WebAssembly has none, so there it runs whenever the program would wait for it, and in a
//! browser also from a timer.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::live::OpenRecord;
use super::outputs::{ClosedOutput, NewOutput, OutputId};
use super::sink::Delivery;
use super::{Categories, Drain};
use crate::record::recorder::{DrainRunner, Losses, Recorder};
use crate::record::writer;
use crate::{Error, ErrorKind, os};

/// Each is answered after a pass that covers whatever preceded it.
pub(crate) enum Request {
    Flush(Sender<Vec<Flushed>>),
    /// Gives the main output a filter of its own, since it is no longer alone.
    Select(Categories, Sender<Result<(), Error>>),
    Add(NewOutput, Sender<()>),
    Remove(OutputId),
    Inspect(Sender<Inspection>),
    Finish(Sender<Vec<ClosedOutput>>),
}

pub(crate) struct Flushed {
    pub id: OutputId,
    pub result: Result<(), Error>,
    pub queue: Option<Arc<dyn Delivery>>,
}

/// A copy of the live state.
pub(crate) struct Inspection {
    /// With the notes.
    pub records: Vec<OpenRecord>,
    pub not_kept: u64,
    pub losses: Losses,
}

/// The other threads' end.
pub(crate) struct DrainLink {
    recorder: Arc<Recorder>,
    requests: Sender<Request>,
}

pub(crate) fn finished() -> Error {
    Error::new(ErrorKind::Finished, "the trace session has already finished")
}

impl DrainLink {
    /// Also returns the drain's thread, if it has one.
    pub fn start(drain: Drain) -> Result<(Self, Option<JoinHandle<()>>), Error> {
        let (recorder, (requests, inbox)) = (Arc::clone(&drain.shared.recorder), mpsc::channel());
        if !os::HAS_THREADS {
            share_this_thread(&recorder, drain, inbox);
            return Ok((Self { recorder, requests }, None));
        }
        let thread = os::spawn("solco-drain", move || run(drain, &inbox))
            .map_err(|cause| Error::io("cannot start the drain thread", &cause))?;
        recorder.set_drain(DrainRunner::Thread(thread.thread().clone()));
        Ok((Self { recorder, requests }, Some(thread)))
    }

    pub fn tell(&self, request: Request) {
        // A drain that has ended drops the request's sender, which tells whoever waits.
        let _ = self.requests.send(request);
        self.recorder.wake_drain();
    }

    pub fn ask<T>(
        &self,
        patience: Duration,
        request: impl FnOnce(Sender<T>) -> Request,
    ) -> Result<T, Error> {
        let (reply, answer) = mpsc::channel();
        self.tell(request(reply));
        self.wait(patience, &answer)
    }

    /// Waits until the drain has answered, or has made no progress for `patience`.
    pub fn wait<T>(&self, patience: Duration, answer: &Receiver<T>) -> Result<T, Error> {
        let answer = self.recorder.wait_on_drain(patience, || {
            if self.recorder.run_drain_here() {
                return match answer.try_recv() {
                    Err(TryRecvError::Empty) => None,
                    answer => Some(answer.map_err(|_| finished())),
                };
            }
            match answer.recv_timeout(Duration::from_millis(50)) {
                Ok(answer) => Some(Ok(answer)),
                Err(RecvTimeoutError::Disconnected) => Some(Err(finished())),
                Err(RecvTimeoutError::Timeout) => None,
            }
        });
        answer.unwrap_or_else(|| Err(Error::stalled(patience)))
    }
}

fn run(mut drain: Drain, requests: &Receiver<Request>) {
    writer::mute();
    drain.workers.hire_fixed();
    loop {
        let request = requests.try_recv().ok();
        let is_idle = request.is_none();
        let Some(running) = step(drain, request) else { return };
        drain = running;
        if is_idle {
            std::thread::park_timeout(drain.pause());
        }
    }
}

fn share_this_thread(recorder: &Arc<Recorder>, drain: Drain, requests: Receiver<Request>) {
    // Until it finishes, the drain and the recorder hold each other.
    let state = Mutex::new(Some((drain, requests)));
    let run = move || {
        // It is locked if a writer of the program's has led here.
        let Ok(mut state) = state.try_lock() else { return };
        writer::muted(|| {
            os::as_own_thread(|| {
                *state = state.take().and_then(|(drain, requests)| {
                    Some((step(drain, requests.try_recv().ok())?, requests))
                });
            });
        });
    };
    recorder.set_drain(DrainRunner::Caller(Box::new(run)));
    #[cfg(browser)]
    {
        /// Longer than a thread's pause, since it takes the page's own time.
        const PERIOD: Duration = Duration::from_millis(50);
        let recorder = Arc::downgrade(recorder);
        os::browser::repeat(PERIOD, move || {
            recorder.upgrade().is_some_and(|it| !it.is_closed() && it.run_drain_here())
        });
    }
}

/// Makes a pass, and answers `request`. Returns the drain, unless that was the end.
fn step(mut drain: Drain, request: Option<Request>) -> Option<Drain> {
    drain.ask_sources(false);
    drain.pass(matches!(request, Some(Request::Remove(_))));
    match request {
        Some(Request::Flush(reply)) => drop(reply.send(drain.flush())),
        Some(Request::Select(categories, reply)) => {
            let result = drain.select_for_main(categories);
            // So that a flight recorder's readers know of it before the rings hold more.
            drain.pass(false);
            let _ = reply.send(result);
        }
        Some(Request::Add(output, reply)) => {
            drain.sweep_all();
            drain.add(output);
            let _ = reply.send(());
        }
        Some(Request::Remove(id)) => drop(drain.remove(id)),
        Some(Request::Inspect(reply)) => {
            drain.sweep_all();
            let _ = reply.send(drain.inspect());
        }
        Some(Request::Finish(reply)) => {
            let _ = reply.send(drain.finish());
            return None;
        }
        None => {}
    }
    Some(drain)
}
