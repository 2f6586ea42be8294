//! What solco costs, as ratios within one run. docs/performance.md explains the method.
//!
//! `cargo bench --features compress,locks,tracing --bench overhead [-- GROUP... ROW... --against PROGRAM]`
#![allow(unsafe_code)]

mod flight;
mod kinds;
#[cfg(feature = "locks")]
mod locks;
mod measure;
mod memory;
mod off;
mod outputs;
mod sustained;

use std::path::PathBuf;

use solco::SessionBuilder;

#[global_allocator]
static ALLOCATOR: measure::CountingAllocator = measure::CountingAllocator;

const GROUPS: &[(&str, fn())] = &[
    ("off", off::run),
    ("memory", memory::run),
    ("snapshot", flight::snapshot),
    ("outputs", outputs::run),
    #[cfg(feature = "locks")]
    ("locks", locks::run),
];

/// Runs `work` while a session writes a real file, and checks that nothing was lost.
fn recording<R>(builder: SessionBuilder, work: impl FnOnce() -> R) -> R {
    let folder = tempfile::tempdir().unwrap();
    let session = builder.file(folder.path().join("bench.perfetto-trace")).start().unwrap();
    let result = work();
    let report = session.finish().unwrap();
    assert!(report.is_clean(), "{report}");
    result
}

fn main() {
    let mut arguments: Vec<_> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    if let [flag, job, count] = arguments.as_slice()
        && flag == "--child"
    {
        let run = if sustained::has_row(job) { sustained::measure_here } else { memory::peak_here };
        return run(job, count.parse().unwrap());
    }
    let other = arguments
        .iter()
        .position(|it| it == "--against")
        .map(|at| PathBuf::from(arguments.drain(at..).nth(1).expect("--against needs a program")));
    let (rows, groups): (Vec<_>, Vec<_>) =
        arguments.iter().cloned().partition(|it| sustained::has_row(it));
    let names: Vec<_> = GROUPS.iter().map(|(name, _)| *name).chain(["sustained"]).collect();
    for group in &groups {
        assert!(names.contains(&group.as_str()), "{group:?} is no row, nor a group of {names:?}");
    }
    let is_wanted = |name| arguments.is_empty() || groups.iter().any(|group| group == name);
    if is_wanted("sustained") || !rows.is_empty() {
        sustained::table(sustained::ROWS, &rows, other.as_deref());
    }
    GROUPS.iter().filter(|(name, _)| is_wanted(name)).for_each(|(_, run)| run());
}
