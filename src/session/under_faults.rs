//! Fails each of a session's calls to the system in turn.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use solco_test_support::{Decoded, Turn, rounds};

use crate::os::seam::{self, Call, set_faults};
use crate::{Error, ErrorKind, Report, Session, SessionBuilder, Triggers, trace_instant};

const THREADS: u64 = 3;
const EVENTS: u64 = 8 * THREADS;
const FILES_KEPT: usize = 12;
const CAUSE: &str = "an injected fault";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Destination {
    File,
    Rotation,
    SharedMemory,
    InMemory,
}

/// `count` calls of one kind fail, from number `first` on.
#[derive(Clone, Copy, Debug)]
struct Fault {
    call: Call,
    first: u64,
    count: u64,
    kind: io::ErrorKind,
}

type Calls = BTreeMap<Call, u64>;

fn builder(destination: Destination, folder: &Path) -> SessionBuilder {
    let (builder, trace) = (Session::builder(), folder.join("trace"));
    let triggers = Triggers::new(&trace).rate_limit(Duration::ZERO, 9);
    match destination {
        Destination::File => builder.file(trace),
        Destination::Rotation => builder.file(trace).rotate(64 << 10, FILES_KEPT),
        Destination::SharedMemory => {
            builder.shared_memory(folder.join("buffer"), 4 << 20).max_threads(4).triggers(triggers)
        }
        Destination::InMemory => builder.in_memory(4 << 20).max_threads(4).triggers(triggers),
    }
}

/// Records on threads that live at once, so that each needs a ring.
fn record(session: &Session, threads: u64) {
    let text = "x".repeat(10_000);
    (0..EVENTS / THREADS).for_each(|_| trace_instant!("t", "event", text));
    let _ = session.flush();
    if threads > 1 {
        let next = seam::inherited(|| record(session, threads - 1));
        std::thread::scope(|scope| scope.spawn(next).join().unwrap());
    }
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    files.sort();
    files
}

/// The counts of written and lost events, which an error has too.
fn counts(text: &str) -> (u64, u64) {
    let number_before = |words| {
        let (before, _) = text.split_once(words).unwrap_or_else(|| panic!("no counts in {text}"));
        before.rsplit(' ').next().unwrap().parse().unwrap()
    };
    (number_before(" events written"), number_before(" lost"))
}

fn events_in(path: &Path, has_losses: bool) -> u64 {
    let trace = match std::fs::read(path).unwrap() {
        bytes if bytes.len() < 64 => return 0,
        _ if has_losses => Decoded::load_lossy(path),
        bytes => Decoded::from_bytes(&bytes),
    };
    trace.count(|slice| slice.name == "event")
}

fn under(fault: Option<Fault>, work: impl FnOnce()) -> Calls {
    let calls = Arc::new(Mutex::new(Calls::new()));
    let counted = Arc::clone(&calls);
    set_faults(Some(Arc::new(move |call| {
        let number = *counted.lock().unwrap().entry(call).and_modify(|it| *it += 1).or_insert(1);
        let is_hit =
            |it: &Fault| it.call == call && (it.first..it.first + it.count).contains(&number);
        fault.filter(is_hit).map_or(Ok(()), |it| Err(io::Error::new(it.kind, CAUSE)))
    })));
    work();
    set_faults(None);
    calls.lock().unwrap().clone()
}

/// Runs one session, checks what must hold whatever fails, and returns the calls that it made.
fn run(destination: Destination, fault: Option<Fault>, reads_lossy_files: bool) -> Calls {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    // Earlier runs, so that there is something to replace or delete.
    builder(destination, folder).start().unwrap().finish().unwrap();
    if destination == Destination::Rotation {
        for number in 2..FILES_KEPT {
            let copy = folder.join(format!("trace.{number:04}"));
            std::fs::copy(folder.join("trace.0001"), copy).unwrap();
        }
    }

    let mut outcome: Option<Result<Report, Error>> = None;
    let calls = under(fault, || match builder(destination, folder).start() {
        Ok(session) => {
            record(&session, THREADS);
            session.trigger("the end");
            outcome = Some(session.finish());
        }
        Err(error) => assert!(error.to_string().contains(CAUSE), "{fault:?}: {error}"),
    });
    let Some(outcome) = outcome else {
        // A start that fails leaves the way free for the next.
        builder(destination, folder).start().unwrap().finish().unwrap();
        return calls;
    };

    let text = outcome.as_ref().map_or_else(Error::to_string, Report::to_string);
    let (written, lost) = counts(&text);
    let case = format!("{destination:?} with {fault:?}: {text}");
    assert_eq!(written + lost, EVENTS, "{case}");
    let names_cause = text.contains(CAUSE) || text.contains("got no ring");
    assert!(names_cause || lost == 0 && outcome.is_ok(), "{case}");
    assert!(fault.is_some() || outcome.as_ref().is_ok_and(Report::is_clean), "{case}");
    if lost == 0 || reads_lossy_files {
        let is_trace = |path: &PathBuf| path.file_stem().is_some_and(|stem| stem == "trace");
        let traces: Vec<_> = files_in(folder).into_iter().filter(is_trace).collect();
        let kept: u64 = traces.iter().map(|path| events_in(path, lost != 0)).sum();
        let has_no_snapshot = traces.is_empty() && outcome.is_err();
        assert!(kept == written || has_no_snapshot, "{kept} are kept of {case}");
    }
    calls
}

#[test]
fn whichever_call_fails_every_event_is_kept_or_counted() {
    use io::ErrorKind::*;
    let _turn = Turn::take();
    let mut seen = Calls::new();
    for destination in
        [Destination::File, Destination::Rotation, Destination::SharedMemory, Destination::InMemory]
    {
        let calls = run(destination, None, true);
        for seed in 0..rounds(1, 20) {
            let mut state = seed;
            let mut random = |below: u64| {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                (state >> 33) % below
            };
            for (&call, &total) in &calls {
                for first in 1..=total {
                    let count = [1, 1, 2, 5, 1000][random(5) as usize];
                    let kind =
                        [StorageFull, OutOfMemory, PermissionDenied, Other][random(4) as usize];
                    // A long run shows each lossy file to the trace processor, which is slow.
                    let reads_lossy_files = seed == 0 && first <= rounds(total, 2);
                    run(destination, Some(Fault { call, first, count, kind }), reads_lossy_files);
                }
            }
        }
        seen.extend(calls);
    }
    assert_eq!(seen.len(), Call::Spawn as usize + 1, "some calls were never made: {seen:?}");
}

#[test]
fn finish_gives_up_on_a_snapshot_that_is_blocked() {
    let turn = Turn::take();
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    set_faults(Some(Arc::new(move |call| match call {
        Call::Write => held.lock().unwrap().recv().map_err(io::Error::other),
        _ => Ok(()),
    })));
    let session = builder(Destination::InMemory, &turn.path("")).start().unwrap();
    assert!(session.trigger("stuck"));
    let error = session.finish().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Stalled, "{error}");
    drop(release);
    set_faults(None);
}

#[test]
fn a_disk_with_room_for_no_events_costs_no_old_file() {
    let turn = Turn::take();
    let (is_full, was_opened) = (Arc::new(Mutex::new(false)), Mutex::new(false));
    let fullness = Arc::clone(&is_full);
    // A new file gets its first packets, and no more.
    set_faults(Some(Arc::new(move |call| {
        let mut was_opened = was_opened.lock().unwrap();
        *was_opened |= call == Call::Open;
        let fails = call == Call::Write && !std::mem::take(&mut *was_opened);
        (!(fails && *fullness.lock().unwrap()))
            .then_some(())
            .ok_or(io::ErrorKind::StorageFull.into())
    })));
    let session = Session::builder().file(turn.path("trace")).rotate(1 << 20, 1).start().unwrap();
    record(&session, 1);
    *is_full.lock().unwrap() = true;
    (0..5).for_each(|_| record(&session, 1));
    session.finish().unwrap_err();
    set_faults(None);
    assert_eq!(files_in(&turn.path("")), [turn.path("trace.0001")]);
    assert!(events_in(&turn.path("trace.0001"), false) >= EVENTS / THREADS);
}
