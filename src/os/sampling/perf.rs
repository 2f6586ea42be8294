//! `perf_event_open`: the kernel samples threads and notes their switches, into a ring for each CPU.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::procfs::{Mapping, ThreadId};
use super::{PAGE_BYTES, Registers};
use crate::os::seam::{self, Call};
use crate::os::{Descriptor, Region};

const SOFTWARE: u32 = 1;
const TASK_CLOCK: u64 = 1;
const DUMMY: u64 = 9;
/// Each record has the thread, the time, the event's id and the CPU.
const IDENTITY: u64 = 1 << 1 | 1 << 2 | 1 << 6 | 1 << 7;
const REGISTERS_AND_STACK: u64 = 1 << 12 | 1 << 13;
/// ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15.
const REGISTER_MASK: u64 = 0xff_01ff;
/// Where each register, by its DWARF number, lies among those.
const REGISTER_PLACES: [u64; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8];

mod flag {
    pub const DISABLED: u64 = 1;
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5 | 1 << 6;
    pub const ENABLE_ON_EXEC: u64 = 1 << 12;
    /// Records of mappings, names, forks and exits, each with its identity, on the clock of choice.
    pub const ALWAYS: u64 = 1 << 8 | 1 << 9 | 1 << 13 | 1 << 18 | 1 << 23 | 1 << 24 | 1 << 25;
    pub const SWITCHES: u64 = 1 << 26;
    pub const INHERIT_THREADS_ONLY: u64 = 1 << 35;
}

const CLOSE_ON_EXEC: libc::c_ulong = 8;
const SET_OUTPUT: libc::Ioctl = 0x2405;
const GET_ID: libc::Ioctl = 0x8008_2407_u32 as libc::Ioctl;
const PAGE_WORDS: usize = PAGE_BYTES as usize / 8;
/// The words of the first page that say how many bytes the kernel has written, and this has read.
const HEAD: usize = 128;
const TAIL: usize = 129;

/// `struct perf_event_attr`, as far as its sixth version.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wakeup_and_breakpoint: [u64; 3],
    branches: u64,
    user_registers: u64,
    user_stack: u32,
    clock: i32,
    rest: [u64; 2],
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    /// The CPU time between samples, if there are any.
    pub period_nanos: Option<u64>,
    pub stack_bytes: usize,
    pub notes_switches: bool,
    pub includes_kernel: bool,
    /// Needs Linux 5.13.
    pub skips_forks: bool,
    /// Whether it is for the programs that the thread starts, and not for the thread.
    pub waits_for_exec: bool,
}

/// Watches one thread, and those that it starts later, while they are on one CPU.
pub(crate) struct PerfEvent {
    descriptor: Descriptor,
    /// Its records have this, and those of the threads that inherit it.
    pub id: u64,
}

impl PerfEvent {
    pub fn open(settings: Settings, tid: u32, cpu: usize) -> io::Result<Self> {
        seam::enter(Call::Open)?;
        let flags = [
            (settings.notes_switches, flag::SWITCHES),
            (!settings.includes_kernel, flag::EXCLUDE_KERNEL),
            (settings.skips_forks, flag::INHERIT_THREADS_ONLY),
            (settings.waits_for_exec, flag::DISABLED | flag::ENABLE_ON_EXEC),
        ];
        let flags = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag);
        let mut attributes = Attributes {
            kind: SOFTWARE,
            size: size_of::<Attributes>() as u32,
            config: DUMMY,
            sample_type: IDENTITY,
            flags: flags.fold(flag::ALWAYS | flag::INHERIT, |all, flag| all | flag),
            clock: libc::CLOCK_BOOTTIME,
            ..Attributes::default()
        };
        if let Some(period) = settings.period_nanos {
            (attributes.config, attributes.period) = (TASK_CLOCK, period);
            attributes.sample_type |= REGISTERS_AND_STACK;
            (attributes.user_registers, attributes.user_stack) =
                (REGISTER_MASK, settings.stack_bytes as u32);
        }
        // SAFETY: `attributes` has the kernel's layout and gives its own size. The kernel may write that.
        let number = unsafe {
            libc::syscall(
                libc::SYS_perf_event_open,
                &raw mut attributes,
                tid as i32,
                cpu as i32,
                -1,
                CLOSE_ON_EXEC,
            )
        };
        if number < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the call has just made this descriptor, so nothing else owns it.
        let descriptor = Descriptor::adopt(unsafe { File::from_raw_fd(number as i32) });
        let mut id = 0_u64;
        // SAFETY: this request writes one `u64`.
        unsafe { libc::ioctl(descriptor.file()?.as_raw_fd(), GET_ID, &raw mut id) };
        Ok(Self { descriptor, id })
    }

    /// Gives it a ring of `bytes`, a power of two.
    pub fn map(&self, bytes: usize) -> io::Result<PerfRing> {
        let region = Region::of_device(&self.descriptor, PAGE_WORDS + bytes / 8)?;
        Ok(PerfRing { region, mask: bytes as u64 / 8 - 1, position: 0 })
    }

    /// Makes it write to the ring of `owner`, which is for the same CPU.
    pub fn share_ring_of(&self, owner: &Self) -> io::Result<()> {
        let (own, owner) =
            (self.descriptor.file()?.as_raw_fd(), owner.descriptor.file()?.as_raw_fd());
        // SAFETY: this request takes an integer, and touches no memory.
        let is_done = unsafe { libc::ioctl(own, SET_OUTPUT, owner) } == 0;
        is_done.then_some(()).ok_or_else(io::Error::last_os_error)
    }
}

/// What a record says.
pub(crate) enum PerfRecord {
    /// Without registers, the thread has no 64-bit user code.
    Sample {
        registers: Option<Registers>,
        stack: StackCopy,
    },
    SwitchedIn,
    SwitchedOut {
        is_runnable: bool,
    },
    Mapped(Mapping),
    Named {
        name: String,
        is_exec: bool,
    },
    Started {
        parent: ThreadId,
    },
    Exited,
    /// So many records found no room, or the kernel has slowed the sampling down.
    Lost(u64),
    Other,
}

/// Where the words from a sample's stack pointer on lie in its ring.
#[derive(Clone, Copy, Default)]
pub(crate) struct StackCopy {
    position: u64,
    words: u64,
}

/// Whom a record is about, and when and where it was written.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub thread: ThreadId,
    pub nanos: u64,
    pub event_id: u64,
    pub cpu: u32,
}

pub(crate) struct PerfRing {
    region: Region,
    mask: u64,
    /// In words.
    position: u64,
}

fn thread(word: u64) -> ThreadId {
    ThreadId { pid: word as u32, tid: (word >> 32) as u32 }
}

impl PerfRing {
    fn word(&self, position: u64) -> u64 {
        self.region
            .get(PAGE_WORDS + (position & self.mask) as usize)
            .map_or(0, |it| it.load(Relaxed))
    }

    fn text(&self, words: std::ops::Range<u64>) -> String {
        let bytes = words.flat_map(|at| self.word(at).to_ne_bytes());
        String::from_utf8_lossy(&bytes.take_while(|byte| *byte != 0).collect::<Vec<_>>())
            .into_owned()
    }

    /// Word `index` of a stack. It stays readable until `release`.
    pub fn stack_word(&self, stack: StackCopy, index: u64) -> Option<u64> {
        (index < stack.words).then(|| self.word(stack.position + index))
    }

    /// The next record, unless it is later than the boot time `until`.
    pub fn next(&mut self, until: u64) -> Option<(Origin, PerfRecord)> {
        let (head, at) = (self.region.get(HEAD)?.load(Acquire) / 8, self.position);
        let header = (at < head).then(|| self.word(at))?;
        let (kind, misc, end) = (header as u32, (header >> 32) as u16, at + (header >> 51).max(1));
        let identity = if kind == 9 { at + 1 } else { end.saturating_sub(4) };
        let [who, nanos, event_id, cpu] = [0, 1, 2, 3].map(|index| self.word(identity + index));
        let mut origin = Origin { thread: thread(who), nanos, event_id, cpu: cpu as u32 };
        self.position = (nanos <= until).then_some(end)?;
        let word = |index| self.word(at + index);
        let record = match kind {
            2 => PerfRecord::Lost(word(2)),
            3 => {
                origin.thread = thread(word(1));
                PerfRecord::Named {
                    name: self.text(at + 2..identity),
                    is_exec: misc & 1 << 13 != 0,
                }
            }
            4 => PerfRecord::Exited,
            5 => PerfRecord::Lost(1),
            7 => {
                let (pids, tids) = (thread(word(1)), thread(word(2)));
                origin.thread = ThreadId { pid: pids.pid, tid: tids.pid };
                PerfRecord::Started { parent: ThreadId { pid: pids.tid, tid: tids.tid } }
            }
            9 if word(5) == 2 => {
                let (position, reserved) = (at + 24, word(23) / 8);
                let words = if reserved == 0 {
                    0
                } else {
                    (self.word(position + reserved) / 8).min(reserved)
                };
                let registers = Some(REGISTER_PLACES.map(|place| word(6 + place)));
                PerfRecord::Sample { registers, stack: StackCopy { position, words } }
            }
            9 => PerfRecord::Sample { registers: None, stack: StackCopy::default() },
            10 => PerfRecord::Mapped(Mapping {
                addresses: word(2)..word(2).saturating_add(word(3)),
                offset: word(4),
                inode: word(6),
                name: self.text(at + 9..identity),
            }),
            14 if misc & 1 << 13 == 0 => PerfRecord::SwitchedIn,
            14 => PerfRecord::SwitchedOut { is_runnable: misc & 1 << 14 != 0 },
            _ => PerfRecord::Other,
        };
        Some((origin, record))
    }

    /// Lets the kernel overwrite the records that `next` has given.
    pub fn release(&mut self) {
        self.region.get(TAIL).into_iter().for_each(|tail| tail.store(8 * self.position, Release));
    }
}
