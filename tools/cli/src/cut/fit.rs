//! Narrows a selection down to a share of its trace's events.

use std::ops::Range;

use solco_read::{
    CounterSample, Reader, Selection, Slice, SliceDetails, SliceKind, StackSample, StateChange,
    Visitor,
};

const STEPS: usize = 512;
/// Durations are told apart by so many bits after their first.
const FINE_BITS: u32 = 3;
const LENGTHS: usize = 64 << FINE_BITS;

/// Rises with `nanos`, and is 0 only for 0.
fn length_of(nanos: u64) -> usize {
    let shift = (u64::BITS - nanos.leading_zeros()).saturating_sub(FINE_BITS + 1);
    ((shift as usize) << FINE_BITS) + (nanos >> shift) as usize
}

fn shortest_of(length: usize) -> u64 {
    let shift = (length >> FINE_BITS).saturating_sub(1);
    ((length - (shift << FINE_BITS)) as u64).saturating_mul(1 << shift.min(63))
}

/// How many events a selection has, in equal steps of time.
pub struct Census {
    selection: Selection,
    start: u64,
    step_nanos: u64,
    /// By the step in which they start, and then by their length.
    slices: Vec<[u64; LENGTHS]>,
    /// Values, samples and states, which go only with their time.
    points: Vec<u64>,
    /// In the whole trace.
    all: u64,
}

impl Visitor for Census {
    fn slice(&mut self, slice: &Slice) {
        let events = if slice.kind() == SliceKind::Instant { 1 } else { 2 };
        self.all += events;
        if self.selection.touches(slice) {
            let step = self.step_of(slice.start());
            self.slices[step][length_of(slice.nanos_so_far().unwrap_or(u64::MAX))] += events;
        }
    }

    fn counter(&mut self, sample: &CounterSample) {
        self.add_point(sample.time);
    }

    fn stack(&mut self, sample: &StackSample) {
        self.add_point(sample.time);
    }

    fn state(&mut self, change: &StateChange) {
        self.add_point(change.time);
    }
}

impl Census {
    /// Takes all of `reader`'s items.
    pub fn of(reader: &mut Reader, selection: &Selection) -> Self {
        let start = selection.times.start.max(reader.start_time());
        let end =
            Some(selection.times.end).filter(|it| *it != u64::MAX).unwrap_or(reader.late_time());
        let mut census = Self {
            selection: selection.clone(),
            start,
            step_nanos: end.saturating_sub(start).div_ceil(STEPS as u64).max(1),
            slices: vec![[0; LENGTHS]; STEPS],
            points: vec![0; STEPS],
            all: 0,
        };
        reader.visit(&mut census);
        census
    }

    fn add_point(&mut self, time: u64) {
        let step = self.step_of(time);
        self.all += 1;
        self.points[step] += u64::from(self.selection.times.contains(&time));
    }

    fn step_of(&self, time: u64) -> usize {
        (time.saturating_sub(self.start) / self.step_nanos).min(STEPS as u64 - 1) as usize
    }

    fn slices_in(&self, steps: &Range<usize>, least_length: usize) -> u64 {
        self.slices[steps.clone()].iter().flat_map(|step| &step[least_length..]).sum()
    }

    fn points_in(&self, steps: &Range<usize>) -> u64 {
        self.points[steps.clone()].iter().sum()
    }

    /// First it gives up the surroundings of `focus`. If points then take over half of the room, it gives up those, or
    /// the end where there is little else. Last go the short slices.
    pub fn fit(&self, share: f64, focus: Option<&Range<u64>>) -> Selection {
        let (room, least) = ((share * self.all as f64) as u64, length_of(self.selection.min_nanos));
        let core = focus.map_or(0..STEPS, |it| self.step_of(it.start)..self.step_of(it.end) + 1);
        let fits =
            |steps: &Range<usize>| self.slices_in(steps, least) + self.points_in(steps) <= room;
        let mut steps = 0..STEPS;
        while steps != core && !fits(&steps) {
            steps = (steps.start + 1).min(core.start)..(steps.end - 1).max(core.end);
        }
        let has_few_slices = self.slices_in(&steps, least) < room / 2;
        while has_few_slices && steps.len() > 1 && !fits(&steps) {
            steps.end -= 1;
        }
        let has_points =
            self.selection.has_points && (fits(&steps) || self.points_in(&steps) <= room / 2);
        let room = room - if has_points { self.points_in(&steps) } else { 0 };
        let length = (least..LENGTHS)
            .find(|length| self.slices_in(&steps, *length) <= room)
            .unwrap_or(LENGTHS);
        let time_of = |step: usize| self.start.saturating_add(step as u64 * self.step_nanos);
        let Selection { times, min_nanos, .. } = &self.selection;
        let from = if steps.start == 0 { times.start } else { time_of(steps.start) };
        let to = if steps.end == STEPS { times.end } else { time_of(steps.end) };
        Selection { times: from..to, min_nanos: shortest_of(length).max(*min_nanos), has_points }
    }
}
