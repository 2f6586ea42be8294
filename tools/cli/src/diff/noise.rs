//! Estimates a change, and how much of it noise could explain.
//!
//! Everything here is the logarithm of a ratio, so that twice as slow and twice as fast are equally far from 0.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::run::Batches;

/// One run must have this many batches to tell its noise.
pub const FEWEST_BATCHES: usize = 8;
/// How much whole runs are taken to differ at least, which no single run can show.
const BETWEEN_RUNS: f64 = 0.015;
/// The median absolute deviation of normal noise, times this, is its standard deviation.
const MAD_TO_DEVIATION: f64 = 1.4826;
/// The standard error of a median, over that of a mean.
const MEDIAN_ERROR: f64 = 1.2533;

#[derive(Clone, Copy)]
pub struct Estimate {
    pub change: f64,
    /// Its standard error and the degrees of freedom of that, if there is enough to tell.
    pub error: Option<(f64, usize)>,
}

impl Estimate {
    /// How far noise alone goes in one direction, but for a share `chance` of the time.
    pub fn noise(&self, chance: f64) -> Option<f64> {
        self.error.map(|(error, freedom)| error * t_beyond(chance, freedom))
    }
}

/// The value at which half of the weight is reached.
fn weighted_median(mut values: Vec<(f64, f64)>) -> f64 {
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (half, mut seen) = (values.iter().map(|it| it.1).sum::<f64>() / 2.0, 0.0);
    for (value, weight) in values {
        seen += weight;
        if seen >= half {
            return value;
        }
    }
    0.0
}

/// The median of weighted values, and its standard error.
fn centre(values: Vec<(f64, f64)>) -> Estimate {
    let (change, count) = (weighted_median(values.clone()), values.len());
    let (sum, squares) =
        values.iter().fold((0.0, 0.0), |all, it| (all.0 + it.1, all.1 + it.1 * it.1));
    // A few batches that have most of the time count as few.
    let effective = sum * sum / squares;
    let spread = MAD_TO_DEVIATION
        * weighted_median(values.into_iter().map(|it| ((it.0 - change).abs(), it.1)).collect());
    let is_enough = count >= FEWEST_BATCHES && effective >= 4.0;
    Estimate {
        change,
        error: is_enough
            .then(|| (MEDIAN_ERROR * spread / effective.sqrt(), effective.round() as usize - 1)),
    }
}

fn level(run: &Batches) -> Estimate {
    centre(run.means().into_iter().map(|mean| (mean.ln(), 1.0)).collect())
}

fn with_floor(estimate: Estimate, runs: (usize, usize)) -> Estimate {
    let floor = BETWEEN_RUNS * (1.0 / runs.0 as f64 + 1.0 / runs.1 as f64).sqrt();
    Estimate {
        error: estimate.error.map(|(error, freedom)| (error.hypot(floor), freedom)),
        ..estimate
    }
}

/// The change in the time of a call.
pub fn of_slice(before: &[&Batches], after: &[&Batches]) -> Estimate {
    let is_alike = before.iter().chain(after).all(|run| run.count == before[0].count);
    // If every run makes as many calls, a batch is compared with the same batch of the others. What the calls
    // themselves differ in then cancels out.
    let typical: Vec<f64> = {
        let means: Vec<_> = before.iter().filter(|_| is_alike).map(|run| run.means()).collect();
        let of_batch =
            |index: usize| weighted_median(means.iter().map(|run| (run[index], 1.0)).collect());
        (0..means.first().map_or(0, Vec::len)).map(of_batch).collect()
    };
    let measure = |run: &&Batches| match is_alike {
        // By the shorter time, or a batch that was interrupted would weigh the most.
        true => centre(
            run.means()
                .into_iter()
                .zip(&typical)
                .map(|(own, usual)| ((own / usual).ln(), own.min(*usual)))
                .collect(),
        ),
        false => level(run),
    };
    let [old, new]: [Vec<_>; 2] = [before, after].map(|runs| runs.iter().map(measure).collect());
    let estimate = match (&old[..], &new[..]) {
        ([_], [new]) if is_alike => *new,
        ([old], [new]) => {
            let error =
                old.error.zip(new.error).map(|(old, new)| (old.0.hypot(new.0), old.1.min(new.1)));
            Estimate { change: new.change - old.change, error }
        }
        _ => between_runs(&old, &new),
    };
    with_floor(estimate, (before.len(), after.len()))
}

/// The change in a function's time, from each run's samples in it and the time between two.
pub fn of_function(before: &[(u64, f64)], after: &[(u64, f64)]) -> Estimate {
    // A count of samples varies by its square root.
    let measure = |&(count, nanos): &(u64, f64)| {
        let count = count as f64 + 0.5;
        Estimate { change: (count * nanos).ln(), error: Some((count.sqrt().recip(), usize::MAX)) }
    };
    let [old, new]: [Vec<_>; 2] = [before, after].map(|runs| runs.iter().map(measure).collect());
    with_floor(between_runs(&old, &new), (before.len(), after.len()))
}

/// The difference of the sides' means. Its error is from how the runs differ, unless their own errors give more.
fn between_runs(old: &[Estimate], new: &[Estimate]) -> Estimate {
    let mean = |runs: &[Estimate]| runs.iter().map(|it| it.change).sum::<f64>() / runs.len() as f64;
    let squares =
        |runs: &[Estimate]| runs.iter().map(|it| (it.change - mean(runs)).powi(2)).sum::<f64>();
    let own = |runs: &[Estimate]| {
        Some(
            runs.iter().map(|it| Some(it.error?.0.powi(2))).sum::<Option<f64>>()?
                / runs.len().pow(2) as f64,
        )
    };
    let (freedom, share) =
        (old.len() + new.len() - 2, 1.0 / old.len() as f64 + 1.0 / new.len() as f64);
    let seen = (freedom != 0)
        .then(|| (((squares(old) + squares(new)) / freedom as f64 * share).sqrt(), freedom));
    let own = own(old).zip(own(new)).map(|(old, new)| (old + new).sqrt());
    // The runs' own errors rest on many batches, which steadies an estimate from very few runs.
    let error = match (seen, own) {
        (Some((seen, freedom)), Some(own)) => Some((seen.max(own), freedom + 4)),
        (seen, own) => seen.or(own.map(|own| (own, usize::MAX))),
    };
    Estimate { change: mean(new) - mean(old), error }
}

/// The value that Student's t exceeds with this chance.
fn t_beyond(chance: f64, freedom: usize) -> f64 {
    let freedom = freedom.clamp(1, 200);
    // The chance that |t| is within `sqrt(freedom) * tan(angle)`, which is a finite series.
    let within = |angle: f64| {
        let (sin, cos, is_odd) = (angle.sin(), angle.cos(), freedom % 2);
        let (mut term, mut sum) = (cos.powi(is_odd as i32), 0.0);
        for power in (is_odd..freedom - 1).step_by(2) {
            sum += term;
            term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
        }
        if is_odd == 1 { FRAC_2_PI * (angle + sin * sum) } else { sin * sum }
    };
    let (low, _) = (0..50).fold((0.0, FRAC_PI_2), |(low, high): (f64, f64), _| {
        let middle = low.midpoint(high);
        if within(middle) < 1.0 - 2.0 * chance { (middle, high) } else { (low, middle) }
    });
    (freedom as f64).sqrt() * low.tan()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn t_is_as_in_the_tables() {
        for (chance, freedom, t) in [
            (0.025, 1, 12.706),
            (0.025, 2, 4.303),
            (0.05, 5, 2.015),
            (0.005, 10, 3.169),
            (0.025, 120, 1.980),
        ] {
            assert!((t_beyond(chance, freedom) - t).abs() < 0.001, "{chance} {freedom}");
        }
    }
}
