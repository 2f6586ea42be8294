//! What solco costs, as ratios within one run. docs/performance.md explains the method.
//!
//! `cargo bench --features compress --bench overhead [-- GROUP...]`
#![allow(unsafe_code)]

mod flight;
mod measure;
mod scopes;
mod tasks;

use measure::Cost;
use solco::{Report, Session, SessionBuilder};

#[global_allocator]
static ALLOCATOR: measure::CountingAllocator = measure::CountingAllocator;

const GROUPS: &[(&str, fn())] = &[
    ("scopes", scopes::calling_thread),
    ("process", scopes::whole_process),
    ("memory", scopes::memory),
    ("async", tasks::calling_thread),
    ("async-memory", tasks::memory),
    ("flight", flight::run),
];

/// Runs `work` while a session writes a real file, and checks that nothing was lost.
fn recording<R>(builder: SessionBuilder, work: impl FnOnce() -> R) -> (R, Report) {
    let folder = tempfile::tempdir().unwrap();
    let session = builder.file(folder.path().join("bench.perfetto-trace")).start().unwrap();
    let result = work();
    let report = session.finish().unwrap();
    assert!(report.is_clean(), "{report}");
    (result, report)
}

/// The median of several sessions, since the cores that the threads land on make a difference.
fn recorded_cost(builder: impl Fn() -> SessionBuilder, measure: impl Fn() -> Cost) -> Cost {
    let mut costs: Vec<_> = (0..5).map(|_| recording(builder(), &measure).0).collect();
    costs.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
    costs[2]
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    if let [flag, job, count] = arguments.as_slice()
        && flag == "--child"
    {
        let work = if job == "tasks" { tasks::run_tasks } else { scopes::run_spans };
        recording(Session::builder(), || work(count.parse().unwrap()));
        return println!("{}", measure::peak_mib());
    }
    let names: Vec<_> = GROUPS.iter().map(|(name, _)| *name).collect();
    for argument in &arguments {
        assert!(names.contains(&argument.as_str()), "no group {argument:?} among {names:?}");
    }
    for (name, run) in GROUPS {
        if arguments.is_empty() || arguments.iter().any(|argument| argument == name) {
            run();
        }
    }
}
