//! The start of an arrow from a `Parent`: a slice of no length, on another thread's track.
//!
//! A flow cannot branch, so each child needs a start of its own, and all of them lie at one moment.
//! Instants at one moment would nest in each other, until the viewer breaks at 512 levels.

use solco_format::proto::track_event::Type;
use solco_format::proto::{ThreadDescriptor, TrackDescriptor};

use super::RingEncoder;
use super::catalog::SiteInfo;
use super::sequence::Time;
use crate::clock::ClockMap;
use crate::record::layout::Tag;
use crate::record::reader::Record;

const REMEMBERED: usize = 509;

/// The ticks and the boot times of parents. A long job outlasts the clock map's memory, and its late
/// children must still point at the same moment.
#[derive(Default)]
pub(super) struct ParentTimes(Vec<(u64, u64)>);

impl ParentTimes {
    /// The time that `ticks` had before, or else the one that `convert` gives.
    #[inline(always)]
    pub fn nanos(&mut self, ticks: u64, convert: impl FnOnce() -> u64) -> u64 {
        if self.0.is_empty() {
            self.0.resize(REMEMBERED, (0, 0));
        }
        let known = &mut self.0[ticks as usize % REMEMBERED];
        if known.0 != ticks {
            *known = (ticks, convert());
        }
        known.1
    }
}

pub(super) fn nanos_of(ticks: u64, clock: &ClockMap) -> u64 {
    clock.piece(ticks).nanos(ticks).unwrap_or_default()
}

impl RingEncoder<'_> {
    pub(super) fn time_of_delegation(&mut self, record: &Record<'_>) -> Time {
        Time::Running(
            self.parent_times.nanos(record.time, || nanos_of(record.time, self.context.clock)),
        )
    }

    pub(super) fn delegation(&mut self, site: &SiteInfo, record: &Record<'_>, time: Time) {
        let Some(caller) = record.field(Tag::Caller) else { return };
        let (identity, uuid) = (self.identify(site, record), self.sequence.uuid(caller.number()));
        // That thread may have no event in this file. Without a name, it keeps the one that it has.
        if self.sequence.tracks.insert(uuid) {
            let (pid, tid) = (Some(self.process.pid as i32), Some(caller.label.extra().into()));
            let thread = Some(ThreadDescriptor { pid, tid, ..Default::default() });
            let descriptor = TrackDescriptor { uuid: Some(uuid), thread, ..Default::default() };
            self.sequence.describe(self.out, descriptor);
        }
        self.named_event(time, Type::SliceBegin, Some(uuid), &identity, site, record);
        self.event(time, Type::SliceEnd, Some(uuid), |_| ());
    }
}
