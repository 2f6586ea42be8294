//! What `solco record` tells the preloaded library, in the environment.

use super::sys::FileStatus;

/// The library's file name.
pub const LIBRARY: &str = "libsolco-timers.so";
/// Holds the numbers below in that order, each followed by a colon, and then the folder.
pub const VARIABLE: &str = "SOLCO_PRELOAD";
/// Is set if the program has an `LD_PRELOAD` of its own, since the library removes exactly two variables.
pub const PADDING_VARIABLE: &str = "SOLCO_PRELOAD_PADDING";

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub period_nanos: u64,
    pub slots: u64,
    /// A process in another one has a pid that means nothing to the collector.
    pub pid_namespace: u64,
    /// The device and the inode of the dynamic loader that the library is known to work with.
    pub loader: [u64; 2],
    /// Where each user's processes have their mailbox.
    pub folder: &'a [u8],
}

pub fn own_pid_namespace() -> Option<u64> {
    Some(FileStatus::of(c"/proc/self/ns/pid")?.inode)
}

impl<'a> Settings<'a> {
    pub fn numbers(&self) -> [u64; 5] {
        [self.period_nanos, self.slots, self.pid_namespace, self.loader[0], self.loader[1]]
    }

    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let mut parts = text.splitn(6, |byte| *byte == b':');
        let mut number = || str::from_utf8(parts.next()?).ok()?.parse().ok();
        let (period_nanos, slots, pid_namespace) = (number()?, number()?, number()?);
        let loader = [number()?, number()?];
        Some(Self { period_nanos, slots, pid_namespace, loader, folder: parts.next()? })
    }
}
