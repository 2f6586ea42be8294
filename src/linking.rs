//! This copy's side of the table through which the copies of solco in one process share a session.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Release;

use crate::event::task::{self, wake_delays};
use crate::plugin::Walk;
use crate::plugin::table::{
    CopyTable, Fail, Greeting, SiteView, Span, Status, ThisThread, VERSION, count, request,
};
use crate::record::writer::{self, forwarding, spare};
use crate::record::{generations, gpu, ids, registry, source};
use crate::{Error, Handle, clock, os, plugin};

static TABLE: CopyTable = CopyTable {
    greeting: Greeting {
        version: VERSION,
        bytes: size_of::<CopyTable>() as u32,
        meet: plugin::meet,
    },
    status,
    refresh,
    before_finish: source::before_finish,
    permit,
    write: forwarding::write_for_guest,
    end_scope: forwarding::end_scope_for_guest,
    room: forwarding::room_for_guest,
    this_thread,
    count,
    gpu_id,
    count_gpu,
    steer,
};

/// Where the other copies find the table.
static SLOT: AtomicPtr<CopyTable> = AtomicPtr::new(std::ptr::null_mut());

os::mark_module!(SLOT, on_load, on_unload);

/// A C linker takes from an archive only the object files that something refers to.
#[cfg(feature = "c")]
#[inline(never)]
pub(crate) fn keep_in_program() {
    std::hint::black_box(&SLOT);
}

extern "C" fn on_load() {
    registry::guard_against_fork();
    SLOT.store(std::ptr::from_ref(&TABLE).cast_mut(), Release);
    if !plugin::introduce(&TABLE) {
        ids::move_apart();
    }
    if plugin::may_be_unloaded() {
        // Unloading calls it just before it removes the hooks.
        os::on_process_exit(registry::stop_guarding_against_fork);
    }
    let walk = Walk::begin();
    follow_host(&walk);
    // A library could be unloaded, and leave its hook behind.
    #[cfg(has_stacks)]
    if !plugin::may_be_unloaded() {
        os::sampling::own_timers::watch_signal_stacks();
    }
}

extern "C" fn on_unload() {
    if plugin::may_be_unloaded() {
        source::before_unload();
        SLOT.store(std::ptr::null_mut(), Release);
        #[cfg(has_heap)]
        crate::heap::watch::live_bytes::AT_EXIT.cancel();
    }
}

extern "C" fn status() -> Status {
    let flags = [
        (registry::has_session(), Status::HAS_SESSION),
        (registry::is_active(), Status::WANTS_EVENTS),
        (clock::is_chosen(), Status::HAS_CLOCK),
        (clock::uses_counter(), Status::USES_COUNTER),
        (wake_delays::setting() == Some(true), Status::ASKS_FOR_WAKE_DELAYS),
        (wake_delays::setting() == Some(false), Status::REFUSES_WAKE_DELAYS),
        (source::has_any_as_guest(), Status::HOLDS_BACK),
    ];
    let flags = flags.into_iter().filter(|(is_so, _)| *is_so).map(|(_, flag)| flag).sum();
    Status { generation: generations::latest(), flags }
}

extern "C" fn refresh() -> bool {
    Walk::try_begin().inspect(follow_host).is_some()
}

fn follow_host(walk: &Walk) {
    if let Some(host) = registry::follow_host(walk, &TABLE) {
        let asks = host.has(Status::ASKS_FOR_WAKE_DELAYS);
        wake_delays::set((asks || host.has(Status::REFUSES_WAKE_DELAYS)).then_some(asks));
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
        _ => return gpu::count_in(&recorder, what),
    }
    true
}

extern "C" fn gpu_id(name: Span<'_, u8>) -> u8 {
    crate::gpu::names::id_in_this_copy(&String::from_utf8_lossy(name.get()))
}

extern "C" fn count_gpu(name: Span<'_, u8>) -> u64 {
    crate::gpu::names::count_in_this_copy(&String::from_utf8_lossy(name.get()))
}

extern "C" fn steer(request: u32, text: Span<'_, u8>, context: *mut c_void, fail: Fail) -> bool {
    serve(request, text.get()).unwrap_or_else(|error| {
        // SAFETY: the caller has passed `context` for this function.
        unsafe { fail(context, Span::new(error.to_string().as_bytes())) };
        false
    })
}

/// Carries out a guest's request in this copy's session.
fn serve(request: u32, text: &[u8]) -> Result<bool, Error> {
    let handle = Handle::of_own_session;
    match request {
        request::BEGIN_URGENT => return Ok(spare::set_urgent(true)),
        request::END_URGENT => return Ok(spare::set_urgent(false)),
        request::WAIT_FOR_SPARE_ROOM => {
            let address = text.try_into().map_or(0, usize::from_ne_bytes);
            let pointer = std::ptr::with_exposed_provenance::<()>(address);
            // SAFETY: with this request a guest passes the address of such a function of its own, and it
            // stays loaded during its call. Null becomes `None`.
            let must_go_on = unsafe {
                std::mem::transmute::<*const (), Option<extern "C" fn() -> bool>>(pointer)
            };
            must_go_on.into_iter().for_each(spare::wait_for_spare_room);
            Ok(())
        }
        request::SET_CATEGORIES => handle().set_categories(&String::from_utf8_lossy(text)),
        request::FLUSH => handle().flush(),
        request::SNAPSHOT => handle().snapshot(os::path_from_bytes(text)),
        request::TRIGGER => return Ok(handle().trigger(&String::from_utf8_lossy(text))),
        _ => Err(Error::setting("the solco that runs this session is too old for that")),
    }
    .map(|()| true)
}
