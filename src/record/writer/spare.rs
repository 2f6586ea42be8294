//! The end of each ring, which is kept for *urgent* events: those that must not wait for room.
//!
//! A lock's events are written while the lock is held, so a wait would hold up other threads too.
//! Other events begin to wait while the spare room is still free.

use super::{Attachment, this_writer};
use crate::record::WhenFull;

/// Enough for about a thousand waits for locks.
const MAX_SPARE_WORDS: usize = 32 << 10;

impl Attachment {
    pub(super) fn spare_words(&self) -> usize {
        match self.recorder.when_full {
            WhenFull::Wait => (self.loan.ring.capacity() / 8).min(MAX_SPARE_WORDS),
            WhenFull::Drop => 0,
        }
    }
}

/// Says whether the events that this thread writes through this copy of solco are urgent. Returns
/// whether they were.
pub(crate) fn set_urgent(is_urgent: bool) -> bool {
    this_writer().is_urgent.replace(is_urgent)
}
