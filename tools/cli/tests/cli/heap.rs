//! `solco record --heap`, and the manual's example.

use std::process::{Command, Stdio};

use solco_test_support::sampling::{HEAP, heap_bytes};
use solco_test_support::{Trace, eventually};
use tempfile::tempdir;

use crate::attach::Host;
use crate::{Running, snapshot, solco, stdout, subject_path, text};

const LEAK: i64 = 32 << 20;

#[test]
#[ignore = "needs the trace processor"]
fn each_process_of_a_tree_has_its_own_profile_beside_sampled_stacks() {
    let (folder, mut command) = (tempdir().unwrap(), solco());
    let trace = folder.path().join("trace");
    command.args(["record", "--heap", "--stacks", "-o"]).arg(&trace);
    command
        .args(["sh", "-c", "$0 leak & echo | $0 leak; wait"])
        .arg(subject_path().with_file_name("tangled"));
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(
        output.status.success() && !text(&output.stderr).contains("no heap profile"),
        "{output:?}"
    );
    let by_process = format!(
        "select sum(live) as live from {HEAP} join process using (upid)
         where name = 'tangled' and stack glob '*tangled::leaks>*' group by upid order by 1"
    );
    let mut trace = Trace::load_sampled(trace);
    assert_eq!(trace.rows::<i64>(&by_process), [LEAK, 2 * LEAK]);
    assert!(
        trace.count(
            "stack_profile_symbol where name glob '*leaks' and source_file glob '*/tangled.rs'"
        ) > 0
    );
}

#[test]
fn a_program_without_the_allocator_gets_a_reason() {
    let (folder, mut command) = (tempdir().unwrap(), solco());
    command.args(["record", "--heap", "-o"]).arg(folder.path().join("trace"));
    let message = text(&command.arg(subject_path()).args(["fill", "1"]).output().unwrap().stderr);
    assert!(
        message.contains("needs `solco::Heap`") && message.contains("there is no heap profile"),
        "{message}"
    );

    let host = Host::start(&["serve", "0"], None);
    let output = host.run(&["record", "--heap", "-o", "trace", "--pid", &host.pid()]);
    assert!(
        text(&output.stderr).contains("needs `solco::Heap`") && !output.status.success(),
        "{output:?}"
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn each_attachment_has_its_own_profile_and_the_true_live_bytes() {
    let mut host = Host::start_example("tangled", &["leak"], Some("4M"));
    for leaks_before in [1, 2] {
        let mut client = host.attach(&["--heap"]);
        host.tell("");
        client.signal(libc::SIGINT);
        assert!(client.status().success());
        let mut trace = Trace::load_sampled(host.path("trace"));
        assert_eq!(heap_bytes(&mut trace, "tangled::leaks"), (LEAK, LEAK));
        let range: (i64, i64) = trace.one(&format!(
            "select cast(min(value) + 16384 as int) / {LEAK} as least, cast(max(value) as int) / {LEAK} as most
             from counter join track on track.id = track_id where name = 'heap: live bytes'"
        ));
        assert_eq!(range, (leaks_before, leaks_before + 1));
    }
    assert_eq!(
        Trace::load_sampled(snapshot(&host.path("buffer"))).count("heap_profile_allocation"),
        0
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn the_bank_shows_its_three_faults_after_it_is_killed() {
    let (folder, mut command) =
        (tempdir().unwrap(), Command::new(subject_path().with_file_name("bank")));
    let buffer = folder.path().join("buffer");
    let (bank, _) = Running::start(command.env("SOLCO_BUFFER", &buffer).env("SOLCO_HEAP", "1"));
    eventually("it deadlocks", || stdout(&[&"stuck", &buffer]).contains("\ndeadlock\n"));
    let mut found = None;
    eventually("the profile has the leak", || {
        let trace = found.insert(Trace::load_sampled(snapshot(&buffer)));
        heap_bytes(trace, "bank::keep_receipt").1 > 0
            && heap_bytes(trace, "bank::render_statement").1 == 0
    });
    drop(bank);
    assert!(stdout(&[&"stuck", &buffer]).contains("waits for savings  at examples/bank.rs"));
    let waits = "slice where name = 'wait for rates' and extract_arg(arg_set_id, 'debug.holder') glob 'thread main *'";
    assert!(found.unwrap().count(waits) > 0);
}

#[test]
fn explain_adds_what_delegated_work_allocated_on_other_threads() {
    let folder = tempdir().unwrap();
    let (trace, mut command) =
        (folder.path().join("trace"), Command::new(subject_path().with_file_name("tangled")));
    assert!(
        command
            .arg("delegate")
            .env("SOLCO_TRACE", &trace)
            .env("SOLCO_HEAP", "1")
            .status()
            .unwrap()
            .success()
    );
    let bytes = crate::json(&[&"explain", &trace, &"commit"])["allocated_bytes"].as_u64().unwrap();
    // Starting a thread allocates a little.
    assert_eq!(bytes / 100_000, 70);
}
