//! What unwinding must know of x86-64's machine code.
//!
//! For a blocked thread the kernel tells only the stack pointer and the program counter. But Rust's std, and some
//! systems' libc, are compiled so that their frames can be found only from the frame pointer. That points just below
//! the function's return address.

use solco_os::sampling::read_memory;

use crate::code::{Code, MAX_FRAME_BYTES};
use crate::modules::Module;
use crate::rule::Rule;
use crate::unwind::{PROGRAM_COUNTER, STACK_POINTER};

pub const VENDOR: addr2line::gimli::Vendor = addr2line::gimli::Vendor::Default;

/// Enough for a function's prologue.
const CODE_BYTES: u64 = 64;

/// The rule for code that is known by the instructions after `address`.
pub fn known_rule(module: &Module, address: u64) -> Option<Rule> {
    // CPython's trampolines keep no frame pointer.
    const DROP_ONE_WORD_AND_RETURN: [u8; 5] = [0x48, 0x83, 0xc4, 0x08, 0xc3];
    // musl has no right tables for these two.
    const EXIT_THREAD: [u8; 8] = [0x89, 0xc7, 0x31, 0xc0, 0xb0, 0x3c, 0x0f, 0x05];
    const RETURN_FROM_SIGNAL: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
    /// The registers as a `ucontext_t` has them, from its sixth word on.
    const SAVED: [usize; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];

    let next = address.checked_add(1)?;
    if let Some(jit) = &module.jit {
        return (read_memory(jit.pid, next, DROP_ONE_WORD_AND_RETURN.len())
            == DROP_ONE_WORD_AND_RETURN)
            .then(|| Rule::saved_at(STACK_POINTER, 16, [(PROGRAM_COUNTER, -8)]));
    }
    let rest = module.code_at(next, RETURN_FROM_SIGNAL.len() as u64);
    if rest == RETURN_FROM_SIGNAL {
        let saved = SAVED.into_iter().zip((40..).step_by(8));
        return Some(Rule::saved_at(STACK_POINTER, 0, saved).of_signal());
    }
    rest.starts_with(&EXIT_THREAD).then(Rule::root)
}

fn relative(next_instruction: u64, offset: [u8; 4]) -> u64 {
    next_instruction.wrapping_add_signed(i32::from_le_bytes(offset).into())
}

fn without_landing_pad(code: &[u8]) -> &[u8] {
    code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(code)
}

/// Where a stub of the linker's at `address` jumps to.
fn through_stub(code: Code<'_>, address: u64) -> Option<u64> {
    let stub = code.at(address, CODE_BYTES);
    let jump = without_landing_pad(&stub);
    let jump = jump.strip_prefix(&[0xf2]).unwrap_or(jump);
    let (offset, rest) = jump.strip_prefix(&[0xff, 0x25])?.split_first_chunk()?;
    (code.memory)(relative(address + (stub.len() - rest.len()) as u64, *offset))
}

/// Whether the instruction before `return_address` is a call of `function`.
fn follows_call(code: Code<'_>, return_address: u64, function: u64) -> bool {
    match code.at(return_address.wrapping_sub(6), 6).first_chunk::<6>() {
        Some([0xff, 0x15, offset @ ..]) => {
            (code.memory)(relative(return_address, *offset)) == Some(function)
        }
        Some([_, 0xe8, offset @ ..]) => {
            let target = relative(return_address, *offset);
            target == function || through_stub(code, target) == Some(function)
        }
        _ => false,
    }
}

/// How far a usual prologue moves the stack pointer after it has set the frame pointer.
fn frame_bytes(function: &[u8]) -> Option<u64> {
    let mut rest = without_landing_pad(function).strip_prefix(&[0x55, 0x48, 0x89, 0xe5])?;
    let mut bytes = 0;
    while let [0x50..=0x57, after @ ..] | [0x41, 0x50..=0x57, after @ ..] = rest {
        (rest, bytes) = (after, bytes + 8);
    }
    Some(match *rest {
        [0x48, 0x83, 0xec, more, ..] => bytes + u64::from(more),
        [0x48, 0x81, 0xec, a, b, c, d, ..] => bytes + u64::from(u32::from_le_bytes([a, b, c, d])),
        _ => bytes,
    })
}

/// The frame pointer of the function that starts at `function`.
pub fn frame_pointer(code: Code<'_>, function: u64, stack_pointer: u64) -> Option<u64> {
    // A frame pointer is a multiple of 16.
    let places = (stack_pointer.checked_next_multiple_of(16)?..)
        .step_by(16)
        .take(MAX_FRAME_BYTES as usize / 16);
    let mut places = places.map_while(|place| Some((place, (code.memory)(place.checked_add(8)?)?)));
    let proven = places.find(|(_, address)| follows_call(code, *address, function));
    // A call through a register proves nothing, so then the prologue must tell.
    let from_prologue = || {
        let place = stack_pointer.checked_add(frame_bytes(&code.at(function, CODE_BYTES))?)?;
        let is_code = !code.at((code.memory)(place.checked_add(8)?)?, 1).is_empty();
        (place % 16 == 0 && is_code).then_some(place)
    };
    proven.map(|(place, _)| place).or_else(from_prologue)
}

/// A call leaves its return address on the stack, so there is no link register to miss.
pub fn missing_link(_: Code<'_>, _leaf: u64, _stack_pointer: u64) -> Option<crate::unwind::Link> {
    None
}
