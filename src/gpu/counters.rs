//! The counters under a queue whose samples belong to no one stage. Each is recorded with the permit
//! of a stage that it is about, so that an output has both or neither.

use super::utilisation::Samples;
use crate::record::field::text;
use crate::record::layout::{Kind, Tag, flag};
use crate::record::{RecordPermit, writer};
use crate::{CounterValue, Track, Unit};

pub(super) fn plot_utilisation(permit: RecordPermit, queue: &Track, samples: Samples) {
    for (time, percent) in samples.into_iter().flatten() {
        plot(permit, queue, "GPU utilisation", Unit::Custom("%"), time, percent);
    }
}

#[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
pub(super) fn plot_frame_time(permit: RecordPermit, queue: &Track, time: u64, nanos: u64) {
    plot(permit, queue, "GPU frame time", Unit::Nanoseconds, time, nanos);
}

fn plot(
    permit: RecordPermit,
    queue: &Track,
    name: &str,
    unit: Unit,
    time: u64,
    value: impl CounterValue,
) {
    let fields = ((text(Tag::Name, name), queue.path()), (unit.field(), value.sample()));
    writer::event(permit, Kind::GpuCounter, flag::BOOT_TIME, || time, fields);
}
