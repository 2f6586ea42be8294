//! The process's callsites, and the recorder that they are switched on for.
//!
//! Nothing allocates or frees while the lock is held, because an allocator may trace.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError};

use super::callsite::{OFF, UNREGISTERED};
use super::recorder::Recorder;
use super::{Callsite, Metadata, Ticket};
use crate::os;

/// Decides whether a category is on. It must not allocate.
pub(crate) type Filter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

struct Registry {
    newest: Option<&'static Callsite>,
    active: Option<(Arc<Recorder>, Filter)>,
}

/// std's mutex, because a forked child can unlock it: parking_lot might hand it to a thread
/// that the child does not have.
static REGISTRY: Mutex<Registry> = Mutex::new(Registry { newest: None, active: None });
static ACTIVE: AtomicBool = AtomicBool::new(false);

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
            Some((recorder, wanted)) if wanted(callsite.metadata.category) => {
                match Ticket::from_state(callsite.listed.load(Relaxed)) {
                    Some(ticket) if ticket.generation() == recorder.generation => {
                        callsite.listed.load(Relaxed)
                    }
                    _ if is_reached => {
                        let state = Ticket::state(
                            recorder.generation,
                            recorder.table.add(&callsite.metadata),
                        );
                        callsite.listed.store(state, Relaxed);
                        state
                    }
                    _ => UNREGISTERED,
                }
            }
            _ => {
                callsite.missed.store(true, Relaxed);
                OFF
            }
        };
        callsite.state.store(state, Release);
    }

    /// Returns what was active, for the caller to drop after it has unlocked.
    fn replace(&mut self, active: Option<(Arc<Recorder>, Filter)>) -> impl Sized + use<> {
        let before = std::mem::replace(&mut self.active, active);
        ACTIVE.store(self.active.is_some(), Relaxed);
        self.callsites().for_each(|callsite| self.update(callsite, false));
        before
    }

    fn recorder(&self, generation: u32) -> Option<&Arc<Recorder>> {
        let (recorder, _) = self.active.as_ref()?;
        (recorder.generation == generation).then_some(recorder)
    }
}

#[cold]
#[inline(never)]
pub(super) fn register(callsite: &'static Callsite) -> Option<Ticket> {
    let mut registry = lock();
    if callsite.older.set(registry.newest).is_ok() {
        registry.newest = Some(callsite);
    }
    registry.update(callsite, true);
    let ticket = Ticket::from_state(callsite.state.load(Relaxed));
    drop(registry);
    guard_against_fork();
    ticket
}

/// Switches callsites on for `recorder`. The caller makes sure that no other is active.
pub(crate) fn activate(recorder: Arc<Recorder>, filter: Filter) {
    guard_against_fork();
    let _before = lock().replace(Some((recorder, filter)));
}

/// Gives the session of `generation` a new filter, or ends it if there is none.
pub(crate) fn set_filter(generation: u32, filter: Option<Filter>) {
    let mut registry = lock();
    if let Some(recorder) = registry.recorder(generation).cloned() {
        let _before = registry.replace(filter.map(|filter| (Arc::clone(&recorder), filter)));
        drop(registry);
    }
}

/// The recorder of `generation`, unless that session has ended.
pub(crate) fn recorder(generation: u32) -> Option<Arc<Recorder>> {
    lock().recorder(generation).cloned()
}

/// Whether any session is running.
#[inline]
pub(crate) fn is_active() -> bool {
    ACTIVE.load(Relaxed)
}

pub(super) fn active_recorder() -> Option<Arc<Recorder>> {
    lock().active.as_ref().map(|(recorder, _)| Arc::clone(recorder))
}

/// The callsite for an API that is a function and not a macro, while a session runs. The first
/// use of each `metadata` makes one, which is kept for good.
pub(crate) fn callsite_for(metadata: Metadata) -> Option<&'static Callsite> {
    struct Node(Callsite, OnceLock<Box<Node>>);
    static FIRST: OnceLock<Box<Node>> = OnceLock::new();

    if !is_active() {
        return None;
    }
    let mut link = &FIRST;
    loop {
        match link.get() {
            Some(node) if node.0.metadata == metadata => return Some(&node.0),
            Some(node) => link = &node.1,
            None => drop(link.set(Box::new(Node(Callsite::new(metadata), OnceLock::new())))),
        }
    }
}

/// Holds the lock over every `fork`, and leaves the child with no session and no ring.
pub(super) fn guard_against_fork() {
    type Held = Option<ManuallyDrop<MutexGuard<'static, Registry>>>;
    thread_local!(static HELD: Cell<Held> = const { Cell::new(None) });
    static INSTALL: Once = Once::new();

    extern "C" fn before() {
        HELD.set(Some(ManuallyDrop::new(lock())));
    }
    extern "C" fn in_parent() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }
    extern "C" fn in_child() {
        if let Some(mut registry) = HELD.take().map(ManuallyDrop::into_inner) {
            // Threads that the child lacks may have been in the middle of using the recorder.
            std::mem::forget(registry.replace(None));
        }
        super::writer::abandon_ring();
        super::ids::reset();
    }
    INSTALL.call_once(|| os::on_fork(before, in_parent, in_child));
}
