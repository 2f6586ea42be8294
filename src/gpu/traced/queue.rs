//! A queue, in whose submissions the tracer does its upkeep.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::encoder::Commands;
use super::surface::Output;
use super::timing::Timing;
use super::wgpu::custom::{
    BoxSubmittedWorkDoneCallback, DispatchBlas, DispatchBuffer, DispatchCommandBuffer,
    DispatchQueue, DispatchQueueWriteBuffer, DispatchSurfaceOutputDetail, QueueInterface,
};
use super::{SubmissionNumber, buffer, callbacks, wgpu};
use crate::{trace_event, trace_scope};

#[derive(Debug)]
pub struct Queue {
    inner: DispatchQueue,
    /// `None` in the one that solco submits to itself.
    timing: Option<Arc<Timing>>,
    /// The number of the surface that was presented last.
    presented: AtomicU32,
}

impl Queue {
    pub fn new(inner: DispatchQueue, timing: Option<Arc<Timing>>) -> Self {
        Self { inner, timing, presented: AtomicU32::new(u32::MAX) }
    }

    fn inner(&self) -> &DispatchQueue {
        &self.inner
    }

    fn submit_real(
        &self,
        commands: impl Iterator<Item = DispatchCommandBuffer>,
    ) -> SubmissionNumber {
        let mut completions = Vec::new();
        let mut real = commands.filter_map(|commands| match commands.as_custom::<Commands>() {
            Some(timed) => timed.take_into(&mut completions),
            None => Some(commands),
        });
        let number = self.inner.submit(&mut real);
        if !completions.is_empty() {
            self.inner.on_submitted_work_done(Box::new(move || {
                completions.into_iter().for_each(|it| it.run())
            }));
        }
        number
    }

    fn present_with(
        &self,
        output: &DispatchSurfaceOutputDetail,
        present: impl FnOnce(&DispatchSurfaceOutputDetail),
    ) {
        let (slice, traced) = (trace_scope!("wgpu", "present"), output.as_custom::<Output>());
        present(traced.map_or(output, Output::inner));
        drop(slice);
        traced.inspect(|it| it.end_frame());
        // With several windows, the GPU's frame ends once for all of them.
        let surface = traced.map_or(0, |it| it.surface);
        let begins_round = self.presented.swap(surface, Relaxed) >= surface;
        if let Some(timing) = self.timing.as_ref().filter(|_| begins_round) {
            timing.tracer.passes().end_frame();
        }
    }
}

impl QueueInterface for Queue {
    fn submit(
        &self,
        commands: &mut dyn Iterator<Item = DispatchCommandBuffer>,
    ) -> SubmissionNumber {
        let Some(timing) = &self.timing else { return self.submit_real(commands) };
        // The program's iterator may record and finish them only now.
        let commands: Vec<_> = commands.collect();
        trace_event!("wgpu", "submit", command_buffers = commands.len());
        let passes = timing.tracer.passes();
        let has_stages = passes.has_stages();
        let held = has_stages.then(|| callbacks::hold_during(|| passes.before_submit()));
        let number = self.submit_real(commands.into_iter());
        drop(held);
        if has_stages {
            passes.after_submit();
        }
        timing.plot_memory();
        number
    }

    fn on_submitted_work_done(&self, callback: BoxSubmittedWorkDoneCallback) {
        match self.timing {
            Some(_) => self.inner.on_submitted_work_done(Box::new(|| callbacks::run(callback))),
            None => self.inner.on_submitted_work_done(callback),
        }
    }

    fn write_buffer(&self, buffer: &DispatchBuffer, offset: wgpu::BufferAddress, data: &[u8]) {
        trace_event!("wgpu", "write buffer", bytes = data.len());
        self.inner.write_buffer(buffer::real(buffer), offset, data);
    }

    fn write_texture(
        &self,
        texture: wgpu::TexelCopyTextureInfo<'_>,
        data: &[u8],
        layout: wgpu::TexelCopyBufferLayout,
        size: wgpu::Extent3d,
    ) {
        trace_event!("wgpu", "write texture", bytes = data.len());
        self.inner.write_texture(texture, data, layout, size);
    }

    #[cfg(browser)]
    fn copy_external_image_to_texture(
        &self,
        source: &wgpu::CopyExternalImageSourceInfo,
        destination: wgpu::CopyExternalImageDestInfo<&wgpu::Texture>,
        size: wgpu::Extent3d,
    ) {
        trace_event!("wgpu", "copy external image", width = size.width, height = size.height);
        self.inner.copy_external_image_to_texture(source, destination, size);
    }

    fn present(&self, output: &DispatchSurfaceOutputDetail) {
        self.present_with(output, |it| self.inner.present(it));
    }

    forward! { inner;
        fn create_staging_buffer(&self, size: wgpu::BufferSize) -> Option<DispatchQueueWriteBuffer>;
        fn validate_write_buffer(&self, buffer: &DispatchBuffer => buffer::real, offset: wgpu::BufferAddress, size: wgpu::BufferSize) -> Option<()>;
        fn get_timestamp_period(&self) -> f32;
        fn compact_blas(&self, blas: &DispatchBlas) -> (Option<u64>, DispatchBlas);
    }

    before_wgpu_31! {
        fn write_staging_buffer(&self, buffer: &DispatchBuffer, offset: wgpu::BufferAddress, data: &DispatchQueueWriteBuffer) {
            trace_event!("wgpu", "write buffer");
            self.inner.write_staging_buffer(buffer::real(buffer), offset, data);
        }
    }

    since_wgpu_31! {
        fn write_staging_buffer(&self, buffer: &DispatchBuffer, offset: wgpu::BufferAddress, data: DispatchQueueWriteBuffer) {
            trace_event!("wgpu", "write buffer", bytes = data.len());
            self.inner.write_staging_buffer(buffer::real(buffer), offset, data);
        }

        fn present_with_damage(&self, output: &DispatchSurfaceOutputDetail, damage: &[wgpu::wgt::Rect<u32>]) {
            self.present_with(output, |it| self.inner.present_with_damage(it, damage));
        }
    }
}
