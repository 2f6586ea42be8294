//! A device, whose encoders time their passes.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;

use super::buffer::{self, Buffer};
use super::encoder::Encoder;
use super::queue::Queue;
use super::timing::{Setup, Timing};
use super::wgpu::{self, custom::*};
use crate::{trace_enabled, trace_event};

thread_local! {
    /// The real buffer in the twin that this thread is making, once it has been made.
    static TWINS_BUFFER: Cell<Option<Option<DispatchBuffer>>> = const { Cell::new(None) };
}

#[derive(Debug)]
pub struct Device {
    inner: DispatchDevice,
    pub queue: DispatchQueue,
    /// `None` in the one that solco uses itself, which is the real device as a public one.
    timing: Option<Arc<Timing>>,
}

pub fn real(device: &DispatchDevice) -> &DispatchDevice {
    device.as_custom().map_or(device, Device::inner)
}

impl Device {
    pub fn traced(inner: DispatchDevice, queue: DispatchQueue, setup: Setup) -> (Self, Queue) {
        let plain = wgpu::Device::from_custom(Self {
            inner: inner.clone(),
            queue: queue.clone(),
            timing: None,
        });
        let plain_queue = wgpu::Queue::from_custom(Queue::new(queue.clone(), None));
        let timing = Some(Arc::new(Timing::new(inner.clone(), plain, &plain_queue, setup)));
        (Self { inner, queue: queue.clone(), timing: timing.clone() }, Queue::new(queue, timing))
    }

    fn inner(&self) -> &DispatchDevice {
        &self.inner
    }

    pub fn timing(&self) -> Option<&Arc<Timing>> {
        self.timing.as_ref()
    }

    fn hidden_features(&self) -> wgpu::Features {
        self.timing().map_or(wgpu::Features::empty(), |it| it.setup.hidden_features)
    }

    fn make_pipeline<P: std::hash::Hash + 'static>(
        &self,
        label: Option<&str>,
        make: impl FnOnce() -> P,
    ) -> P {
        let Some(timing) = self.timing() else { return make() };
        trace_event!("wgpu", "create pipeline", label = label.unwrap_or_default());
        let pipeline = make();
        timing.note_label(&pipeline, label);
        pipeline
    }

    fn wrapped_buffer(
        timing: &Timing,
        descriptor: &wgpu::BufferDescriptor<'_>,
    ) -> Option<DispatchBuffer> {
        let outer = TWINS_BUFFER.try_with(|it| it.replace(Some(None))).ok()?;
        let twin = timing.plain_device.create_buffer(descriptor);
        let inner = TWINS_BUFFER.replace(outer).flatten()?;
        Some(DispatchBuffer::custom(Buffer::new(inner, twin, descriptor.label)))
    }
}

impl DeviceInterface for Device {
    fn features(&self) -> wgpu::Features {
        self.inner.features() - self.hidden_features()
    }

    fn create_query_set(&self, descriptor: &wgpu::QuerySetDescriptor<'_>) -> DispatchQuerySet {
        if self.hidden_features().is_empty() || !matches!(descriptor.ty, wgpu::QueryType::Timestamp)
        {
            return self.inner.create_query_set(descriptor);
        }
        // The program did not ask for timestamps, so this must fail as it does without solco.
        let label =
            format!("{} (needs Features::TIMESTAMP_QUERY)", descriptor.label.unwrap_or_default());
        self.inner.create_query_set(&wgpu::QuerySetDescriptor {
            label: Some(&label),
            count: 0,
            ..*descriptor
        })
    }

    fn create_command_encoder(
        &self,
        descriptor: &wgpu::CommandEncoderDescriptor<'_>,
    ) -> DispatchCommandEncoder {
        let inner = self.inner.create_command_encoder(descriptor);
        match self.timing() {
            Some(timing) => DispatchCommandEncoder::custom(Encoder::new(inner, Arc::clone(timing))),
            None => inner,
        }
    }

    fn create_buffer(&self, descriptor: &wgpu::BufferDescriptor<'_>) -> DispatchBuffer {
        let Some(timing) = self.timing() else {
            let buffer = self.inner.create_buffer(descriptor);
            let _ = TWINS_BUFFER.try_with(|it| it.set(it.take().map(|_| Some(buffer.clone()))));
            return buffer;
        };
        let (label, bytes) = (descriptor.label.unwrap_or_default(), descriptor.size);
        trace_event!("wgpu", "create buffer", label, bytes, mapped = descriptor.mapped_at_creation);
        let is_wrapped = Buffer::is_for_transfers(descriptor.usage)
            && !timing.setup.has_other_handles
            && trace_enabled!("wgpu");
        let wrapped = is_wrapped.then(|| Self::wrapped_buffer(timing, descriptor)).flatten();
        wrapped.unwrap_or_else(|| self.inner.create_buffer(descriptor))
    }

    fn create_texture(&self, descriptor: &wgpu::TextureDescriptor<'_>) -> DispatchTexture {
        let (label, size) = (descriptor.label.unwrap_or_default(), descriptor.size);
        trace_event!("wgpu", "create texture", label, width = size.width, height = size.height);
        self.inner.create_texture(descriptor)
    }

    fn create_bind_group(&self, descriptor: &wgpu::BindGroupDescriptor<'_>) -> DispatchBindGroup {
        use wgpu::BindingResource::{Buffer, BufferArray};
        if !buffer::is_any_wrapped() {
            return self.inner.create_bind_group(descriptor);
        }
        let mut arrays = Vec::new();
        for entry in descriptor.entries {
            if let BufferArray(bindings) = entry.resource {
                arrays.push(bindings.iter().map(buffer::real_binding).collect::<Vec<_>>());
            }
        }
        let (mut arrays, mut entries) = (arrays.iter(), descriptor.entries.to_vec());
        for entry in &mut entries {
            match &mut entry.resource {
                Buffer(binding) => *binding = buffer::real_binding(binding),
                BufferArray(bindings) => *bindings = arrays.next().map_or(bindings, Vec::as_slice),
                _ => {}
            }
        }
        self.inner
            .create_bind_group(&wgpu::BindGroupDescriptor { entries: &entries, ..*descriptor })
    }

    fn create_shader_module(
        &self,
        descriptor: wgpu::ShaderModuleDescriptor<'_>,
        checks: wgpu::ShaderRuntimeChecks,
    ) -> DispatchShaderModule {
        if self.timing.is_none() {
            return self.inner.create_shader_module(descriptor, checks);
        }
        trace_event!("wgpu", "create shader", label = descriptor.label.unwrap_or_default());
        self.inner.create_shader_module(descriptor, checks)
    }

    #[allow(unsafe_code)]
    unsafe fn create_shader_module_passthrough(
        &self,
        descriptor: &wgpu::ShaderModuleDescriptorPassthrough<'_>,
    ) -> DispatchShaderModule {
        trace_event!("wgpu", "create shader", label = descriptor.label.unwrap_or_default());
        // SAFETY: the caller keeps the contract of this very method.
        unsafe { self.inner.create_shader_module_passthrough(descriptor) }
    }

    fn create_render_pipeline(
        &self,
        descriptor: &wgpu::RenderPipelineDescriptor<'_>,
    ) -> DispatchRenderPipeline {
        self.make_pipeline(descriptor.label, || self.inner.create_render_pipeline(descriptor))
    }

    fn create_mesh_pipeline(
        &self,
        descriptor: &wgpu::MeshPipelineDescriptor<'_>,
    ) -> DispatchRenderPipeline {
        self.make_pipeline(descriptor.label, || self.inner.create_mesh_pipeline(descriptor))
    }

    fn create_compute_pipeline(
        &self,
        descriptor: &wgpu::ComputePipelineDescriptor<'_>,
    ) -> DispatchComputePipeline {
        self.make_pipeline(descriptor.label, || self.inner.create_compute_pipeline(descriptor))
    }

    fn poll(&self, how: wgpu::wgt::PollType<u64>) -> Result<wgpu::PollStatus, wgpu::PollError> {
        if !how.is_wait() {
            return self.inner.poll(how);
        }
        trace_event!("wgpu", "wait for the GPU");
        self.inner.poll(how)
    }

    fn destroy(&self) {
        self.timing().inspect(|it| it.tracer.passes().flush_before_loss());
        self.inner.destroy();
    }

    forward! { inner;
        fn limits(&self) -> wgpu::Limits;
        fn adapter_info(&self) -> wgpu::AdapterInfo;
        fn create_bind_group_layout(&self, it: &wgpu::BindGroupLayoutDescriptor<'_>) -> DispatchBindGroupLayout;
        fn create_pipeline_layout(&self, it: &wgpu::PipelineLayoutDescriptor<'_>) -> DispatchPipelineLayout;
        fn create_external_texture(&self, it: &wgpu::ExternalTextureDescriptor<'_>, planes: &[&wgpu::TextureView]) -> DispatchExternalTexture;
        fn create_blas(&self, it: &wgpu::CreateBlasDescriptor<'_>, sizes: wgpu::BlasGeometrySizeDescriptors) -> (Option<u64>, DispatchBlas);
        fn create_tlas(&self, it: &wgpu::CreateTlasDescriptor<'_>) -> DispatchTlas;
        fn create_sampler(&self, it: &wgpu::SamplerDescriptor<'_>) -> DispatchSampler;
        fn create_render_bundle_encoder(&self, it: &wgpu::RenderBundleEncoderDescriptor<'_>) -> DispatchRenderBundleEncoder;
        fn set_device_lost_callback(&self, callback: BoxDeviceLostCallback);
        fn on_uncaptured_error(&self, handler: Arc<dyn wgpu::UncapturedErrorHandler>);
        fn push_error_scope(&self, filter: wgpu::ErrorFilter) -> u32;
        fn pop_error_scope(&self, index: u32) -> Pin<Box<dyn PopErrorScopeFuture>>;
        fn get_internal_counters(&self) -> wgpu::InternalCounters;
        fn generate_allocator_report(&self) -> Option<wgpu::AllocatorReport>;
    }

    forward_unsafe! { inner;
        fn create_pipeline_cache(&self, it: &wgpu::PipelineCacheDescriptor<'_>) -> DispatchPipelineCache;
        fn start_graphics_debugger_capture(&self);
        fn stop_graphics_debugger_capture(&self);
    }

    since_wgpu_31! {
        fn queue(&self) -> DispatchQueue {
            self.queue.clone()
        }

        fn create_ray_tracing_pipeline(&self, descriptor: &wgpu::RayTracingPipelineDescriptor<'_>) -> DispatchRayTracingPipeline {
            self.make_pipeline(descriptor.label, || self.inner.create_ray_tracing_pipeline(descriptor))
        }

        forward! { inner;
            fn is_surface_supported(&self, surface: &DispatchSurface => super::surface::real) -> bool;
        }
    }
}
