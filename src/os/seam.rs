//! Lets tests make calls to the system fail. Outside tests it compiles to nothing.

use std::io;

/// The calls that can fail for reasons outside solco.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Call {
    Open,
    Inspect,
    Lock,
    Write,
    Truncate,
    Allocate,
    Rename,
    Remove,
    List,
    Map,
    Reserve,
    Spawn,
}

/// Comes before every such call.
#[cfg(not(test))]
#[inline(always)]
pub(super) fn enter(_: Call) -> io::Result<()> {
    Ok(())
}

/// Makes `work` meet the same faults as this thread, on whichever thread it runs.
#[cfg(not(test))]
pub(super) fn inherited<F: FnOnce()>(work: F) -> F {
    work
}

/// Decides the fate of each call.
#[cfg(test)]
pub(crate) type Faults = std::sync::Arc<dyn Fn(Call) -> io::Result<()> + Send + Sync>;

#[cfg(test)]
thread_local! {
    /// For each thread, so that other tests can run meanwhile.
    pub(crate) static FAULTS: std::cell::RefCell<Option<Faults>> = Default::default();
}

#[cfg(test)]
pub(super) fn enter(call: Call) -> io::Result<()> {
    let faults = FAULTS.try_with(|faults| faults.borrow().clone());
    faults.ok().flatten().map_or(Ok(()), |decide| decide(call))
}

#[cfg(test)]
pub(crate) fn inherited(work: impl FnOnce()) -> impl FnOnce() {
    let faults = FAULTS.with_borrow(Clone::clone);
    move || {
        FAULTS.set(faults);
        work();
    }
}
