//! The one way in which a feature takes part in a session beyond recording events.
//!
//! GPU timing, the `tracing` layer, tokio, the locks and the sampler each implement the hooks that they need.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use solco_format::locks::LockPicture;

use super::recorder::Recorder;
use super::registry;
use super::weak_list::WeakList;
use crate::plugin;

/// Has something for the trace that no thread records by itself.
///
/// After `add_to_drain`, the drain calls the first three hooks, which must never wait for a lock. After
/// `add_to_session`, the threads that flush or finish call the last two.
pub(crate) trait Source: Send + Sync {
    /// Writes to the common ring what the next pass should have, such as samples of counters.
    fn before_pass(&self, _: &Recorder) {}

    /// Writes the begins that it has held back, since a slice that hangs would be missing just when it matters.
    fn write_overdue_begins(&self, _: &Sweep<'_>) {}

    /// Says who holds the locks that are waited for, in up to `max_bytes`.
    fn waited_locks(&self, _max_bytes: usize) -> Option<LockPicture> {
        None
    }

    /// Returns once it has written what happened before the call. A flush or a snapshot follows.
    fn catch_up(&self) {}

    /// The same for what is worth a bounded wait only where the trace is about to be cut off.
    fn before_snapshot(self: Arc<Self>) {}

    /// Its last chance to write. If the process `is_exiting`, other libraries' exit handlers may have run.
    fn before_finish(self: Arc<Self>, _is_exiting: bool) {}
}

/// What the drain knows when it asks for overdue begins.
#[cfg_attr(not(feature = "tracing"), allow(dead_code))]
pub(crate) struct Sweep<'a> {
    /// What started before these ticks has been open for long.
    pub before: u64,
    /// The first number in each scope that is open on a thread. Those show without help.
    pub on_threads: HashSet<u64>,
    /// Whether the common ring has room for another begin.
    pub has_room: &'a dyn Fn() -> bool,
}

static OF_DRAIN: WeakList<dyn Source> = WeakList::new();

/// Has the drain of every session call `source`, for as long as that lives. The drain may be the one to drop it.
#[cfg(any(feature = "locks", feature = "tokio", feature = "tracing"))]
pub(crate) fn add_to_drain(source: Weak<dyn Source>) {
    OF_DRAIN.add(&source);
}

pub(crate) fn of_drain() -> Vec<Arc<dyn Source>> {
    OF_DRAIN.get().iter().flat_map(|all| all.iter()).filter_map(Weak::upgrade).collect()
}

/// Has the threads that flush or finish the session of this generation call `source`.
pub(crate) fn add_to_session(generation: u32, source: Weak<dyn Source>) {
    if let Some(sources) = SessionSources::of(generation) {
        sources.add(source);
    }
}

struct Entry {
    source: Weak<dyn Source>,
    is_told_of_finish: bool,
}

/// What this copy of solco has added to one session.
#[derive(Default)]
pub(crate) struct SessionSources(Mutex<Vec<Entry>>);

/// Those of a host's session, with its generation. It is locked only under the registry's lock.
static AS_GUEST: Mutex<Option<(u32, Arc<SessionSources>)>> = Mutex::new(None);
static HAS_ANY_AS_GUEST: AtomicBool = AtomicBool::new(false);

impl SessionSources {
    /// `None` unless that session is running, and is not a forked parent's.
    fn of(generation: u32) -> Option<Arc<Self>> {
        if plugin::host_of(generation).is_none() || !plugin::is_of_this_process(generation) {
            return Some(Arc::clone(&registry::recorder(generation)?.sources));
        }
        let mut spare = Some((generation, Arc::default()));
        HAS_ANY_AS_GUEST.store(true, Relaxed);
        registry::without_forks(|| {
            let mut kept = AS_GUEST.lock().ok()?;
            if kept.as_ref().is_none_or(|(its, _)| *its != generation) {
                std::mem::swap(&mut *kept, &mut spare);
            }
            Some(Arc::clone(&kept.as_ref()?.1))
        })
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, source: Weak<dyn Source>) {
        let mut entries = self.lock();
        entries.retain(|entry| entry.source.strong_count() != 0);
        entries.push(Entry { source, is_told_of_finish: false });
    }

    fn alive(&self) -> impl Iterator<Item = Arc<dyn Source>> + use<> {
        let sources: Vec<_> = self.lock().iter().map(|entry| entry.source.clone()).collect();
        sources.into_iter().filter_map(|source| source.upgrade())
    }

    pub fn catch_up(&self) {
        self.alive().for_each(|source| source.catch_up());
    }

    pub fn before_snapshot(&self) {
        self.alive().for_each(Source::before_snapshot);
    }

    /// Tells each once, also those that are added meanwhile.
    pub fn before_finish(&self, is_exiting: bool) {
        let _uncancellable = crate::os::Uncancellable::begin();
        let next = || {
            let mut entries = self.lock();
            let entry = entries.iter_mut().find(|entry| !entry.is_told_of_finish)?;
            entry.is_told_of_finish = true;
            Some(entry.source.clone())
        };
        for source in std::iter::from_fn(next).filter_map(|source| source.upgrade()) {
            source.before_finish(is_exiting);
        }
    }
}

pub(crate) fn has_any_as_guest() -> bool {
    HAS_ANY_AS_GUEST.load(Relaxed)
}

/// Tells this copy's sources.
pub(crate) extern "C" fn before_finish(generation: u32, is_exiting: bool) {
    SessionSources::of(generation).inspect(|sources| sources.before_finish(is_exiting));
}

/// This copy's last chance to write what it has held back.
pub(crate) fn before_unload() {
    if has_any_as_guest() {
        plugin::host().inspect(|(_, generation)| before_finish(*generation, true));
        drop(registry::without_forks(|| AS_GUEST.lock().ok()?.take()));
    }
}

/// Has this copy's sources told early if the process exits. Exit handlers run in reverse order, so
/// a driver that is in use at this call is still up then.
#[cfg(all(unix, any(feature = "wgpu-30", feature = "wgpu-31")))]
pub(crate) fn finish_before_drivers_exit(generation: u32) {
    static LATEST: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    extern "C" fn at_exit() {
        before_finish(LATEST.load(Relaxed), false);
    }
    LATEST.store(generation, Relaxed);
    // Unloading would call it too, and the thread that it starts could outlast the code.
    plugin::stay_loaded();
    crate::os::on_process_exit(at_exit);
}

/// It is not in a forked child.
#[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
pub(crate) fn is_running(generation: u32) -> bool {
    SessionSources::of(generation).is_some()
}
