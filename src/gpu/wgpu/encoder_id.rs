//! Tells one encoder from all earlier ones, where wgpu allows that.

use std::hash::{Hash, Hasher};

use super::{ENCODER_HASH_IS_UNIQUE, traced, wgpu};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum EncoderId {
    Plain(u64),
    Traced(u64),
}

impl EncoderId {
    pub fn of(encoder: &wgpu::CommandEncoder) -> Option<Self> {
        let of_plain = || {
            let mut id = LastWord(0);
            encoder.hash(&mut id);
            Self::Plain(id.0)
        };
        traced::number_of(encoder)
            .map(Self::Traced)
            .or_else(|| ENCODER_HASH_IS_UNIQUE.then(of_plain))
    }
}

/// wgpu writes its id last, so no two ids can collide.
struct LastWord(u64);

impl Hasher for LastWord {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |word, byte| word << 8 | u64::from(*byte));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
