//! Tells one encoder from all earlier ones, where wgpu allows that.

use std::hash::{Hash, Hasher};

use super::{ENCODER_HASH_IS_UNIQUE, wgpu};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct EncoderId(u64);

impl EncoderId {
    pub fn of(encoder: &wgpu::CommandEncoder) -> Option<Self> {
        ENCODER_HASH_IS_UNIQUE.then(|| {
            let mut id = Self(0);
            encoder.hash(&mut id);
            id
        })
    }
}

/// Keeps the last word. wgpu writes its id last, so no two ids can collide.
impl Hasher for EncoderId {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |word, byte| word << 8 | u64::from(*byte));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
