//! Where the sockets are: one for each process, in a folder that only its user can enter.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use crate::{names_in, procfs, remove, user_id};

#[derive(Clone)]
pub(super) struct Folder {
    pub path: PathBuf,
    /// Who must own it.
    user: u32,
    /// Whether `SOLCO_SOCKET_DIR` has chosen it.
    is_named: bool,
}

impl Folder {
    /// Not under `TMPDIR`, which a service and a shell rarely agree on.
    pub fn from_env() -> Self {
        let chosen = std::env::var_os("SOLCO_SOCKET_DIR").filter(|path| !path.is_empty());
        chosen.map_or_else(Self::usual, |path| Self {
            path: std::path::absolute(&path).unwrap_or_else(|_| path.into()),
            user: user_id(),
            is_named: true,
        })
    }

    pub fn for_this_user(&self) -> Self {
        if self.is_named { Self { user: user_id(), ..self.clone() } } else { Self::usual() }
    }

    /// Where a process listens that has become a user who may not use the named folder.
    pub fn usual() -> Self {
        Self::of_user(user_id(), "")
    }

    fn of_user(user: u32, root: &str) -> Self {
        Self { path: format!("{root}/tmp/solco-{user}").into(), user, is_named: false }
    }

    /// Where root finds the socket of a process that runs as another user, or has a `/tmp` of its own.
    pub fn of_process(pid: u32) -> Option<Self> {
        let user = procfs::effective_user_of(pid).filter(|_| user_id() == 0)?;
        // In a container, root may lack the right to follow that link.
        let folders = [&format!("/proc/{pid}/root"), ""].map(|root| Self::of_user(user, root));
        // That user must not be able to lead root to some other socket.
        let is_socket =
            |path: PathBuf| path.symlink_metadata().is_ok_and(|it| it.file_type().is_socket());
        folders
            .into_iter()
            .find(|folder| folder.check().is_ok() && is_socket(folder.socket_of(pid)))
    }

    /// The usual folders of the other users, if this one is root.
    pub fn of_other_users(&self) -> Vec<Self> {
        let is_wanted = !self.is_named && user_id() == 0;
        let names = is_wanted.then(|| names_in("/tmp".as_ref()).ok()).flatten();
        let user = |name: OsString| name.to_str()?.strip_prefix("solco-")?.parse().ok();
        let users = names.into_iter().flatten().filter_map(user).filter(|user| *user != 0);
        users.map(|user| Self::of_user(user, "")).collect()
    }

    pub fn socket_of(&self, pid: u32) -> PathBuf {
        self.path.join(format!("{pid}.sock"))
    }

    pub fn create(&self) -> io::Result<()> {
        match DirBuilder::new().mode(0o700).create(&self.path) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(io::Error::new(
                cause.kind(),
                format!("cannot create the socket's folder {:?}: {cause}", self.path),
            )),
            _ => self.check(),
        }
    }

    /// Refuses a folder in which another user could put a socket. One that does not exist has none.
    pub fn check(&self) -> io::Result<()> {
        let Ok(found) = self.path.symlink_metadata() else { return Ok(()) };
        if found.is_dir() && found.uid() == self.user && found.mode() & 0o022 == 0 {
            return Ok(());
        }
        let message = format!(
            "{:?} is not a folder of this user's that no other can write to, so it cannot hold \
             solco's sockets: remove it, or name another in SOLCO_SOCKET_DIR",
            self.path
        );
        Err(io::Error::other(message))
    }

    /// The processes that have a socket here, or had one when they died.
    pub fn pids(&self) -> Vec<u32> {
        let names = names_in(&self.path).unwrap_or_default();
        let pid = |name: &OsString| name.to_str()?.strip_suffix(".sock")?.parse().ok();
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
            let _ = remove(path);
        }
    })
}
