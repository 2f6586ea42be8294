//! `GpuTimeline`, fed by a simulated GPU.

mod stages;
