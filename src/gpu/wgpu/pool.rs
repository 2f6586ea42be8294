//! Slots, each a pair of timestamp queries, from their timer until their work has completed.
//!
//! A slot is free, or held by one [`Claim`], or by one [`Completed`]. The claim lives
//! in its encoder's callback, so an encoder that is never submitted gives its slots back too.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::device::Device;
use super::{lock, wgpu};
use crate::Timestamp;
use crate::gpu::stage::Issued;
use crate::record::layout::GpuWork;

pub(super) const ALL_SLOTS: usize = 8192;
/// Sets are small, because wgpu scans a whole one for each render pass. But Metal loses the
/// device at a process's 33rd, so there they are as large as can be.
const SMALL_SET: u32 = 256;
const LARGE_SET: u32 = wgpu::QUERY_SET_MAX_QUERIES / 2;

/// What became of a timer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Unused = 0,
    Render = 1,
    Compute = 2,
    Scope = 3,
    /// A scope that the device cannot time.
    Unsupported = 4,
}

impl Use {
    const BITS: u32 = 3;
    const ALL: [Self; 5] =
        [Self::Unused, Self::Render, Self::Compute, Self::Scope, Self::Unsupported];
}

pub(super) struct Set {
    pub queries: wgpu::QuerySet,
    /// For each slot, its lease's serial number and its [`Use`].
    uses: Box<[AtomicU32]>,
}

/// A timer's right to a slot. It lapses when the timer's encoder completes or is dropped.
pub(super) struct Lease {
    set: Arc<Set>,
    index: u32,
    serial: u32,
}

impl Lease {
    /// The query set and the first of the two queries, unless the lease has lapsed.
    pub fn attach(&self, how: Use) -> Option<(&wgpu::QuerySet, u32)> {
        let mark = |state: u32| {
            (state >> Use::BITS == self.serial).then_some(self.serial << Use::BITS | how as u32)
        };
        self.set.uses.get(self.index as usize)?.fetch_update(Relaxed, Relaxed, mark).ok()?;
        Some((&self.set.queries, 2 * self.index))
    }
}

/// Holds a slot for work that has not been seen to complete.
pub(super) struct Claim {
    pool: Weak<Pool>,
    slot: u32,
}

impl Claim {
    /// The callback for the claim's encoder. A probe has no `stage`.
    pub fn callback(mut self, stage: Option<Issued>) -> impl FnOnce() + Send + 'static {
        let issued = stage.as_ref().map_or_else(Timestamp::now, |stage| stage.at);
        move || {
            let seen = Timestamp::now();
            let Some(pool) = std::mem::take(&mut self.pool).upgrade() else { return };
            let slot = self.slot;
            let work = match pool.end_lease(slot) {
                Use::Render => GpuWork::Graphics,
                Use::Compute => GpuWork::Compute,
                Use::Scope => GpuWork::Other,
                Use::Unused => return pool.abandon(slot),
                Use::Unsupported => {
                    stage.into_iter().for_each(Issued::withdraw);
                    return pool.abandon(slot);
                }
            };
            pool.complete(Completed { slot, work, issued, seen, stage });
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            pool.end_lease(self.slot);
            pool.abandon(self.slot);
        }
    }
}

/// Work whose timestamps are ready to be read.
pub(super) struct Completed {
    pub slot: u32,
    pub work: GpuWork,
    pub issued: Timestamp,
    pub seen: Timestamp,
    pub stage: Option<Issued>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    /// Slots whose encoder has neither completed nor been dropped.
    pub open: usize,
    /// Slots that have completed, and slots that have then been read or given up, ever.
    pub completed: u64,
    pub released: u64,
    /// Completed slots that no readback has taken.
    pub waiting: usize,
    /// When the first stage among them was seen. Probes alone are not worth a readback.
    pub waiting_since: Option<Timestamp>,
}

#[derive(Default)]
struct State {
    /// A queue, so that a frame's slots are neighbours.
    free: VecDeque<u32>,
    sets: usize,
    serial: u32,
    waiting: Vec<Completed>,
    counts: Counts,
}

pub(super) struct Pool {
    pub slots_per_set: u32,
    sets: Box<[OnceLock<Arc<Set>>]>,
    state: Mutex<State>,
}

impl Pool {
    pub fn new(backend: wgpu::Backend) -> Self {
        let slots_per_set = if backend == wgpu::Backend::Metal { LARGE_SET } else { SMALL_SET };
        let sets = (0..ALL_SLOTS as u32 / slots_per_set).map(|_| OnceLock::new()).collect();
        Self { slots_per_set, sets, state: Mutex::default() }
    }

    /// `None` if all slots are taken, or the device refuses another set.
    pub fn claim(self: &Arc<Self>, device: &Device) -> Option<(Claim, Lease)> {
        let mut state = lock(&self.state);
        if state.free.is_empty() {
            let (place, first) =
                (self.sets.get(state.sets)?, state.sets as u32 * self.slots_per_set);
            let set = new_set(device, self.slots_per_set)?;
            place.get_or_init(|| Arc::new(set));
            state.sets += 1;
            state.free.extend(first..first + self.slots_per_set);
        }
        let slot = state.free.pop_front()?;
        // Never 0, which stands for no lease.
        state.serial = state.serial % (u32::MAX >> Use::BITS) + 1;
        state.counts.open += 1;
        let serial = state.serial;
        drop(state);

        let (set, index) = (Arc::clone(self.set_of(slot)?), slot % self.slots_per_set);
        set.uses.get(index as usize)?.store(serial << Use::BITS, Relaxed);
        Some((Claim { pool: Arc::downgrade(self), slot }, Lease { set, index, serial }))
    }

    pub fn set_of(&self, slot: u32) -> Option<&Arc<Set>> {
        self.sets.get((slot / self.slots_per_set) as usize)?.get()
    }

    fn end_lease(&self, slot: u32) -> Use {
        let index = (slot % self.slots_per_set) as usize;
        let Some(state) = self.set_of(slot).and_then(|set| set.uses.get(index)) else {
            return Use::Unused;
        };
        let state = state.swap(0, Relaxed);
        Use::ALL
            .into_iter()
            .find(|how| *how as u32 == state % (1 << Use::BITS))
            .unwrap_or(Use::Unused)
    }

    fn abandon(&self, slot: u32) {
        let mut state = lock(&self.state);
        state.counts.open -= 1;
        state.free.push_back(slot);
    }

    fn complete(&self, completed: Completed) {
        let mut state = lock(&self.state);
        let counts = &mut state.counts;
        (counts.open, counts.completed) = (counts.open - 1, counts.completed + 1);
        counts.waiting += 1;
        if completed.stage.is_some() {
            counts.waiting_since.get_or_insert(completed.seen);
        }
        state.waiting.push(completed);
    }

    pub fn counts(&self) -> Counts {
        lock(&self.state).counts
    }

    /// Swaps the completed work, in order of completion, with an empty list. The caller must
    /// `release` its slots.
    pub fn take_completed(&self, empty: &mut Vec<Completed>) {
        let mut state = lock(&self.state);
        (state.counts.waiting, state.counts.waiting_since) = (0, None);
        std::mem::swap(&mut state.waiting, empty);
    }

    pub fn release(&self, slots: impl ExactSizeIterator<Item = u32>) {
        let mut state = lock(&self.state);
        state.counts.released += slots.len() as u64;
        state.free.extend(slots);
    }
}

fn new_set(device: &Device, slots: u32) -> Option<Set> {
    let descriptor = wgpu::QuerySetDescriptor {
        label: Some("solco: timestamps"),
        ty: wgpu::QueryType::Timestamp,
        count: 2 * slots,
    };
    let queries = device.guarded(|| device.raw.create_query_set(&descriptor))?;
    Some(Set { queries, uses: (0..slots).map(|_| AtomicU32::new(0)).collect() })
}
