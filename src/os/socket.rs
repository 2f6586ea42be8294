//! A stream socket that can receive file descriptors.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::io::retry_on_intr;
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, Shutdown};

#[cfg(not(target_vendor = "apple"))]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(target_vendor = "apple")]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::empty();

/// A connected, blocking Unix or TCP socket. Only threads that block SIGPIPE may send on it.
pub(crate) struct Socket(pub OwnedFd);

impl Socket {
    pub fn send_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[retry_on_intr(|| rustix::io::write(&self.0, bytes))?..];
        }
        Ok(())
    }

    /// Fills `bytes`, and returns the descriptor that came with them, if any.
    pub fn receive_exact(&self, mut bytes: &mut [u8]) -> io::Result<Option<OwnedFd>> {
        let mut descriptor = None;
        while !bytes.is_empty() {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut extras = RecvAncillaryBuffer::new(&mut space);
            let received = retry_on_intr(|| {
                net::recvmsg(&self.0, &mut [IoSliceMut::new(bytes)], &mut extras, CLOSE_ON_EXEC)
            })?;
            for extra in extras.drain() {
                if let RecvAncillaryMessage::ScmRights(descriptors) = extra {
                    descriptor = descriptors.last();
                }
            }
            if received.bytes == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it hung up"));
            }
            bytes = &mut bytes[received.bytes..];
        }
        Ok(descriptor)
    }

    /// Wakes threads that are blocked on it, and hangs up even if a forked child holds a copy.
    pub fn shut_down(&self) {
        let _ = net::shutdown(&self.0, Shutdown::Both);
    }
}
