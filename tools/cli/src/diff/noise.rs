//! Estimates a change, and how much of it noise could explain.
//!
//! A change must stand out at two levels. Between runs, it must be larger than what the runs of one side differ
//! in. Within them, it must not come down to a few calls or to one burst.

use super::calls::{Batch, Calls};
use super::student::t_beyond;

/// One run must have this many calls to tell its noise.
pub const FEWEST_CALLS: u64 = 8;
/// A run is odd if it lies so many times further from the others of its side than runs usually do.
const ODD: f64 = 8.0;
/// The same where the others are only two, which can agree by chance.
const ODD_OF_THREE: f64 = 24.0;
/// A long burst of noise shows only between groups of batches. There are so many groups.
const GROUPS: usize = 8;

/// What is compared of a slice's calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    /// Their total time, for each call: the mean.
    Total,
    Median,
    P99,
    /// The time so far of a call that never ends, against the slowest of those that did.
    Unfinished,
}

impl Measure {
    fn of(self, calls: &Calls) -> f64 {
        let nanos = match self {
            Self::Median => calls.percentile(50),
            Self::P99 => calls.percentile(99),
            Self::Total | Self::Unfinished => calls.mean(),
        };
        // So that it has a logarithm.
        nanos.max(1.0)
    }

    /// How much whole runs are taken to differ at least, which a few runs cannot show.
    fn least_spread(self) -> f64 {
        if self == Self::P99 { 0.025 } else { 0.015 }
    }
}

/// A standard error, and the degrees of freedom that it rests on.
#[derive(Clone, Copy)]
struct Uncertainty {
    error: f64,
    freedom: usize,
}

/// A figure on both sides.
pub struct Estimate {
    pub before: f64,
    pub after: f64,
    /// Of the logarithm of their ratio. `None` if there is too little to tell it from.
    between_runs: Option<Uncertainty>,
    /// Of their difference, as a share of `before`.
    within_runs: Option<Uncertainty>,
}

impl Estimate {
    /// One that no noise can explain.
    pub fn certain(before: f64, after: f64) -> Self {
        let between_runs = Some(Uncertainty { error: 0.0, freedom: 1 });
        Self { before, after, between_runs, within_runs: None }
    }

    pub fn change(&self) -> f64 {
        self.after / self.before - 1.0
    }

    pub fn can_be_judged(&self) -> bool {
        self.between_runs.is_some()
    }

    /// How far noise alone goes in the direction of the change, but for a share `chance` of the time. The row has so
    /// many `measures`. They share that chance within runs, whereas a slow run is slow in all of them.
    pub fn noise(&self, chance: f64, measures: usize) -> Option<f64> {
        let reach = |it: Uncertainty, chance| it.error * t_beyond(chance, it.freedom);
        let of_runs = reach(self.between_runs?, chance).copysign(self.change()).exp_m1().abs();
        Some(of_runs.max(self.within_runs.map_or(0.0, |it| reach(it, chance / measures as f64))))
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// How far the values of each side lie from their mean. `None` if each has only one.
fn spread(sides: [&[f64]; 2]) -> Option<Uncertainty> {
    let squares = |side: &[f64]| side.iter().map(|it| (it - mean(side)).powi(2)).sum::<f64>();
    let freedom = sides[0].len() + sides[1].len() - 2;
    let error = ((squares(sides[0]) + squares(sides[1])) / freedom as f64).sqrt();
    (freedom != 0).then_some(Uncertainty { error, freedom })
}

/// The indices of each side's runs, without those that lie far from the rest. Most runs always stay.
fn usual_runs(logarithms: [&[f64]; 2], least_spread: f64) -> [Vec<usize>; 2] {
    let cores = logarithms.map(|side| {
        let mut sorted = side.to_vec();
        sorted.sort_by(f64::total_cmp);
        let median = sorted[sorted.len() / 2];
        sorted.sort_by(|a, b| (a - median).abs().total_cmp(&(b - median).abs()));
        sorted.truncate(side.len() - side.len() / 3);
        sorted
    });
    let usual = spread([&cores[0], &cores[1]]).map_or(0.0, |it| it.error).max(least_spread);
    [0, 1].map(|side| {
        let odd = if cores[side].len() > 2 { ODD } else { ODD_OF_THREE };
        let is_usual = |run: &usize| {
            let value = logarithms[side][*run];
            cores[side].contains(&value) || (value - mean(&cores[side])).abs() < odd * usual
        };
        (0..logarithms[side].len()).filter(is_usual).collect()
    })
}

/// Compares one value of each run. Also returns the runs that count.
fn of_runs(
    values: [Vec<f64>; 2],
    least_spread: f64,
    has_inner_noise: bool,
) -> (Estimate, [Vec<usize>; 2]) {
    let all = values.map(|side| side.into_iter().map(f64::ln).collect::<Vec<_>>());
    let kept = usual_runs([&all[0], &all[1]], least_spread);
    let [old, new] =
        [0, 1].map(|side| kept[side].iter().map(|run| all[side][*run]).collect::<Vec<_>>());
    let of_one_run = match spread([&old, &new]) {
        Some(seen) => {
            // Few runs can agree by chance. The least spread steadies their estimate, as far as it has a part in it.
            let error = seen.error.hypot(least_spread);
            let more = if has_inner_noise { 6.0 * (least_spread / error).powi(2) } else { 0.0 };
            Some(Uncertainty { error, freedom: seen.freedom + more.round() as usize })
        }
        None => has_inner_noise.then_some(Uncertainty { error: least_spread, freedom: usize::MAX }),
    };
    let share = (1.0 / old.len() as f64 + 1.0 / new.len() as f64).sqrt();
    let estimate = Estimate {
        before: mean(&old).exp(),
        after: mean(&new).exp(),
        between_runs: of_one_run.map(|it| Uncertainty { error: it.error * share, ..it }),
        within_runs: None,
    };
    (estimate, kept)
}

/// The variance of a sum of `parts`, which are in the order of time and would each be 0 without noise.
fn variance_of_sum(parts: &[f64]) -> f64 {
    let in_groups_of = |size: usize| {
        let groups = parts.len().div_ceil(size) as f64;
        let squares = parts.chunks(size).map(|group| group.iter().sum::<f64>().powi(2));
        squares.sum::<f64>() * groups / (groups - 1.0)
    };
    in_groups_of(1).max(in_groups_of(parts.len() / GROUPS))
}

/// The difference between the sides in something that adds up over calls, for each call, and its standard error.
fn of_batches(sides: [&[&Calls]; 2], sum: impl Fn(&Batch) -> u64) -> (f64, f64) {
    let level =
        |run: &Calls| run.batches.iter().map(|it| sum(it) as f64).sum::<f64>() / run.count as f64;
    // What each batch adds to its run's level.
    let parts = sides.map(|runs| -> Vec<Vec<f64>> {
        let of_run = |run: &&Calls| {
            let level = level(run);
            let part = |it: &Batch| (sum(it) as f64 - level * it.count as f64) / run.count as f64;
            run.batches.iter().map(part).collect()
        };
        runs.iter().map(of_run).collect()
    });
    // If every run makes as many calls, what the same batch has in each is the work's own pattern, and no noise.
    let is_alike = sides.iter().flat_map(|runs| *runs).all(|run| run.count == sides[0][0].count);
    let variance = |side: usize| {
        let own = &parts[side];
        let like = if own.len() > 1 { own } else { &parts[1 - side] };
        let (runs, models) = (own.len() as f64, like.len() as f64);
        let correction =
            if own.len() > 1 { models / (models - 1.0) } else { models / (models + 1.0) };
        let of_run = |run: &Vec<f64>| {
            if !is_alike {
                return variance_of_sum(run);
            }
            let usual = |batch: usize| like.iter().map(|run| run[batch]).sum::<f64>() / models;
            let rest: Vec<_> =
                run.iter().enumerate().map(|(batch, it)| it - usual(batch)).collect();
            correction * variance_of_sum(&rest)
        };
        own.iter().map(of_run).sum::<f64>() / (runs * runs)
    };
    let [old, new] =
        sides.map(|runs| runs.iter().map(|run| level(run)).sum::<f64>() / runs.len() as f64);
    // The side with fewer calls may just have missed the rare ones that the other shows.
    let calls = sides.map(|runs| runs.iter().map(|run| run.count as f64).sum::<f64>());
    let [few, many] = if calls[0] < calls[1] { [0, 1] } else { [1, 0] };
    let least = if is_alike { 0.0 } else { variance(many) * calls[many] / calls[few] };
    (new - old, (variance(few).max(least) + variance(many)).sqrt())
}

/// Both sides have the slice.
pub fn of_slice(measure: Measure, sides: [&[&Calls]; 2]) -> Estimate {
    let has_calls = sides.iter().flat_map(|runs| *runs).all(|run| run.count >= FEWEST_CALLS);
    let values = sides.map(|runs| runs.iter().map(|run| measure.of(run)).collect());
    let (mut estimate, kept) = of_runs(values, measure.least_spread(), has_calls);
    if !has_calls {
        return estimate;
    }
    let [old, new] =
        [0, 1].map(|side| kept[side].iter().map(|run| sides[side][*run]).collect::<Vec<_>>());
    let (difference, error) = match measure {
        Measure::Total => of_batches([&old, &new], |batch| batch.total),
        // If a percentile has moved, the sides differ in how many calls lie above a time between the two.
        _ => {
            let border = (estimate.before * estimate.after).sqrt();
            of_batches([&old, &new], |batch| batch.count_above(border))
        }
    };
    let is_borne_out = difference * estimate.change() > 0.0;
    let error =
        if is_borne_out { estimate.change() * error / difference } else { estimate.change().abs() };
    let batches = old.iter().chain(&new).map(|run| run.batches.len()).min().unwrap_or(0);
    let freedom = (batches - 1) * (old.len() + new.len() - 1);
    estimate.within_runs = Some(Uncertainty { error, freedom });
    estimate
}

/// A function's samples in one run, and the time that each stands for.
#[derive(Clone, Copy)]
pub struct Samples {
    pub count: u64,
    pub nanos: f64,
}

pub fn of_function(sides: [&[Samples]; 2]) -> Estimate {
    let time = |run: &Samples| (run.count as f64).max(0.5) * run.nanos;
    let values = sides.map(|runs| runs.iter().map(time).collect());
    let (mut estimate, kept) = of_runs(values, Measure::Total.least_spread(), true);
    // A count of samples varies by its square root.
    let variance = |side: usize| {
        let each = kept[side].iter().map(|run| sides[side][*run]).map(|run| time(&run) * run.nanos);
        each.sum::<f64>() / kept[side].len().pow(2) as f64
    };
    let error = (variance(0) + variance(1)).sqrt() / estimate.before;
    estimate.within_runs = Some(Uncertainty { error, freedom: usize::MAX });
    estimate
}
