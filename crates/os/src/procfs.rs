//! What `/proc` says about processes and threads. Where there is none, it finds nothing.

use std::fmt::Display;
use std::io::{Read, Seek};
use std::ops::Range;
use std::path::Path;

use crate::Descriptor;

/// The text of one of the kernel's files.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    text_of(&Descriptor::open_to_read(path.as_ref()).ok()?)
}

fn text_of(file: &Descriptor) -> Option<String> {
    let (mut file, mut bytes) = (file.file().ok()?, Vec::new());
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The value of a line of the `status` file in `/proc/{whose}`.
pub fn status_field(whose: impl Display, name: &str) -> Option<String> {
    let status = text(format!("/proc/{whose}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

/// The user whose rights a process has.
pub fn effective_user_of(pid: u32) -> Option<u32> {
    status_field(pid, "Uid")?.split_whitespace().nth(1)?.parse().ok()
}

/// What the `stat` file says about a thread and its process.
pub struct Stat {
    pub tid: u32,
    pub name: String,
    pub is_asleep: bool,
    /// The main thread stays listed after it has ended.
    pub has_ended: bool,
    pub parent_process: u32,
    /// For a process, that of all its threads.
    pub cpu_nanos: u64,
    /// The CPU time of the process's children that have ended, and of theirs.
    pub cpu_nanos_of_children: u64,
    pub threads_in_process: usize,
    /// The boot time at which it started, rounded down to a step of `STAT_STEP_NANOS`.
    pub start_nanos: u64,
}

pub const STAT_STEP_NANOS: u64 = 10_000_000;

impl Stat {
    /// Reads the one in `/proc/{whose}`.
    pub fn of(whose: impl Display) -> Option<Self> {
        let text = text(format!("/proc/{whose}/stat"))?;
        let (tid, rest) = text.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        // By the numbers that proc_pid_stat(5) gives them.
        let field = |number: usize| rest.split(' ').nth(number - 3);
        let nanos = |number| field(number)?.parse::<u64>().ok()?.checked_mul(STAT_STEP_NANOS);
        Some(Self {
            tid: tid.parse().ok()?,
            name: name.to_owned(),
            is_asleep: matches!(field(3)?, "S" | "D"),
            has_ended: matches!(field(3)?, "Z" | "X"),
            parent_process: field(4)?.parse().ok()?,
            cpu_nanos: nanos(14)? + nanos(15)?,
            cpu_nanos_of_children: nanos(16)? + nanos(17)?,
            threads_in_process: field(20)?.parse().ok()?,
            start_nanos: nanos(22)?,
        })
    }
}

/// How many threads of the whole machine are on a CPU, or wait for one.
pub fn runnable_threads() -> Option<usize> {
    text("/proc/loadavg")?.split(' ').nth(3)?.split_once('/')?.0.parse().ok()
}

pub(crate) fn numbers_in(folder: impl AsRef<Path>) -> Vec<u32> {
    let names = crate::names_in(folder.as_ref()).unwrap_or_default();
    names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect()
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}

pub fn processes() -> Vec<u32> {
    numbers_in("/proc")
}

pub fn threads_of(pid: u32) -> Vec<u32> {
    numbers_in(format!("/proc/{pid}/task"))
}

/// A thread, and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId {
    pub pid: u32,
    pub tid: u32,
}

/// Where a thread that is not running entered the kernel.
#[derive(PartialEq)]
pub struct Blocked {
    pub stack_pointer: u64,
    pub program_counter: u64,
}

impl ThreadId {
    pub fn file(self, name: &str) -> Option<String> {
        text(format!("/proc/{}/task/{}/{name}", self.pid, self.tid))
    }

    pub fn name(self) -> Option<String> {
        Some(self.file("comm")?.trim_end_matches('\n').to_owned())
    }

    pub fn stat(self) -> Option<Stat> {
        Stat::of(format_args!("{}/task/{}", self.pid, self.tid))
    }

    pub fn is_asleep(self) -> bool {
        self.stat().is_some_and(|it| it.is_asleep)
    }

    pub fn exists(self) -> bool {
        Path::new(&format!("/proc/{}/task/{}", self.pid, self.tid)).exists()
    }

    /// `None` if this process may not look. A process that has changed its user may not even look at itself.
    pub fn syscall_file(self) -> Option<SyscallFile> {
        let path = format!("/proc/{}/task/{}/syscall", self.pid, self.tid);
        Some(SyscallFile(Descriptor::open_to_read(path.as_ref()).ok()?))
    }
}

/// Tells where a thread is blocked. It goes on working if the process gives up its privileges.
pub struct SyscallFile(Descriptor);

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
pub struct Mapping {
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

/// The code among the lines of a `maps` file.
pub fn parse_mappings(maps: &str) -> Vec<Mapping> {
    mappings_with('x', maps)
}

/// All that process `pid` can read of the file that it has `code` from, from its start on.
pub fn parts_of(pid: u32, code: &Mapping) -> Vec<Mapping> {
    let all = mappings_with('r', &ThreadId { pid, tid: pid }.file("maps").unwrap_or_default());
    // The file may have been deleted since `code` was noted.
    let is_part = |it: &Mapping| it.inode == code.inode && it.name.starts_with(&code.name);
    all.into_iter().filter(is_part).collect()
}

fn mappings_with(right: char, maps: &str) -> Vec<Mapping> {
    let parse = |line: &str| {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        fields.next().filter(|rights| rights.contains(right))?;
        let (offset, inode) = (hex(fields.next()?)?, fields.nth(1)?.parse().ok()?);
        let name = fields.next().unwrap_or_default().trim_start().to_owned();
        Some(Mapping { addresses: hex(start)?..hex(end)?, offset, inode, name })
    };
    maps.lines().filter_map(parse).collect()
}

/// Empty if the process has ended, or if this one may not look.
pub fn code_mappings(pid: u32) -> Vec<Mapping> {
    // Once the main thread has exited, only the others show the memory.
    let maps = |tid| ThreadId { pid, tid }.file("maps").filter(|maps| !maps.is_empty());
    let maps = maps(pid).or_else(|| threads_of(pid).into_iter().find_map(maps));
    parse_mappings(&maps.unwrap_or_default())
}
