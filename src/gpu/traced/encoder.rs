//! An encoder, which gives each pass its timestamps.

use std::fmt;
use std::sync::{Arc, Mutex, RwLockReadGuard};

use super::pass::{ComputePass, RenderPass, Watch};
use super::recording::Recording;
use super::source::{Completion, PassKind, PassSlot};
use super::timing::Timing;
use super::wgpu::{self, custom::*};
use super::{buffer, lock};
use crate::{trace_enabled, trace_event};

pub struct Encoder(Arc<Recording>);

impl Encoder {
    pub fn new(inner: DispatchCommandEncoder, timing: Arc<Timing>) -> Self {
        Self(Arc::new(Recording::new(inner, timing)))
    }

    pub fn number(&self) -> u64 {
        self.0.number
    }

    fn inner(&self) -> RwLockReadGuard<'_, DispatchCommandEncoder> {
        self.0.inner()
    }

    /// `None` if no session wants the pass, or a `GpuTracer` times it already. `queries` are those of its own.
    fn slot(&self, kind: PassKind, queries: Option<&wgpu::QuerySet>) -> Option<PassSlot> {
        let passes = self.0.timing.tracer.passes();
        (trace_enabled!("gpu") && !queries.is_some_and(|it| passes.owns(it)))
            .then(|| passes.claim(kind))
    }

    /// Writes the start of a pass that has no room for solco's timestamps. Returns whether it needs an end.
    fn write_start(&self, slot: Option<&PassSlot>) -> bool {
        let Some(writes) = slot.and_then(PassSlot::for_compute_pass) else { return false };
        self.0.write_edge(wgpu::ComputePassTimestampWrites {
            end_of_pass_write_index: None,
            ..writes
        });
        true
    }

    /// Issues a pass that has begun, or says what to watch it for first.
    fn watch(&self, slot: Option<PassSlot>, label: Option<&str>, needs_end: bool) -> Option<Watch> {
        match (slot?, label.filter(|it| !it.is_empty())) {
            (slot, Some(label)) if !needs_end => {
                self.0.issue(slot, label);
                None
            }
            (slot, label) => Some(Watch::new(Arc::clone(&self.0), slot, label, needs_end)),
        }
    }
}

impl CommandEncoderInterface for Encoder {
    fn begin_compute_pass(
        &self,
        descriptor: &wgpu::ComputePassDescriptor<'_>,
    ) -> DispatchComputePass {
        let own = descriptor.timestamp_writes.as_ref();
        let slot = self.slot(PassKind::Compute, own.map(|it| it.query_set));
        let needs_end = own.is_some() && self.write_start(slot.as_ref());
        let timestamp_writes = own.cloned().or_else(|| slot.as_ref()?.for_compute_pass());
        let inner = self.inner().begin_compute_pass(&wgpu::ComputePassDescriptor {
            timestamp_writes,
            ..descriptor.clone()
        });
        match self.watch(slot, descriptor.label, needs_end) {
            None if !buffer::is_any_wrapped() => inner,
            watch => DispatchComputePass::custom(ComputePass::new(inner, watch)),
        }
    }

    fn begin_render_pass(&self, descriptor: &wgpu::RenderPassDescriptor<'_>) -> DispatchRenderPass {
        let own = descriptor.timestamp_writes.as_ref();
        let slot = self.slot(PassKind::Render, own.map(|it| it.query_set));
        let needs_end = own.is_some() && self.write_start(slot.as_ref());
        let timestamp_writes = own.cloned().or_else(|| slot.as_ref()?.for_render_pass());
        let inner = self.inner().begin_render_pass(&wgpu::RenderPassDescriptor {
            timestamp_writes,
            ..descriptor.clone()
        });
        match self.watch(slot, descriptor.label, needs_end) {
            None if !buffer::is_any_wrapped() => inner,
            watch => DispatchRenderPass::custom(RenderPass::new(inner, watch)),
        }
    }

    fn finish(&mut self) -> DispatchCommandBuffer {
        // wgpu validates and encodes all commands only now.
        trace_event!("wgpu", "finish encoder");
        let completions = self.0.finish();
        let inner = self.0.inner_mut().finish();
        if completions.is_empty() {
            inner
        } else {
            DispatchCommandBuffer::custom(Commands(Mutex::new(Some((inner, completions)))))
        }
    }

    fn push_debug_group(&self, label: &str) {
        self.0.push_group(label);
        self.inner().push_debug_group(label);
    }

    fn pop_debug_group(&self) {
        self.0.pop_group();
        self.inner().pop_debug_group();
    }

    fn mark_acceleration_structures_built<'a>(
        &self,
        blas: &mut dyn Iterator<Item = &'a wgpu::Blas>,
        tlas: &mut dyn Iterator<Item = &'a wgpu::Tlas>,
    ) {
        self.inner().mark_acceleration_structures_built(blas, tlas);
    }

    fn build_acceleration_structures<'a>(
        &self,
        blas: &mut dyn Iterator<Item = &'a wgpu::BlasBuildEntry<'a>>,
        tlas: &mut dyn Iterator<Item = &'a wgpu::Tlas>,
    ) {
        self.inner().build_acceleration_structures(blas, tlas);
    }

    fn transition_resources<'a>(
        &mut self,
        buffers: &mut dyn Iterator<Item = wgpu::BufferTransition<&'a DispatchBuffer>>,
        textures: &mut dyn Iterator<Item = wgpu::TextureTransition<&'a DispatchTexture>>,
    ) {
        self.0
            .inner_mut()
            .transition_resources(&mut buffers.map(buffer::real_transition), textures);
    }

    forward! { inner;
        fn copy_buffer_to_buffer(&self, from: &DispatchBuffer => buffer::real, from_offset: u64, to: &DispatchBuffer => buffer::real, to_offset: u64, size: Option<u64>);
        fn copy_buffer_to_texture(&self, from: wgpu::TexelCopyBufferInfo<'_> => buffer::real_copy, to: wgpu::TexelCopyTextureInfo<'_>, size: wgpu::Extent3d);
        fn copy_texture_to_buffer(&self, from: wgpu::TexelCopyTextureInfo<'_>, to: wgpu::TexelCopyBufferInfo<'_> => buffer::real_copy, size: wgpu::Extent3d);
        fn copy_texture_to_texture(&self, from: wgpu::TexelCopyTextureInfo<'_>, to: wgpu::TexelCopyTextureInfo<'_>, size: wgpu::Extent3d);
        fn clear_texture(&self, texture: &DispatchTexture, range: &wgpu::ImageSubresourceRange);
        fn clear_buffer(&self, buffer: &DispatchBuffer => buffer::real, offset: u64, size: Option<u64>);
        fn insert_debug_marker(&self, label: &str);
        fn write_timestamp(&self, queries: &DispatchQuerySet, index: u32);
        fn resolve_query_set(&self, queries: &DispatchQuerySet, first: u32, count: u32, to: &DispatchBuffer => buffer::real, offset: u64);
    }

    since_wgpu_31! {
        forward! { inner;
            fn begin_ray_tracing_pass(&self, descriptor: &wgpu::RayTracingPassDescriptor<'_>) -> DispatchRayTracingPass;
        }
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner().fmt(formatter)
    }
}

/// A command buffer with stages, which are given up if it is never submitted.
pub struct Commands(Mutex<Option<(DispatchCommandBuffer, Vec<Completion>)>>);

impl Commands {
    pub fn take_into(&self, all: &mut Vec<Completion>) -> Option<DispatchCommandBuffer> {
        let (inner, mut completions) = lock(&self.0).take()?;
        all.append(&mut completions);
        Some(inner)
    }
}

impl CommandBufferInterface for Commands {}

impl fmt::Debug for Commands {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("CommandBuffer").finish_non_exhaustive()
    }
}
