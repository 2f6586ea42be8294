//! WebAssembly, in a browser or under WASI. There is one thread, and nothing to map or to listen on.

#[cfg(browser)]
pub mod browser;
pub(crate) mod mapping;
mod no_socket;
#[cfg(browser)]
pub mod viewer;
#[cfg(not(browser))]
mod wasi;

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

#[cfg(browser)]
use browser as host;
pub use host::{CLOCK_NAME, on_process_exit, thread_name};
pub use no_socket::{LocalConnection, LocalListener, listening_processes, place_of_listeners};
#[cfg(not(browser))]
use wasi as host;

pub(crate) use crate::unguarded::{handles, signals};

/// Nanoseconds since 1970, so that a page and its workers agree. They never step back.
#[inline]
pub fn boot_nanos() -> u64 {
    crate::clock::distinct(host::now_nanos())
}

/// Stands in for std's, which panics in a browser.
pub struct Instant(u64);

impl Instant {
    pub fn now() -> Self {
        Self(boot_nanos())
    }

    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(boot_nanos().saturating_sub(self.0))
    }
}

/// The size of the clock's steps, which browsers make large on purpose. `None` if it stands still while code runs.
pub(crate) fn clock_step() -> Option<Duration> {
    const MAX_READS: usize = 2_000_000;
    static STEP: OnceLock<Option<Duration>> = OnceLock::new();
    *STEP.get_or_init(|| {
        let mut reads = std::iter::repeat_with(host::now_nanos).take(MAX_READS);
        let (mut last, mut steps) = (reads.next()?, Vec::new());
        // A pause of the thread makes one look longer.
        while steps.len() < 4
            && let Some(now) = reads.find(|now| *now > last)
        {
            steps.push(now - std::mem::replace(&mut last, now));
        }
        steps.into_iter().min().map(Duration::from_nanos)
    })
}

/// A random number in the range of Linux's pids, so that a page and its workers differ.
pub fn process_id() -> u32 {
    static ID: OnceLock<u32> = OnceLock::new();
    *ID.get_or_init(|| 1 + (host::random() % (1 << 22)) as u32)
}

pub fn thread_id() -> u64 {
    process_id().into()
}

pub fn process_exists(pid: u32) -> bool {
    pid == process_id()
}

pub fn on_fork(_before: extern "C" fn(), _parent: extern "C" fn(), _child: extern "C" fn()) {}

/// The thread ends only with its instance.
pub fn on_thread_exit(_: fn()) -> bool {
    true
}

pub fn trusts_cycle_counter() -> bool {
    false
}

pub fn system_name_of(_: u64) -> Option<String> {
    None
}

pub fn resident_bytes() -> Option<u64> {
    Some(core::arch::wasm32::memory_size::<0>() as u64 * (64 << 10))
}

macro_rules! unknown {
    ($($name:ident: $type:ty),*) => {$(
        pub fn $name() -> Option<$type> {
            None
        }
    )*};
}

unknown!(boot_identity: String, own_system_name: String, process_age: Duration, cpu_time: Duration, thread_cpu_time: Duration);

/// The memory never shrinks.
pub(crate) unsafe fn discard(_: &[AtomicU64]) {}

/// WASI has none.
pub(crate) mod locks {
    use std::fs::File;
    use std::io;

    pub fn try_lock(_: &File, _is_shared: bool) -> io::Result<bool> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn unlock(_: &File) {}

    pub fn is_at(_: &File, _: &std::path::Path) -> io::Result<bool> {
        Ok(true)
    }
}
