//! What is left of a library whose file was deleted: the parts that its process has mapped.
//!
//! Those lack the table of sections. But the program headers lead to the tables for unwinding, to the exported symbols
//! and to the build id, which finds any debug file.

use std::ops::Range;
use std::sync::Arc;

use object::elf::{self, Dyn64, FileHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, pod};
use solco_os::procfs::{self, Mapping};
use solco_os::sampling::read_memory;

use super::image::Image;
use super::modules::{Module, hexadecimal};
use super::symbols::Symbol;

const MAX_BYTES: u64 = 512 << 20;
const ENDIAN: Endianness = Endianness::Little;

/// The file's bytes, with zeros for those that are not mapped. Also returns where it was loaded.
fn copy(mapping: &Mapping, pid: u32) -> Option<(Vec<u8>, u64)> {
    let (parts, mut bytes) = (procfs::parts_of(pid, mapping), Vec::new());
    for Mapping { addresses, offset, .. } in &parts {
        let end =
            offset.checked_add(addresses.end - addresses.start).filter(|end| *end <= MAX_BYTES)?;
        let part = read_memory(pid, addresses.start, (end - offset) as usize);
        bytes.resize(bytes.len().max(*offset as usize + part.len()), 0);
        bytes[*offset as usize..][..part.len()].copy_from_slice(&part);
    }
    Some((bytes, parts.first()?.addresses.start))
}

pub fn module(mapping: &Mapping, pid: u32) -> Option<Module> {
    let (bytes, start) = copy(mapping, pid)?;
    let (data, image) = (bytes.as_slice(), Arc::new(Image::of_bytes(&bytes)));
    let headers =
        FileHeader64::<Endianness>::parse(data).ok()?.program_headers(ENDIAN, data).ok()?;
    let of_type = |kind| headers.iter().filter(move |it| it.p_type(ENDIAN) == kind);
    let place = |it: &elf::ProgramHeader64<Endianness>| {
        (
            it.p_offset(ENDIAN)..it.p_offset(ENDIAN).saturating_add(it.p_filesz(ENDIAN)),
            it.p_vaddr(ENDIAN),
        )
    };
    let segments: Vec<_> = of_type(elf::PT_LOAD).map(place).collect();
    // From this address to the end of its segment.
    let from = |address: u64| -> Option<Range<usize>> {
        segments.iter().find_map(|(offsets, start)| {
            let offset = offsets
                .start
                .checked_add(address.checked_sub(*start)?)
                .filter(|it| offsets.contains(it))?;
            Some(offset as usize..offsets.end as usize)
        })
    };
    let section = |address: u64| Some((address, image.part(from(address)?)?));

    let index = of_type(elf::PT_GNU_EH_FRAME).next().map(|it| it.p_vaddr(ENDIAN));
    // Linkers give the table's place as four bytes, counted from where those lie.
    let frames = index.and_then(|index| match *data.get(from(index)?)?.first_chunk()? {
        [1, 0x1b, _, _, a, b, c, d] => {
            (index + 4).checked_add_signed(i32::from_le_bytes([a, b, c, d]).into())
        }
        _ => None,
    });
    let mut notes = of_type(elf::PT_NOTE).filter_map(|it| it.notes(ENDIAN, data).ok()?);
    let build_id = notes.find_map(|mut notes| {
        let mut notes = std::iter::from_fn(|| notes.next().ok()?);
        notes
            .find(|it| it.name() == elf::ELF_NOTE_GNU && it.n_type(ENDIAN) == elf::NT_GNU_BUILD_ID)
            .map(|it| it.desc())
    });

    let entries: &[Dyn64<Endianness>] =
        of_type(elf::PT_DYNAMIC).find_map(|it| it.dynamic(ENDIAN, data).ok()?).unwrap_or_default();
    // glibc has turned these into addresses in the process.
    let table = |tag| {
        let address = entries.iter().find(|it| it.d_tag.get(ENDIAN) == tag)?.d_val.get(ENDIAN);
        from(address.checked_sub(start).unwrap_or(address))
    };
    let exports = table(elf::DT_SYMTAB).zip(table(elf::DT_STRTAB)).and_then(|(symbols, names)| {
        // Nothing tells their number, but another table follows them.
        let next = [elf::DT_STRTAB, elf::DT_VERSYM, elf::DT_GNU_HASH, elf::DT_HASH]
            .into_iter()
            .filter_map(table);
        let end = next.map(|it| it.start).filter(|it| *it > symbols.start).min()?;
        let count = (end - symbols.start) / size_of::<Sym64<Endianness>>();
        let (symbols, _) = pod::slice_from_bytes(data.get(symbols)?, count).ok()?;
        Some(
            symbols.iter().filter_map(|symbol| Symbol::of(symbol, &image, names.clone())).collect(),
        )
    });
    Some(Module {
        build_id: hexadecimal(build_id.unwrap_or_default()),
        eh_frame: frames.and_then(section),
        eh_frame_hdr: index.and_then(section),
        exports: exports.unwrap_or_default(),
        segments,
        image,
        ..Module::default()
    })
}
