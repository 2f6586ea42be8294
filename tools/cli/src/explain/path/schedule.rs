//! A call's strands as segments that follow each other, and the way back through them.

use std::cmp::Reverse;
use std::ops::Range;

use super::graph::{Activity, Graph, Label, Point, StrandId};
use super::waits::{Record, SLACK_NANOS, Stretch, Wait, stretch_at};

const MAX_GENERATIONS: usize = 256;

/// What a part of the path consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Phase {
    /// Running, as far as the trace tells.
    Work,
    /// Waiting, for no cause that the path can cross to.
    Wait,
    /// Woken, and waiting to be polled.
    Ready,
    /// Launched, and not started.
    Queue,
    /// The time until another process began with a request, and from its end until the reply had come.
    Request,
    Reply,
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub times: Range<u64>,
    pub name: usize,
    pub phase: Phase,
    /// What has ended it.
    pub cause: Option<Point>,
    /// What `--what-if` multiplies its time by. With a cause, that is only the time after the cause.
    pub factor: f64,
}

#[derive(Default)]
pub struct Line {
    pub launch: Option<Point>,
    /// They follow each other from the launch on.
    pub segments: Vec<Segment>,
    pub is_remote: bool,
    /// The strands that ended during it, in the order of their ends.
    pub children: Vec<StrandId>,
}

/// A line for each strand.
pub struct Schedule(pub Vec<Line>);

/// A part of the critical path.
#[derive(Clone, Debug)]
pub struct Step {
    pub strand: StrandId,
    pub times: Range<u64>,
    pub name: usize,
    pub phase: Phase,
}

/// The times of a strand that `--what-if` changes, in order, each with its factor.
#[derive(Default)]
struct Scaled(Vec<(Range<u64>, f64)>);

impl Scaled {
    fn around(&self, time: u64) -> Option<&(Range<u64>, f64)> {
        let before = &self.0[..self.0.partition_point(|(times, _)| times.start <= time)];
        before.iter().rev().take(MAX_GENERATIONS).find(|(times, _)| time < times.end)
    }

    fn of(record: &Record<'_>, earlier: &[Self]) -> Self {
        let strand = record.graph.strand(record.id);
        // A slice cannot get shorter unless the work that it waits for does.
        let around = strand.launch.and_then(|launch| earlier[launch.strand].around(launch.time));
        let inherited =
            around.filter(|(times, _)| strand.times.end <= times.end.saturating_add(SLACK_NANOS));
        let whole = strand.label.factor.or(inherited.map(|(_, factor)| *factor));
        let slices = record.intervals.iter().filter_map(|it| match it.activity {
            Activity::Slice(label) | Activity::LockWait(label) => {
                Some((it.times.clone(), label.factor?))
            }
            _ => None,
        });
        Self(whole.map(|factor| (strand.times.clone(), factor)).into_iter().chain(slices).collect())
    }
}

/// Adds segments to a line.
struct Cutter<'a> {
    stretches: &'a [Stretch],
    scaled: &'a Scaled,
    segments: Vec<Segment>,
    time: u64,
}

impl Cutter<'_> {
    fn add(&mut self, until: u64, label: Label, phase: Phase) -> Option<&mut Segment> {
        let times = Some(self.time..until).filter(|it| !it.is_empty())?;
        let factor = label
            .factor
            .or(self.scaled.around(until - 1).map(|(_, factor)| *factor))
            .unwrap_or(1.0);
        self.time = until;
        self.segments.push(Segment { times, name: label.name, phase, cause: None, factor });
        self.segments.last_mut()
    }

    fn add_work(&mut self, until: u64) {
        while self.time < until
            && let Some(stretch) = stretch_at(self.stretches, self.time + 1)
        {
            self.add(stretch.times.end.min(until), stretch.label, Phase::Work);
        }
    }

    fn add_wait(&mut self, wait: &Wait<'_>) {
        let label =
            stretch_at(self.stretches, wait.times.end).map(|it| it.label).unwrap_or_default();
        if wait.is_for_inner_task {
            self.add(wait.resumed, Label { factor: Some(0.0), ..label }, Phase::Wait);
            return;
        }
        if let Some((sent, slices)) = wait.borrowed.filter(|_| wait.cause.is_none()) {
            let mut current = (label, Phase::Wait);
            for &(start, inner) in slices {
                self.add(start.min(sent), current.0, current.1);
                current =
                    (Label { factor: inner.factor.or(current.0.factor), ..inner }, Phase::Work);
            }
            self.add(sent, current.0, current.1);
        }
        if let Some(segment) = self.add(wait.times.end, label, Phase::Wait) {
            segment.cause = wait.cause;
        }
        self.add(wait.resumed, label, Phase::Ready);
    }
}

/// For each strand, the one that kept its thread or queue from it.
fn predecessors(graph: &Graph) -> Vec<Option<Point>> {
    let mut found = vec![None; graph.others.len() + 1];
    let mut ids: Vec<_> = (1..found.len()).filter(|id| graph.strand(*id).lane.is_some()).collect();
    ids.sort_by_key(|id| (graph.strand(*id).lane, graph.strand(*id).times.start));
    for pair in ids.windows(2) {
        let [earlier, later] = [pair[0], pair[1]].map(|id| graph.strand(id));
        let was_due = later.launch.is_some_and(|launch| launch.time < earlier.times.end);
        if was_due && earlier.lane == later.lane && earlier.times.end <= later.times.start {
            found[pair[1]] = Some(Point { strand: pair[0], time: earlier.times.end });
        }
    }
    found
}

/// Takes those at the front of `all` that `are_meant`.
fn take_front<'a, T>(all: &mut &'a [T], are_meant: impl Fn(&T) -> bool) -> &'a [T] {
    all.split_off(..all.partition_point(are_meant)).unwrap_or_default()
}

impl Schedule {
    /// It sorts the graph's intervals and signals.
    pub fn of(graph: &mut Graph) -> Self {
        // A poll and the one in it can tie.
        let is_inner = |activity| !matches!(activity, Activity::Poll { .. });
        graph.intervals.sort_by_key(|it| {
            (it.strand, it.times.start, Reverse(it.times.end), is_inner(it.activity))
        });
        graph.signals.sort_by_key(|it| (it.to, it.sent));
        let graph = &*graph;
        let mut lines: Vec<_> = (0..=graph.others.len()).map(|_| Line::default()).collect();
        for (id, strand) in (1..).zip(&graph.others) {
            let ancestors =
                std::iter::successors(strand.launch, |it| graph.strand(it.strand).launch);
            let outlives = |it: &Point| {
                let end = graph.strand(it.strand).times.end;
                end.saturating_add(SLACK_NANOS) >= strand.times.end
                    || strand.is_remote && end > strand.times.start
            };
            ancestors
                .take(MAX_GENERATIONS)
                .find(outlives)
                .into_iter()
                .for_each(|it| lines[it.strand].children.push(id));
        }
        let (mut intervals, mut signals, mut all_scaled) =
            (&*graph.intervals, &*graph.signals, Vec::new());
        for ((id, line), predecessor) in lines.iter_mut().enumerate().zip(predecessors(graph)) {
            line.children.sort_by_key(|child| graph.strand(*child).times.end);
            let record = Record {
                graph,
                id,
                intervals: take_front(&mut intervals, |it| it.strand == id),
                signals: take_front(&mut signals, |it| it.to == id),
                children: &line.children,
            };
            let (strand, stretches, scaled) =
                (graph.strand(id), record.stretches(), Scaled::of(&record, &all_scaled));
            let launched = strand.launch.map_or(u64::MAX, |it| it.time).min(strand.times.start);
            let mut cutter = Cutter {
                stretches: &stretches,
                scaled: &scaled,
                segments: Vec::new(),
                time: launched,
            };
            let phase = if strand.is_remote { Phase::Request } else { Phase::Queue };
            if let Some(queue) =
                cutter.add(strand.times.start, Label { factor: Some(1.0), ..strand.label }, phase)
            {
                queue.cause = predecessor;
            }
            for wait in record.waits(&stretches) {
                cutter.add_work(wait.times.start);
                cutter.add_wait(&wait);
            }
            cutter.add_work(strand.times.end);
            (line.segments, line.launch, line.is_remote) =
                (cutter.segments, strand.launch, strand.is_remote);
            all_scaled.push(scaled);
        }
        Self(lines)
    }

    /// The times of the call itself.
    pub fn times(&self) -> Range<u64> {
        let segments = &self.0[0].segments;
        segments
            .first()
            .zip(segments.last())
            .map_or(0..0, |(first, last)| first.times.start..last.times.end)
    }

    /// Walks back from the call's end. The steps are in the order of time, and fill the call's.
    pub fn critical_path(&self) -> Vec<Step> {
        let Range { start, end } = self.times();
        let (mut at, mut steps) = (Point { strand: 0, time: end }, Vec::new());
        // Strands could point at each other at one moment.
        let mut crossings_left =
            2 * self.0.iter().map(|line| 1 + line.segments.len()).sum::<usize>();
        while at.time > start {
            let line = &self.0[at.strand];
            let Some(segment) = line.segments
                [..line.segments.partition_point(|it| it.times.start < at.time)]
                .last()
            else {
                // What is left of the way to the launch is what the clocks of two machines disagree by.
                at.strand = line.launch.map_or(0, |launch| launch.strand);
                continue;
            };
            let cause = segment.cause.filter(|it| {
                it.time <= at.time && it.time > segment.times.start && crossings_left > 0
            });
            let next = cause.unwrap_or(Point { time: segment.times.start, ..at });
            let reply = cause
                .map(|it| &self.0[it.strand])
                .filter(|it| it.is_remote && segment.phase == Phase::Wait);
            let (strand, name, phase) = match reply.and_then(|it| it.segments.first()) {
                Some(first) => (next.strand, first.name, Phase::Reply),
                None => (at.strand, segment.name, segment.phase),
            };
            let times = next.time.max(start)..at.time;
            steps.extend((!times.is_empty()).then_some(Step { strand, times, name, phase }));
            (at, crossings_left) = (next, crossings_left - usize::from(cause.is_some()));
        }
        steps.reverse();
        steps
    }
}
