//! The collector thread: takes samples from the system and unwinds them, before the next ones come.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use solco_format::sampling::SamplerRequest;
use solco_stacks::capture::{self, CaptureSettings, CpuMeter, Method, SampleCapture};
use solco_stacks::finding::Finding;
use solco_stacks::targets::Targets;

use super::Target;
use super::awaits::AwaitSampler;
use super::heap::HeapLedger;
use super::shared::{Findings, SamplerStatus};
use crate::os::sampling::sandbox;
use crate::record::recorder::Recorder;
use crate::record::writer;
use crate::{SamplingMethod, clock};

/// About 64 MiB of findings.
const MAX_BACKLOG: u64 = 4 << 20;

/// How long the copies that threads make of their own stacks may wait.
const OWN_STACKS_PAUSE: Duration = Duration::from_millis(10);

/// Each sender is dropped once the command is done.
pub(super) enum Command {
    Set(SamplerRequest, Sender<()>),
    /// Has all samples so far written.
    CatchUp(Sender<()>),
    EndSleepsIfIdle(Sender<()>),
    Finish(Sender<()>),
}

pub(super) struct Collector {
    wanted: CaptureSettings,
    capture: Option<Box<dyn SampleCapture>>,
    /// The boot time at which the last capture stopped.
    stopped_at: u64,
    /// While stacks are sampled.
    cpu: Option<CpuMeter>,
    heap: Option<HeapLedger>,
    awaits: Option<AwaitSampler>,
    targets: Targets,
    status: Arc<SamplerStatus>,
    symbolizer: Sender<Findings>,
}

impl Collector {
    /// Call it on the collector thread.
    pub fn new(
        target: Target,
        rate: u32,
        status: Arc<SamplerStatus>,
        symbolizer: Sender<Findings>,
    ) -> Self {
        let has_own_descriptors = sandbox::leave_descriptor_table();
        let wanted = CaptureSettings {
            target,
            request: SamplerRequest::default(),
            rate,
            has_own_descriptors,
        };
        let mut targets = Targets::default();
        targets.keeps_syscall_files = has_own_descriptors && crate::os::user_id() == 0;
        Self {
            wanted,
            capture: None,
            stopped_at: 0,
            cpu: None,
            heap: None,
            awaits: None,
            targets,
            status,
            symbolizer,
        }
    }

    fn pause(&self) -> Duration {
        let own = (self.heap.is_some() || self.awaits.is_some()).then_some(OWN_STACKS_PAUSE);
        self.capture.iter().map(|it| it.pause()).chain(own).min().unwrap_or(Duration::MAX)
    }

    pub fn run(mut self, recorder: &Recorder, commands: &Receiver<Command>) {
        writer::mute();
        let mut own_stacks_taken = Instant::now();
        loop {
            let command = commands.recv_timeout(self.pause());
            self.capture.iter_mut().for_each(|it| it.collect(&mut self.targets, command.is_ok()));
            if !matches!(command, Err(RecvTimeoutError::Timeout))
                || own_stacks_taken.elapsed() >= OWN_STACKS_PAUSE
            {
                own_stacks_taken = Instant::now();
                self.heap
                    .iter_mut()
                    .for_each(|it| it.collect(&mut self.targets, recorder, &self.status));
                self.awaits
                    .iter_mut()
                    .for_each(|it| it.collect(&mut self.targets, command.is_ok()));
            } else {
                // Waking the symbol thread after each look at the waits would cost more than the look.
                continue;
            }
            match command {
                Ok(Command::Set(request, done)) => self.set(request, done, recorder),
                Ok(Command::CatchUp(done)) => self.deliver(Some(done)),
                Ok(Command::EndSleepsIfIdle(done)) => {
                    if self.capture.is_none() {
                        self.targets.forget_states(self.stopped_at);
                    }
                    self.deliver(Some(done));
                }
                Ok(Command::Finish(_done)) => {
                    self.stop();
                    // Whoever asks to catch up meanwhile is answered as this thread ends.
                    let (written, wait) = std::sync::mpsc::channel();
                    self.deliver(Some(written));
                    (self.heap, self.awaits) = (None, None);
                    return wait.recv().unwrap_or_default();
                }
                Err(RecvTimeoutError::Timeout) => self.deliver(None),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn set(&mut self, request: SamplerRequest, done: Sender<()>, recorder: &Recorder) {
        if std::mem::replace(&mut self.wanted.request, request.of_threads()) != request.of_threads()
        {
            self.restart(recorder);
        }
        if request.heap && self.heap.is_none() {
            let ledger = self.heap.insert(HeapLedger::start(recorder));
            ledger.collect(&mut self.targets, recorder, &self.status);
        }
        // A profile's end must be written before the next one's start.
        let heap = self.heap.take_if(|_| !request.heap).and_then(HeapLedger::finish);
        if request.awaits && self.awaits.is_none() {
            self.awaits = Some(AwaitSampler::start(recorder));
        }
        let awaits = self.awaits.take_if(|_| !request.awaits).map(AwaitSampler::finish);
        let must_be_written = heap.is_some() || awaits.is_some() || !request.is_any();
        let _ = self.symbolizer.send(Findings {
            heap,
            awaits: awaits.unwrap_or_default(),
            ..Findings::default()
        });
        self.deliver(must_be_written.then_some(done));
    }

    fn stop(&mut self) {
        if let Some(mut capture) = self.capture.take() {
            capture
                .finish(&mut self.targets)
                .into_iter()
                .for_each(|gap| self.status.problems.note(gap));
            self.targets.write_waits(|_| true);
            self.stopped_at = clock::boot_nanos();
        }
        if let Some(mut cpu) = self.cpu.take() {
            self.status.cpu_nanos.fetch_add(cpu.take(true), Relaxed);
        }
    }

    fn restart(&mut self, recorder: &Recorder) {
        self.stop();
        let request = self.wanted.request;
        if request.is_any() {
            self.targets.forget_states(self.stopped_at);
            self.targets.keep_only(|_| false);
            let mut limits = Vec::new();
            let started = capture::start(self.wanted, &mut self.targets, &mut limits);
            limits.iter().for_each(|limit| self.status.limits.note(limit));
            let failed = |cause: &_| {
                self.status.problems.note(format_args!("there are no samples: {cause}"))
            };
            self.capture = started.inspect_err(failed).ok();
            self.cpu = request.stacks.then(|| CpuMeter::start(self.wanted.target));
        }
        let method = self.capture.as_ref().map(|capture| capture.method());
        let has_states = method.is_some_and(|(method, _)| method == Method::Perf);
        recorder.times_scopes.store(request.thread_states && !has_states, Relaxed);
        if let Some((method, rate)) = method {
            let method = match method {
                Method::Perf => SamplingMethod::Perf,
                Method::Timer => SamplingMethod::Timer,
            };
            *self.status.method.lock() = Some((method, if request.stacks { rate } else { 0 }));
        }
    }

    fn deliver(&mut self, done: Option<Sender<()>>) {
        // The programs of a build or a script come and go all the time.
        let kept = if self.wanted.target == Target::ThisProcess { 0 } else { 64 };
        self.targets.modules.forget_unused(kept);
        if std::mem::take(&mut self.targets.has_sleeps_without_stacks) {
            self.status.limits.note(
                "some long sleeps have no stack, because Linux hides it, as it does after a change of user",
            );
        }
        if self.status.backlog.load(Relaxed) > MAX_BACKLOG {
            self.targets.drop_findings();
        }
        if done.is_some() {
            self.targets.write_waits(|_| true);
        }
        let awaits =
            self.awaits.as_mut().map(|it| std::mem::take(&mut it.found)).unwrap_or_default();
        let findings = std::mem::take(&mut self.targets.findings);
        let cpu_nanos = self.cpu.as_mut().map_or(0, |cpu| cpu.take(done.is_some()));
        self.status.cpu_nanos.fetch_add(cpu_nanos, Relaxed);
        self.status.lost.fetch_add(std::mem::take(&mut self.targets.lost), Relaxed);
        self.status.backlog.fetch_add(findings.iter().map(Finding::weight).sum(), Relaxed);
        let heap = self.heap.as_mut().and_then(|ledger| ledger.dump(done.is_some()));
        if !findings.is_empty() || heap.is_some() || !awaits.is_empty() || done.is_some() {
            let _ = self.symbolizer.send(Findings { findings, heap, awaits, done });
        }
    }
}
