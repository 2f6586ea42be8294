//! A session that samples other processes, for the `solco` command.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use solco_format::sampling::SamplerRequest;

use super::plan::Plan;
use super::{Session, checks, start};
use crate::sample::{self, Target};
use crate::{Error, Report, Sampling, SamplingMethod, os};

/// Tells a program that the command samples it, so that it does not sample itself too.
pub(super) const OUTSIDE_VARIABLE: &str = "SOLCO_RECORD_SAMPLES";
/// Its value if the program is to time its scopes.
pub(super) const TIME_SCOPES: &str = "cpu";

/// Writes the samples of other processes to a trace of their own.
pub struct OutsideSampler {
    session: Session,
    sampler_request: SamplerRequest,
    target: Target,
}

impl OutsideSampler {
    /// Samples process `pid`.
    pub fn of_process(
        pid: u32,
        trace: &Path,
        sampler_request: SamplerRequest,
        rate: u32,
    ) -> Result<Self, Error> {
        Self::start(Target::Process(pid), trace, sampler_request, rate)
    }

    /// Samples the programs that this thread starts from now on. They must be able to make files in
    /// the folder `mailboxes`.
    pub fn of_children(
        mailboxes: &Path,
        trace: &Path,
        sampler_request: SamplerRequest,
        rate: u32,
    ) -> Result<Self, Error> {
        // A command does this once.
        let mailboxes = Box::leak(mailboxes.into());
        Self::start(
            Target::ChildrenOf(os::thread_id() as u32, mailboxes),
            trace,
            sampler_request,
            rate,
        )
    }

    fn start(
        target: Target,
        trace: &Path,
        sampler_request: SamplerRequest,
        rate: u32,
    ) -> Result<Self, Error> {
        let builder =
            Session::builder().file(trace).stack_rate(rate).metadata("solco.command_line", "");
        let Some(mut plan) = Plan::of(builder)? else {
            return Err(Error::setting("there is no output"));
        };
        (plan.settings.sampler_request, plan.settings.sampled) = (sampler_request, target);
        checks::plan(&plan)?;
        Ok(Self { session: start::start_plan(plan)?, sampler_request, target })
    }

    /// `None` if there is no way to sample the target.
    pub fn sampling(&self) -> Option<Sampling> {
        self.session.handle.control()?.sampler.summary()
    }

    /// Gives `command` what its programs need in order to be sampled, which may be a library in the
    /// folder that `make_folder` gives. The error says why its program will not be. It can be run all the same.
    pub fn prepare(
        &self,
        command: &mut Command,
        make_folder: impl FnOnce() -> io::Result<PathBuf>,
    ) -> Result<(), String> {
        let by_timers = self.sampling().filter(|it| it.method == SamplingMethod::Timer);
        let times_scopes = self.sampler_request.thread_states && by_timers.is_some();
        command.env(OUTSIDE_VARIABLE, if times_scopes { TIME_SCOPES } else { "1" });
        match (self.target, by_timers) {
            (Target::ChildrenOf(_, mailboxes), Some(sampling)) if self.sampler_request.stacks => {
                let folder =
                    make_folder().map_err(|cause| format!("there are no samples: {cause}"))?;
                // A program that is out of reach may still sample itself.
                sample::preload_into(command, &folder, mailboxes, sampling.rate)
                    .inspect_err(|_| _ = command.env_remove(OUTSIDE_VARIABLE))
            }
            _ => Ok(()),
        }
    }

    /// Closes the trace.
    pub fn finish(self) -> Result<Report, Error> {
        self.session.finish()
    }
}
