//! Times the commands of each render system.
//!
//! bevy gives its passes no `timestamp_writes`, and keeps the raw times of its own diagnostics to
//! itself. But each system records into encoders of its own, which then join one list in the order of
//! their submission. So an encoder with a timestamp, a *mark*, goes between one system's and the next's.

use bevy::prelude::*;
use bevy::render::render_resource::{CommandEncoder, CommandEncoderDescriptor};
use bevy::render::renderer::{
    PendingCommandBuffers, RenderDevice, RenderGraph, RenderGraphSystems, RenderQueue,
};
use bevy::render::settings::{Backends, WgpuFeatures};
use bevy::render::{RenderApp, RenderStartup};
use solco::wgpu30::{GpuMark, GpuTracer};
use solco::{trace_enabled, trace_gpu};

use crate::timed_system;

#[derive(Resource)]
struct Timing {
    tracer: GpuTracer,
    device: RenderDevice,
    /// The latest mark, and how long the list was with it.
    mark: Option<(GpuMark, usize)>,
}

pub(crate) fn add_to(app: &mut App) {
    if let Some(render_app) = app.get_sub_app_mut(RenderApp) {
        let submit =
            submit_frame.after(RenderGraphSystems::Render).before(RenderGraphSystems::Submit);
        render_app.add_systems(RenderStartup, start_timing).add_systems(RenderGraph, submit);
    }
}

/// It runs again for each new device.
fn start_timing(world: &mut World, mut has_wrapped: Local<bool>) {
    let device = world.resource::<RenderDevice>().clone();
    let tracer = GpuTracer::new(device.wgpu_device(), world.resource::<RenderQueue>());
    let has_marks = device.features().contains(WgpuFeatures::TIMESTAMP_QUERY_INSIDE_ENCODERS);
    let is_metal = Backends::from(device.wgpu_device().adapter_info().backend) == Backends::METAL;
    if (!has_marks || is_metal) && trace_enabled!("bevy.gpu") {
        warn!(
            "the trace will lack GPU work: it needs `TIMESTAMP_QUERY_INSIDE_ENCODERS`, and another backend than Metal"
        );
    }
    // bevy writes no timestamps into encoders there either, because they make the picture flicker.
    if has_marks && is_metal {
        return drop(world.remove_resource::<Timing>());
    }
    world.insert_resource(Timing { tracer, device, mark: None });
    if !std::mem::replace(&mut *has_wrapped, true) {
        timed_system::wrap_all(&mut world.resource_mut::<Schedules>());
    }
}

/// Makes a stage of whatever `hand_over` adds to the list.
pub(crate) fn time_commands(world: &mut World, name: &str, hand_over: impl FnOnce(&mut World)) {
    if !trace_enabled!("bevy.gpu") {
        return hand_over(world);
    }
    with_timing(world, |timing, list| {
        // Someone else may have added to the list, or submitted it.
        if timing.mark.as_ref().is_none_or(|(_, length)| *length != list.len()) {
            timing.push_mark(timing.encoder(), list);
        }
    });
    hand_over(world);
    with_timing(world, |timing, list| {
        if let Some((mark, _)) = timing.mark.take_if(|(_, length)| *length < list.len()) {
            let mut encoder = timing.encoder();
            trace_gpu!(mark, &mut encoder, "bevy.gpu", name);
            timing.push_mark(encoder, list);
        }
    });
}

fn with_timing(world: &mut World, work: impl Fn(&mut Timing, &mut PendingCommandBuffers)) {
    // The world lends one resource at a time, and `resource_scope` costs more than these swaps.
    let swap = |world: &mut World, other: &mut PendingCommandBuffers| {
        world.get_resource_mut().map(|mut list| std::mem::swap(&mut *list, other))
    };
    let mut list = PendingCommandBuffers::default();
    if swap(world, &mut list).is_some() {
        world.get_resource_mut().into_iter().for_each(|mut timing| work(&mut timing, &mut list));
        swap(world, &mut list);
    }
}

impl Timing {
    fn encoder(&self) -> CommandEncoder {
        self.device.create_command_encoder(&CommandEncoderDescriptor { label: Some("solco: mark") })
    }

    fn push_mark(&mut self, mut encoder: CommandEncoder, list: &mut PendingCommandBuffers) {
        let mark = self.tracer.__mark(&mut encoder);
        list.push([encoder.finish()]);
        self.mark = Some((mark, list.len()));
    }
}

/// Submits the list just before bevy would.
fn submit_frame(timing: Option<ResMut<Timing>>, mut list: ResMut<PendingCommandBuffers>) {
    if let Some(mut timing) = timing {
        timing.mark = None;
        timing.tracer.submit_frame(list.finish());
    }
}
