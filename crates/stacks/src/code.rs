//! A process's machine code and memory, for where the tables alone cannot unwind a stack.

use super::space::AddressSpace;

/// Gives the word at an address, if it is known.
pub type Memory<'a> = &'a dyn Fn(u64) -> Option<u64>;

/// How far above the stack pointer a return address is looked for.
pub const MAX_FRAME_BYTES: u64 = 16 << 10;

/// A process at the boot time `nanos`.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub space: &'a AddressSpace,
    pub nanos: u64,
    pub memory: Memory<'a>,
}

impl Code<'_> {
    /// Up to `most` bytes from `address` on. It is empty unless that is in a module.
    pub fn at(self, address: u64, most: u64) -> Vec<u8> {
        let found = self.space.find(address, self.nanos);
        found.map(|(module, address)| module.code_at(address, most)).unwrap_or_default()
    }
}
