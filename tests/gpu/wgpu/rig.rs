//! A device with a shader of adjustable length. The benchmark uses it too.

use futures::executor::block_on;

use super::api::{GpuTimer, GpuTracer};
use super::wgpu;

const SHADER: &str = "
    @group(0) @binding(0) var<storage, read_write> result: u32;

    @compute @workgroup_size(64)
    fn churn(@builtin(global_invocation_id) id: vec3u) {
        var state = id.x;
        for (var step = 0u; step < 2000u; step++) {
            state = (state ^ (state >> 15u)) * 2246822519u + step;
        }
        if state == 7u {
            result = id.x;
        }
    }

    @vertex
    fn cover(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
        return vec4f(f32(index % 2u) * 4.0 - 1.0, f32(index / 2u) * 4.0 - 1.0, 0.0, 1.0);
    }

    @fragment
    fn paint() -> @location(0) vec4f {
        return vec4f(0.5);
    }
";

pub struct Rig {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub gpu: GpuTracer,
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    target: wgpu::TextureView,
    /// Of the passes that it begins.
    pub label: Option<&'static str>,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(GpuTracer::FEATURES)
    }

    pub fn with(features: wgpu::Features) -> Self {
        Self::on(wgpu::Instance::new, &adapter_name(), features)
    }

    pub fn traced(features: wgpu::Features) -> Self {
        Self::on(super::api::instance, &adapter_name(), features)
    }

    /// On lavapipe, whose timestamps are `CLOCK_MONOTONIC`.
    pub fn with_known_clock() -> Self {
        Self::on(wgpu::Instance::new, "llvmpipe", GpuTracer::FEATURES)
    }

    fn on(
        new: fn(wgpu::InstanceDescriptor) -> wgpu::Instance,
        name: &str,
        required_features: wgpu::Features,
    ) -> Self {
        let instance = new(wgpu::InstanceDescriptor::new_without_display_handle());
        let adapters = block_on(instance.enumerate_adapters(wgpu::Backends::all()));
        let Some(adapter) = adapters.iter().find(|it| it.get_info().name.contains(name)) else {
            panic!("no adapter is named `{name}`; mesa-vulkan-drivers has llvmpipe");
        };
        let required_limits = adapter.limits();
        let descriptor =
            wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
        let (device, queue) = block_on(adapter.request_device(&descriptor)).unwrap();

        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &shaders(&device),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let result = buffer(&device, 4, wgpu::BufferUsages::STORAGE);
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: result.as_entire_binding() }],
        });
        let size = wgpu::Extent3d { width: 64, height: 64, depth_or_array_layers: 1 };
        let texture = device.create_texture(&super::render_target(size));
        let (gpu, target) =
            (GpuTracer::new(&device, &queue), texture.create_view(&Default::default()));
        let rig = Self { device, queue, gpu, pipeline, bindings, target, label: None };

        // The driver compiles the shader at its first use.
        let mut encoder = rig.encoder();
        rig.compute(&mut encoder, &GpuTimer::none(), 1);
        rig.run(encoder);
        rig
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    pub fn compute_pass<'a>(
        &self,
        encoder: &'a mut wgpu::CommandEncoder,
        timestamp_writes: Option<wgpu::ComputePassTimestampWrites<'_>>,
    ) -> wgpu::ComputePass<'a> {
        let descriptor = wgpu::ComputePassDescriptor { label: self.label, timestamp_writes };
        let mut pass = encoder.begin_compute_pass(&descriptor);
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass
    }

    /// Dispatches in a pass that has no pipeline yet.
    pub fn churn(&self, pass: &mut wgpu::ComputePass<'_>, work: u32) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(work, 1, 1);
    }

    pub fn compute(&self, encoder: &mut wgpu::CommandEncoder, timer: &GpuTimer, work: u32) {
        self.compute_pass(encoder, timer.compute()).dispatch_workgroups(work, 1, 1);
    }

    pub fn render_pass<'a>(
        &self,
        encoder: &'a mut wgpu::CommandEncoder,
        timestamp_writes: Option<wgpu::RenderPassTimestampWrites<'_>>,
    ) -> wgpu::RenderPass<'a> {
        encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            label: self.label,
            color_attachments: &self.attachments(),
            timestamp_writes,
            ..Default::default()
        })
    }

    pub fn attachments(&self) -> [Option<wgpu::RenderPassColorAttachment<'_>>; 1] {
        let (view, ops) = (&self.target, wgpu::Operations::default());
        [Some(wgpu::RenderPassColorAttachment {
            view,
            depth_slice: None,
            resolve_target: None,
            ops,
        })]
    }

    /// Three vertices cover the target.
    pub fn triangle_pipeline(&self) -> wgpu::RenderPipeline {
        let module = &shaders(&self.device);
        self.device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: None,
            layout: None,
            vertex: wgpu::VertexState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                buffers: &[],
            },
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                targets: &[Some(self.target.texture().format().into())],
            }),
            primitive: Default::default(),
            depth_stencil: None,
            multisample: Default::default(),
            multiview_mask: None,
            cache: None,
        })
    }

    pub fn submit(&self, encoder: wgpu::CommandEncoder) {
        self.queue.submit([encoder.finish()]);
    }

    pub fn wait(&self) {
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    }

    pub fn run(&self, encoder: wgpu::CommandEncoder) {
        self.submit(encoder);
        self.wait();
    }

    /// An encoder with one timed compute pass.
    pub fn timed(&self, name: &str, work: u32) -> wgpu::CommandEncoder {
        let mut encoder = self.encoder();
        let timer = solco::trace_gpu!(self.gpu, &encoder, "test", name);
        self.compute(&mut encoder, &timer, work);
        encoder
    }

    /// How many query sets and buffers the driver holds.
    pub fn objects(&self) -> (isize, isize) {
        let counters = self.device.get_internal_counters().hal;
        (counters.query_sets.read(), counters.buffers.read())
    }
}

fn adapter_name() -> String {
    std::env::var("SOLCO_TEST_ADAPTER").unwrap_or("llvmpipe".into())
}

pub fn shaders(device: &wgpu::Device) -> wgpu::ShaderModule {
    let source = wgpu::ShaderSource::Wgsl(SHADER.into());
    device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source })
}

pub fn buffer(device: &wgpu::Device, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

/// Timestamps of the caller's own around the start of each stage, which show where it truly was.
pub struct Witness {
    queries: wgpu::QuerySet,
    used: u32,
}

impl Witness {
    pub fn new(rig: &Rig) -> Self {
        let (ty, count) = (wgpu::QueryType::Timestamp, wgpu::QUERY_SET_MAX_QUERIES);
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty, count };
        Self { queries: rig.device.create_query_set(&descriptor), used: 0 }
    }

    /// Records a stage.
    pub fn stage(&mut self, rig: &Rig, work: u32) -> wgpu::CommandBuffer {
        let mut encoder = rig.encoder();
        encoder.write_timestamp(&self.queries, self.used);
        let mut scope =
            solco::trace_gpu!(rig.gpu, &encoder, "test", "witnessed").scope(&mut encoder);
        scope.write_timestamp(&self.queries, self.used + 1);
        rig.compute(&mut scope, &GpuTimer::none(), work);
        drop(scope);
        self.used += 2;
        encoder.finish()
    }

    /// For each stage, the boot times between which it started. Only lavapipe's clock is known.
    pub fn starts(&self, rig: &Rig) -> Vec<(i64, i64)> {
        use wgpu::BufferUsages as Usage;
        let size = u64::from(self.used) * 8;
        let resolved = buffer(&rig.device, size, Usage::QUERY_RESOLVE | Usage::COPY_SRC);
        let mappable = buffer(&rig.device, size, Usage::MAP_READ | Usage::COPY_DST);
        let mut encoder = rig.encoder();
        encoder.resolve_query_set(&self.queries, 0..self.used, &resolved, 0);
        encoder.copy_buffer_to_buffer(&resolved, 0, &mappable, 0, size);
        encoder.map_buffer_on_submit(&mappable, wgpu::MapMode::Read, .., Result::unwrap);
        rig.run(encoder);

        let (bytes, asleep) = (mappable.get_mapped_range(..).unwrap(), time_asleep());
        let times: Vec<_> =
            bytes.as_chunks().0.iter().map(|it| i64::from_le_bytes(*it) + asleep).collect();
        times.chunks(2).map(|pair| (pair[0], pair[1])).collect()
    }
}

/// How far the boot clock is ahead of the monotonic one.
#[allow(unsafe_code)]
fn time_asleep() -> i64 {
    let ahead = |_| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for the write.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
        solco_test_support::boot_nanos() - (time.tv_sec * 1_000_000_000 + time.tv_nsec)
    };
    (0..100).map(ahead).min().unwrap()
}
