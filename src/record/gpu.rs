//! A session's account of the GPU stages that it has not got: those still to come, and those that
//! never will. A guest copy of solco counts in its host's.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::recorder::Recorder;
use super::{RecordPermit, registry};
use crate::plugin;
use crate::plugin::table::count::{EXPECTED_STAGE, MISSING_STAGE, SETTLED_STAGE};
use crate::report::MissingCause;

/// By cause, in the order of `MissingCause::ALL`.
pub(crate) type MissingCounts = [u64; MissingCause::ALL.len()];

pub(crate) struct GpuAccount {
    /// One more than the stages that are announced and still to come, or 0 once given up.
    expected: AtomicU64,
    missing: [AtomicU64; MissingCause::ALL.len()],
}

impl Default for GpuAccount {
    fn default() -> Self {
        Self { expected: AtomicU64::new(1), missing: Default::default() }
    }
}

impl GpuAccount {
    pub fn missing(&self) -> MissingCounts {
        self.missing.each_ref().map(|count| count.load(Relaxed))
    }
}

fn add_missing(recorder: &Recorder, cause: MissingCause, stages: u64) {
    recorder.gpu.missing.get(cause as usize).map(|count| count.fetch_add(stages, Relaxed));
    if cause.is_loss() {
        recorder.count_lost_stages(stages);
    }
}

/// Carries out one of the table's counts for stages, and returns whether it has.
pub(crate) fn count_in(recorder: &Recorder, what: u32) -> bool {
    let change = match what {
        EXPECTED_STAGE => |count: u64| (count != 0).then(|| count + 1),
        SETTLED_STAGE => |count: u64| count.checked_sub(1),
        _ => {
            let Some(index) = what.checked_sub(MISSING_STAGE) else { return false };
            // A later release may know more causes.
            match MissingCause::ALL.get(index as usize) {
                Some(cause) => add_missing(recorder, *cause, 1),
                None => recorder.count_lost_stages(1),
            }
            return true;
        }
    };
    recorder.gpu.expected.fetch_update(Relaxed, Relaxed, change).is_ok()
}

fn count(permit: RecordPermit, what: u32) -> bool {
    match plugin::host_of(permit.generation()) {
        Some(host) => (host.count)(permit.generation(), what),
        None => registry::recorder(permit.generation()).is_some_and(|it| count_in(&it, what)),
    }
}

/// Announces a stage, so that it counts as lost if the session ends first. Returns whether the session
/// is still running.
pub(crate) fn expect_stage(permit: RecordPermit) -> bool {
    count(permit, EXPECTED_STAGE)
}

/// Withdraws an announcement. Returns false if the stage has been counted as lost already.
pub(crate) fn settle_stage(permit: RecordPermit) -> bool {
    count(permit, SETTLED_STAGE)
}

#[cold]
pub(crate) fn count_missing(permit: RecordPermit, cause: MissingCause) {
    count(permit, MISSING_STAGE + cause as u32);
}

pub(crate) fn give_up_expected_stages(recorder: &Recorder) {
    let stages = recorder.gpu.expected.swap(0, Relaxed).saturating_sub(1);
    add_missing(recorder, MissingCause::Pending, stages);
}
