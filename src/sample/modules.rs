//! The programs and libraries that processes have mapped, and which address is in which.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSegment};

use crate::os::sampling::code_file::CodeFile;
use crate::os::sampling::procfs::{self, Mapping};
use crate::os::sampling::read_memory;

const VDSO: &str = "[vdso]";
/// Further ones are not read, so their stacks are cut.
const MAX_MODULES: usize = 4096;

/// A section's address, and where it lies in the file.
pub(super) type Section = (u64, Range<usize>);

/// A program or library. If its file cannot be read, it has only its path, and its addresses are
/// offsets in that file.
#[derive(Default)]
pub(super) struct Module {
    pub id: usize,
    pub path: String,
    /// In hexadecimal.
    pub build_id: String,
    file: Option<Image>,
    /// Each one's place in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    pub eh_frame: Option<Section>,
    pub eh_frame_hdr: Option<Section>,
}

enum Image {
    File(CodeFile),
    Copy(Vec<u8>),
}

impl Image {
    fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::File(file) => file.bytes(),
            Self::Copy(bytes) => Some(bytes),
        }
    }
}

pub(super) fn parse_elf(bytes: &[u8]) -> Option<ElfFile64<'_, Endianness>> {
    ElfFile64::parse(bytes).ok()
}

/// The file behind `mapping`, unless its name now leads to another.
fn file_of(mapping: &Mapping, pid: u32) -> Option<Image> {
    if mapping.name == VDSO {
        // All processes have the same.
        let own =
            procfs::code_mappings(std::process::id()).into_iter().find(|it| it.name == VDSO)?;
        let Range { start, end } = own.addresses;
        return Some(Image::Copy(read_memory(std::process::id(), start, (end - start) as usize)));
    }
    let name =
        Some(&mapping.name).filter(|name| name.starts_with('/') && !name.starts_with("//"))?;
    let paths = [name.clone(), format!("/proc/{pid}/root{name}"), format!("/proc/{pid}/exe")];
    let is_same =
        |path: &&String| std::fs::metadata(path).is_ok_and(|it| it.ino() == mapping.inode);
    // An overlay can give a file two inode numbers. A file that was replaced has "(deleted)" in its name.
    let is_unchanged = || procfs::code_mappings(pid).contains(mapping);
    let path = paths.iter().find(is_same).or_else(|| paths.get(1).filter(|_| is_unchanged()))?;
    CodeFile::open(path.as_ref()).ok().map(Image::File)
}

impl Module {
    fn load(id: usize, mapping: &Mapping, pid: u32) -> Self {
        let (path, file) = (mapping.name.clone(), file_of(mapping, pid));
        let Some(elf) = file.as_ref().and_then(|file| parse_elf(file.bytes()?)) else {
            return Self { id, path, ..Self::default() };
        };
        let section = |name| {
            let section = elf.section_by_name(name)?;
            let (start, length) = section.file_range()?;
            Some((section.address(), start as usize..start.checked_add(length)? as usize))
        };
        let segments = elf.segments().map(|segment| {
            let (start, length) = segment.file_range();
            (start..start.saturating_add(length), segment.address())
        });
        let build_id = elf.build_id().ok().flatten().unwrap_or_default().iter().take(64);
        let build_id = build_id.map(|byte| format!("{byte:02x}")).collect();
        let (segments, eh_frame, eh_frame_hdr) =
            (segments.collect(), section(".eh_frame"), section(".eh_frame_hdr"));
        Self { id, path, build_id, file, segments, eh_frame, eh_frame_hdr }
    }

    /// Empty once its file has been overwritten.
    pub fn bytes(&self) -> &[u8] {
        self.file.as_ref().and_then(Image::bytes).unwrap_or_default()
    }

    pub fn is_overwritten(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.bytes().is_none())
    }

    fn address_of(&self, offset: u64) -> u64 {
        let segment = self.segments.iter().find(|(offsets, _)| offsets.contains(&offset));
        segment.map_or(offset, |(offsets, address)| address.wrapping_add(offset - offsets.start))
    }

    /// The bytes from `address` on.
    pub fn code_at(&self, address: u64) -> &[u8] {
        let bytes = self.segments.iter().find_map(|(offsets, start)| {
            let offset = offsets.start.checked_add(address.checked_sub(*start)?)?;
            self.bytes()
                .get(offset as usize..offsets.end as usize)
                .filter(|bytes| !bytes.is_empty())
        });
        bytes.unwrap_or_default()
    }
}

/// Each file is read once, however many processes have it.
#[derive(Default)]
pub(super) struct Modules {
    known: HashMap<(String, u64), Arc<Module>>,
    loaded: usize,
    unknown: Arc<Module>,
}

impl Modules {
    fn get(&mut self, mapping: &Mapping, pid: u32) -> Arc<Module> {
        let key = (mapping.name.clone(), mapping.inode);
        if let Some(known) = self.known.get(&key).filter(|it| !it.is_overwritten()) {
            return Arc::clone(known);
        }
        if self.loaded == MAX_MODULES {
            return Arc::clone(&self.unknown);
        }
        self.loaded += 1;
        let module = Arc::new(Module::load(self.loaded, mapping, pid));
        self.known.insert(key, Arc::clone(&module));
        module
    }
}

#[derive(Clone)]
struct Area {
    mapping: Mapping,
    module: Arc<Module>,
    /// Before this boot time, something else may have been here.
    since: u64,
}

/// The code of one process. What is unmapped stays until something takes its place, for the samples
/// that come late.
#[derive(Clone, Default)]
pub(super) struct AddressSpace(BTreeMap<u64, Area>);

impl AddressSpace {
    /// Notes that `mapping` has been there since the boot time `nanos` at the latest.
    pub fn add(&mut self, mapping: Mapping, (pid, nanos): (u32, u64), modules: &mut Modules) {
        let Range { start, end } = mapping.addresses;
        let before =
            self.0.range(..end).rev().take_while(|(_, it)| it.mapping.addresses.end > start);
        let overlapping: Vec<_> = before.map(|(start, _)| *start).collect();
        let origin = |it: &Mapping| (it.inode, it.addresses.start.wrapping_sub(it.offset));
        let (mut since, mut module) = (0, None);
        for old_start in overlapping {
            let Some(old) = self.0.remove(&old_start) else { continue };
            // A change of rights on one page tells only of that page.
            let rests = [old_start..start, end..old.mapping.addresses.end];
            for addresses in rests.into_iter().filter(|rest| !rest.is_empty()) {
                let offset = old.mapping.offset.wrapping_add(addresses.start - old_start);
                let mapping = Mapping { addresses, offset, ..old.mapping.clone() };
                self.0.insert(mapping.addresses.start, Area { mapping, ..old.clone() });
            }
            // Its name may have changed, if the file was deleted.
            let is_same = origin(&old.mapping) == origin(&mapping) && !old.module.is_overwritten();
            since = since.max(if is_same { old.since } else { nanos });
            module = module.or(is_same.then_some(old.module));
        }
        let module = module.unwrap_or_else(|| modules.get(&mapping, pid));
        self.0.insert(start, Area { mapping, module, since });
    }

    /// Whether the modules that `is_meant` are still where they were.
    pub fn is_current(&self, pid: u32, is_meant: impl Fn(&Module) -> bool) -> bool {
        self.0.values().filter(|it| is_meant(&it.module)).all(|it| it.mapping.is_still_in(pid))
    }

    /// The module that had `address` at the boot time `nanos`, and the address in it.
    pub fn find(&self, address: u64, nanos: u64) -> Option<(&Arc<Module>, u64)> {
        let (start, area) = self.0.range(..=address).next_back()?;
        (area.mapping.addresses.contains(&address) && nanos >= area.since).then_some(())?;
        Some((
            &area.module,
            area.module.address_of(area.mapping.offset.wrapping_add(address - start)),
        ))
    }
}
