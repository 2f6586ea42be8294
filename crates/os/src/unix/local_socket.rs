//! The Unix socket through which the command reaches a process. `windows/pipe.rs` has the same items.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use super::socket_folder::{Folder, connect};
use crate::seam::{self, Call};
use crate::{Descriptor, FileId, process_exists, user_id};

/// Where this user's processes listen, for a message.
pub fn place_of_listeners() -> String {
    format!("in {:?}", Folder::from_env().path)
}

/// The processes of this user that may be listening, or those of all users for root.
pub fn listening_processes() -> io::Result<BTreeSet<u32>> {
    let folder = Folder::from_env();
    folder.check()?;
    Ok(folder
        .of_other_users()
        .into_iter()
        .chain([folder])
        .flat_map(|folder| folder.pids())
        .collect())
}

/// Whether there is something to read or accept within `timeout`, or the peer has gone.
fn is_ready(socket: &Descriptor, timeout: Duration) -> io::Result<bool> {
    let mut wanted =
        libc::pollfd { fd: socket.file()?.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: `wanted` is one entry, and is valid for the write.
    Ok(unsafe { libc::poll(&mut wanted, 1, timeout.as_millis() as libc::c_int) } > 0)
}

#[cfg(not(target_vendor = "apple"))]
fn peer_user_id(stream: &UnixStream) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (into, mut size) = ((&raw mut peer).cast(), size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: `peer` is valid for a write of `size` bytes.
    let result = unsafe {
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut size)
    };
    (result == 0).then_some(peer.uid)
}

#[cfg(target_vendor = "apple")]
fn peer_user_id(stream: &UnixStream) -> Option<u32> {
    let (mut user, mut group) = (0, 0);
    // SAFETY: both are valid for the write.
    (unsafe { libc::getpeereid(stream.as_raw_fd(), &mut user, &mut group) } == 0).then_some(user)
}

struct Socket {
    listener: Descriptor,
    folder: Folder,
    path: PathBuf,
    file: Option<FileId>,
    /// The user that the process was when it made this.
    user: u32,
}

impl Socket {
    fn bind(folder: &Folder) -> io::Result<Self> {
        folder.create()?;
        let path = folder.socket_of(std::process::id());
        if connect(&path).is_ok() {
            return Err(io::Error::other(format!(
                "another process with this id listens on {path:?}, as in another container: name \
                 another folder in SOLCO_SOCKET_DIR"
            )));
        }
        let listener = seam::enter(Call::Open)
            .and_then(|()| UnixListener::bind(&path))
            .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
            .map_err(|cause| {
                io::Error::new(cause.kind(), format!("cannot listen on {path:?}: {cause}"))
            })?;
        let _ = std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600));
        let listener = Descriptor::adopt(OwnedFd::from(listener).into());
        let mut socket =
            Self { listener, folder: folder.clone(), path, file: None, user: user_id() };
        socket.file = socket.file_at_path();
        Ok(socket)
    }

    /// For a process that may have become another user since `folder` was chosen.
    fn bind_as_new_user(folder: &Folder) -> io::Result<Self> {
        Self::bind(&folder.for_this_user()).or_else(|error| {
            let is_own = folder.path.metadata().is_ok_and(|it| it.uid() == user_id());
            if is_own { Err(error) } else { Self::bind(&Folder::usual()) }
        })
    }

    fn file_at_path(&self) -> Option<FileId> {
        self.path.symlink_metadata().ok().map(|found| FileId::of(&found))
    }

    /// The host may have closed it, and whatever cleans `/tmp` may have removed it.
    fn is_reachable(&self) -> bool {
        self.listener.is_ours() && self.file_at_path() == self.file
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.file_at_path() == self.file {
            let _ = crate::remove(&self.path);
        }
    }
}

/// Dropping it removes the socket.
pub struct LocalListener {
    /// `None` while no new one can be made.
    socket: Option<Socket>,
    first_folder: Folder,
    first_user: u32,
}

impl LocalListener {
    pub fn open(is_fork: bool) -> io::Result<Self> {
        let folder = Folder::from_env();
        let socket =
            if is_fork { Socket::bind_as_new_user(&folder) } else { Socket::bind(&folder) }?;
        // Now, since the program may go on to close the descriptors that this opens.
        let dead = socket.folder.pids().into_iter().filter(|pid| !process_exists(*pid));
        dead.for_each(|pid| drop(connect(&socket.folder.socket_of(pid))));
        Ok(Self {
            first_folder: socket.folder.clone(),
            first_user: socket.user,
            socket: Some(socket),
        })
    }

    /// A function that makes `accept` return early, unless the socket has moved.
    pub fn waker(&self) -> impl Fn() + Send + use<> {
        let path = self.first_folder.socket_of(std::process::id());
        move || drop(connect(&path))
    }

    /// Makes a new socket if the old one is gone.
    pub fn stay_reachable(&mut self) -> io::Result<()> {
        if self.socket.as_ref().is_some_and(Socket::is_reachable) {
            return Ok(());
        }
        // A process that has given up its privileges may have no other place. Root still gets in.
        self.socket =
            self.socket.take().filter(|old| old.listener.is_ours() && old.user != user_id());
        let new = match user_id() == self.first_user {
            true => Socket::bind(&self.first_folder),
            false => Socket::bind_as_new_user(&self.first_folder),
        };
        match new {
            Ok(new) => self.socket = Some(new),
            Err(error) if self.socket.is_none() => return Err(error),
            Err(_) => {}
        }
        Ok(())
    }

    /// The next client, if one comes within `timeout`. A write to it fails after `patience`.
    pub fn accept(
        &mut self,
        timeout: Duration,
        patience: Duration,
    ) -> io::Result<Option<LocalConnection>> {
        let Socket { listener, .. } = self.socket.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        if !is_ready(listener, timeout)? {
            return Ok(None);
        }
        // SAFETY: the descriptor has just been seen to be this listener, and the copy never closes it.
        let listener =
            ManuallyDrop::new(unsafe { UnixListener::from_raw_fd(listener.file()?.as_raw_fd()) });
        let (stream, _) = listener.accept()?;
        stream.set_nonblocking(false)?;
        stream.set_write_timeout(Some(patience))?;
        Ok(Some(LocalConnection::over(stream)))
    }
}

pub struct LocalConnection {
    socket: Descriptor,
    /// The user at the other end.
    user: Option<u32>,
}

fn may_attach(user: Option<u32>) -> bool {
    user == Some(user_id()) || user == Some(0)
}

impl LocalConnection {
    fn over(stream: UnixStream) -> Self {
        Self {
            user: peer_user_id(&stream),
            socket: Descriptor::adopt(OwnedFd::from(stream).into()),
        }
    }

    /// Connects to process `pid`. The error is `NotFound` if that does not listen.
    pub fn to_process(pid: u32) -> io::Result<Self> {
        let folder = Folder::from_env();
        folder.check()?;
        let elsewhere = |cause| connect(&Folder::of_process(pid).ok_or(cause)?.socket_of(pid));
        match connect(&folder.socket_of(pid)).or_else(elsewhere) {
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionRefused => {
                Err(io::ErrorKind::NotFound.into())
            }
            connected => connected.map(Self::over),
        }
    }

    /// Whether the client is this user, or root.
    pub fn is_permitted(&self) -> bool {
        may_attach(self.user)
    }

    /// `None` if nothing comes within `timeout`, and 0 if nothing more will.
    pub fn read(&self, bytes: &mut [u8], timeout: Duration) -> io::Result<Option<usize>> {
        is_ready(&self.socket, timeout)?.then(|| self.socket.file()?.read(bytes)).transpose()
    }

    pub fn write_all(&self, bytes: &[u8]) -> io::Result<()> {
        self.socket.write_all(bytes)
    }

    /// Ends the other side's `read`. What that side writes still arrives.
    pub fn say_done(&self) {
        self.shut(libc::SHUT_WR);
    }

    /// Wakes a thread that is blocked on it, and hangs up even if a forked child holds a copy.
    pub fn shut_down(&self) {
        self.shut(libc::SHUT_RDWR);
    }

    fn shut(&self, directions: libc::c_int) {
        if let Ok(socket) = self.socket.file() {
            // SAFETY: the call touches no memory.
            unsafe { libc::shutdown(socket.as_raw_fd(), directions) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_user_and_root_are_served() {
        assert!(may_attach(Some(user_id())) && may_attach(Some(0)));
        assert!(!may_attach(None) && !may_attach(Some(user_id() + 1)));
    }
}
