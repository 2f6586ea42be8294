//! A daemon that is absent, killed or stopped.

use solco::ErrorKind;
use solco::prelude::*;
use solco_test_support::{Decoded, Trace, eventually};

use crate::daemon::{Daemon, PRODUCER_VARIABLE, config, connected, set_variable};

/// More than the shared buffer and a small ring hold together.
const FLOOD: u64 = 100_000;

fn flood() {
    for _ in 0..FLOOD {
        trace_event!("app", "outer");
        trace_event!("app", "inner");
    }
}

fn with_small_rings() -> Session {
    connected(Session::builder().system().ring_size(64 << 10).start().unwrap())
}

pub fn shown_loss(trace: &mut Trace) -> u64 {
    trace.one(
        "select cast(coalesce(max(value), 0) as int) from counter
         join counter_track on counter_track.id = track_id where name = 'solco: events lost'",
    )
}

fn assert_records(daemon: &Daemon) {
    let recording = daemon.record("later", &config(""));
    drop(trace_scope!("app", "later"));
    assert_eq!(Decoded::load(recording.stop()).tree(), ["later"]);
}

#[test]
#[ignore = "needs traced"]
fn a_daemon_that_is_absent_and_then_killed_is_picked_up_each_time() {
    let mut daemon = Daemon::absent();
    let session = Session::builder().system().start().unwrap();
    let says =
        |text: &str| session.connection_error().is_some_and(|it| it.to_string().contains(text));
    eventually("the error names the way out", || says("start traced, or set PERFETTO_PRODUCER"));
    assert!(says(&daemon.producer_sockets[0]) && !session.is_connected());
    session.flush().unwrap();

    daemon.start();
    eventually("the session connects", || session.is_connected());
    let _recording = daemon.record("killed", &config(""));
    let open = trace_scope!("app", "open");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while trace_enabled!("app") {
                trace_event!("app", "busy");
            }
        });
        session.flush().unwrap();
        daemon.traced = None;
    });
    eventually("the session notices", || !session.is_connected() && !session.is_recording());

    daemon.start();
    eventually("the session connects again", || session.is_connected());
    assert_records(&daemon);
    drop(open);
    assert!(session.finish().unwrap().events_written >= 2);
}

#[test]
#[ignore = "needs traced and the trace processor"]
fn a_daemon_that_is_stopped_for_a_while_costs_whole_slices_that_are_counted() {
    let daemon = Daemon::running();
    let session = with_small_rings();
    let recording = daemon.record("system", &config(""));
    let around = trace_scope!("app", "around");
    daemon.signal(libc::SIGSTOP);
    flood();
    drop(around);
    daemon.signal(libc::SIGCONT);
    session.flush().unwrap();
    drop(trace_scope!("app", "after"));
    let path = recording.stop();
    // The next consumer is not told of that loss.
    assert_records(&daemon);

    let report = session.finish().unwrap();
    assert!(report.events_lost > 0);
    assert_eq!(report.events_written + report.events_lost, 2 * FLOOD + 3);
    let mut trace = Trace::load_lossy(path);
    assert_eq!(shown_loss(&mut trace), report.events_lost);
    assert!(trace.reported_loss() > 0);
    assert_eq!(trace.count("slice where category = 'app' and dur >= 0"), report.events_written - 1);
    assert_eq!(trace.tree("depth = 0 and category = 'app'"), ["around", "after"]);
    assert_eq!(trace.count("slice where name = 'outer' and depth != 1"), 0);
}

#[test]
#[ignore = "needs traced"]
fn a_daemon_that_is_killed_while_the_drain_waits_for_it_lets_the_session_finish() {
    let mut daemon = Daemon::running();
    let session = with_small_rings();
    let _recording = daemon.record("system", &config(""));
    daemon.signal(libc::SIGSTOP);
    flood();
    daemon.traced = None;
    let report = session.finish().unwrap();
    assert!(report.events_lost > 0);
    assert_eq!(report.events_written + report.events_lost, 2 * FLOOD);
}

#[test]
#[ignore = "needs traced"]
fn a_daemon_that_stays_stopped_holds_up_neither_finish_nor_start() {
    let daemon = Daemon::running();
    let session = daemon.session();
    let _recording = daemon.record("system", &config(""));
    daemon.signal(libc::SIGSTOP);
    trace_instant!("app", "never confirmed");
    assert_eq!(session.finish().unwrap_err().kind(), ErrorKind::Stalled);

    let session = Session::builder().system().start().unwrap();
    assert!(session.connection_error().unwrap().to_string().contains("has not answered yet"));
    assert_eq!(session.finish().unwrap().events_written, 0);
}

#[test]
#[ignore = "needs traced"]
fn a_wrong_socket_name_is_explained() {
    let daemon = Daemon::running();
    set_variable(&daemon.turn, PRODUCER_VARIABLE, daemon.turn.path(&"x".repeat(200)).to_str());
    let error = Session::builder().system().start().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidSetting);

    set_variable(&daemon.turn, PRODUCER_VARIABLE, daemon.turn.path("consumer").to_str());
    let session = Session::builder().system().start().unwrap();
    eventually("the error names the mistake", || {
        session.connection_error().unwrap().to_string().contains("like the consumer socket")
    });
}
