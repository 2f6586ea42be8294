//! Gives each scope what it has allocated, and its thread's CPU time where the kernel does not tell
//! threads' states.
//!
//! That happens on the slow path, so it costs the fast one nothing.

use std::sync::atomic::Ordering::Relaxed;

use super::{Attachment, ThreadWriter, scope_arguments};
use crate::os;
use crate::record::allocations::{self, Allocated};
use crate::record::field::{number, text};
use crate::record::layout::{OpenScope, Tag};

/// Above any generation.
pub(super) const MEASURED: u32 = 1 << 31;
/// More than can nest in a trace.
const MAX_OPEN: usize = 512;

/// The readings at an open scope's begin.
pub(super) struct Baseline {
    position: u64,
    cpu_nanos: Option<u64>,
    allocated: Allocated,
}

fn cpu_nanos() -> u64 {
    os::thread_cpu_time().unwrap_or_default().as_nanos() as u64
}

impl Attachment {
    /// `MEASURED` or 0. It may allocate.
    pub(super) fn measured_bit(&mut self) -> u32 {
        if !self.recorder.times_scopes.load(Relaxed) && !allocations::are_recorded() {
            self.baselines.clear();
            return 0;
        }
        let _ = self.baselines.try_reserve_exact(MAX_OPEN.saturating_sub(self.baselines.len()));
        MEASURED
    }
}

impl ThreadWriter {
    #[inline(never)]
    pub(super) fn note_baseline(&self, position: u64) {
        let Some(mut attachment) = self.attachment.take() else { return };
        if attachment.baselines.len() < attachment.baselines.capacity() {
            let baseline = Baseline {
                position: OpenScope::new(0, position).position(),
                cpu_nanos: attachment.recorder.times_scopes.load(Relaxed).then(cpu_nanos),
                allocated: Allocated::so_far(),
            };
            attachment.baselines.push(baseline);
        }
        self.attachment.set(Some(attachment));
    }

    pub(super) fn add_measures(&self, scope: OpenScope) {
        let Some(mut attachment) = self.attachment.take() else { return };
        let baselines = &mut attachment.baselines;
        let at = baselines.iter().rposition(|it| it.position == scope.position());
        let baseline = at.map(|at| baselines.remove(at));
        self.attachment.set(Some(attachment));
        let Some(baseline) = baseline else { return };
        if let Some(before) = baseline.cpu_nanos {
            let value = number(Tag::Unsigned, cpu_nanos().saturating_sub(before));
            scope_arguments(scope, (text(Tag::Key, "solco.cpu_ns"), value));
        }
        if allocations::are_recorded() {
            scope_arguments(scope, Allocated::so_far().minus(baseline.allocated).field());
        }
    }
}
