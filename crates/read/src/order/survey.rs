//! The first reading.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::plan::{Plan, PlannedBlock, Times, sort_by_need};
use crate::decode::{Decoder, EventSink, Place, SequenceId, Timing};
use crate::event::{Block, Event, Kind};
use crate::recent::Recent;

/// A sequence's packets get a block of their own if so many bytes of them follow each other.
const LONG_RUN_BYTES: u64 = 8 << 10;
/// Beyond this, late events wait in the sorter with all that precedes them in the file.
const STRAGGLER_BYTES: usize = 256 << 20;
/// A straggler is earlier than the middle of its process's events from so many cuts back. It is also earlier than its
/// own sequence was about then, since a ring can be far behind. What was recorded at its time is never one.
const PATIENCE_CUTS: usize = 64;
/// One in so many times is kept to find that middle.
const SAMPLE_STEP: u32 = 64;

#[derive(Default)]
struct ProcessNotes {
    /// What is earlier than this may be a straggler.
    threshold: u64,
    middles: VecDeque<u64>,
    /// Since the last cut.
    count: u32,
    samples: Vec<u64>,
}

/// When a sequence's first events in this span of `PATIENCE_CUTS` cuts were recorded, and those in the span before.
#[derive(Clone, Copy, Default)]
struct Progress {
    span: usize,
    earlier: u64,
    first: u64,
}

/// Packets that follow each other in the file.
#[derive(Default)]
struct Stretch {
    start: Place,
    sequences: Vec<SequenceId>,
    earliest: Times,
}

impl Stretch {
    fn note(&mut self, pid: u32, time: u64) {
        match self.earliest.iter_mut().rfind(|(known, _)| *known == pid) {
            Some((_, earliest)) => *earliest = time.min(*earliest),
            None => self.earliest.push((pid, time)),
        }
    }
}

#[derive(Default)]
pub(crate) struct Survey {
    /// The process of the latest event is kept out of the map.
    current: (u32, ProcessNotes),
    processes: HashMap<u32, ProcessNotes>,
    with_samples: Vec<u32>,
    cuts: usize,
    sequence: SequenceId,
    progress: HashMap<SequenceId, Progress>,
    /// The earliest time of this process and this sequence since either changed, and whether `progress` has that.
    earliest: Option<u64>,
    is_progress_noted: bool,
    /// The short runs before this run, and this run.
    short_runs: Option<Stretch>,
    run: Stretch,
    is_run_long: bool,
    blocks: Vec<PlannedBlock>,
    /// By sequence: the index of its latest block.
    latest_blocks: HashMap<SequenceId, u32>,
    follows: Vec<(u32, u32)>,
    event_count: u64,
    stragglers: Block,
    /// The lengths of its sites, its samples and its bytes, up to its last event.
    kept: [usize; 3],
    /// The track and time of each `Parent` that has a delegation among the stragglers.
    parents: Recent<(u64, u64), (), { 1 << 14 }>,
}

impl EventSink for Survey {
    const TAKES_PRESENT: bool = false;

    fn note_present(&mut self, pid: u32, time: u64, count: u64) {
        self.wants(pid, time, Timing::Present, 0);
        self.event_count += count - 1;
    }

    #[inline(always)]
    fn wants(&mut self, pid: u32, time: u64, timing: Timing, _: u64) -> bool {
        self.event_count += 1;
        if pid != self.current.0 {
            self.switch_to(pid);
        }
        if timing != Timing::Present {
            if time < self.current.1.threshold && self.is_straggler(time) {
                return true;
            }
        } else if !self.is_progress_noted {
            self.note_progress(time);
        }
        self.earliest = Some(self.earliest.map_or(time, |earliest| earliest.min(time)));
        if timing != Timing::Other {
            if self.current.1.count.is_multiple_of(SAMPLE_STEP) {
                self.sample(time);
            }
            self.current.1.count += 1;
        }
        false
    }

    fn block(&mut self) -> &mut Block {
        let [sites, sampled, bytes] = self.kept;
        self.stragglers.sites.truncate(sites);
        self.stragglers.sampled.truncate(sampled);
        self.stragglers.bytes.truncate(bytes);
        &mut self.stragglers
    }

    fn take(&mut self, event: Event) {
        // A long job has any number of delegations at one moment. The first finds the parent for all.
        if event.kind == Kind::Delegation {
            if self.parents.get((event.uuid, event.time)).is_some() {
                return;
            }
            self.parents.insert((event.uuid, event.time), ());
        }
        self.stragglers.push(event);
        let Block { sites, sampled, bytes, .. } = &self.stragglers;
        self.kept = [sites.len(), sampled.len(), bytes.len()];
    }

    fn turn_to(&mut self, sequence: SequenceId, place: Option<Place>) {
        if let Some(place) = place {
            self.end_run(place);
            self.is_run_long = false;
        }
        self.run.sequences.push(sequence);
        (self.sequence, self.is_progress_noted) = (sequence, false);
    }
}

impl Survey {
    #[inline(never)]
    fn switch_to(&mut self, pid: u32) {
        self.note_earliest();
        let next = self.processes.remove(&pid).unwrap_or_default();
        let (earlier, notes) = std::mem::replace(&mut self.current, (pid, next));
        self.processes.insert(earlier, notes);
    }

    fn note_earliest(&mut self) {
        self.earliest.take().into_iter().for_each(|time| self.run.note(self.current.0, time));
    }

    #[inline(never)]
    fn sample(&mut self, time: u64) {
        if self.current.1.samples.is_empty() {
            self.with_samples.push(self.current.0);
        }
        self.current.1.samples.push(time);
    }

    #[inline(never)]
    fn note_progress(&mut self, time: u64) {
        let span = 2 + self.cuts / PATIENCE_CUTS;
        let known = self.progress.entry(self.sequence).or_default();
        if known.span != span {
            let earlier = if known.span + 1 == span { known.first } else { time };
            *known = Progress { span, earlier, first: time };
        }
        self.is_progress_noted = true;
    }

    #[inline(never)]
    fn is_straggler(&self, time: u64) -> bool {
        let is_recent = |it: &&Progress| it.span > self.cuts / PATIENCE_CUTS;
        let own = self.progress.get(&self.sequence).filter(is_recent);
        own.is_none_or(|own| time < own.earlier) && self.stragglers.weight() < STRAGGLER_BYTES
    }

    fn end_run(&mut self, end: Place) {
        self.note_earliest();
        self.is_run_long |= end.offset - self.run.start.offset >= LONG_RUN_BYTES;
        let run = std::mem::replace(&mut self.run, Stretch { start: end, ..Stretch::default() });
        match (&mut self.short_runs, self.is_run_long) {
            (_, true) => {
                self.end_short_runs(run.start.offset);
                self.add_block(run, end.offset);
            }
            (Some(short), false) => {
                short.sequences.extend(run.sequences);
                run.earliest.into_iter().for_each(|(pid, time)| short.note(pid, time));
            }
            (None, false) => self.short_runs = Some(run),
        }
    }

    fn end_short_runs(&mut self, end_offset: u64) {
        self.short_runs.take().into_iter().for_each(|short| self.add_block(short, end_offset));
    }

    fn add_block(&mut self, stretch: Stretch, end_offset: u64) {
        if stretch.start.offset == end_offset && stretch.earliest.is_empty() {
            return;
        }
        let index = self.blocks.len() as u32;
        let earlier =
            stretch.sequences.iter().filter_map(|it| self.latest_blocks.insert(*it, index));
        let mut earlier: Vec<_> = earlier.filter(|it| *it != index).collect();
        earlier.sort_unstable();
        earlier.dedup();
        self.follows.extend(earlier.into_iter().map(|earlier| (index, earlier)));
        self.blocks.push(PlannedBlock {
            start: stretch.start,
            end_offset,
            times: stretch.earliest,
        });
    }

    /// Ends a block here. Call it after about as many bytes as a block should have.
    pub fn cut(&mut self, place: Place) {
        self.end_run(place);
        self.end_short_runs(place.offset);
        self.run.sequences.push(self.sequence);
        self.cuts += 1;
        self.is_progress_noted = false;
        for pid in std::mem::take(&mut self.with_samples) {
            if pid != self.current.0 {
                self.switch_to(pid);
            }
            let notes = &mut self.current.1;
            let mut samples = std::mem::take(&mut notes.samples);
            let middle = (samples.len() - 1) / 2;
            notes.middles.push_back(*samples.select_nth_unstable(middle).1);
            notes.count = 0;
            if notes.middles.len() >= PATIENCE_CUTS {
                notes.threshold = notes.middles.pop_front().unwrap_or(0);
            }
        }
    }

    /// `decoder` is the one that has read the whole trace.
    pub fn into_plan(mut self, decoder: &Decoder, can_jump: bool) -> Plan {
        self.block().sites.iter_mut().for_each(|site| decoder.rename(site));
        if can_jump && decoder.are_sequences_independent() {
            self.blocks = sort_by_need(self.blocks, &self.follows);
        }
        Plan::new(self.blocks, self.stragglers, self.event_count)
    }
}
