//! The same frames on WebGPU, timed by a tracer or by a traced instance.

use solco::trace_event;
use solco_wgpu::GpuTracer;
use wasm_bindgen::prelude::*;
#[cfg(feature = "wgpu-30")]
use {solco::wgpu30 as solco_wgpu, wgpu30 as wgpu};
#[cfg(feature = "wgpu-31")]
use {solco::wgpu31 as solco_wgpu, wgpu31 as wgpu};

use crate::{finish, sleep, start};

const FRAMES: u32 = 12;
const SHADER: &str = "
    @group(0) @binding(0) var<storage, read_write> sums: array<u32>;
    @compute @workgroup_size(64) fn stir(@builtin(global_invocation_id) id: vec3<u32>) {
        var sum = id.x;
        for (var step = 0u; step < 20000u; step++) { sum = sum * 31u + step; }
        sums[id.x] = sum;
    }";

fn stirred(id: u32) -> u32 {
    (0..20_000).fold(id, |sum, step| sum.wrapping_mul(31).wrapping_add(step))
}

struct Scene {
    device: wgpu::Device,
    queue: wgpu::Queue,
    surface: wgpu::Surface<'static>,
    pipeline: wgpu::ComputePipeline,
    sums: wgpu::Buffer,
    group: wgpu::BindGroup,
}

impl Scene {
    async fn new(instance: wgpu::Instance, required_features: wgpu::Features) -> Self {
        let canvas = web_sys::OffscreenCanvas::new(64, 64).unwrap();
        let surface =
            instance.create_surface(wgpu::SurfaceTarget::OffscreenCanvas(canvas)).unwrap();
        let options = wgpu::RequestAdapterOptions {
            compatible_surface: Some(&surface),
            ..Default::default()
        };
        let adapter = instance.request_adapter(&options).await.unwrap();
        let descriptor = wgpu::DeviceDescriptor { required_features, ..Default::default() };
        let (device, queue) = adapter.request_device(&descriptor).await.unwrap();
        device.on_uncaptured_error(std::sync::Arc::new(|error| panic!("{error}")));
        surface.configure(&device, &surface.get_default_config(&adapter, 64, 64).unwrap());
        let source = wgpu::ShaderSource::Wgsl(SHADER.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some("stir"),
            layout: None,
            module: &device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let sums = buffer(&device, wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC);
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: sums.as_entire_binding() }],
        });
        Self { device, queue, surface, pipeline, sums, group }
    }

    fn stir(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        pass.dispatch_workgroups(16, 1, 1);
    }

    async fn draw(&self, tracer: Option<&GpuTracer>) {
        for _ in 0..FRAMES {
            self.frame(tracer);
            sleep(30).await;
        }
    }

    fn frame(&self, tracer: Option<&GpuTracer>) {
        trace_event!("app", "frame");
        let wgpu::CurrentSurfaceTexture::Success(picture) = self.surface.get_current_texture()
        else {
            panic!("the canvas has no texture");
        };
        let view = picture.texture.create_view(&Default::default());
        let target = wgpu::RenderPassColorAttachment {
            view: &view,
            depth_slice: None,
            resolve_target: None,
            ops: Default::default(),
        };
        let compute = wgpu::ComputePassDescriptor { label: Some("stir"), ..Default::default() };
        let targets = [Some(target)];
        let render = wgpu::RenderPassDescriptor {
            label: Some("clear"),
            color_attachments: &targets,
            ..Default::default()
        };
        let mut encoder = self.device.create_command_encoder(&Default::default());
        if let Some(tracer) = tracer {
            self.stir(&mut tracer.begin_compute_pass(&mut encoder, &compute));
            drop(tracer.begin_render_pass(&mut encoder, &render));
            tracer.submit_frame([encoder.finish()]);
        } else {
            self.stir(&mut encoder.begin_compute_pass(&compute));
            drop(encoder.begin_render_pass(&render));
            self.queue.submit([encoder.finish()]);
        }
        self.queue.present(picture);
    }

    async fn assert_sums_are_right(&self) {
        let copy =
            buffer(&self.device, wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&self.sums, 0, &copy, 0, None);
        self.queue.submit([encoder.finish()]);
        // A callback that is not `Send` must go on compiling beside solco.
        let is_mapped = std::rc::Rc::new(std::cell::Cell::new(false));
        let own = is_mapped.clone();
        copy.map_async(wgpu::MapMode::Read, .., move |result| own.set(result.is_ok()));
        while !is_mapped.get() {
            sleep(5).await;
        }
        assert_eq!(copy.get_mapped_range(..).unwrap()[28..32], stirred(7).to_le_bytes());
    }
}

fn buffer(device: &wgpu::Device, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 4096,
        usage,
        mapped_at_creation: false,
    })
}

#[wasm_bindgen]
pub async fn by_tracer() -> Vec<u8> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let (session, scene) =
        (start(4 << 20), Scene::new(instance, wgpu::Features::TIMESTAMP_QUERY).await);
    let tracer = GpuTracer::new(&scene.device, &scene.queue);
    scene.draw(Some(&tracer)).await;
    scene.frame(Some(&tracer));
    tracer.flushed().await;
    assert!(tracer.status().is_on(), "{}", tracer.status());
    let trace = finish(session);
    scene.assert_sums_are_right().await;
    trace
}

/// Nothing asks for the last passes.
#[wasm_bindgen]
pub async fn by_instance() -> Vec<u8> {
    let instance = solco_wgpu::instance(wgpu::InstanceDescriptor::new_without_display_handle());
    let (session, scene) = (start(4 << 20), Scene::new(instance, wgpu::Features::empty()).await);
    scene.draw(None).await;
    scene.frame(None);
    scene.assert_sums_are_right().await;
    sleep(1500).await;
    finish(session)
}
