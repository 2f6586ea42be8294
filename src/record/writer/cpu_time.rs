//! Gives each scope its thread's CPU time, where the kernel does not tell threads' states.
//!
//! Reading it is a system call, so it happens on the slow path, which costs the fast one nothing.

use std::sync::atomic::Ordering::Relaxed;

use super::{Attachment, ThreadWriter, scope_arguments};
use crate::os;
use crate::record::field::{number, text};
use crate::record::layout::{OpenScope, Tag};

/// Above any generation.
pub(super) const TIMED: u32 = 1 << 31;
/// More than can nest in a trace.
const MAX_OPEN: usize = 512;

fn cpu_nanos() -> u64 {
    os::thread_cpu_time().unwrap_or_default().as_nanos() as u64
}

impl Attachment {
    /// `TIMED` or 0. It may allocate.
    pub(super) fn timed_bit(&mut self) -> u32 {
        if !self.recorder.times_scopes.load(Relaxed) {
            self.cpu_times.clear();
            return 0;
        }
        let _ = self.cpu_times.try_reserve_exact(MAX_OPEN.saturating_sub(self.cpu_times.len()));
        TIMED
    }
}

impl ThreadWriter {
    #[inline(never)]
    pub(super) fn note_cpu_time_at_begin(&self, position: u64) {
        let Some(mut attachment) = self.attachment.take() else { return };
        if attachment.cpu_times.len() < attachment.cpu_times.capacity() {
            attachment.cpu_times.push((position, cpu_nanos()));
        }
        self.attachment.set(Some(attachment));
    }

    pub(super) fn add_cpu_time(&self, scope: OpenScope) {
        let (now, Some(mut attachment)) = (cpu_nanos(), self.attachment.take()) else { return };
        let is_it = |(position, _): &(u64, u64)| {
            OpenScope::new(0, *position).position() == scope.position()
        };
        let begin =
            attachment.cpu_times.iter().rposition(is_it).map(|at| attachment.cpu_times.remove(at));
        self.attachment.set(Some(attachment));
        if let Some((_, before)) = begin {
            let value = number(Tag::Unsigned, now.saturating_sub(before));
            scope_arguments(scope, (text(Tag::Key, "solco.cpu_ns"), value));
        }
    }
}
