//! Every call into the platform.
#![allow(unsafe_code)]

mod files;
mod region;
#[cfg(all(feature = "system", unix))]
mod socket;
#[cfg(unix)]
mod unix;
mod usage;
#[cfg(windows)]
mod windows;

pub(crate) use files::{allocate, create_private};
pub(crate) use region::Region;
#[cfg(all(feature = "system", unix))]
pub(crate) use socket::Socket;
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
