//! Brings the timestamps of completed work to the CPU, and on to the timeline.
//!
//! Queries are resolved only after their work has completed, and copied by another command buffer
//! than the one that resolves them: Metal and some Vulkan drivers give zeros otherwise.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::device::Device;
use super::pool::{ALL_SLOTS, Completed, Pool};
use super::{lock, wgpu};
use crate::GpuQueue;
use crate::gpu::clock::Sample;
use crate::gpu::timeline::sample;

const SLOT_BYTES: u64 = 2 * wgpu::QUERY_SIZE as u64;
/// Slots are resolved in blocks, because a resolve must start at an aligned offset.
const BLOCK_BYTES: u64 = wgpu::QUERY_RESOLVE_BUFFER_ALIGNMENT;
const BLOCK_SLOTS: u32 = (BLOCK_BYTES / SLOT_BYTES) as u32;
const MAX_READBACKS: usize = 4;
/// Callbacks that run this close together were for work that was seen complete at once.
const SAME_SIGHTING: Duration = Duration::from_millis(1);

/// A pair of buffers, and the work whose timestamps they are carrying.
struct Readback {
    resolved: wgpu::Buffer,
    mappable: wgpu::Buffer,
    work: Vec<Completed>,
    /// The blocks that hold the work's slots, in order. The buffers have them side by side.
    blocks: Vec<u32>,
    mapped: Arc<OnceLock<Result<(), wgpu::BufferAsyncError>>>,
}

impl Readback {
    fn new(device: &Device) -> Option<Self> {
        use wgpu::BufferUsages as Usage;
        let buffer = |usage| {
            device.raw.create_buffer(&wgpu::BufferDescriptor {
                label: Some("solco: timestamps"),
                size: ALL_SLOTS as u64 * SLOT_BYTES,
                usage,
                mapped_at_creation: false,
            })
        };
        device.guarded(|| Self {
            resolved: buffer(Usage::QUERY_RESOLVE | Usage::COPY_SRC),
            mappable: buffer(Usage::MAP_READ | Usage::COPY_DST),
            work: Vec::new(),
            blocks: Vec::new(),
            mapped: Arc::default(),
        })
    }

    fn bytes(&self) -> u64 {
        self.blocks.len() as u64 * BLOCK_BYTES
    }

    fn encode(&mut self, device: &Device, pool: &Pool) -> [wgpu::CommandBuffer; 2] {
        self.blocks.clear();
        self.blocks.extend(self.work.iter().map(|work| work.slot / BLOCK_SLOTS));
        self.blocks.sort_unstable();
        self.blocks.dedup();

        let descriptor = wgpu::CommandEncoderDescriptor { label: Some("solco: readback") };
        let [mut resolve, mut copy] =
            [(); 2].map(|()| device.raw.create_command_encoder(&descriptor));
        let is_next_in_set = |block: &u32, next: &u32| {
            block + 1 == *next && !(next * BLOCK_SLOTS).is_multiple_of(pool.slots_per_set)
        };
        let mut offset = 0;
        for run in self.blocks.chunk_by(is_next_in_set) {
            let Some(block) = run.first() else { continue };
            let (first, slots) = (block * BLOCK_SLOTS, run.len() as u32 * BLOCK_SLOTS);
            if let Some(set) = pool.set_of(first) {
                let query = 2 * (first % pool.slots_per_set);
                resolve.resolve_query_set(
                    &set.queries,
                    query..query + 2 * slots,
                    &self.resolved,
                    offset,
                );
            }
            offset += run.len() as u64 * BLOCK_BYTES;
        }
        copy.copy_buffer_to_buffer(&self.resolved, 0, &self.mappable, 0, self.bytes());
        [resolve.finish(), copy.finish()]
    }

    /// The ticks of `slot`, from the mapped `bytes`.
    fn ticks(&self, bytes: &[u8], slot: u32) -> Option<[u64; 2]> {
        let block = self.blocks.binary_search(&(slot / BLOCK_SLOTS)).ok()?;
        let query = 2 * (block * BLOCK_SLOTS as usize + (slot % BLOCK_SLOTS) as usize);
        let pair = bytes.as_chunks().0.get(query..)?.first_chunk()?;
        Some(pair.map(u64::from_le_bytes))
    }
}

#[derive(Default)]
struct Buffers {
    made: usize,
    spare: Vec<Readback>,
    /// Oldest first.
    in_flight: VecDeque<Readback>,
}

/// What the thread that is reading needs.
#[derive(Default)]
pub(super) struct Reader {
    /// What each slot gave last. It gives the same again if it was not written since.
    previous: Vec<[u64; 2]>,
    read: Vec<(Sample, Completed)>,
    slots: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Readbacks(Mutex<Buffers>);

impl Readbacks {
    /// Submits a readback of all completed work, unless too many are in flight. `first` gives a
    /// command buffer to go before it.
    pub fn send(
        &self,
        device: &Device,
        pool: &Pool,
        first: impl FnOnce() -> Option<wgpu::CommandBuffer>,
    ) {
        let Some(mut readback) = self.take_spare(device) else { return };
        pool.take_completed(&mut readback.work);
        if readback.work.is_empty() {
            return lock(&self.0).spare.push(readback);
        }
        if let Some(commands) = device.guarded(|| readback.encode(device, pool)) {
            device.queue.submit(first().into_iter().chain(commands));
            readback.mapped = Arc::default();
            let mapped = Arc::clone(&readback.mapped);
            let done = move |result| drop(mapped.set(result));
            device.guarded(|| {
                readback.mappable.map_async(wgpu::MapMode::Read, ..readback.bytes(), done)
            });
        }
        lock(&self.0).in_flight.push_back(readback);
    }

    fn take_spare(&self, device: &Device) -> Option<Readback> {
        let mut buffers = lock(&self.0);
        if buffers.spare.is_empty() && buffers.made < MAX_READBACKS {
            buffers.made += 1;
            return Readback::new(device);
        }
        buffers.spare.pop()
    }

    /// Records the stages of the readbacks that have arrived.
    pub fn receive(&self, reader: &mut Reader, device: &Device, pool: &Pool, queue: &GpuQueue) {
        while let Some(mut readback) = self.take_arrived() {
            if let Err(error) = device.guarded(|| reader.read(&mut readback)).unwrap_or(Ok(())) {
                device.fail(error);
            }
            reader.write(queue);
            pool.release(reader.slots.drain(..));
            lock(&self.0).spare.push(readback);
        }
    }

    fn take_arrived(&self) -> Option<Readback> {
        let in_flight = &mut lock(&self.0).in_flight;
        in_flight.front()?.mapped.get()?;
        in_flight.pop_front()
    }

    /// Frees the buffers of a tracer that has stopped. Their stages are counted as lost.
    pub fn discard(&self) {
        let _unlocked_first = std::mem::take(&mut *lock(&self.0));
    }
}

impl Reader {
    /// Moves the readback's work to `read`, and drops what was not written.
    fn read(&mut self, readback: &mut Readback) -> Result<(), Box<dyn std::error::Error>> {
        let mut work = std::mem::take(&mut readback.work);
        self.slots.extend(work.iter().map(|work| work.slot));
        self.previous.resize(ALL_SLOTS, [0; 2]);
        readback.mapped.get().cloned().transpose()?;
        let bytes = readback.mappable.get_mapped_range(..readback.bytes())?;
        for work in work.drain(..) {
            let Some([start, end]) = readback.ticks(&bytes, work.slot) else { continue };
            let Some(previous) = self.previous.get_mut(work.slot as usize) else { continue };
            let [old_start, old_end] = std::mem::replace(previous, [start, end]);
            if start != old_start && end != old_end {
                self.read.push((sample(start..end, work.issued..work.seen), work));
            }
        }
        drop(bytes);
        readback.mappable.unmap();
        readback.work = work;
        Ok(())
    }

    /// Work that was seen complete at once is learned from at once, so that it is placed alike.
    fn write(&mut self, queue: &GpuQueue) {
        for group in
            self.read.chunk_by_mut(|(_, one), (_, next)| next.seen < one.seen + SAME_SIGHTING)
        {
            group.iter().for_each(|(sample, _)| queue.learn(sample));
            if !group.is_sorted_by(|(one, _), (next, _)| one.start < next.start) {
                group.sort_by_cached_key(|(sample, _)| queue.order(sample));
            }
            for (sample, work) in group {
                if let Some(stage) = work.stage.take() {
                    // A refusal is counted, and there is no caller to tell.
                    let _ = stage.write(queue, sample, work.work);
                }
            }
        }
        self.read.clear();
    }
}
