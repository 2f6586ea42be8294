//! Generated runs for `solco diff`, whose right verdict is known. The benchmark and a unit test share them.

use fastrand::Rng;

/// A change touches only the first.
pub const SLICES: [&str; 2] = ["request", "other"];
const USUAL_NANOS: f64 = 100_000.0;

/// What a change sees of one call.
pub struct Call {
    pub run: usize,
    pub index: usize,
    pub nanos: f64,
}

pub struct Case {
    pub title: &'static str,
    /// On each side.
    pub runs: usize,
    /// The measure that must be called a regression. Without one, the runs must pass.
    pub moves: Option<&'static str>,
    calls: [usize; 2],
    /// The standard deviation of whole runs, as a fraction.
    drift: f64,
    /// The duration of a call, before and after.
    work: fn(&mut Rng) -> f64,
    change: fn(Call) -> f64,
}

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

fn steady(random: &mut Rng) -> f64 {
    USUAL_NANOS * (0.1 * normal(random)).exp()
}

fn varied(random: &mut Rng) -> f64 {
    USUAL_NANOS * (0.5 * normal(random)).exp()
}

/// One call in twenty misses a cache.
fn two_kinds(random: &mut Rng) -> f64 {
    steady(random) * if random.u8(..20) == 0 { 30.0 } else { 1.0 }
}

/// One call in a hundred is interrupted, so p99 jumps between two values.
fn interrupted(random: &mut Rng) -> f64 {
    steady(random) * if random.u8(..100) == 0 { 50.0 } else { 1.0 }
}

const fn same(title: &'static str, runs: usize, work: fn(&mut Rng) -> f64) -> Case {
    Case {
        title,
        runs,
        moves: None,
        calls: [1000; 2],
        drift: 0.01,
        work,
        change: |call| call.nanos,
    }
}

const fn slower(
    title: &'static str,
    runs: usize,
    moves: &'static str,
    change: fn(Call) -> f64,
) -> Case {
    Case { moves: Some(moves), change, ..same(title, runs, steady) }
}

const fn stalled(runs: usize) -> Case {
    let change =
        |call: Call| call.nanos + if call.run == 0 && call.index == 77 { 5e9 } else { 0.0 };
    Case { change, ..same("one stalled call", runs, steady) }
}

const fn every_fiftieth(runs: usize, calls: usize) -> Case {
    let change = |call: Call| call.nanos + if call.index % 50 == 49 { 1e7 } else { 0.0 };
    Case { calls: [calls; 2], ..slower("each 50th call takes 10 ms more", runs, "total", change) }
}

const fn slow_tail(runs: usize) -> Case {
    let change = |call: Call| call.nanos * if call.nanos > 10.0 * USUAL_NANOS { 1.2 } else { 1.0 };
    Case {
        work: two_kinds,
        calls: [4000; 2],
        ..slower("the slow kind takes 20% more", runs, "p99", change)
    }
}

const fn rare_calls(runs: usize) -> Case {
    let change =
        |call: Call| call.nanos + if call.index % 200 == 9 { 40.0 * USUAL_NANOS } else { 0.0 };
    Case { calls: [4000; 2], ..slower("one call in 200 adds 20% in all", runs, "total", change) }
}

pub const CASES: [Case; 23] = [
    same("varied calls", 1, varied),
    same("varied calls", 3, varied),
    same("interrupted calls", 1, interrupted),
    same("interrupted calls", 3, interrupted),
    Case { calls: [60, 6000], ..same("more calls of two kinds", 1, two_kinds) },
    Case { calls: [60, 6000], ..same("more calls of two kinds", 3, two_kinds) },
    Case { drift: 0.08, ..same("runs that differ by 8%", 3, steady) },
    Case { drift: 0.08, ..same("runs that differ by 8%", 5, steady) },
    stalled(1),
    stalled(2),
    stalled(5),
    Case {
        change: |call| call.nanos * if call.run == 1 { 3.0 } else { 1.0 },
        ..same("one odd run", 5, steady)
    },
    slower("all take 20% more", 1, "median", |call| call.nanos * 1.2),
    Case {
        work: varied,
        drift: 0.02,
        ..slower("all take 20% more", 3, "median", |call| call.nanos * 1.2)
    },
    Case {
        work: interrupted,
        ..slower("all take 20% more, and some are interrupted", 1, "median", |call| {
            call.nanos * 1.2
        })
    },
    slow_tail(1),
    slow_tail(3),
    rare_calls(1),
    rare_calls(3),
    every_fiftieth(1, 1000),
    every_fiftieth(3, 200),
    slower("40% more, and one odd run", 5, "median", |call| {
        call.nanos * if call.run == 1 { 6.0 } else { 1.4 }
    }),
    slower("40% more, but for one run", 5, "median", |call| {
        call.nanos * if call.run == 1 { 0.5 } else { 1.4 }
    }),
];

impl Case {
    /// The runs before and after, each with the durations of each slice.
    pub fn runs(&self, random: &mut Rng) -> [Vec<[Vec<u64>; 2]>; 2] {
        [0, 1].map(|side| {
            let run = |run| {
                let speed = (self.drift * normal(random)).exp();
                let mut durations = |is_changed: bool, calls: usize| {
                    let call = |index| {
                        let nanos = (self.work)(random) * speed;
                        (if is_changed { (self.change)(Call { run, index, nanos }) } else { nanos })
                            as u64
                    };
                    (0..calls).map(call).collect()
                };
                [durations(side == 1, self.calls[side]), durations(false, 200)]
            };
            (0..self.runs).map(run).collect()
        })
    }
}
