//! Sampled stacks, thread states and the heap profile.
//!
//! ```text
//! perf | timers -----------> collector thread --> findings --> symbol thread --> common ring
//! (registers, stack copy)    (unwinds at once)                 (names, which can take seconds)
//! ```

mod awaits;
mod code_table;
mod collector;
#[cfg_attr(not(feature = "heap"), path = "heap/unavailable.rs")]
mod heap;
mod shared;
mod symbolizer;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use collector::{Collector, Command};
use parking_lot::Mutex;
use shared::SamplerStatus;
use solco_format::sampling::SamplerRequest;
use solco_stacks::capture;
pub(crate) use solco_stacks::capture::Target;
pub(crate) use solco_stacks::native_stacks;

use crate::drain::OutputId;
use crate::os::sampling::{own_timers, preloading, sandbox};
use crate::record::recorder::Recorder;
use crate::record::source::Source;
use crate::report::Problems;
use crate::{Error, HeapUse, Sampling, os};

/// The longest that anyone waits for samples. Reading a large program's debug info takes seconds.
const PATIENCE: Duration = Duration::from_secs(30);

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

struct Commands(mpsc::Sender<Command>);

impl Commands {
    /// Returns false if the command is not done in time.
    fn run(&self, command: impl FnOnce(mpsc::Sender<()>) -> Command) -> bool {
        let (done, wait) = mpsc::channel();
        let _ = self.0.send(command(done));
        wait.recv_timeout(PATIENCE) != Err(mpsc::RecvTimeoutError::Timeout)
    }
}

impl Source for Commands {
    fn catch_up(&self) {
        self.run(Command::CatchUp);
    }
}

struct Threads {
    commands: Arc<Commands>,
    handles: [JoinHandle<()>; 2],
}

/// Samples while any output asks for it. Its threads start with the first request.
pub(crate) struct Sampler {
    recorder: Arc<Recorder>,
    target: Target,
    rate: u32,
    status: Arc<SamplerStatus>,
    /// From the times when it sampled for outputs that have gone.
    earlier_problems: Problems,
    state: Mutex<(BTreeMap<OutputId, SamplerRequest>, Option<Threads>)>,
}

impl Sampler {
    pub fn new(recorder: &Arc<Recorder>, target: Target, rate: u32) -> Self {
        let status =
            SamplerStatus { problems: recorder.sampler_gaps.clone(), ..SamplerStatus::default() };
        let (recorder, status) = (Arc::clone(recorder), Arc::new(status));
        Self {
            recorder,
            target,
            rate,
            status,
            earlier_problems: Problems::default(),
            state: Mutex::default(),
        }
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
        let commands = Arc::new(Commands(commands));
        self.recorder.sources.add(Arc::<Commands>::downgrade(&commands));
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
        if !before.is_any() {
            self.status.problems.take().into_iter().for_each(|it| self.earlier_problems.note(it));
        }
        if threads.is_none() && before == SamplerRequest::default() {
            let failed = |cause| Error::io("cannot start the sampler's threads", &cause);
            *threads = Some(self.spawn().map_err(failed).inspect_err(|_| requests.clear())?);
        }
        if let Some(threads) = threads {
            threads.commands.run(|done| Command::Set(union(requests), done));
        }
        own_timers::adopt_this_thread();
        Ok(())
    }

    /// Once it has stopped, nothing would tell when the sleeps and states that it has shown end.
    pub fn end_sleeps_if_idle(&self) {
        if let (_, Some(threads)) = &*self.state.lock() {
            threads.commands.run(Command::EndSleepsIfIdle);
        }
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
        let own = &self.status.problems;
        if !commands.run(Command::Finish) {
            own.note("the last samples are missing: finding their names took over 30 seconds");
        } else if handles.map(JoinHandle::join).iter().any(Result::is_err) {
            own.note("the sampler panicked, so samples are missing: see its message on stderr");
        }
        if let Some(HeapUse { samples_lost: lost @ 1.., .. }) = self.heap_use() {
            own.note(format_args!(
                "{lost} samples of the heap were lost for lack of room, so its profile shows too little"
            ));
        }
        self.earlier_problems.list().into_iter().chain(own.list()).for_each(|it| problems.note(it));
        if let lost @ 1.. = self.status.lost.load(Relaxed) {
            problems.note(format_args!(
                "{lost} samples or changes of state were lost, because the sampler fell behind"
            ));
        }
    }
}
