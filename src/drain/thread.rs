//! The thread that calls the drain, and the requests that other threads send it.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::live::OpenRecord;
use super::outputs::{ClosedOutput, NewOutput, OutputId};
use super::sink::Delivery;
use super::{Categories, Drain};
use crate::record::recorder::{Losses, Recorder};
use crate::record::writer;
use crate::{Error, ErrorKind, os};

/// Each is answered after a pass that covers whatever preceded it.
pub(crate) enum Request {
    Flush(Sender<Vec<Flushed>>),
    /// Gives the main output a filter of its own, since it is no longer alone.
    Select(Categories, Sender<Result<(), Error>>),
    Add(NewOutput, Sender<()>),
    Remove(OutputId),
    #[cfg_attr(not(unix), allow(dead_code))]
    Inspect(Sender<Inspection>),
    Finish(Sender<Vec<ClosedOutput>>),
}

pub(crate) struct Flushed {
    pub id: OutputId,
    pub result: Result<(), Error>,
    pub queue: Option<Arc<dyn Delivery>>,
}

/// A copy of the live state.
#[cfg_attr(not(unix), allow(dead_code))]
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
    pub fn spawn(drain: Drain) -> Result<(Self, JoinHandle<()>), Error> {
        let (recorder, (requests, inbox)) = (Arc::clone(&drain.shared.recorder), mpsc::channel());
        let thread = os::spawn("solco-drain", move || run(drain, &inbox))
            .map_err(|cause| Error::io("cannot start the drain thread", &cause))?;
        recorder.set_drain(thread.thread().clone());
        Ok((Self { recorder, requests }, thread))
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
        let request = requests.try_recv();
        drain.ask_sources(false);
        drain.pass(matches!(request, Ok(Request::Remove(_))));
        match request {
            Ok(Request::Flush(reply)) => drop(reply.send(drain.flush())),
            Ok(Request::Select(categories, reply)) => {
                let result = drain.select_for_main(categories);
                // So that a flight recorder's readers know of it before the rings hold more.
                drain.pass(false);
                let _ = reply.send(result);
            }
            Ok(Request::Add(output, reply)) => {
                drain.sweep_all();
                drain.add(output);
                let _ = reply.send(());
            }
            Ok(Request::Remove(id)) => drop(drain.remove(id)),
            Ok(Request::Inspect(reply)) => {
                drain.sweep_all();
                let _ = reply.send(drain.inspect());
            }
            Ok(Request::Finish(reply)) => return drop(reply.send(drain.finish())),
            Err(_) => std::thread::park_timeout(drain.pause()),
        }
    }
}
