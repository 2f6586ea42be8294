//! Sampled stacks, thread states and the heap profile.
//!
//! ```text
//! perf | timers -----------> collector thread --> findings --> symbol thread --> common ring
//! (registers, stack copy)    (unwinds at once)                 (names, which can take seconds)
//! ```

mod blocked;
mod capture;
mod code_table;
mod collector;
mod finding;
mod frame_pointer;
#[cfg_attr(not(feature = "heap"), path = "heap/unavailable.rs")]
mod heap;
mod image;
mod memory;
mod modules;
mod native;
mod sleepers;
mod space;
mod symbolizer;
mod symbols;
mod targets;
mod unwind;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use collector::{Collector, Command};
use finding::Status;
pub(crate) use native::native_stacks;
use parking_lot::Mutex;

use crate::drain::{OutputId, SamplerRequest};
use crate::os::sampling::{own_timers, preloading, sandbox};
use crate::output::problems::Problems;
use crate::record::recorder::Recorder;
use crate::{Error, HeapUse, Sampling, os};

/// The longest that anyone waits for samples. Reading a large program's debug info takes seconds.
const PATIENCE: Duration = Duration::from_secs(30);

/// Whose threads are sampled.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    ThisProcess,
    /// The programs that the thread with this id will start, and all of theirs. With timers, they put
    /// their mailboxes in the folder.
    ChildrenOf(u32, &'static Path),
    Process(u32),
}

pub(crate) fn check_available() -> Result<(), Error> {
    Ok(())
}

/// Called by a session that clients may ask for stacks. Timers could not reach the threads that start
/// before then, unless they are made ready.
pub(crate) fn expect_clients() {
    if sandbox::may_deny_perf() {
        capture::prepare_own_timers();
        own_timers::adopt_this_thread();
    }
}

/// Gives the program of `command` timers, through a library that this writes to `library_folder`. If
/// the program cannot have them, it is left as it is, and the error says why.
pub(crate) fn preload_into(
    command: &mut std::process::Command,
    library_folder: &Path,
    mailboxes: &Path,
    rate: u32,
) -> Result<(), String> {
    let name = format!("{:?}", command.get_program());
    let period_nanos = 1_000_000_000 / u64::from(rate.max(1));
    preloading::preload_into(command, library_folder, mailboxes, period_nanos)
        .map_err(|reason| capture::not_sampled(&name, &reason.to_string()))
}

struct Threads {
    commands: mpsc::Sender<Command>,
    handles: [JoinHandle<()>; 2],
}

/// Samples while any output asks for it. Its threads start with the first request.
pub(crate) struct Sampler {
    recorder: Arc<Recorder>,
    target: Target,
    rate: u32,
    status: Arc<Status>,
    state: Mutex<(BTreeMap<OutputId, SamplerRequest>, Option<Threads>)>,
}

impl Sampler {
    pub fn new(recorder: &Arc<Recorder>, target: Target, rate: u32) -> Self {
        let (recorder, status) = (Arc::clone(recorder), Arc::default());
        Self { recorder, target, rate, status, state: Mutex::default() }
    }

    fn spawn(&self) -> std::io::Result<Threads> {
        let ((commands, inbox), (findings, found)) = (mpsc::channel(), mpsc::channel());
        let (recorder, status) = (Arc::clone(&self.recorder), Arc::clone(&self.status));
        let symbolizer =
            os::spawn("solco-symbols", move || symbolizer::run(&recorder, &status, &found))?;
        let (recorder, status) = (Arc::clone(&self.recorder), Arc::clone(&self.status));
        let (target, rate) = (self.target, self.rate);
        let run = move || Collector::new(target, rate, status, findings).run(&recorder, &inbox);
        let collector = os::spawn("solco-sample", run)?;
        let asking = commands.clone();
        let _ = self.recorder.sampler_catch_up.set(Box::new(move || {
            let (done, wait) = mpsc::channel::<()>();
            let _ = asking.send(Command::CatchUp(done));
            let _ = wait.recv_timeout(PATIENCE);
        }));
        Ok(Threads { commands, handles: [collector, symbolizer] })
    }

    /// Returns once the sampling has begun.
    pub fn set(&self, output: OutputId, request: SamplerRequest) -> Result<(), Error> {
        let (requests, threads) = &mut *self.state.lock();
        let union = |requests: &BTreeMap<_, SamplerRequest>| {
            requests.values().copied().fold(SamplerRequest::default(), SamplerRequest::or)
        };
        let before = union(requests);
        requests.insert(output, request);
        requests.retain(|_, request| request.is_any());
        if union(requests) == before {
            return Ok(());
        }
        if threads.is_none() && before == SamplerRequest::default() {
            let failed = |cause| Error::io("cannot start the sampler's threads", &cause);
            *threads = Some(self.spawn().map_err(failed).inspect_err(|_| requests.clear())?);
        }
        let (done, wait) = mpsc::channel::<()>();
        threads
            .iter()
            .for_each(|it| drop(it.commands.send(Command::Set(union(requests), done.clone()))));
        drop(done);
        let _ = wait.recv_timeout(PATIENCE);
        own_timers::adopt_this_thread();
        Ok(())
    }

    /// How it has gone so far, if it has sampled.
    pub fn summary(&self) -> Option<Sampling> {
        let ((method, rate), counts) = ((*self.status.method.lock())?, &self.status);
        let [samples, samples_lost, stacks_cut] =
            [&counts.samples, &counts.lost, &counts.cut].map(|it| it.load(Relaxed));
        Some(Sampling {
            method,
            rate,
            samples,
            samples_lost,
            stacks_cut,
            limits: self.status.limits.list(),
        })
    }

    /// The same for the heap.
    pub fn heap_use(&self) -> Option<HeapUse> {
        self.status.heap.lock().clone()
    }

    /// Writes the last samples, and ends its threads.
    pub fn finish(&self, problems: &Problems) {
        let Some(Threads { commands, handles }) = self.state.lock().1.take() else { return };
        let (done, wait) = mpsc::channel::<()>();
        let _ = commands.send(Command::Finish(done));
        if wait.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
            problems.note("the last samples are missing: finding their names took over 30 seconds");
        } else if handles.map(JoinHandle::join).iter().any(Result::is_err) {
            problems
                .note("the sampler panicked, so samples are missing: see its message on stderr");
        }
        self.status.problems.list().into_iter().for_each(|problem| problems.note(problem));
        if let Some(HeapUse { samples_lost: lost @ 1.., .. }) = self.heap_use() {
            problems.note(format_args!(
                "{lost} samples of the heap were lost for lack of room, so its profile shows too little"
            ));
        }
        if let lost @ 1.. = self.status.lost.load(Relaxed) {
            problems.note(format_args!(
                "{lost} samples or changes of state were lost, because the sampler fell behind"
            ));
        }
    }
}
