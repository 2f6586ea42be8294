//! Lets tests make calls to the system fail. Without the `faults` feature it compiles to nothing.

/// The calls that can fail for reasons outside solco.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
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
#[cfg(not(feature = "faults"))]
#[inline(always)]
pub(crate) fn enter(_: Call) -> std::io::Result<()> {
    Ok(())
}

/// Makes `work` meet the same faults as this thread, on whichever thread it runs.
#[cfg(not(feature = "faults"))]
pub(crate) fn inherited<F: FnOnce()>(work: F) -> F {
    work
}

#[cfg(feature = "faults")]
pub use faults::*;

#[cfg(feature = "faults")]
mod faults {
    use std::cell::RefCell;
    use std::io;
    use std::sync::Arc;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    use super::Call;

    /// Decides the fate of each call.
    pub type Faults = Arc<dyn Fn(Call) -> io::Result<()> + Send + Sync>;

    /// Until it is set, no thread touches `FAULTS`, whose destructor would keep a plugin loaded.
    static IS_IN_USE: AtomicBool = AtomicBool::new(false);

    thread_local! {
        /// For each thread, so that other tests can run meanwhile.
        static FAULTS: RefCell<Option<Faults>> = const { RefCell::new(None) };
    }

    pub fn set_faults(faults: Option<Faults>) {
        IS_IN_USE.store(true, Relaxed);
        FAULTS.set(faults);
    }

    fn faults() -> Option<Faults> {
        IS_IN_USE.load(Relaxed).then(|| FAULTS.try_with(|it| it.borrow().clone()).ok())??
    }

    pub(crate) fn enter(call: Call) -> io::Result<()> {
        faults().map_or(Ok(()), |decide| decide(call))
    }

    pub fn inherited(work: impl FnOnce()) -> impl FnOnce() {
        let faults = faults();
        move || {
            if faults.is_some() {
                set_faults(faults);
            }
            work();
        }
    }
}
