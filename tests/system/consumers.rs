//! Consumers that come, go, overlap and ask for different things.

use std::path::PathBuf;
use std::time::Duration;

use solco::prelude::*;
use solco_test_support::{Decoded, Trace, eventually};

use crate::daemon::{Daemon, config, connected, set_variable, track_event};

fn names(path: PathBuf) -> Vec<String> {
    Decoded::load(path).slices.into_iter().map(|it| it.name).collect()
}

fn one_of_each() {
    trace_event!("db", "query");
    trace_instant!("net", "send");
    drop(trace_span!("net.poll", "poll"));
    trace_instant!("debug.net", "dump");
}

#[test]
#[ignore = "needs traced"]
fn records_only_while_a_consumer_asks() {
    let daemon = Daemon::running();
    let session = daemon.session();
    let mut evaluated = Vec::new();
    let mut mark = |name: &'static str| {
        trace_instant!(
            "app",
            name,
            count = {
                evaluated.push(name);
                evaluated.len()
            }
        );
    };
    assert!(session.connection_error().is_none() && !session.is_recording());
    mark("before");
    let recording = daemon.record("system", &config(""));
    assert!(session.is_recording());
    mark("during");
    let path = recording.stop();
    assert!(session.is_connected() && !session.is_recording());
    mark("after");

    assert_eq!(evaluated, ["during"]);
    let handle = session.handle();
    let report = session.finish().unwrap();
    assert!(report.events_written == 1 && report.bytes_written > 0, "{report}");
    assert!(!handle.is_connected());
    eventually("the daemon forgets the producer", || !daemon.query().contains("track_event"));
    assert_eq!(names(path), ["during"]);
}

#[test]
#[ignore = "needs traced"]
fn the_daemon_lists_categories_as_the_program_reaches_them() {
    let daemon = Daemon::running();
    trace_instant!("reached.early", "event");
    let _session = daemon.session();
    let listed = daemon.query();
    assert!(listed.contains("reached.early") && !listed.contains("reached.late"), "{listed}");
    trace_instant!("reached.late", "event");
    eventually("the new category is listed", || daemon.query().contains("reached.late"));
    assert!(daemon.query().contains("reached.early"));
}

#[test]
#[ignore = "needs traced"]
fn consumers_at_once_each_get_their_own_categories() {
    let daemon = Daemon::running();
    let _session = daemon.session();
    let net = daemon.record("net", &config("enabled_categories: 'net*' disabled_categories: '*'"));
    one_of_each();
    let rules = "disabled_categories: 'net*' enabled_categories: 'net.poll' enabled_tags: 'debug'";
    let rest = daemon.record("rest", &config(rules));
    one_of_each();
    let net = net.stop();
    assert!(!trace_enabled!("net") && trace_enabled!("db"));
    one_of_each();
    let rest = rest.stop();
    assert_eq!(names(net), ["send", "poll"].repeat(2));
    assert_eq!(names(rest), ["query", "poll", "dump"].repeat(2));
}

#[test]
#[ignore = "needs traced"]
fn the_application_can_limit_what_consumers_get() {
    let daemon = Daemon::running();
    let session = connected(Session::builder().system().categories("net*").start().unwrap());
    session.set_categories("net*, db").unwrap();
    assert!(!trace_enabled!("net"));
    let recording = daemon.record("system", &config("disabled_categories: 'db' enabled_tags: '*'"));
    one_of_each();
    session.set_categories("").unwrap();
    assert!(session.set_categories("!db").is_err());
    one_of_each();
    assert_eq!(names(recording.stop()), ["send", "poll", "send", "poll", "dump"]);
}

#[test]
#[ignore = "needs traced"]
fn sessions_join_a_recording_that_is_running_and_leave_it_whole() {
    let daemon = Daemon::running();
    let recording = daemon.record("system", &config(""));
    set_variable(&daemon.turn, "SOLCO_SYSTEM", Some("1"));
    for name in ["first", "second"] {
        let session = connected(Session::from_env().unwrap());
        trace_instant!("app", name);
        drop(session);
    }
    set_variable(&daemon.turn, "SOLCO_TRACE", daemon.turn.path("file").to_str());
    let both = Session::from_env();
    set_variable(&daemon.turn, "SOLCO_TRACE", None);
    set_variable(&daemon.turn, "SOLCO_SYSTEM", None);
    assert!(both.unwrap_err().to_string().contains("unset one"));
    assert_eq!(names(recording.stop()), ["first", "second"]);
}

#[test]
#[ignore = "needs traced"]
fn recordings_that_begin_or_end_inside_a_scope_leave_later_slices_right() {
    let daemon = Daemon::running();
    let _session = daemon.session();
    let nested = || {
        trace_event!("app", "parent");
        trace_event!("app", "child");
    };
    let unseen = trace_scope!("app", "unseen");
    let first = daemon.record("first", &config(""));
    nested();
    drop(unseen);
    let (scope, span) = (trace_scope!("app", "cut"), trace_span!("app", "cut span"));
    nested();
    let first = first.stop();

    let second = daemon.record("second", &config(""));
    nested();
    scope.arg("late", 1);
    drop((scope, span));
    nested();
    let second = second.stop();

    let expected = ["parent", "  child", "cut…", "cut span…", "  parent", "    child"];
    assert_eq!(Decoded::load(first).tree(), expected);
    // It has the ends of the slices that began before it.
    assert_eq!(Decoded::load_excerpt(second).tree(), ["parent", "  child"].repeat(2));
}

#[test]
#[ignore = "needs traced"]
fn fifty_recordings_each_hold_their_own_round() {
    let daemon = Daemon::running();
    let session = daemon.session();
    let record_round = |round: u64| {
        let recording = daemon.record(&round.to_string(), &config(""));
        let outer = trace_scope!("app", format_args!("round {round}"));
        std::thread::spawn(|| drop(trace_scope!("app", "helper"))).join().unwrap();
        drop(outer);
        recording.stop()
    };
    let paths: Vec<_> = (0..50).map(record_round).collect();
    assert_eq!(session.finish().unwrap().events_written, 100);

    for (round, path) in paths.iter().enumerate() {
        assert_eq!(Decoded::load(path).tree(), [&format!("round {round}"), "helper"]);
    }
}

#[test]
#[ignore = "needs traced"]
fn a_clone_of_a_running_recording_has_the_latest_event() {
    let daemon = Daemon::running();
    let _session = daemon.session();
    let _recording = daemon.record("system", &format!("{} unique_session_name: 'it'", config("")));
    trace_instant!("app", "latest");
    let (mut clone, path) = (daemon.command("perfetto"), daemon.turn.path("clone"));
    let mut clone = clone.args(["--clone-by-name", "it", "-o"]).arg(&path).spawn().unwrap();
    eventually("the flush is answered", || clone.try_wait().unwrap().is_some());
    assert_eq!(names(path), ["latest"]);
}

#[test]
#[ignore = "needs traced and the trace processor"]
fn a_streamed_recording_is_whole_and_its_state_is_cleared_on_request() {
    let daemon = Daemon::running();
    let _session = daemon.session();
    let config = format!(
        "buffers {{ size_kb: 8192 }} {} write_into_file: true file_write_period_ms: 100
         flush_period_ms: 200 incremental_state_config {{ clear_period_ms: 50 }}",
        track_event("")
    );
    let recording = daemon.record("system", &config);
    let long = trace_scope!("app", "long");
    // A name is written once, and again after each clear. This is too little to bring one about.
    let (mut steps, name) = (0, b"interned step");
    eventually("the name has been streamed ten times", || {
        trace_event!("app", "interned step");
        std::thread::sleep(Duration::from_millis(100));
        steps += 1;
        let streamed = std::fs::read(&recording.path).unwrap();
        streamed.windows(name.len()).filter(|bytes| bytes == name).count() >= 10
    });
    drop(long);
    let mut expected = vec!["  interned step"; steps];
    expected.insert(0, "long");
    assert_eq!(Trace::load(recording.stop()).tree("true"), expected);
}
