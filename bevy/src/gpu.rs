//! Times every pass, by giving the render world a traced device in place of the one that bevy has made.

use bevy::prelude::*;
use bevy::render::renderer::{RenderDevice, RenderInstance, RenderQueue};
use bevy::render::{RenderApp, RenderStartup};

pub(crate) fn add_to(app: &mut App) {
    if let Some(render_app) = app.get_sub_app_mut(RenderApp) {
        trace_device(render_app.world_mut());
        // It runs again for each new device.
        render_app.add_systems(RenderStartup, trace_device);
    }
}

/// Whether bevy was built with `raw_vulkan_init`, as for DLSS. Such an app reaches through wgpu into Vulkan.
fn needs_plain_device(world: &World) -> bool {
    world
        .iter_resources()
        .any(|(_, info, _)| info.name().to_string().ends_with("::AdditionalVulkanFeatures"))
}

fn trace_device(world: &mut World) {
    if needs_plain_device(world) {
        if solco::trace_enabled!("gpu") {
            warn!(
                "the trace will lack GPU work, since bevy's feature `raw_vulkan_init` needs a plain device"
            );
        }
        return;
    }
    let traced = || {
        let (instance, queue) =
            (world.get_resource::<RenderInstance>()?, world.get_resource::<RenderQueue>()?);
        solco::wgpu30::__traced(
            instance,
            world.get_resource::<RenderDevice>()?.wgpu_device(),
            queue,
        )
    };
    if let Some((instance, device, queue)) = traced() {
        world.insert_resource(RenderInstance::new(instance));
        world.insert_resource(RenderDevice::new(device));
        world.insert_resource(RenderQueue::new(queue));
    }
}
