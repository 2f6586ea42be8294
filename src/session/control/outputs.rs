//! Adds outputs to a running session, changes the main one's filter, and flushes them all.
//!
//! An output learns of its new filter before the callsites do, so it never gets another's events.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use solco_format::sampling::SamplerRequest;

use super::{Control, SHORT_PATIENCE, say_if_wrong};
use crate::drain::{
    Categories, ClosedOutput, Flushed, NewOutput, OutputId, PATIENCE, Request, finished,
};
use crate::encode::Process;
use crate::heap::watch::own_work;
use crate::report::Problems;
use crate::session::{Output, checks, hooks, open};
use crate::{Error, ErrorKind, Report, Sampling};

/// The ids of the socket's clients start here.
pub(super) const CLIENT_IDS: u64 = 1 << 63;

pub(in crate::session) struct MainFilter {
    /// `None` if there is no main output.
    pub categories: Option<Categories>,
    /// Whether there has been another output, so that the drain has to know this filter.
    pub has_company: bool,
    /// The pass that surely sees the last change.
    pub seen_by: u64,
}

/// Who has added an output. The program never waits for a client, except briefly as it ends.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::session) enum Owner {
    Program,
    Client(SamplerRequest),
}

/// An output that was added to a running session.
pub(in crate::session) struct Attached {
    control: Arc<Control>,
    id: OutputId,
    closed: Mutex<mpsc::Receiver<ClosedOutput>>,
    problems: Problems,
    sampler_request: SamplerRequest,
    /// What the sampler had done for other outputs when this one came.
    sampled_earlier: Option<Sampling>,
}

impl Control {
    pub fn set_categories(&self, filter: &str) -> Result<(), Error> {
        let categories = Categories::parse(filter)?.with(self.sampler_request);
        #[cfg(all(feature = "system", unix))]
        let categories = match self.main.daemon {
            Some(_) => crate::session::system::limit(categories),
            None => categories,
        };
        let mut main = self.main.filter.lock();
        self.is_running().then_some(()).ok_or_else(finished)?;
        if main.categories.is_none() {
            let message = "the session has no main output to filter: each other output has its own categories";
            return Err(Error::setting(message));
        }
        if main.has_company {
            self.drain.ask(PATIENCE, |reply| Request::Select(categories.clone(), reply))??;
        } else {
            // Or a category could go off and on unseen, and its counters' last values pass for current.
            self.recorder.wait_for_pass(main.seen_by, SHORT_PATIENCE);
        }
        self.want_for_main(&categories);
        main.seen_by = self.recorder.next_whole_pass();
        main.categories = Some(categories);
        Ok(())
    }

    pub(super) fn want_for_main(&self, categories: &Categories) {
        #[cfg(all(feature = "system", unix))]
        if let Some(daemon) = &self.main.daemon {
            return daemon.set_limit(Some(Arc::clone(&categories.wants)));
        }
        self.interests.set_categories(OutputId::MAIN, categories);
    }

    pub fn add_output(self: Arc<Self>, output: Output, owner: Owner) -> Result<Attached, Error> {
        let sampler_request = if let Owner::Client(sampler_request) = owner {
            sampler_request.or(self.sampler_request)
        } else {
            self.sampler_request
        };
        checks::sampler_request(sampler_request)?;
        let (categories, problems) =
            (checks::output(&output)?.with(sampler_request), Problems::default());
        self.is_running().then_some(()).ok_or_else(finished)?;
        let process = Process { sampled: sampler_request, ..self.process.clone() };
        let mut sink = open::stream(output, &process, self.source_locations, &problems)?;
        sink.stop_blocking(false)?;

        let mut main = self.main.filter.lock();
        if let Some(own) = main.categories.clone().filter(|_| !main.has_company) {
            // Also if the answer is late, since the request stands.
            main.has_company = true;
            let selected = self.drain.ask(PATIENCE, |reply| Request::Select(own, reply))?;
            selected.inspect_err(|_| main.has_company = false)?;
        }
        drop(main);

        let first_id = if owner == Owner::Program { 1 } else { CLIENT_IDS };
        let id = OutputId(first_id + self.outputs_added.fetch_add(1, Relaxed));
        let (sender, closed) = mpsc::channel();
        let new = NewOutput { id, sink, categories: Some(categories.clone()), owner: Some(sender) };
        let added = self.drain.ask(PATIENCE, |reply| Request::Add(new, reply));
        added.inspect_err(|_| self.drain.tell(Request::Remove(id)))?;
        self.interests.set_categories(id, &categories);
        if owner == Owner::Program {
            self.panics.needs_flush.store(true, Relaxed);
            hooks::install_panic_hook();
        }
        let sampled_earlier = self.sampler.summary();
        let sampled = self.sampler.set(id, sampler_request);
        let attached = Attached {
            control: self,
            id,
            closed: closed.into(),
            problems,
            sampler_request,
            sampled_earlier,
        };
        match sampled {
            Ok(()) => Ok(attached),
            Err(error) => {
                let _ = attached.finish();
                Err(error)
            }
        }
    }

    pub fn flush(&self) -> Result<(), Error> {
        self.recorder.sources.catch_up();
        self.flush_within(PATIENCE).0
    }

    /// Returns the main output's result, and whether any output kept it waiting in vain.
    pub(super) fn flush_within(&self, patience: Duration) -> (Result<(), Error>, bool) {
        let _own = own_work();
        let flushed = match self.drain.ask(patience, Request::Flush) {
            Ok(flushed) => flushed,
            Err(error) => return (Err(error), true),
        };
        let (mut main, mut has_stalled) = (Ok(()), false);
        for Flushed { id, result, queue } in flushed.into_iter().filter(|it| it.id.0 < CLIENT_IDS) {
            let patience = if id == OutputId::MAIN { patience } else { SHORT_PATIENCE };
            let result = result.and_then(|()| queue.map_or(Ok(()), |queue| queue.wait(patience)));
            has_stalled |= result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stalled);
            if id == OutputId::MAIN {
                main = result;
            }
        }
        (main, has_stalled)
    }
}

impl Attached {
    pub fn finish(self) -> Result<Report, Error> {
        let _own = own_work();
        let Self { control, id, closed, problems, sampler_request, sampled_earlier } = self;
        if !control.is_ours() {
            std::mem::forget((control, closed));
            return Ok(Report::default());
        }
        control.recorder.sources.before_snapshot();
        if sampler_request.is_any() {
            control.recorder.sources.catch_up();
            let _ = control.sampler.set(id, SamplerRequest::default());
        }
        control.interests.set(id, None);
        control.drain.tell(Request::Remove(id));
        let closed = control.drain.wait(PATIENCE, &closed.lock());
        // Only now, since in this output's trace they must stay open.
        control.sampler.end_sleeps_if_idle();
        let (mut report, result) = closed?.settle(PATIENCE);
        report.problems.append(&mut problems.list());
        if sampler_request.is_any() {
            report.problems.append(&mut control.recorder.sampler_gaps.list());
        }
        let sampling = control.sampler.summary().filter(|_| sampler_request.of_threads().is_any());
        report.sampling = sampling.map(|now| sampling_since(sampled_earlier, now));
        report.heap = control.sampler.heap_use().filter(|_| sampler_request.heap);
        match result {
            Ok(()) => Ok(report),
            Err(error) => Err(error.with_report(report)),
        }
    }

    pub fn finish_aloud(self) {
        say_if_wrong(self.finish());
    }
}

fn sampling_since(earlier: Option<Sampling>, now: Sampling) -> Sampling {
    let Some(earlier) = earlier else { return now };
    Sampling {
        samples: now.samples - earlier.samples,
        samples_lost: now.samples_lost - earlier.samples_lost,
        stacks_cut: now.stacks_cut - earlier.stacks_cut,
        ..now
    }
}
