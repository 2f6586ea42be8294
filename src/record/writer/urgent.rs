//! How the locks use a ring's [spare room](super::spare).

use std::ffi::c_void;

use super::spare::set_urgent;
use super::{Mode, this_writer};
use crate::record::allocations::OwnAllocations;
use crate::record::copies::table::{Span, Table, request};
use crate::record::registry;

/// While it lives, this thread's events are urgent. One that finds even the spare room full is
/// counted as lost.
#[must_use]
pub(crate) struct Urgent {
    host: Option<&'static Table>,
    was_urgent: bool,
}

impl Urgent {
    pub fn begin() -> Self {
        let host = registry::host_in_use().map(|(host, _)| host);
        Self { host, was_urgent: set_in(host, true) }
    }
}

impl Drop for Urgent {
    fn drop(&mut self) {
        set_in(self.host, self.was_urgent);
    }
}

fn set_in(host: Option<&Table>, is_urgent: bool) -> bool {
    extern "C" fn ignore_failure(_: *mut c_void, _: Span<'_, u8>) {}
    let Some(host) = host else { return set_urgent(is_urgent) };
    let request = if is_urgent { request::BEGIN_URGENT } else { request::END_URGENT };
    (host.steer)(request, Span::new(&[]), std::ptr::null_mut(), ignore_failure)
}

/// If urgent events have used some of the spare room, waits for it as another event would, but
/// only until the thread `must_go_on`.
pub(crate) fn wait_for_spare_room(must_go_on: fn() -> bool) {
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
        writer.wait_for_room(&attachment, 0, &must_go_on);
        writer.mode.set(Mode::Ready);
    }
    writer.attachment.set(Some(attachment));
}
