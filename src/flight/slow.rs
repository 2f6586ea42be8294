//! Fires the triggers that watch how long slices last.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use wildmatch::WildMatch;

use super::snapshot_thread::{Snapshots, nanos};
use super::triggers::Slow;
use crate::drain::DrainView;
use crate::drain::live::{OpenRecord, SlowSlice};
use crate::record::layout::{Kind, flag};

/// How often the open slices are looked through.
const PERIOD_NANOS: u64 = 200_000_000;

struct Rule {
    what: Slow,
    name: WildMatch,
    limit: u64,
}

pub(super) struct SlowWatcher {
    rules: Vec<Rule>,
    snapshots: Arc<Snapshots>,
    /// The boot time of the next look at the open slices.
    due: u64,
    /// The open slices that have fired: the rule's index, and the begin's ring and position.
    reported: HashSet<(usize, usize, u64)>,
}

impl Rule {
    /// The name of the slice, if it breaks this rule by lasting until `end`.
    fn broken_by(&self, begin: &OpenRecord, end: u64, view: DrainView<'_>) -> Option<String> {
        let record = begin.record();
        let (is_scope, header) = (begin.is(Kind::ScopeBegin), record.header);
        let is_of_its_kind = match self.what {
            // Only the `tracing` layer sets `LOCATED`.
            Slow::Poll => is_scope && header.has(flag::POLL | flag::LOCATED),
            _ if is_scope => !header.has(flag::POLL),
            _ => begin.is(Kind::SpanBegin) || begin.is(Kind::Frame),
        };
        (is_of_its_kind && end.saturating_sub(record.time) > self.limit).then_some(())?;
        let name = view
            .context
            .catalog
            .site(header.callsite())
            .filter(|it| !it.is_own())?
            .name_of(&record);
        (self.name.matches(&name) && view.selection.has(begin)).then(|| name.into_owned())
    }
}

impl SlowWatcher {
    /// `None` if no trigger watches slices.
    pub fn of(snapshots: &Arc<Snapshots>) -> Option<Self> {
        let rule = |(what, name, limit): &(Slow, String, Duration)| Rule {
            what: *what,
            name: WildMatch::new(name.trim()),
            limit: nanos(*limit),
        };
        let rules: Vec<_> = snapshots.triggers.slow.iter().map(rule).collect();
        let snapshots = Arc::clone(snapshots);
        (!rules.is_empty()).then(|| Self { rules, snapshots, due: 0, reported: HashSet::new() })
    }

    fn fire(
        &self,
        what: Slow,
        name: &str,
        Range { start, end }: Range<u64>,
        has_ended: bool,
    ) -> bool {
        self.snapshots.fire(start, end, || {
            let poll = if what == Slow::Poll { "a poll of " } else { "" };
            let verb = if has_ended { "took" } else { "is still open after" };
            format!("{poll}{name} {verb} {:?}", Duration::from_nanos(end - start))
        })
    }

    fn look_at_open(&mut self, now: u64, view: DrainView<'_>) {
        let (live, mut reported) = (view.live.lock(), HashSet::new());
        let (mut overdue, mut has_fired) = (Vec::new(), false);
        for (index, rule) in self.rules.iter().enumerate() {
            let mut check = |begin: &OpenRecord| {
                let id = (index, begin.ring, begin.position);
                if self.reported.contains(&id) {
                    reported.insert(id);
                } else if let Some(name) = rule.broken_by(begin, now, view) {
                    has_fired |= self.fire(rule.what, &name, begin.record().time..now, false);
                    overdue.push(id);
                }
            };
            match rule.what {
                Slow::Ended => {}
                Slow::Poll => live.on_threads().for_each(&mut check),
                Slow::StillOpen => live.all().for_each(&mut check),
            }
        }
        // One snapshot shows them all. If the rate limit has refused it, they get another chance.
        reported.extend(overdue.into_iter().filter(|_| has_fired));
        self.reported = reported;
    }

    /// It has no interest in slices that are shorter.
    pub fn min_nanos(&self) -> u64 {
        self.rules.iter().map(|rule| rule.limit).min().unwrap_or(u64::MAX)
    }

    /// Called after each pass.
    pub fn look(&mut self, view: DrainView<'_>) {
        let now = view.context.clock.nanos(view.start_ticks);
        let ended = std::mem::take(&mut view.live.lock().slow);
        for SlowSlice { begin, end } in &ended {
            // A slice can also pass its limit and end between two looks at the open ones.
            let is_new =
                |index: &usize| !self.reported.contains(&(*index, begin.ring, begin.position));
            let mut rules = (0..self.rules.len()).filter(is_new).map(|index| &self.rules[index]);
            if let Some((what, name)) =
                rules.find_map(|it| Some((it.what, it.broken_by(begin, *end, view)?)))
            {
                self.fire(what, &name, begin.record().time..*end, true);
            }
        }
        if now >= self.due {
            self.due = now + PERIOD_NANOS;
            self.look_at_open(now, view);
        }
    }
}
