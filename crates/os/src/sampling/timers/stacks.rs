//! solco's own stacks for one thread, which stand in for any signal stack of the program's.
//!
//! A timer's signal must not land on the program's: that may be too small, or may have been freed. So
//! the kernel is given solco's, the program's handlers run there too, and the program is told of its own.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::arch::{LEAST_SIGNAL_STACK_BYTES, USUAL_SIGNAL_STACK_BYTES};
use super::handler;
use super::hooks::original_sigaltstack;
use super::sys::{self, number};

// The parts of the mapping, from its lowest address up. Pages that are never used cost nothing.
const SIGNAL_STACK_BYTES: usize = 1 << 20;
const HANDLER_STACK_BYTES: usize = 16 << 10;
pub const SCRATCH_BYTES: usize = 160 << 10;

const SS_ONSTACK: c_int = 1;
const SS_DISABLE: c_int = 2;

/// `stack_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SignalStack {
    start: usize,
    flags: c_int,
    bytes: usize,
}

impl SignalStack {
    pub(super) const NONE: Self = Self { start: 0, flags: SS_DISABLE, bytes: 0 };

    /// The one that the kernel has for this thread.
    pub(super) fn installed() -> Self {
        let mut stack = Self::NONE;
        // SAFETY: `stack` is valid for the write.
        unsafe { original_sigaltstack(ptr::null(), &mut stack) };
        stack
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.flags & SS_ONSTACK != 0
    }

    pub(super) fn is_none(&self) -> bool {
        self.flags & SS_DISABLE != 0 || self.bytes == 0
    }

    pub(super) fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }

    /// Some libraries make a coroutine by handling a `SIGUSR` on its stack, so they need that very stack.
    pub(super) fn can_be_replaced(&self) -> bool {
        let is_plain = self.flags == 0
            && (LEAST_SIGNAL_STACK_BYTES..=SIGNAL_STACK_BYTES).contains(&self.bytes);
        self.flags == SS_DISABLE || is_plain && !handler::has_user_signal_on_stack()
    }

    /// Rust's std gives each thread one of this shape, which has room for a signal, and disables it in time.
    pub(super) fn is_like_rusts(&self) -> bool {
        const AT_MINSIGSTKSZ: core::ffi::c_ulong = 51;
        let bytes = (sys::getauxval(AT_MINSIGSTKSZ) as usize).max(USUAL_SIGNAL_STACK_BYTES);
        self.flags == 0 && self.start.is_multiple_of(sys::page_bytes()) && self.bytes == bytes
    }
}

#[repr(C)]
pub struct Stacks {
    /// The top of the handler's stack, or 0. The handler's assembly expects this field first.
    top: AtomicUsize,
    /// The start and the size of the signal stack that the program believes it has.
    programs: [AtomicUsize; 2],
}

impl Stacks {
    pub(super) const fn new() -> Self {
        Self { top: AtomicUsize::new(0), programs: [const { AtomicUsize::new(0) }; 2] }
    }

    /// Maps them if that has not been done. They stay for good.
    pub(super) fn top(&self) -> Option<usize> {
        const BYTES: usize = SIGNAL_STACK_BYTES + HANDLER_STACK_BYTES + SCRATCH_BYTES;
        if self.top.load(Acquire) == 0 {
            let start = sys::map_stack(BYTES)?;
            let top = start + BYTES - SCRATCH_BYTES;
            if self.top.compare_exchange(0, top, AcqRel, Acquire).is_err() {
                let whole = [start - sys::page_bytes(), BYTES + sys::page_bytes()];
                // SAFETY: nothing else knows of this mapping.
                let _ = unsafe { sys::call(number::MUNMAP, whole) };
            }
        }
        Some(self.top.load(Acquire))
    }

    /// The address of `SCRATCH_BYTES` that only this thread uses.
    pub fn scratch(&self) -> Option<usize> {
        Some(self.top.load(Acquire)).filter(|top| *top != 0)
    }

    pub(super) fn is_own(&self, stack: &SignalStack) -> bool {
        let top = stack.start.wrapping_add(SIGNAL_STACK_BYTES + HANDLER_STACK_BYTES);
        !stack.is_none() && top == self.top.load(Relaxed)
    }

    /// Gives the kernel solco's signal stack in place of the `programs`, and returns it.
    pub(super) fn stand_in_for(&self, programs: &SignalStack) -> Option<SignalStack> {
        let start = self.top()? - HANDLER_STACK_BYTES - SIGNAL_STACK_BYTES;
        let own = SignalStack { start, flags: 0, bytes: SIGNAL_STACK_BYTES };
        self.remember(programs);
        // SAFETY: the memory is never unmapped, and is this thread's until it has disabled it again.
        unsafe { sys::call(number::SIGALTSTACK, [sys::address(&own), 0]) }.ok()?;
        Some(own)
    }

    pub(super) fn remember(&self, programs: &SignalStack) {
        let [start, bytes] = &self.programs;
        start.store(programs.start, Relaxed);
        bytes.store(if programs.is_none() { 0 } else { programs.bytes }, Relaxed);
    }

    /// What the program is to hear, if the kernel has `installed`.
    pub(super) fn as_the_program_sees(&self, installed: SignalStack) -> SignalStack {
        match self.programs.each_ref().map(|word| word.load(Relaxed)) {
            _ if !self.is_own(&installed) => installed,
            [_, 0] => SignalStack::NONE,
            [start, bytes] => SignalStack { start, bytes, ..installed },
        }
    }
}
