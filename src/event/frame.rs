//! Tells whether a frame mark was missed, so that a gap does not show as one long frame.

use std::sync::atomic::Ordering::Relaxed;

use crate::record::{Callsite, RecordPermit};

/// Records a frame mark with `write`, telling it whether one was missed before it.
///
/// The callsite remembers the last mark's session, and how often it had been off by then.
pub(crate) fn mark(callsite: &Callsite, permit: RecordPermit, write: impl FnOnce(bool) -> bool) {
    let now = u64::from(permit.generation()) << 32 | u64::from(callsite.times_off() << 1);
    let last = callsite.memory.load(Relaxed);
    let is_written = write(last >> 32 == now >> 32 && last != now);
    callsite.memory.store(now | u64::from(!is_written), Relaxed);
}
