//! Every call that solco makes into the platform, and its clock. It is not part of solco's API.
#![allow(missing_docs, unsafe_code, clippy::new_without_default)]
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

mod cancellation;
pub mod clock;
mod descriptor;
mod files;
pub mod fork_safe;
#[cfg(all(any(target_os = "linux", target_os = "android"), not(miri)))]
mod last_thread;
mod memory;
#[cfg_attr(lists_modules, path = "modules/elf.rs")]
#[cfg_attr(not(lists_modules), path = "modules/unavailable.rs")]
pub mod modules;
mod no_forks;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
#[cfg_attr(not(any(unix, windows)), path = "wasm/mod.rs")]
mod platform;
#[cfg(unix)]
pub mod procfs;
mod readers;
mod region;
#[cfg(has_sampling)]
pub mod sampling;
pub mod seam;
mod threads;
#[cfg(not(unix))]
mod unguarded;

pub use cancellation::{Uncancellable, sleep};
pub use descriptor::{Descriptor, FileId};
pub use files::{allocate, lengthen, names_in, private_file, remove, rename, warn};
pub use memory::{MappedBytes, address_space_limit, expect_to_allocate, mapped_bytes, reserved};
pub use no_forks::{Forking, NoForks};
pub use platform::*;
pub use readers::Readers;
pub use region::{Region, RegionLease};
pub use threads::{HAS_THREADS, as_own_thread, is_own_thread, spawn};

/// Whether this is WebAssembly under JavaScript, which has neither files nor an environment.
pub const IS_BROWSER: bool = cfg!(browser);

/// The wall clock.
pub fn unix_nanos() -> u64 {
    if cfg!(browser) {
        return boot_nanos();
    }
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

/// A number that no other process is likely to draw.
pub fn random() -> u64 {
    use std::hash::{BuildHasher, RandomState};

    let _uncancellable = Uncancellable::begin();
    let hasher = RandomState::new();
    // There std has the same keys in each run.
    #[cfg(browser)]
    return hasher.hash_one([browser::random(), browser::random()]);
    // A forked child has its parent's keys.
    #[cfg(not(browser))]
    hasher.hash_one((process_id(), boot_nanos()))
}

/// The program's file name, for the process's track.
pub fn process_name() -> String {
    #[cfg(browser)]
    let program = browser::page_name();
    #[cfg(not(browser))]
    let program = std::env::args_os().next().unwrap_or_default();
    let path = std::path::Path::new(&program);
    // Whether that is there depends on how the program was started.
    let has_suffix =
        cfg!(windows) && path.extension().is_some_and(|it| it.eq_ignore_ascii_case("exe"));
    let name = if has_suffix { path.file_stem() } else { path.file_name() };
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// A path from C or from another copy of solco. On Windows it is UTF-8.
pub fn path_from_bytes(bytes: &[u8]) -> std::path::PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).into_owned().into()
}
