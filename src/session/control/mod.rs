//! The application's side of a running session.

mod attachable;
mod claim;
mod outputs;
mod panics;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::JoinHandle;
use std::time::Duration;

pub(super) use claim::SessionSlot;
pub(super) use outputs::{Attached, Owner};
use outputs::{CLIENT_IDS, MainFilter};
use panics::PanicState;
use parking_lot::Mutex;
use solco_format::sampling::SamplerRequest;

use super::open::Surroundings;
use super::{environment, hooks};
use crate::drain::{
    Categories, ClosedOutput, Drain, DrainLink, Interests, OutputId, PATIENCE, Request, finished,
};
use crate::encode::Process;
use crate::flight::{Buffer, Excerpt, Snapshots};
use crate::heap::watch::own_work;
use crate::output::file::TraceFile;
use crate::record::recorder::Recorder;
use crate::record::{registry, writer};
use crate::report::Problems;
use crate::sample::Sampler;
use crate::{Error, ErrorKind, Report, clock, os, plugin};

/// How long the session waits on another output than the main one, while that makes no progress.
const SHORT_PATIENCE: Duration = Duration::from_secs(1);

/// What the application can reach of the main output.
pub(super) struct MainOutput {
    pub filter: Mutex<MainFilter>,
    pub problems: Problems,
    pub buffer: Option<Arc<Buffer>>,
    pub snapshots: Option<Arc<Snapshots>>,
    #[cfg(all(feature = "system", unix))]
    pub daemon: Option<Arc<crate::system::DaemonStatus>>,
    #[cfg(all(feature = "system", unix))]
    pub daemon_listener: Option<Arc<crate::system::Listener>>,
}

impl MainOutput {
    /// Without `categories`, the session has no main output.
    pub fn new(categories: Option<Categories>, buffer: Option<Arc<Buffer>>) -> Self {
        Self {
            filter: Mutex::new(MainFilter { categories, has_company: false, seen_by: 0 }),
            problems: Problems::default(),
            buffer,
            snapshots: None,
            #[cfg(all(feature = "system", unix))]
            daemon: None,
            #[cfg(all(feature = "system", unix))]
            daemon_listener: None,
        }
    }
}

/// Ends the snapshot thread of a session that failed to start. A forked child has no such thread.
impl Drop for MainOutput {
    fn drop(&mut self) {
        if self.buffer.as_ref().is_some_and(|buffer| buffer.process.pid == os::process_id()) {
            self.snapshots.iter().for_each(|snapshots| drop(snapshots.finish()));
        }
    }
}

pub(super) struct Control {
    pub main: MainOutput,
    /// Of the outputs that the session started with besides, whose ids count from 1.
    others: Vec<Problems>,
    outputs_added: AtomicU64,
    pub process: Process,
    /// For `solco ps`, and never for a trace.
    pub command_line: String,
    source_locations: bool,
    /// Whether this is the session of a forked child that was followed.
    pub is_fork: bool,
    typed_filter: Option<String>,
    pub recorder: Arc<Recorder>,
    interests: Arc<Interests>,
    pub sampler: Sampler,
    /// What the program's own outputs get of the sampler.
    sampler_request: SamplerRequest,
    pub drain: DrainLink,
    /// Tells the drain of the locks that are waited for, until the session has finished.
    #[cfg(feature = "locks")]
    locks: Mutex<Option<Arc<crate::sync::watch::WaitedLocks>>>,
    is_running: AtomicBool,
    /// Whether the process's exit handlers have begun.
    pub is_exiting: AtomicBool,
    panics: PanicState,
    /// Taken by whoever finishes the session, and locked until that is done.
    running: Mutex<Option<(SessionSlot, Option<JoinHandle<()>>)>>,
    server: Mutex<Option<crate::attach::Server>>,
}

impl Control {
    pub fn spawn(
        claim: SessionSlot,
        drain: Drain,
        mut main: MainOutput,
        others: Vec<Problems>,
        around: &Surroundings<'_>,
    ) -> Result<Arc<Self>, Error> {
        let (drain, thread) = DrainLink::start(drain)?;
        let has_stream = main.buffer.is_none() && main.filter.get_mut().categories.is_some();
        let mut panics = PanicState::default();
        panics.needs_flush = (has_stream || !others.is_empty()).into();
        let control = Arc::new(Self {
            main,
            outputs_added: (others.len() as u64).into(),
            others,
            process: around.process.clone(),
            command_line: super::metadata::listed_command_line(around.settings),
            source_locations: around.settings.source_locations,
            is_fork: around.settings.is_fork,
            typed_filter: around.settings.typed_filter.clone(),
            recorder: Arc::clone(around.recorder),
            interests: Arc::clone(around.interests),
            sampler: Sampler::new(
                around.recorder,
                around.settings.sampled,
                around.settings.stack_rate,
            ),
            sampler_request: around.settings.sampler_request,
            drain,
            #[cfg(feature = "locks")]
            locks: Some(crate::sync::watch::WaitedLocks::add_to_drain()).into(),
            is_running: true.into(),
            is_exiting: false.into(),
            panics,
            running: Mutex::new(Some((claim, thread))),
            server: None.into(),
        });
        hooks::watch(Arc::clone(&control));
        Ok(control)
    }

    /// Turns the main output's categories on, and opens the sockets. The recorder is active.
    pub fn begin(self: &Arc<Self>, listens: bool) -> Result<(), Error> {
        let categories = self.main.filter.lock().categories.clone();
        if let Some(categories) = &categories {
            // First, so that a thread can get its timer at its first event.
            self.sampler.set(OutputId::MAIN, self.sampler_request)?;
            self.want_for_main(categories);
        }
        #[cfg(all(feature = "system", unix))]
        if let Some((status, listener)) =
            self.main.daemon.as_ref().zip(self.main.daemon_listener.clone())
        {
            listener.spawn()?;
            status.wait_until_settled(super::system::FIRST_ANSWER);
        }
        if listens && os::HAS_THREADS {
            match crate::attach::Server::start(Arc::<Self>::downgrade(self), self.is_fork) {
                Ok(server) => *self.server.lock() = Some(server),
                Err(error) if categories.is_none() => return Err(error),
                // The outputs are worth having without it.
                Err(error) => {
                    self.main.problems.note(&error);
                    os::warn(error);
                }
            }
        }
        Ok(())
    }

    /// False in a forked child, which must leave its parent's session alone.
    pub fn is_ours(&self) -> bool {
        self.process.pid == os::process_id()
    }

    /// The session that a handle to this one stands for in this process, if any.
    pub fn here(self: &Arc<Self>) -> Option<Arc<Self>> {
        if self.is_ours() {
            return Some(Arc::clone(self));
        }
        hooks::current().filter(|control| control.is_fork)
    }

    /// The same, for a use that needs the session of a followed child even before its first event.
    pub fn started_here(self: &Arc<Self>) -> Option<Arc<Self>> {
        self.here().or_else(|| {
            registry::restart_if_due();
            self.here()
        })
    }

    pub fn is_running(&self) -> bool {
        self.is_running.load(Relaxed)
    }

    pub fn is_recording(&self) -> bool {
        self.is_running() && self.interests.any()
    }

    fn buffer_up_to_date(&self) -> Result<&crate::flight::Buffer, Error> {
        let message = "only a flight recorder has snapshots: start the session with `.in_memory` or `.shared_memory`";
        let buffer = self.main.buffer.as_ref().ok_or_else(|| Error::setting(message))?;
        self.recorder.sources.before_snapshot();
        self.recorder.sources.catch_up();
        if buffer.has_rings_outside() {
            self.recorder.let_drain_catch_up();
        }
        Ok(buffer)
    }

    pub fn snapshot(&self, path: &Path) -> Result<(), Error> {
        let buffer = self.buffer_up_to_date()?;
        let create = || TraceFile::create(path, buffer.readers(), &self.main.problems);
        buffer
            .write_excerpt(
                Excerpt { is_by_writer: true, ..Excerpt::ALL },
                create,
                &self.main.problems,
            )
            .map(drop)
    }

    pub fn snapshot_bytes(&self) -> Result<Vec<u8>, Error> {
        let (buffer, mut trace) = (self.buffer_up_to_date()?, Vec::new());
        buffer.write_excerpt(
            Excerpt { is_by_writer: true, ..Excerpt::ALL },
            || Ok(&mut trace),
            &Problems::default(),
        )?;
        Ok(trace)
    }

    fn snapshots(&self) -> Option<&Snapshots> {
        self.main.snapshots.as_deref()
    }

    pub fn trigger(&self, reason: &str) -> bool {
        let now = clock::boot_nanos();
        self.is_running()
            && self.snapshots().is_some_and(|it| it.fire(now, now, || reason.to_owned()))
    }

    pub fn finish(&self) -> Result<Report, Error> {
        let _own = own_work();
        let is_exiting = self.is_exiting.load(Relaxed);
        self.recorder.sources.before_finish(is_exiting);
        plugin::warn_of_finish(self.recorder.generation, is_exiting);
        // Another thread may be finishing as this one exits the process.
        let mut running = self.running.lock();
        let (claim, thread) = running.take().ok_or_else(finished)?;
        self.make_up_for_missed_panic();
        self.sampler.finish(&self.main.problems);
        if let Some(filter) = &self.typed_filter {
            environment::warn_if_unmatched(filter, &self.recorder);
        }
        plugin::problems().for_each(|problem| self.recorder.gaps.note(problem));
        self.is_running.store(false, Relaxed);
        registry::deactivate(self.recorder.generation);
        let mut closed = self.drain.ask(PATIENCE, Request::Finish);
        // A blocked drain is left behind. It ends by itself if its write ever returns.
        let is_blocked = closed.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stalled);
        if !is_blocked && thread.is_some_and(|thread| thread.join().is_err()) {
            let message = "the drain thread panicked, so the trace may be incomplete: see its message on stderr";
            closed = Err(Error::new(ErrorKind::Io, message));
        }
        let settled = closed.map(|closed| self.settle(closed));
        drop(self.server.lock().take());
        let (snapshots, snapshots_written) =
            self.snapshots().map_or((Vec::new(), Ok(())), Snapshots::finish);
        #[cfg(feature = "locks")]
        drop(self.locks.lock().take());
        writer::leave(self.recorder.generation);
        hooks::stop_watching();
        drop(claim);
        let (mut report, delivered) = settled?;
        (report.snapshots, report.sampling) = (snapshots, self.sampler.summary());
        report.heap = self.sampler.heap_use().filter(|_| self.sampler_request.heap);
        report.problems.append(&mut self.main.problems.list());
        report.problems.append(&mut self.recorder.gaps.list());
        match delivered.and(snapshots_written) {
            Ok(()) => Ok(report),
            Err(error) => Err(error.with_report(report)),
        }
    }

    /// Waits for the outputs' queues. Only the main output's failure is the session's.
    fn settle(&self, closed: Vec<ClosedOutput>) -> (Report, Result<(), Error>) {
        let (mut main, mut others) = ((Report::default(), Ok(())), Vec::new());
        for output in closed {
            if output.id == OutputId::MAIN {
                main = output.settle(PATIENCE);
                continue;
            }
            // Each client's own thread waits for its queue.
            if output.id.0 >= CLIENT_IDS {
                continue;
            }
            let problems = self.others.get(output.id.0 as usize - 1);
            let (mut report, result) = output.settle(SHORT_PATIENCE);
            if let Some(problems) = problems {
                report.problems.extend(result.err().map(|error| error.to_string()));
                report.problems.append(&mut problems.list());
                others.push(report);
            }
        }
        main.0.outputs = others;
        main
    }

    /// Finishes where no result can be returned.
    pub fn finish_aloud(&self) {
        say_if_wrong(self.finish());
    }
}

fn say_if_wrong(result: Result<Report, Error>) {
    match result {
        Ok(report) if !report.is_clean() => os::warn(report),
        Err(error) if error.kind() != ErrorKind::Finished => os::warn(error),
        _ => {}
    }
}
