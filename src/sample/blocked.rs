//! The stack of a thread that is asleep, read without waking it.

use std::cell::RefCell;
use std::collections::HashMap;

use super::modules::AddressSpace;
use super::unwind::{PROGRAM_COUNTER, STACK_POINTER, Stack, Unwinder};
use crate::os::sampling::procfs::ThreadId;
use crate::os::sampling::{PAGE_BYTES, read_memory};

/// The word at `offset` in `bytes`.
pub(super) fn word_in(bytes: &[u8], offset: u64) -> Option<u64> {
    bytes.get(offset as usize..)?.first_chunk().copied().map(u64::from_ne_bytes)
}

/// `None` if the thread runs before the stack is read, or if this process may not look at it.
pub(super) fn stack_of(
    thread: ThreadId,
    space: &AddressSpace,
    unwinder: &mut Unwinder,
) -> Option<Stack> {
    let (cpu_nanos, place) = (thread.cpu_nanos(), thread.blocked()??);
    let mut registers = [None; 17];
    (registers[STACK_POINTER], registers[PROGRAM_COUNTER]) =
        (Some(place.stack_pointer), Some(place.program_counter));
    let pages = RefCell::new(HashMap::new());
    let memory = |address: u64| {
        let (mut pages, offset) = (pages.borrow_mut(), address % PAGE_BYTES);
        let read = |start: &u64| read_memory(thread.tid, *start, PAGE_BYTES as usize);
        word_in(pages.entry(address - offset).or_insert_with_key(read), offset)
    };
    let stack = unwinder.unwind((space, u64::MAX), registers, &memory);
    (thread.blocked()?? == place && thread.cpu_nanos() == cpu_nanos).then_some(stack)
}
