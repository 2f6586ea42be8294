//! What began long ago and never ended, in a snapshot and in `solco stuck`.

use std::path::Path;

use solco_test_support::{Decoded, Trace, assert_between, boot_nanos};
use tempfile::tempdir;

use crate::{Running, fixture, snapshot, stdout, subject};

const OPEN: [&str; 5] =
    ["serve…", "  lock \x1b[31mred\u{202e}…", "request…", "  query…", "await reply…"];

/// The output without its durations, ids and lines.
fn outline(buffer: &Path) -> Vec<String> {
    let output = stdout(&[&"stuck", &buffer]);
    assert!(!output.contains(['\x1b', '\x07', '\u{202e}']), "{output:?}");
    let without_time = |line: &str| {
        if line.starts_with(' ') { line.chars().skip(13).collect() } else { line.to_owned() }
    };
    let trim =
        |line: String| line.split(" (").next().unwrap().split("  at ").next().unwrap().to_owned();
    // The first paragraph is the headline, and the line after it names the process.
    output
        .split_once("\n\n")
        .unwrap()
        .1
        .lines()
        .skip(1)
        .filter(|line| !line.is_empty())
        .map(without_time)
        .map(trim)
        .collect()
}

fn assert_hang_shows(buffer: &Path, trace: &Path) -> Decoded {
    let expected = [
        "thread blocked\\u{7}",
        "serve",
        "  lock \\u{1b}[31mred\\u{202e}",
        "tasks, spans and frames, oldest first",
        "request",
        "  query",
        "    await reply",
        "thread main",
        "in no traced scope",
    ];
    assert_eq!(outline(buffer), expected);
    let trace = Decoded::load(trace);
    assert_eq!(trace.tree_where(|it| !it.is_finished()), OPEN);
    assert!(trace.arguments("request").contains(&"id=7".to_owned()));
    assert_eq!(trace.arguments("newest"), ["list[0]=1", "list[1]=2"]);
    // Proof that the begins were overwritten: so was what followed them.
    assert_eq!(trace.count(|it| it.name.starts_with("poll ")), 0);
    assert!(trace.count(|it| it.name == "filler" && it.depth == 0 && it.is_finished()) > 1000);
    trace
}

#[test]
fn a_blocked_thread_and_task_keep_their_true_starts() {
    let folder = tempdir().unwrap();
    let (buffer, before) = (folder.path().join("buffer"), boot_nanos());
    let (child, line) = Running::start(subject(&buffer, "256 KiB").args(["hang", "300000"]));
    let trace = assert_hang_shows(&buffer, &snapshot(&buffer));
    let oldest_filler = trace.named("filler")[0].start;
    let starts: Vec<_> =
        trace.slices_where(|it| !it.is_finished()).iter().map(|it| it.start).collect();
    starts.iter().for_each(|start| assert_between(*start, (before, oldest_filler - 1_000_000)));

    std::thread::sleep(std::time::Duration::from_secs(1));
    let (earliest, output, latest) = (boot_nanos(), stdout(&[&"stuck", &buffer]), boot_nanos());
    assert!(output.contains(&format!("\n\nsubject (pid {}) is alive", child.0.id())), "{output}");
    assert!(output.contains(&format!("examples/subject.rs:{line}\n")), "{output}");
    let shown = output
        .lines()
        .find(|line| line.contains("serve"))
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap();
    let nanos = (shown.trim_end_matches('s').parse::<f64>().unwrap() * 1e9) as i64;
    assert_between(starts[0] + nanos, (earliest - 10_000_000, latest + 10_000_000));

    drop(child);
    assert!(stdout(&[&"stuck", &buffer]).contains("died while recording"));
    assert_hang_shows(&buffer, &snapshot(&buffer));
}

#[test]
fn a_buffer_of_format_version_1_still_opens() {
    let folder = tempdir().unwrap();
    let trace = folder.path().join("trace");
    stdout(&[&"snapshot", &fixture(), &"-o", &trace]);
    let trace = assert_hang_shows(fixture(), &trace);
    assert_eq!(trace.metadata["solco.version"], "0.1.0");
}

#[test]
#[ignore = "needs the trace processor"]
fn the_viewer_shows_a_buffer_of_format_version_1_as_the_decoder_says() {
    let folder = tempdir().unwrap();
    let trace = folder.path().join("trace");
    stdout(&[&"snapshot", &fixture(), &"-o", &trace]);
    Decoded::load(&trace).assert_agrees_with(&mut Trace::load(&trace));
}
