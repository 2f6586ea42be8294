//! A `wgpu::Instance` that times every pass. This source is compiled once for each version of wgpu.
//!
//! It is a `custom` backend that passes each call on to a real one. Only the objects whose calls matter are wrapped.
//! Textures, pipelines and most buffers are the real backend's own, and so are passes unless they have to be watched.
//!
//! Descriptors hold wgpu's public types, which the real backend takes only if they are its own. So a wrapped buffer
//! or surface has a *twin*: the same object as a public one that is not wrapped.

#[macro_use]
mod forward;

mod buffer;
mod callbacks;
mod device;
mod encoder;
mod inner;
mod instance;
mod pass;
mod queue;
mod recording;
mod surface;
mod timing;

use self::device::Device;
use self::encoder::Encoder;
use self::instance::Instance;
use super::source::{GpuTracer, lock};
use super::{BindingSize, SubmissionNumber, source, wgpu};
use crate::record::COMPILED_IN;

/// Stands in for `wgpu::Instance::new`. Every render and compute pass on the instance's devices is timed, whichever
/// library records it.
///
/// ```no_run
/// # #[cfg(feature = "wgpu-31")] use {solco::wgpu31 as solco_wgpu, wgpu31 as wgpu};
/// # #[cfg(not(feature = "wgpu-31"))] use {solco::wgpu30 as solco_wgpu, wgpu30 as wgpu};
/// let instance: wgpu::Instance = solco_wgpu::instance(wgpu::InstanceDescriptor::new_without_display_handle());
/// ```
///
/// Submissions, presents, waits, uploads, maps and the making of pipelines are slices in the category `wgpu`.
///
/// wgpu gives no way into its backend through such an instance. On it and on its adapters, devices, queues, surfaces
/// and encoders, `as_hal` gives `None`, and the functions `*_from_hal` panic. A program that needs those uses a plain
/// instance and a [`GpuTracer`].
///
/// # Panics
///
/// As `wgpu::Instance::new` does, if no backend was built.
#[must_use]
pub fn instance(descriptor: wgpu::InstanceDescriptor) -> wgpu::Instance {
    let plain = wgpu::Instance::new(descriptor);
    if COMPILED_IN {
        wgpu::Instance::from_custom(Instance::new(inner::of_instance(&plain)))
    } else {
        plain
    }
}

before_wgpu_31! {
    /// For solco-bevy, whose engine has made its device already. The objects that are given go on working, but what
    /// the new device records must go to the new queue.
    #[doc(hidden)]
    pub fn __traced(
        instance: &wgpu::Instance,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
    ) -> Option<(wgpu::Instance, wgpu::Device, wgpu::Queue)> {
        if !COMPILED_IN || device.as_custom::<Device>().is_some() {
            return None;
        }
        let setup = timing::Setup { hidden_features: wgpu::Features::empty(), has_other_handles: true };
        let (device, queue) = Device::traced(inner::of_device(device), inner::of_queue(queue), setup);
        let instance = Instance::new(inner::of_instance(instance));
        Some((wgpu::Instance::from_custom(instance), wgpu::Device::from_custom(device), wgpu::Queue::from_custom(queue)))
    }
}

/// The tracer that times the passes of a traced device.
pub(super) fn tracer_of(device: &wgpu::Device) -> Option<GpuTracer> {
    Some(device.as_custom::<Device>()?.timing()?.tracer.clone())
}

/// The number of a traced encoder. Its hash is only an address.
pub(super) fn number_of(encoder: &wgpu::CommandEncoder) -> Option<u64> {
    encoder.as_custom::<Encoder>().map(Encoder::number)
}
