//! The stack of a thread that is asleep, read without waking it.

use solco_os::procfs::{SyscallFile, ThreadId};

use super::memory::live_memory;
use super::space::AddressSpace;
use super::unwind::{PROGRAM_COUNTER, STACK_POINTER, Stack, Unwinder};

/// `None` if the thread runs before the stack is read.
pub fn stack_of(
    thread: ThreadId,
    file: &SyscallFile,
    space: &AddressSpace,
    unwinder: &mut Unwinder,
) -> Option<Stack> {
    let (cpu_nanos, place) = (thread.cpu_nanos(), file.blocked()??);
    let mut registers = [None; 17];
    (registers[STACK_POINTER], registers[PROGRAM_COUNTER]) =
        (Some(place.stack_pointer), Some(place.program_counter));
    let stack = unwinder.unwind(space, u64::MAX, registers, &live_memory(thread.tid));
    (file.blocked()?? == place && thread.cpu_nanos() == cpu_nanos).then_some(stack)
}
