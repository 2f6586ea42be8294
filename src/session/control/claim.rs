//! Keeps a process to one session at a time.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::{Error, ErrorKind, os};

/// The pid of the process that has a session, or 0. A forked child finds its parent's there.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// The right to run this process's one session.
pub(in crate::session) struct SessionSlot(());

impl SessionSlot {
    pub fn take() -> Result<Self, Error> {
        if OWNER.swap(os::process_id(), Acquire) == os::process_id() {
            let message = "this process already has a trace session: finish or drop that one first";
            return Err(Error::new(ErrorKind::AlreadyRunning, message));
        }
        Ok(Self(()))
    }
}

impl Drop for SessionSlot {
    fn drop(&mut self) {
        OWNER.store(0, Release);
    }
}
