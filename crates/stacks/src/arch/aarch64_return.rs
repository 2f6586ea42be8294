//! Unwinds Arm code that has no table, by following its instructions to its return.
//!
//! Neither the kernel's `clock_gettime` nor the linker's stubs have one there. Their instructions are simple.

use std::collections::HashSet;

use solco_os::sampling::arch::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};

use super::{JUMP, field, signed, target_of};
use crate::rule::Rule;

const MAX_STEPS: usize = 2000;

/// Gives the instruction at an address.
pub(super) type Instructions<'a> = &'a dyn Fn(u64) -> Option<u32>;

/// One way through a function. Offsets are from the stack pointer at its start.
#[derive(Clone, Copy, Default)]
struct Way {
    address: u64,
    stack_pointer: i64,
    /// The frame pointer and the link register are saved only on the way, so they are still in their registers.
    saves_frame: bool,
    /// Where the two are loaded from.
    frame: Option<i64>,
}

impl Way {
    /// Notes what `step` does to the stack. `None` if that cannot be told.
    fn after(mut self, step: u32) -> Option<Self> {
        let (first, is_from_stack) = (field(step, 0, 5), field(step, 5, 5) == 31);
        if step & 0xbf80_03ff == 0x9100_03ff {
            let bytes = (field(step, 10, 12) << (12 * field(step, 22, 1))) as i64;
            self.stack_pointer += if field(step, 30, 1) == 0 { bytes } else { -bytes };
        } else if [0x9100_001f, 0x9200_001f].contains(&(step & 0xbf80_001f))
            || step & 0xbfe0_001f == 0x8b20_001f
        {
            // The stack pointer comes from another register.
            return None;
        } else if is_from_stack && step & 0x3a00_0000 == 0x2800_0000 {
            // A pair. Mode 1 moves the stack pointer after the access, and mode 3 before it.
            let (is_vector, mode) = (field(step, 26, 1) == 1, field(step, 23, 2));
            let size = if is_vector { field(step, 30, 2) } else { field(step, 31, 1) };
            let offset = signed(field(step, 15, 7), 7) * (4 << size);
            let place = self.stack_pointer + if mode == 1 { 0 } else { offset };
            self.stack_pointer += if mode % 2 == 1 { offset } else { 0 };
            if !is_vector && (first, field(step, 10, 5)) == (29, 30) {
                let is_load = field(step, 22, 1) == 1;
                self.frame = (is_load && !self.saves_frame).then_some(place);
                self.saves_frame |= !is_load;
            }
        } else if is_from_stack && step & 0x3b20_0400 == 0x3800_0400 {
            // One register, with a move of the stack pointer.
            self.stack_pointer += signed(field(step, 12, 9), 9);
            (first < 29).then_some(())?;
        }
        Some(self)
    }

    fn rule(self) -> Rule {
        let saved = self.frame.map(|place| place - self.stack_pointer);
        let saved =
            saved.into_iter().flat_map(|it| [(FRAME_POINTER, it), (RETURN_ADDRESS, it + 8)]);
        Rule::saved_at(STACK_POINTER, self.stack_pointer, saved)
    }
}

/// How far a branch with a condition leads.
fn branch_offset(step: u32) -> Option<i64> {
    if step & 0xff00_0000 == 0x5400_0000 || step & 0x7e00_0000 == 0x3400_0000 {
        Some(4 * signed(field(step, 5, 19), 19))
    } else {
        (step & 0x7e00_0000 == 0x3600_0000).then(|| 4 * signed(field(step, 5, 14), 14))
    }
}

fn way_to_return(code: Instructions<'_>, address: u64) -> Option<Way> {
    let (mut ways, mut seen) = (vec![Way { address, ..Way::default() }], HashSet::new());
    while let Some(way) = ways.pop().filter(|_| seen.len() < MAX_STEPS) {
        let Some(step) = code(way.address).filter(|_| seen.insert(way.address)) else { continue };
        // `ret`, and its two forms that check a signature.
        if [0xd65f_03c0, 0xd65f_0bff, 0xd65f_0fff].contains(&step) {
            return Some(way);
        }
        // A jump through a register, or a trap.
        let is_dead_end =
            step & 0xfeff_f000 == 0xd61f_0000 || step >> 21 == 0x6a1 || step >> 16 == 0;
        let Some(way) = way.after(step).filter(|_| !is_dead_end) else { continue };
        let aside = branch_offset(step).map(|offset| way.address.wrapping_add_signed(offset));
        let next = target_of(JUMP, step, way.address).unwrap_or(way.address.wrapping_add(4));
        ways.extend(aside.into_iter().chain([next]).map(|address| Way { address, ..way }));
    }
    None
}

/// For code that saves the link register beside the frame pointer, and all of whose calls return.
pub(super) fn rule_from(code: Instructions<'_>, address: u64) -> Option<Rule> {
    way_to_return(code, address).map(Way::rule)
}

/// The rule at `address`, if that is in a stub of the linker's, which works only with x16 and x17.
pub(super) fn rule_in_stub(code: Instructions<'_>, address: u64) -> Option<Rule> {
    let is_hint = |step: &u32| step & 0xffff_f01f == 0xd503_201f;
    let mut steps = (address..).step_by(4).take(6).map_while(code);
    let last = steps.find(|step| !is_hint(step) && (step & 0x1e != 16 || step >> 26 & 7 == 5))?;
    [0xd61f_0200, 0xd61f_0220].contains(&last).then(|| Way::default().rule())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(code: &[u32]) -> impl Fn(u64) -> Option<u32> {
        |address| code.get(address as usize / 4).copied()
    }

    #[test]
    fn each_instruction_of_a_function_has_its_frame() {
        let function = [
            0xb400_0100, // cbz x0, to the last
            0xd100_83ff, // sub sp, sp, #32
            0xa9be_7bfd, // stp x29, x30, [sp, #-32]!
            0x9100_03fd, // mov x29, sp
            0x9400_0100, // bl
            0x35ff_ffe0, // cbnz w0, back
            0xa8c2_7bfd, // ldp x29, x30, [sp], #32
            0x9100_83ff, // add sp, sp, #32
            0xd65f_03c0, // ret
        ];
        let frame = |index: u64| {
            way_to_return(&at(&function), 4 * index).map(|it| (it.stack_pointer, it.frame)).unwrap()
        };
        let inside = (64, Some(0));
        assert_eq!(
            (0..9).map(frame).collect::<Vec<_>>(),
            [
                (0, None),
                (0, None),
                (32, None),
                inside,
                inside,
                inside,
                inside,
                (32, None),
                (0, None)
            ]
        );
        // mov sp, x29
        assert!(way_to_return(&at(&[0x9100_03bf, 0xd65f_03c0]), 0).is_none());
    }

    #[test]
    fn only_a_stub_is_taken_for_one() {
        // sub sp, sp, #32; adrp x16; ldr x17, [x16]; add x16, x16, #0; br x17
        let code = [0xd100_83ff, 0x9000_0010, 0xf940_0211, 0x9100_0210, 0xd61f_0220];
        let is_stub = |index: u64| rule_in_stub(&at(&code), 4 * index).is_some();
        assert_eq!((0..5).map(is_stub).collect::<Vec<_>>(), [false, true, true, true, true]);
    }
}
