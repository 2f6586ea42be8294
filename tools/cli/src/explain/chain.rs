//! The critical path and the prediction, as they are shown.

use super::account::state;
use super::path::{PathSum, Phase, StepKey};
use super::report::Report;
use super::sweep::Findings;
use crate::terminal::{share, time};

/// Waits for a core that take more of a call than this make a prediction unsafe.
const MOST_QUEUEING: f64 = 0.15;

/// One part of a critical path.
#[derive(serde::Serialize)]
pub struct Link {
    /// That of a slice. Times before a slice began, and after it, have words after its name.
    pub name: String,
    /// That of another process, if the part lies there.
    pub process: Option<String>,
    pub time_ns: u64,
    /// How much of that is known to be waiting.
    pub waiting_ns: u64,
    #[serde(skip)]
    moment: f64,
    #[serde(skip)]
    is_queue: bool,
}

#[derive(serde::Serialize)]
pub struct Prediction {
    /// The call's length.
    pub time_ns: u64,
    /// The largest part of the path then.
    pub limited_by: Option<String>,
    pub critical_path: Vec<Link>,
    /// The reasons why the trace cannot support the prediction. Without any, it can.
    pub caveats: Vec<String>,
}

impl Link {
    pub fn of(key: StepKey, findings: &Findings) -> Self {
        let words = match key.phase {
            Phase::Work | Phase::Wait => "",
            Phase::Ready => ": woken, and waiting to be polled",
            Phase::Queue => ": waiting to start",
            Phase::Request => ": the request on its way",
            Phase::Reply => ": the reply on its way",
        };
        let process = || {
            findings.processes.get(&key.pid).cloned().unwrap_or_else(|| format!("pid {}", key.pid))
        };
        Self {
            name: format!("{}{words}", findings.names.name(key.name).name),
            process: (key.pid != 0).then(process),
            time_ns: 0,
            waiting_ns: 0,
            moment: 0.0,
            is_queue: matches!(key.phase, Phase::Ready | Phase::Queue),
        }
    }

    pub fn title(&self) -> String {
        self.process
            .as_ref()
            .map_or(self.name.clone(), |process| format!("{}, in {process}", self.name))
    }
}

impl Report<'_> {
    /// One link for each name, in the order of time. They add up to `whole`.
    fn links(&self, sum: &PathSum, whole: u64) -> Vec<Link> {
        let (mut links, mut indices) = (Vec::<Link>::new(), std::collections::HashMap::new());
        let own = StepKey { name: self.slowest.name, phase: Phase::Work, pid: 0 };
        for (key, step) in [(&own, &Default::default())].into_iter().chain(&sum.0) {
            let new = Link::of(*key, self.findings);
            let index = *indices.entry((new.name.clone(), key.pid)).or_insert(links.len());
            links.extend((index == links.len()).then_some(new));
            links[index].time_ns += step.nanos;
            links[index].moment += step.moment;
            links[index].waiting_ns += if key.phase == Phase::Work { 0 } else { step.nanos };
        }
        for link in &mut links {
            link.moment /= link.time_ns.max(1) as f64;
            (link.time_ns, link.waiting_ns) =
                (self.per_call(link.time_ns), self.per_call(link.waiting_ns));
        }
        // That is the time of the calls without parts, and what the averages were rounded by.
        links[0].time_ns += whole.saturating_sub(links.iter().map(|it| it.time_ns).sum());
        links.retain(|it| it.time_ns != 0);
        links.sort_by(|one, other| one.moment.total_cmp(&other.moment));
        links
    }

    pub fn critical_path(&self) -> Vec<Link> {
        self.links(&self.account.paths.sum, self.nanos())
    }

    fn caveats(&self, predicted: u64) -> Vec<String> {
        let paths = &self.account.paths;
        let queued: u64 =
            self.critical_path().iter().filter(|it| it.is_queue).map(|it| it.time_ns).sum();
        let runnable = self.per_call(
            paths.runnable.max(self.in_state(self.account, state::RUNNABLE).unwrap_or(0)),
        );
        let is_much = |nanos: u64| nanos as f64 > MOST_QUEUEING * self.nanos() as f64;
        let unjoined = self.per_call(paths.predicted_without_joins);
        let all = [
            is_much(runnable).then(|| {
                format!("the cores were the limit: its threads waited {} for a CPU, and that would change too", time(runnable))
            }),
            is_much(queued).then(|| {
                format!("the workers or their cores were the limit: it queued for {} of its time, and that would change too", share(queued, self.nanos()))
            }),
            (unjoined < predicted - predicted / 10).then(|| {
                format!("it does not show where the call needs the work that was done early: if only later, or never, the call would take as little as {}", time(unjoined))
            }),
            paths.has_guesses.then(|| {
                "without thread states it is a guess which threads waited, and that each had a core: use `solco record --thread-states`".to_owned()
            }),
            paths.is_partial.then(|| "a call has over a million slices, and the later ones are left out".to_owned()),
        ];
        all.into_iter().flatten().collect()
    }

    /// `None` without `--what-if`.
    pub fn prediction(&self) -> Option<Prediction> {
        self.findings.calls.choice.what_if.first()?;
        let time_ns = self.per_call(self.account.paths.predicted);
        let critical_path = self.links(&self.account.paths.predicted_sum, time_ns);
        let limited_by = critical_path.iter().max_by_key(|it| it.time_ns).map(Link::title);
        Some(Prediction { time_ns, limited_by, critical_path, caveats: self.caveats(time_ns) })
    }
}
