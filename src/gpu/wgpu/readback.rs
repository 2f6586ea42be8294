//! Brings the queries of completed work to the CPU.
//!
//! Queries are resolved only after their work has completed, and copied by another command buffer
//! than the one that resolves them: Metal and some Vulkan drivers give zeros otherwise.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::device::Device;
use super::pool::{Completed, Pool};
use super::query_set::{QuerySet, STATISTICS};
use super::{lock, wgpu};
use crate::report::MissingCause;

const WORD_BYTES: u64 = wgpu::QUERY_SIZE as u64;
/// A resolve must start at a multiple of this many words.
const ALIGNMENT: usize = (wgpu::QUERY_RESOLVE_BUFFER_ALIGNMENT / WORD_BYTES) as usize;
const LEAST_WORDS: usize = 4096;
const MAX_READBACKS: usize = 4;

/// Slots of one set that are resolved at once.
struct Run {
    slots: Range<u32>,
    /// Where they go in the buffers, in words.
    first_word: usize,
    words_per_slot: usize,
}

/// The runs for one kind of query, in the order of their slots.
#[derive(Default)]
struct Runs(Vec<Run>);

impl Runs {
    /// Lays `slots` out from the word `end` on, and returns the new end.
    fn plan(
        &mut self,
        slots: impl Iterator<Item = u32>,
        words_per_slot: impl Fn(&QuerySet) -> usize,
        mut end: usize,
        device: &Device,
        pool: &Pool,
    ) -> usize {
        let mut slots: Vec<_> = slots.collect();
        slots.sort_unstable();
        let rules = device.rules;
        let is_near = |slot: &u32, next: &u32| {
            next - slot <= 1 + rules.resolve_gap
                && slot / rules.slots_per_set == next / rules.slots_per_set
        };
        self.0.clear();
        self.0.extend(slots.chunk_by(is_near).filter_map(|near| {
            let slots = *near.first()?..near.last()? + 1;
            let words_per_slot = words_per_slot(pool.place_of(slots.start)?.0);
            let first_word = end.next_multiple_of(ALIGNMENT);
            end = first_word + slots.len() * words_per_slot;
            Some(Run { slots, first_word, words_per_slot })
        }));
        end
    }

    /// `queries` gives a set's queries of this kind, and how many of them a slot has.
    fn resolve(
        &self,
        queries: impl Fn(&QuerySet) -> Option<(&wgpu::QuerySet, u32)>,
        pool: &Pool,
        encoder: &mut wgpu::CommandEncoder,
        into: &wgpu::Buffer,
    ) {
        for run in &self.0 {
            if let Some((set, index)) = pool.place_of(run.slots.start)
                && let Some((queries, per_slot)) = queries(set)
            {
                let range = index * per_slot..(index + run.slots.len() as u32) * per_slot;
                encoder.resolve_query_set(queries, range, into, run.first_word as u64 * WORD_BYTES);
            }
        }
    }

    fn words_of(&self, slot: u32) -> Option<Range<usize>> {
        let run = self.0.get(self.0.partition_point(|run| run.slots.end <= slot))?;
        let first =
            run.first_word + slot.checked_sub(run.slots.start)? as usize * run.words_per_slot;
        Some(first..first + run.words_per_slot)
    }
}

struct Buffers {
    resolved: wgpu::Buffer,
    mappable: wgpu::Buffer,
}

/// Completed work, and the buffers that carry its queries.
#[derive(Default)]
pub(super) struct Readback {
    pub work: Vec<Completed>,
    /// How many frames had completed when it took the work.
    pub frames: u64,
    buffers: Option<Buffers>,
    timestamps: Runs,
    statistics: Runs,
    used_words: usize,
    /// What the buffers held when they were last read. It is as long as they are.
    words: Vec<u64>,
    /// Whether that was news. A submission that fails leaves the buffers as they were.
    is_fresh: bool,
    mapped: Arc<OnceLock<Result<(), wgpu::BufferAsyncError>>>,
}

impl Readback {
    fn bytes(&self) -> u64 {
        self.used_words as u64 * WORD_BYTES
    }

    fn plan(&mut self, device: &Device, pool: &Pool) {
        let all = self.work.iter().map(|it| it.slot);
        let end = self.timestamps.plan(all, |set| 2 * set.spacing as usize, 0, device, pool);
        let counted = self.work.iter().filter(|it| !it.how.statistics().is_empty());
        self.used_words = self.statistics.plan(
            counted.map(|it| it.slot),
            |_| STATISTICS.len(),
            end,
            device,
            pool,
        );
        if self.used_words > self.words.len() {
            self.words = vec![0; self.used_words.max(LEAST_WORDS).next_power_of_two()];
            self.buffers = None;
        }
    }

    fn encode(&mut self, device: &Device, pool: &Pool) -> [wgpu::CommandBuffer; 2] {
        use wgpu::BufferUsages as Usage;
        self.plan(device, pool);
        let (label, size, bytes) =
            (Some("solco: readback"), self.words.len() as u64 * WORD_BYTES, self.bytes());
        let buffer = |usage| {
            let descriptor =
                wgpu::BufferDescriptor { label, size, usage, mapped_at_creation: false };
            device.raw.create_buffer(&descriptor)
        };
        let Buffers { resolved, mappable } = self.buffers.get_or_insert_with(|| Buffers {
            resolved: buffer(Usage::QUERY_RESOLVE | Usage::COPY_SRC),
            mappable: buffer(Usage::MAP_READ | Usage::COPY_DST),
        });
        let descriptor = wgpu::CommandEncoderDescriptor { label };
        let [mut resolve, mut copy] =
            [(); 2].map(|()| device.raw.create_command_encoder(&descriptor));
        let encoder = &mut resolve;
        self.timestamps.resolve(
            |it| Some((&it.timestamps, 2 * it.spacing)),
            pool,
            encoder,
            resolved,
        );
        self.statistics.resolve(|it| Some((it.statistics.as_ref()?, 1)), pool, encoder, resolved);
        copy.copy_buffer_to_buffer(resolved, 0, mappable, 0, bytes);
        [resolve.finish(), copy.finish()]
    }

    fn map(&mut self, device: &Device) {
        self.mapped = Arc::default();
        let mapped = Arc::clone(&self.mapped);
        if let Some(Buffers { mappable, .. }) = &self.buffers {
            let done = move |result| drop(mapped.set(result));
            device.guarded(|| mappable.map_async(wgpu::MapMode::Read, ..self.bytes(), done));
        }
    }

    /// Copies what has arrived out of the buffer.
    pub fn unload(&mut self) -> Result<(), Box<dyn std::error::Error>> {
        self.is_fresh = false;
        self.mapped.get().cloned().transpose()?;
        let Some(Buffers { mappable, .. }) = &self.buffers else { return Ok(()) };
        let bytes = mappable.get_mapped_range(..self.bytes())?;
        for (word, new) in self.words.iter_mut().zip(bytes.as_chunks().0) {
            let new = u64::from_le_bytes(*new);
            self.is_fresh |= std::mem::replace(word, new) != new;
        }
        drop(bytes);
        mappable.unmap();
        Ok(())
    }

    pub fn ticks(&self, slot: u32) -> Option<[u64; 2]> {
        let words = self.words.get(self.timestamps.words_of(slot)?).filter(|_| self.is_fresh)?;
        Some([*words.first()?, *words.get(words.len() / 2)?])
    }

    pub fn statistics(
        &self,
        work: &Completed,
    ) -> impl Iterator<Item = (&'static str, u64)> + Clone {
        let counts = self.statistics.words_of(work.slot).and_then(|words| self.words.get(words));
        let pair = move |index| Some((*STATISTICS.get(index)?, *counts?.get(index)?));
        work.how.statistics().filter_map(pair)
    }

    fn give_up(&mut self, pool: &Pool, cause: MissingCause) {
        pool.release(self.work.iter().map(|work| work.slot));
        self.work.drain(..).for_each(|work| work.give_up(cause));
    }
}

#[derive(Default)]
struct ReadbackState {
    made: usize,
    spare: Vec<Readback>,
    /// Oldest first.
    in_flight: VecDeque<Readback>,
}

#[derive(Default)]
pub(super) struct Readbacks(Mutex<ReadbackState>);

/// A readback whose commands are to be submitted. It is in flight once this is dropped, so that a
/// submission that panics leaks no slot.
pub(super) struct Departure<'a> {
    readback: Option<Readback>,
    readbacks: &'a Readbacks,
    device: &'a Device,
}

impl Drop for Departure<'_> {
    fn drop(&mut self) {
        if let Some(mut readback) = self.readback.take() {
            readback.map(self.device);
            lock(&self.readbacks.0).in_flight.push_back(readback);
        }
    }
}

impl Readbacks {
    /// The commands that read all completed work back, unless too many readbacks are in flight.
    pub fn prepare<'a>(
        &'a self,
        device: &'a Device,
        pool: &Pool,
    ) -> Option<([wgpu::CommandBuffer; 2], Departure<'a>)> {
        let mut readback = self.take_spare()?;
        readback.frames = pool.take_completed(&mut readback.work);
        if !readback.work.is_empty()
            && let Some(commands) = device.guarded(|| readback.encode(device, pool))
        {
            return Some((
                commands,
                Departure { readback: Some(readback), readbacks: self, device },
            ));
        }
        readback.give_up(pool, MissingCause::DeviceStopped);
        self.give_back(readback);
        None
    }

    fn take_spare(&self) -> Option<Readback> {
        let mut state = lock(&self.0);
        if state.spare.is_empty() && state.made < MAX_READBACKS {
            state.made += 1;
            return Some(Readback::default());
        }
        state.spare.pop()
    }

    pub fn take_arrived(&self) -> Option<Readback> {
        let in_flight = &mut lock(&self.0).in_flight;
        in_flight.front()?.mapped.get()?;
        in_flight.pop_front()
    }

    pub fn give_back(&self, readback: Readback) {
        lock(&self.0).spare.push(readback);
    }

    /// Frees the buffers, and gives up the stages that they carry.
    pub fn discard(&self, pool: &Pool, cause: MissingCause) {
        let ReadbackState { mut in_flight, .. } = std::mem::take(&mut *lock(&self.0));
        in_flight.iter_mut().for_each(|readback| readback.give_up(pool, cause));
    }
}
