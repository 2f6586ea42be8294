//! The process's callsites, and the recorder that they are switched on for.
//!
//! Nothing allocates or frees while the lock is held, because an allocator may trace.
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError};

use super::callsite::{OFF, UNREGISTERED};
use super::recorder::Recorder;
use super::{Callsite, Metadata, RecordPermit};
use crate::os;

/// Decides whether a category is on. It must not allocate.
pub(crate) type Filter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

struct Registry {
    newest: Option<&'static Callsite>,
    active: Option<(Arc<Recorder>, Filter)>,
    /// The categories in which GPU stages are on even if nothing else is.
    gpu_filter: Option<Filter>,
}

/// std's mutex, because a forked child can unlock it: parking_lot might hand it to a thread
/// that the child does not have.
static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { newest: None, active: None, gpu_filter: None });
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
        let category = callsite.metadata.category;
        let is_wanted_stage =
            callsite.is_for_gpu && self.gpu_filter.as_ref().is_some_and(|wanted| wanted(category));
        let state = match &self.active {
            Some((recorder, wanted)) if is_wanted_stage || wanted(category) => {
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
        let gpu_filter = self.gpu_filter.take_if(|_| self.active.is_none());
        ACTIVE.store(self.active.is_some(), Relaxed);
        self.callsites().for_each(|callsite| self.update(callsite, false));
        (before, gpu_filter)
    }

    fn recorder(&self, generation: u32) -> Option<&Arc<Recorder>> {
        let (recorder, _) = self.active.as_ref()?;
        (recorder.generation == generation).then_some(recorder)
    }
}

#[cold]
#[inline(never)]
pub(super) fn register(callsite: &'static Callsite) -> Option<RecordPermit> {
    let mut registry = lock();
    if callsite.older.set(registry.newest).is_ok() {
        registry.newest = Some(callsite);
    }
    registry.update(callsite, true);
    let permit = RecordPermit::from_state(callsite.state.load(Relaxed));
    drop(registry);
    guard_against_fork();
    permit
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

/// Gives the session of `generation` a new filter, and another that adds GPU stages to it. While
/// it `is_idle`, what has no static callsite costs as little as without a session.
#[cfg(all(feature = "system", unix))]
pub(crate) fn set_filters(generation: u32, [filter, gpu_filter]: [Filter; 2], is_idle: bool) {
    let mut registry = lock();
    if let Some(recorder) = registry.recorder(generation).cloned() {
        let _earlier = registry.gpu_filter.replace(gpu_filter);
        let _before = registry.replace(Some((recorder, filter)));
        ACTIVE.store(!is_idle, Relaxed);
        drop(registry);
    }
}

/// The recorder of `generation`, unless that session has ended.
pub(crate) fn recorder(generation: u32) -> Option<Arc<Recorder>> {
    lock().recorder(generation).cloned()
}

/// Whether any session is running, and is not waiting for a consumer.
#[inline]
pub(crate) fn is_active() -> bool {
    ACTIVE.load(Relaxed)
}

/// Holds no reference of its own to the recorder, so it frees nothing, and an allocator that
/// traces cannot be called from it.
pub(super) fn count_lost_argument() {
    lock().active.iter().for_each(|(recorder, _)| recorder.count_lost_argument());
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

/// The callsite for an API that is a function and not a macro, while a session runs. The first
/// use of each `metadata` makes one, which is kept for good.
pub(crate) fn callsite_for(metadata: Metadata) -> Option<&'static Callsite> {
    find_or_make(metadata, Callsite::new)
}

pub(crate) fn gpu_callsite_for(metadata: Metadata) -> Option<&'static Callsite> {
    find_or_make(metadata, Callsite::new_for_gpu)
}

fn find_or_make(metadata: Metadata, make: fn(Metadata) -> Callsite) -> Option<&'static Callsite> {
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
            None => drop(link.set(Box::new(Node(make(metadata), OnceLock::new())))),
        }
    }
}

/// Holds the lock over every `fork`, and leaves the child with no session and no ring.
pub(super) fn guard_against_fork() {
    type LockedRegistry = Option<ManuallyDrop<MutexGuard<'static, Registry>>>;
    thread_local!(static HELD: Cell<LockedRegistry> = const { Cell::new(None) });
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
