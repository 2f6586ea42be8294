//! Three passes a frame: move the particles, draw them, and add a glow.

use std::time::Duration;

use futures::channel::oneshot;
use solco::prelude::*;
use solco::wgpu31::{GpuTimer, GpuTracer};
use wgpu31 as wgpu;

pub const FRAMES_IN_FLIGHT: usize = 3;
pub const SIZE: u32 = 384;
const PARTICLES: u32 = 8192;
const STEPS: u32 = 8;
const FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8Unorm;

pub struct Renderer {
    device: wgpu::Device,
    gpu: GpuTracer,
    simulate: (wgpu::ComputePipeline, wgpu::BindGroup),
    particles: Drawing,
    glow: Drawing,
}

/// What one render pass needs.
struct Drawing {
    pipeline: wgpu::RenderPipeline,
    input: wgpu::BindGroup,
    target: wgpu::TextureView,
}

impl Renderer {
    pub fn new(device: &wgpu::Device, gpu: &GpuTracer) -> Self {
        let module = device.create_shader_module(wgpu::include_wgsl!("shaders.wgsl"));
        let state = buffer(device, u64::from(PARTICLES) * 16, wgpu::BufferUsages::STORAGE);
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: Some("simulate"),
            compilation_options: Default::default(),
            cache: None,
        });
        let input = bind(device, &pipeline.get_bind_group_layout(0), 0, state.as_entire_binding());
        let particles =
            Drawing::new(device, &module, ["spark", "shine"], 1, state.as_entire_binding());
        let scene = wgpu::BindingResource::TextureView(&particles.target);
        let glow = Drawing::new(device, &module, ["cover", "glow"], 2, scene);
        let (device, gpu) = (device.clone(), gpu.clone());
        let renderer = Self { device, gpu, simulate: (pipeline, input), particles, glow };

        // Some drivers compile shaders at their first use. Keep that out of the trace.
        let mut arrival = renderer.render(0, &renderer.pixel_buffer());
        renderer.wait_for(|| arrival.try_recv().transpose().map(drop));
        renderer
    }

    pub fn pixel_buffer(&self) -> wgpu::Buffer {
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        buffer(&self.device, u64::from(SIZE * SIZE * 4), usage)
    }

    /// Submits a frame. The receiver tells when its pixels are mapped in `pixels`.
    pub fn render(
        &self,
        frame: u32,
        pixels: &wgpu::Buffer,
    ) -> oneshot::Receiver<Result<(), wgpu::BufferAsyncError>> {
        trace_event!("render", "record");
        let mut encoder = self.device.create_command_encoder(&Default::default());

        // A pass is named after its label, or by `trace_gpu!`, which also takes arguments.
        let descriptor =
            wgpu::ComputePassDescriptor { label: Some("simulate"), ..Default::default() };
        let mut pass = self.gpu.begin_compute_pass(&mut encoder, &descriptor);
        pass.set_pipeline(&self.simulate.0);
        pass.set_bind_group(0, &self.simulate.1, &[]);
        for _ in 0..STEPS {
            pass.dispatch_workgroups(PARTICLES / 64, 1, 1);
        }
        drop(pass);

        let timer = trace_gpu!(self.gpu, &encoder, "render", "particles", frame);
        self.particles.draw(&mut encoder, timer, PARTICLES);
        let timer = trace_gpu!(self.gpu, &encoder, "render", "glow", frame, size = SIZE);
        self.glow.draw(&mut encoder, timer, 1);

        let picture = self.glow.target.texture();
        let layout =
            wgpu::TexelCopyBufferLayout { bytes_per_row: Some(SIZE * 4), ..Default::default() };
        let destination = wgpu::TexelCopyBufferInfo { buffer: pixels, layout };
        encoder.copy_texture_to_buffer(picture.as_image_copy(), destination, picture.size());
        let (sender, arrival) = oneshot::channel();
        encoder.map_buffer_on_submit(pixels, wgpu::MapMode::Read, .., |it| drop(sender.send(it)));

        trace_event!("render", "submit");
        self.gpu.submit_frame([encoder.finish()]);
        arrival
    }

    /// Runs wgpu's callbacks until `ready` gives something.
    pub fn wait_for<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        trace_event!("render", "wait for the GPU");
        loop {
            if let Some(result) = ready() {
                return result;
            }
            let _ = self.device.poll(wgpu::PollType::Poll);
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

impl Drawing {
    fn new(
        device: &wgpu::Device,
        module: &wgpu::ShaderModule,
        [vertex, fragment]: [&str; 2],
        binding: u32,
        input: wgpu::BindingResource<'_>,
    ) -> Self {
        let blend = Some(wgpu::BlendState::PREMULTIPLIED_ALPHA_BLENDING);
        let pipeline = device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: None,
            layout: None,
            vertex: wgpu::VertexState {
                module,
                entry_point: Some(vertex),
                compilation_options: Default::default(),
                buffers: &[],
            },
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: Some(fragment),
                compilation_options: Default::default(),
                targets: &[Some(wgpu::ColorTargetState { blend, ..FORMAT.into() })],
            }),
            primitive: Default::default(),
            depth_stencil: None,
            multisample: Default::default(),
            multiview_mask: None,
            cache: None,
        });
        let texture = device.create_texture(&wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width: SIZE, height: SIZE, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: FORMAT,
            usage: wgpu::TextureUsages::RENDER_ATTACHMENT
                | wgpu::TextureUsages::TEXTURE_BINDING
                | wgpu::TextureUsages::COPY_SRC,
            view_formats: &[],
            texture_binding_view_dimension: None,
        });
        let input = bind(device, &pipeline.get_bind_group_layout(0), binding, input);
        Self { pipeline, input, target: texture.create_view(&Default::default()) }
    }

    fn draw(&self, encoder: &mut wgpu::CommandEncoder, timer: GpuTimer, triangles: u32) {
        let mut pass = timer.begin_render_pass(
            encoder,
            &wgpu::RenderPassDescriptor {
                color_attachments: &[Some(wgpu::RenderPassColorAttachment {
                    view: &self.target,
                    depth_slice: None,
                    resolve_target: None,
                    ops: wgpu::Operations::default(),
                })],
                ..Default::default()
            },
        );
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.input, &[]);
        pass.draw(0..3 * triangles, 0..1);
    }
}

fn buffer(device: &wgpu::Device, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

fn bind(
    device: &wgpu::Device,
    layout: &wgpu::BindGroupLayout,
    binding: u32,
    resource: wgpu::BindingResource<'_>,
) -> wgpu::BindGroup {
    let entries = &[wgpu::BindGroupEntry { binding, resource }];
    device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries })
}
