//! What the wrappers of one device share.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::wgpu::custom::{DispatchComputePipeline, DispatchDevice};
use super::{GpuTracer, lock, source, wgpu};
use crate::{Timestamp, Unit, trace_counter, trace_enabled};

/// Nothing tells of a pipeline's end, so the labels are forgotten when there are this many.
const MAX_LABELS: usize = 1 << 16;
/// A session that starts later, or a buffer that wraps, gets the memory's counters within this time.
const MEMORY_REFRESH: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// What the device has though the program did not ask for it.
    pub hidden_features: wgpu::Features,
    /// Whether the program also has the real device, which could not take a wrapped buffer.
    pub has_other_handles: bool,
}

#[derive(Debug)]
pub struct Timing {
    pub tracer: GpuTracer,
    pub setup: Setup,
    /// The real device, as the backend's object and as a public one.
    device: DispatchDevice,
    pub plain_device: wgpu::Device,
    /// By the pipeline's `key`.
    labels: Mutex<HashMap<u64, Arc<str>>>,
    /// The bytes in buffers and in textures, and when they were plotted.
    memory: Mutex<Option<([isize; 2], Timestamp)>>,
    idle_pipeline: OnceLock<DispatchComputePipeline>,
}

/// Holding a pipeline would keep it alive. Its type counts too, since each kind has ids of its own.
fn key<P: Hash + 'static>(pipeline: &P) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((std::any::TypeId::of::<P>(), pipeline))
}

impl Timing {
    pub fn new(
        device: DispatchDevice,
        plain_device: wgpu::Device,
        plain_queue: &wgpu::Queue,
        setup: Setup,
    ) -> Self {
        Self {
            tracer: GpuTracer::new(&plain_device, plain_queue),
            setup,
            device,
            plain_device,
            labels: Mutex::default(),
            memory: Mutex::default(),
            idle_pipeline: OnceLock::new(),
        }
    }

    /// Also while no session runs, since pipelines are made early.
    pub fn note_label<P: Hash + 'static>(&self, pipeline: &P, label: Option<&str>) {
        let mut labels = lock(&self.labels);
        if labels.len() == MAX_LABELS {
            labels.clear();
        }
        match label.filter(|it| !it.is_empty()) {
            Some(label) => labels.insert(key(pipeline), label.into()),
            // A pipeline that has gone may have had the same address.
            None => labels.remove(&key(pipeline)),
        };
    }

    pub fn label_of<P: Hash + 'static>(&self, pipeline: &P) -> Option<Arc<str>> {
        lock(&self.labels).get(&key(pipeline)).cloned()
    }

    /// What an empty pass must dispatch to get its timestamps, on a backend that needs that.
    pub fn idle_pipeline(&self) -> Option<&DispatchComputePipeline> {
        let make = || {
            source::with_idle_pipeline(&self.plain_device, |it| {
                self.device.create_compute_pipeline(it)
            })
        };
        self.tracer.passes().skips_empty_ones().then(|| self.idle_pipeline.get_or_init(make))
    }

    pub fn plot_memory(&self) {
        if !trace_enabled!("wgpu") {
            return;
        }
        let (counters, now) = (self.device.get_internal_counters().hal, Timestamp::now());
        let bytes = [counters.buffer_memory.read(), counters.texture_memory.read()];
        let mut last = lock(&self.memory);
        let is_known = last.is_some_and(|(known, at)| known == bytes && now < at + MEMORY_REFRESH);
        // Metal and OpenGL count nothing.
        if is_known || last.is_none() && bytes == [0, 0] {
            return;
        }
        *last = Some((bytes, now));
        drop(last);
        let ([buffers, textures], passes) = (bytes, self.tracer.passes());
        trace_counter!("wgpu", "GPU buffer memory", buffers; unit = Unit::Bytes, track = passes.track());
        trace_counter!("wgpu", "GPU texture memory", textures; unit = Unit::Bytes, track = passes.track());
    }
}
