//! The collector thread: takes samples from the system and unwinds them, before the next ones come.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use super::Target;
use super::capture::{self, Capture, Order};
use super::finding::{Delivery, Finding, Status};
use super::world::World;
use crate::SamplingMethod;
use crate::drain::Wish;
use crate::record::recorder::Recorder;
use crate::record::writer;

/// About 64 MiB of findings.
const MAX_BACKLOG: u64 = 4 << 20;

/// Each sender is dropped once the command is done.
pub(super) enum Command {
    Set(Wish, Sender<()>),
    /// Has all samples so far written.
    CatchUp(Sender<()>),
    Finish(Sender<()>),
}

pub(super) struct Collector {
    order: Order,
    capture: Option<Box<dyn Capture>>,
    world: World,
    status: Arc<Status>,
    scribe: Sender<Delivery>,
}

impl Collector {
    pub fn new(target: Target, rate: u32, status: Arc<Status>, scribe: Sender<Delivery>) -> Self {
        let order = Order { target, wish: Wish::default(), rate };
        Self { order, capture: None, world: World::default(), status, scribe }
    }

    pub fn run(mut self, recorder: &Recorder, commands: &Receiver<Command>) {
        writer::mute();
        loop {
            let command =
                commands.recv_timeout(self.capture.as_ref().map_or(Duration::MAX, |it| it.pause()));
            if self.capture.as_mut().is_some_and(|capture| !capture.collect(&mut self.world)) {
                self.status.limits.note("the program took over the sampler's descriptors or its signal, so sampling began again");
                self.restart(recorder);
            }
            match command {
                Ok(Command::Set(wish, _done)) => {
                    self.order.wish = wish;
                    self.restart(recorder);
                    let _ = self.scribe.send(Delivery { findings: Vec::new(), done: None });
                }
                Ok(Command::CatchUp(done)) => self.deliver(Some(done)),
                Ok(Command::Finish(_done)) => {
                    self.stop();
                    // Whoever asks to catch up meanwhile is answered as this thread ends.
                    let (written, wait) = std::sync::mpsc::channel();
                    self.deliver(Some(written));
                    return wait.recv().unwrap_or_default();
                }
                Err(RecvTimeoutError::Timeout) => self.deliver(None),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn stop(&mut self) {
        self.capture
            .take()
            .and_then(|it| it.gaps())
            .into_iter()
            .for_each(|gap| self.status.problems.note(gap));
        self.world.forget_states();
    }

    fn restart(&mut self, recorder: &Recorder) {
        self.stop();
        let wish = self.order.wish;
        if wish.is_any() {
            self.world.keep_only(|_| false);
            let started = capture::start(self.order, &mut self.world, &self.status.limits);
            let failed = |cause: &_| {
                self.status.problems.note(format_args!("there are no samples: {cause}"))
            };
            self.capture = started.inspect_err(failed).ok();
        }
        let method = self.capture.as_ref().map(|capture| capture.method());
        let has_states = method.is_some_and(|(method, _)| method == SamplingMethod::Perf);
        recorder.times_scopes.store(wish.thread_states && !has_states, Relaxed);
        if let Some((method, rate)) = method {
            *self.status.method.lock() = Some((method, if wish.stacks { rate } else { 0 }));
        }
    }

    fn deliver(&mut self, done: Option<Sender<()>>) {
        let mut findings = std::mem::take(&mut self.world.findings);
        if self.status.backlog.load(Relaxed) > MAX_BACKLOG {
            self.world.lost += std::mem::take(&mut findings).len() as u64;
            self.world.forget_states();
        }
        self.status.lost.fetch_add(std::mem::take(&mut self.world.lost), Relaxed);
        self.status.backlog.fetch_add(findings.iter().map(Finding::weight).sum(), Relaxed);
        if !findings.is_empty() || done.is_some() {
            let _ = self.scribe.send(Delivery { findings, done });
        }
    }
}
