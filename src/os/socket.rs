//! A stream socket that can receive file descriptors.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, Shutdown};

use super::Descriptor;

/// Nothing can wake a receiver once the host has closed the descriptor, so it looks this often.
const CHECK_PERIOD: Duration = Duration::from_secs(1);

#[cfg(not(target_vendor = "apple"))]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(target_vendor = "apple")]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::empty();

/// A connected, blocking Unix or TCP socket.
pub(crate) struct Socket(Descriptor);

impl Socket {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        set_socket_timeout(&socket, Timeout::Recv, Some(CHECK_PERIOD))?;
        Ok(Self(Descriptor::adopt(socket.into())))
    }

    pub fn send_all(&self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    /// Fills `bytes`, and returns the descriptor that came with them, if any.
    pub fn receive_exact(&self, mut bytes: &mut [u8]) -> io::Result<Option<OwnedFd>> {
        let mut descriptor = None;
        while !bytes.is_empty() {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut extras = RecvAncillaryBuffer::new(&mut space);
            let (socket, into) = (self.0.file()?, &mut [IoSliceMut::new(bytes)]);
            let received = match net::recvmsg(socket, into, &mut extras, CLOSE_ON_EXEC) {
                Err(Errno::INTR | Errno::AGAIN) => continue,
                received => received?,
            };
            for extra in extras.drain() {
                if let RecvAncillaryMessage::ScmRights(descriptors) = extra {
                    descriptor = descriptors.last();
                }
            }
            if received.bytes == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it hung up"));
            }
            bytes = bytes.get_mut(received.bytes..).unwrap_or_default();
        }
        Ok(descriptor)
    }

    /// Wakes threads that are blocked on it, and hangs up even if a forked child holds a copy.
    pub fn shut_down(&self) {
        let _ = self.0.file().map(|socket| net::shutdown(socket, Shutdown::Both));
    }
}
