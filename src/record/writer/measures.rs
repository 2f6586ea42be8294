//! Gives each scope what it has allocated, and its thread's CPU time where the kernel does not tell
//! threads' states.
//!
//! That happens on the slow path, so it costs the fast one nothing.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;

use super::scope_arguments;
use crate::os;
use crate::record::allocations::{self, Allocated};
use crate::record::field::{number, text};
use crate::record::layout::{OpenScope, Tag};
use crate::record::recorder::Recorder;

/// Above any generation.
pub(super) const MEASURED: u32 = 1 << 31;
/// More than can nest in a trace.
const MAX_OPEN: usize = 512;

/// The readings at an open scope's begin.
struct Baseline {
    position: u64,
    cpu_nanos: Option<u64>,
    allocated: Allocated,
}

fn cpu_nanos() -> u64 {
    os::thread_cpu_time().unwrap_or_default().as_nanos() as u64
}

/// One thread's. It has no destructor, so `forget` must free it.
pub(super) struct Measures {
    /// One for each open scope.
    baselines: ManuallyDrop<RefCell<Vec<Baseline>>>,
    times_scopes: Cell<bool>,
}

impl Measures {
    pub const fn new() -> Self {
        Self {
            baselines: ManuallyDrop::new(RefCell::new(Vec::new())),
            times_scopes: Cell::new(false),
        }
    }

    /// `MEASURED` or 0. It may allocate.
    pub fn bit_for(&self, recorder: &Recorder) -> u32 {
        self.times_scopes.set(recorder.times_scopes.load(Relaxed));
        let Ok(mut baselines) = self.baselines.try_borrow_mut() else { return 0 };
        if !self.times_scopes.get() && !allocations::are_recorded() {
            baselines.clear();
            return 0;
        }
        let missing = MAX_OPEN.saturating_sub(baselines.len());
        let _ = baselines.try_reserve_exact(missing);
        MEASURED
    }

    pub fn forget(&self) {
        drop(self.baselines.try_borrow_mut().map(|mut baselines| std::mem::take(&mut *baselines)));
    }

    #[inline]
    pub fn note_baseline(&self, position: u64) {
        if let Ok(mut baselines) = self.baselines.try_borrow_mut()
            && baselines.len() < baselines.capacity()
        {
            baselines.push(Baseline {
                position: OpenScope::new(0, position).position(),
                cpu_nanos: self.times_scopes.get().then(cpu_nanos),
                allocated: Allocated::so_far(),
            });
        }
    }

    #[inline(always)]
    fn take_baseline(&self, position: u64) -> Option<Baseline> {
        let mut baselines = self.baselines.try_borrow_mut().ok()?;
        baselines.pop_if(|it| it.position == position).or_else(|| {
            let at = baselines.iter().rposition(|it| it.position == position)?;
            Some(baselines.remove(at))
        })
    }

    #[inline(always)]
    pub fn add_to(&self, scope: OpenScope) {
        let Some(baseline) = self.take_baseline(scope.position()) else { return };
        if let Some(before) = baseline.cpu_nanos {
            let value = number(Tag::Unsigned, cpu_nanos().saturating_sub(before));
            scope_arguments(scope, (text(Tag::Key, "solco.cpu_ns"), value));
        }
        if allocations::are_recorded() {
            scope_arguments(scope, Allocated::so_far().minus(baseline.allocated).field());
        }
    }
}
