//! What WASI has that a browser lacks.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::Instant;

pub const CLOCK_NAME: &str = "WASI's monotonic clock";

unsafe extern "C" {
    safe fn atexit(hook: extern "C" fn()) -> std::ffi::c_int;
}

pub fn now_nanos() -> u64 {
    static ORIGIN: LazyLock<(Instant, u64)> =
        LazyLock::new(|| (Instant::now(), crate::unix_nanos()));
    let (instant, nanos) = *ORIGIN;
    nanos + instant.elapsed().as_nanos() as u64
}

pub fn random() -> u64 {
    RandomState::new().hash_one(0)
}

pub fn thread_name() -> String {
    "main".to_owned()
}

/// Runs `hook` when `main` returns or `exit` is called.
pub fn on_process_exit(hook: extern "C" fn()) {
    atexit(hook);
}
