//! A Unix socket that this process listens on, and its connections.

use std::io::{self, Read};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use super::Descriptor;
use super::seam::{self, Call};

pub fn user_id() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::geteuid() }
}

/// False only if there is certainly no such process.
pub fn process_exists(pid: u32) -> bool {
    let Ok(pid @ 1..) = libc::pid_t::try_from(pid) else { return false };
    // SAFETY: signal 0 is never sent, and the call touches no memory.
    let result = unsafe { libc::kill(pid, 0) };
    result == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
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

pub struct LocalListener(Descriptor);

impl LocalListener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        seam::enter(Call::Open)?;
        let listener = UnixListener::bind(path)?;
        listener.set_nonblocking(true)?;
        Ok(Self(Descriptor::adopt(OwnedFd::from(listener).into())))
    }

    /// False once the host has closed it.
    pub fn is_ours(&self) -> bool {
        self.0.is_ours()
    }

    /// The next client, if one comes within `timeout`. A write to it fails after `patience`.
    pub fn accept(
        &self,
        timeout: Duration,
        patience: Duration,
    ) -> io::Result<Option<LocalConnection>> {
        if !is_ready(&self.0, timeout)? {
            return Ok(None);
        }
        // SAFETY: the descriptor has just been seen to be this listener, and the copy never closes it.
        let listener =
            ManuallyDrop::new(unsafe { UnixListener::from_raw_fd(self.0.file()?.as_raw_fd()) });
        let (stream, _) = listener.accept()?;
        stream.set_nonblocking(false)?;
        stream.set_write_timeout(Some(patience))?;
        let user = peer_user_id(&stream);
        Ok(Some(LocalConnection { socket: Descriptor::adopt(OwnedFd::from(stream).into()), user }))
    }
}

pub struct LocalConnection {
    socket: Descriptor,
    /// The client's user id.
    pub user: Option<u32>,
}

impl LocalConnection {
    /// `None` if nothing comes within `timeout`, and 0 if nothing more will.
    pub fn read(&self, bytes: &mut [u8], timeout: Duration) -> io::Result<Option<usize>> {
        is_ready(&self.socket, timeout)?.then(|| self.socket.file()?.read(bytes)).transpose()
    }

    pub fn write_all(&self, bytes: &[u8]) -> io::Result<()> {
        self.socket.write_all(bytes)
    }

    /// Wakes a thread that is blocked on it, and hangs up even if a forked child holds a copy.
    pub fn shut_down(&self) {
        if let Ok(socket) = self.socket.file() {
            // SAFETY: the call touches no memory.
            unsafe { libc::shutdown(socket.as_raw_fd(), libc::SHUT_RDWR) };
        }
    }
}
