//! Every failure names its cause and the way out, and the program runs on.

use std::io::{self, Write};

use solco::prelude::*;
use solco::{Error, ErrorKind};
use solco_test_support::{Decoded, Turn};

use crate::Gate;

#[track_caller]
fn assert_error<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, parts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
}

fn assert_a_new_session_works() {
    let session = Session::builder().writer(io::sink()).start().unwrap();
    trace_instant!("t", "again");
    assert_eq!(session.finish().unwrap().events_written, 1);
}

#[test]
fn bad_paths() {
    let turn = Turn::take();
    let start = |path| Session::builder().file(path).start();
    assert_error(
        start(turn.path("out/run")),
        ErrorKind::Io,
        &["out/run", "out\" does not exist, so create it"],
    );
    assert_error(start(turn.path("")), ErrorKind::Io, &["name a file in it"]);
    // Not even root may write this.
    let read_only = if cfg!(windows) {
        std::env::current_exe().unwrap()
    } else {
        "/proc/sys/kernel/ostype".into()
    };
    let (name, way_out) = (
        format!("{read_only:?}"),
        if cfg!(windows) { "" } else { "choose a path that this user may write to" },
    );
    assert_error(start(read_only), ErrorKind::Io, &[&name, way_out]);
    assert_a_new_session_works();
}

#[test]
fn bad_settings_and_rivals_leave_the_file_alone() {
    let turn = Turn::take();
    std::fs::write(turn.path("old"), "precious").unwrap();
    let builder = || Session::builder().file(turn.path("old"));
    assert_error(
        Session::builder().start(),
        ErrorKind::InvalidSetting,
        &["no destination", ".file("],
    );
    assert_error(
        builder().ring_size(100).start(),
        ErrorKind::InvalidSetting,
        &["100 bytes", "at least 4096"],
    );
    assert_error(
        builder().ring_size(usize::MAX).start(),
        ErrorKind::InvalidSetting,
        &["too large", "1 GiB"],
    );
    assert_error(
        builder().categories("a,-").start(),
        ErrorKind::InvalidSetting,
        &["\"a,-\"", "as in \"-net\""],
    );

    let rival = std::fs::File::options().write(true).open(turn.path("old")).unwrap();
    rival.lock().unwrap();
    assert_error(builder().start(), ErrorKind::Io, &["another process", "%p"]);
    // On Windows std unlocks twice, which Wine calls an error.
    assert!(rival.unlock().is_ok() || cfg!(windows));

    let first = Session::builder().writer(io::sink()).ring_size(5000).start().unwrap();
    assert_error(builder().start(), ErrorKind::AlreadyRunning, &["already has", "finish or drop"]);
    trace_instant!("t", "the first runs on");
    let handle = first.handle();
    assert_eq!(first.finish().unwrap().events_written, 1);
    assert_error(handle.flush(), ErrorKind::Finished, &["already finished"]);
    assert!(!handle.is_recording());
    assert_eq!(std::fs::read_to_string(turn.path("old")).unwrap(), "precious");
}

#[test]
#[cfg(unix)]
fn a_full_disk() {
    let _turn = Turn::take();
    let session = Session::builder().file("/dev/full").ring_size(4096).start().unwrap();
    (0..10_000).for_each(|_| drop(trace_scope!("t", "work")));
    assert_error(
        session.flush(),
        ErrorKind::Io,
        &["/dev/full", "No space left", "free some space"],
    );
    assert_error(
        session.finish(),
        ErrorKind::Io,
        &["No space left", "0 events written", "10000 lost"],
    );
    assert_a_new_session_works();
}

type Failure = fn() -> io::Result<usize>;

/// Takes writes up to the event named `kept`, and then fails.
struct Failing(Option<std::fs::File>, Failure);

impl Write for Failing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.take_if(|_| bytes.windows(4).any(|it| it == b"kept")) {
            Some(mut file) => file.write(bytes),
            None => self.0.as_mut().map_or_else(self.1, |file| file.write(bytes)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_writer_that_fails_or_panics_keeps_what_it_took() {
    let turn = Turn::take();
    let failures: [(Failure, _); 2] = [
        (|| Err(io::Error::other("cable cut")), "cable cut"),
        (|| panic!("on purpose"), "the writer panicked"),
    ];
    for (fail, cause) in failures {
        let file = std::fs::File::create(turn.path("trace")).unwrap();
        let session = Session::builder().writer(Failing(Some(file), fail)).start().unwrap();
        trace_instant!("t", "kept");
        session.flush().unwrap();
        trace_instant!("t", "lost");
        assert_error(session.finish(), ErrorKind::Io, &[cause, "1 events written", "1 lost"]);
        assert_eq!(Decoded::load(turn.path("trace")).tree(), ["kept"]);
    }
}

#[test]
fn a_writer_that_blocks() {
    let (turn, gate) = (Turn::take(), Gate::default());
    let session = Session::builder().writer(gate.writer(&turn)).start().unwrap();
    gate.shut();
    assert_error(session.finish(), ErrorKind::Stalled, &["blocked for 5 seconds", "check that"]);
    assert_a_new_session_works();
    gate.open();
}

#[test]
fn a_writer_that_panics_as_it_is_dropped() {
    struct Touchy(Failure);
    impl Write for Touchy {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0().map(|_| bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    impl Drop for Touchy {
        fn drop(&mut self) {
            panic!("on purpose");
        }
    }
    let _turn = Turn::take();
    let finish = |writer| Session::builder().writer(writer).start().unwrap().finish();
    assert_error(
        finish(Touchy(|| Err(io::Error::other("cable cut")))),
        ErrorKind::Io,
        &["cable cut"],
    );
    assert_error(finish(Touchy(|| Ok(0))), ErrorKind::Io, &["the drain thread panicked"]);
}
