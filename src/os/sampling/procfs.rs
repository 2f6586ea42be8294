//! What `/proc` says about processes and threads.

use std::io::{Read, Seek};
use std::ops::Range;
use std::path::Path;

use crate::os::{self, Descriptor};

pub(super) fn text(path: impl AsRef<Path>) -> Option<String> {
    text_of(&Descriptor::open_to_read(path.as_ref()).ok()?)
}

fn text_of(file: &Descriptor) -> Option<String> {
    let (mut file, mut bytes) = (file.file().ok()?, Vec::new());
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The value of a line of a `status` file.
pub(super) fn status_field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// How many threads of the whole machine are on a CPU, or wait for one.
pub(crate) fn runnable_threads() -> Option<usize> {
    text("/proc/loadavg")?.split(' ').nth(3)?.split_once('/')?.0.parse().ok()
}

pub(super) fn numbers_in(folder: impl AsRef<Path>) -> Vec<u32> {
    let names = os::names_in(folder.as_ref()).unwrap_or_default();
    names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect()
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}

pub(crate) fn processes() -> Vec<u32> {
    numbers_in("/proc")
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

    pub fn is_asleep(self) -> bool {
        self.statistic(0).is_some_and(|state| state == "S" || state == "D")
    }

    /// The CPU time of its process's children that have ended, and of theirs.
    pub fn cpu_nanos_of_children(self) -> Option<u64> {
        let hundredths = |index| self.statistic(index)?.parse::<u64>().ok();
        Some((hundredths(13)? + hundredths(14)?) * 10_000_000)
    }

    pub fn parent_process(self) -> Option<u32> {
        self.statistic(1)?.parse().ok()
    }

    pub fn exists(self) -> bool {
        Path::new(&format!("/proc/{}/task/{}", self.pid, self.tid)).exists()
    }

    /// How many nanoseconds it has run.
    pub fn cpu_nanos(self) -> Option<u64> {
        if self.pid == std::process::id() {
            let clock = super::timers::threads::cpu_clock_of(self.tid);
            return Some(os::usage::read_clock(clock)?.as_nanos() as u64);
        }
        self.file("schedstat")?.split_whitespace().next()?.parse().ok()
    }

    /// `None` if this process may not look. A process that has changed its user may not even look at itself.
    pub fn syscall_file(self) -> Option<SyscallFile> {
        let path = format!("/proc/{}/task/{}/syscall", self.pid, self.tid);
        Some(SyscallFile(Descriptor::open_to_read(path.as_ref()).ok()?))
    }
}

/// Tells where a thread is blocked. It goes on working if the process gives up its privileges.
pub(crate) struct SyscallFile(Descriptor);

impl SyscallFile {
    /// `None` if this process may not ask, and `Some(None)` if the thread is running.
    pub fn blocked(&self) -> Option<Option<Blocked>> {
        let line = text_of(&self.0)?;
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

#[cfg(feature = "heap")]
impl Mapping {
    /// False if another file may have taken its place. It is much quicker than reading all mappings.
    pub fn is_still_in(&self, pid: u32) -> bool {
        let Range { start, end } = self.addresses;
        let now = || std::fs::read_link(format!("/proc/{pid}/map_files/{start:x}-{end:x}"));
        self.inode == 0 || now().is_ok_and(|path| path.to_string_lossy() == self.name)
    }
}

/// The code among the lines of a `maps` file.
pub(crate) fn parse_mappings(maps: &str) -> Vec<Mapping> {
    let parse = |line: &str| {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        fields.next().filter(|rights| rights.contains('x'))?;
        let (offset, inode) = (hex(fields.next()?)?, fields.nth(1)?.parse().ok()?);
        let name = fields.next().unwrap_or_default().trim_start().to_owned();
        Some(Mapping { addresses: hex(start)?..hex(end)?, offset, inode, name })
    };
    maps.lines().filter_map(parse).collect()
}

/// Empty if the process has ended, or if this one may not look.
pub(crate) fn code_mappings(pid: u32) -> Vec<Mapping> {
    // Once the main thread has exited, only the others show the memory.
    let maps = |tid| ThreadId { pid, tid }.file("maps").filter(|maps| !maps.is_empty());
    let maps = maps(pid).or_else(|| threads_of(pid).into_iter().find_map(maps));
    parse_mappings(&maps.unwrap_or_default())
}
