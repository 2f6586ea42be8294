//! Lets the drain ask for the begins that an API holds back.
//!
//! The `tracing` layer writes a bar only once it knows that it has a future. A future that hangs
//! after its first poll never tells it, and would be missing just when it matters.

use std::collections::HashSet;
use std::sync::{Mutex, Weak};

use super::registry;

/// What the drain knows.
#[cfg_attr(not(feature = "tracing"), allow(dead_code))]
pub(crate) struct Sweep<'a> {
    /// What started before these ticks has been open for long.
    pub before: u64,
    /// The first number in each scope that is open on a thread. Those show without help.
    pub on_threads: HashSet<u64>,
    /// Whether the common ring has room for another begin.
    pub has_room: &'a dyn Fn() -> bool,
}

pub(crate) trait HoldsBackBegins: Send + Sync {
    /// Runs on the drain, so it must never wait for a lock.
    fn write_overdue_begins(&self, sweep: &Sweep<'_>);
}

/// Locked only under the registry's lock, so that no fork finds it held.
static HOLDERS: Mutex<Option<Holder>> = Mutex::new(None);

/// A list that can grow without allocating under the lock.
#[derive(Clone)]
struct Holder(std::sync::Arc<[Weak<dyn HoldsBackBegins>]>);

fn holders() -> Option<Holder> {
    registry::without_forks(|| HOLDERS.lock().ok()?.clone())
}

#[cfg(feature = "tracing")]
pub(crate) fn enlist(holder: &Weak<dyn HoldsBackBegins>) {
    let address = |list: &Option<Holder>| list.as_ref().map(|list| list.0.as_ptr());
    loop {
        let old = holders();
        let living = old.iter().flat_map(|old| old.0.iter()).filter(|it| it.strong_count() != 0);
        let mut new = Some(Holder(living.chain([holder]).cloned().collect()));
        let is_done = registry::without_forks(|| {
            let Ok(mut current) = HOLDERS.lock() else { return true };
            let is_unchanged = address(&current) == address(&old);
            if is_unchanged {
                std::mem::swap(&mut *current, &mut new);
            }
            is_unchanged
        });
        if is_done {
            return;
        }
    }
}

/// `sweep` is called only if there is anyone to ask.
pub(crate) fn run<'a>(sweep: impl FnOnce() -> Sweep<'a>) {
    if let Some(holders) = holders() {
        let sweep = sweep();
        holders.0.iter().filter_map(Weak::upgrade).for_each(|it| it.write_overdue_begins(&sweep));
    }
}
