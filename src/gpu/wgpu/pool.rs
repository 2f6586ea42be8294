//! Slots, each the queries of one stage, from their timer until their work has completed.
//!
//! A slot is free, or held by one [`SlotClaim`], or by one [`Completed`]. The claim lives
//! in its encoder's callback, so an encoder that is never submitted gives its slots back too.
//!
//! A callback is much of what a pass costs. So where encoders can be told apart, the later slots of
//! one are chained to its first, and share that claim.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::device::Device;
use super::encoder_id::EncoderId;
use super::lock;
use super::query_set::{QuerySet, SlotLease, Use};
use crate::Timestamp;
use crate::gpu::stage::Issued;
use crate::report::MissingCause;

pub(super) const ALL_SLOTS: usize = 8192;

/// Holds a slot for work that has not been seen to complete.
pub(super) struct SlotClaim {
    /// `None` once it has ended, or joined another.
    pool: Option<Arc<Pool>>,
    slot: u32,
}

impl SlotClaim {
    /// For the callback of the encoder that holds `stage`, unless that encoder has one already.
    pub fn for_stage(mut self, stage: Issued, encoder: Option<EncoderId>) -> Option<Completion> {
        let issued = stage.at;
        if lock(&self.pool.as_ref()?.state).put(self.slot, stage, encoder) {
            self.pool = None;
            return None;
        }
        Some(Completion { claim: self, issued })
    }

    pub fn without_stage(self) -> Completion {
        Completion { claim: self, issued: Timestamp::now() }
    }

    /// To be called from the callback of work that was not yet submitted at `issued`.
    pub fn complete(mut self, issued: Timestamp) {
        if let Some(pool) = self.pool.take() {
            pool.end_claim(self.slot, Some(issued..Timestamp::now()));
        }
    }
}

impl Drop for SlotClaim {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.take() {
            pool.end_claim(self.slot, None);
        }
    }
}

/// Ends a claim, from the callback of its work.
pub(crate) struct Completion {
    claim: SlotClaim,
    issued: Timestamp,
}

impl Completion {
    pub fn run(self) {
        self.claim.complete(self.issued);
    }
}

/// Work whose queries are ready to be read.
pub(super) struct Completed {
    pub slot: u32,
    pub how: Use,
    pub issued: Timestamp,
    pub seen: Timestamp,
    /// A probe has none.
    pub stage: Option<Issued>,
    /// How many frames had completed before it.
    pub frame: u64,
    /// Whether its frame is known to have passes that were not timed.
    pub is_frame_partial: bool,
}

impl Completed {
    pub fn give_up(self, cause: MissingCause) {
        self.stage.into_iter().for_each(|mut stage| stage.give_up(cause));
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    /// Slots whose encoder has neither completed nor been dropped.
    pub open: usize,
    /// Slots that have stopped being open, ever.
    pub ended: u64,
    /// Slots that have completed, and slots that have then been read or given up, ever.
    pub completed: u64,
    pub released: u64,
    /// Completed slots that no readback has taken.
    pub waiting: usize,
    /// When the first stage among them was seen. Probes alone are not worth a readback.
    pub waiting_since: Option<Timestamp>,
    /// Frames that have completed.
    pub frames: u64,
}

impl Counts {
    pub fn is_reading(&self) -> bool {
        self.completed - self.released > self.waiting as u64
    }

    /// Whether any stage may be on its way.
    pub fn has_stages(&self) -> bool {
        self.open != 0 || self.waiting_since.is_some() || self.is_reading()
    }
}

/// What is known of a slot while it is claimed.
#[derive(Default)]
struct Claimed {
    stage: Option<Issued>,
    /// The next slot of the same claim.
    next: Option<u32>,
}

#[derive(Default)]
struct PoolState {
    /// Plain slots, and spaced ones. The lowest is last, so that a frame's slots are neighbours.
    free: [Vec<u32>; 2],
    sets: usize,
    leases: u32,
    slots: Vec<Claimed>,
    /// The encoder of the latest stage, and that stage's slot, while it is claimed.
    latest: Option<(EncoderId, u32)>,
    waiting: Vec<Completed>,
    counts: Counts,
    /// Whether a pass of the frame that is completing has run untimed.
    is_frame_partial: bool,
    /// Why work that completes will not be read any more.
    closed: Option<MissingCause>,
}

pub(super) struct Pool {
    slots_per_set: u32,
    sets: Box<[OnceLock<Arc<QuerySet>>]>,
    state: Mutex<PoolState>,
}

/// wgpu wants its callbacks `Send` even in a browser, where its own objects are not.
#[cfg(browser)]
#[allow(unsafe_code)]
mod in_callbacks {
    // SAFETY: a pool is only in a tracer, which stays on its thread, and in callbacks, which a browser runs there.
    unsafe impl Send for super::Pool {}
    // SAFETY: as above.
    unsafe impl Sync for super::Pool {}
}

impl Pool {
    pub fn new(slots_per_set: u32) -> Self {
        let sets = (0..ALL_SLOTS as u32 / slots_per_set).map(|_| OnceLock::new()).collect();
        Self { slots_per_set, sets, state: Mutex::default() }
    }

    /// A slot whose queries are `spacing` apart. It is 1, or the one other value that the device needs.
    pub fn claim(
        self: &Arc<Self>,
        device: &Device,
        spacing: u32,
    ) -> Result<(SlotClaim, SlotLease), MissingCause> {
        let mut state = lock(&self.state);
        if state.free(spacing).is_empty() {
            let place = self.sets.get(state.sets).ok_or(MissingCause::NoSlot)?;
            let set = QuerySet::new(device, spacing).ok_or(MissingCause::DeviceStopped)?;
            let first = state.sets as u32 * self.slots_per_set;
            let slots = first..first + place.get_or_init(|| Arc::new(set)).slots();
            state.sets += 1;
            state.slots.resize_with(slots.end as usize, Claimed::default);
            state.free(spacing).extend(slots.rev());
        }
        let slot = state.free(spacing).pop().ok_or(MissingCause::NoSlot)?;
        state.leases = state.leases.wrapping_add(1);
        state.counts.open += 1;
        let number = state.leases;
        drop(state);

        let claim = SlotClaim { pool: Some(Arc::clone(self)), slot };
        let lease = self.place_of(slot).and_then(|(set, index)| set.lease(index, number));
        Ok((claim, lease.ok_or(MissingCause::NoSlot)?))
    }

    pub fn sets(&self) -> impl Iterator<Item = &Arc<QuerySet>> {
        self.sets.iter().map_while(OnceLock::get)
    }

    /// The set that holds `slot`, and its index there.
    pub fn place_of(&self, slot: u32) -> Option<(&Arc<QuerySet>, u32)> {
        let set = self.sets.get((slot / self.slots_per_set) as usize)?.get()?;
        Some((set, slot % self.slots_per_set))
    }

    fn spacing_of(&self, slot: u32) -> u32 {
        self.place_of(slot).map_or(1, |(set, _)| set.spacing)
    }

    /// `ran` is when the work of the claim that starts with `first` ran, if it did.
    fn end_claim(&self, first: u32, ran: Option<Range<Timestamp>>) {
        let (mut state, mut next, mut failures) = (lock(&self.state), Some(first), Vec::new());
        while let Some(slot) = next {
            let claimed =
                state.slots.get_mut(slot as usize).map(std::mem::take).unwrap_or_default();
            let how = self.place_of(slot).map_or(Use::Unused, |(set, index)| set.end_lease(index));
            next = claimed.next;
            state.latest.take_if(|(_, latest)| *latest == slot);
            state.counts.open -= 1;
            state.counts.ended += 1;
            let cause = match (&ran, how, state.closed) {
                // A lost device drops the callbacks of submitted work too.
                (_, _, Some(MissingCause::DeviceStopped)) => MissingCause::DeviceStopped,
                (None, ..) => MissingCause::NotSubmitted,
                (_, Use::Unused, _) => MissingCause::NeverFinished,
                (_, Use::Unsupported, _) => MissingCause::NoScopeTimestamps,
                (_, _, Some(cause)) => cause,
                (Some(ran), _, None) => {
                    state.complete(slot, how, claimed.stage, ran);
                    continue;
                }
            };
            state.is_frame_partial |= cause.is_loss();
            let free = state.free(self.spacing_of(slot));
            free.insert(free.partition_point(|other| *other > slot), slot);
            failures.extend(claimed.stage.map(|stage| (stage, cause)));
        }
        drop(state);
        failures.into_iter().for_each(|(mut stage, cause)| stage.give_up(cause));
    }

    /// To be called from the callback of a frame's last submission, after those of its stages.
    pub fn complete_frame(&self, is_partial: bool) {
        let mut state = lock(&self.state);
        let (frame, is_partial) =
            (state.counts.frames, std::mem::take(&mut state.is_frame_partial) || is_partial);
        if let Some(last) = state.waiting.last_mut().filter(|last| last.frame == frame) {
            last.is_frame_partial = is_partial;
        }
        state.counts.frames += 1;
    }

    pub fn counts(&self) -> Counts {
        lock(&self.state).counts
    }

    /// Swaps the completed work, in order of completion, with an empty list, and says how many frames
    /// have completed. The caller must `release` the slots.
    pub fn take_completed(&self, empty: &mut Vec<Completed>) -> u64 {
        let mut state = lock(&self.state);
        (state.counts.waiting, state.counts.waiting_since) = (0, None);
        std::mem::swap(&mut state.waiting, empty);
        state.counts.frames
    }

    pub fn release(&self, slots: impl Iterator<Item = u32>) {
        let mut state = lock(&self.state);
        for slot in slots {
            state.counts.released += 1;
            state.free(self.spacing_of(slot)).push(slot);
        }
        state.free.iter_mut().for_each(|free| free.sort_by_key(|slot| Reverse(*slot)));
    }

    /// Gives up the stages of the slots that are claimed. Their encoders keep the slots.
    pub fn give_up_claimed(&self, cause: MissingCause) {
        let stages: Vec<_> =
            lock(&self.state).slots.iter_mut().filter_map(|it| it.stage.take()).collect();
        stages.into_iter().for_each(|mut stage| stage.give_up(cause));
    }

    /// Gives up the work that is waiting, and all that completes later.
    pub fn close(&self, cause: MissingCause) {
        let (cause, mut waiting) = (*lock(&self.state).closed.get_or_insert(cause), Vec::new());
        self.take_completed(&mut waiting);
        self.release(waiting.iter().map(|work| work.slot));
        waiting.into_iter().for_each(|work| work.give_up(cause));
    }
}

impl PoolState {
    fn free(&mut self, spacing: u32) -> &mut Vec<u32> {
        let [plain, spaced] = &mut self.free;
        if spacing == 1 { plain } else { spaced }
    }

    /// Returns whether the slot has joined the claim of the stage before it.
    fn put(&mut self, slot: u32, stage: Issued, encoder: Option<EncoderId>) -> bool {
        if let Some(claimed) = self.slots.get_mut(slot as usize) {
            claimed.stage = Some(stage);
        }
        let Some(encoder) = encoder else { return false };
        let before = self.latest.replace((encoder, slot)).filter(|(it, _)| *it == encoder);
        let before = before.and_then(|(_, before)| self.slots.get_mut(before as usize));
        before.map(|before| before.next = Some(slot)).is_some()
    }

    fn complete(&mut self, slot: u32, how: Use, stage: Option<Issued>, ran: &Range<Timestamp>) {
        let (issued, seen) = (stage.as_ref().map_or(ran.start, |stage| stage.at), ran.end);
        self.counts.completed += 1;
        self.counts.waiting += 1;
        if stage.is_some() {
            self.counts.waiting_since.get_or_insert(seen);
        }
        let frame = self.counts.frames;
        self.waiting.push(Completed {
            slot,
            how,
            issued,
            seen,
            stage,
            frame,
            is_frame_partial: false,
        });
    }
}
