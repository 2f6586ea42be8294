//! `solco::Heap`, as the trace processor shows it. `tools/test --long` also runs these with mimalloc.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

use std::process::Command;

use solco_test_support::Trace;
use solco_test_support::sampling::{HEAP, heap_bytes};
use tempfile::{TempDir, tempdir};

const MIB: i64 = 1 << 20;

/// Returns the folder with its traces, and what it printed.
fn run(job: &str) -> (TempDir, String) {
    let folder = tempdir().unwrap();
    let output =
        Command::new(env!("CARGO_BIN_EXE_hoarder")).arg(job).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (folder, String::from_utf8(output.stdout).unwrap())
}

/// The report's peak, live bytes and samples.
fn numbers(output: &str) -> [i64; 3] {
    output.split_whitespace().map(|it| it.parse().unwrap()).collect::<Vec<_>>().try_into().unwrap()
}

#[track_caller]
fn assert_near(bytes: i64, mib: i64, percent: i64) {
    assert!(
        (bytes - mib * MIB).abs() <= mib * MIB * percent / 100,
        "{bytes} is not about {mib} MiB"
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn scopes_and_tasks_have_exact_counts() {
    let (folder, _) = run("counts");
    let mut trace = Trace::load_sampled(folder.path().join("trace"));
    let counts = trace.lines(
        "select name, extract_arg(arg_set_id, 'debug.allocated_bytes') as bytes,
                extract_arg(arg_set_id, 'debug.allocations') as count
         from slice where bytes is not null order by ts, id",
    );
    let expected = [
        "outer|1407|4",
        "grows|400|2",
        "only solco|0|0",
        "unused|0|0",
        "clashes|mine too|mine",
        "parent|5060|4",
        "poll parent|5010|2",
        "child|60|3",
        "poll child|10|1",
        "poll parent|20|1",
        "poll child|20|1",
        "poll parent|30|1",
        "poll child|30|1",
    ];
    assert_eq!(counts, expected);
    assert_eq!(trace.arguments("clashes")[2..], ["solco_allocated_bytes=7", "solco_allocations=1"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_leak_is_its_functions_and_freed_memory_is_nobodys() {
    let (folder, output) = run("profile");
    let mut trace = Trace::load_sampled(folder.path().join("trace"));
    let (allocated, live) = heap_bytes(&mut trace, "hoarder::leaks");
    assert_near(live, 256, 15);
    assert_eq!(allocated, live);
    let blocks: i64 =
        trace.one(&format!("select sum(count) from {HEAP} where stack glob '*::leaks>*'"));
    assert!((3400..4800).contains(&blocks), "{blocks}");
    for (function, mib) in [("frees_all", 256), ("freed_elsewhere", 128), ("starts_small", 16)] {
        let (allocated, live) = heap_bytes(&mut trace, &format!("hoarder::{function}"));
        assert_near(allocated, mib, 25);
        assert_eq!(live, 0, "{function}");
    }
    assert_eq!(heap_bytes(&mut trace, "hoarder::makes_larger"), (48 * MIB, 48 * MIB));
    assert_eq!(heap_bytes(&mut trace, "hoarder::fails_to_grow"), (0, 0));
    let own = "stack glob '*solco::*' or stack glob '*__rust_alloc*' or stack glob '[[]cut]*'";
    assert_eq!(trace.lines(&format!("select stack from {HEAP} where {own}")), [""; 0]);

    let dumps: Vec<i64> =
        trace.rows(&format!("select sum(live) as live from {HEAP} group by ts order by ts"));
    assert!(dumps.len() >= 2, "{dumps:?}");
    assert_eq!(
        trace.count(&format!("{HEAP} where ts not between trace_start() and trace_end()")),
        0
    );

    let [peak, at_end, _] = numbers(&output);
    let leaked: i64 = (0..4096).map(|index| (32 + index % 65) << 10).sum();
    assert!((0..64 << 10).contains(&(at_end - leaked - 148 * MIB)), "{output}");
    assert!((peak - at_end - 1024 * MIB).abs() < 16 << 10, "{output}");
    let values: Vec<f64> = trace.rows(
        "select value from counter join counter_track track on track.id = track_id
         where name = 'heap: live bytes' and unit = 'bytes' order by ts",
    );
    assert_near(values[0] as i64, 600, 1);
    assert_eq!(
        [values.iter().copied().fold(0.0, f64::max), *values.last().unwrap()],
        [peak as f64, at_end as f64]
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn late_outputs_rotated_files_and_snapshots_have_the_whole_profile() {
    let (folder, _) = run("outputs");
    let totals =
        |trace: &mut Trace| ["leaks", "frees_all", "starts_small"].map(|it| heap_bytes(trace, it));
    let mut whole = Trace::load_sampled(folder.path().join("whole"));
    let expected = totals(&mut whole);
    assert_near(expected[0].1, 256, 15);
    assert_eq!((expected[1].1, expected[2]), (0, (16 * MIB, 0)));

    let names =
        folder.path().read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let last_file = names.filter(|name| name.starts_with("rotating.0")).max().unwrap();
    assert!(last_file.as_str() > "rotating.0003");
    for name in ["late", "snapshot", &last_file] {
        let mut trace = Trace::load_sampled(folder.path().join(name));
        assert_eq!(totals(&mut trace), expected, "{name}");
        assert!(trace.count("slice") < whole.count("slice") / 3, "{name} has the start too");
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn a_small_buffer_cuts_stacks_says_so_and_keeps_the_sum() {
    let (folder, report) = run("crowded");
    assert!(report.contains("the heap profile has too many stacks"), "{report}");
    let mut trace = Trace::load_sampled(folder.path().join("trace"));
    assert_near(trace.one(&format!("select sum(live) from {HEAP}")), 2048, 2);
    assert!(trace.count(&format!("{HEAP} where stack glob '[[]cut]>*::descend>*'")) > 0);
}

#[test]
#[ignore = "needs the trace processor"]
fn thread_exits_panics_forks_and_a_lack_of_memory() {
    let (folder, output) = run("rough");
    let mut trace = Trace::load_sampled(folder.path().join("trace"));
    let at_exit = "slice where name = 'at exit' and extract_arg(arg_set_id, 'debug.allocated_bytes') = 4194304";
    assert_eq!(trace.count(at_exit), 200);
    assert_eq!(heap_bytes(&mut trace, "AllocatesAtExit as *>::drop").1, 0);
    assert_eq!(heap_bytes(&mut trace, "run_out_of_memory").1, 0);
    assert_eq!(heap_bytes(&mut trace, "in_child"), (0, 0));
    // Each thread has leaked less than it would publish before its exit.
    let [_, at_end, _] = numbers(&output);
    assert!((200_000..240_000).contains(&at_end), "{output}");

    let mut child = Trace::load_sampled(folder.path().join("child"));
    assert_eq!(heap_bytes(&mut child, ""), (16 * MIB, 16 * MIB));
}

#[test]
fn another_global_allocator_is_refused() {
    let error = solco::Session::builder().writer(std::io::sink()).heap(true).start().unwrap_err();
    assert!(error.to_string().contains("needs `solco::Heap` as the global allocator"), "{error}");
}
