//! Lets the drain ask for the begins that an API holds back.
//!
//! The `tracing` layer writes a bar only once it knows that it has a future. A future that hangs
//! after its first poll never tells it, and would be missing just when it matters.

use std::collections::HashSet;
use std::sync::Weak;

use super::weak_list::WeakList;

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

pub(crate) static HOLDERS: WeakList<dyn HoldsBackBegins> = WeakList::new();

/// `sweep` is called only if there is anyone to ask.
pub(crate) fn run<'a>(sweep: impl FnOnce() -> Sweep<'a>) {
    if let Some(holders) = HOLDERS.get() {
        let sweep = sweep();
        holders.iter().filter_map(Weak::upgrade).for_each(|it| it.write_overdue_begins(&sweep));
    }
}
