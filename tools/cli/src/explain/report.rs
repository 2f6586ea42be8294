//! What `explain` has to say, apart from how it is printed.

use std::cmp::Reverse;
use std::path::Path;

use solco_format::vocabulary::{category, prefix};
use solco_read::{Frame, OwnNumber, SliceDetails, SliceKind};

use super::account::{Account, Part, PartId, Section, state};
use super::calls::Explained;
use super::starvation::is_for_driver;
use super::sweep::Findings;
use crate::code::place_of;
use crate::names::RowName;
use crate::open::TimeRange;

/// Each with its JSON key and its heading.
pub const SECTIONS: [(Section, &str, &str); 14] = [
    (Section::Phase, "task", "As a task"),
    (Section::State, "states", "On its threads"),
    (Section::Child, "children", "Children"),
    (Section::Thread, "threads", "Busy threads"),
    (Section::Delegated, "delegated", "Work that it delegated, on any thread"),
    (Section::Queue, "queued", "Waits to start"),
    (Section::Gpu, "gpu", "GPU stages that it issued"),
    (Section::Await, "awaits", "Awaits"),
    (Section::Starved, "starved", "Starved, while a long poll held up its runtime"),
    (Section::Lock, "locks", "Waits for locks"),
    (Section::Sleep, "sleeps", "Where its threads were blocked"),
    (Section::DelegatedSleep, "delegated_sleeps", "Where the work that it delegated was blocked"),
    (Section::Line, "lines", "Hottest lines of the program, with all that they call"),
    (Section::Function, "functions", "Hottest functions, by their own samples"),
];

/// What a part is called.
#[derive(Clone, Copy)]
pub struct Title<'a> {
    pub section: Section,
    pub name: &'a RowName,
    pub place: Option<&'a Frame>,
}

/// One part of the average call.
pub struct Line<'a> {
    pub id: PartId,
    pub title: Title<'a>,
    pub nanos: u64,
    pub count: f64,
}

/// One part of a slow call and of the median one.
pub struct Contrast<'a> {
    pub title: Title<'a>,
    pub slowest: u64,
    pub median: u64,
}

/// Which calls a report is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Average,
    Slowest,
    Percentile(f64),
}

pub struct Report<'a> {
    pub findings: &'a Findings,
    pub subject: Subject,
    /// The slowest call, or the one at the percentile. It may be one that never ends.
    pub slowest: &'a Explained,
    /// That call's, or the sum of all.
    pub account: &'a Account,
}

impl Title<'_> {
    /// `None` unless the part is about a line.
    pub fn with_place(&self) -> Option<String> {
        let (RowName { name, group, .. }, place) = (self.name, self.place?);
        let is_telling = |it: &&String| {
            self.section != Section::Await || it.contains(prefix::TASK) || !is_for_driver(name)
        };
        let group =
            group.as_ref().filter(is_telling).map(|it| format!(", {it}")).unwrap_or_default();
        Some(match self.section {
            _ if place.function.is_empty() => format!("{name}{group}"),
            Section::Await | Section::Starved => format!("{name} in {}{group}", place_of(place)),
            _ => place_of(place),
        })
    }
}

impl<'a> Report<'a> {
    pub fn of(findings: &'a Findings, subject: Subject) -> Option<Self> {
        let calls = &findings.calls;
        let subject = if calls.durations.count <= 1 { Subject::Slowest } else { subject };
        let slowest = match subject {
            Subject::Percentile(percent) => calls.at_percentile(percent)?,
            _ => calls.slowest.as_ref().or(calls.after_last_frame.as_ref())?,
        };
        let account = if subject == Subject::Average { &calls.sum } else { &slowest.account };
        Some(Self { findings, subject, slowest, account })
    }

    pub fn is_of_one(&self) -> bool {
        self.subject != Subject::Average
    }

    /// The length of the call that it is about.
    pub fn nanos(&self) -> u64 {
        self.per_call(self.account.nanos)
    }

    pub fn per_call(&self, sum: u64) -> u64 {
        sum / self.account.calls.max(1)
    }

    /// The time of one of `Section::State`'s parts.
    pub fn in_state(&self, account: &Account, state: &str) -> Option<u64> {
        let mut states = account.section(Section::State);
        Some(states.find(|(id, _)| self.findings.names.name(id.1).name == state)?.1.nanos)
    }

    /// Samples of waits tell their shares, and the states tell exactly how long they took together.
    fn scale_of_sleeps(&self, account: &Account) -> f64 {
        let sampled = account
            .section(Section::Sleep)
            .map(|(_, part)| part.nanos as f64)
            .sum::<f64>()
            .max(1.0);
        let is_sampled = self.findings.recorded.sampled.thread_states;
        match self.in_state(account, state::ASLEEP).filter(|_| is_sampled) {
            Some(asleep) => asleep as f64 / sampled,
            None if self.slowest.slice.kind() == SliceKind::Frame => 1.0,
            None => (self.in_state(account, state::OFF_CPU).unwrap_or(account.nanos) as f64
                / sampled)
                .min(1.0),
        }
    }

    /// Gives the time of each part of `account`. A sample stands for the time between two, if the trace tells that.
    fn timer(&self, account: &'a Account) -> impl Fn(PartId) -> u64 + 'a {
        let (rate, scale) =
            (self.findings.recorded.samples_per_second, self.scale_of_sleeps(account));
        let delegated = account
            .section(Section::Delegated)
            .fold(0, |sum: u64, (_, it)| sum.saturating_add(it.nanos));
        move |id| {
            let part = account.parts.get(&id).copied().unwrap_or_default();
            match (id.0, rate) {
                (Section::Function | Section::Line, Some(rate)) => {
                    (part.count as f64 * 1e9 / rate) as u64
                }
                (Section::Sleep, _) => (part.nanos as f64 * scale) as u64,
                // A sample can stand for some time before the work began.
                (Section::DelegatedSleep, _) => part.nanos.min(delegated.max(account.nanos)),
                _ => part.nanos,
            }
        }
    }

    fn title(&self, (section, index): PartId) -> Title<'a> {
        Title {
            section,
            name: self.findings.names.name(index),
            place: self.findings.names.place(index),
        }
    }

    /// The largest first.
    pub fn lines(&self, section: Section) -> Vec<Line<'a>> {
        let (mut parts, nanos_of): (Vec<_>, _) =
            (self.account.section(section).collect(), self.timer(self.account));
        parts.sort_by_key(|(id, part)| (Reverse((part.nanos, part.count)), *id));
        let line = |(id, part): (PartId, Part)| Line {
            id,
            title: self.title(id),
            nanos: self.per_call(nanos_of(id)),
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
        let (of_slowest, of_median) = (self.timer(slowest), self.timer(median));
        let contrast =
            |id| Contrast { title: self.title(id), slowest: of_slowest(id), median: of_median(id) };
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
                is_task && !is_solcos && self.account.section(Section::Await).next().is_none(),
                "its awaits and its waits to be polled: `tracing` does not tell them, so wrap it, or the task that it is in, with `trace_task!`",
            ),
            (
                is_task
                    && is_solcos
                    && slice.category() == category::TOKIO
                    && slice.polls() > Some(1),
                "where it awaited: tokio's hooks do not tell that, so wrap the future with `trace_task!`",
            ),
            (
                is_task
                    && is_solcos
                    && slice.category() != category::TOKIO
                    && !recorded.awaits
                    && slice.polls() > Some(1),
                "where it awaited: that needs solco's feature `stacks`, wake delays, and `solco record --thread-states` or SOLCO_THREAD_STATES=1",
            ),
            (
                self.findings.calls.remote.unanswered != 0,
                "what other processes did for it: `solco merge` their traces with this one",
            ),
            (
                slice.kind() == SliceKind::Frame && !recorded.stages,
                "whether the GPU bounded it: time its passes with `solco::wgpu31::instance` or a `GpuTimeline`",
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
        // Windows' shells have no escapes, and its paths no quotes.
        let quoted = if cfg!(windows) {
            format!("\"{path}\"").into()
        } else {
            shlex::try_quote(&path).unwrap_or_default()
        };
        if crate::buffer::Buffer::is_at(path.as_ref()) {
            let trace = "snapshot.perfetto-trace";
            return format!(
                "solco snapshot {quoted} -o {trace} && solco open {trace} --at {place}"
            );
        }
        format!("solco open {quoted} --at {place}")
    }
}
