//! The end of each ring, which is kept for *urgent* events: those that must not wait for room.
//!
//! A lock's events are written while the lock is held, so a wait would hold up other threads too.
//! Other events begin to wait while the spare room is still free.

use super::{Attachment, Mode, this_writer};
use crate::record::WhenFull;
use crate::record::allocations::OwnAllocations;

/// Enough for about sixteen waits for locks.
const LEAST_SPARE_WORDS: usize = 512;

impl Attachment {
    pub(super) fn spare_words(&self) -> usize {
        let capacity = self.loan.ring.capacity();
        match self.recorder.when_full {
            // Whatever is kept back, a thread that runs flat out has to wait for sooner.
            WhenFull::Wait => (capacity / 32).max(LEAST_SPARE_WORDS).min(capacity / 8),
            WhenFull::Drop => 0,
        }
    }
}

/// Says whether the events that this thread writes through this copy of solco are urgent. Returns
/// whether they were.
pub(crate) fn set_urgent(is_urgent: bool) -> bool {
    this_writer().is_urgent.replace(is_urgent)
}

/// If urgent events have used some of the spare room, waits for it as another event would, but
/// only until the thread `must_go_on`.
pub(crate) fn wait_for_spare_room(must_go_on: extern "C" fn() -> bool) {
    let writer = this_writer();
    if writer.mode.get() != Mode::Ready {
        return;
    }
    let Some(attachment) = writer.attachment.take() else { return };
    let ring = &attachment.loan.ring;
    let needed = writer.producer.reserved() + attachment.spare_words();
    if ring.backlog().saturating_add(needed) > ring.capacity() {
        let _own = OwnAllocations::begin();
        writer.mode.set(Mode::Busy);
        writer.wait_for_room(&attachment, 0, &|| must_go_on());
        writer.mode.set(Mode::Ready);
    }
    writer.attachment.set(Some(attachment));
}
