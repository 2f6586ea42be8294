//! Plays a call again with some of its times changed.

use super::graph::Point;
use super::schedule::{Line, Phase, Schedule, Segment};

/// The trace does not show where a strand takes the result of a child that was done before it asked.
#[derive(Clone, Copy, PartialEq)]
pub enum Joins {
    /// At the end of the slice or the wait in which the child ended.
    AtOnce,
    /// Only if that wait was for another child.
    OnlyInWaits,
}

struct Replay<'a> {
    old: &'a Schedule,
    /// For each strand: the new start and end of each of its old segments so far.
    times: Vec<Vec<(u64, u64)>>,
    new: Vec<Line>,
}

fn scaled(nanos: u64, segment: &Segment) -> u64 {
    (nanos as f64 * segment.factor).round() as u64
}

impl Replay<'_> {
    /// All segments that end before `point` have been played.
    fn new_time(&self, mut point: Point) -> u64 {
        loop {
            let (line, played) = (&self.old.0[point.strand], &self.times[point.strand]);
            let index =
                line.segments.partition_point(|it| it.times.end < point.time).min(played.len());
            let inside = line.segments.get(index).filter(|it| it.cause.is_none());
            let elapsed =
                inside.map_or(0, |it| scaled(point.time.saturating_sub(it.times.start), it));
            match (played.get(index), played.last(), line.launch) {
                (Some(&(_, end)), ..) if line.segments[index].times.end == point.time => {
                    return end;
                }
                (Some(&(start, end)), ..) => return start.saturating_add(elapsed).min(end),
                (None, Some(&(_, end)), _) => return end.saturating_add(elapsed),
                (None, None, None) => return self.old.times().start.saturating_add(elapsed),
                (None, None, Some(launch)) if elapsed == 0 => point = launch,
                (None, None, Some(launch)) => return self.new_time(launch).saturating_add(elapsed),
            }
        }
    }

    /// `children` have ended during the segment.
    fn play(&mut self, strand: usize, segment: &Segment, children: &[usize]) {
        let launch = self.old.0[strand].launch.map(|it| Point { time: self.new_time(it), ..it });
        let first = launch.map_or(segment.times.start, |it| it.time);
        let start = self.times[strand].last().map_or(first, |(_, end)| *end);
        let cause = segment.cause.map(|it| {
            (Point { time: self.new_time(it), ..it }, segment.times.end.saturating_sub(it.time))
        });
        let mut end = match cause {
            Some((cause, delay)) => start.max(cause.time.saturating_add(scaled(delay, segment))),
            None => start.saturating_add(scaled(segment.times.end - segment.times.start, segment)),
        };
        let last_child = children.iter().filter_map(|&child| {
            let time = self.old.0[child].segments.last()?.times.end;
            Some(Point { strand: child, time: self.new_time(Point { strand: child, time }) })
        });
        let late = last_child.max_by_key(|it| it.time).filter(|it| it.time > end);
        let line = &mut self.new[strand];
        line.launch = launch;
        line.segments.extend((start < end).then(|| Segment {
            times: start..end,
            cause: cause.map(|it| it.0),
            ..*segment
        }));
        if let Some(child) = late {
            line.segments.push(Segment {
                times: end..child.time,
                phase: Phase::Wait,
                cause: Some(child),
                ..*segment
            });
            end = child.time;
        }
        self.times[strand].push((start, end));
    }
}

impl Schedule {
    /// The schedule that it would have, had each segment taken its factor times as long.
    pub fn replay(&self, joins: Joins) -> Self {
        let lines = self.0.iter().enumerate();
        let mut all: Vec<_> =
            lines.flat_map(|(id, line)| line.segments.iter().map(move |it| (id, it))).collect();
        all.sort_by_key(|(id, it)| (it.times.end, it.cause.is_some(), std::cmp::Reverse(*id)));
        let new = self
            .0
            .iter()
            .map(|line| Line { is_remote: line.is_remote, ..Line::default() })
            .collect();
        let mut replay = Replay { old: self, times: vec![Vec::new(); self.0.len()], new };
        let mut waiting: Vec<_> = self.0.iter().map(|line| &*line.children).collect();
        for (id, segment) in all {
            let has_ended = |child: &usize| {
                self.0[*child].segments.last().is_none_or(|it| it.times.end <= segment.times.end)
            };
            let count = waiting[id].iter().take_while(|child| has_ended(child)).count();
            let children = waiting[id].split_off(..count).unwrap_or_default();
            let is_joining = joins == Joins::AtOnce || segment.cause.is_some();
            replay.play(id, segment, if is_joining { children } else { &[] });
        }
        Self(replay.new)
    }
}
