//! A window that draws two timed passes a frame, on one of Mesa's software drivers.

use std::sync::Arc;
use std::time::Duration;

use futures::executor::block_on;
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::platform::pump_events::EventLoopExtPumpEvents;
use winit::window::WindowId;
#[cfg(feature = "wgpu-30")]
pub use {
    solco::wgpu30::{GpuTracer, instance},
    wgpu30 as wgpu,
};
#[cfg(feature = "wgpu-31")]
pub use {
    solco::wgpu31::{GpuTracer, instance},
    wgpu31 as wgpu,
};

pub const PASSES: [&str; 2] = ["sky", "world"];

const SHADER: &str = "
    @vertex
    fn cover(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
        return vec4f(f32(index % 2u) * 4.0 - 1.0, f32(index / 2u) * 4.0 - 1.0, 0.0, 1.0);
    }

    @fragment
    fn paint(@builtin(position) at: vec4f) -> @location(0) vec4f {
        return vec4f(sin(at.xy / 20.0), 0.5, 1.0);
    }
";

pub struct Window {
    pub gpu: GpuTracer,
    /// How often the surface has been given a new size.
    pub resizes: u32,
    is_traced: bool,
    surface: wgpu::Surface<'static>,
    settings: wgpu::SurfaceConfiguration,
    pipeline: wgpu::RenderPipeline,
    device: wgpu::Device,
    queue: wgpu::Queue,
    window: Arc<winit::window::Window>,
}

impl Window {
    pub fn open(events: &EventLoop<()>, backends: wgpu::Backends) -> Self {
        Self::new(events, backends, false)
    }

    /// It leaves the timing to a traced instance.
    pub fn open_traced(events: &EventLoop<()>, backends: wgpu::Backends) -> Self {
        Self::new(events, backends, true)
    }

    fn new(events: &EventLoop<()>, backends: wgpu::Backends, is_traced: bool) -> Self {
        let attributes = winit::window::Window::default_attributes()
            .with_inner_size(PhysicalSize::new(320, 240));
        #[allow(deprecated, reason = "the caller runs the loop, a frame at a time")]
        let window = Arc::new(events.create_window(attributes).unwrap());
        let descriptor = wgpu::InstanceDescriptor::new_with_display_handle(Box::new(
            events.owned_display_handle(),
        ));
        let new = if is_traced { instance } else { wgpu::Instance::new };
        let instance = new(wgpu::InstanceDescriptor { backends, ..descriptor });
        let surface = instance.create_surface(Arc::clone(&window)).unwrap();
        let options = wgpu::RequestAdapterOptions {
            compatible_surface: Some(&surface),
            ..Default::default()
        };
        assert!(
            block_on(instance.request_adapter(&options)).unwrap().is_surface_supported(&surface)
        );
        let adapters = block_on(instance.enumerate_adapters(backends));
        let adapter = adapters.iter().find(|it| it.get_info().name.contains("llvmpipe"));
        let adapter =
            adapter.expect("it needs mesa-vulkan-drivers, libegl-mesa0 and libgl1-mesa-dri");
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & GpuTracer::FEATURES,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.request_device(&descriptor)).unwrap();
        let settings = surface.get_default_config(adapter, 320, 240).unwrap();
        surface.configure(&device, &settings);
        let (gpu, pipeline) = (GpuTracer::new(&device, &queue), pipeline(&device, settings.format));
        Self { gpu, resizes: 0, is_traced, surface, settings, pipeline, device, queue, window }
    }

    pub fn request_size(&self, width: u32, height: u32) {
        let _later = self.window.request_inner_size(PhysicalSize::new(width, height));
    }

    /// Handles the window's events, and then draws and presents a frame. Returns how long
    /// the submission took, or `None` if the surface was out of date.
    pub fn frame(&mut self, events: &mut EventLoop<()>) -> Option<Duration> {
        use wgpu::CurrentSurfaceTexture::{Suboptimal, Success};
        solco::trace_frame!("app", "frame");
        events.pump_app_events(Some(Duration::ZERO), self);
        let (Success(picture) | Suboptimal(picture)) = self.surface.get_current_texture() else {
            self.surface.configure(&self.device, &self.settings);
            return None;
        };
        let view = &picture.texture.create_view(&Default::default());
        let mut encoder = self.device.create_command_encoder(&Default::default());
        for label in PASSES {
            let attachment = wgpu::RenderPassColorAttachment {
                view,
                depth_slice: None,
                resolve_target: None,
                ops: Default::default(),
            };
            let descriptor = wgpu::RenderPassDescriptor {
                label: Some(label),
                color_attachments: &[Some(attachment)],
                ..Default::default()
            };
            let draw = |pass: &mut wgpu::RenderPass<'_>| {
                pass.set_pipeline(&self.pipeline);
                pass.draw(0..3, 0..1);
            };
            if self.is_traced {
                draw(&mut encoder.begin_render_pass(&descriptor));
            } else {
                draw(&mut self.gpu.begin_render_pass(&mut encoder, &descriptor));
            }
        }
        let (commands, start) = (encoder.finish(), std::time::Instant::now());
        if self.is_traced {
            self.queue.submit([commands]);
        } else {
            self.gpu.submit_frame([commands]);
        }
        let took = start.elapsed();
        self.queue.present(picture);
        Some(took)
    }
}

impl ApplicationHandler for Window {
    fn resumed(&mut self, _: &ActiveEventLoop) {}

    fn window_event(&mut self, _: &ActiveEventLoop, id: WindowId, event: WindowEvent) {
        if let WindowEvent::Resized(size) = event
            && id == self.window.id()
        {
            (self.settings.width, self.settings.height) = size.into();
            self.surface.configure(&self.device, &self.settings);
            self.resizes += 1;
        }
    }
}

fn pipeline(device: &wgpu::Device, format: wgpu::TextureFormat) -> wgpu::RenderPipeline {
    let source = wgpu::ShaderSource::Wgsl(SHADER.into());
    let module = &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
    device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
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
            targets: &[Some(format.into())],
        }),
        primitive: Default::default(),
        depth_stencil: None,
        multisample: Default::default(),
        multiview_mask: None,
        cache: None,
    })
}
