//! A session's account of the GPU stages that it has not got: those still to come, and those that
//! never will.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError, Weak};

use super::recorder::Recorder;
use super::{BeforeFinish, RecordPermit, registry};
use crate::report::MissingCause;

/// By cause, in the order of `MissingCause::ALL`.
pub(crate) type MissingCounts = [u64; MissingCause::ALL.len()];

pub(crate) struct GpuAccount {
    /// One more than the stages that are announced and still to come, or 0 once given up.
    expected: AtomicU64,
    missing: [AtomicU64; MissingCause::ALL.len()],
    hooks: Mutex<VecDeque<Weak<dyn BeforeFinish>>>,
    is_exiting: AtomicBool,
}

impl Default for GpuAccount {
    fn default() -> Self {
        let (missing, hooks, is_exiting) = Default::default();
        Self { expected: AtomicU64::new(1), missing, hooks, is_exiting }
    }
}

impl GpuAccount {
    pub fn missing(&self) -> MissingCounts {
        self.missing.each_ref().map(|count| count.load(Relaxed))
    }

    pub fn note_exit_of_process(&self) {
        self.is_exiting.store(true, Relaxed);
    }

    /// Calls the hooks, and any that they add.
    pub fn run_hooks(&self) {
        let next = || self.hooks().pop_front();
        for hook in std::iter::from_fn(next).filter_map(|hook| hook.upgrade()) {
            hook.before_finish(self.is_exiting.load(Relaxed));
        }
    }

    fn hooks(&self) -> MutexGuard<'_, VecDeque<Weak<dyn BeforeFinish>>> {
        self.hooks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn count(recorder: &Recorder, cause: MissingCause, stages: u64) {
    recorder.gpu.missing.get(cause as usize).map(|count| count.fetch_add(stages, Relaxed));
    if cause.is_loss() {
        recorder.count_lost_stages(stages);
    }
}

/// Announces a stage, so that it counts as lost if the session ends first. Returns whether the session
/// is still running.
pub(crate) fn expect_stage(permit: RecordPermit) -> bool {
    change_expected(permit, |count| (count != 0).then(|| count + 1))
}

/// Withdraws an announcement. Returns false if the stage has been counted as lost already.
pub(crate) fn settle_stage(permit: RecordPermit) -> bool {
    change_expected(permit, |count| count.checked_sub(1))
}

fn change_expected(permit: RecordPermit, change: fn(u64) -> Option<u64>) -> bool {
    let recorder = registry::recorder(permit.generation());
    recorder.is_some_and(|it| it.gpu.expected.fetch_update(Relaxed, Relaxed, change).is_ok())
}

pub(crate) fn give_up_expected_stages(recorder: &Recorder) {
    count(
        recorder,
        MissingCause::Pending,
        recorder.gpu.expected.swap(0, Relaxed).saturating_sub(1),
    );
}

#[cold]
pub(crate) fn count_missing(permit: RecordPermit, cause: MissingCause) {
    registry::recorder(permit.generation()).inspect(|recorder| count(recorder, cause, 1));
}

pub(crate) fn call_before_finish(generation: u32, hook: Weak<dyn BeforeFinish>) {
    if let Some(recorder) = registry::recorder(generation) {
        let mut hooks = recorder.gpu.hooks();
        hooks.retain(|hook| hook.strong_count() != 0);
        hooks.push_back(hook);
    }
}

/// Has the session's hooks run early if the process exits. Exit handlers run in reverse order, so
/// a driver that is in use at this call is still up then.
#[cfg(all(unix, any(feature = "wgpu-30", feature = "wgpu-31")))]
pub(crate) fn run_hooks_before_drivers_exit(generation: u32) {
    static LATEST: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    extern "C" fn run_hooks() {
        registry::recorder(LATEST.load(Relaxed)).inspect(|recorder| recorder.gpu.run_hooks());
    }
    LATEST.store(generation, Relaxed);
    crate::os::on_process_exit(run_hooks);
}

/// It is not in a forked child.
#[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
pub(crate) fn is_running(generation: u32) -> bool {
    registry::recorder(generation).is_some()
}
