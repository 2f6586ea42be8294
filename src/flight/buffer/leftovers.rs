//! Bounds what earlier runs leave beside a buffer, so that a service that keeps crashing does not fill
//! its disk.
//!
//! A name proves nothing. A file is removed only if it starts as a buffer does, and no process has it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use solco_format::vocabulary::BUFFER_MAGIC;

use super::file::with_suffix;
use crate::os::{self, Descriptor};
use crate::output::file::anchored;

/// The first, which may have caused the others, and the latest two. With the buffer, that makes four.
const MAX_CRASHES: usize = 3;

/// The files that are named after a buffer.
#[derive(Default)]
pub(crate) struct Leftovers {
    /// The numbers of `PATH.crashed-N`, rising.
    crashes: Vec<u64>,
    /// `PATH.new-ID`, of processes that died while they made a buffer, or that are making one now.
    drafts: Vec<PathBuf>,
}

fn crash_path(buffer: &Path, number: u64) -> PathBuf {
    with_suffix(buffer, &format!(".crashed-{number}"))
}

/// The first word of a plain file, or as much of it as there is, unless a process has the file.
fn start_if_unused(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(|found| found.is_file())?;
    let file = Descriptor::open_to_read(path).ok()?;
    if file.is_locked_elsewhere().ok()? { None } else { file.read(8).ok() }
}

impl Leftovers {
    /// A folder that cannot be listed has none.
    pub fn of(buffer: &Path) -> Self {
        let whole = anchored(buffer);
        let own_name = whole.file_name().unwrap_or_default().as_encoded_bytes();
        let names = whole.parent().and_then(|folder| os::names_in(folder).ok());
        let mut found = Self::default();
        for name in names.iter().flatten().map(OsString::as_os_str) {
            let suffix = name.as_encoded_bytes().strip_prefix(own_name);
            let Some(Ok(suffix)) = suffix.map(str::from_utf8) else { continue };
            if let Some(number) = suffix.strip_prefix(".crashed-") {
                let is_as_written = |parsed: &u32| parsed.to_string() == number;
                found.crashes.extend(number.parse().ok().filter(is_as_written).map(u64::from));
            } else if suffix
                .strip_prefix(".new-")
                .is_some_and(|id| u64::from_str_radix(id, 16).is_ok())
            {
                found.drafts.push(with_suffix(buffer, suffix));
            }
        }
        found.crashes.sort_unstable();
        found
    }

    /// Removes dead drafts, and crashes until there is room for `more` of them.
    pub fn make_room(&self, buffer: &Path, more: usize) {
        // A draft has no header at first.
        let is_draft =
            |start: Vec<u8>| start == BUFFER_MAGIC || start.iter().all(|byte| *byte == 0);
        for draft in self.drafts.iter().filter(|it| start_if_unused(it).is_some_and(is_draft)) {
            let _ = os::remove(draft);
        }
        let mut crashes: Vec<_> = self.crashes.iter().map(|it| crash_path(buffer, *it)).collect();
        crashes.retain(|path| start_if_unused(path).is_some_and(|start| start == BUFFER_MAGIC));
        let surplus = (crashes.len() + more).saturating_sub(MAX_CRASHES);
        for path in crashes.iter().skip(1).take(surplus) {
            match os::remove(path) {
                Ok(()) => os::warn(format_args!(
                    "removed {path:?}: only the first crashed buffer and the latest two are kept"
                )),
                Err(cause) => {
                    os::warn(format_args!("cannot remove the old buffer {path:?}: {cause}"))
                }
            }
        }
    }

    /// A free name that sorts after the others.
    pub fn next_crash_path(&self, buffer: &Path) -> PathBuf {
        let first = self.crashes.last().map_or(1, |highest| highest + 1);
        let mut names = (first..).map(|number| crash_path(buffer, number));
        names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default()
    }
}
