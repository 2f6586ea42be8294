//! What loose bounds still reveal. A frame loop shows each pass to lie somewhere in a whole frame,
//! so this only steers the guess and never narrows the bound.
//!
//! A stage's slack is the time from its issue to its start, and from its end until that was seen.
//! In a steady loop the least slack on each side stays the same. If one grows just as the other
//! shrinks, the guess has drifted; a change in the work moves them independently.

/// The least slack is taken over this many nanoseconds and stages, or more.
const ROUND: f64 = 1e9;
const STAGES_PER_ROUND: u32 = 16;
/// Smaller changes in slack are taken for noise.
const NOISE: f64 = 100e3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Slack {
    pub before: f64,
    pub after: f64,
}

#[derive(Clone, Copy, Debug)]
struct Round {
    began: f64,
    stages: u32,
    least: Slack,
}

#[derive(Clone, Debug, Default)]
pub(super) struct SlackWatch {
    round: Option<Round>,
    /// The least slack while the guess was known to be good.
    usual: Option<Slack>,
}

impl SlackWatch {
    /// Notes a stage at `at`. At the end of a round, returns how far the guess should move, which
    /// is no more than a drift of `max_drift` can explain.
    pub fn correction(&mut self, at: f64, slack: Slack, max_drift: f64) -> f64 {
        let round = self.round.get_or_insert(Round { began: at, stages: 0, least: slack });
        round.stages = round.stages.saturating_add(1);
        round.least.before = round.least.before.min(slack.before);
        round.least.after = round.least.after.min(slack.after);
        let Round { began, stages, least } = *round;
        if at - began < ROUND || stages < STAGES_PER_ROUND {
            return 0.0;
        }
        self.round = None;
        let usual = *self.usual.get_or_insert(least);
        let (one, other) = (usual.before - least.before, least.after - usual.after);
        if one * other <= 0.0 {
            return 0.0;
        }
        let agreed = (one.abs().min(other.abs()) - NOISE).max(0.0);
        agreed.min(max_drift * (at - began)).copysign(one)
    }
}

/// How much of its recent time a GPU spent on stages.
#[derive(Clone, Debug, Default)]
pub(super) struct Load {
    busy: f64,
    idle: f64,
    stages: u32,
    busy_until: Option<f64>,
}

impl Load {
    pub fn add(&mut self, start: f64, end: f64) {
        let busy_until = self.busy_until.unwrap_or(start);
        self.idle += (start - busy_until).max(0.0);
        self.busy += (end - start.max(busy_until)).max(0.0);
        self.busy_until = Some(busy_until.max(end));
        self.stages = self.stages.saturating_add(1);
        if self.busy + self.idle > 2.0 * ROUND {
            (self.busy, self.idle) = (self.busy / 2.0, self.idle / 2.0);
        }
    }

    /// Whether work waits in the queue, so that none starts soon after its issue.
    pub fn is_saturated(&self) -> bool {
        self.stages >= STAGES_PER_ROUND && self.idle < self.busy / 8.0
    }
}
