//! The other copies of solco in this process, such as those in plugins.
//!
//! A copy that has no session of its own is a *guest* of one that has, its *host*. It asks the host about its
//! callsites, and hands it its records. No copy keeps a pointer into a guest, so a guest can be unloaded. A copy
//! that has had a session stays loaded.
#![allow(unsafe_code)]

pub(crate) mod table;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use table::{Greeting, Status, Table, VERSION};

use crate::os;

/// The latest host, which may have no session any more.
static HOST: AtomicPtr<Table> = AtomicPtr::new(std::ptr::null_mut());
/// The generation of its session, or 0.
static HOST_GENERATION: AtomicU32 = AtomicU32::new(0);
/// Until it is set, a program has no reason to look at the loader's list.
static HAS_COMPANY: AtomicBool = AtomicBool::new(false);
static MAY_BE_UNLOADED: AtomicBool = AtomicBool::new(false);
/// The version of the table of a copy that this one cannot work with, or 0.
static STRANGER: AtomicU32 = AtomicU32::new(0);

/// The host, if this generation is its session's.
#[inline(always)]
pub(crate) fn host_of(generation: u32) -> Option<&'static Table> {
    // SAFETY: the pointer is null, or is to the table of a copy that has had a session, and so stays loaded.
    (HOST_GENERATION.load(Acquire) == generation).then(|| unsafe { HOST.load(Relaxed).as_ref() })?
}

/// The host and the generation of its session.
#[inline(always)]
pub(crate) fn host() -> Option<(&'static Table, u32)> {
    let generation @ 1.. = HOST_GENERATION.load(Acquire) else { return None };
    Some((host_of(generation)?, generation))
}

/// The registry calls it, under its lock.
pub(super) fn set_host(host: Option<(&'static Table, u32)>) {
    host.inspect(|(table, _)| HOST.store(std::ptr::from_ref(*table).cast_mut(), Relaxed));
    HOST_GENERATION.store(host.map_or(0, |(_, generation)| generation), Release);
}

/// Calls `visit` for each copy, this one included, and with whether it is in the program itself.
fn for_each_greeting(mut visit: impl FnMut(&Greeting, Option<&Table>, bool)) {
    os::modules::for_each_copy(&mut |table, is_in_program| {
        // SAFETY: a slot holds a table, whose start is the same in every version. Its module stays mapped
        // during the visit.
        let (greeting, table) = unsafe {
            let greeting = &*table.cast::<Greeting>();
            let fits = greeting.version == VERSION && greeting.bytes as usize >= size_of::<Table>();
            (greeting, fits.then(|| &*table.cast::<Table>()))
        };
        visit(greeting, table, is_in_program);
    });
}

/// Calls `visit` for each copy that this one can work with, itself included. No lock of solco's may be held.
pub(crate) fn for_each(mut visit: impl FnMut(&Table)) {
    if HAS_COMPANY.load(Acquire) {
        for_each_greeting(|_, table, _| table.into_iter().for_each(&mut visit));
    }
}

/// The copy whose session this one should record into. It keeps the host that it has, if it can.
pub(crate) fn find_host(own: &Table) -> Option<(&'static Table, Status)> {
    let mut found = None;
    for_each(|table| {
        let (status, is_current) = ((table.status)(), std::ptr::eq(table, HOST.load(Relaxed)));
        if status.has(Status::HAS_SESSION)
            && !std::ptr::eq(table, own)
            && (found.is_none() || is_current)
        {
            // SAFETY: a copy makes its module stay loaded before it has a session.
            found = Some((unsafe { &*std::ptr::from_ref(table) }, status));
        }
    });
    found
}

/// Makes the copies that are loaded, and this one, known to each other. Returns whether this is the first
/// copy in the program itself.
pub(crate) fn introduce(own: &Table) -> bool {
    let (mut is_in_program, mut has_company_there) = (false, false);
    for_each_greeting(|greeting, _, is_there| {
        if std::ptr::eq(greeting, &own.greeting) {
            is_in_program = is_there;
        } else {
            has_company_there |= is_there;
            (greeting.meet)(VERSION);
            meet(greeting.version);
        }
    });
    MAY_BE_UNLOADED.store(!is_in_program, Relaxed);
    is_in_program && !has_company_there
}

pub(crate) extern "C" fn meet(version: u32) {
    if version == VERSION {
        HAS_COMPANY.store(true, Release);
    } else {
        STRANGER.store(version, Relaxed);
    }
}

/// Why the events of some module are missing from this copy's session.
pub(crate) fn problem() -> Option<String> {
    let version @ 1.. = STRANGER.load(Relaxed) else { return None };
    Some(format!(
        "a module of this process has a solco that shares sessions in version {version}, and this one does in \
         version {VERSION}, so its events are missing: build both with the same release of solco"
    ))
}

/// Whether this copy is in a library that has had no session. It must then leave no destructor with a thread:
/// glibc would keep the old code loaded until that thread exits.
#[inline]
pub(crate) fn may_be_unloaded() -> bool {
    MAY_BE_UNLOADED.load(Relaxed)
}

/// Call it before a session starts, whose threads and hooks run this copy's code.
pub(crate) fn stay_loaded() {
    if may_be_unloaded() {
        os::modules::keep_loaded();
        MAY_BE_UNLOADED.store(false, Relaxed);
    }
}
