//! Files by their names, and the room that they take.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use super::seam::{self, Call};
use crate::Descriptor;
use crate::platform::signals;

/// Options for a file that only its owner may read. On Windows it has its folder's access rules.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true);
    options
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    seam::enter(Call::Rename).and_then(|()| fs::rename(from, to))
}

pub fn remove(path: &Path) -> io::Result<()> {
    seam::enter(Call::Remove).and_then(|()| fs::remove_file(path))
}

pub fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    seam::enter(Call::List)?;
    folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect()
}

/// Writes to stderr or the browser's console, with solco's name on each line. `eprintln!` would panic if that failed.
pub fn warn(message: impl std::fmt::Display) {
    let lines: String =
        message.to_string().lines().map(|line| format!("solco: {line}\n")).collect();
    #[cfg(browser)]
    crate::browser::warn(lines.trim_end());
    let _ = signals::without_signal(|| io::stderr().write_all(lines.as_bytes()));
}

/// Gives an empty file `bytes` zeros that take no room until they are written.
pub fn lengthen(file: &Descriptor, bytes: u64) -> io::Result<()> {
    seam::enter(Call::Truncate)?;
    file.check_size_limit(bytes)?;
    signals::without_signal(|| file.file()?.set_len(bytes))
}

/// Gives an empty file `bytes` zeros that really have room on their disk.
pub fn allocate(file: &Descriptor, bytes: u64) -> io::Result<()> {
    seam::enter(Call::Allocate)?;
    file.check_size_limit(bytes)?;
    signals::without_signal(|| fill(file.file()?, bytes))
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn fill(file: &fs::File, bytes: u64) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    let bytes = bytes.try_into().map_err(|_| io::ErrorKind::FileTooLarge)?;
    loop {
        // SAFETY: the call touches no memory.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, bytes) } {
            0 => return Ok(()),
            libc::EINTR => {}
            error => return Err(io::Error::from_raw_os_error(error)),
        }
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn fill(mut file: &fs::File, bytes: u64) -> io::Result<()> {
    io::copy(&mut io::Read::take(io::repeat(0), bytes), &mut file).map(drop)
}
