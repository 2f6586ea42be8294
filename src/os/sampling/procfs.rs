//! What `/proc` says about processes and threads.

use std::ops::Range;

use crate::os::{self, Descriptor};

pub(super) fn text(path: String) -> Option<String> {
    let bytes = Descriptor::open_to_read(path.as_ref()).ok()?.read(u64::MAX).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn numbers_in(folder: String) -> Vec<u32> {
    let names = os::names_in(folder.as_ref()).unwrap_or_default();
    names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect()
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}

pub(crate) fn processes() -> Vec<u32> {
    numbers_in("/proc".to_owned())
}

pub(crate) fn threads_of(pid: u32) -> Vec<u32> {
    numbers_in(format!("/proc/{pid}/task"))
}

/// A thread, and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ThreadId {
    pub pid: u32,
    pub tid: u32,
}

/// Where a thread that is not running entered the kernel.
#[derive(PartialEq)]
pub(crate) struct Blocked {
    pub stack_pointer: u64,
    pub program_counter: u64,
}

impl ThreadId {
    fn file(self, name: &str) -> Option<String> {
        text(format!("/proc/{}/task/{}/{name}", self.pid, self.tid))
    }

    pub fn name(self) -> Option<String> {
        Some(self.file("comm")?.trim_end_matches('\n').to_owned())
    }

    /// The field of `stat` that is `index` places after the name.
    fn statistic(self, index: usize) -> Option<String> {
        Some(self.file("stat")?.rsplit_once(')')?.1.split_whitespace().nth(index)?.to_owned())
    }

    /// Whether it is on a CPU, or waits for one.
    pub fn is_runnable(self) -> bool {
        self.statistic(0).is_some_and(|state| state == "R")
    }

    pub fn parent_process(self) -> Option<u32> {
        self.statistic(1)?.parse().ok()
    }

    /// Whether it blocks `signal`, or may do so outside the call that it is in. A call such as `sigwait`
    /// or `ppoll` unblocks signals only while it waits.
    pub fn blocks_signal(self, signal: i32) -> Option<bool> {
        let is_in_mask = || {
            let status = self.file("status")?;
            let mask = hex(status.lines().find_map(|line| line.strip_prefix("SigBlk:"))?)?;
            Some(mask >> (signal - 1) & 1 != 0)
        };
        Some(is_in_mask()? || self.waits_with_mask() || is_in_mask()?)
    }

    fn waits_with_mask(self) -> bool {
        let line = self.file("syscall").unwrap_or_default();
        let mut words = line.split_whitespace();
        let argument = match words.next().and_then(|number| number.parse().ok()) {
            Some(libc::SYS_rt_sigtimedwait | libc::SYS_rt_sigsuspend) => 0,
            Some(libc::SYS_ppoll) => 3,
            Some(libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2) => 4,
            Some(libc::SYS_pselect6) => 5,
            _ => return false,
        };
        words.nth(argument).and_then(hex) != Some(0)
    }

    /// How many nanoseconds it has run.
    pub fn cpu_nanos(self) -> Option<u64> {
        if self.pid == std::process::id() {
            return super::timer::cpu_nanos_of(self.tid);
        }
        self.file("schedstat")?.split_whitespace().next()?.parse().ok()
    }

    /// `None` if this process may not ask, and `Some(None)` if the thread is running.
    pub fn blocked(self) -> Option<Option<Blocked>> {
        let line = self.file("syscall")?;
        let mut numbers = line.split_whitespace().rev().map(hex);
        let (program_counter, stack_pointer) = (numbers.next().flatten(), numbers.next().flatten());
        let both = stack_pointer.zip(program_counter).filter(|(pointer, _)| *pointer != 0);
        Some(
            both.map(|(stack_pointer, program_counter)| Blocked { stack_pointer, program_counter }),
        )
    }
}

/// Executable memory.
#[derive(Clone, PartialEq)]
pub(crate) struct Mapping {
    pub addresses: Range<u64>,
    /// Where its start lies in its file.
    pub offset: u64,
    pub inode: u64,
    /// Not a path if it has no file.
    pub name: String,
}

impl Mapping {
    /// False if another file may have taken its place. It is much quicker than reading all mappings.
    pub fn is_still_in(&self, pid: u32) -> bool {
        let Range { start, end } = self.addresses;
        let now = || std::fs::read_link(format!("/proc/{pid}/map_files/{start:x}-{end:x}"));
        self.inode == 0 || now().is_ok_and(|path| path.to_string_lossy() == self.name)
    }
}

pub(crate) fn code_mappings(pid: u32) -> Vec<Mapping> {
    let parse = |line: &str| {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        fields.next().filter(|rights| rights.contains('x'))?;
        let (offset, inode) = (hex(fields.next()?)?, fields.nth(1)?.parse().ok()?);
        let name = fields.next().unwrap_or_default().trim_start().to_owned();
        Some(Mapping { addresses: hex(start)?..hex(end)?, offset, inode, name })
    };
    // Once the main thread has exited, only the others show the memory.
    let maps = |tid| ThreadId { pid, tid }.file("maps").filter(|maps| !maps.is_empty());
    let maps = maps(pid).or_else(|| threads_of(pid).into_iter().find_map(maps));
    maps.unwrap_or_default().lines().filter_map(parse).collect()
}
