//! Saves the trace when a thread panics.

use std::panic::Location;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Control;
use crate::drain::PATIENCE;
use crate::flight::Snapshots;
use crate::os;
use crate::record::writer;

/// How long a panic that may yet be caught waits on a destination that makes no progress.
const PANIC_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct PanicState {
    /// Whether any output needs a flush. A flight recorder has its events even after an abort.
    pub needs_flush: AtomicBool,
    has_heard_of_one: AtomicBool,
    /// Whether a flush for a panic timed out, so that later panics do not wait.
    has_held_one_up: AtomicBool,
}

impl Control {
    pub fn needs_panic_hook(&self) -> bool {
        self.panics.needs_flush.load(Relaxed)
            || self.snapshots().is_some_and(Snapshots::watches_panics)
    }

    /// Saves the trace before the host's hook, which may end the process, and again after it if it
    /// has recorded the panic.
    pub fn on_panic(&self, place: Option<&Location<'_>>, hosts_hook: impl FnOnce()) {
        self.panics.has_heard_of_one.store(true, Relaxed);
        let reason = place.map_or("panic".to_owned(), |place| format!("panic at {place}"));
        let mut snapshot = self.snapshots().and_then(|snapshots| snapshots.panicked(&reason));
        self.flush_for_panic();
        let before = writer::progress();
        hosts_hook();
        if writer::progress() != before {
            self.flush_for_panic();
            if let (Some(snapshots), Some(Ok(first))) = (self.snapshots(), &snapshot) {
                snapshot = Some(snapshots.retake(first, &reason));
            }
        }
        match snapshot {
            Some(Ok(path)) => os::warn(format_args!("wrote the snapshot {path:?}")),
            Some(Err(error)) => os::warn(error),
            None => {}
        }
    }

    /// Any panic may end in an abort, which runs neither destructors nor exit hooks.
    fn flush_for_panic(&self) {
        if !self.panics.needs_flush.load(Relaxed)
            || os::is_own_thread()
            || self.panics.has_held_one_up.load(Relaxed)
        {
            return;
        }
        let patience = if cfg!(panic = "abort") { PATIENCE } else { PANIC_PATIENCE };
        let (flushed, has_stalled) = self.flush_within(patience);
        self.panics.has_held_one_up.fetch_or(has_stalled, Relaxed);
        // Otherwise `finish` may yet report it.
        if cfg!(panic = "abort") {
            flushed.unwrap_or_else(os::warn);
        }
    }

    /// A panic that unwinds through the session shows whether the hook is still being called.
    pub(super) fn make_up_for_missed_panic(&self) {
        if std::thread::panicking()
            && self.snapshots().is_some_and(Snapshots::watches_panics)
            && !self.panics.has_heard_of_one.load(Relaxed)
        {
            self.main.problems.note(
                "solco's panic hook was not called, so the snapshot is from after the unwinding: \
                 a hook that keeps the one before it must call it",
            );
            self.on_panic(None, || ());
        }
    }
}
