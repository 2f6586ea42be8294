//! `GpuTracer` on a real driver. wgpu's default handler turns any validation error into a panic.

mod alignment;
mod frames;
mod losses;
mod passes;
mod rig;
mod snapshots;
mod traced;

use super::{api, render_target, wgpu};
