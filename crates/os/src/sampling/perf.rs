//! `perf_event_open`: the kernel samples threads and notes their switches, into a ring for each CPU.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use perf_event_open_sys::bindings::*;
use perf_event_open_sys::{ioctls, perf_event_open};

use super::Registers;
use super::timers::arch::PERF_REGISTERS;
use super::timers::sys::page_bytes;
use crate::procfs::{Mapping, ThreadId};
use crate::seam::{self, Call};
use crate::{Descriptor, Region};

/// Each record has these four words.
const IDENTITY: u32 = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CPU;
const IDENTITY_WORDS: u64 = 4;

/// The words of the first page that say how many bytes the kernel has written, and this has read.
const HEAD: usize = offset_of!(perf_event_mmap_page, data_head) / 8;
const TAIL: usize = offset_of!(perf_event_mmap_page, data_tail) / 8;

fn register_mask() -> u64 {
    PERF_REGISTERS.iter().map(|register| 1 << register).sum()
}

#[derive(Clone, Copy)]
pub struct Settings {
    /// The CPU time between samples, if there are any.
    pub period_nanos: Option<u64>,
    pub stack_bytes: usize,
    pub notes_switches: bool,
    pub includes_kernel: bool,
    /// Needs Linux 5.13.
    pub skips_forks: bool,
    /// Whether it is for the programs that the thread starts, and not for the thread.
    pub waits_for_exec: bool,
    /// Whether it only adds samples to those of another event, and only while it is switched on.
    pub is_extra: bool,
}

impl Settings {
    fn attributes(self) -> perf_event_attr {
        let mut it = perf_event_attr {
            type_: PERF_TYPE_SOFTWARE,
            size: size_of::<perf_event_attr>() as u32,
            config: PERF_COUNT_SW_DUMMY.into(),
            sample_type: IDENTITY.into(),
            clockid: libc::CLOCK_BOOTTIME,
            ..perf_event_attr::default()
        };
        if let Some(period) = self.period_nanos {
            it.config = PERF_COUNT_SW_TASK_CLOCK.into();
            it.sample_period = period;
            it.sample_type |= u64::from(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
            it.sample_regs_user = register_mask();
            it.sample_stack_user = self.stack_bytes as u32;
        }
        it.set_inherit(1);
        let follows_changes = (!self.is_extra).into();
        it.set_mmap(follows_changes);
        it.set_mmap2(follows_changes);
        it.set_comm(follows_changes);
        it.set_comm_exec(follows_changes);
        it.set_task(follows_changes);
        it.set_sample_id_all(1);
        it.set_use_clockid(1);
        it.set_context_switch(self.notes_switches.into());
        it.set_exclude_kernel((!self.includes_kernel).into());
        it.set_exclude_hv((!self.includes_kernel).into());
        it.set_inherit_thread(self.skips_forks.into());
        it.set_disabled((self.waits_for_exec || self.is_extra).into());
        it.set_enable_on_exec(self.waits_for_exec.into());
        it
    }
}

/// Watches one thread, and those that it starts later, while they are on one CPU.
pub struct PerfEvent {
    descriptor: Descriptor,
    /// Its records have this, and those of the threads that inherit it.
    pub id: u64,
}

impl PerfEvent {
    pub fn open(settings: Settings, tid: u32, cpu: usize) -> io::Result<Self> {
        Self::with_attributes(settings.attributes(), tid, cpu as i32)
    }

    /// An event that records nothing, and that new threads do not inherit. Without one, the kernel lets a thread and
    /// its child swap their events at a switch, and with them the time until the next sample.
    pub fn keep_apart(tid: u32) -> io::Result<Self> {
        let mut attributes = perf_event_attr {
            type_: PERF_TYPE_SOFTWARE,
            size: size_of::<perf_event_attr>() as u32,
            config: PERF_COUNT_SW_DUMMY.into(),
            ..perf_event_attr::default()
        };
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
        let any_cpu = -1;
        Self::with_attributes(attributes, tid, any_cpu)
    }

    fn with_attributes(mut attributes: perf_event_attr, tid: u32, cpu: i32) -> io::Result<Self> {
        seam::enter(Call::Open)?;
        let (no_group, flags) = (-1, PERF_FLAG_FD_CLOEXEC.into());
        // SAFETY: `attributes` gives its own size. The kernel may write that.
        let number =
            unsafe { perf_event_open(&raw mut attributes, tid as i32, cpu, no_group, flags) };
        if number < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the call has just made this descriptor, so nothing else owns it.
        let descriptor = Descriptor::adopt(unsafe { File::from_raw_fd(number) });
        let mut id = 0_u64;
        // SAFETY: this request writes one `u64`.
        unsafe { ioctls::ID(descriptor.file()?.as_raw_fd(), &raw mut id) };
        Ok(Self { descriptor, id })
    }

    /// Gives it a ring of `bytes`, a power of two.
    pub fn map(&self, bytes: usize) -> io::Result<PerfRing> {
        let (page_words, bytes) = (page_bytes() / 8, bytes.max(page_bytes()));
        let region = Region::of_device(&self.descriptor, page_words + bytes / 8)?;
        Ok(PerfRing { region, page_words, mask: bytes as u64 / 8 - 1, position: 0 })
    }

    /// It holds for the threads that have inherited it too.
    pub fn switch(&self, is_on: bool) {
        let Ok(file) = self.descriptor.file() else { return };
        let request = if is_on { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: these requests take an integer, and touch no memory.
        unsafe { request(file.as_raw_fd(), 0) };
    }

    /// Makes it write to the ring of `owner`, which is for the same CPU.
    pub fn share_ring_of(&self, owner: &Self) -> io::Result<()> {
        let (own, owner) =
            (self.descriptor.file()?.as_raw_fd(), owner.descriptor.file()?.as_raw_fd());
        // SAFETY: this request takes an integer, and touches no memory.
        let is_done = unsafe { ioctls::SET_OUTPUT(own, owner) } == 0;
        is_done.then_some(()).ok_or_else(io::Error::last_os_error)
    }
}

/// What a record says.
#[allow(clippy::large_enum_variant, reason = "most records are samples")]
pub enum PerfRecord {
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
    /// So many records found no room.
    Lost(u64),
    /// The kernel has slowed the sampling down.
    Throttled,
    Other,
}

/// Where the words from a sample's stack pointer on lie in its ring.
#[derive(Clone, Copy, Default)]
pub struct StackCopy {
    position: u64,
    words: u64,
}

/// Whom a record is about, and when and where it was written.
#[derive(Clone, Copy)]
pub struct Origin {
    pub thread: ThreadId,
    pub nanos: u64,
    pub event_id: u64,
    pub cpu: u32,
}

pub struct PerfRing {
    region: Region,
    /// The records come after the first page.
    page_words: usize,
    mask: u64,
    /// In words.
    position: u64,
}

fn halves(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

fn thread(word: u64) -> ThreadId {
    let (pid, tid) = halves(word);
    ThreadId { pid, tid }
}

impl PerfRing {
    fn word(&self, position: u64) -> u64 {
        self.region
            .get(self.page_words + (position & self.mask) as usize)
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

    /// The next record, unless it is later than the boot time `until`. perf_event_open(2) has the layouts.
    pub fn next(&mut self, until: u64) -> Option<(Origin, PerfRecord)> {
        let (head, at) = (self.region.get(HEAD)?.load(Acquire) / 8, self.position);
        let header = (at < head).then(|| self.word(at))?;
        let (kind, bytes) = (header as u32, header >> 48);
        let has = |flag: u32| (header >> 32) as u32 & flag != 0;
        let end = at + (bytes / 8).max(1);
        let identity = match kind {
            PERF_RECORD_SAMPLE => at + 1,
            _ => end.saturating_sub(IDENTITY_WORDS),
        };
        let [who, nanos, event_id, cpu] = [0, 1, 2, 3].map(|index| self.word(identity + index));
        let mut origin = Origin { thread: thread(who), nanos, event_id, cpu: cpu as u32 };
        self.position = (nanos <= until).then_some(end)?;
        let word = |index| self.word(at + index);
        let record = match kind {
            PERF_RECORD_SAMPLE => self.sample(identity + IDENTITY_WORDS),
            PERF_RECORD_SWITCH if has(PERF_RECORD_MISC_SWITCH_OUT) => {
                PerfRecord::SwitchedOut { is_runnable: has(PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) }
            }
            PERF_RECORD_SWITCH => PerfRecord::SwitchedIn,
            PERF_RECORD_MMAP2 => PerfRecord::Mapped(Mapping {
                addresses: word(2)..word(2).saturating_add(word(3)),
                offset: word(4),
                inode: word(6),
                name: self.text(at + 9..identity),
            }),
            PERF_RECORD_COMM => {
                origin.thread = thread(word(1));
                let name = self.text(at + 2..identity);
                PerfRecord::Named { name, is_exec: has(PERF_RECORD_MISC_COMM_EXEC) }
            }
            PERF_RECORD_FORK => {
                let ((pid, parent_pid), (tid, parent_tid)) = (halves(word(1)), halves(word(2)));
                origin.thread = ThreadId { pid, tid };
                PerfRecord::Started { parent: ThreadId { pid: parent_pid, tid: parent_tid } }
            }
            PERF_RECORD_EXIT => PerfRecord::Exited,
            PERF_RECORD_LOST => PerfRecord::Lost(word(2)),
            PERF_RECORD_THROTTLE => PerfRecord::Throttled,
            _ => PerfRecord::Other,
        };
        Some((origin, record))
    }

    /// From `at` on: the kind of registers, the registers, the room for the stack, the stack, and its size.
    fn sample(&self, at: u64) -> PerfRecord {
        if self.word(at) != u64::from(PERF_SAMPLE_REGS_ABI_64) {
            return PerfRecord::Sample { registers: None, stack: StackCopy::default() };
        }
        let (mask, first_register) = (register_mask(), at + 1);
        let place = |register: u32| u64::from((mask & ((1_u64 << register) - 1)).count_ones());
        let registers = PERF_REGISTERS.map(|register| self.word(first_register + place(register)));
        let room_at = first_register + PERF_REGISTERS.len() as u64;
        let (position, room) = (room_at + 1, self.word(room_at) / 8);
        let words = (self.word(position + room) / 8).min(room);
        PerfRecord::Sample { registers: Some(registers), stack: StackCopy { position, words } }
    }

    /// Lets the kernel overwrite the records that `next` has given.
    pub fn release(&mut self) {
        self.region.get(TAIL).into_iter().for_each(|tail| tail.store(8 * self.position, Release));
    }
}
