//! The other copies of solco in this process, such as those in plugins.
//!
//! A copy that has no session of its own is a *guest* of one that has, its *host*. It asks the host about its
//! callsites, and hands it its records. No copy keeps a pointer into a guest, so a guest can be unloaded. A copy
//! that has had a session stays loaded.
#![allow(unsafe_code)]

mod joined;
pub(crate) mod table;
mod walk;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

pub(crate) use joined::Joined;
use table::{CopyTable, Status, VERSION};
pub(crate) use walk::Walk;

use crate::{clock, os};

/// The latest host, which may have no session any more.
static HOST: AtomicPtr<CopyTable> = AtomicPtr::new(std::ptr::null_mut());
/// The generation of its session, or 0.
static HOST_GENERATION: AtomicU32 = AtomicU32::new(0);
/// What that was when this process was forked.
static PARENTS_GENERATION: AtomicU32 = AtomicU32::new(0);
/// Until it is set, a program has no reason to look at the loader's list.
static HAS_COMPANY: AtomicBool = AtomicBool::new(false);
static MAY_BE_UNLOADED: AtomicBool = AtomicBool::new(false);
/// The version of the table of a copy that this one cannot work with, or 0.
static STRANGER: AtomicU32 = AtomicU32::new(0);

/// The host, if this generation is its session's.
#[inline(always)]
pub(crate) fn host_of(generation: u32) -> Option<&'static CopyTable> {
    // SAFETY: the pointer is null, or is to the table of a copy that has had a session, and so stays loaded.
    (HOST_GENERATION.load(Acquire) == generation).then(|| unsafe { HOST.load(Acquire).as_ref() })?
}

/// The host and the generation of its session.
#[inline(always)]
pub(crate) fn host() -> Option<(&'static CopyTable, u32)> {
    let generation @ 1.. = HOST_GENERATION.load(Acquire) else { return None };
    Some((host_of(generation)?, generation))
}

/// A forked child keeps its host, through which it may start a session, but not that host's session.
pub(crate) fn leave_parent() {
    PARENTS_GENERATION.store(HOST_GENERATION.load(Relaxed), Relaxed);
}

/// Whether a host's session of this generation can be this process's own.
pub(crate) fn is_of_this_process(generation: u32) -> bool {
    generation != 0 && generation != PARENTS_GENERATION.load(Relaxed)
}

/// The registry calls it, under its lock.
pub(crate) fn set_host(host: Option<(&'static CopyTable, u32)>) {
    let table = host.map(|(table, _)| std::ptr::from_ref(table).cast_mut());
    if let Some(table) = table.filter(|table| *table != HOST.load(Relaxed)) {
        // So two guests can never take each other for the host of one session, and pass a record to and fro.
        HOST_GENERATION.store(0, Relaxed);
        HOST.store(table, Release);
    }
    HOST_GENERATION.store(host.map_or(0, |(_, generation)| generation), Release);
}

/// The copy whose session this one should record into. It keeps the host that it has, if it can.
pub(crate) fn find_host(walk: &Walk, own: &CopyTable) -> Option<(&'static CopyTable, Status)> {
    let mut found = None;
    walk.for_each(|table| {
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
pub(crate) fn introduce(own: &CopyTable) -> bool {
    let (mut is_in_program, mut has_company_there) = (false, false);
    Walk::begin().for_each_greeting(|greeting, _, is_there| {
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

/// Tells every copy that this one's session has changed. The registry must not be locked.
pub(crate) fn announce() {
    walk::until_done(|walk| {
        let mut have_all = true;
        walk.for_each(|copy| have_all &= (copy.refresh)());
        have_all
    });
}

/// Has the guests write what they have held back. That can take long and call drivers, so it is no part of a walk.
pub(crate) fn warn_of_finish(generation: u32, is_exiting: bool) {
    let mut told = Vec::new();
    loop {
        let mut next = None;
        Walk::begin().for_each(|copy| {
            let address = std::ptr::from_ref(copy).addr();
            if (copy.status)().has(Status::HOLDS_BACK) && !told.contains(&address) {
                next = Some(address);
            }
        });
        let Some(address) = next else { return };
        told.push(address);
        walk::with_pinned(address, |copy| (copy.before_finish)(generation, is_exiting));
    }
}

pub(crate) extern "C" fn meet(version: u32) {
    if version == VERSION {
        HAS_COMPANY.store(true, Release);
    } else {
        STRANGER.store(version, Relaxed);
    }
}

/// Why the events of some module are missing from this copy's session.
pub(crate) fn problems() -> impl Iterator<Item = String> {
    let stranger = Some(STRANGER.load(Relaxed)).filter(|version| *version != 0).map(|version| {
        format!(
            "a module of this process has a solco that shares sessions in version {version}, and this one does \
             in version {VERSION}, so its events are missing: build both with the same release of solco"
        )
    });
    let mut has_other_clock = false;
    Walk::begin().for_each(|copy| {
        let status = (copy.status)();
        has_other_clock |= !status.has(Status::HAS_SESSION)
            && status.has(Status::HAS_CLOCK)
            && status.has(Status::USES_COUNTER) != clock::uses_counter();
    });
    let other_clock = "a module of this process has used another clock in an earlier session, so its events are \
        missing: keep SOLCO_CLOCK the same while the process runs";
    stranger.into_iter().chain(has_other_clock.then(|| other_clock.into()))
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
