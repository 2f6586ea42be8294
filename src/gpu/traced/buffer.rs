//! A buffer that is there to be mapped. Only those are wrapped, and only while a session wants their maps.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::callbacks;
use super::wgpu;
use super::wgpu::custom::{
    BufferInterface, BufferMapCallback, DispatchBuffer, DispatchBufferMappedRange,
};
use crate::{trace_event, trace_span};

static WRAPPED: AtomicUsize = AtomicUsize::new(0);

/// Whether any wrapped buffer exists. A pass or a bind group cannot use one, but has to answer that with wgpu's error.
pub fn is_any_wrapped() -> bool {
    WRAPPED.load(Relaxed) != 0
}

#[derive(Debug)]
pub struct Buffer {
    inner: DispatchBuffer,
    twin: wgpu::Buffer,
    label: String,
}

impl Buffer {
    /// Whether a buffer with this usage is mapped and copied, and nothing else.
    pub fn is_for_transfers(usage: wgpu::BufferUsages) -> bool {
        use wgpu::BufferUsages as Usage;
        usage - Usage::COPY_DST == Usage::MAP_READ || usage - Usage::COPY_SRC == Usage::MAP_WRITE
    }

    pub fn new(inner: DispatchBuffer, twin: wgpu::Buffer, label: Option<&str>) -> Self {
        WRAPPED.fetch_add(1, Relaxed);
        Self { inner, twin, label: label.unwrap_or_default().to_owned() }
    }

    fn inner(&self) -> &DispatchBuffer {
        &self.inner
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        WRAPPED.fetch_sub(1, Relaxed);
    }
}

pub fn real(buffer: &DispatchBuffer) -> &DispatchBuffer {
    buffer.as_custom().map_or(buffer, Buffer::inner)
}

pub fn real_if_any(buffer: Option<&DispatchBuffer>) -> Option<&DispatchBuffer> {
    buffer.map(real)
}

pub fn real_transition(
    it: wgpu::BufferTransition<&DispatchBuffer>,
) -> wgpu::BufferTransition<&DispatchBuffer> {
    wgpu::BufferTransition { buffer: real(it.buffer), ..it }
}

fn twin(buffer: &wgpu::Buffer) -> &wgpu::Buffer {
    buffer.as_custom::<Buffer>().map_or(buffer, |it| &it.twin)
}

pub fn real_copy(copy: wgpu::TexelCopyBufferInfo<'_>) -> wgpu::TexelCopyBufferInfo<'_> {
    wgpu::TexelCopyBufferInfo { buffer: twin(copy.buffer), ..copy }
}

pub fn real_binding<'a>(binding: &wgpu::BufferBinding<'a>) -> wgpu::BufferBinding<'a> {
    wgpu::BufferBinding { buffer: twin(binding.buffer), ..*binding }
}

impl BufferInterface for Buffer {
    fn map_async(
        &self,
        mode: wgpu::MapMode,
        range: Range<wgpu::BufferAddress>,
        callback: BufferMapCallback,
    ) {
        let (label, bytes) = (self.label.as_str(), range.end.saturating_sub(range.start));
        trace_event!("wgpu", "map buffer", label, bytes);
        let wait = trace_span!("wgpu", "wait for map", label, bytes);
        let done = move |result| {
            drop(wait);
            callbacks::run(move || callback(result));
        };
        self.inner.map_async(mode, range, Box::new(done));
    }

    fn unmap(&self) {
        trace_event!("wgpu", "unmap buffer", label = self.label.as_str());
        self.inner.unmap();
    }

    forward! { inner;
        fn get_mapped_range(&self, range: Range<wgpu::BufferAddress>) -> Result<DispatchBufferMappedRange, wgpu::MapRangeError>;
        fn destroy(&self);
    }

    since_wgpu_31! {
        forward! { inner;
            fn size(&self) -> wgpu::BufferAddress;
            fn usage(&self) -> wgpu::BufferUsages;
        }
    }
}
