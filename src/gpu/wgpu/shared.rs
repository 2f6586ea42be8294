//! What the clones of a tracer share, and their work in each frame.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock, TryLockError};
use std::time::Duration;

use super::device::Device;
use super::encoder_id::EncoderId;
use super::frame_thread::FrameThread;
use super::pool::{ALL_SLOTS, Completion, Counts, Pool, SlotClaim};
use super::probe::{Prober, QUICK, SPINNING_TIME, Schedule};
use super::query_set::SlotLease;
use super::readback::Readbacks;
use super::reader::Reader;
use super::waiter::{self, flush_at_end};
use super::{GpuStatus, Submission, lock, wgpu};
use crate::event::builder::Deferred;
use crate::gpu::names;
use crate::gpu::stage::Issued;
use crate::record::source;
use crate::record::{RecordPermit, gpu as session, registry};
use crate::report::MissingCause;
use crate::{GpuApi, GpuQueue, GpuTimeline, Timestamp, trace_instant};

/// A readback costs two command buffers, so it waits for this long, or for this many passes.
pub(super) const READBACK_DELAY: Duration = Duration::from_millis(200);
const READBACK_PASSES: usize = 1024;
/// With this many waiting, a slow submission is better than running out of slots.
const URGENT_PASSES: usize = ALL_SLOTS / 2;
/// The most probes that a frame's call sends.
const PROBES: usize = 3;

pub(super) struct Shared {
    pub device: Device,
    pub timeline: GpuTimeline,
    pub queue: GpuQueue,
    pub pool: Arc<Pool>,
    pub reader: Mutex<Reader>,
    pub frame_thread: FrameThread,
    pub prober: Prober,
    pub probes: Mutex<Schedule>,
    readbacks: Readbacks,
    /// How many slots had completed at the last `collect`.
    completed_before: AtomicU32,
    /// Whether passes of the frame that is being recorded may have gone untimed.
    is_frame_partial: AtomicBool,
    /// The last session that wanted a pass, that began to finish, and that was told why timing is off.
    pub joined: AtomicU32,
    pub left: AtomicU32,
    explained_in: AtomicU32,
}

impl Shared {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let adapter = device.adapter_info();
        let api = match adapter.backend {
            wgpu::Backend::Vulkan => GpuApi::Vulkan,
            wgpu::Backend::Gl => GpuApi::OpenGl,
            _ => GpuApi::Other,
        };
        // A browser may keep the name to itself.
        let name =
            names::unique(if adapter.name.is_empty() { "WebGPU".to_owned() } else { adapter.name });
        let timeline = GpuTimeline::new(name, queue.get_timestamp_period().into()).api(api);
        let device = Device::new(device, queue);
        Self {
            queue: timeline.queue("queue"),
            timeline,
            pool: Arc::new(Pool::new(device.rules.slots_per_set)),
            device,
            reader: Mutex::default(),
            frame_thread: FrameThread::new(),
            prober: Prober::default(),
            probes: Mutex::default(),
            readbacks: Readbacks::default(),
            completed_before: AtomicU32::new(0),
            is_frame_partial: AtomicBool::new(false),
            joined: AtomicU32::new(0),
            left: AtomicU32::new(0),
            explained_in: AtomicU32::new(0),
        }
    }

    /// A slot for a stage that needs `features`.
    pub fn claim(
        &self,
        features: wgpu::Features,
        spacing: u32,
    ) -> Result<(SlotClaim, SlotLease), MissingCause> {
        match self.device.stopped() {
            Some(GpuStatus::NoTimestamps) => Err(MissingCause::NoTimestamps),
            Some(_) => Err(MissingCause::DeviceStopped),
            None if !self.device.features.contains(features) => {
                Err(MissingCause::NoScopeTimestamps)
            }
            None => self.pool.claim(&self.device, spacing),
        }
    }

    /// Issues `event` in the slot, for work in `encoder`. Without a slot it counts the stage as missing.
    pub fn issue(
        self: &Arc<Self>,
        event: Deferred,
        slot: Result<(SlotClaim, SlotLease), MissingCause>,
        encoder: Option<EncoderId>,
    ) -> Option<(SlotLease, Option<Completion>)> {
        let generation = event.permit.generation();
        if self.left.load(Relaxed) == generation {
            return None;
        }
        let (claim, lease) = slot.inspect_err(|cause| self.miss(event.permit, *cause)).ok()?;
        if self.joined.load(Relaxed) != generation
            && self.joined.swap(generation, Relaxed) != generation
        {
            waiter::join_session(self, generation);
        }
        Some((lease, claim.for_stage(Issued::new(event), encoder)))
    }

    #[cold]
    fn miss(&self, permit: RecordPermit, cause: MissingCause) {
        session::count_missing(permit, cause);
        self.is_frame_partial.fetch_or(cause.is_loss(), Relaxed);
        if let Some(reason) = self.device.stopped()
            && self.explained_in.swap(permit.generation(), Relaxed) != permit.generation()
        {
            trace_instant!("solco", "solco: GPU timing is off", %reason);
        }
    }

    pub fn submit_frame(&self, commands: impl Iterator<Item = wgpu::CommandBuffer>) -> Submission {
        let (counts, is_urgent) = self.begin_frame_call();
        let is_due = is_urgent || is_readback_due(counts);
        let readback = is_due.then(|| self.readbacks.prepare(&self.device, &self.pool)).flatten();
        let (own_commands, departure) = readback.unzip();
        let submission =
            self.device.queue.submit(own_commands.into_iter().flatten().chain(commands));
        drop(departure);
        self.end_frame(counts);
        // Now, since the GPU has its work, and the submission has run the callbacks.
        if counts.has_stages() {
            self.receive_unless_busy();
        }
        submission
    }

    /// To be called after a frame's last submission.
    pub fn end_frame(&self, counts: Counts) {
        // The next frame is partial too if a session starts in the middle of it.
        let is_partial = self.is_frame_partial.swap(!registry::is_active(), Relaxed);
        if counts.has_stages() && self.device.stopped().is_none() {
            let pool = Arc::clone(&self.pool);
            self.device.queue.on_submitted_work_done(move || pool.complete_frame(is_partial));
        }
    }

    /// For a submission that cannot take the readback along. It would have to wait for the same work, so the readback
    /// need not be put off on a software driver.
    pub fn before_submit(&self) {
        let (counts, is_urgent) = self.begin_frame_call();
        if is_urgent || is_readback_due(counts) {
            self.read_back();
        }
    }

    pub fn collect(&self) {
        let (counts, is_urgent) = self.begin_frame_call();
        if !counts.has_stages() && !is_urgent {
            return;
        }
        // While the application submits, wgpu runs the callbacks without being asked.
        let completed = counts.completed as u32;
        if self.completed_before.swap(completed, Relaxed) == completed {
            self.device.poll();
        }
        self.receive_unless_busy();
        let submits_promptly =
            || !self.device.rules.is_software || self.device.poll() == Some(true);
        if is_urgent
            || is_readback_due(counts) && (counts.waiting >= URGENT_PASSES || submits_promptly())
        {
            self.read_back();
        }
    }

    /// What both kinds of call do first. Also says whether another thread waits for a readback.
    fn begin_frame_call(&self) -> (Counts, bool) {
        let (now, counts) = (Timestamp::now(), self.pool.counts());
        let errands = self.frame_thread.check_in(now);
        self.set_fences(errands.fences);
        // In a browser, a probe could be seen only after the frame.
        if !cfg!(browser)
            && counts.has_stages()
            && registry::is_active()
            && lock(&self.probes).take_turn(now)
        {
            self.probe_if_idle();
        }
        (counts, errands.readback)
    }

    fn probe_if_idle(&self) {
        if self.device.poll() != Some(true) {
            return;
        }
        let (mut patience, mut best) = (SPINNING_TIME, None::<Duration>);
        // The first may have to wake the GPU, or wait for the application's uploads.
        for _ in 0..PROBES {
            let Some(took) = self.prober.run(&self.device, &self.pool, &mut patience) else {
                break;
            };
            best = Some(best.map_or(took, |best| best.min(took)));
            if took <= QUICK || patience < QUICK {
                break;
            }
        }
        lock(&self.probes).note(best);
    }

    pub fn set_fences(&self, fences: Vec<Arc<OnceLock<()>>>) {
        for fence in fences {
            self.device.queue.on_submitted_work_done(move || *fence.get_or_init(|| ()));
        }
    }

    /// Reads completed work back in a submission of its own.
    pub fn read_back(&self) {
        if let Some((commands, _departure)) = self.readbacks.prepare(&self.device, &self.pool) {
            self.device.queue.submit(commands);
        }
    }

    pub fn receive_unless_busy(&self) {
        if self.discard_if_stopped() {
            return;
        }
        match self.reader.try_lock() {
            Ok(mut reader) => self.receive(&mut reader),
            Err(TryLockError::Poisoned(reader)) => self.receive(&mut reader.into_inner()),
            Err(TryLockError::WouldBlock) => {}
        }
    }

    /// Records the stages of the readbacks that have arrived.
    pub fn receive(&self, reader: &mut Reader) {
        while let Some(mut readback) = self.readbacks.take_arrived() {
            reader.read(&mut readback, &self.device, &self.pool, &self.queue);
            self.readbacks.give_back(readback);
        }
    }

    /// Once timing has stopped, counts what is pending as lost.
    pub fn discard_if_stopped(&self) -> bool {
        let is_stopped = self.device.stopped().is_some();
        if is_stopped {
            self.discard(MissingCause::DeviceStopped);
            self.pool.give_up_claimed(MissingCause::DeviceStopped);
        }
        is_stopped
    }

    fn discard(&self, cause: MissingCause) {
        self.readbacks.discard(&self.pool, cause);
        self.pool.close(cause);
    }

    pub fn flush_if_in_session(self: &Arc<Self>) {
        if source::is_running(self.joined.load(Relaxed)) {
            flush_at_end(self);
        }
    }

    /// Called when the application drops its last clone of the tracer.
    pub fn close(self: &Arc<Self>) {
        self.flush_if_in_session();
        if !self.discard_if_stopped() {
            self.discard(MissingCause::Pending);
        }
    }
}

fn is_readback_due(counts: Counts) -> bool {
    counts.waiting_since.is_some_and(|since| {
        counts.waiting >= READBACK_PASSES || since + READBACK_DELAY <= Timestamp::now()
    })
}
