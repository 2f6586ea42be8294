//! Works out the frame pointer of a function in a thread that is blocked.
//!
//! For such a thread the kernel tells only the stack pointer and the program counter. But Rust's std,
//! and some systems' libc, are compiled so that their frames can be found only from that register. It
//! points just below the function's return address.

use super::space::AddressSpace;

/// How far above the stack pointer the return address is looked for.
const MAX_FRAME_BYTES: u64 = 16 << 10;

type Space<'a> = (&'a AddressSpace, u64);
type Memory<'a> = &'a dyn Fn(u64) -> Option<u64>;

fn code((space, nanos): Space<'_>, address: u64) -> Vec<u8> {
    space.find(address, nanos).map(|(module, address)| module.code_at(address)).unwrap_or_default()
}

fn relative(next_instruction: u64, offset: [u8; 4]) -> u64 {
    next_instruction.wrapping_add_signed(i32::from_le_bytes(offset).into())
}

fn without_landing_pad(code: &[u8]) -> &[u8] {
    code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(code)
}

/// Where a stub of the linker's at `address` jumps to.
fn through_stub(space: Space<'_>, address: u64, memory: Memory<'_>) -> Option<u64> {
    let stub = code(space, address);
    let jump = without_landing_pad(&stub);
    let jump = jump.strip_prefix(&[0xf2]).unwrap_or(jump);
    let (offset, rest) = jump.strip_prefix(&[0xff, 0x25])?.split_first_chunk()?;
    memory(relative(address + (stub.len() - rest.len()) as u64, *offset))
}

/// Whether the instruction before `return_address` is a call of `function`.
fn follows_call(space: Space<'_>, return_address: u64, function: u64, memory: Memory<'_>) -> bool {
    match code(space, return_address.wrapping_sub(6)).first_chunk::<6>() {
        Some([0xff, 0x15, offset @ ..]) => {
            memory(relative(return_address, *offset)) == Some(function)
        }
        Some([_, 0xe8, offset @ ..]) => {
            let target = relative(return_address, *offset);
            target == function || through_stub(space, target, memory) == Some(function)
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
pub fn find(
    space: Space<'_>,
    function: u64,
    stack_pointer: u64,
    memory: Memory<'_>,
) -> Option<u64> {
    // A frame pointer is a multiple of 16.
    let places = (stack_pointer.checked_next_multiple_of(16)?..)
        .step_by(16)
        .take(MAX_FRAME_BYTES as usize / 16);
    let mut places = places.map_while(|place| Some((place, memory(place.checked_add(8)?)?)));
    let proven = places.find(|(_, address)| follows_call(space, *address, function, memory));
    // A call through a register proves nothing, so then the prologue must tell.
    let from_prologue = || {
        let place = stack_pointer.checked_add(frame_bytes(&code(space, function))?)?;
        let is_code = !code(space, memory(place.checked_add(8)?)?).is_empty();
        (place % 16 == 0 && is_code).then_some(place)
    };
    proven.map(|(place, _)| place).or_else(from_prologue)
}
