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
pub mod modules;
mod no_forks;
#[cfg(unix)]
pub mod procfs;
mod readers;
mod region;
#[cfg(has_sampling)]
pub mod sampling;
pub mod seam;
mod signals;
#[cfg(all(feature = "system", unix))]
mod socket;
mod threads;
#[cfg(unix)]
mod unix;
mod usage;
#[cfg(windows)]
mod windows;

pub use cancellation::{Uncancellable, sleep};
pub use descriptor::{Descriptor, FileId};
pub use files::{allocate, lengthen, names_in, private_file, remove, rename, warn};
#[cfg(unix)]
pub use local_socket::{LocalConnection, LocalListener, process_exists, user_id};
pub use memory::{MappedBytes, address_space_limit, expect_to_allocate, mapped_bytes, reserved};
pub use no_forks::{Forking, NoForks};
pub use readers::Readers;
pub use region::{Region, RegionLease};
#[cfg(all(feature = "system", unix))]
pub use socket::Socket;
pub use threads::{is_own_thread, spawn};
#[cfg(unix)]
pub use unix::*;
pub use usage::{cpu_time, resident_bytes, thread_cpu_time};
#[cfg(windows)]
pub use windows::*;

/// The program's file name, for the process's track.
pub fn process_name() -> String {
    let program = std::env::args_os().next().unwrap_or_default();
    let name = std::path::Path::new(&program).file_name();
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// A path from C or from another copy of solco. On Windows it is UTF-8.
pub fn path_from_bytes(bytes: &[u8]) -> std::path::PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// A text that is the same for all processes with the same boot clock, if the system has one.
pub fn boot_identity() -> Option<String> {
    let read = |path: &str| {
        String::from_utf8(Descriptor::open_to_read(path.as_ref()).ok()?.read(4096).ok()?).ok()
    };
    let boot = read("/proc/sys/kernel/random/boot_id")?;
    // A time namespace has a boot clock of its own.
    let offsets = read("/proc/self/timens_offsets").unwrap_or_default();
    let offset = offsets.lines().find(|it| it.starts_with("boottime")).unwrap_or("boottime 0 0");
    Some(boot + &offset.split_whitespace().collect::<Vec<_>>().join(" "))
}
