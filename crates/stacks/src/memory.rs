//! Stack memory: a sample's copy of it, and the thread's own.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use solco_os::sampling::{Registers, read_memory};

use super::space::AddressSpace;
use super::unwind::{Memory, STACK_POINTER, Stack, Unwinder};

/// The smallest page. A larger one is read in parts.
const PAGE_BYTES: u64 = 4096;

/// The word at `offset` in `bytes`.
pub fn word_in(bytes: &[u8], offset: u64) -> Option<u64> {
    bytes.get(offset as usize..)?.first_chunk().copied().map(u64::from_ne_bytes)
}

/// The memory of thread `tid`, with each page as it is when it is first needed.
pub fn live_memory(tid: u32) -> impl Fn(u64) -> Option<u64> {
    let pages = RefCell::new(HashMap::new());
    move |address| {
        let (mut pages, offset) = (pages.borrow_mut(), address % PAGE_BYTES);
        let read = |start: &u64| read_memory(tid, *start, PAGE_BYTES as usize);
        word_in(pages.entry(address - offset).or_insert_with_key(read), offset)
    }
}

/// The stack of a sample of thread `tid`. `copy` gives its words by their index from the stack pointer.
///
/// One large frame can fill the copy. The frames outside it are then read from the running thread, if
/// that still seems to be in the same call. That cannot be proved, so the stack says where they begin.
pub fn stack_of_sample(
    tid: u32,
    registers: Registers,
    copy: Memory<'_>,
    space: &AddressSpace,
    nanos: u64,
    unwinder: &mut Unwinder,
) -> Stack {
    let (outermost, ran_out) = (Cell::new(None), Cell::new(false));
    let copied = |address: u64| {
        let offset = address.checked_sub(registers[STACK_POINTER]).filter(|it| it % 8 == 0)?;
        let word = copy(offset / 8);
        outermost.set(outermost.get().max(word.map(|word| (address, word))));
        ran_out.set(ran_out.get() || word.is_none());
        word
    };
    let stack = unwinder.unwind(space, nanos, registers.map(Some), &copied);
    if !(stack.is_cut && ran_out.get()) {
        return stack;
    }
    let (live, last_return) = (live_memory(tid), outermost.get());
    let whole =
        unwinder.unwind(space, nanos, registers.map(Some), &|at| copied(at).or_else(|| live(at)));
    if whole.is_cut || last_return.is_some_and(|(address, word)| live(address) != Some(word)) {
        return stack;
    }
    Stack { read_later_from: Some(stack.frames.len()), ..whole }
}
