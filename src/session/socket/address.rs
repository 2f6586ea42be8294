//! Where the sockets are: one for each process, in a folder that only its user can enter.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use crate::output::file::anchored;
use crate::{Error, ErrorKind, os};

/// With whether the environment has named it.
pub(super) struct Folder(pub PathBuf, bool);

impl Folder {
    /// Not under `TMPDIR`, which a service and a shell rarely agree on.
    pub fn from_env() -> Self {
        let chosen = std::env::var_os("SOLCO_SOCKET_DIR").filter(|path| !path.is_empty());
        Self(
            chosen.as_ref().map(|path| anchored(path.as_ref())).unwrap_or_default(),
            chosen.is_some(),
        )
        .for_this_user()
    }

    pub fn for_this_user(&self) -> Self {
        let Self(named, is_named) = self;
        Self(
            if *is_named { named.clone() } else { format!("/tmp/solco-{}", os::user_id()).into() },
            *is_named,
        )
    }

    pub fn socket_of(&self, pid: u32) -> PathBuf {
        self.0.join(format!("{pid}.sock"))
    }

    pub fn create(&self) -> Result<(), Error> {
        match DirBuilder::new().mode(0o700).create(&self.0) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(Error::io(
                format_args!("cannot create the socket's folder {:?}", self.0),
                &cause,
            )),
            _ => self.check(),
        }
    }

    /// Refuses a folder in which another user could put a socket. One that does not exist has none.
    pub fn check(&self) -> Result<(), Error> {
        let Ok(found) = self.0.symlink_metadata() else { return Ok(()) };
        if found.is_dir() && found.uid() == os::user_id() && found.mode() & 0o022 == 0 {
            return Ok(());
        }
        let message = format!(
            "{:?} is not a folder of this user's that no other can write to, so it cannot hold \
             solco's sockets: remove it, or name another in SOLCO_SOCKET_DIR",
            self.0
        );
        Err(Error::new(ErrorKind::Io, message))
    }

    /// The processes that have a socket here, or had one when they died.
    pub fn pids(&self) -> Vec<u32> {
        let names = os::names_in(&self.0).unwrap_or_default();
        let pid = |name: &std::ffi::OsString| name.to_str()?.strip_suffix(".sock")?.parse().ok();
        let mut pids: Vec<_> = names.iter().filter_map(pid).collect();
        pids.sort_unstable();
        pids
    }
}

/// Connects to the socket at `path`, or removes it if its process has died.
pub(super) fn connect(path: &Path) -> io::Result<UnixStream> {
    UnixStream::connect(path).inspect_err(|cause| {
        let is_socket = || path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
        if cause.kind() == io::ErrorKind::ConnectionRefused && is_socket() {
            let _ = os::remove(path);
        }
    })
}
