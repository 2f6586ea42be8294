//! A stream socket that can receive file descriptors.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, Shutdown};

use crate::Descriptor;

/// Nothing can wake a receiver once the host has closed the descriptor, so it looks this often.
const CHECK_PERIOD: Duration = Duration::from_secs(1);

#[cfg(not(target_vendor = "apple"))]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(target_vendor = "apple")]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::empty();

/// A connected, blocking Unix or TCP socket.
pub struct Socket(Descriptor);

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

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::fd::{AsRawFd, FromRawFd};
    use std::os::unix::net::UnixStream;

    use crate::*;

    #[test]
    fn a_number_that_has_become_the_hosts_is_left_alone() {
        let (ours, _daemon) = UnixStream::pair().unwrap();
        let socket = Socket::new(ours.into()).unwrap();
        let number = socket.0.file().unwrap().as_raw_fd();
        let (hosts, mut peer) = UnixStream::pair().unwrap();
        std::thread::scope(|threads| {
            let receiver = threads.spawn(|| socket.receive_exact(&mut [0]).unwrap_err());
            // SAFETY: the number is this test's, and `dup2` leaves no moment at which it is free.
            unsafe { libc::dup2(hosts.as_raw_fd(), number) };
            assert!(receiver.join().unwrap().to_string().contains("the program closed"));
        });
        assert!(socket.send_all(b"solco's").is_err());
        socket.shut_down();
        drop((socket, hosts));
        // SAFETY: `dup2` made it, and nothing else owns it.
        unsafe { UnixStream::from_raw_fd(number) }.write_all(b"the host's").unwrap();
        let mut received = String::new();
        peer.read_to_string(&mut received).unwrap();
        assert_eq!(received, "the host's");
    }
}
