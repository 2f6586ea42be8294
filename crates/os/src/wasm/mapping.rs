//! The part of memmap2's API that solco uses, on the allocator's memory.

use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU64;

fn zeros<T: Default>(items: usize) -> io::Result<Box<[T]>> {
    let mut all = Vec::new();
    all.try_reserve_exact(items).map_err(|_| io::ErrorKind::OutOfMemory)?;
    all.resize_with(items, T::default);
    Ok(all.into())
}

pub struct MmapMut(Box<[u8]>);

impl MmapMut {
    pub fn map_anon(bytes: usize) -> io::Result<Self> {
        zeros(bytes).map(Self)
    }
}

impl Deref for MmapMut {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for MmapMut {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

pub struct MmapRaw(Box<[AtomicU64]>);

impl MmapRaw {
    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }

    pub fn len(&self) -> usize {
        size_of_val(&*self.0)
    }
}

pub struct MmapOptions(usize);

impl MmapOptions {
    pub fn new() -> Self {
        Self(0)
    }

    pub fn len(self, bytes: usize) -> Self {
        Self(bytes)
    }

    pub fn map_anon(self) -> io::Result<MmapRaw> {
        zeros(self.0 / 8).map(MmapRaw)
    }

    pub fn map_raw(self, _: &File) -> io::Result<MmapRaw> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn map_raw_read_only(self, file: &File) -> io::Result<MmapRaw> {
        self.map_raw(file)
    }
}
