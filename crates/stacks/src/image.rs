//! The bytes of a program, a library or their debug info, copied page by page as they are needed.
//!
//! The parsers never see the file's own pages, which vanish if someone overwrites it.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;
use std::{fmt, io};

use addr2line::gimli::{self, LittleEndian, Reader, ReaderOffsetId};
use object::read::elf::ElfFile64;
use object::{Endianness, ReadCache};
use solco_os::sampling::code_file::CodeFile;

const PAGE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Image {
    /// `None` if all pages were there from the start.
    file: Option<CodeFile>,
    bytes: usize,
    pages: Vec<OnceLock<Option<Vec<u8>>>>,
}

pub type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<Cursor<'a>>>;

impl Image {
    pub fn open(path: &Path) -> Option<Self> {
        let file = CodeFile::open(path).ok()?;
        let pages = vec![OnceLock::new(); file.bytes().div_ceil(PAGE_BYTES)];
        Some(Self { bytes: file.bytes(), file: Some(file), pages })
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        let pages = bytes.chunks(PAGE_BYTES).map(|page| Some(page.to_vec()).into()).collect();
        Self { file: None, bytes: bytes.len(), pages }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The pages that were copied before that are still good.
    pub fn is_overwritten(&self) -> bool {
        self.file.as_ref().is_some_and(CodeFile::is_overwritten)
    }

    /// When its file was last written.
    pub fn modified(&self) -> Option<SystemTime> {
        self.file.as_ref()?.modified()
    }

    /// That of a `.gnu_debuglink`.
    pub fn checksum(&self) -> Option<u32> {
        let (file, mut sum) = (self.file.as_ref()?, crc32fast::Hasher::new());
        for offset in (0..self.bytes).step_by(64 * PAGE_BYTES) {
            sum.update(&file.read(offset, 64 * PAGE_BYTES)?);
        }
        Some(sum.finalize())
    }

    /// From `offset` to the end of its page. It is never empty.
    fn piece_at(&self, offset: usize) -> gimli::Result<&[u8]> {
        let (index, within) = (offset / PAGE_BYTES, offset % PAGE_BYTES);
        let read = || self.file.as_ref()?.read(index * PAGE_BYTES, PAGE_BYTES);
        let page = self.pages.get(index).and_then(|page| page.get_or_init(read).as_deref());
        let piece = page.and_then(|page| page.get(within..)).filter(|piece| !piece.is_empty());
        piece.ok_or(gimli::Error::UnexpectedEof(ReaderOffsetId(offset as u64)))
    }

    /// `None` unless all of `range` is in the file.
    pub fn part(self: &Arc<Self>, range: Range<usize>) -> Option<Part> {
        (range.start <= range.end && range.end <= self.bytes)
            .then(|| Part { image: Arc::clone(self), range })
    }

    /// Calls `look` with its headers and tables, which are let go afterwards.
    pub fn with_elf<T>(&self, look: impl FnOnce(&Elf<'_>) -> T) -> Option<T> {
        let cache = ReadCache::new(Cursor { image: self, position: 0 });
        Some(look(&ElfFile64::parse(&cache).ok()?))
    }
}

/// Reads an image without keeping its pages.
pub struct Cursor<'a> {
    image: &'a Image,
    position: usize,
}

impl io::Read for Cursor<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let copy = match &self.image.file {
            Some(file) => file.read(self.position, into.len()).map(Cow::Owned),
            None => self.image.piece_at(self.position).ok().map(Cow::Borrowed),
        };
        let bytes = copy.as_deref().ok_or(io::ErrorKind::UnexpectedEof)?.read(into)?;
        self.position += bytes;
        Ok(bytes)
    }
}

impl io::Seek for Cursor<'_> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let position = match to {
            io::SeekFrom::Start(offset) => Some(offset),
            io::SeekFrom::End(offset) => (self.image.bytes as u64).checked_add_signed(offset),
            io::SeekFrom::Current(offset) => (self.position as u64).checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)? as usize;
        Ok(self.position as u64)
    }
}

/// A stretch of an image, as gimli reads it.
#[derive(Clone, Default)]
pub struct Part {
    image: Arc<Image>,
    range: Range<usize>,
}

impl fmt::Debug for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.range.fmt(formatter)
    }
}

impl Part {
    /// Where its first `bytes` end.
    fn end_of(&self, bytes: usize) -> gimli::Result<usize> {
        if bytes > self.range.len() {
            return Err(gimli::Error::UnexpectedEof(self.offset_id()));
        }
        Ok(self.range.start + bytes)
    }

    /// Its bytes from `offset` on, as far as they lie in one page.
    fn piece(&self, offset: usize) -> gimli::Result<&[u8]> {
        let piece = self.image.piece_at(self.end_of(offset + 1)? - 1)?;
        Ok(&piece[..piece.len().min(self.range.len() - offset)])
    }
}

impl Reader for Part {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.range.len()
    }

    fn empty(&mut self) {
        self.range.start = self.range.end;
    }

    fn truncate(&mut self, bytes: usize) -> gimli::Result<()> {
        self.range.end = self.end_of(bytes)?;
        Ok(())
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.range.start.wrapping_sub(base.range.start)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.range.start as u64)
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        (id.0 as usize).checked_sub(self.range.start).filter(|offset| *offset <= self.len())
    }

    fn find(&self, byte: u8) -> gimli::Result<usize> {
        let mut offset = 0;
        loop {
            let piece = self.piece(offset)?;
            match piece.iter().position(|found| *found == byte) {
                Some(index) => return Ok(offset + index),
                None => offset += piece.len(),
            }
        }
    }

    fn skip(&mut self, bytes: usize) -> gimli::Result<()> {
        self.range.start = self.end_of(bytes)?;
        Ok(())
    }

    fn split(&mut self, bytes: usize) -> gimli::Result<Self> {
        let mut first = self.clone();
        first.truncate(bytes)?;
        self.range.start = first.range.end;
        Ok(first)
    }

    fn to_slice(&self) -> gimli::Result<Cow<'_, [u8]>> {
        let mut bytes = vec![0; self.len()];
        self.clone().read_slice(&mut bytes)?;
        Ok(bytes.into())
    }

    fn to_string(&self) -> gimli::Result<Cow<'_, str>> {
        let text = String::from_utf8(self.to_slice()?.into_owned());
        text.map(Cow::Owned).map_err(|_| gimli::Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> gimli::Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    fn read_slice(&mut self, into: &mut [u8]) -> gimli::Result<()> {
        let mut filled = 0;
        while filled < into.len() {
            let piece = self.piece(filled)?;
            let bytes = piece.len().min(into.len() - filled);
            into[filled..filled + bytes].copy_from_slice(&piece[..bytes]);
            filled += bytes;
        }
        self.skip(filled)
    }

    /// Most of debug info is numbers that are read byte by byte.
    #[inline]
    fn read_u8(&mut self) -> gimli::Result<u8> {
        let byte = self.piece(0)?[0];
        self.range.start += 1;
        Ok(byte)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_shrinks_during_a_read_gives_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let bytes: Vec<u8> = (0..3 * PAGE_BYTES).map(|index| (index % 251) as u8).collect();
        std::fs::write(&file, &bytes).unwrap();
        let image = Arc::new(Image::open(file.path()).unwrap());
        let (early, late) = (PAGE_BYTES - 5..PAGE_BYTES + 5, 2 * PAGE_BYTES..3 * PAGE_BYTES);
        let read = |range| image.part(range).unwrap().to_slice().map(Cow::into_owned);
        assert_eq!(read(early.clone()).unwrap(), bytes[early.clone()]);

        file.as_file().set_len(0).unwrap();
        assert!(read(late).is_err() && image.is_overwritten());
        assert_eq!(read(early.clone()).unwrap(), bytes[early]);
    }
}
