//! The unwind tables in a module's debug info. musl has no others.

use std::ops::Range;
use std::sync::OnceLock;

use addr2line::gimli::{
    self, BaseAddresses, CieOrFde, DebugFrameOffset, FrameDescriptionEntry, UnwindSection,
};

use super::arch;
use super::image::Part;

pub struct DebugFrame {
    pub section: gimli::DebugFrame<Part>,
    /// Each function's addresses and the offset of its entry, in the order of the addresses.
    index: OnceLock<Vec<(Range<u64>, usize)>>,
}

impl DebugFrame {
    pub fn new(bytes: Part) -> Self {
        let mut section = gimli::DebugFrame::from(bytes);
        section.set_address_size(8);
        section.set_vendor(arch::VENDOR);
        Self { section, index: OnceLock::new() }
    }

    fn make_index(&self) -> Vec<(Range<u64>, usize)> {
        let (bases, mut index) = (BaseAddresses::default(), Vec::new());
        let mut entries = self.section.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            // The linker leaves the entries of the functions that it has dropped, at address 0.
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(gimli::DebugFrame::cie_from_offset)
                && entry.initial_address() != 0
            {
                index.push((entry.initial_address()..entry.end_address(), entry.offset()));
            }
        }
        index.sort_unstable_by_key(|(addresses, _)| addresses.start);
        index
    }

    /// The entry for the function that `address` is in.
    pub fn entry_for(&self, address: u64) -> Option<FrameDescriptionEntry<Part>> {
        let index = self.index.get_or_init(|| self.make_index());
        let before = &index[..index.partition_point(|(addresses, _)| addresses.start <= address)];
        let (_, offset) = before.last().filter(|(addresses, _)| addresses.contains(&address))?;
        let (bases, offset) = (BaseAddresses::default(), DebugFrameOffset(*offset));
        self.section.fde_from_offset(&bases, offset, gimli::DebugFrame::cie_from_offset).ok()
    }
}
