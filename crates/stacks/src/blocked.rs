//! The stack of a thread that is asleep, read without waking it.

use std::cell::Cell;

use solco_os::procfs::{SyscallFile, ThreadId};
use solco_os::sampling::read_memory;

use super::memory::{live_memory, word_in};
use super::space::AddressSpace;
use super::unwind::{NO_REGISTERS, PROGRAM_COUNTER, STACK_POINTER, Stack, Unwinder};

/// So much is copied before the unwinding, which a short sleep may not outlast.
const COPIED_BYTES: usize = 16 << 10;

/// `None` if the thread runs before the stack is read.
pub fn stack_of(
    thread: ThreadId,
    file: &SyscallFile,
    space: &AddressSpace,
    unwinder: &mut Unwinder,
) -> Option<Stack> {
    let (cpu_nanos, place) = (thread.cpu_nanos(), file.blocked()??);
    let has_stayed =
        || file.blocked().flatten().as_ref() == Some(&place) && thread.cpu_nanos() == cpu_nanos;
    let copy = read_memory(thread.tid, place.stack_pointer, COPIED_BYTES);
    if !has_stayed() {
        return None;
    }
    let mut registers = NO_REGISTERS;
    (registers[STACK_POINTER], registers[PROGRAM_COUNTER]) =
        (Some(place.stack_pointer), Some(place.program_counter));
    let (live, has_read_more) = (live_memory(thread.tid), Cell::new(false));
    let word = |address: u64| {
        let copied = address.checked_sub(place.stack_pointer).and_then(|at| word_in(&copy, at));
        has_read_more.set(has_read_more.get() || copied.is_none());
        copied.or_else(|| live(address))
    };
    let stack = unwinder.unwind(space, u64::MAX, registers, &word);
    (!has_read_more.get() || has_stayed()).then_some(stack)
}
