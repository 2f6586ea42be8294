//! solco alone: many threads, many callsites, several drain threads, a real workload, code size.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

use solco::prelude::*;

use crate::measure::{self, Cost, against_floor, cost_row, median, row};
use crate::tracers::{Solco, Tracer};

fn recording<R>(work: impl FnOnce() -> R) -> R {
    let folder = tempfile::tempdir().unwrap();
    let session = Session::builder().file(folder.path().join("trace")).start().unwrap();
    let result = work();
    assert!(session.finish().unwrap().is_clean());
    result
}

/// Wall time and CPU time per scope, until the file is closed, with all threads alive at once.
fn flat_out(threads: usize, drain_threads: Option<usize>, compress: bool) -> (Cost, Cost) {
    const SCOPES: u64 = 10_000_000;
    let round = |_| {
        let (floor, start, cpu) = (measure::floor_nanos(), Instant::now(), measure::process_cpu());
        let all_alive = Barrier::new(threads);
        let run = || {
            Solco::empty(0);
            all_alive.wait();
            (1..SCOPES / threads as u64).for_each(Solco::empty);
        };
        let folder = tempfile::tempdir().unwrap();
        let builder = Session::builder().file(folder.path().join("trace")).compress(compress);
        let builder = drain_threads.into_iter().fold(builder, solco::SessionBuilder::drain_threads);
        let session = builder.start().unwrap();
        std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(run)));
        assert_eq!(session.finish().unwrap().events_written, SCOPES);
        let [wall, cpu] = [start.elapsed(), measure::process_cpu() - cpu]
            .map(|time| time.as_nanos() as f64 / SCOPES as f64);
        [wall, cpu, floor]
    };
    let rounds: Vec<_> = (0..5).map(round).collect();
    let [wall, cpu, floor] =
        [0, 1, 2].map(|index| median(rounds.iter().map(|round| round[index]).collect()));
    (Cost { nanos: wall, floor }, Cost { nanos: cpu, floor })
}

/// Ten copies, so a callsite inside becomes ten.
macro_rules! ten {
    ($each:expr) => {
        [$each, $each, $each, $each, $each, $each, $each, $each, $each, $each]
    };
}

fn callsites() {
    static GROUPS: [[[fn(); 10]; 10]; 10] =
        ten!(ten!(ten!(|| _ = ten!(drop(trace_scope!("bench", "site"))))));
    let groups = GROUPS.as_flattened().as_flattened();
    for count in [1, groups.len()] {
        let mut turns = groups[..count].iter().cycle();
        let cost = recording(|| {
            against_floor(|index| {
                if index % 10 == 0 {
                    turns.next().unwrap()()
                }
            })
        });
        cost_row(&format!("empty scope, in turn from {} callsites", 10 * count), cost, None);
    }
}

/// Sorts and hashes a few numbers.
#[inline(never)]
fn unit_of_work(state: &mut u64, rounds: u32) {
    for _ in 0..rounds {
        let mut numbers = [0_u32; 16];
        for number in &mut numbers {
            *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            *number = (*state >> 32) as u32;
        }
        black_box(&mut numbers).sort_unstable();
        *state ^= u64::from(numbers[7]);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Addition {
    Nothing,
    Scope,
    ClockReads,
}

fn real_workload() {
    let mut state = 1;
    let per_round =
        median((0..20).map(|_| measure::batch(|_| unit_of_work(&mut state, 10))).collect()) / 10.0;
    let rounds = (3000.0 / per_round).round() as u32;
    // One loop for all three, since the work's time depends on where its stack and its caller are.
    let mut time_with = |addition| {
        measure::batch(|index| {
            let _scope = (addition == Addition::Scope).then(|| trace_scope!("bench", "work"));
            if addition == Addition::ClockReads {
                measure::floor(index);
            }
            unit_of_work(&mut state, rounds);
        })
    };
    let round = |_| {
        let [plain, traced, clocked] =
            black_box([Addition::Nothing, Addition::Scope, Addition::ClockReads])
                .map(&mut time_with);
        [100.0 * (traced / plain - 1.0), 100.0 * (clocked / plain - 1.0), plain]
    };
    let rounds: Vec<_> = recording(|| (0..400).map(round).collect());
    let [traced, clocked, plain] =
        [0, 1, 2].map(|index| median(rounds.iter().map(|round| round[index]).collect()));
    row("slowdown of real work", traced, "%", Some(1.0), &format!("one span per {plain:.0} ns"));
    row("the same with two bare clock reads for each scope", clocked, "%", None, "");
}

#[unsafe(no_mangle)]
#[inline(never)]
fn with_callsite(work: fn() -> u64) -> u64 {
    trace_event!("bench", "size");
    work() + 1
}

#[unsafe(no_mangle)]
#[inline(never)]
fn without_callsite(work: fn() -> u64) -> u64 {
    work() + 1
}

fn code_size() {
    black_box([with_callsite, without_callsite]);
    let symbols =
        std::process::Command::new("nm").arg("-S").arg(std::env::current_exe().unwrap()).output();
    let symbols = String::from_utf8(symbols.expect("code size needs `nm`").stdout).unwrap();
    let size = |name| {
        let line = symbols.lines().find(|line| line.ends_with(name)).unwrap();
        u32::from_str_radix(line.split_whitespace().nth(1).unwrap(), 16).unwrap()
    };
    let bytes = size(" with_callsite") - size(" without_callsite");
    row("machine code per callsite, with its unwinding", bytes.into(), "bytes", Some(128.0), "");
}

pub fn run() {
    for threads in [1, 2, 64, 1000] {
        let (wall, cpu) = flat_out(threads, None, false);
        cost_row(&format!("{threads} thread(s) flat out: wall time per scope"), wall, None);
        cost_row(&format!("{threads} thread(s) flat out: process CPU per scope"), cpu, None);
    }
    for (workers, label) in [(Some(1), "1 worker"), (Some(2), "2 workers"), (None, "default")] {
        let (wall, _) = flat_out(8, workers, true);
        cost_row(&format!("8 threads, compressed, {label}: wall time"), wall, None);
    }
    callsites();
    real_workload();
    code_size();
}
