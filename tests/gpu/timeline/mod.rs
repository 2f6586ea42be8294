//! `GpuTimeline`, fed by a simulated GPU.

mod drift;
mod faults;
mod simulator;
mod stages;
