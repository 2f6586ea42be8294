//! Every call into the platform.
#![allow(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

mod cancellation;
mod descriptor;
mod files;
#[cfg(any(feature = "locks", feature = "tracing"))]
pub(crate) mod fork_safe;
#[cfg(all(any(target_os = "linux", target_os = "android"), not(miri)))]
mod last_thread;
#[cfg(unix)]
mod local_socket;
mod memory;
#[cfg_attr(
    all(
        any(target_os = "linux", target_os = "android"),
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(target_feature = "crt-static"),
        not(miri)
    ),
    path = "modules/elf.rs"
)]
#[cfg_attr(
    not(all(
        any(target_os = "linux", target_os = "android"),
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(target_feature = "crt-static"),
        not(miri)
    )),
    path = "modules/unavailable.rs"
)]
pub(crate) mod modules;
mod region;
#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
pub(crate) mod sampling;
pub(crate) mod seam;
mod signals;
#[cfg(all(feature = "system", unix))]
mod socket;
mod threads;
#[cfg(unix)]
mod unix;
mod usage;
#[cfg(windows)]
mod windows;

pub(crate) use cancellation::{Uncancellable, sleep};
pub(crate) use descriptor::{Descriptor, FileId};
pub(crate) use files::{allocate, lengthen, names_in, private_file, remove, rename, warn};
#[cfg(unix)]
pub(crate) use local_socket::{LocalConnection, LocalListener, process_exists, user_id};
pub(crate) use memory::{MappedBytes, expect_to_allocate, mapped_bytes, reserved};
pub(crate) use region::{Lease, Region};
#[cfg(all(feature = "system", unix))]
pub(crate) use socket::Socket;
pub(crate) use threads::{is_own_thread, spawn};
#[cfg(unix)]
pub(crate) use unix::*;
pub(crate) use usage::{cpu_time, resident_bytes, thread_cpu_time};
#[cfg(windows)]
pub(crate) use windows::*;

/// The program's file name, for the process's track.
pub(crate) fn process_name() -> String {
    let program = std::env::args_os().next().unwrap_or_default();
    let name = std::path::Path::new(&program).file_name();
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// A path from C or from another copy of solco. On Windows it is UTF-8.
pub(crate) fn path_from_bytes(bytes: &[u8]) -> std::path::PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).into_owned().into()
}
