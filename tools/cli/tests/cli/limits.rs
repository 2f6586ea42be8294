//! Small inputs that would take any amount of memory or disk.

use std::io::Write;
use std::process::Stdio;

use solco_test_support::message;
use solco_test_support::protobuf::{bytes, number};
use tempfile::tempdir;

use crate::{fixture, json, solco, text};

/// What `summary` says about the packets, on Unix with 2 GB of address space.
fn summary_under_a_cap(packets: impl Iterator<Item = Vec<u8>>) -> String {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("trace"), packets.flatten().collect::<Vec<_>>()).unwrap();
    let mut command = solco();
    #[cfg(unix)]
    // SAFETY: `setrlimit` is allowed between `fork` and `exec`.
    unsafe {
        let cap = libc::rlimit { rlim_cur: 2_000_000_000, rlim_max: 2_000_000_000 };
        let limit = move || Ok(_ = libc::setrlimit(libc::RLIMIT_AS, &cap));
        std::os::unix::process::CommandExt::pre_exec(&mut command, limit);
    }
    let output = command
        .args(["summary", "--slowest", "3"])
        .arg(folder.path().join("trace"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    text(&output.stderr)
}

/// Interns a text of 60 kB as a value, a name and a key.
fn opening() -> Vec<u8> {
    let entry = [number(1, 1), bytes(2, "x".repeat(60_000))].concat();
    message!(1; number(10, 1), number(13, 1), message!(12; bytes(29, &entry), bytes(2, &entry), bytes(3, &entry)))
}

fn event(time: u64, kind: u64, more: &[u8]) -> Vec<u8> {
    message!(1; number(10, 1), number(8, time), message!(11; number(9, kind), number(11, 5), more.to_vec()))
}

#[test]
fn long_texts_stop_the_reading_at_a_stated_limit() {
    let argument = message!(4; bytes(10, "a"), bytes(6, "x".repeat(60_000)));
    let packed = |packets: Vec<u8>| message!(1; bytes(50, miniz_oxide::deflate::compress_to_vec_zlib(&packets, 1)));
    let hundred_spans = packed(event(1, 1, &argument).repeat(100));
    let names = (0..40_000)
        .map(|time| event(time, 1, &[number(10, 1), bytes(22, time.to_string())].concat()));
    for packets in [vec![hundred_spans; 400], names.collect()] {
        let said = summary_under_a_cap([opening()].into_iter().chain(packets));
        assert!(said.contains("over 768 MiB of names and arguments in use at once"), "{said}");
    }
}

#[test]
fn a_text_that_is_interned_once_may_be_used_any_number_of_times() {
    let argument = message!(4; bytes(10, "a"), number(17, 1));
    let keys = message!(4; bytes(10, "a"), message!(11; number(1, 1), number(2, 1)));
    for (count, more) in [(40_000, argument.clone()), (40_000, keys), (2, argument.repeat(40_000))]
    {
        let events = (0..count).map(|time| event(time, 1, &more));
        let said = summary_under_a_cap([opening()].into_iter().chain(events));
        assert!(said.lines().all(|line| line.contains("1,000 deep")), "{said}");
    }
}

#[test]
fn long_texts_that_follow_each_other_are_no_burden() {
    let (argument, padding) = (message!(4; bytes(10, "a"), number(17, 1)), bytes(200, [0; 200]));
    let calls = (0..20_000)
        .flat_map(|call| [event(2 * call, 1, &argument), event(2 * call + 1, 2, &padding)]);
    assert_eq!(summary_under_a_cap([opening()].into_iter().chain(calls)), "");
}

/// What `summary` makes of a pipe that brings `bytes` so many times, and how many of those it took.
#[cfg(unix)]
fn piped(bytes: &[u8], times: usize) -> (std::process::Output, usize) {
    let mut command = solco();
    command.args(["summary", "--json", "/dev/stdin"]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut pipe = child.stdin.take().unwrap();
    let taken = (0..times).take_while(|_| pipe.write_all(bytes).is_ok()).count();
    drop(pipe);
    (child.wait_with_output().unwrap(), taken)
}

#[test]
#[cfg(unix)]
fn a_pipe_is_read_only_as_far_as_it_is_a_trace() {
    for endless in ["y\n", "\n"] {
        let (output, taken) = piped(endless.repeat(1 << 16).as_bytes(), usize::MAX);
        assert!(
            taken < 20 && text(&output.stderr).contains("is not a trace"),
            "{taken} {output:?}"
        );
    }
    let trace = fixture().with_file_name("sample-2.perfetto-trace");
    let (output, _) = piped(&std::fs::read(&trace).unwrap(), 1);
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap(),
        json(&[&"summary", &trace])
    );
}

#[cfg(unix)]
mod only_with_long {
    use super::*;

    #[test]
    fn a_trace_without_an_end_is_refused() {
        let (output, taken) = piped(&message!(1; bytes(36, vec![0; 1 << 20])), usize::MAX);
        assert!(
            taken < 2100 && text(&output.stderr).contains("2 GiB at most"),
            "{taken} {output:?}"
        );
    }
}
