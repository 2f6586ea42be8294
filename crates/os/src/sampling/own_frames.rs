//! A thread's copy of its innermost frames, which is quick enough to take at each `.await`.

use std::cell::Cell;
use std::mem::MaybeUninit;

use super::timers::arch;

const MAX_BYTES: usize = 32 << 10;

#[derive(Clone, Default)]
pub struct FrameCopy {
    pub program_counter: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    /// From the stack pointer on.
    pub bytes: Vec<u8>,
    /// Whether it reaches as far as was asked for.
    pub is_whole: bool,
}

/// The lowest and the highest address of this thread's own stack.
fn own_stack() -> (usize, usize) {
    #[cold]
    fn ask() -> (usize, usize) {
        let (mut attributes, mut start, mut bytes) =
            (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
        // The main thread's is read from a file.
        let _uncancellable = crate::Uncancellable::begin();
        // SAFETY: the attributes are used and destroyed only once they have been initialised.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
                libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut bytes);
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
            }
        }
        (start.addr(), start.addr() + bytes)
    }
    thread_local!(static KNOWN: Cell<Option<(usize, usize)>> = const { Cell::new(None) });
    let known = KNOWN.get().unwrap_or_else(ask);
    KNOWN.set(Some(known));
    known
}

impl FrameCopy {
    /// Copies the frames from this function's own up to the address `outer`. Returns false if those are not on the
    /// thread's own stack, since another's may have a guard page between them.
    #[inline(never)]
    pub fn take(&mut self, outer: usize) -> bool {
        let (lowest, highest) = own_stack();
        [self.program_counter, self.stack_pointer, self.frame_pointer] = arch::own_place();
        let start = self.stack_pointer as usize;
        let bytes = outer.wrapping_sub(start).min(MAX_BYTES);
        self.bytes.clear();
        if !(lowest <= start && start < outer && outer <= highest)
            || self.bytes.try_reserve(bytes).is_err()
        {
            return false;
        }
        self.is_whole = start + bytes == outer;
        // SAFETY: the source is the part of this thread's stack that is in use, and the vector has the room.
        unsafe {
            arch::copy_any(start, self.bytes.as_mut_ptr(), bytes);
            self.bytes.set_len(bytes);
        }
        true
    }
}
