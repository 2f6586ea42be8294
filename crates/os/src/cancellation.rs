//! Keeps `pthread_cancel` from taking effect inside solco.
//!
//! A cancelled thread unwinds from its next *cancellation point*, such as a sleep, a read, a write, a
//! `close` or `getrandom`. Rust cannot be unwound in that way, so the process would abort.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::time::Duration;

/// While it lives, a request to cancel this thread stays pending.
#[must_use]
pub struct Uncancellable {
    state_before: c_int,
    thread_bound: PhantomData<*const ()>,
}

impl Uncancellable {
    pub fn begin() -> Self {
        const DISABLED: c_int = if cfg!(target_vendor = "apple") { 0 } else { 1 };
        Self { state_before: swap_state(DISABLED), thread_bound: PhantomData }
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        swap_state(self.state_before);
    }
}

#[cfg(all(unix, not(target_os = "android"), not(miri)))]
fn swap_state(state: c_int) -> c_int {
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
    }
    let mut before = state;
    // SAFETY: `before` is valid for the write. The call is no cancellation point itself.
    unsafe { pthread_setcancelstate(state, &mut before) };
    before
}

/// No thread can be cancelled here.
#[cfg(not(all(unix, not(target_os = "android"), not(miri))))]
fn swap_state(state: c_int) -> c_int {
    state
}

/// A sleep for code that runs on the host's threads.
pub fn sleep(duration: Duration) {
    let _uncancellable = Uncancellable::begin();
    std::thread::sleep(duration);
}
