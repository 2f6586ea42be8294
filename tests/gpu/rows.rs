//! Reads GPU stages out of a trace.

use std::collections::{BTreeMap, HashSet};

use solco::{MissingCause, Report, Session};
use solco_test_support::{Decoded, Turn};

const CAUSES: [(MissingCause, &str); 8] = [
    (MissingCause::Pending, "lost: pending at the end"),
    (MissingCause::NoSlot, "lost: no free slot"),
    (MissingCause::DeviceStopped, "lost: device stopped"),
    (MissingCause::BadTimestamps, "lost: bad timestamps"),
    (MissingCause::NeverFinished, "lost: never finished"),
    (MissingCause::NotSubmitted, "not submitted"),
    (MissingCause::NoTimestamps, "not timed: no timestamps"),
    (MissingCause::NoScopeTimestamps, "not timed: no timestamps for scopes"),
];

pub fn missing(report: &Report) -> Vec<(MissingCause, u64)> {
    report.missing_stages.iter().map(|it| (it.cause, it.count)).collect()
}

/// The same, from the trace's counters.
pub fn missing_in(trace: &Decoded) -> Vec<(MissingCause, u64)> {
    let last =
        |name| Some(trace.counter(&format!("solco: GPU stages {name}")).last()?.value as u64);
    CAUSES.into_iter().filter_map(|(cause, name)| Some((cause, last(name)?))).collect()
}

/// A session, with its turn.
pub struct Recording {
    session: Session,
    turn: Turn,
}

impl Recording {
    pub fn start() -> Self {
        Self::start_in(Turn::take())
    }

    pub fn start_in(turn: Turn) -> Self {
        Self { session: Session::builder().file(turn.path("trace")).start().unwrap(), turn }
    }

    /// Also checks that the trace shows the loss and the causes that the report gives, and no other problem.
    pub fn finish(self) -> (Report, Decoded) {
        let report = self.session.finish().unwrap();
        let trace = Decoded::load_lossy(self.turn.path("trace"));
        assert_eq!(trace.reported_loss, report.events_lost);
        assert_eq!(missing_in(&trace), missing(&report));
        let losses = report.missing_stages.iter().filter(|it| it.cause.is_loss());
        assert_eq!(losses.map(|it| it.count).sum::<u64>(), report.events_lost);
        let text = report.to_string();
        assert!(report.missing_stages.iter().all(|it| text.contains(&it.to_string())), "{text}");
        (report, trace)
    }
}

#[derive(Debug)]
pub struct Stage {
    pub name: String,
    pub start: i64,
    pub end: i64,
    /// The error that the trace admits to.
    pub bound: i64,
}

/// Every stage states its error as a `u64`, under a prefix if the user has taken the key.
fn bound(stage: &solco_test_support::Stage) -> i64 {
    // Longer than any machine has run, and safe to add to a time.
    const UNBOUNDED: u64 = 1 << 62;
    let keys = ["solco.alignment_error_ns", "alignment_error_ns"];
    let text = keys.iter().find_map(|key| stage.arguments.get(*key));
    let Some(Ok(nanos)) = text.map(|text| text.parse::<u64>()) else {
        panic!("{stage:?} does not state its alignment error as a whole number");
    };
    nanos.min(UNBOUNDED) as i64
}

/// In order of their starts, outer ones first.
pub fn stages(trace: &Decoded) -> Vec<Stage> {
    let stage = |it: &solco_test_support::Stage| Stage {
        name: it.name.clone(),
        start: it.start,
        end: it.end,
        bound: bound(it),
    };
    let mut stages: Vec<_> = trace.stages.iter().map(stage).collect();
    stages.sort_by_key(|it| (it.start, -it.end));
    stages
}

/// The names of the stages, in the same order.
pub fn names(trace: &Decoded) -> Vec<String> {
    stages(trace).into_iter().map(|it| it.name).collect()
}

/// The names of the stages on each queue.
pub fn names_by_queue(trace: &Decoded) -> BTreeMap<&str, HashSet<&str>> {
    let mut queues = BTreeMap::<_, HashSet<_>>::new();
    for stage in &trace.stages {
        assert!(queues.entry(&*stage.queue).or_default().insert(&*stage.name), "{stage:?} again");
    }
    queues
}

/// Each arrow that runs from a thread to the start of a stage, as `thread|stage`, in order.
pub fn arrows(trace: &Decoded) -> Vec<String> {
    let arrow = |stage: Stage| {
        let (issue, _) = trace.flow_ends().find(|(issue, head)| {
            head.start == stage.start
                && head.name == format!("start {}", stage.name)
                && issue.name == format!("issue {}", stage.name)
        })?;
        Some(format!("{}|{}", issue.thread().name, stage.name))
    };
    let arrows: Vec<_> = stages(trace).into_iter().filter_map(arrow).collect();
    assert_eq!(
        trace.flow_ends().filter(|(from, _)| from.name.starts_with("issue ")).count(),
        arrows.len()
    );
    arrows
}

/// The samples of the counter `name`, in order.
pub fn counter(trace: &Decoded, name: &str) -> Vec<(i64, i64)> {
    trace.counter(name).iter().map(|it| (it.time, it.value as i64)).collect()
}
