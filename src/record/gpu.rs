//! A session's account of the GPU stages that it has not got: those still to come, and those that
//! never will. A guest copy of solco counts in its host's.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::copies::table::count::{EXPECTED_STAGE, MISSING_STAGE, SETTLED_STAGE};
use super::recorder::Recorder;
use super::{BeforeFinish, RecordPermit, copies, registry};
use crate::report::MissingCause;

/// By cause, in the order of `MissingCause::ALL`.
pub(crate) type MissingCounts = [u64; MissingCause::ALL.len()];

pub(crate) struct GpuAccount {
    /// One more than the stages that are announced and still to come, or 0 once given up.
    expected: AtomicU64,
    missing: [AtomicU64; MissingCause::ALL.len()],
    hooks: Arc<Hooks>,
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
    match copies::host_of(permit.generation()) {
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

/// What this copy calls before one session finishes.
#[derive(Default)]
struct Hooks(Mutex<VecDeque<Weak<dyn BeforeFinish>>>);

/// Those for a host's session, with its generation. It is locked only under the registry's lock.
static HOOKS_AS_GUEST: Mutex<Option<(u32, Arc<Hooks>)>> = Mutex::new(None);
static HAS_HOOKS_AS_GUEST: AtomicBool = AtomicBool::new(false);

impl Hooks {
    /// `None` unless that session is running.
    fn of(generation: u32) -> Option<Arc<Self>> {
        if copies::host_of(generation).is_none() || !copies::is_of_this_process(generation) {
            return Some(Arc::clone(&registry::recorder(generation)?.gpu.hooks));
        }
        let mut spare = Some((generation, Arc::default()));
        HAS_HOOKS_AS_GUEST.store(true, Relaxed);
        registry::without_forks(|| {
            let mut kept = HOOKS_AS_GUEST.lock().ok()?;
            if kept.as_ref().is_none_or(|(its, _)| *its != generation) {
                std::mem::swap(&mut *kept, &mut spare);
            }
            Some(Arc::clone(&kept.as_ref()?.1))
        })
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Weak<dyn BeforeFinish>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls them, and any that they add.
    fn run(&self, is_exiting: bool) {
        let _uncancellable = crate::os::Uncancellable::begin();
        let next = || self.lock().pop_front();
        for hook in std::iter::from_fn(next).filter_map(|hook| hook.upgrade()) {
            hook.before_finish(is_exiting);
        }
    }
}

pub(crate) fn call_before_finish(generation: u32, hook: Weak<dyn BeforeFinish>) {
    if let Some(hooks) = Hooks::of(generation) {
        let mut hooks = hooks.lock();
        hooks.retain(|hook| hook.strong_count() != 0);
        hooks.push_back(hook);
    }
}

/// Runs the hooks of every copy.
pub(crate) fn run_hooks(recorder: &Recorder) {
    let is_exiting = recorder.gpu.is_exiting.load(Relaxed);
    recorder.gpu.hooks.run(is_exiting);
    copies::warn_of_finish(recorder.generation, is_exiting);
}

pub(crate) fn has_hooks_as_guest() -> bool {
    HAS_HOOKS_AS_GUEST.load(Relaxed)
}

pub(crate) extern "C" fn run_own_hooks(generation: u32, is_exiting: bool) {
    Hooks::of(generation).inspect(|hooks| hooks.run(is_exiting));
}

/// This copy's last chance to write what it has held back.
pub(crate) fn before_unload() {
    if has_hooks_as_guest() {
        copies::host().inspect(|(_, generation)| run_own_hooks(*generation, true));
        drop(registry::without_forks(|| HOOKS_AS_GUEST.lock().ok()?.take()));
    }
}

/// Has this copy's hooks run early if the process exits. Exit handlers run in reverse order, so
/// a driver that is in use at this call is still up then.
#[cfg(all(unix, any(feature = "wgpu-30", feature = "wgpu-31")))]
pub(crate) fn run_hooks_before_drivers_exit(generation: u32) {
    static LATEST: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    extern "C" fn at_exit() {
        run_own_hooks(LATEST.load(Relaxed), false);
    }
    LATEST.store(generation, Relaxed);
    // Unloading would call it too, and the thread that it starts could outlast the code.
    copies::stay_loaded();
    crate::os::on_process_exit(at_exit);
}

/// It is not in a forked child.
#[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
pub(crate) fn is_running(generation: u32) -> bool {
    Hooks::of(generation).is_some()
}
