//! Files that are cut, corrupt, too new or foreign: an error or a warning, never a panic.

use std::io::Cursor;
use std::path::Path;

use solco::__private::Buffer;
use solco::prelude::*;
use solco::read::Reader;
use solco_test_support::{Decoded, Turn, rounds};
use tempfile::tempdir;

use crate::{assert_fails, fixture, run, text};

#[test]
fn buffers_that_cannot_be_read_say_why() {
    let folder = tempdir().unwrap();
    let (path, output, good) = (
        folder.path().join("buffer"),
        folder.path().join("out"),
        std::fs::read(fixture()).unwrap(),
    );
    let changed = |at: usize, byte| [&good[..at], &[byte], &good[at + 1..]].concat();
    for (bytes, cause) in [
        (Vec::new(), "it is empty"),
        (b"hello, this is a letter".to_vec(), "is not a solco buffer"),
        (b"\x0a\x02\x40\x01 and so on".to_vec(), "it looks like a trace"),
        (good[..100].to_vec(), "is truncated inside its header"),
        (good[..100_000].to_vec(), "is truncated: it has 100000 of its 262144 bytes"),
        (changed(8, 200), "has format version 200, and this solco reads versions 1 to "),
        (changed(8, 200), ": upgrade it"),
        (changed(17 * 8 + 5, 1), "has a damaged header"),
        (changed(3 * 8 + 4, 1), "its checkpoint fails its checksum"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        assert_fails(&[&"snapshot", &path, &"-o", &output], cause);
        assert_fails(&[&"stuck", &path], cause);
        assert!(!output.exists());
    }
    assert_fails(&[&"stuck", &folder.path().join("no\x1b[2Jthing")], "no\\u{1b}[2Jthing\": ");
    assert_fails(&[&"snapshot", &path, &"-o", &path], "is also an input");
}

#[test]
fn a_damaged_history_gives_what_follows_with_a_warning() {
    let folder = tempdir().unwrap();
    let (path, output, mut bytes) = (
        folder.path().join("buffer"),
        folder.path().join("out"),
        std::fs::read(fixture()).unwrap(),
    );
    let starts: Vec<_> =
        (0..bytes.len()).step_by(8).filter(|at| bytes[*at..].starts_with(b"solcoblk")).collect();
    bytes[starts[starts.len() / 2] + 200] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    let result = run(&[&"snapshot", &path, &"-o", &output]);
    assert!(
        result.status.success()
            && text(&result.stderr).contains("warning: the buffer's history is damaged"),
        "{result:?}"
    );
    assert_eq!(
        Decoded::load(output).tree_where(|it| ["serve", "newest"].contains(&&*it.name)),
        ["serve…", "newest"]
    );
}

#[test]
fn damaged_positions_are_warned_of() {
    let folder = tempdir().unwrap();
    let (path, output) = (folder.path().join("buffer"), folder.path().join("out"));
    // The history's tail, and the common ring's released position.
    for (word, warning) in
        [(4, "most of the history is missing"), (4 * 2048 + 16, "a ring is damaged")]
    {
        let mut bytes = std::fs::read(fixture()).unwrap();
        bytes[8 * word + 5] = 1;
        std::fs::write(&path, bytes).unwrap();
        assert!(text(&run(&[&"snapshot", &path, &"-o", &output]).stderr).contains(warning));
    }
}

#[test]
fn traces_that_cannot_be_read_say_why() {
    let folder = tempdir().unwrap();
    let (path, output) = (folder.path().join("trace"), folder.path().join("out"));
    for (bytes, cause) in [
        (&b""[..], "is empty"),
        (b"A text", "is not a trace, in Perfetto's protobuf or in Chrome's JSON"),
        (b"\nA text that starts with an empty line", "is not a trace"),
        (b"\x0a\xff\xff\xff\xff\x0f", "claims to be over 64 MiB"),
        (b"\x1f\x8b\x08", "its compression is damaged or cut short"),
        (b"\x28\xb5\x2f\xfd\x04", "its compression is damaged or cut short"),
        (b"\xfd7zXZ\0", "run unxz"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        assert_fails(&[&"summary", &path], cause);
        assert_fails(&[&"merge", &path, &"-o", &output], cause);
    }
    std::fs::write(&path, r#"{"name": "a package"}"#).unwrap();
    assert_fails(&[&"summary", &path], "has no `traceEvents`");
    assert_fails(&[&"merge", &path, &"-o", &output], "is in Chrome's JSON");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

/// Overwrites a few runs of bytes, mostly where the file is not blank, and sometimes cuts it.
fn mutate(original: &[u8], seed: u64) -> Vec<u8> {
    let (mut bytes, mut random) = (original.to_vec(), fastrand::Rng::with_seed(seed));
    for _ in 0..random.usize(1..40) {
        let mut places = std::iter::repeat_with(|| random.usize(..bytes.len() - 8)).take(50);
        let at = places.find(|at| original[*at] != 0).unwrap_or(0);
        let word = [random.u64(..), u64::MAX, 0, 1 << random.u32(..64), random.u64(..30)]
            [random.usize(..5)];
        let length = [1, 1, 2, 8][random.usize(..4)];
        bytes[at..at + length].copy_from_slice(&word.to_le_bytes()[..length]);
    }
    bytes.truncate(if random.u8(..10) == 0 { random.usize(..bytes.len()) } else { usize::MAX });
    bytes
}

fn record_some_of_everything() {
    let (track, gpu) =
        (Track::new("child").parent(&Track::new("parent")), GpuTimeline::new("gpu", 1.0));
    let ticks = || Timestamp::now().as_boot_nanos();
    for index in 0..20 {
        let scope = trace_scope!("t", format_args!("scope {index}"), list = [[1.5], [2.5]], wide = u128::MAX; flow = Flow::new());
        scope.arg("late", "text");
        drop(trace_span!("t", "span"; track = &track));
        trace_counter!("t", "counter", index; unit = Unit::Custom("x"));
        trace_frame!("t", "frame");
        drop(trace_task!("t", "task").wrap(async {}));
        trace_gpu_stage!(gpu.queue("queue"), "t", "stage", index).finish(ticks()..ticks()).unwrap();
    }
}

/// A buffer whose records all wait in the rings, which have no checksums.
fn undrained_buffer(turn: &Turn) -> Vec<u8> {
    let session = Session::builder()
        .shared_memory(turn.path("whole"), 256 << 10)
        .max_threads(1)
        .start()
        .unwrap();
    record_some_of_everything();
    session.finish().unwrap();
    let mut bytes = std::fs::read(turn.path("whole")).unwrap();
    // No checkpoint yet, and nothing released from the thread's ring; see docs/buffer-format.md.
    let ring = 2048 + 3 * 2048 + 32 + 2048;
    [3, ring + 16].into_iter().for_each(|word| bytes[8 * word..][..8].fill(0));
    bytes
}

#[test]
fn fuzz_the_buffer_reader() {
    let turn = Turn::take();
    let (path, output) = (turn.path("buffer"), turn.path("out"));
    for original in [std::fs::read(fixture()).unwrap(), undrained_buffer(&turn)] {
        let read = |bytes: &[u8]| {
            std::fs::write(&path, bytes).unwrap();
            let buffer = Buffer::open(&path).ok()?;
            buffer.stuck().ok()?;
            Some(buffer.snapshot(&output, None).ok()?.bytes)
        };
        assert!(read(&original) > Some(2000));
        let sizes: Vec<_> =
            (0..rounds(300, 50_000)).filter_map(|seed| read(&mutate(&original, seed))).collect();
        assert!(sizes.len() > 100 && sizes.iter().all(|size| *size < 4 << 20), "{}", sizes.len());
    }
}

#[test]
fn fuzz_the_trace_reader() {
    let turn = Turn::take();
    let (path, output, mut warned) = (turn.path("trace"), turn.path("out"), 0);
    let survives = |arguments: &[&dyn AsRef<std::ffi::OsStr>], path: &Path| {
        let result = run(arguments);
        assert!(
            matches!(result.status.code(), Some(0 | 1)),
            "{result:?} for {:x?}",
            std::fs::read(path)
        );
        u32::from(
            result.status.success() && text(&result.stderr).contains("was read only up to byte"),
        )
    };
    for compress in [false, true] {
        let session = Session::builder().file(&path).compress(compress).start().unwrap();
        for _ in 0..3 {
            record_some_of_everything();
            session.flush().unwrap();
        }
        session.finish().unwrap();
        let original = std::fs::read(&path).unwrap();
        for seed in 0..rounds(80, 10_000) {
            std::fs::write(&path, mutate(&original, seed)).unwrap();
            survives(&[&"explain", &path, &["frame", "task", "scope 1"][seed as usize % 3]], &path);
            warned += survives(
                &[&"summary", &path, &["--tree", "--slowest=3"][seed as usize % 2]],
                &path,
            ) + survives(&[&"merge", &path, &"-o", &output], &path);
        }
    }
    assert!(warned > 20);
}

#[test]
fn fuzz_other_producers_traces() {
    for name in ["node.json", "tracing-perfetto-overlapping.pftrace", "two-processes.pftrace.zst"] {
        let original = std::fs::read(fixture().with_file_name(name)).unwrap();
        let rounds = if name.ends_with("zst") { rounds(10, 500) } else { rounds(300, 50_000) };
        let readers = (0..rounds).map(|seed| Reader::new(Cursor::new(mutate(&original, seed))));
        let warned = readers.flatten().filter_map(|mut reader| {
            reader.by_ref().for_each(drop);
            reader.warnings().pop()
        });
        assert!(warned.count() > 0 || name.ends_with("zst"), "{name}");
    }
}
