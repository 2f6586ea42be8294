//! The sustained table: each kind of event flat out, with its waits and the drain's work.
//!
//! Each figure comes from a new process, so it includes the start of a session and its first laps.

use std::path::Path;
use std::time::Instant;

use solco::{Output, Session};

use crate::kinds::{self, Calls};
use crate::measure::{self, median};

const CALLS: u64 = 2_000_000;
const ROUNDS: usize = 7;

#[derive(Clone, Copy)]
enum Destination {
    File,
    #[cfg(feature = "compress")]
    Compressed,
    FileWithWakeDelays,
    FlightRecorder,
    FileAndSocket,
    /// The second has this filter.
    TwoFiles(&'static str),
    FlightRecorderAndFile,
}

pub struct Row {
    key: &'static str,
    title: &'static str,
    calls: Calls,
    destination: Destination,
    /// The key of a row whose times are taken off this one's.
    less: Option<&'static str>,
    /// For the thread, the process and the bytes. 0 is none.
    goals: [f64; 3],
}

const fn row(key: &'static str, title: &'static str, calls: Calls, goals: [f64; 3]) -> Row {
    Row { key, title, calls, destination: Destination::File, less: None, goals }
}

#[cfg(feature = "tracing")]
const fn over(less: &'static str, row: Row) -> Row {
    Row { less: Some(less), ..row }
}

/// What the layer's rows leave out.
const EMPTY_LAYER: &[Row] = &[
    #[cfg(feature = "tracing")]
    row("empty-span", "an empty layer: a span", kinds::layer::span::<false>, NONE),
    #[cfg(feature = "tracing")]
    row("empty-two", "an empty layer: two fields", kinds::layer::two_fields::<false>, NONE),
    #[cfg(feature = "tracing")]
    row("empty-event", "an empty layer: an event", kinds::layer::event::<false>, NONE),
    #[cfg(feature = "tracing")]
    row("empty-future", "an empty layer: a future", kinds::layer::future::<false>, NONE),
];

const fn in_flight(key: &'static str, title: &'static str, calls: Calls) -> Row {
    Row { destination: Destination::FlightRecorder, ..row(key, title, calls, NONE) }
}

const fn with_delays(key: &'static str, title: &'static str, calls: Calls) -> Row {
    Row { destination: Destination::FileWithWakeDelays, ..row(key, title, calls, NONE) }
}

const fn beside(key: &'static str, title: &'static str, destination: Destination) -> Row {
    Row { destination, ..row(key, title, kinds::TWO_ARGUMENTS, NONE) }
}

/// The rows of the `outputs` group, which the main table leaves out.
pub const OUTPUT_ROWS: &[Row] = &[
    beside("one-file", "a scope with two arguments, to a file", Destination::File),
    beside("listening", "the same, listening", Destination::FileAndSocket),
    beside(
        "unwanted",
        "the same, and a second file that does not want it",
        Destination::TwoFiles("other"),
    ),
    beside("two-files", "the same, to two files", Destination::TwoFiles("")),
    beside(
        "flight-and-file",
        "the same, to a flight recorder and a file",
        Destination::FlightRecorderAndFile,
    ),
];

const NONE: [f64; 3] = [0.0; 3];

pub const ROWS: &[Row] = &[
    row("scope", "a scope", kinds::SCOPE, [1.05, 2.0, 0.0]),
    row("u64", "a scope with a `u64`", kinds::ONE_ARGUMENT, [1.25, 3.0, 0.0]),
    row("two", "a scope with a `u64` and a 16-byte string", kinds::TWO_ARGUMENTS, [1.15, 3.0, 0.0]),
    #[cfg(feature = "compress")]
    Row {
        destination: Destination::Compressed,
        ..row("compressed", "the same, compressed", kinds::TWO_ARGUMENTS, [1.4, 7.0, 4.7])
    },
    row("types", "a scope with six arguments of other types", kinds::OTHER_ARGUMENTS, NONE),
    row("late", "a scope with a `u64` added by `arg`", kinds::LATE_ARGUMENT, NONE),
    row("instant", "an instant", kinds::INSTANT, [0.7, 1.5, 0.0]),
    row("counter", "a counter", kinds::COUNTER, [0.6, 1.8, 0.0]),
    row("frame", "a frame mark", kinds::FRAME, NONE),
    row("named", "a scope named by one of 100 run-time strings", kinds::NAMED, [1.5, 3.8, 0.0]),
    row("flow", "two scopes joined by a flow", kinds::FLOW, [2.6, 6.0, 0.0]),
    row("span", "`trace_span!`", kinds::SPAN, [1.2, 3.0, 60.0]),
    row("long-span", "`trace_span!`, with 10,000 open at once", kinds::LONG_SPAN, NONE),
    row("task", "a task with one argument, polled once", kinds::TASK, [3.5, 9.0, 150.0]),
    with_delays("task-delays", "the same, with wake delays", kinds::TASK),
    row("poll", "one more wake-up and poll of a task", kinds::POLL, NONE),
    with_delays("poll-delays", "the same, with wake delays", kinds::POLL),
    row("parent", "a scope that takes `Parent::current()`", kinds::WITH_PARENT, [2.0, 5.5, 0.0]),
    row("mix", "a mix: ten of these in turn", kinds::MIX, NONE),
    #[cfg(feature = "tracing")]
    over(
        "empty-span",
        row("layer-span", "the layer: a `tracing` span", kinds::layer::span::<true>, NONE),
    ),
    #[cfg(feature = "tracing")]
    over(
        "empty-two",
        row(
            "layer-two",
            "the layer: the same with two fields",
            kinds::layer::two_fields::<true>,
            [2.2, 5.5, 0.0],
        ),
    ),
    #[cfg(feature = "tracing")]
    over(
        "empty-event",
        row(
            "layer-event",
            "the layer: an event with a field",
            kinds::layer::event::<true>,
            [1.5, 4.0, 0.0],
        ),
    ),
    #[cfg(feature = "tracing")]
    over(
        "empty-future",
        row(
            "layer-future",
            "the layer: a future, polled twice",
            kinds::layer::future::<true>,
            [8.0, 16.0, 0.0],
        ),
    ),
    in_flight("flight-scope", "flight recorder: a scope", kinds::SCOPE),
    in_flight("flight-two", "flight recorder: a scope with two arguments", kinds::TWO_ARGUMENTS),
    in_flight("flight-span", "flight recorder: `trace_span!`", kinds::SPAN),
    in_flight("flight-task", "flight recorder: a task", kinds::TASK),
];

/// The thread's CPU time, the process's, wall time (all over the floor), bytes, and the floor.
type Figures = [f64; 5];

pub fn has_row(key: &str) -> bool {
    find(key).is_some()
}

fn find(key: &str) -> Option<&'static Row> {
    ROWS.iter().chain(OUTPUT_ROWS).chain(EMPTY_LAYER).find(|row| row.key == key)
}

/// Measures one row in this process, and prints its figures.
pub fn measure_here(key: &str, calls: u64) {
    let row = find(key).unwrap();
    let (folder, floor_before) = (tempfile::tempdir().unwrap(), measure::floor_nanos());
    let in_memory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let to_file = Session::builder().file(folder.path().join("trace"));
    let to_buffer = Session::builder().shared_memory(in_memory.path().join("buffer"), 64 << 20);
    let second = Output::file(folder.path().join("second"));
    let (wall, process) = (Instant::now(), measure::process_cpu());
    let session = match row.destination {
        Destination::File => to_file,
        #[cfg(feature = "compress")]
        Destination::Compressed => to_file.compress(true),
        Destination::FileWithWakeDelays => to_file.wake_delays(true),
        Destination::FlightRecorder => to_buffer,
        Destination::FileAndSocket => to_file.listen(true),
        Destination::TwoFiles(filter) => to_file.output(second.categories(filter)),
        Destination::FlightRecorderAndFile => to_buffer.output(second),
    };
    let session = session.start().unwrap();
    let thread = measure::thread_cpu();
    let events = (row.calls)(calls);
    let thread = measure::thread_cpu() - thread;
    let report = session.finish().unwrap();
    let times = [thread, measure::process_cpu() - process, wall.elapsed()];
    assert_eq!((report.events_written, report.events_lost), (events, 0));
    assert!(report.is_clean(), "{report}");

    let floor = floor_before.midpoint(measure::floor_nanos());
    let [thread, process, wall] = times.map(|time| time.as_nanos() as f64 / calls as f64 / floor);
    println!("{thread} {process} {wall} {} {floor}", report.bytes_written as f64 / calls as f64);
}

fn cells(figures: Figures, goals: [f64; 3]) -> String {
    let cell = |value: f64, digits: usize, goal: f64| {
        let shown = format!("{value:.digits$}");
        let misses = goal != 0.0 && shown.parse::<f64>().unwrap() > goal;
        let goal = if goal == 0.0 { String::new() } else { format!(" ({goal})") };
        if misses { format!("**{shown}**{goal}") } else { format!("{shown}{goal}") }
    };
    let [thread, process, wall, bytes, _] = figures;
    let bytes = cell(bytes, usize::from(bytes < 10.0), goals[2]);
    [cell(thread, 2, goals[0]), cell(process, 2, goals[1]), cell(wall, 2, 0.0), bytes].join(" | ")
}

/// Prints the rows with these keys, or else `all`. Rounds of `other`, another build of this benchmark,
/// alternate with this one's.
pub fn table(all: &[Row], keys: &[String], other: Option<&Path>) {
    let rows: Vec<_> = match keys {
        [] => all.iter().collect(),
        keys => keys.iter().filter_map(|key| find(key)).collect(),
    };
    let this = std::env::current_exe().unwrap();
    let programs: Vec<_> = [this.as_path()].into_iter().chain(other).collect();
    let mut rounds = vec![vec![Vec::new(); programs.len()]; rows.len()];
    for _ in 0..ROUNDS {
        for (row, rounds) in rows.iter().zip(&mut rounds) {
            for (program, rounds) in programs.iter().zip(rounds) {
                let mut figures = measure::in_fresh_process(program, row.key, CALLS);
                if let Some(less) = row.less {
                    let less = measure::in_fresh_process(program, less, CALLS);
                    figures.iter_mut().zip(&less[..3]).for_each(|(time, less)| *time -= less);
                }
                rounds.push(figures);
            }
        }
    }
    let medians = |rounds: &Vec<Vec<f64>>| -> Figures {
        std::array::from_fn(|at| median(rounds.iter().map(|round| round[at]).collect()))
    };
    let figures: Vec<Vec<Figures>> =
        rounds.iter().map(|programs| programs.iter().map(medians).collect()).collect();

    let floor = median(figures.iter().map(|row| row[0][4]).collect());
    println!("\nThe floor is {floor:.1} ns. Goals are in brackets, and a miss is in bold.\n");
    let others = if other.is_some() { " other: thread | process | wall | bytes |" } else { "" };
    println!("| one call of | thread | process | wall | bytes |{others}");
    println!("|---|{}", "--:|".repeat(4 * programs.len()));
    let print = |title: &str, figures: &[Figures], goals| {
        let columns = figures.iter().zip([goals, NONE]).map(|(it, goals)| cells(*it, goals));
        println!("| {title} | {} |", columns.collect::<Vec<_>>().join(" | "));
    };
    let parts: Vec<_> = rows
        .iter()
        .zip(&figures)
        .filter(|(row, _)| kinds::PARTS_OF_MIX.contains(&row.key))
        .collect();
    for (row, figures) in rows.iter().zip(&figures) {
        print(row.title, figures, row.goals);
        if row.key == "mix" && parts.len() == kinds::PARTS_OF_MIX.len() {
            let sum = |program: usize| -> Figures {
                std::array::from_fn(|at| parts.iter().map(|(_, part)| part[program][at]).sum())
            };
            print("the sum of its parts", &(0..programs.len()).map(sum).collect::<Vec<_>>(), NONE);
        }
    }
    if !cfg!(all(feature = "compress", feature = "tracing")) {
        println!("\nSome rows are left out: they need `--features compress,tracing`.");
    }
    println!();
}
