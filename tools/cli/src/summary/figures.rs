//! Adds up a trace's items by their names.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use solco_read::{CounterSample, OwnNumber, Role, Slice, SliceDetails, SliceKind};

use crate::filter::Filter;
use crate::names::{BySite, RowName, Rows, is_call, is_no_work, is_poll_of_tracing_span};
use crate::statistics::Statistics;

#[derive(Default)]
pub struct SliceRow {
    /// A slice that never ends has its time so far.
    pub durations: Statistics,
    pub count: u64,
    pub unfinished: u64,
    /// The total without the slices nested inside.
    pub own: u64,
    /// Whether any of them is a task. A `tracing` span that is entered only once is none, and counts as one poll.
    pub has_tasks: bool,
    pub busy: u64,
    pub polls: u64,
    pub wake_delay: Option<u64>,
}

#[derive(Default)]
pub struct CounterRow {
    pub samples: u64,
    pub unit: String,
    pub pid: u32,
    pub track: String,
    pub min: f64,
    pub max: f64,
    pub last: f64,
    first_time: u64,
    last_time: u64,
    /// Each value times the nanoseconds for which it held.
    area: f64,
}

impl CounterRow {
    fn add(&mut self, sample: &CounterSample) {
        let CounterSample { time, value, .. } = *sample;
        if self.samples == 0 {
            (self.unit, self.pid, self.track) =
                (sample.unit().to_owned(), sample.pid(), sample.track().to_owned());
            (self.min, self.max, self.first_time, self.last_time) = (value, value, time, time);
        }
        self.area += self.last * time.saturating_sub(self.last_time) as f64;
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
        (self.last, self.last_time, self.samples) =
            (value, self.last_time.max(time), self.samples + 1);
    }

    /// Over the time from its first sample to its last.
    pub fn mean(&self) -> f64 {
        match self.last_time - self.first_time {
            0 => self.last,
            nanos => self.area / nanos as f64,
        }
    }
}

#[derive(Default)]
pub struct Figures {
    group_by: Option<String>,
    has_group: bool,
    slices: Rows<SliceRow>,
    instants: Rows<u64>,
    counters: Rows<CounterRow>,
    counter_rows: BySite<Option<usize>>,
    most_slowest: usize,
    /// By duration, and by their order.
    slowest: BTreeMap<(u64, Reverse<u64>), Slice>,
}

/// The value of `key` as `key=value`, if the slice has it.
#[inline]
pub fn group_of(slice: &Slice, key: Option<&String>) -> Option<String> {
    Some(format!("{}={}", key?, slice.argument(key?)?))
}

impl Figures {
    pub fn new(group_by: Option<String>, most_slowest: usize) -> Self {
        Self { group_by, most_slowest, ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, slice: &Slice, filter: &Filter) {
        // A bar is on no thread, so its polls stand for it there.
        let is_counted =
            || is_call(slice) || filter.names_threads() && is_poll_of_tracing_span(slice);
        if slice.kind() == SliceKind::Instant {
            self.add_instant(slice, filter);
        } else if is_counted() && filter.has(slice) {
            self.add_slice(slice);
        }
    }

    pub fn add_value(&mut self, sample: &CounterSample, filter: &Filter) {
        let row = self.counter_rows.get_or(sample.site_id(), || {
            let group = format!("{}\0{}\0{}", sample.track(), sample.unit(), sample.pid());
            let is_wanted =
                filter.has_name(sample.name(), sample.category()) && !filter.names_threads();
            is_wanted.then(|| self.counters.index(sample.name(), sample.category(), Some(&group)))
        });
        if let Some(row) = row.filter(|_| filter.has_place(sample.time, None)) {
            self.counters.at(row).add(sample);
        }
    }

    fn add_instant(&mut self, instant: &Slice, filter: &Filter) {
        if instant.role() != Role::WaitSample && filter.has(instant) {
            let group = group_of(instant, self.group_by.as_ref());
            self.has_group |= group.is_some();
            *self.instants.in_group(instant, group) += 1;
        }
    }

    #[inline]
    fn add_slice(&mut self, slice: &Slice) {
        let group = group_of(slice, self.group_by.as_ref());
        self.has_group |= group.is_some();
        let row = self.slices.in_group(slice, group);
        row.has_tasks |= slice.kind() == SliceKind::Task;
        let is_unfinished = slice.duration().is_none();
        row.unfinished += u64::from(is_unfinished);
        row.count += u64::from(!is_unfinished);
        let Some(duration) = slice.nanos_so_far() else { return };
        row.durations.add(duration);
        row.own = row.own.saturating_add(slice.self_nanos_so_far().unwrap_or(0));
        row.polls = row.polls.saturating_add(slice.polls().unwrap_or(1));
        row.busy =
            row.busy.saturating_add(slice.busy_time().map_or(duration, |it| it.as_nanos() as u64));
        if slice.kind() == SliceKind::Task
            && let Some(delay) = slice.own_number(OwnNumber::WakeDelay)
        {
            row.wake_delay = Some(row.wake_delay.unwrap_or(0).saturating_add(delay));
        }
        let is_slow = |((fastest, _), _): (&(u64, _), _)| duration > *fastest;
        let has_room = self.slowest.len() < self.most_slowest;
        if (has_room || self.slowest.first_key_value().is_some_and(is_slow)) && !is_no_work(slice) {
            self.slowest.insert((duration, Reverse(slice.id())), slice.clone());
            if self.slowest.len() > self.most_slowest {
                self.slowest.pop_first();
            }
        }
    }

    /// Whether any slice is the program's own.
    pub fn has_work(&self) -> bool {
        self.slices.iter().any(|(name, _)| !name.category.starts_with("solco."))
    }

    /// Besides the reader's.
    pub fn warning(&self) -> Option<String> {
        let key = self.group_by.as_ref().filter(|_| !self.has_group)?;
        Some(format!("no slice or instant here has the argument {key:?}"))
    }

    /// The largest total first.
    pub fn slices(&self) -> Vec<&(RowName, SliceRow)> {
        let mut rows: Vec<_> = self.slices.iter().collect();
        rows.sort_by_key(|(name, row)| (Reverse(row.durations.total), name));
        rows
    }

    /// The most frequent first.
    pub fn instants(&self) -> Vec<&(RowName, u64)> {
        let mut rows: Vec<_> = self.instants.iter().collect();
        rows.sort_by_key(|(name, count)| (Reverse(count), name));
        rows
    }

    pub fn counters(&self) -> Vec<&(RowName, CounterRow)> {
        let mut rows: Vec<_> = self.counters.iter().filter(|(_, row)| row.samples != 0).collect();
        rows.sort_by_key(|(name, row)| (row.pid, &row.track, name));
        rows
    }

    /// `None` unless they were asked for.
    pub fn slowest(&self) -> Option<impl Iterator<Item = &Slice>> {
        (self.most_slowest != 0).then(|| self.slowest.values().rev())
    }
}
