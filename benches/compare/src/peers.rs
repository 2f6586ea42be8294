//! The table of solco and its peers.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use crate::measure::{self, median};
use crate::tracers::*;
use crate::{chart, child};

const SCOPES: u64 = 2_000_000;
const ROUNDS: usize = 3;
const CASES: [&str; 4] = ["empty", "arguments", "threads", "off"];

type Runner = fn(&str) -> Vec<f64>;

const TRACERS: [(&str, Runner); 8] = [
    ("solco", measure_case::<Solco>),
    ("sparkles", measure_case::<Sparkles>),
    ("dial9", measure_case::<Dial9>),
    ("tracy-client", measure_case::<Tracy>),
    ("perfetto-recorder", measure_case::<PerfettoRecorder>),
    ("tracing-perfetto-file", measure_case::<TracingPerfettoFile>),
    ("perfetto-sdk", measure_case::<PerfettoSdk>),
    ("tracing-chrome", measure_case::<TracingChrome>),
];

fn bytes_in(folder: &Path) -> Vec<u8> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { bytes_in(&path) } else { std::fs::read(path).unwrap() })
        .collect()
}

/// Records flat out on `threads` threads, until the file is closed. Gives the calling threads' CPU
/// time and the process's, per scope and over the floor; bytes per scope; the MiB added; the share of
/// the scopes that are in the file; and the floor.
fn sustained<T: Tracer>(threads: u64, scope: impl Fn(u64) + Sync) -> Vec<f64> {
    let folder = tempfile::tempdir().unwrap();
    let (floor, idle_mib) = (measure::floor_nanos(), measure::peak_mib());
    let start = measure::process_cpu();
    let finish = T::start(folder.path());
    let run = || {
        T::before_thread((SCOPES / threads) as usize);
        let start = measure::thread_cpu();
        for index in 0..SCOPES / threads {
            scope(index);
        }
        let used = measure::thread_cpu() - start;
        T::after_thread();
        used
    };
    let in_threads: Duration = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    finish();
    let (in_process, peak) = (measure::process_cpu() - start, measure::peak_mib());
    let (file, scopes) = (bytes_in(folder.path()), SCOPES as f64);
    let [thread, process] =
        [in_threads, in_process].map(|it| it.as_nanos() as f64 / scopes / floor);
    let share = T::count(&file).map_or(f64::NAN, |count| 100.0 * count as f64 / scopes);
    vec![thread, process, file.len() as f64 / scopes, peak - idle_mib, share, floor]
}

fn measure_case<T: Tracer + 'static>(case: &str) -> Vec<f64> {
    match case {
        "empty" => sustained::<T>(1, T::empty),
        "arguments" if T::HAS_ARGUMENTS => sustained::<T>(1, T::two_arguments),
        "threads" => sustained::<T>(2, T::empty),
        "off" if T::HAS_OFF => {
            T::stay_off();
            vec![measure::against_floor(T::two_arguments).ratio()]
        }
        _ => vec![f64::NAN; 2],
    }
}

pub fn run_case(tracer: &str, case: &str) {
    let (_, run) = TRACERS.iter().find(|(name, _)| *name == tracer).unwrap();
    println!("\n{}", run(case).iter().map(f64::to_string).collect::<Vec<_>>().join(" "));
    // SAFETY: nothing is left to do, and some tracers take seconds over their exit hooks.
    unsafe { libc::_exit(0) }
}

pub fn compare() {
    let mut results = HashMap::<_, Vec<Vec<f64>>>::new();
    for round in 1..=ROUNDS {
        eprintln!("round {round} of {ROUNDS}");
        for case in CASES {
            for (name, _) in TRACERS {
                results.entry((name, case)).or_default().push(child(&["--case", name, case]));
            }
        }
    }
    let figure = |name, case, index: usize| {
        median(results[&(name, case)].iter().map(|row| row[index]).collect())
    };
    let show = |value: f64, digits: usize| {
        if value.is_nan() { "n/a".to_owned() } else { format!("{value:.digits$}") }
    };

    println!("The floor is {:.1} ns. Times are multiples of it.\n", figure("solco", "empty", 5));
    let columns = [
        ("empty: thread", "empty", 0, 2),
        ("process", "empty", 1, 2),
        ("two arguments: thread", "arguments", 0, 2),
        ("process", "arguments", 1, 2),
        ("on 2 threads", "threads", 0, 2),
        ("off", "off", 0, 2),
        ("bytes", "empty", 2, 0),
        ("peak MiB", "empty", 3, 0),
        ("% in the file", "empty", 4, 0),
    ];
    println!("| | {} |", columns.map(|column| column.0).join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len()));
    for (name, _) in TRACERS {
        let cells = columns.map(|(_, case, index, digits)| show(figure(name, case, index), digits));
        println!("| {name} | {} |", cells.join(" | "));
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/overhead.svg");
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let bars = TRACERS.map(|(name, _)| (name, figure(name, "arguments", 0)));
    let bars: Vec<_> = bars.into_iter().filter(|(_, cost)| !cost.is_nan()).collect();
    std::fs::write(&path, chart::bars(&bars)).unwrap();
    println!("\nThe chart is in benches/compare/target/overhead.svg.\n");
}
