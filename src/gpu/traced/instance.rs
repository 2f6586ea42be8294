//! The instance and its adapters, which lead to traced devices and surfaces.

use std::pin::Pin;
use std::sync::Mutex;

use super::device::Device;
use super::surface::{self, Surface};
use super::timing::Setup;
use super::wgpu::custom::{
    AdapterInterface, DispatchAdapter, DispatchDevice, DispatchInstance, DispatchQueue,
    DispatchSurface, EnumerateAdapterFuture, InstanceInterface, RequestAdapterFuture,
    RequestDeviceFuture,
};
use super::{inner, lock, wgpu};

#[derive(Debug)]
pub struct Instance {
    inner: DispatchInstance,
    /// Set in one that only makes a twin. It gets the real surface that is in the twin.
    made: Option<Mutex<Option<DispatchSurface>>>,
}

impl Instance {
    pub fn new(inner: DispatchInstance) -> Self {
        Self { inner, made: None }
    }

    fn inner(&self) -> &DispatchInstance {
        &self.inner
    }
}

impl InstanceInterface for Instance {
    fn new(descriptor: wgpu::InstanceDescriptor) -> Self {
        Self::new(inner::of_instance(&wgpu::Instance::new(descriptor)))
    }

    #[allow(unsafe_code)]
    unsafe fn create_surface(
        &self,
        target: wgpu::SurfaceTargetUnsafe,
    ) -> Result<DispatchSurface, wgpu::CreateSurfaceError> {
        if let Some(made) = &self.made {
            // SAFETY: the caller vouches for the target.
            let surface = unsafe { self.inner.create_surface(target) }?;
            *lock(made) = Some(surface.clone());
            return Ok(surface);
        }
        let maker = wgpu::Instance::from_custom(Self {
            inner: self.inner.clone(),
            made: Some(Mutex::default()),
        });
        // SAFETY: the caller vouches for the target for as long as the result lives, and that owns the twin.
        let twin = unsafe { maker.create_surface_unsafe(target) }?;
        let made = maker.as_custom::<Self>().and_then(|it| lock(it.made.as_ref()?).take());
        #[allow(clippy::expect_used, reason = "the call above has come to the first branch")]
        Ok(DispatchSurface::custom(Surface::new(made.expect("the surface was just made"), twin)))
    }

    fn request_adapter(
        &self,
        options: &wgpu::RequestAdapterOptions<'_, '_>,
    ) -> Pin<Box<dyn RequestAdapterFuture>> {
        let compatible_surface = options.compatible_surface.map(surface::twin);
        let adapter = self.inner.request_adapter(&wgpu::RequestAdapterOptions {
            compatible_surface,
            ..options.clone()
        });
        Box::pin(async { adapter.await.map(Adapter::around) })
    }

    fn enumerate_adapters(&self, backends: wgpu::Backends) -> Pin<Box<dyn EnumerateAdapterFuture>> {
        let adapters = self.inner.enumerate_adapters(backends);
        Box::pin(async { adapters.await.into_iter().map(Adapter::around).collect() })
    }

    forward! { inner;
        fn poll_all_devices(&self, force_wait: bool) -> bool;
        fn wgsl_language_features(&self) -> wgpu::WgslLanguageFeatures;
    }
}

#[derive(Debug)]
struct Adapter(DispatchAdapter);

impl Adapter {
    fn around(inner: DispatchAdapter) -> DispatchAdapter {
        DispatchAdapter::custom(Self(inner))
    }

    fn inner(&self) -> &DispatchAdapter {
        &self.0
    }
}

pub fn real_adapter(adapter: &DispatchAdapter) -> &DispatchAdapter {
    adapter.as_custom().map_or(adapter, Adapter::inner)
}

impl AdapterInterface for Adapter {
    fn request_device(
        &self,
        descriptor: &wgpu::DeviceDescriptor<'_>,
    ) -> Pin<Box<dyn RequestDeviceFuture>> {
        let hidden_features =
            self.0.features() & wgpu::Features::TIMESTAMP_QUERY & !descriptor.required_features;
        let required_features = descriptor.required_features | hidden_features;
        let made = self
            .0
            .request_device(&wgpu::DeviceDescriptor { required_features, ..descriptor.clone() });
        Box::pin(async move {
            let (device, queue) = made.await?;
            let (mut device, queue) =
                Device::traced(device, queue, Setup { hidden_features, has_other_handles: false });
            let queue = DispatchQueue::custom(queue);
            device.queue = queue.clone();
            Ok((DispatchDevice::custom(device), queue))
        })
    }

    forward! { inner;
        fn is_surface_supported(&self, surface: &DispatchSurface => surface::real) -> bool;
        fn features(&self) -> wgpu::Features;
        fn limits(&self) -> wgpu::Limits;
        fn downlevel_capabilities(&self) -> wgpu::DownlevelCapabilities;
        fn get_info(&self) -> wgpu::AdapterInfo;
        fn get_texture_format_features(&self, format: wgpu::TextureFormat) -> wgpu::TextureFormatFeatures;
        fn get_presentation_timestamp(&self) -> wgpu::PresentationTimestamp;
        fn cooperative_matrix_properties(&self) -> Vec<wgpu::wgt::CooperativeMatrixProperties>;
    }

    since_wgpu_31! {
        forward! { inner;
            fn ray_tracing_invocation_reorder_mode(&self) -> wgpu::wgt::RayTracingInvocationReorderMode;
        }
    }
}
