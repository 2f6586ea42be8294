//! What `explain` has to say, apart from how it is printed.

use std::cmp::Reverse;
use std::path::Path;

use solco_read::{OwnNumber, SliceDetails, SliceKind};

use super::account::{Account, PartId, Section};
use super::calls::Explained;
use super::sweep::Findings;
use crate::names::RowName;
use crate::open::TimeRange;

/// Each with its JSON key and its heading.
pub const SECTIONS: [(Section, &str, &str); 10] = [
    (Section::Phase, "task", "As a task"),
    (Section::State, "states", "On its threads"),
    (Section::Child, "children", "Children"),
    (Section::Thread, "threads", "Busy threads"),
    (Section::Delegated, "delegated", "Work that it delegated, on any thread"),
    (Section::Queue, "queued", "Waits to start"),
    (Section::Gpu, "gpu", "GPU stages that it issued"),
    (Section::Lock, "locks", "Waits for locks"),
    (Section::Sleep, "sleeps", "Long sleeps"),
    (Section::Function, "functions", "Hottest functions, by their own samples"),
];

/// One part of the average call.
pub struct Line<'a> {
    pub name: &'a RowName,
    pub nanos: u64,
    pub count: f64,
}

/// One part of the slowest call and of the median one.
pub struct Contrast<'a> {
    pub section: Section,
    pub name: &'a RowName,
    pub slowest: u64,
    pub median: u64,
}

pub struct Report<'a> {
    pub findings: &'a Findings,
    /// It may be one that never ends.
    pub slowest: &'a Explained,
    /// That of the slowest, or the sum of all.
    pub account: &'a Account,
    pub is_of_one: bool,
}

impl<'a> Report<'a> {
    pub fn of(findings: &'a Findings, wants_slowest: bool) -> Option<Self> {
        let calls = &findings.calls;
        let slowest = calls.slowest.as_ref().or(calls.after_last_frame.as_ref())?;
        let is_of_one = wants_slowest || calls.durations.count <= 1;
        Some(Self {
            findings,
            slowest,
            account: if is_of_one { &slowest.account } else { &calls.sum },
            is_of_one,
        })
    }

    pub fn per_call(&self, sum: u64) -> u64 {
        sum / self.account.calls.max(1)
    }

    /// A sample stands for the time between two, if the trace tells that.
    fn nanos_of(&self, account: &Account, id: PartId) -> u64 {
        let part = account.parts.get(&id).copied().unwrap_or_default();
        match (id.0, self.findings.recorded.samples_per_second) {
            (Section::Function, Some(rate)) => (part.count as f64 * 1e9 / rate) as u64,
            _ => part.nanos,
        }
    }

    /// The largest first.
    pub fn lines(&self, section: Section) -> Vec<Line<'a>> {
        let mut parts: Vec<_> = self.account.section(section).collect();
        parts.sort_by_key(|(id, part)| (Reverse((part.nanos, part.count)), *id));
        let line = |(id, part): (PartId, super::account::Part)| Line {
            name: self.findings.names.name(id),
            nanos: self.per_call(self.nanos_of(self.account, id)),
            count: part.count as f64 / self.account.calls.max(1) as f64,
        };
        parts.into_iter().map(line).collect()
    }

    /// The parts that account for 5% of the difference or more, the largest first.
    pub fn contrasts(&self) -> Vec<Contrast<'a>> {
        let Some(median) = self.findings.calls.median().map(|it| &it.account) else {
            return Vec::new();
        };
        let slowest = &self.slowest.account;
        let mut ids: Vec<_> = slowest.parts.keys().chain(median.parts.keys()).copied().collect();
        ids.sort();
        ids.dedup();
        let contrast = |id: PartId| Contrast {
            section: id.0,
            name: self.findings.names.name(id),
            slowest: self.nanos_of(slowest, id),
            median: self.nanos_of(median, id),
        };
        let least = slowest.nanos.saturating_sub(median.nanos) / 20;
        let mut contrasts: Vec<_> = ids
            .into_iter()
            .map(contrast)
            .filter(|it| it.slowest.abs_diff(it.median) > least)
            .collect();
        contrasts.sort_by_key(|it| Reverse(it.slowest.abs_diff(it.median)));
        contrasts
    }

    /// What the trace cannot tell, each with the setting that would fill it in.
    pub fn missing(&self) -> Vec<&'static str> {
        let (recorded, slice) = (self.findings.recorded, &self.slowest.slice);
        let (is_task, is_solcos) =
            (slice.kind() == SliceKind::Task, slice.own_number(OwnNumber::TaskId).is_some());
        let wanted = recorded.sampled;
        let has_ended = slice.duration().is_some();
        let has_threads = matches!(
            slice.kind(),
            SliceKind::Scope | SliceKind::Poll | SliceKind::Task | SliceKind::Frame
        );
        let has_cpu_time = self.account.section(Section::State).next().is_some();
        let all = [
            (
                slice.kind() == SliceKind::Span,
                "what ran in it: a span is on no thread, so use `trace_task!` for a future or `trace_event!` for a block",
            ),
            (
                is_task
                    && is_solcos
                    && has_ended
                    && slice.own_number(OwnNumber::WakeDelay).is_none(),
                "its waits to be polled: set SOLCO_WAKE_DELAYS=1, or call `solco::watch_tokio`",
            ),
            (
                is_task && !is_solcos,
                "its waits to be polled: `tracing` does not tell them, so wrap the future with `trace_task!` and set SOLCO_WAKE_DELAYS=1",
            ),
            (
                slice.kind() == SliceKind::Frame && !recorded.stages,
                "whether the GPU bounded it: time its passes with `trace_gpu!`",
            ),
            (
                has_threads && !recorded.states && !wanted.thread_states && !has_cpu_time,
                "running, runnable and asleep: use `solco record --thread-states`, or SOLCO_THREAD_STATES=1",
            ),
            (
                has_threads && !recorded.states && (wanted.thread_states || has_cpu_time),
                "runnable apart from asleep: that needs `perf_event_open`, so set kernel.perf_event_paranoid to 2 or less, or in a container allow the call",
            ),
            (
                has_threads && !recorded.stacks && !wanted.stacks,
                "its hottest functions: use `solco record --stacks`, or SOLCO_STACKS=1",
            ),
            (
                has_threads && !recorded.stacks && wanted.stacks,
                "its hottest functions: stacks were on, but no sample was taken, so record more work",
            ),
            (
                has_threads && !recorded.allocations && !wanted.heap,
                "what it allocated: use `solco::Heap` and SOLCO_HEAP=1",
            ),
            (
                is_task && !is_solcos && recorded.allocations,
                "what it allocated: a `tracing` span has no count, so wrap the future with `trace_task!`",
            ),
            (
                has_threads && !recorded.locks,
                "waits for locks, if there were any: use the locks of `solco::sync`",
            ),
        ];
        all.into_iter().filter(|(is_so, _)| *is_so).map(|(_, text)| text).collect()
    }

    /// The shell's command that shows the slowest call.
    pub fn open_command(&self, path: &Path) -> String {
        let (path, place) = (path.to_string_lossy(), TimeRange::of(&self.slowest.slice));
        let path = if path.starts_with('-') { format!("./{path}") } else { path.into_owned() };
        let quoted = shlex::try_quote(&path).unwrap_or_default();
        if crate::buffer::Buffer::is_at(path.as_ref()) {
            let trace = "snapshot.perfetto-trace";
            return format!(
                "solco snapshot {quoted} -o {trace} && solco open {trace} --at {place}"
            );
        }
        format!("solco open {quoted} --at {place}")
    }
}
