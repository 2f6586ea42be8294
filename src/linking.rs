//! This copy's side of the table through which the copies of solco in one process share a session.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering::Release};

use crate::event::task::{self, wake_delays};
use crate::record::copies::table::{
    Fail, Greeting, SiteView, Span, Status, Table, ThisThread, VERSION, count,
};
use crate::record::writer::{self, forwarding};
use crate::record::{copies, gpu_guests, ids, recorder, registry};
use crate::{clock, os, session};

static TABLE: Table = Table {
    greeting: Greeting { version: VERSION, bytes: size_of::<Table>() as u32, meet: copies::meet },
    status,
    refresh,
    before_finish: gpu_guests::before_host_finishes,
    permit,
    write: forwarding::write_for_guest,
    end_scope: forwarding::end_scope_for_guest,
    room: forwarding::room_for_guest,
    this_thread,
    count,
    steer,
};

/// Where the other copies find the table.
static SLOT: AtomicPtr<Table> = AtomicPtr::new(std::ptr::null_mut());

os::modules::mark_module!(SLOT, on_load, on_unload);

/// A C linker takes from an archive only the object files that something refers to.
#[cfg(feature = "c")]
#[inline(never)]
pub(crate) fn keep_in_program() {
    std::hint::black_box(&SLOT);
}

extern "C" fn on_load() {
    SLOT.store(std::ptr::from_ref(&TABLE).cast_mut(), Release);
    if !copies::introduce(&TABLE) {
        ids::move_apart();
    }
    refresh();
}

extern "C" fn on_unload() {
    if copies::may_be_unloaded() {
        SLOT.store(std::ptr::null_mut(), Release);
        #[cfg(all(feature = "heap", target_os = "linux", target_arch = "x86_64"))]
        crate::heap::watch::live_bytes::AT_EXIT.cancel();
    }
}

extern "C" fn status() -> Status {
    let flags = [
        (registry::has_session(), Status::HAS_SESSION),
        (registry::is_active(), Status::WANTS_EVENTS),
        (clock::uses_counter(), Status::USES_COUNTER),
        (wake_delays::are_wanted(), Status::WANTS_WAKE_DELAYS),
    ];
    let flags = flags.into_iter().filter(|(is_so, _)| *is_so).map(|(_, flag)| flag).sum();
    Status { generation: recorder::latest_generation(), flags }
}

extern "C" fn refresh() {
    if let Some(host) = registry::follow_host(&TABLE) {
        wake_delays::set(host.has(Status::WANTS_WAKE_DELAYS).then_some(true));
    }
}

extern "C" fn permit(site: &SiteView<'_>) -> u64 {
    registry::permit_for(site.text())
}

extern "C" fn this_thread() -> ThisThread {
    let (generation, (id, tid)) =
        if registry::has_session() { writer::identity() } else { Default::default() };
    let (task, group) = task::current_in(generation).map_or((0, 0), |(id, group)| (id, group.0));
    ThisThread { generation, tid, id, task, group }
}

extern "C" fn count(generation: u32, what: u32) -> bool {
    let Some(recorder) = registry::recorder(generation) else { return false };
    match what {
        count::LOST_EVENT => recorder.count_lost_events(1),
        count::LOST_ARGUMENT => writer::count_lost_argument(),
        _ => return gpu_guests::count_for_guest(generation, what),
    }
    true
}

extern "C" fn steer(request: u32, text: Span<'_, u8>, context: *mut c_void, fail: Fail) -> bool {
    session::joined::serve(request, text.get()).unwrap_or_else(|error| {
        // SAFETY: the caller has passed `context` for this function.
        unsafe { fail(context, Span::new(error.to_string().as_bytes())) };
        false
    })
}
