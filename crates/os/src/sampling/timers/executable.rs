//! Decides whether a program can load the preloaded library without harm.
//!
//! A loader that cannot use a library complains on stderr, or refuses to start the program.

use core::ffi::{CStr, c_int};

use super::sys::{self, AT_FDCWD, File, FileStatus, address, number};

/// Programs with longer paths are not sampled. This may run on a small stack.
pub const PATH_BYTES: usize = 1024;
/// As many as Linux follows.
const MAX_INTERPRETERS: usize = 5;

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_INTERP: u32 = 3;

/// Why a program is not sampled.
#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    /// It will not start either.
    Missing,
    Unreadable,
    Static,
    Privileged,
    OtherMachine,
    OtherLibc,
    Sanitizer,
    LibraryOutOfReach,
    OtherPidNamespace,
    OwnSandbox,
    LargeEnvironment,
}

impl Obstacle {
    /// What follows "because", for the obstacle with this number.
    pub fn explain(number: u64) -> &'static str {
        let reasons = [
            (Self::Static, "it is linked statically"),
            (Self::Privileged, "it gains privileges, as by setuid"),
            (Self::OtherMachine, "it is built for another word size or processor"),
            (Self::OtherLibc, "it uses another C library"),
            (Self::Sanitizer, "it is built with a sanitizer"),
            (Self::LibraryOutOfReach, "its root or its mounts hide solco's library"),
            (Self::OtherPidNamespace, "it runs in another pid namespace"),
            (Self::OwnSandbox, "it has set up a sandbox"),
            (Self::LargeEnvironment, "its environment is too large"),
        ];
        let found = reasons.into_iter().find(|(obstacle, _)| *obstacle as u64 == number);
        found.map_or("its file cannot be read as a program", |(_, reason)| reason)
    }
}

/// A program header.
struct Segment {
    kind: u32,
    offset: u64,
    address: u64,
    bytes: u64,
}

struct Elf<'a> {
    file: &'a File,
    headers_offset: u64,
    header_count: u64,
}

/// The little-endian number of `width` bytes at `offset`.
fn field(bytes: &[u8], offset: usize, width: usize) -> u64 {
    let bytes = bytes.get(offset..offset + width).unwrap_or_default();
    bytes.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte))
}

impl<'a> Elf<'a> {
    fn new(file: &'a File, start: &[u8]) -> Result<Self, Obstacle> {
        if !start.starts_with(b"\x7fELF") {
            return Err(Obstacle::Unreadable);
        }
        if field(start, 4, 1) != 2 || field(start, 18, 2) != super::arch::ELF_MACHINE {
            return Err(Obstacle::OtherMachine);
        }
        Ok(Self { file, headers_offset: field(start, 32, 8), header_count: field(start, 56, 2) })
    }

    fn segments(&self) -> impl Iterator<Item = Segment> {
        (0..self.header_count).map_while(|index| {
            let mut room = [0; 56];
            let header =
                self.file.read_at(self.headers_offset.wrapping_add(56 * index), &mut room)?;
            Some(Segment {
                kind: field(header, 0, 4) as u32,
                offset: field(header, 8, 8),
                address: field(header, 16, 8),
                bytes: field(header, 32, 8),
            })
        })
    }

    fn text_at<'b>(&self, offset: u64, room: &'b mut [u8]) -> Option<&'b CStr> {
        CStr::from_bytes_until_nul(self.file.read_at(offset, room)?).ok()
    }

    fn loader(&self) -> Result<[u64; 2], Obstacle> {
        let name = self.segments().find(|it| it.kind == PT_INTERP).ok_or(Obstacle::Static)?;
        let status = self.text_at(name.offset, &mut [0; 256]).and_then(FileStatus::of);
        status.map(|it| [it.device, it.inode]).ok_or(Obstacle::OtherLibc)
    }

    /// A sanitizer's shared library refuses to run unless it is the first.
    fn needs_sanitizer(&self) -> Option<bool> {
        const DT_NEEDED: u64 = 1;
        const DT_STRTAB: u64 = 5;
        let dynamic = self.segments().find(|it| it.kind == PT_DYNAMIC)?;
        let entries = || {
            (0..dynamic.bytes / 16).map_while(|index| {
                let mut room = [0; 16];
                let entry =
                    self.file.read_at(dynamic.offset.wrapping_add(16 * index), &mut room)?;
                Some((field(entry, 0, 8), field(entry, 8, 8))).filter(|(tag, _)| *tag != 0)
            })
        };
        let (_, names) = entries().find(|(tag, _)| *tag == DT_STRTAB)?;
        let has_names =
            |it: &Segment| it.kind == PT_LOAD && names.wrapping_sub(it.address) < it.bytes;
        let segment = self.segments().find(has_names)?;
        let names = segment.offset.wrapping_add(names.wrapping_sub(segment.address));
        let is_sanitizer = |(_, name): (u64, u64)| {
            let mut room = [0; 256];
            let name = self.text_at(names.wrapping_add(name), &mut room).unwrap_or_default();
            let file = name.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default();
            let runtimes = ["libasan", "libtsan", "liblsan", "libhwasan", "libclang_rt."];
            runtimes.iter().any(|runtime| file.starts_with(runtime.as_bytes()))
        };
        Some(entries().filter(|(tag, _)| *tag == DT_NEEDED).any(is_sanitizer))
    }
}

/// The loader ignores the library for a program that gains privileges.
fn gains_privileges(file: &File, status: &FileStatus) -> bool {
    let name = c"security.capability";
    // SAFETY: the name ends in a NUL, and with no room the call writes nothing.
    let capabilities = unsafe { sys::call(number::FGETXATTR, [file.0, address(name.as_ptr())]) };
    let has_gained = sys::real_user() != sys::user() || sys::real_group() != sys::group();
    status.mode & 0o6000 != 0 || capabilities.is_ok() || has_gained
}

/// The dynamic loader of the program at `path`.
pub fn loader_of(path: &CStr) -> Option<[u64; 2]> {
    let (file, mut start) = (File::open(AT_FDCWD, path, 0)?, [0; 64]);
    Elf::new(&file, file.read_at(0, &mut start)?).and_then(|elf| elf.loader()).ok()
}

/// Whether the program at `path` from `folder`, or the interpreter that it names, is an ordinary one that
/// uses `loader`.
pub fn check(folder: c_int, path: &CStr, loader: [u64; 2]) -> Result<(), Obstacle> {
    let open = |folder, path: &CStr| {
        // Opening a device can have effects.
        let status = FileStatus::at(folder, path, 0).filter(FileStatus::is_plain_file);
        let status = status.ok_or(Obstacle::Missing)?;
        Ok((File::open(folder, path, 0).ok_or(Obstacle::Unreadable)?, status))
    };
    let mut opened = open(folder, path);
    for _ in 0..=MAX_INTERPRETERS {
        let (file, status) = opened?;
        let mut room = [0; 256];
        let start = file.read_at(0, &mut room).ok_or(Obstacle::Unreadable)?;
        if let Some(line) = start.strip_prefix(b"#!") {
            let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            let mut room = [0; 256];
            let interpreter = words.next().and_then(|word| sys::join(&mut room, &[word]));
            opened = open(AT_FDCWD, interpreter.ok_or(Obstacle::Unreadable)?);
            continue;
        }
        let elf = Elf::new(&file, start)?;
        return if elf.loader()? != loader {
            Err(Obstacle::OtherLibc)
        } else if gains_privileges(&file, &status) {
            Err(Obstacle::Privileged)
        } else if elf.needs_sanitizer() != Some(false) {
            Err(Obstacle::Sanitizer)
        } else {
            Ok(())
        };
    }
    Err(Obstacle::Unreadable)
}

/// The same for the program that `execvp` would start, where `PATH` is `folders`.
pub fn check_in_path(
    name: &CStr,
    folders: Option<&[u8]>,
    loader: [u64; 2],
) -> Result<(), Obstacle> {
    const X_OK: usize = 1;
    if name.to_bytes().contains(&b'/') {
        return check(AT_FDCWD, name, loader);
    }
    let mut room = [0; PATH_BYTES];
    for folder in folders.unwrap_or(b"/bin:/usr/bin").split(|byte| *byte == b':') {
        let folder = if folder.is_empty() { b"." } else { folder };
        let path = sys::join(&mut room, &[folder, b"/", name.to_bytes()]);
        let path = path.ok_or(Obstacle::Unreadable)?;
        // SAFETY: the path ends in a NUL.
        let access = unsafe {
            sys::call(number::FACCESSAT, [AT_FDCWD as usize, address(path.as_ptr()), X_OK])
        };
        if access.is_ok() && FileStatus::of(path).is_some_and(|it| it.is_plain_file()) {
            return check(AT_FDCWD, path, loader);
        }
    }
    Err(Obstacle::Missing)
}
