//! The part of a file that is in memory.

use std::io::{self, Read};

use solco_format::wire::Damage;

const READ_BYTES: usize = 256 << 10;

/// Why a trace cannot be read any further.
#[derive(Debug)]
pub enum Stop {
    /// Its bytes make no sense from here on.
    Damage(Damage),
    /// They cannot be had.
    Io(io::Error),
}

impl From<Damage> for Stop {
    fn from(damage: Damage) -> Self {
        Self::Damage(damage)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        error.downcast().map_or_else(Self::Io, Self::Damage)
    }
}

pub(crate) struct Window {
    input: Box<dyn Read + Send>,
    /// Its part from `start` on has yet to be used.
    bytes: Vec<u8>,
    start: usize,
    offset: u64,
    /// It waits until the bytes before it are used.
    failure: Option<io::Error>,
}

impl Window {
    pub fn new(input: Box<dyn Read + Send>) -> Self {
        Self { input, bytes: Vec::new(), start: 0, offset: 0, failure: None }
    }

    /// Goes on with `input`, which starts at `offset`.
    pub fn jump(&mut self, input: Box<dyn Read + Send>, offset: u64) {
        let mut bytes = std::mem::take(&mut self.bytes);
        bytes.clear();
        *self = Self { bytes, offset, ..Self::new(input) };
    }

    /// How many bytes have been used.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    #[inline(always)]
    pub fn unused(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline(always)]
    pub fn consume(&mut self, bytes: usize) {
        self.start += bytes;
        self.offset += bytes as u64;
    }

    /// Adds at least as much as is unused, so that parsing that anew stays linear. Returns false at the end.
    pub fn fill(&mut self) -> Result<bool, Stop> {
        self.bytes.drain(..std::mem::take(&mut self.start));
        let before = self.bytes.len();
        if self.failure.is_none() {
            let mut more = self.input.by_ref().take(READ_BYTES.max(before) as u64);
            self.failure = more.read_to_end(&mut self.bytes).err();
        }
        match self.failure.take_if(|_| self.bytes.len() == before) {
            Some(failure) => Err(failure.into()),
            None => Ok(self.bytes.len() > before),
        }
    }
}
