//! A session that samples other processes, for the `solco` command.

use std::path::Path;

use super::plan::Plan;
use super::{Session, checks, start};
use crate::drain::Wish;
use crate::sample::Target;
use crate::{Error, Report, SamplingMethod, os};

/// Tells a program that the command samples it, so that it does not sample itself too.
pub const OUTSIDE_VARIABLE: &str = "SOLCO_RECORD_SAMPLES";
/// Its value if the program is to time its scopes.
pub(super) const TIME_SCOPES: &str = "cpu";

/// Writes the samples of other processes to a trace of their own.
pub struct OutsideSampler {
    session: Session,
    wish: Wish,
}

impl OutsideSampler {
    /// Samples process `pid`, or else the programs that this thread starts from now on.
    pub fn start(path: &Path, pid: Option<u32>, wish: Wish, rate: u32) -> Result<Self, Error> {
        let builder =
            Session::builder().file(path).stack_rate(rate).metadata("solco.command_line", "");
        let Some(mut plan) = Plan::of(builder)? else {
            return Err(Error::setting("there is no output"));
        };
        plan.settings.wish = wish;
        plan.settings.sampled =
            pid.map_or(Target::ChildrenOf(os::thread_id() as u32), Target::Process);
        checks::plan(&plan)?;
        Ok(Self { session: start::start_plan(plan)?, wish })
    }

    /// What `OUTSIDE_VARIABLE` must be for those programs.
    pub fn variable(&self) -> &'static str {
        let sampling = self.session.handle.control().and_then(|control| control.sampler.summary());
        let has_states = sampling.is_some_and(|it| it.method == SamplingMethod::Perf);
        if self.wish.thread_states && !has_states { TIME_SCOPES } else { "1" }
    }

    /// Closes the trace.
    pub fn finish(self) -> Result<Report, Error> {
        self.session.finish()
    }
}
