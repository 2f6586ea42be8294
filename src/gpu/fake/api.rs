//! As much of wgpu's API as the tracer uses. The plain types are wgpu's own.

use std::cell::{OnceCell, RefCell};
use std::hash::{Hash, Hasher};
use std::num::NonZeroU32;
use std::ops::{Range, RangeFull, RangeTo};
use std::sync::{Arc, Mutex, MutexGuard};

pub use wgpu31::{
    Backend, BufferAsyncError, BufferDescriptor, BufferUsages, CommandEncoderDescriptor,
    DeviceType, Error, ErrorFilter, Features, Limits, MapMode, PipelineStatisticsTypes, PollError,
    PollStatus, PollType, QUERY_RESOLVE_BUFFER_ALIGNMENT, QUERY_SET_MAX_QUERIES, QUERY_SIZE,
    QuerySetDescriptor, QueryType, ShaderModuleDescriptor, ShaderSource,
};

use super::machine::{Callback, Command, Machine, Query};
use crate::record::ids;

pub const MAX_VIEWS: u32 = 6;

#[derive(Clone)]
pub struct Device {
    machine: Arc<Mutex<Machine>>,
    features: Features,
}

pub type Queue = Device;

pub struct AdapterInfo {
    pub name: String,
    pub backend: Backend,
    pub device_type: DeviceType,
}

pub struct ErrorScope;

impl ErrorScope {
    pub async fn pop(self) -> Option<Error> {
        None
    }
}

#[derive(PartialEq)]
pub struct QuerySet(usize);
pub struct ComputePipeline;

#[allow(dead_code)]
pub struct ComputePipelineDescriptor<'a> {
    pub label: Option<&'a str>,
    pub layout: Option<()>,
    pub module: &'a ShaderModuleDescriptor<'a>,
    pub entry_point: Option<&'a str>,
    pub compilation_options: (),
    pub cache: Option<()>,
}

impl Device {
    pub fn new(backend: Backend, features: Features) -> Self {
        Self { machine: Arc::new(Machine::new(backend).into()), features }
    }

    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.machine.lock().unwrap()
    }

    pub fn adapter_info(&self) -> AdapterInfo {
        let backend = self.machine().backend;
        AdapterInfo {
            name: format!("fake {backend}"),
            backend,
            device_type: DeviceType::DiscreteGpu,
        }
    }

    pub fn features(&self) -> Features {
        self.features
    }

    pub fn limits(&self) -> Limits {
        Limits { max_multiview_view_count: MAX_VIEWS, ..Limits::default() }
    }

    pub fn get_timestamp_period(&self) -> f32 {
        1.0
    }

    pub fn push_error_scope(&self, _: ErrorFilter) -> ErrorScope {
        ErrorScope
    }

    pub fn create_query_set(&self, descriptor: &QuerySetDescriptor<'_>) -> QuerySet {
        QuerySet(self.machine().create_query_set(descriptor.count))
    }

    pub fn create_buffer(&self, descriptor: &BufferDescriptor<'_>) -> Buffer {
        let buffers = &mut self.machine().buffers;
        buffers.push(vec![0; descriptor.size as usize / 8]);
        Buffer { device: self.clone(), index: buffers.len() - 1 }
    }

    pub fn create_shader_module<'a>(
        &self,
        it: ShaderModuleDescriptor<'a>,
    ) -> ShaderModuleDescriptor<'a> {
        it
    }

    /// Real wgpu has to accept the shader.
    pub fn create_compute_pipeline(
        &self,
        descriptor: &ComputePipelineDescriptor<'_>,
    ) -> ComputePipeline {
        use wgpu31::naga::valid::{Capabilities, ValidationFlags, Validator};
        let ShaderSource::Wgsl(text) = &descriptor.module.source else { panic!("it is not WGSL") };
        let module = wgpu31::naga::front::wgsl::parse_str(text).unwrap();
        Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module).unwrap();
        assert_eq!(module.entry_points.len(), 1);
        ComputePipeline
    }

    pub fn create_command_encoder(&self, _: &CommandEncoderDescriptor<'_>) -> CommandEncoder {
        CommandEncoder::default()
    }

    pub fn poll(&self, how: PollType) -> Result<PollStatus, PollError> {
        assert!(matches!(how, PollType::Poll), "a poll that waits holds up `present`");
        let (callbacks, is_idle) = self.machine().maintain();
        callbacks.into_iter().for_each(|callback| callback());
        Ok(if is_idle { PollStatus::QueueEmpty } else { PollStatus::Poll })
    }

    pub fn submit(&self, buffers: impl IntoIterator<Item = CommandBuffer>) -> usize {
        let (commands, callbacks): (Vec<_>, Vec<_>) =
            buffers.into_iter().map(|it| (it.commands, it.callbacks.into_inner())).unzip();
        self.machine().submit(&commands);
        self.poll(PollType::Poll).unwrap();
        callbacks.into_iter().flatten().for_each(|callback| self.machine().when_idle(callback));
        self.machine().submitters.len()
    }

    pub fn on_submitted_work_done(&self, callback: impl FnOnce() + Send + 'static) {
        self.machine().when_idle(Box::new(callback));
    }
}

pub struct Buffer {
    device: Device,
    index: usize,
}

impl Buffer {
    pub fn map_async(
        &self,
        _: MapMode,
        _: RangeTo<u64>,
        done: impl FnOnce(Result<(), BufferAsyncError>) + Send + 'static,
    ) {
        self.device.on_submitted_work_done(|| done(Ok(())));
    }

    pub fn get_mapped_range(&self, bytes: RangeTo<u64>) -> Result<Vec<u8>, BufferAsyncError> {
        let words = &self.device.machine().buffers[self.index][..bytes.end as usize / 8];
        Ok(words.iter().flat_map(|word| word.to_le_bytes()).collect())
    }

    pub fn get_mapped_range_mut(&self, _: RangeFull) -> Result<(), BufferAsyncError> {
        if self.device.machine().is_lost { Err(BufferAsyncError) } else { Ok(()) }
    }

    pub fn unmap(&self) {}
}

#[derive(Clone)]
pub struct TimestampWrites<'a> {
    pub query_set: &'a QuerySet,
    pub beginning_of_pass_write_index: Option<u32>,
    pub end_of_pass_write_index: Option<u32>,
}

pub type RenderPassTimestampWrites<'a> = TimestampWrites<'a>;
pub type ComputePassTimestampWrites<'a> = TimestampWrites<'a>;

#[derive(Clone, Default)]
pub struct RenderPassDescriptor<'a> {
    pub label: Option<&'a str>,
    pub timestamp_writes: Option<TimestampWrites<'a>>,
    pub multiview_mask: Option<NonZeroU32>,
}

#[derive(Clone, Default)]
pub struct ComputePassDescriptor<'a> {
    pub label: Option<&'a str>,
    pub timestamp_writes: Option<TimestampWrites<'a>>,
}

#[derive(Default)]
pub struct CommandEncoder {
    pub commands: Vec<Command>,
    callbacks: RefCell<Vec<Callback>>,
    id: OnceCell<u64>,
}

impl Hash for CommandEncoder {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.id.get_or_init(ids::next).hash(hasher);
    }
}

pub type CommandBuffer = CommandEncoder;

impl CommandEncoder {
    pub fn finish(self) -> CommandBuffer {
        self
    }

    pub fn on_submitted_work_done(&self, callback: impl FnOnce() + Send + 'static) {
        self.callbacks.borrow_mut().push(Box::new(callback));
    }

    pub fn write_timestamp(&mut self, set: &QuerySet, index: u32) {
        self.commands.push(Command::Timestamp(Query { set: set.0, index }, 1));
    }

    pub fn resolve_query_set(
        &mut self,
        set: &QuerySet,
        queries: Range<u32>,
        into: &Buffer,
        offset: u64,
    ) {
        assert!(offset.is_multiple_of(QUERY_RESOLVE_BUFFER_ALIGNMENT));
        self.commands.push(Command::Resolve {
            set: set.0,
            queries,
            into: into.index,
            word: offset as usize / 8,
        });
    }

    pub fn copy_buffer_to_buffer(
        &mut self,
        from: &Buffer,
        _: u64,
        to: &Buffer,
        _: u64,
        bytes: u64,
    ) {
        self.commands.push(Command::Copy {
            from: from.index,
            to: to.index,
            words: bytes as usize / 8,
        });
    }

    pub fn begin_render_pass(&mut self, descriptor: &RenderPassDescriptor<'_>) -> RenderPass<'_> {
        let views = descriptor.multiview_mask.map_or(1, |mask| mask.get().count_ones());
        Pass::begin(self, descriptor.timestamp_writes.as_ref(), views)
    }

    pub fn begin_compute_pass(
        &mut self,
        descriptor: &ComputePassDescriptor<'_>,
    ) -> ComputePass<'_> {
        Pass::begin(self, descriptor.timestamp_writes.as_ref(), 1)
    }
}

pub struct Pass<'a, const COMPUTES: bool> {
    encoder: &'a mut CommandEncoder,
    queries: Option<[Query; 2]>,
    views: u32,
    has_work: bool,
}

pub type RenderPass<'a> = Pass<'a, false>;
pub type ComputePass<'a> = Pass<'a, true>;

impl<'a, const COMPUTES: bool> Pass<'a, COMPUTES> {
    /// wgpu-hal writes a pass's own timestamps outside it, where there are no views.
    fn begin(
        encoder: &'a mut CommandEncoder,
        writes: Option<&TimestampWrites<'_>>,
        views: u32,
    ) -> Self {
        let queries = writes.map(|it| {
            let indices = [it.beginning_of_pass_write_index, it.end_of_pass_write_index];
            indices.map(|index| Query { set: it.query_set.0, index: index.unwrap() })
        });
        encoder.commands.extend(queries.map(|[start, _]| Command::Timestamp(start, 1)));
        Self { encoder, queries, views, has_work: false }
    }

    pub fn work(&mut self, nanos: u64) {
        self.has_work = true;
        self.encoder.commands.push(Command::Work(nanos));
    }

    pub fn on_submitted_work_done(&self, callback: impl FnOnce() + Send + 'static) {
        self.encoder.on_submitted_work_done(callback);
    }

    pub fn write_timestamp(&mut self, set: &QuerySet, index: u32) {
        self.encoder.commands.push(Command::Timestamp(Query { set: set.0, index }, self.views));
    }

    pub fn set_pipeline(&mut self, _: &ComputePipeline) {}

    pub fn dispatch_workgroups(&mut self, _: u32, _: u32, _: u32) {
        self.has_work = true;
    }

    pub fn begin_pipeline_statistics_query(&mut self, _: &QuerySet, _: u32) {
        assert_eq!(self.views, 1, "each view would take a query, and wgpu resets only the first");
    }

    pub fn end_pipeline_statistics_query(&mut self) {}
}

impl<const COMPUTES: bool> Drop for Pass<'_, COMPUTES> {
    fn drop(&mut self) {
        let commands = &mut self.encoder.commands;
        commands.extend(self.queries.map(|[_, end]| Command::Timestamp(end, 1)));
        commands
            .extend(self.queries.filter(|_| COMPUTES && !self.has_work).map(Command::EmptyPass));
    }
}
