//! What differs between wgpu's backends.

use super::wgpu;

#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// Sets are small, because wgpu scans a whole one for each render pass. But Metal loses the
    /// device at a process's 33rd, so there they are as large as can be.
    pub slots_per_set: u32,
    /// How many queries a timestamp inside a render pass may write. In Vulkan it takes one for each
    /// view, and a pass does not tell how many it has. A pass's own two are written outside it.
    pub queries_inside_pass: u32,
    /// How many slots of other work a resolve may cover, to join two ranges. OpenGL may wait inside
    /// `submit` for each query that is still running.
    pub resolve_gap: u32,
    /// Apple GPUs skip a compute pass that has no dispatch, and leave its timestamps at zero.
    pub skips_empty_passes: bool,
    /// Whether the driver runs on the CPU. lavapipe holds a submission back until the one before it has
    /// completed, and others are not trusted either.
    pub is_software: bool,
}

impl Rules {
    pub fn of(device: &wgpu::Device) -> Self {
        use wgpu::Backend::{Gl, Metal, Vulkan};
        let adapter = device.adapter_info();
        let has_views =
            adapter.backend == Vulkan && device.features().contains(wgpu::Features::MULTIVIEW);
        // A mask of views has 32 bits.
        let views = device.limits().max_multiview_view_count.clamp(1, u32::BITS);
        let is_metal = adapter.backend == Metal;
        Self {
            slots_per_set: if is_metal { wgpu::QUERY_SET_MAX_QUERIES / 2 } else { 64 },
            queries_inside_pass: if has_views { views } else { 1 },
            resolve_gap: if adapter.backend == Gl { 0 } else { 16 },
            skips_empty_passes: is_metal,
            is_software: adapter.device_type == wgpu::DeviceType::Cpu,
        }
    }
}
