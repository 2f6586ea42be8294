//! The threads of the drain's other workers. Each lasts for the session, and is lent its worker for
//! one pass at a time.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use super::Shared;
use super::worker::Worker;
use crate::os;
use crate::record::writer;

pub(super) struct HelperThread {
    /// `None` only while it is dropped.
    ends: Option<(Sender<Worker>, JoinHandle<()>)>,
    returned: Receiver<Worker>,
}

impl HelperThread {
    /// `None` if the system has no thread to give.
    pub fn spawn(shared: Arc<Shared>) -> Option<Self> {
        let ((lend, lent), (give_back, returned)) = (mpsc::channel::<Worker>(), mpsc::channel());
        let run = move || {
            writer::mute();
            for mut worker in lent {
                shared.with_pass(|pass| worker.drain_and_write(pass));
                worker.note_cpu_time();
                let _ = give_back.send(worker);
            }
        };
        let thread = os::spawn("solco-worker", run).ok()?;
        Some(Self { ends: Some((lend, thread)), returned })
    }

    pub fn start_pass(&self, worker: Worker) {
        if let Some((lend, _)) = &self.ends {
            let _ = lend.send(worker);
        }
    }

    /// Waits for the worker. A panic of its thread becomes the drain's, which the session reports.
    pub fn end_pass(&self) -> Worker {
        self.returned.recv().unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)))
    }
}

impl Drop for HelperThread {
    fn drop(&mut self) {
        if let Some((lend, thread)) = self.ends.take() {
            drop(lend);
            let _ = thread.join();
        }
    }
}
