//! What unwinding must know of 64-bit Arm's machine code.
//!
//! For a blocked thread the kernel tells only the stack pointer and the program counter. A function that calls no
//! other, such as the wrapper of a system call, has its return address only in the link register. So its caller must be
//! found another way: that has saved its own return address, which lies after a call that names it.

#[path = "aarch64_return.rs"]
mod to_return;

use std::ops::Range;

use addr2line::gimli::{UnwindContext, Vendor};
use solco_os::sampling::arch::{REGISTERS, without_signature};

use crate::code::{Code, MAX_FRAME_BYTES};
use crate::modules::{Module, VDSO};
use crate::rule::{Rule, function_at};
use crate::unwind::{FRAME_POINTER, Link, STACK_POINTER};

/// Its tables say where return addresses are signed.
pub const VENDOR: Vendor = Vendor::AArch64;

/// A longer function is searched only so far.
const MAX_FUNCTION_BYTES: u64 = 256 << 10;
/// Only a function this short is taken for one that may pass its call on.
const MAX_WRAPPER_BYTES: u64 = 512;
/// Some functions set up their frame only after their quick cases.
const PROLOGUE_BYTES: u64 = 1024;

const JUMP: u32 = 0x1400_0000;
const CALL: u32 = 0x9400_0000;
const LANDING_PAD: u32 = 0xd503_245f;

fn instructions(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}

/// So many bits of `instruction`, from bit `lowest` on.
fn field(instruction: u32, lowest: u32, bits: u32) -> u64 {
    u64::from(instruction >> lowest) & ((1 << bits) - 1)
}

fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

/// The rule for code that is known by its instructions, since it has no table.
pub fn known_rule(module: &Module, address: u64) -> Option<Rule> {
    const RETURN_FROM_SIGNAL: [u32; 2] = [0xd280_1168, 0xd400_0001];
    /// What musl does once a thread's function has returned.
    const EXIT_THREAD: [u32; 2] = [0xd280_0ba8, 0xd400_0001];
    /// The `siginfo_t` and the start of the `ucontext_t` come first.
    const FIRST_REGISTER: i64 = 128 + 184;
    let next = address.checked_next_multiple_of(4)?;
    let code = |address| instructions(&module.code_at(address, 4)).next();
    if instructions(&module.code_at(next, 8)).eq(RETURN_FROM_SIGNAL) {
        let saved = (0..REGISTERS).map(|register| (register, FIRST_REGISTER + 8 * register as i64));
        Some(Rule::saved_at(STACK_POINTER, 0, saved).of_signal())
    } else if instructions(&module.code_at(next, 8)).eq(EXIT_THREAD) && next != address {
        Some(Rule::root())
    } else if function_at(module, address).is_some() {
        None
    } else if module.path == VDSO {
        to_return::rule_from(&code, next)
    } else {
        // No call returns into a stub.
        to_return::rule_in_stub(&code, next).filter(|_| next == address)
    }
}

/// Where the `instruction` at `address` leads, if it is a `JUMP` or a `CALL` as `kind` says.
fn target_of(kind: u32, instruction: u32, address: u64) -> Option<u64> {
    (instruction & 0xfc00_0000 == kind)
        .then(|| address.wrapping_add_signed(4 * signed(field(instruction, 0, 26), 26)))
}

fn takes_page_into_x16(instruction: u32) -> bool {
    instruction & 0x9f00_001f == 0x9000_0010
}

/// Where a stub of the linker's at `address` jumps to: it takes a page into x16, and loads or adds the rest.
fn through_stub(code: Code<'_>, address: u64) -> Option<u64> {
    let stub = code.at(address, 12);
    let mut steps =
        instructions(&stub).zip((address..).step_by(4)).skip_while(|it| it.0 == LANDING_PAD);
    let (page, place) = steps.next().filter(|it| takes_page_into_x16(it.0))?;
    let pages = signed(field(page, 5, 19) << 2 | field(page, 29, 2), 21);
    let (page, (rest, _)) = ((place & !0xfff).wrapping_add_signed(pages << 12), steps.next()?);
    match rest & 0xffc0_03ff {
        0xf940_0211 => (code.memory)(page.wrapping_add(8 * field(rest, 10, 12))),
        0x9100_0210 => Some(page.wrapping_add(field(rest, 10, 12))),
        _ => None,
    }
}

/// The addresses of the function that `address` is in.
fn extent(code: Code<'_>, address: u64) -> Option<Range<u64>> {
    let (module, within) = code.space.find(address, code.nanos)?;
    let Range { start, end } = function_at(module, within)?;
    let base = address.wrapping_sub(within);
    Some(base.wrapping_add(start)..base.wrapping_add(end))
}

/// Each instruction of `function`, and its place.
fn body(code: Code<'_>, function: &Range<u64>) -> Vec<(u32, u64)> {
    let bytes =
        code.at(function.start, function.end.wrapping_sub(function.start).min(MAX_FUNCTION_BYTES));
    instructions(&bytes).zip((function.start..).step_by(4)).collect()
}

/// The functions that a call of `target` can be in, since wrappers may have jumped on.
fn reached_by(code: Code<'_>, target: u64) -> Vec<u64> {
    let past_stub = |target| through_stub(code, target).unwrap_or(target);
    let mut reached = vec![past_stub(target)];
    for index in 0..4 {
        let function = reached.get(index).and_then(|start| extent(code, *start));
        let Some(function) =
            function.filter(|it| it.end.wrapping_sub(it.start) <= MAX_WRAPPER_BYTES)
        else {
            continue;
        };
        for (step, place) in body(code, &function) {
            if takes_page_into_x16(step) {
                reached.extend(through_stub(code, place));
            }
            reached.extend(
                target_of(JUMP, step, place).filter(|it| !function.contains(it)).map(past_stub),
            );
        }
    }
    reached
}

/// The instruction before a word of the stack, if that is an address in the code, and its place.
fn before(code: Code<'_>, word: u64) -> Option<(u32, u64)> {
    let place = without_signature(word).checked_sub(4).filter(|place| place % 4 == 0)?;
    Some((instructions(&code.at(place, 4)).next()?, place))
}

/// The functions that `word` can be the return address of.
fn returning_to(code: Code<'_>, word: u64) -> Vec<u64> {
    let target = before(code, word).and_then(|(step, place)| target_of(CALL, step, place));
    target.map(|target| reached_by(code, target)).unwrap_or_default()
}

/// How far the frame pointer is above the stack pointer once a usual prologue has run.
fn frame_bytes(function: &[u8]) -> Option<u64> {
    let immediate = |step| field(step, 10, 12) << (12 * field(step, 22, 1));
    let mut steps = instructions(function).skip_while(|step| step & 0xff80_03ff != 0x9100_03fd);
    let above = immediate(steps.next()?);
    let is_branch = |step: &u32| step >> 26 & 7 == 5;
    let rest = steps.take_while(|step| !is_branch(step));
    Some(above + rest.filter(|step| step & 0xff80_03ff == 0xd100_03ff).map(immediate).sum::<u64>())
}

/// The places above `stack_pointer` at which a return address may be, and their words.
fn words_above(code: Code<'_>, stack_pointer: u64) -> impl Iterator<Item = (u64, u64)> {
    let places = (stack_pointer..stack_pointer.saturating_add(MAX_FRAME_BYTES)).step_by(8);
    places.map_while(move |place| Some((place, (code.memory)(place)?)))
}

/// The frame pointer of the function that starts at `function`. It points just below the saved return address.
pub fn frame_pointer(code: Code<'_>, function: u64, stack_pointer: u64) -> Option<u64> {
    let from_prologue = || {
        let place = stack_pointer.checked_add(frame_bytes(&code.at(function, PROLOGUE_BYTES))?)?;
        let word = (code.memory)(place.checked_add(8)?)?;
        let is_through_register = before(code, word)?.0 & 0xfeff_f000 == 0xd63f_0000;
        (is_through_register || !returning_to(code, word).is_empty()).then_some(place)
    };
    // A frame that grows as the function runs can be told only by the call that made it.
    let proven = || {
        let mut words = words_above(code, stack_pointer).skip(1);
        words
            .find(|(_, word)| returning_to(code, *word).contains(&function))
            .map(|(place, _)| place - 8)
    };
    from_prologue().or_else(proven)
}

/// The link register of the function that starts at `leaf`.
///
/// The stack also has return addresses that are stale. One counts only if its function calls the leaf, and keeps its
/// return address at that very place when it does.
pub fn missing_link(code: Code<'_>, leaf: u64, stack_pointer: u64) -> Option<Link> {
    let mut context = UnwindContext::new();
    let mut link_in = |caller: u64, place: u64| {
        let mut calls = body(code, &extent(code, caller)?);
        calls.retain(|(step, place)| {
            target_of(CALL, *step, *place)
                .is_some_and(|target| reached_by(code, target).contains(&leaf))
        });
        let (_, call) = *calls.first()?;
        let (module, address) = code.space.find(call, code.nanos)?;
        let (register, offset) =
            Rule::find(module, address, &mut context)?.place_of_return_address()?;
        let base = match register {
            FRAME_POINTER => frame_pointer(code, caller, stack_pointer)?,
            STACK_POINTER => stack_pointer,
            _ => return None,
        };
        (base.wrapping_add_signed(offset) == place)
            .then_some(Link { return_address: call + 4, is_exact: calls.len() == 1 })
    };
    words_above(code, stack_pointer).find_map(|(place, word)| {
        returning_to(code, word).into_iter().find_map(|caller| link_in(caller, place))
    })
}
