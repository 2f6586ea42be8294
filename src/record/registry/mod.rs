//! The process's callsites, and the recorder that they are switched on for.
//!
//! Nothing allocates or frees while the lock is held, because an allocator may trace.
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

mod forks;
mod guest;
mod made;
#[cfg(feature = "c")]
pub(crate) mod mirrors;
mod stand_ins;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use forks::{
    follow_forks, guard_against_fork, restart_if_due, stop_guarding_against_fork,
};
pub(crate) use guest::{follow_host, host_generation, host_in_use};
pub(crate) use made::{callsite_for, find_or_make};
pub(crate) use stand_ins::permit_for;
#[cfg(feature = "c")]
pub(crate) use stand_ins::{count_without_stand_in, stand_in_for};

use super::callsite::{OFF, UNREGISTERED};
use super::recorder::Recorder;
use super::{Callsite, RecordPermit};
use crate::plugin;

/// Decides whether a callsite is on. It must not allocate.
pub(crate) type Wanted = Arc<dyn Fn(&Callsite) -> bool + Send + Sync>;

struct Registry {
    newest: Option<&'static Callsite>,
    /// The recorder, and its filter unless it wants nothing.
    active: Option<(Arc<Recorder>, Option<Wanted>)>,
    forks: forks::ForkState,
    /// Counts the times that it has decided all callsites anew.
    epoch: u64,
    /// The number of the search that found its host, and whether that host wants any events.
    host_search: u64,
    is_host_active: bool,
    #[cfg(feature = "c")]
    mirrors: mirrors::List,
}

/// std's mutex, because a forked child can unlock it: parking_lot might hand it to a thread
/// that the child does not have.
static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    newest: None,
    active: None,
    forks: forks::ForkState::Ignored,
    epoch: 0,
    host_search: 0,
    is_host_active: false,
    #[cfg(feature = "c")]
    mirrors: mirrors::List::EMPTY,
});
static ACTIVE: AtomicBool = AtomicBool::new(false);
static HAS_SESSION: AtomicBool = AtomicBool::new(false);
/// Changes with the answer of `categories_left_out`.
static CHANGES: AtomicU32 = AtomicU32::new(0);

fn lock() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Registry {
    fn callsites(&self) -> impl Iterator<Item = &'static Callsite> {
        std::iter::successors(self.newest, |callsite| *callsite.older.get()?)
    }

    /// A callsite goes into a session's table only once it `is_reached` in that session, since
    /// the table has a limit.
    fn update(&self, callsite: &Callsite, is_reached: bool) {
        let state = match &self.active {
            Some((recorder, Some(wanted))) if wanted(callsite) => {
                match RecordPermit::from_state(callsite.listed.load(Relaxed)) {
                    Some(permit) if permit.generation() == recorder.generation => {
                        callsite.listed.load(Relaxed)
                    }
                    _ if is_reached => {
                        let state = RecordPermit::state(
                            recorder.generation,
                            recorder.table.add(&callsite.metadata),
                        );
                        callsite.listed.store(state, Relaxed);
                        state
                    }
                    _ => UNREGISTERED,
                }
            }
            None if plugin::host().is_some() => UNREGISTERED,
            _ => OFF,
        };
        set_state(callsite, state);
    }

    /// Decides about all callsites anew.
    fn update_all(&mut self) {
        let is_active =
            self.active.as_ref().map_or(self.is_host_active, |(_, wanted)| wanted.is_some());
        ACTIVE.store(is_active, Relaxed);
        self.epoch += 1;
        self.callsites().for_each(|callsite| self.update(callsite, false));
        #[cfg(feature = "c")]
        self.mirrors.reset();
        CHANGES.fetch_add(1, Release);
    }

    /// Returns what was active, for the caller to drop after it has unlocked.
    fn replace(&mut self, active: Option<(Arc<Recorder>, Option<Wanted>)>) -> impl Sized + use<> {
        let before = std::mem::replace(&mut self.active, active);
        HAS_SESSION.store(self.active.is_some(), Release);
        self.update_all();
        (before, self.active.is_none().then(|| std::mem::take(&mut self.forks)))
    }

    fn recorder(&self, generation: u32) -> Option<&Arc<Recorder>> {
        let (recorder, _) = self.active.as_ref()?;
        (recorder.generation == generation).then_some(recorder)
    }
}

fn set_state(callsite: &Callsite, state: u64) {
    if state == OFF {
        callsite.times_off.fetch_add(1, Relaxed);
        CHANGES.fetch_add(1, Release);
    }
    callsite.state.store(state, Release);
}

#[cold]
#[inline(never)]
pub(super) fn register(callsite: &'static Callsite) -> Option<RecordPermit> {
    let mut registry = forks::lock_once_restarted();
    if callsite.older.set(registry.newest).is_ok() {
        registry.newest = Some(callsite);
    }
    let state = match plugin::host().filter(|_| registry.active.is_none()) {
        Some((host, _)) => guest::ask_host(host, callsite, registry),
        None => {
            registry.update(callsite, true);
            let state = callsite.state.load(Relaxed);
            drop(registry);
            state
        }
    };
    guard_against_fork();
    RecordPermit::from_state(state)
}

/// Makes `recorder` the process's, with every callsite off. The caller makes sure that no other is
/// active.
pub(crate) fn activate(recorder: Arc<Recorder>) {
    guard_against_fork();
    let mut registry = lock();
    registry.active = Some((recorder, None));
    HAS_SESSION.store(true, Release);
    if plugin::host().is_some() {
        registry.update_all();
    }
    let _restart = registry.forks.cancel_restart();
    drop(registry);
    plugin::announce();
}

/// Gives the session of `generation` a new filter. Without one, what has no static callsite costs
/// as little as without a session.
pub(crate) fn set_filter(generation: u32, filter: Option<Wanted>) {
    let mut registry = lock();
    if let Some(recorder) = registry.recorder(generation).cloned() {
        let _before = registry.replace(Some((recorder, filter)));
        drop(registry);
        plugin::announce();
    }
}

pub(crate) fn deactivate(generation: u32) {
    let mut registry = lock();
    if registry.recorder(generation).is_some() {
        let _before = registry.replace(None);
        drop(registry);
        plugin::announce();
    }
}

/// The recorder of `generation`, unless that session has ended.
pub(crate) fn recorder(generation: u32) -> Option<Arc<Recorder>> {
    lock().recorder(generation).cloned()
}

/// Whether any session is running, and wants any events.
#[inline]
pub(crate) fn is_active() -> bool {
    ACTIVE.load(Relaxed)
}

/// Whether this copy of solco has a session, or as a forked child is about to.
pub(crate) fn has_session() -> bool {
    HAS_SESSION.load(Acquire)
}

/// Holds no reference of its own to the recorder, so it frees nothing, and an allocator that
/// traces cannot be called from it.
pub(super) fn count_lost_argument() {
    lock().active.iter().for_each(|(recorder, _)| recorder.count_lost_argument());
}

/// No fork happens during `work`, and no callsite is added to a table. It must neither allocate nor free.
pub(crate) fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    guard_against_fork();
    let _registry = lock();
    work()
}

pub(crate) fn changes() -> u32 {
    CHANGES.load(Acquire)
}

/// The category of each callsite that has been off since the program first reached it, and whether
/// it still is.
pub(crate) fn categories_left_out() -> impl Iterator<Item = (&'static str, bool)> {
    let newest = lock().newest;
    std::iter::successors(newest, |callsite| *callsite.older.get()?)
        .filter(|callsite| callsite.times_off() != 0)
        .map(|callsite| (callsite.category(), callsite.state.load(Relaxed) == OFF))
}

/// A place in the list of callsites that the program has reached.
#[cfg(all(feature = "system", unix))]
#[derive(Default)]
pub(crate) struct CategoryCursor(Option<&'static Callsite>);

#[cfg(all(feature = "system", unix))]
impl CategoryCursor {
    /// The categories of the callsites since the last call. The caller does not hold the lock.
    pub fn advance(&mut self) -> impl Iterator<Item = &'static str> + use<> {
        let seen = std::mem::replace(&mut self.0, lock().newest);
        std::iter::successors(self.0, |callsite| *callsite.older.get()?)
            .take_while(move |callsite| seen.is_none_or(|seen| !std::ptr::eq(seen, *callsite)))
            .map(|callsite| callsite.metadata.category)
    }
}
