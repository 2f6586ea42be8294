//! The command's side of the preloaded library: its file, its variables and its mailboxes.

use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use super::own_timers::{check_kernel, mailbox_slots};
use super::timers::executable::{self, Obstacle};
use super::timers::mailbox::Mailbox;
use super::timers::settings::{self, LIBRARY, PADDING_VARIABLE, Settings, VARIABLE};
use crate::{Descriptor, Region};

#[cfg(has_preload)]
const LIBRARY_BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libsolco-timers.so"));
#[cfg(not(has_preload))]
const LIBRARY_BYTES: &[u8] = &[];

fn own_loader() -> io::Result<[u64; 2]> {
    let loader = executable::loader_of(c"/proc/self/exe").filter(|_| !LIBRARY_BYTES.is_empty());
    loader.ok_or_else(|| {
        io::Error::other("timers need a `solco` command that links glibc dynamically")
    })
}

/// Makes `command` load the library, which this writes to `library_folder`. That path must have no colon
/// and no space. An error's text follows "because".
pub fn preload_into(
    command: &mut Command,
    library_folder: &Path,
    mailboxes: &Path,
    period_nanos: u64,
) -> io::Result<()> {
    check_kernel()?;
    let (loader, folders) = (own_loader()?, std::env::var_os("PATH"));
    let program = CString::new(command.get_program().as_bytes()).unwrap_or_default();
    match executable::check_in_path(&program, folders.as_deref().map(OsStr::as_bytes), loader) {
        Ok(()) => {}
        // Starting it will say so.
        Err(Obstacle::Missing) => return Ok(()),
        Err(obstacle) => return Err(io::Error::other(Obstacle::explain(obstacle as u64))),
    }
    let library = library_folder.join(LIBRARY);
    fs::write(&library, LIBRARY_BYTES)?;
    fs::set_permissions(&library, Permissions::from_mode(0o755))?;

    let settings = Settings {
        period_nanos,
        slots: mailbox_slots() as u64,
        pid_namespace: settings::own_pid_namespace().unwrap_or(0),
        loader,
        folder: &[],
    };
    let mut text = OsString::from(settings.numbers().map(|it| format!("{it}:")).concat());
    text.push(mailboxes);
    command.env(VARIABLE, text);
    let mut preloads = OsString::new();
    if let Some(own) = std::env::var_os("LD_PRELOAD") {
        preloads.extend([own, ":".into()]);
        command.env(PADDING_VARIABLE, "");
    }
    preloads.push(library);
    command.env("LD_PRELOAD", preloads);
    Ok(())
}

/// The mailbox at `path`, once its maker has given it its size.
pub fn open_mailbox(path: &Path) -> Option<Region> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file =
        Descriptor::open(path, File::options().read(true).write(true).custom_flags(flags)).ok()?;
    let region = Region::of_file(&file, true).ok()?;
    (region.len() == Mailbox::words(mailbox_slots())).then_some(region)
}
