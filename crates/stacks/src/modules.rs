//! The programs and libraries that processes have mapped.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use addr2line::gimli::Reader;
use object::{Object, ObjectSection, ObjectSegment};
use solco_os::procfs::{self, Mapping};
use solco_os::sampling::read_own_memory;

use super::debug_frame::DebugFrame;
use super::image::{Elf, Image, Part};
use super::jit::JitProcess;
use super::loaded_image;
use super::symbols::Symbol;

pub(crate) const VDSO: &str = "[vdso]";
/// Further ones are not read, so their stacks are cut.
const MAX_MODULES: usize = 4096;

/// A section's address, and its bytes.
pub type Section = (u64, Part);

/// A program or library. If its file cannot be read, it has only its path, and its addresses are
/// offsets in that file.
#[derive(Default)]
pub struct Module {
    /// A build that is loaded again from the same path has the same one.
    pub id: u64,
    pub path: String,
    /// In hexadecimal.
    pub build_id: String,
    pub image: Arc<Image>,
    /// Each one's place in the file, and its address.
    pub(crate) segments: Vec<(Range<u64>, u64)>,
    pub eh_frame: Option<Section>,
    pub eh_frame_hdr: Option<Section>,
    pub(crate) debug_frame: Option<DebugFrame>,
    /// Where a program starts.
    pub(crate) entry: Option<u64>,
    /// If the image has no sections to find them in.
    pub(crate) exports: Vec<Symbol>,
    /// Set for the code that has no file. Its addresses are those in this process.
    pub(crate) jit: Option<JitProcess>,
}

/// `None` if it is missing or compressed.
pub fn section_of(image: &Arc<Image>, elf: &Elf<'_>, name: &str) -> Option<Section> {
    let section = elf.section_by_name(name)?;
    let range = section.compressed_file_range().ok()?;
    (range.format == object::CompressionFormat::None).then_some(())?;
    let end = range.offset.checked_add(range.compressed_size)?;
    Some((section.address(), image.part(range.offset as usize..end as usize)?))
}

pub fn build_id_of(elf: &Elf<'_>) -> String {
    hexadecimal(elf.build_id().ok().flatten().unwrap_or_default())
}

pub fn hexadecimal(build_id: &[u8]) -> String {
    build_id.iter().take(64).map(|byte| format!("{byte:02x}")).collect()
}

/// Whether a JIT may have made it. The kernel calls it `//anon` in some places, and nothing in others.
fn is_made_at_run_time(mapping: &Mapping) -> bool {
    mapping.name.is_empty()
        || ["//anon", "[anon", "[heap]"].iter().any(|it| mapping.name.starts_with(it))
}

/// The file behind `mapping`, unless its name now leads to another.
fn image_of(mapping: &Mapping, pid: u32) -> Option<Image> {
    if mapping.name == VDSO {
        // All processes have the same.
        let own =
            procfs::code_mappings(std::process::id()).into_iter().find(|it| it.name == VDSO)?;
        let Range { start, end } = own.addresses;
        return Some(Image::of_bytes(&read_own_memory(start, (end - start) as usize)));
    }
    let name =
        Some(&mapping.name).filter(|name| name.starts_with('/') && !name.starts_with("//"))?;
    let paths = [name.clone(), format!("/proc/{pid}/root{name}"), format!("/proc/{pid}/exe")];
    let is_same =
        |path: &&String| std::fs::metadata(path).is_ok_and(|it| it.ino() == mapping.inode);
    // An overlay can give a file two inode numbers. A file that was replaced has "(deleted)" in its name.
    let is_unchanged = || procfs::code_mappings(pid).contains(mapping);
    let path = paths.iter().find(is_same).or_else(|| paths.get(1).filter(|_| is_unchanged()))?;
    Image::open(path.as_ref())
}

impl Module {
    /// `serial` tells it from others at its path, if no build id does.
    fn load(serial: u64, mapping: &Mapping, pid: u32) -> Self {
        if is_made_at_run_time(mapping) {
            let id = BuildHasherDefault::<DefaultHasher>::default().hash_one(serial);
            return Self { id, jit: Some(JitProcess::new(pid)), ..Self::default() };
        }
        let image = image_of(mapping, pid);
        let loaded = (image.is_none() && mapping.inode != 0)
            .then(|| loaded_image::module(mapping, pid))
            .flatten();
        let image = Arc::new(image.unwrap_or_default());
        let read = image.with_elf(|elf| {
            let segments = elf.segments().map(|segment| {
                let (start, length) = segment.file_range();
                (start..start.saturating_add(length), segment.address())
            });
            Self {
                build_id: build_id_of(elf),
                image: Arc::clone(&image),
                segments: segments.collect(),
                eh_frame: section_of(&image, elf, ".eh_frame"),
                eh_frame_hdr: section_of(&image, elf, ".eh_frame_hdr"),
                debug_frame: section_of(&image, elf, ".debug_frame")
                    .map(|it| DebugFrame::new(it.1)),
                entry: Some(elf.entry()),
                ..Self::default()
            }
        });
        // The image still tells when the file changes.
        let module = read.or(loaded).unwrap_or(Self { image, ..Self::default() });
        let serial = module.build_id.is_empty().then_some(serial);
        let identity = (&mapping.name, &module.build_id, module.image.bytes(), serial);
        let id = BuildHasherDefault::<DefaultHasher>::default().hash_one(identity);
        Self { id, path: mapping.name.clone(), ..module }
    }

    pub fn is_overwritten(&self) -> bool {
        self.image.is_overwritten()
    }

    /// Whether what an address is in can change while it is mapped.
    pub fn is_volatile(&self) -> bool {
        self.jit.is_some() || self.is_overwritten()
    }

    /// The address of a place in its file.
    pub fn address_of(&self, offset: u64) -> u64 {
        let segment = self.segments.iter().find(|(offsets, _)| offsets.contains(&offset));
        segment.map_or(offset, |(offsets, address)| address.wrapping_add(offset - offsets.start))
    }

    /// Up to `most` bytes from `address` on.
    pub fn code_at(&self, address: u64, most: u64) -> Vec<u8> {
        let bytes = self.segments.iter().find_map(|(offsets, start)| {
            let offset = offsets.start.checked_add(address.checked_sub(*start)?)?;
            let end = offsets.end.min(offset.saturating_add(most));
            let part =
                self.image.part(offset as usize..end as usize).filter(|it| !it.is_empty())?;
            Some(part.to_slice().ok()?.into_owned())
        });
        bytes.unwrap_or_default()
    }
}

/// Each file is read once, however many processes have it.
#[derive(Default)]
pub struct Modules {
    /// By path and inode, or else by pid, each with the value that `requests` had at its last one.
    known: HashMap<(String, u64), (Arc<Module>, u64)>,
    requests: u64,
    unknown: Arc<Module>,
}

impl Modules {
    pub fn get(&mut self, mapping: &Mapping, pid: u32) -> Arc<Module> {
        self.requests += 1;
        let key = match is_made_at_run_time(mapping) {
            true => (String::new(), pid.into()),
            false => (mapping.name.clone(), mapping.inode),
        };
        let module = match self.known.remove(&key) {
            Some((known, _)) if !known.is_overwritten() => known,
            _ if self.known.len() >= MAX_MODULES => return Arc::clone(&self.unknown),
            _ => Arc::new(Module::load(self.requests, mapping, pid)),
        };
        self.known.insert(key, (Arc::clone(&module), self.requests));
        module
    }

    /// Lets go of those that no process has any more, but for the latest `kept`, which may come back.
    pub fn forget_unused(&mut self, kept: usize) {
        let is_unused = |module: &Arc<Module>| Arc::strong_count(module) == 1;
        let unused = self.known.values().filter(|(module, _)| is_unused(module));
        let mut requests: Vec<_> = unused.map(|(_, request)| *request).collect();
        requests.sort_unstable();
        if let Some(last) = requests.iter().nth_back(kept) {
            self.known.retain(|_, (module, request)| *request > *last || !is_unused(module));
        }
    }
}
