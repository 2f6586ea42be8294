//! The figures of one stretch of time.

use std::cmp::Reverse;

use solco_format::vocabulary::prefix;
use solco_read::{LiveReader, Slice, SliceKind, Visitor};

use crate::names::{Rows, arguments_of, is_call, is_no_work, name_of, nanos, titles};
use crate::statistics::Statistics;
use crate::table::{Table, shortened};
use crate::terminal::{counted, number, printable, share, time};

const MAX_OLDEST: usize = 8;

#[derive(Clone, Copy)]
pub enum Order {
    Busy,
    Rate,
    Slowest,
    Name,
}

#[derive(Default)]
struct Row {
    /// Of the calls that ended.
    durations: Statistics,
    /// The time that its scopes, polls or stages took, if it has any.
    busy: Option<u64>,
}

pub struct Window {
    pub start: u64,
    end: u64,
    rows: Rows<Row>,
    oldest: Vec<Slice>,
    open: usize,
    events_lost: u64,
}

impl Visitor for Window {
    fn slice(&mut self, slice: &Slice) {
        let Some(duration) =
            nanos(slice).filter(|it| slice.start().saturating_add(*it) >= self.start)
        else {
            return;
        };
        if is_call(slice) && slice.kind() != SliceKind::Poll {
            self.rows.of(slice).durations.add(duration);
        }
        self.add_busy(slice, slice.start().saturating_add(duration));
    }
}

impl Window {
    pub fn starting(start: u64) -> Self {
        Self {
            start,
            end: start,
            rows: Rows::default(),
            oldest: Vec::new(),
            open: 0,
            events_lost: 0,
        }
    }

    fn add_busy(&mut self, slice: &Slice, end: u64) {
        let task = slice
            .parent()
            .filter(|it| slice.kind() == SliceKind::Poll && it.kind() == SliceKind::Task);
        // A function that calls itself is busy only once.
        let is_inner = || {
            slice
                .parent()
                .is_some_and(|it| it.name() == slice.name() && it.thread() == slice.thread())
        };
        let row = match (slice.kind(), task) {
            _ if is_no_work(slice) => return,
            (_, Some(task)) => self.rows.of(task),
            // A task from before the recording has no bar.
            (SliceKind::Poll, None) => self.rows.row(
                slice.name().strip_prefix(prefix::POLL).unwrap_or(slice.name()),
                slice.category(),
                None,
            ),
            (SliceKind::Scope | SliceKind::GpuStage, _) if !is_inner() => self.rows.of(slice),
            _ => return,
        };
        *row.busy.get_or_insert(0) += end.saturating_sub(slice.start().max(self.start));
    }

    pub fn close(&mut self, end: u64, reader: &LiveReader) {
        reader.open_slices().for_each(|slice| self.add_busy(slice, end));
        let mut open: Vec<_> = reader.open_slices().filter(|it| is_call(it)).collect();
        (self.end, self.open, self.events_lost) = (end, open.len(), reader.events_lost());
        open.sort_unstable_by_key(|slice| (slice.start(), slice.id()));
        self.oldest = open.into_iter().take(MAX_OLDEST).cloned().collect();
    }

    pub fn lines(&self, title: &str, order: Order, width: usize, height: usize) -> Vec<String> {
        let length = self.end - self.start;
        let heading = format!(
            "{title}: the last {}; {} open; {} lost",
            time(length),
            self.open,
            counted(self.events_lost, "event")
        );
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_cached_key(|(name, row)| {
            let figure = match order {
                Order::Busy => row.busy,
                Order::Rate => Some(row.durations.count),
                Order::Slowest => row.durations.percentile(99),
                Order::Name => None,
            };
            (Reverse(figure), name)
        });
        let oldest = &self.oldest[..self.oldest.len().min(height / 4)];
        let room = height.saturating_sub(4 + if oldest.is_empty() { 0 } else { oldest.len() + 2 });
        let (title, mut table) = (
            titles(rows.iter().map(|it| &it.0)),
            Table::new(&["calls/s", "busy", "p50", "p90", "p99", "max", "slice"]),
        );
        for (name, row) in rows.iter().take(room) {
            let rate = number(row.durations.count as f64 * 1e9 / length as f64);
            let times = [50, 90, 99, 100]
                .map(|it| row.durations.percentile(it).map_or("-".to_owned(), time));
            let first = [
                format!("{rate:>7}"),
                format!("{:>5}", row.busy.map_or("-".to_owned(), |it| share(it, length))),
            ];
            table.add(first.into_iter().chain(times.map(|it| format!("{it:>8}"))), &title(name));
        }
        let mut lines =
            [vec![shortened(&printable(&heading), width), String::new()], table.lines(width)]
                .concat();
        lines.extend((rows.len() > room).then(|| format!("  ({} more)", rows.len() - room)));
        if !oldest.is_empty() {
            let mut table = Table::new(&["open for", "oldest"]);
            for slice in oldest {
                let thread =
                    slice.thread().map(|it| format!("  on {}", it.name)).unwrap_or_default();
                table.add(
                    [time(self.end.saturating_sub(slice.start()))],
                    &format!("{}{thread}  {}", name_of(slice), arguments_of(slice)),
                );
            }
            lines.extend([String::new()].into_iter().chain(table.lines(width)));
        }
        lines
    }
}
