//! `solco_gpu` and `solco_gpu_stage`.

use std::ffi::c_int;

use super::arguments::{Arg, Event, with_event};
use super::errors::{ErrorText, attempt};
use super::{CText, guarded};
use crate::event::builder::Deferred;
use crate::record::layout::GPU_STAGE_CLASS;
use crate::record::registry::mirrors::Site;
use crate::record::scratch::StoredFields;
use crate::{GpuApi, GpuStage, GpuTimeline, Timestamp};

#[unsafe(no_mangle)]
extern "C" fn solco_gpu_new(
    name: CText,
    period: f64,
    counter_bits: u32,
    api: c_int,
) -> Option<Box<GpuTimeline>> {
    let apis = [GpuApi::OpenGl, GpuApi::Vulkan, GpuApi::OpenCl, GpuApi::Cuda, GpuApi::Hip];
    let api = apis.into_iter().find(|it| *it as c_int == api).unwrap_or_default();
    let bits = if counter_bits == 0 { 64 } else { counter_bits };
    guarded(|| {
        Some(Box::new(
            GpuTimeline::new(name.lossy().unwrap_or("GPU".into()), period)
                .counter_bits(bits)
                .api(api),
        ))
    })
}

#[unsafe(no_mangle)]
extern "C" fn solco_gpu_free(gpu: Option<Box<GpuTimeline>>) {
    guarded(|| drop(gpu));
}

#[unsafe(no_mangle)]
extern "C" fn solco_gpu_sync(
    gpu: Option<&GpuTimeline>,
    ticks: u64,
    before: u64,
    after: u64,
    error: Option<&mut ErrorText>,
) -> bool {
    let between = Timestamp::from_boot_nanos(before)..Timestamp::from_boot_nanos(after);
    attempt(error, || gpu.map_or(Ok(()), |gpu| gpu.sync(ticks, between))).is_some()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_gpu_issue(
    gpu: Option<&GpuTimeline>,
    queue: CText,
    site: Option<&Site>,
    args: *const Arg,
    count: usize,
) -> Option<Box<GpuStage>> {
    let gpu = gpu?;
    let issue = |Event { permit, name, values, .. }: Event<'_>| {
        let mut fields = StoredFields::new();
        fields.push((name, values));
        Box::new(
            gpu.queue(queue.lossy().unwrap_or("queue".into()))
                .__stage(Some(Deferred { permit, fields })),
        )
    };
    // SAFETY: C passes so many.
    guarded(|| with_event(site, GPU_STAGE_CLASS, unsafe { Arg::list(args, count) }, issue))
}

#[unsafe(no_mangle)]
extern "C" fn solco_gpu_finish(
    stage: Option<Box<GpuStage>>,
    start: u64,
    end: u64,
    error: Option<&mut ErrorText>,
) -> bool {
    attempt(error, || stage.map_or(Ok(()), |stage| stage.finish(start..end))).is_some()
}
