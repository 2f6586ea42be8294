//! Keeps the clocks aligned with *probes*: tiny passes whose submission and completion the CPU sees
//! close together. Only an idle queue runs one at once, so no probe is sent to a busy one.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::device::Device;
use super::pool::Pool;
use super::query_set::Use;
use super::wgpu;
use crate::Timestamp;
use crate::record::Uncancellable;

/// A probe that is seen complete this soon after its submission needs no second one.
pub(super) const QUICK: Duration = Duration::from_micros(200);
/// One that takes longer than this is not enough to go on.
const SLOW: Duration = Duration::from_micros(300);
/// By then the probe is waiting behind other work, and nothing is gained by looking all the time.
pub(super) const SPINNING_TIME: Duration = Duration::from_millis(1);
/// The first probes are close together, because the clocks' drift is not known yet.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const FIRST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// How often to look whether a busy queue has become idle.
const BUSY_RETRY: Duration = Duration::from_millis(30);

fn since(moment: Timestamp) -> Duration {
    Duration::from_nanos(Timestamp::now().as_boot_nanos().saturating_sub(moment.as_boot_nanos()))
}

/// Says when the next probe is due.
#[derive(Default)]
pub(super) struct Schedule {
    due: Option<Timestamp>,
    /// The latest pauses after a good probe, and after a slow one.
    pause: Duration,
    retry: Duration,
}

impl Schedule {
    /// Whether to probe now. It then says no for a while, which is the retry for a busy queue.
    pub fn take_turn(&mut self, now: Timestamp) -> bool {
        let is_due = self.due.is_none_or(|due| due <= now);
        if is_due {
            self.due = Some(now + BUSY_RETRY);
        }
        is_due
    }

    #[cfg(not(browser))]
    pub fn hurry(&mut self) {
        self.due = None;
    }

    /// Notes how long the best of some probes took, if any was seen to complete.
    pub fn note(&mut self, best: Option<Duration>) {
        let pause = if best.is_some_and(|took| took <= SLOW) {
            self.retry = Duration::ZERO;
            self.pause = (2 * self.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            self.pause
        } else {
            self.retry = (2 * self.retry).clamp(FIRST_RETRY, LONGEST_RETRY);
            self.retry
        };
        self.due = Some(Timestamp::now() + pause);
    }
}

#[derive(Default)]
pub(super) struct Prober {
    /// Does nothing, for a backend that skips empty passes.
    pipeline: OnceLock<Option<wgpu::ComputePipeline>>,
}

impl Prober {
    /// Submits a probe, and looks for its completion until `patience` is used up. Returns the time
    /// from the one to the other.
    pub fn run(
        &self,
        device: &Device,
        pool: &Arc<Pool>,
        patience: &mut Duration,
    ) -> Option<Duration> {
        let _uncancellable = Uncancellable::begin();
        let (claim, lease) = pool.claim(device, 1).ok()?;
        let commands = self.encode(device, lease.attach(Use::Compute)?.for_compute_pass())?;
        let took = Arc::new(OnceLock::new());
        let (seen, issued) = (Arc::clone(&took), Timestamp::now());
        commands.on_submitted_work_done(move || {
            claim.complete(issued);
            seen.get_or_init(|| since(issued));
        });
        device.queue.submit([commands]);

        let watching = Timestamp::now();
        while took.get().is_none() {
            let watched = since(watching);
            if watched >= *patience {
                break;
            } else if watched > SPINNING_TIME {
                std::thread::sleep(QUICK);
            } else if device.rules.is_software {
                // The driver may need this very core.
                std::thread::yield_now();
            }
            device.poll_again()?;
        }
        *patience = patience.saturating_sub(since(watching));
        took.get().copied()
    }

    fn encode(
        &self,
        device: &Device,
        writes: wgpu::ComputePassTimestampWrites<'_>,
    ) -> Option<wgpu::CommandBuffer> {
        let make = || {
            device.guarded(|| {
                with_idle_pipeline(&device.raw, |it| device.raw.create_compute_pipeline(it))
            })
        };
        let pipeline = match device.rules.skips_empty_passes {
            true => Some(self.pipeline.get_or_init(make).as_ref()?),
            false => None,
        };
        let label = Some("solco: clock probe");
        device.guarded(|| {
            let descriptor = wgpu::CommandEncoderDescriptor { label };
            let mut encoder = device.raw.create_command_encoder(&descriptor);
            let descriptor = wgpu::ComputePassDescriptor { label, timestamp_writes: Some(writes) };
            let mut pass = encoder.begin_compute_pass(&descriptor);
            if let Some(pipeline) = pipeline {
                pass.set_pipeline(pipeline);
                pass.dispatch_workgroups(1, 1, 1);
            }
            drop(pass);
            encoder.finish()
        })
    }
}

/// Has `create` make a pipeline that does nothing.
pub(crate) fn with_idle_pipeline<P>(
    device: &wgpu::Device,
    create: impl FnOnce(&wgpu::ComputePipelineDescriptor<'_>) -> P,
) -> P {
    let label = Some("solco: clock probe");
    let source = wgpu::ShaderSource::Wgsl("@compute @workgroup_size(1) fn probe() {}".into());
    create(&wgpu::ComputePipelineDescriptor {
        label,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    })
}
