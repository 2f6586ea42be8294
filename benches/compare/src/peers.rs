//! The table of solco and its peers.

use std::collections::HashMap;
use std::path::Path;

use crate::measure::{self, BATCH, Cost, median, on_threads};
use crate::tracers::*;
use crate::{chart, child};

const SPANS: u64 = 1_000_000;
const ROUNDS: usize = 5;
const CASES: [&str; 5] = ["empty", "arguments", "off", "threads", "process"];

type Runner = fn(&str) -> Vec<f64>;

const TRACERS: [(&str, Runner); 7] = [
    ("solco", measure_case::<Solco>),
    ("sparkles", measure_case::<Sparkles>),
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

/// The calling thread's cost over `spans` spans, in batches that alternate with the floor's.
fn calling_thread<T: Tracer>(spans: u64, mut span: impl FnMut(u64)) -> Cost {
    T::before_thread(spans as usize);
    let cost = measure::in_batches((spans / BATCH) as usize, &mut span);
    T::after_thread();
    cost
}

/// CPU per span over the floor, bytes per span, MiB added, and the share of spans in the file.
fn whole_process<T: Tracer>(folder: &Path) -> Vec<f64> {
    let (floor, idle_mib) = (measure::floor_nanos(), measure::peak_mib());
    let cpu = measure::process_cpu();
    let finish = T::start(folder);
    let run = || {
        T::before_thread(SPANS as usize);
        (0..SPANS).for_each(T::empty);
        T::after_thread();
    };
    std::thread::spawn(run).join().unwrap();
    finish();
    let (nanos, peak) = ((measure::process_cpu() - cpu).as_nanos() as f64, measure::peak_mib());
    let (file, spans) = (bytes_in(folder), SPANS as f64);
    let share = T::count(&file).map_or(f64::NAN, |count| 100.0 * count as f64 / spans);
    vec![nanos / spans / floor, file.len() as f64 / spans, peak - idle_mib, share]
}

fn measure_case<T: Tracer + 'static>(case: &str) -> Vec<f64> {
    let folder = tempfile::tempdir().unwrap();
    let recorded = |threads, measure: fn() -> Cost| {
        let finish = T::start(folder.path());
        let cost = on_threads(threads, measure);
        // Only `process` needs the file, and some take seconds over it.
        std::mem::forget(finish);
        vec![cost.ratio(), cost.floor]
    };
    match case {
        "empty" => recorded(1, || calling_thread::<T>(SPANS / 2, T::empty)),
        "arguments" if T::HAS_ARGUMENTS => {
            recorded(1, || calling_thread::<T>(SPANS / 2, T::two_arguments))
        }
        "threads" => recorded(2, || calling_thread::<T>(SPANS / 4, T::empty)),
        "off" if T::HAS_OFF => {
            vec![(T::stay_off(), measure::against_floor(T::two_arguments)).1.ratio()]
        }
        "process" => whole_process::<T>(folder.path()),
        _ => vec![f64::NAN],
    }
}

pub fn run_case(tracer: &str, case: &str) {
    let (_, run) = TRACERS.iter().find(|(name, _)| *name == tracer).unwrap();
    println!("\n{}", run(case).iter().map(f64::to_string).collect::<Vec<_>>().join(" "));
    // SAFETY: nothing is left to do, and exit hooks would write what was forgotten above.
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

    println!("The floor is {:.1} ns. Times are multiples of it.\n", figure("solco", "empty", 1));
    println!(
        "| | empty span | two arguments | off | 2 threads | process CPU | bytes a span | peak MiB | % in the file |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (name, _) in TRACERS {
        let times = CASES.map(|case| show(figure(name, case, 0), 2));
        let others = [1, 2, 3].map(|index| show(figure(name, "process", index), 0));
        println!("| {name} | {} | {} |", times.join(" | "), others.join(" | "));
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/overhead.svg");
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, chart::bars(&TRACERS.map(|(name, _)| (name, figure(name, "empty", 0)))))
        .unwrap();
    println!("\nThe chart is in benches/compare/target/overhead.svg.\n");
}
