//! The registry of a copy of solco that records into another's session.
//!
//! It never calls the host while it is locked, so the two locks have no order to get wrong.

use std::sync::MutexGuard;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::{Registry, lock, set_state};
use crate::plugin::Walk;
use crate::plugin::table::{CopyTable, SiteView, Status};
use crate::record::{Callsite, Metadata};
use crate::{clock, plugin};

/// The host that this copy's events go to, and the generation of its session. `None` while it has its own.
#[inline(always)]
pub(crate) fn host_in_use() -> Option<(&'static CopyTable, u32)> {
    plugin::host().filter(|_| !super::has_session())
}

pub(crate) fn host_generation() -> Option<u32> {
    host_in_use().map(|(_, generation)| generation)
}

/// Returns the callsite's state. It is kept unless the host has changed its mind meanwhile.
pub(super) fn ask_host(
    host: &CopyTable,
    callsite: &Callsite,
    registry: MutexGuard<'_, Registry>,
) -> u64 {
    let epoch = registry.epoch;
    drop(registry);
    let Metadata { category, name, keys, file, line, module } = callsite.metadata;
    let site = SiteView::new([category, name, file, module], line, callsite.class, keys);
    let state = (host.permit)(&site);
    let registry = lock();
    if registry.epoch == epoch {
        set_state(callsite, state);
    }
    state
}

/// Looks for a host, and makes each callsite ask it again. Returns its status, if this copy is now its guest.
pub(crate) fn follow_host(walk: &Walk, own: &CopyTable) -> Option<Status> {
    static SEARCHES: AtomicU64 = AtomicU64::new(1);
    let search = SEARCHES.fetch_add(1, SeqCst);
    let host = plugin::find_host(walk, own)
        .filter(|(_, status)| clock::adopt(status.has(Status::USES_COUNTER)));
    let mut registry = lock();
    // A later search that has ended knows better.
    if registry.host_search < search {
        registry.host_search = search;
        plugin::set_host(host.map(|(table, status)| (table, status.generation)));
        registry.is_host_active = host.is_some_and(|(_, status)| status.has(Status::WANTS_EVENTS));
    }
    let is_guest = !super::has_session();
    if is_guest {
        registry.update_all();
    }
    host.map(|(_, status)| status).filter(|_| is_guest)
}
