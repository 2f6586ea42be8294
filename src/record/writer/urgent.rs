//! How the locks use a ring's [spare room](super::spare).

use std::ffi::c_void;

use super::spare;
use crate::plugin::table::{CopyTable, Span, request};
use crate::record::registry;

/// While it lives, this thread's events are urgent. One that finds even the spare room full is
/// counted as lost.
#[must_use]
pub(crate) struct Urgent {
    host: Option<&'static CopyTable>,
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

fn set_in(host: Option<&CopyTable>, is_urgent: bool) -> bool {
    let Some(host) = host else { return spare::set_urgent(is_urgent) };
    ask(host, if is_urgent { request::BEGIN_URGENT } else { request::END_URGENT }, &[])
}

/// [`spare::wait_for_spare_room`], in the copy of solco that has this thread's ring.
pub(crate) fn wait_for_spare_room(must_go_on: extern "C" fn() -> bool) {
    let Some((host, _)) = registry::host_in_use() else {
        return spare::wait_for_spare_room(must_go_on);
    };
    let address = (must_go_on as *const ()).expose_provenance();
    ask(host, request::WAIT_FOR_SPARE_ROOM, &address.to_ne_bytes());
}

/// A host that is too old for the request answers false.
fn ask(host: &CopyTable, request: u32, text: &[u8]) -> bool {
    extern "C" fn ignore_failure(_: *mut c_void, _: Span<'_, u8>) {}
    (host.steer)(request, Span::new(text), std::ptr::null_mut(), ignore_failure)
}
