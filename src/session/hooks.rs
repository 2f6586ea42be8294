//! Tells the running session when the process exits or a thread panics.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use super::control::Control;
use crate::os;

/// Keeps the session within reach of the hooks, even if it was forgotten.
static CURRENT: Mutex<Option<Arc<Control>>> = Mutex::new(None);
static HAS_PANIC_HOOK: AtomicBool = AtomicBool::new(false);

/// Gives up on a lock that stays held, as it does in a child that was forked at a bad moment.
fn with_current<R>(work: impl FnOnce(&mut Option<Arc<Control>>) -> R) -> Option<R> {
    let retry = |_| CURRENT.try_lock().inspect_err(|_| os::sleep(Duration::from_millis(1))).ok();
    (0..100).find_map(retry).map(|mut current| work(&mut current))
}

fn set_current(control: Option<Arc<Control>>) {
    // Only a forked child finds another session here, and must not run its destructors.
    let before = with_current(|current| std::mem::replace(current, control)).flatten();
    std::mem::forget(before.filter(|before| !before.is_ours()));
}

pub(super) fn current() -> Option<Arc<Control>> {
    with_current(|current| current.clone()).flatten().filter(|control| control.is_ours())
}

pub(super) fn watch(control: Arc<Control>) {
    extern "C" fn finish_at_exit() {
        let _uncancellable = os::Uncancellable::begin();
        if let Some(control) = current() {
            control.is_exiting.store(true, Relaxed);
            control.finish_aloud();
        }
    }
    static AT_EXIT: Once = Once::new();
    set_current(Some(control));
    AT_EXIT.call_once(|| os::on_process_exit(finish_at_exit));
    install_panic_hook();
}

pub(super) fn stop_watching() {
    set_current(None);
}

/// Lives in solco's panic hook. When the host sets a hook in its place, std drops the old one,
/// after releasing its lock, and this puts solco's back on top of the host's.
struct PanicHookGuard;

impl Drop for PanicHookGuard {
    fn drop(&mut self) {
        HAS_PANIC_HOOK.store(false, Relaxed);
        install_panic_hook();
    }
}

pub(super) fn install_panic_hook() {
    // std panics if a thread changes the hook while it is panicking.
    if std::thread::panicking()
        || !current().is_some_and(|control| control.needs_panic_hook())
        || HAS_PANIC_HOOK.swap(true, Relaxed)
    {
        return;
    }
    let (earlier, guard) = (std::panic::take_hook(), PanicHookGuard);
    std::panic::set_hook(Box::new(move |panic| {
        let _ = &guard;
        let _uncancellable = os::Uncancellable::begin();
        match current() {
            Some(control) => control.on_panic(panic.location(), || earlier(panic)),
            None => earlier(panic),
        }
    }));
}
