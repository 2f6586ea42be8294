//! Memory in which sampled threads leave messages for the collector. Zeros are an empty mailbox.
//!
//! It is a header and slots of one size. A writer claims a free slot, fills it and publishes it. Slots do
//! not depend on each other, so a writer that is killed halfway holds up nothing.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::arch::REGISTERS;
use super::sys;

/// The most of a stack that a sample copies, which is what `perf_event_open` allows.
pub const BODY_BYTES: usize = 65_528;

/// A slot's state is one of these two, or else the tid of the thread that is filling it.
const FREE: u64 = 0;
const FULL: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub enum Kind {
    /// The body is a stack, and the number is how many periods of CPU time it stands for.
    Sample = 1,
    /// The body has the process's code, as lines of `/proc/PID/maps`.
    Mappings = 2,
    /// The same, for a process that has just begun or has become another program.
    FirstMappings = 3,
    /// The body names a program that is not sampled, and the number is an `Obstacle`.
    Unreached = 4,
    /// Takes such a message back, since the program did not start.
    NotStarted = 5,
}

impl Kind {
    pub fn from_number(number: u64) -> Option<Self> {
        let all =
            [Self::Sample, Self::Mappings, Self::FirstMappings, Self::Unreached, Self::NotStarted];
        all.into_iter().find(|kind| *kind as u64 == number)
    }
}

#[repr(C)]
pub struct Header {
    /// Periods of CPU time whose samples found no free slot.
    pub lost: AtomicU64,
    /// Not 0 once nobody reads it any more.
    pub is_closed: AtomicU64,
    /// Rises before a program is started with the library, and falls once that has been loaded.
    pub starting: AtomicU64,
}

#[repr(C)]
pub struct Slot {
    state: AtomicU64,
    pub kind: AtomicU64,
    pub pid: AtomicU64,
    pub tid: AtomicU64,
    pub nanos: AtomicU64,
    pub number: AtomicU64,
    pub thread_name: [AtomicU64; 2],
    /// By their DWARF numbers.
    pub registers: [AtomicU64; REGISTERS],
    pub body_bytes: AtomicU64,
    pub body: [AtomicU64; BODY_BYTES / 8],
}

#[derive(Clone, Copy)]
pub struct Mailbox<'a> {
    pub header: &'a Header,
    slots: &'a [Slot],
}

impl<'a> Mailbox<'a> {
    pub const fn words(slots: usize) -> usize {
        (size_of::<Header>() + slots * size_of::<Slot>()) / 8
    }

    /// `None` if there is no room for the header.
    pub fn new(words: &'a [AtomicU64]) -> Option<Self> {
        let (header, slots) = words.split_at_checked(Self::words(0))?;
        let count = size_of_val(slots) / size_of::<Slot>();
        // SAFETY: both types are `repr(C)` and hold only `AtomicU64`s, and the words have room for so many.
        unsafe {
            let slots = core::slice::from_raw_parts(slots.as_ptr().cast(), count);
            Some(Self { header: &*header.as_ptr().cast(), slots })
        }
    }

    /// Begins a message of this thread's, at the present time.
    pub fn claim(self, kind: Kind) -> Option<Draft<'a>> {
        let tid = u64::from(sys::thread_id());
        let claim = |slot: &&Slot| slot.state.compare_exchange(FREE, tid, Acquire, Relaxed).is_ok();
        let slot = self.slots.iter().find(claim)?;
        slot.kind.store(kind as u64, Relaxed);
        slot.pid.store(sys::process_id().into(), Relaxed);
        slot.tid.store(tid, Relaxed);
        slot.nanos.store(sys::boot_nanos(), Relaxed);
        Some(Draft { slot })
    }

    /// Gives `each` the messages from up to the boot time `until`, and frees their slots. A thread's later
    /// message cannot overtake its earlier one, if `until` is in the past.
    pub fn take(self, until: u64, mut each: impl FnMut(&Slot)) {
        for slot in self.slots {
            if slot.state.load(Acquire) == FULL && slot.nanos.load(Relaxed) <= until {
                each(slot);
                slot.state.store(FREE, Release);
            }
        }
    }

    /// Frees the slots whose writers have died.
    pub fn free_abandoned(self, is_alive: impl Fn(u32) -> bool) {
        for slot in self.slots {
            let state = slot.state.load(Relaxed);
            if state != FREE && state != FULL && !is_alive(state as u32) {
                let _ = slot.state.compare_exchange(state, FREE, Relaxed, Relaxed);
            }
        }
    }
}

/// A slot that only this thread touches.
pub struct Draft<'a> {
    pub slot: &'a Slot,
}

impl Draft<'_> {
    pub fn body(&mut self) -> &mut [u8] {
        // SAFETY: atomics may be written through a shared reference, and nobody else touches the body of a
        // slot that is claimed.
        unsafe {
            core::slice::from_raw_parts_mut(self.slot.body.as_ptr().cast_mut().cast(), BODY_BYTES)
        }
    }

    pub fn publish(self, body_bytes: usize) {
        self.slot.body_bytes.store(body_bytes as u64, Relaxed);
        self.slot.state.store(FULL, Release);
    }

    /// Publishes it with as much of `text` as fits.
    pub fn publish_text(mut self, text: &[u8]) {
        let bytes = self.body().iter_mut().zip(text).map(|(into, byte)| *into = *byte).count();
        self.publish(bytes);
    }
}
