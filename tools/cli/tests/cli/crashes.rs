//! No event whose macro returned is lost, wherever the process dies.

use std::path::Path;
use std::time::Duration;

use solco_test_support::{Decoded, eventually, rounds, set_paused};
use tempfile::tempdir;

use crate::{Running, snapshot, subject, text};

fn acknowledged(path: &Path) -> Vec<u64> {
    std::fs::read(path).unwrap().as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect()
}

/// Asserts that each thread's steps are whole, in order and nested, and reach `acknowledged`.
/// Returns how many there are.
fn assert_unbroken(trace: &Path, acknowledged: &[u64], context: &str) -> u64 {
    let trace = Decoded::load(trace);
    let context = format!("{context}, acknowledged {acknowledged:?}");
    let mut steps = trace.named("step");
    steps.sort_by_key(|it| &it.thread().name);
    for steps in steps.chunk_by(|a, b| a.thread() == b.thread()) {
        let (thread, last) = (&steps[0].thread().name, steps[steps.len() - 1].number("n"));
        for (step, n) in steps.iter().zip(steps[0].number("n")..) {
            let found = (step.number("n"), step.text("check"), step.depth);
            assert_eq!(found, (n, &*format!("{n:x}"), 1), "{context}, thread {thread}");
            assert!(step.is_finished() || n == last, "{context}, thread {thread}, step {n}");
        }
        assert!(
            last >= acknowledged[thread.parse::<usize>().unwrap()],
            "{context}, thread {thread} ends at {last}"
        );
    }
    // A thread that was starved for a whole lap of the buffer has no steps left, but is there.
    let started = acknowledged.iter().filter(|count| **count != 0).count() as u64;
    assert!(
        trace.count(|it| it.name == "life" && !it.is_finished() && it.depth == 0) >= started,
        "{context}"
    );
    assert!(started == 0 || !steps.is_empty(), "{context}");
    steps.len() as u64
}

#[test]
fn sigkill_abort_and_segfault_at_random_moments() {
    let mut total = 0;
    for seed in 0..rounds(9, 200) {
        let (folder, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let (buffer, counts) = (folder.path().join("buffer"), folder.path().join("counts"));
        std::fs::write(&counts, [0; 24]).unwrap();
        let death = ["wait", "abort", "segfault"][seed as usize % 3];
        let longest = [2_000, 50_000, 300_000][random.usize(0..3)];
        let micros = random.u64(0..longest);
        let mut command = subject(&buffer, ["256K", "1M", "2M"][random.usize(0..3)]);
        let (mut child, _) =
            Running::start(command.arg("count").arg(&counts).args([death, &micros.to_string()]));
        if seed == 0 {
            // The others may die before their first step.
            eventually("a step is recorded", || acknowledged(&counts) != [0; 3]);
        }
        if death == "wait" {
            std::thread::sleep(Duration::from_micros(micros));
            child.kill();
        }
        let status = child.status();
        #[cfg(unix)]
        assert_eq!(
            std::os::unix::process::ExitStatusExt::signal(&status),
            Some([libc::SIGKILL, libc::SIGABRT, libc::SIGSEGV][seed as usize % 3])
        );
        #[cfg(windows)]
        assert_eq!(
            status.code(),
            Some([1, 0xc000_0409_u32, 0xc000_0005][seed as usize % 3] as i32)
        );
        total +=
            assert_unbroken(&snapshot(&buffer), &acknowledged(&counts), &format!("seed {seed}"));
    }
    assert!(total > 0);
}

#[test]
fn snapshots_of_a_process_that_runs_flat_out_or_is_stopped() {
    let folder = tempdir().unwrap();
    let (buffer, counts) = (folder.path().join("buffer"), folder.path().join("counts"));
    std::fs::write(&counts, [0; 24]).unwrap();
    let (child, _) =
        Running::start(subject(&buffer, "1M").arg("count").arg(&counts).args(["wait", "0"]));
    for round in 0..rounds(8, 200) {
        let steps = || acknowledged(&counts).iter().sum::<u64>();
        let wanted = steps() + 5000;
        eventually("the threads get on", || steps() >= wanted);
        if round % 4 == 3 {
            set_paused(&child.0, true);
        }
        let (before, trace) = (acknowledged(&counts), snapshot(&buffer));
        // Stopped while the trace is checked, so that its steps last for all rounds.
        set_paused(&child.0, true);
        assert_unbroken(&trace, &before, &format!("round {round}"));
        set_paused(&child.0, false);
    }
}

#[test]
fn a_new_run_keeps_a_crashed_buffer_and_leaves_other_files_alone() {
    let folder = tempdir().unwrap();
    let buffer = folder.path().join("buffer");
    let refusal = || text(&subject(&buffer, "256K").args(["child", "1"]).output().unwrap().stderr);
    for number in 1..=2 {
        let (hung, _) = Running::start(subject(&buffer, "256K").args(["hang", "0"]));
        let _turn = solco_test_support::Turn::take();
        let error =
            solco::Session::builder().shared_memory(&buffer, 256 << 10).start().unwrap_err();
        assert!(error.to_string().contains("another process is recording into it"), "{error}");
        drop(hung);
        let crashed = std::fs::read(&buffer).unwrap();
        // The second of these replaces the first, which finished.
        (0..2).for_each(|_| assert_eq!(refusal(), ""));
        assert_eq!(
            std::fs::read(folder.path().join(format!("buffer.crashed-{number}"))).unwrap(),
            crashed
        );
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 3);
    let found = buffer.metadata().unwrap();
    assert_eq!(found.len(), 256 << 10);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&found) & 0o777, 0o600);

    std::fs::write(&buffer, "a thesis, with no copy anywhere").unwrap();
    assert!(refusal().contains("not a solco buffer has that name"));
    assert_eq!(std::fs::read(&buffer).unwrap(), b"a thesis, with no copy anywhere");
}

#[test]
fn a_service_that_keeps_crashing_keeps_its_first_crash_and_its_latest() {
    let folder = tempdir().unwrap();
    let path = |suffix: &str| folder.path().join(format!("buffer{suffix}"));
    // Two that are not solco's, one that a process is making, and one whose process died.
    std::fs::write(path(".crashed-2"), "notes").unwrap();
    std::fs::write(path(".new-a"), "notes").unwrap();
    let in_use = std::fs::File::create(path(".new-b")).unwrap();
    in_use.lock().unwrap();
    std::fs::write(path(".new-c"), [0; 4096]).unwrap();

    let (mut buffers, mut said) = (Vec::new(), String::new());
    for _ in 0..7 {
        let output = subject(&path(""), "256K").args(["fill", "1", "abort"]).output().unwrap();
        said += &text(&output.stderr);
        buffers.push(std::fs::read(path("")).unwrap());
    }
    for (suffix, run) in [(".crashed-3", 0), (".crashed-7", 4), (".crashed-8", 5), ("", 6)] {
        assert!(std::fs::read(path(suffix)).unwrap() == buffers[run], "{suffix}");
    }
    for suffix in [".crashed-4", ".crashed-5", ".crashed-6"] {
        assert!(said.contains(&format!("solco: removed {:?}", path(suffix))), "{said}");
    }
    assert_eq!(said.lines().count(), 3, "{said}");
    assert!([".crashed-2", ".new-a", ".new-b"].into_iter().all(|suffix| path(suffix).exists()));
    assert_eq!(folder.path().read_dir().unwrap().count(), 7);
}

#[test]
#[cfg(unix)]
fn a_full_dev_shm_is_an_error_at_the_start() {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let room = rustix::fs::statvfs(folder.path()).unwrap();
    assert!(room.f_blocks != 0, "/dev/shm has no limit to pass");
    // More than its whole size, which it refuses without filling up.
    let size = (room.f_blocks * room.f_frsize + (1 << 20)).to_string();
    let output =
        subject(&folder.path().join("buffer"), &size).args(["child", "1"]).output().unwrap();
    assert!(
        text(&output.stderr).contains("No space left on device (os error 28); free some space"),
        "{output:?}"
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
