//! The one thing that took most of a call's time.

use std::collections::BTreeMap;

use solco_format::vocabulary::prefix;
use solco_read::Frame;

use super::account::{Section, state};
use super::report::{Line, Report, Title};
use crate::code::{base_name, function_of};
use crate::terminal::{share, time};

/// Each with how much more it counts. Where two sections have the same time, the one that says more wins.
const SECTIONS: [(Section, f64); 6] = [
    (Section::Starved, 1.5),
    (Section::Lock, 1.5),
    (Section::Line, 1.0),
    (Section::Sleep, 1.0),
    (Section::DelegatedSleep, 1.0),
    (Section::Await, 1.0),
];

/// A part that took over this many times what its samples stand for is not explained by them.
const MOST_STRETCH: u64 = 8;

pub struct Cause<'a> {
    pub nanos: u64,
    pub sentence: String,
    pub place: Option<&'a Frame>,
}

fn words(Title { section, name, place }: Title<'_>) -> String {
    let function = place
        .map(function_of)
        .filter(|it| !it.is_empty())
        .map(|it| format!(" in {it}"))
        .unwrap_or_default();
    let group = name.group.as_ref().map(|it| format!(", {it}")).unwrap_or_default();
    match section {
        Section::Starved => format!("starved {}, which held up its worker{function}", name.name),
        Section::Lock => format!("waiting for {}{group}", name.name),
        Section::Line => format!("on the CPU{function}"),
        Section::Await => {
            let waker = if group.contains(prefix::TASK) { &group } else { "" };
            format!("awaiting {}{function}{waker}", name.name.trim_start_matches(prefix::AWAIT))
        }
        _ if place.is_none() => name.name.clone(),
        _ => format!("blocked{function}"),
    }
}

impl<'a> Report<'a> {
    /// Each part with its time on the critical path. A function's hottest line stands for all of its lines, and the
    /// usual waker or holder of a wait for all.
    fn candidates(&self, section: Section) -> Vec<(u64, Title<'a>)> {
        let on_path = |line: &Line<'_>| {
            let weights = self.account.paths.samples.get(&line.id).filter(|(_, all)| *all > 0.0);
            (line.nanos as f64 * weights.map_or(1.0, |(on_path, all)| on_path / all)) as u64
        };
        let mut by_function = BTreeMap::new();
        for line in self.lines(section) {
            let Title { name, place, .. } = line.title;
            let same = match place {
                Some(it) if section == Section::Line => (base_name(&it.function), &*it.file, 0),
                Some(it) => (&*name.name, &*it.file, it.line),
                None => (&*name.name, "", 0),
            };
            let (sum, most, title) = by_function.entry(same).or_insert((0, 0, line.title));
            *sum += on_path(&line);
            if on_path(&line) > *most {
                (*most, *title) = (on_path(&line), line.title);
            }
        }
        by_function.into_values().map(|(nanos, _, title)| (nanos, title)).collect()
    }

    /// `None` if the trace has nothing about the call but its length.
    pub fn cause(&self) -> Option<Cause<'a>> {
        let all = SECTIONS.into_iter().flat_map(|(section, weight)| {
            self.candidates(section)
                .into_iter()
                .map(move |(nanos, title)| (nanos as f64 * weight, nanos, title))
        });
        let with_line = all.max_by(|one, other| one.0.total_cmp(&other.0));
        let path = self.critical_path();
        let largest = path.iter().max_by_key(|it| it.time_ns)?;
        // On a crowded machine, the wait for a CPU stretches whatever the call does. So where the samples tell what
        // a part did, a line is held against those.
        let is_sampled =
            self.findings.recorded.sampled.thread_states && !largest.name.contains(": ");
        let sampled = [Section::Line, Section::Sleep, Section::DelegatedSleep]
            .into_iter()
            .flat_map(|it| self.candidates(it));
        let busy = sampled.map(|(nanos, _)| nanos).sum::<u64>().max(largest.time_ns / MOST_STRETCH);
        let least = if is_sampled {
            busy.max(largest.waiting_ns).min(largest.time_ns)
        } else {
            largest.time_ns
        } / 4;
        let (nanos, what, place) = match with_line.filter(|(_, nanos, _)| *nanos > least) {
            Some((_, nanos, title)) => (nanos.min(self.nanos()), words(title), title.place),
            None if path.len() == 1 => return None,
            None if largest.name.contains(": ") => {
                (largest.time_ns, format!("on {}", largest.title()), None)
            }
            None => (largest.time_ns, format!("in {}", largest.title()), None),
        };
        let (name, whole) = (crate::names::name_of(&self.slowest.slice), self.nanos());
        let mut sentence =
            format!("{name} spent {} of its {} {what}.", share(nanos, whole), time(whole));
        let runnable = self.in_state(self.account, state::RUNNABLE).map(|it| self.per_call(it));
        if let Some(runnable) = runnable.filter(|it| *it > nanos.max(whole / 4)) {
            sentence += &format!(" It waited for a CPU for {}.", share(runnable.min(whole), whole));
        }
        Some(Cause { nanos, sentence, place })
    }
}
