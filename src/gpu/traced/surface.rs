//! A surface, whose presents are the frames.

use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock};

use super::wgpu::custom::{
    DispatchAdapter, DispatchDevice, DispatchSurface, DispatchSurfaceOutputDetail, DispatchTexture,
    SurfaceInterface, SurfaceOutputDetailInterface,
};
use super::{device, instance, lock, wgpu};
use crate::{trace_event, trace_frame};

/// The numbers of the surfaces that are being drawn to. One that takes the place of another gets its number.
static NUMBERS: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

#[derive(Debug)]
pub struct Surface {
    inner: DispatchSurface,
    twin: wgpu::Surface<'static>,
    number: OnceLock<u32>,
}

type Acquired = (Option<DispatchTexture>, wgpu::SurfaceStatus, DispatchSurfaceOutputDetail);

impl Surface {
    pub fn new(inner: DispatchSurface, twin: wgpu::Surface<'static>) -> Self {
        Self { inner, twin, number: OnceLock::new() }
    }

    fn inner(&self) -> &DispatchSurface {
        &self.inner
    }

    fn acquire(&self, acquire: impl FnOnce() -> Acquired) -> Acquired {
        trace_event!("wgpu", "acquire surface texture");
        let surface = *self.number.get_or_init(|| {
            let mut numbers = lock(&NUMBERS);
            (1..).find(|number| numbers.insert(*number)).unwrap_or(0)
        });
        let (texture, status, inner) = acquire();
        (texture, status, DispatchSurfaceOutputDetail::custom(Output { inner, surface }))
    }
}

impl Drop for Surface {
    fn drop(&mut self) {
        self.number.get().inspect(|number| _ = lock(&NUMBERS).remove(number));
    }
}

pub fn real(surface: &DispatchSurface) -> &DispatchSurface {
    surface.as_custom().map_or(surface, Surface::inner)
}

pub fn twin<'a, 'window>(surface: &'a wgpu::Surface<'window>) -> &'a wgpu::Surface<'window> {
    surface.as_custom::<Surface>().map_or(surface, |it| &it.twin)
}

impl SurfaceInterface for Surface {
    fn configure(&self, device: &DispatchDevice, configuration: &wgpu::SurfaceConfiguration) {
        trace_event!(
            "wgpu",
            "configure surface",
            width = configuration.width,
            height = configuration.height
        );
        self.inner.configure(device::real(device), configuration);
    }

    before_wgpu_31! {
        fn get_current_texture(&self) -> Acquired {
            self.acquire(|| self.inner.get_current_texture())
        }
    }

    since_wgpu_31! {
        fn get_current_texture(&self, descriptor: Option<wgpu::TextureDescriptor<'static>>) -> Acquired {
            self.acquire(|| self.inner.get_current_texture(descriptor))
        }
    }

    forward! { inner;
        fn get_capabilities(&self, adapter: &DispatchAdapter => instance::real_adapter) -> wgpu::SurfaceCapabilities;
        fn display_hdr_info(&self, adapter: &DispatchAdapter => instance::real_adapter) -> wgpu::DisplayHdrInfo;
    }
}

/// A texture that is to be presented.
#[derive(Debug)]
pub struct Output {
    inner: DispatchSurfaceOutputDetail,
    pub surface: u32,
}

impl Output {
    pub fn inner(&self) -> &DispatchSurfaceOutputDetail {
        &self.inner
    }

    /// Each window has frames of its own. They are not called `frame`, which the program's own may be.
    pub fn end_frame(&self) {
        match self.surface {
            1 => trace_frame!("wgpu", "presented frame"),
            number => trace_frame!("wgpu", format_args!("presented frame of surface {number}")),
        }
    }
}

impl SurfaceOutputDetailInterface for Output {
    forward! { inner;
        fn texture_discard(&self);
        fn texture_release(&self);
    }
}
