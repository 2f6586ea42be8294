//! Hosts that fork, trace their allocator, or run for a long time.

use std::process::Command;

use solco_test_support::Decoded;
use tempfile::tempdir;

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_forked_child_leaves_the_parents_trace_alone_and_has_its_own() {
    let folder = tempdir().unwrap();
    run(Command::new(env!("CARGO_BIN_EXE_forks")).arg(folder.path()));
    let parent = Decoded::load(folder.path().join("parent"));
    assert_eq!(
        parent.tree_where(|it| it.category == "parent" || it.category == "child"),
        ["fork"; 50]
    );
    let child = Decoded::load(folder.path().join("child 1"));
    assert_eq!(child.tree(), ["child", "child's thread", "  inside"]);
    assert!(child.processes.values().chain(parent.processes.values()).eq(["forks"; 2]));
    assert_ne!(child.processes, parent.processes);
}

#[test]
fn an_allocator_may_trace() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace");
    run(Command::new(env!("CARGO_BIN_EXE_allocator")).arg(&path));
    let trace = Decoded::load_lossy(path);
    let ours =
        trace.slices_where(|it| it.argument("bytes").is_some() && it.number("bytes") == 12_345);
    let mut ours: Vec<_> =
        ours.into_iter().map(|it| (&*it.name, &*trace.parent(it).unwrap().name)).collect();
    ours.sort();
    assert_eq!(ours, [[("alloc", "work"); 4], [("free", "work"); 4]].concat());
    // solco's own allocations, while it sets up a thread, are neither recorded nor counted as lost.
    assert_eq!(trace.reported_loss, 0);
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_grows_with_sessions_threads_names_or_tracks() {
    for (what, rounds) in [
        ("sessions", 1000),
        ("threads", 20_000),
        ("names", solco_test_support::rounds(300_000, 10_000_000)),
        ("tracks", 200_000),
    ] {
        let output = run(Command::new(env!("CARGO_BIN_EXE_churn")).args([
            what,
            &rounds.to_string(),
            "/dev/null",
        ]));
        let numbers: Vec<u64> =
            output.split_whitespace().map(|number| number.parse().unwrap()).collect();
        let [kib, descriptors, mappings, threads] =
            [0, 1, 2, 3].map(|at| numbers[at + 4].saturating_sub(numbers[at]));
        // A leak of one page a round, or of six bytes a name, would show. Threads end a little
        // after they are joined, and the allocator maps an arena now and then.
        assert!(
            kib < 1500 && descriptors == 0 && mappings <= 12 && threads <= 2,
            "{what}:\n{output}"
        );
    }
}
