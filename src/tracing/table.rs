//! The state of each live span, by its id.
//!
//! The registry's extensions would do this job, but their two lookups, box and hash map cost more
//! than everything else that the layer does for a span.

use std::collections::HashMap;

use parking_lot::{Mutex, MutexGuard};
use tracing_core::span::Id;

use super::span::SpanState;

const SHARD_BITS: u32 = 9;
/// The registry counts the reuses of a slot in an id's top bits. Without them, a thread's spans
/// keep to a few shards, which stay in its cache. Only speed depends on this.
const REUSE_BITS: u32 = 13;

pub(super) struct SpanTable(Box<[Aligned]>);

#[derive(Default)]
#[repr(align(128))]
struct Aligned(Mutex<Shard>);

#[derive(Default)]
pub(super) struct Shard {
    /// Most shards hold at most one span, which then costs no hashing.
    first: Option<SpanState>,
    first_id: u64,
    others: HashMap<u64, SpanState>,
}

impl Default for SpanTable {
    fn default() -> Self {
        Self(std::iter::repeat_with(Aligned::default).take(1 << SHARD_BITS).collect())
    }
}

impl SpanTable {
    /// The part of the table with `id` in it. Hold one at a time, and run no user's code meanwhile.
    #[inline(always)]
    pub fn lock(&self, id: &Id) -> MutexGuard<'_, Shard> {
        let slot = id.into_u64() & (u64::MAX >> REUSE_BITS);
        self.0[(slot.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SHARD_BITS)) as usize].0.lock()
    }
}

impl Shard {
    #[inline(always)]
    pub fn get(&mut self, id: &Id) -> Option<&mut SpanState> {
        if self.first_id == id.into_u64() { self.first.as_mut() } else { self.other(id) }
    }

    #[inline(never)]
    fn other(&mut self, id: &Id) -> Option<&mut SpanState> {
        self.others.get_mut(&id.into_u64())
    }

    /// Adds a state, in place of any that a closed span with this id left behind.
    #[inline(always)]
    pub fn insert(&mut self, id: &Id, make: impl FnOnce() -> SpanState) -> &mut SpanState {
        if self.first.is_none() || self.first_id == id.into_u64() {
            self.first_id = id.into_u64();
            self.first.insert(make())
        } else {
            self.others.entry(id.into_u64()).insert_entry(make()).into_mut()
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, id: &Id) {
        if self.first_id == id.into_u64() {
            (self.first, self.first_id) = (None, 0);
        } else if !self.others.is_empty() {
            self.others.remove(&id.into_u64());
        }
    }
}
