//! What a forked child inherits: no session and no ring, and perhaps a way to start its own.
//!
//! Most children only call `exec`, and little is safe before that. So a child that is followed
//! starts its session when it first reaches a callsite.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::MutexGuard;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::{ACTIVE, HAS_SESSION, Registry, UNREGISTERED, lock};
use crate::os::Forking;
use crate::record::{ids, writer};
use crate::{os, plugin};

/// Starts a session in a forked child.
pub(crate) type Restart = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) enum ForkState {
    #[default]
    Ignored,
    Followed(Restart),
    /// This is a child, and has not reached a callsite yet.
    Due(Restart),
    /// The thread with this id is starting the child's session.
    Starting(u64),
}

impl ForkState {
    /// A child that starts a session by itself needs no other.
    pub fn cancel_restart(&mut self) -> Option<Self> {
        matches!(self, Self::Due(_)).then(|| std::mem::take(self))
    }
}

/// Holds until the active session ends.
pub(crate) fn follow_forks(restart: Restart) {
    let _before = std::mem::replace(&mut lock().forks, ForkState::Followed(restart));
}

pub(crate) fn restart_if_due() {
    drop(lock_once_restarted());
}

/// Locks the registry. In a followed child it first starts the session, or waits for the thread
/// that does.
pub(super) fn lock_once_restarted() -> MutexGuard<'static, Registry> {
    loop {
        let mut registry = lock();
        match std::mem::take(&mut registry.forks) {
            ForkState::Due(restart) => {
                registry.forks = ForkState::Starting(os::thread_id());
                drop(registry);
                restart();
                let mut registry = lock();
                if registry.active.is_none() {
                    let _before = registry.replace(None);
                    drop(registry);
                }
            }
            ForkState::Starting(id) if id != os::thread_id() && !os::is_own_thread() => {
                registry.forks = ForkState::Starting(id);
                drop(registry);
                os::sleep(Duration::from_micros(100));
            }
            other => {
                registry.forks = other;
                return registry;
            }
        }
    }
}

impl Registry {
    /// Nothing is dropped: threads that the child lacks may have been in the middle of using it.
    fn leave_parent(&mut self) {
        let forks = std::mem::take(&mut self.forks);
        std::mem::forget(self.replace(None));
        if let ForkState::Followed(restart) | ForkState::Due(restart) = forks {
            self.forks = ForkState::Due(restart);
            self.callsites().for_each(|callsite| callsite.state.store(UNREGISTERED, Relaxed));
            ACTIVE.store(true, Relaxed);
            HAS_SESSION.store(true, Release);
        }
    }
}

static IS_UNLOADING: AtomicBool = AtomicBool::new(false);

/// Waits for a fork that is under way, and keeps later ones from holding the locks. Unloading removes the hooks,
/// so nothing would release those.
pub(crate) extern "C" fn stop_guarding_against_fork() {
    if plugin::may_be_unloaded() {
        let _no_fork = (Forking::begin(), lock());
        IS_UNLOADING.store(true, Relaxed);
    }
}

/// Holds the registry's lock over every `fork`, and keeps walks out of it.
pub(crate) fn guard_against_fork() {
    type Locks = Option<ManuallyDrop<(Forking, MutexGuard<'static, Registry>)>>;
    thread_local!(static HELD: Cell<Locks> = const { Cell::new(None) });
    // Not a `Once`, which a fork can interrupt. The hooks may be installed twice instead.
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

    extern "C" fn before() {
        let take = || Some((Forking::begin(), lock())).filter(|_| !IS_UNLOADING.load(Relaxed));
        HELD.set(HELD.take().or_else(|| take().map(ManuallyDrop::new)));
    }
    extern "C" fn in_parent() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }
    extern "C" fn in_child() {
        HELD.take().into_iter().for_each(|held| ManuallyDrop::into_inner(held).1.leave_parent());
        plugin::leave_parent();
        writer::abandon_ring();
        ids::reset();
    }
    if !IS_INSTALLED.load(Acquire) {
        os::on_fork(before, in_parent, in_child);
        IS_INSTALLED.store(true, Release);
    }
}
