//! A pass that has to be watched: for its name, for its end, or for buffers that are wrapped.

use std::fmt;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use super::recording::Recording;
use super::source::{PassKind, PassSlot};
use super::wgpu::{self, custom::*};
use super::{BindingSize, buffer};

/// Issues the pass's stage when it is dropped, which must be after the pass has ended.
pub struct Watch {
    recording: Arc<Recording>,
    slot: Option<PassSlot>,
    /// Whether the pass has timestamps of its own, so that solco's must follow it.
    needs_end: bool,
    label: Option<String>,
    /// The label of its first pipeline that has one, and whether another has followed.
    pipeline: Option<(Arc<str>, bool)>,
    group: Option<String>,
}

impl Watch {
    pub fn new(
        recording: Arc<Recording>,
        slot: PassSlot,
        label: Option<&str>,
        needs_end: bool,
    ) -> Self {
        Self {
            recording,
            slot: Some(slot),
            needs_end,
            label: label.map(str::to_owned),
            pipeline: None,
            group: None,
        }
    }

    fn note_pipeline<P: Hash + 'static>(&mut self, pipeline: &P) {
        if self.label.is_none()
            && self.pipeline.as_ref().is_none_or(|(_, has_others)| !has_others)
            && let Some(label) = self.recording.timing.label_of(pipeline)
        {
            let (first, has_others) =
                self.pipeline.get_or_insert_with(|| (Arc::clone(&label), false));
            *has_others = *first != label;
        }
    }

    fn note_group(&mut self, label: &str) {
        if self.group.is_none() && !label.is_empty() {
            self.group = Some(label.to_owned());
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Some(slot) = self.slot.take() else { return };
        if let Some(writes) = slot.for_compute_pass().filter(|_| self.needs_end) {
            self.recording.write_edge(wgpu::ComputePassTimestampWrites {
                beginning_of_pass_write_index: None,
                ..writes
            });
        }
        match (&self.label, &self.pipeline) {
            (Some(label), _) => self.recording.issue(slot, label.as_str()),
            (None, Some((label, false))) => self.recording.issue(slot, &**label),
            (None, Some((label, true))) => {
                self.recording.issue(slot, format_args!("{label} and others"))
            }
            (None, None) => {
                let group = self.group.take().or_else(|| self.recording.innermost_group());
                let kind =
                    if slot.kind == PassKind::Render { "render pass" } else { "compute pass" };
                self.recording.issue(slot, group.as_deref().unwrap_or(kind));
            }
        }
    }
}

/// A type for one kind of pass, with the methods that both kinds have. `$methods` are the rest.
macro_rules! pass {
    ($name:ident($inner:ty, $pipeline:ty): $interface:ty { $($methods:tt)* }) => {
        /// The fields are dropped in this order.
        pub struct $name {
            inner: $inner,
            watch: Option<Watch>,
        }

        impl $name {
            pub fn new(inner: $inner, watch: Option<Watch>) -> Self {
                Self { inner, watch }
            }

            fn inner(&mut self) -> &mut $inner {
                &mut self.inner
            }
        }

        /// wgpu asks for it. The fields do the work.
        impl Drop for $name {
            fn drop(&mut self) {}
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.inner.fmt(formatter)
            }
        }

        impl $interface for $name {
            fn set_pipeline(&mut self, pipeline: &$pipeline) {
                self.watch.iter_mut().for_each(|it| it.note_pipeline(pipeline));
                self.inner.set_pipeline(pipeline);
            }

            fn push_debug_group(&mut self, label: &str) {
                self.watch.iter_mut().for_each(|it| it.note_group(label));
                self.inner.push_debug_group(label);
            }

            forward! { inner;
                fn set_bind_group(&mut self, index: u32, group: Option<&DispatchBindGroup>, offsets: &[u32]);
                fn set_immediates(&mut self, offset: u32, data: &[u8]);
                fn insert_debug_marker(&mut self, label: &str);
                fn pop_debug_group(&mut self);
                fn write_timestamp(&mut self, queries: &DispatchQuerySet, index: u32);
                fn begin_pipeline_statistics_query(&mut self, queries: &DispatchQuerySet, index: u32);
                fn end_pipeline_statistics_query(&mut self);
            }

            $($methods)*
        }
    };
}

pass!(ComputePass(DispatchComputePass, DispatchComputePipeline): ComputePassInterface {
    fn transition_resources<'a>(
        &mut self,
        buffers: &mut dyn Iterator<Item = wgpu::BufferTransition<&'a DispatchBuffer>>,
        textures: &mut dyn Iterator<Item = wgpu::TextureTransition<&'a DispatchTextureView>>,
    ) {
        self.inner.transition_resources(&mut buffers.map(buffer::real_transition), textures);
    }

    forward! { inner;
        fn dispatch_workgroups(&mut self, x: u32, y: u32, z: u32);
        fn dispatch_workgroups_indirect(&mut self, from: &DispatchBuffer => buffer::real, offset: u64);
    }
});

pass!(RenderPass(DispatchRenderPass, DispatchRenderPipeline): RenderPassInterface {
    forward! { inner;
        fn set_index_buffer(&mut self, buffer: &DispatchBuffer => buffer::real, format: wgpu::IndexFormat, offset: u64, size: Option<BindingSize>);
        fn set_vertex_buffer(&mut self, slot: u32, buffer: Option<&DispatchBuffer> => buffer::real_if_any, offset: u64, size: Option<BindingSize>);
        fn set_blend_constant(&mut self, color: wgpu::Color);
        fn set_scissor_rect(&mut self, x: u32, y: u32, width: u32, height: u32);
        fn set_viewport(&mut self, x: f32, y: f32, width: f32, height: f32, min_depth: f32, max_depth: f32);
        fn set_stencil_reference(&mut self, reference: u32);
        fn draw(&mut self, vertices: Range<u32>, instances: Range<u32>);
        fn draw_indexed(&mut self, indices: Range<u32>, base_vertex: i32, instances: Range<u32>);
        fn draw_mesh_tasks(&mut self, x: u32, y: u32, z: u32);
        fn draw_indirect(&mut self, from: &DispatchBuffer => buffer::real, offset: u64);
        fn draw_indexed_indirect(&mut self, from: &DispatchBuffer => buffer::real, offset: u64);
        fn draw_mesh_tasks_indirect(&mut self, from: &DispatchBuffer => buffer::real, offset: u64);
        fn multi_draw_indirect(&mut self, from: &DispatchBuffer => buffer::real, offset: u64, count: u32);
        fn multi_draw_indexed_indirect(&mut self, from: &DispatchBuffer => buffer::real, offset: u64, count: u32);
        fn multi_draw_mesh_tasks_indirect(&mut self, from: &DispatchBuffer => buffer::real, offset: u64, count: u32);
        fn multi_draw_indirect_count(&mut self, from: &DispatchBuffer => buffer::real, offset: u64, count: &DispatchBuffer => buffer::real, count_offset: u64, most: u32);
        fn multi_draw_indexed_indirect_count(&mut self, from: &DispatchBuffer => buffer::real, offset: u64, count: &DispatchBuffer => buffer::real, count_offset: u64, most: u32);
        fn multi_draw_mesh_tasks_indirect_count(&mut self, from: &DispatchBuffer => buffer::real, offset: u64, count: &DispatchBuffer => buffer::real, count_offset: u64, most: u32);
        fn begin_occlusion_query(&mut self, index: u32);
        fn end_occlusion_query(&mut self);
        fn execute_bundles(&mut self, bundles: &mut dyn Iterator<Item = &DispatchRenderBundle>);
    }
});
