//! What arrives is what was recorded.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::process::Command;

use solco::prelude::*;
use solco_test_support::{Decoded, Trace, assert_between, boot_nanos, eventually, thread_id};

use crate::daemon::{Daemon, PRODUCER_VARIABLE, Process, config, connected, set_variable};

fn workload() {
    let flow = Flow::new();
    {
        let outer = trace_scope!("app", "outer", n = 7, ratio = 0.5, list = [1, 2], why = ?Some(1));
        trace_event!("app", format_args!("block {}", 3), text = "héllo"; flow = flow);
        outer.arg("late", true);
        trace_instant!("net", "retry", status = 503);
    }
    for value in [0, 17, -4] {
        trace_counter!("app", "depth", value);
        trace_counter!("app", "cache", f64::from(value) / 8.0; unit = Unit::Bytes);
        trace_frame!("render", "frame");
    }
    let disk = Track::new("reads").parent(&Track::new("disk 0"));
    let read = trace_span!("io", "read", bytes = 512; track = &disk);
    let worker = std::thread::Builder::new().name("worker".to_owned()).spawn(move || {
        trace_event!("app", "receive"; flow_end = flow);
        drop(read);
        futures::executor::block_on(trace_task!("net", "fetch").wrap(async {
            let _step = trace_span!("net", "step");
        }));
    });
    worker.unwrap().join().unwrap();
    let start = Timestamp::now();
    disk.slice_at("io", "dma", start, Timestamp::now());
}

/// Everything but times and ids, in the order of time.
pub fn rows(trace: &mut Trace) -> [Vec<String>; 4] {
    [
        "select category, slice.name, depth, dur < 0 as open, track.type, track.name as track,
                parent.name as parent, thread.name as thread
         from slice join track on track.id = track_id left join track parent on parent.id = track.parent_id
         left join thread_track on thread_track.id = track_id left join thread using (utid) order by ts, slice.id",
        "select name, key, value_type, display_value from slice join args using (arg_set_id)
         where key glob 'debug.*' and key not glob '*_ns' and key not glob 'debug.task*' order by ts, slice.id, key",
        "select name, unit, value from counter join counter_track on counter_track.id = track_id
         where name not glob 'solco: *' order by ts",
        "select a.name as source, b.name as target from flow join slice a on a.id = slice_out
         join slice b on b.id = slice_in order by b.ts",
    ]
    .map(|sql| trace.lines(sql))
}

fn rows_in_a_file(daemon: &Daemon) -> [Vec<String>; 4] {
    let session = Session::builder().file(daemon.turn.path("file")).start().unwrap();
    workload();
    session.finish().unwrap();
    let rows = rows(&mut Trace::load(daemon.turn.path("file")));
    assert!(rows[0].len() >= 12 && rows[1].len() >= 8 && rows[2].len() == 6, "{rows:#?}");
    assert!(rows[3].contains(&"block 3|receive".to_owned()), "{rows:#?}");
    rows
}

#[test]
#[ignore = "needs traced and the trace processor"]
fn a_recording_equals_the_file_of_the_same_workload() {
    let daemon = Daemon::running();
    let session = daemon.session();
    let recording = daemon.record("system", &config(""));
    workload();
    let path = recording.stop();
    assert!(session.finish().unwrap().is_clean());
    let mut trace = Trace::load(&path);
    Decoded::load(&path).assert_agrees_with(&mut trace);
    assert_eq!(rows(&mut trace), rows_in_a_file(&daemon));
}

/// Four values of 50,000 bytes, in one packet.
fn record_large_packet() -> Vec<String> {
    let text = |seed: u32| (0..10_000).map(|at| format!("{:04} ", at * seed % 9973)).collect();
    let [a, b, c, d]: [String; 4] = [1, 2, 3, 5].map(text);
    trace_event!("app", "large", a, b, c, d);
    vec![format!("a={a}"), format!("b={b}"), format!("c={c}"), format!("d={d}")]
}

#[test]
#[ignore = "needs traced"]
fn a_packet_of_200_kb_arrives_even_through_a_smaller_buffer() {
    let daemon = Daemon::running();
    let program = std::env::current_exe().unwrap();
    let name = program.file_name().unwrap().to_str().unwrap();
    for (buffer, page) in [(2048, 4), (64, 32)] {
        let session = daemon.session();
        let sizes = format!("producer_name: '{name}' shm_size_kb: {buffer} page_size_kb: {page}");
        let recording = daemon.record("system", &format!("{} producers {{ {sizes} }}", config("")));
        let expected = record_large_packet();
        // More than one chunk's count of fragments can say.
        (0..3000).for_each(|_| drop(trace_scope!("app", "small")));
        let trace = Decoded::load(recording.stop());
        assert!(trace.arguments("large") == expected);
        assert_eq!(trace.count(|it| it.name == "small" && it.depth == 0 && it.is_finished()), 3000);
        let mappings = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let size = mappings.split_once("perfetto_shmem").unwrap().1.split_once("Size:").unwrap().1;
        assert_eq!(size.split_whitespace().next().unwrap(), buffer.to_string());
        drop(session);
    }
}

/// Passes one producer's bytes to the daemon's TCP port and back, as `traced_relay` does.
fn forward(listener: UnixListener, port: String) -> std::thread::JoinHandle<()> {
    fn pump(mut from: impl Read, mut to: impl Write) {
        let _ = std::io::copy(&mut from, &mut to);
    }
    std::thread::spawn(move || {
        let (near, far) = (listener.accept().unwrap().0, TcpStream::connect(port).unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| pump(&far, &near));
            pump(&near, &far);
            far.shutdown(Shutdown::Both).unwrap();
        });
    })
}

#[test]
#[ignore = "needs traced and the trace processor"]
fn a_daemon_that_cannot_share_memory_gets_the_same() {
    let mut daemon = Daemon::absent();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    daemon.producer_sockets.push(port.clone());
    daemon.start();
    let expected = rows_in_a_file(&daemon);

    let relay_socket = daemon.turn.path("relay");
    let relay = forward(UnixListener::bind(&relay_socket).unwrap(), port.clone());
    set_variable(&daemon.turn, PRODUCER_VARIABLE, relay_socket.to_str());
    let session = daemon.session();
    let recording = daemon.record("relayed", &config(""));
    workload();
    assert_eq!(rows(&mut Trace::load(recording.stop())), expected);
    drop(session);
    relay.join().unwrap();

    set_variable(&daemon.turn, PRODUCER_VARIABLE, Some(&port));
    let _session = daemon.session();
    let recording = daemon.record("tcp", &config(""));
    let large = record_large_packet();
    (0..20_000).for_each(|_| drop(trace_scope!("app", "small")));
    let trace = Decoded::load(recording.stop());
    assert!(trace.arguments("large") == large);
    assert_eq!(trace.tree_where(|it| it.name == "small"), ["small"; 20_000]);
}

/// The other process of the test below.
fn receive_as_peer(flow: &str) {
    let session = connected(Session::from_env().unwrap());
    trace_instant!("app", "receive", tid = thread_id(); flow_end = Flow::from_id(flow.parse().unwrap()));
    assert_eq!(session.finish().unwrap().events_written, 1);
}

#[test]
#[ignore = "needs traced and the trace processor"]
fn two_processes_and_process_stats_share_one_timeline() {
    if let Ok(flow) = std::env::var("PEER_FLOW") {
        return receive_as_peer(&flow);
    }
    let daemon = Daemon::running();
    let _probes = Process(daemon.command("traced_probes").spawn().unwrap());
    eventually("traced_probes registers", || daemon.query().contains("linux.process_stats"));
    let _session = daemon.session();
    let stats = "data_sources { config { name: 'linux.process_stats' process_stats_config {
                 scan_all_processes_on_start: true proc_stats_poll_ms: 100 } } }";
    let start = boot_nanos();
    let recording = daemon.record("system", &format!("{} {stats}", config("")));

    let (flow, before) = (Flow::new(), boot_nanos());
    trace_instant!("app", "send"; flow = flow);
    let sent = boot_nanos();
    let mut peer = Command::new(std::env::current_exe().unwrap());
    peer.args(["--include-ignored", "two_processes_and_process_stats_share_one_timeline"]);
    peer.env("PEER_FLOW", flow.id().to_string()).env("SOLCO_SYSTEM", "1").env_remove("SOLCO_TRACE");
    let mut peer = Process(peer.stdout(std::process::Stdio::null()).spawn().unwrap());
    assert!(peer.0.wait().unwrap().success());
    let received = boot_nanos();
    let (path, end) = (recording.stop(), boot_nanos());

    let mut trace = Trace::load(path);
    let slices: Vec<(String, u32, i64, i64)> = trace.rows(
        "select slice.name, pid, tid, ts from slice join thread_track on thread_track.id = track_id
         join thread using (utid) join process using (upid) order by ts",
    );
    let peer_tid = trace.arguments("receive")[0].strip_prefix("tid=").unwrap().parse().unwrap();
    let who: Vec<_> =
        slices.iter().map(|(name, pid, tid, _)| (name.as_str(), *pid, *tid)).collect();
    let pid = std::process::id();
    assert_eq!(who, [("send", pid, thread_id()), ("receive", peer.0.id(), peer_tid)]);
    assert_between(slices[0].3, (before, sent));
    assert_between(slices[1].3, (sent, received));
    assert_eq!(rows(&mut trace)[3], ["send|receive"]);

    // One row has both what the daemon read from /proc and what solco said.
    let (upid, parent): (u64, u32) = trace.one(&format!(
        "select it.upid, parent.pid from process it left join process parent on parent.upid = it.parent_upid
         where it.pid = {pid}"
    ));
    assert_eq!(parent, std::os::unix::process::parent_id());
    let first_sample = trace.one(&format!(
        "select min(ts) from counter join process_counter_track track on track.id = track_id
         where upid = {upid} and name = 'mem.rss'"
    ));
    assert_between(first_sample, (start, end));
}

#[test]
#[ignore = "needs traced"]
fn the_builders_other_settings_hold() {
    let daemon = Daemon::running();
    let builder = Session::builder().source_locations(true).process_counters(true);
    let session = connected(builder.metadata("commit", "abc").system().start().unwrap());
    let recording = daemon.record("system", &config(""));
    trace_instant!("app", "located");
    session.finish().unwrap();
    let trace = Decoded::load(recording.stop());
    assert_eq!(trace.one("located").source.as_ref().unwrap().file, file!());
    assert_eq!(trace.metadata["commit"], "abc");
    let memory = trace.counter("resident memory");
    assert!(!memory.is_empty() && memory.is_sorted_by(|a, b| a.track.uuid == b.track.uuid));
}

/// Beside ftrace's, the viewer would count them twice.
#[cfg(feature = "stacks")]
#[test]
#[ignore = "needs traced and perf_event_open"]
fn by_perf_thread_states_come_only_when_they_are_named() {
    let daemon = Daemon::running();
    let session = connected(Session::builder().system().thread_states(true).start().unwrap());
    for (rules, has_states) in [("", false), ("enabled_categories: 'solco.thread_states'", true)] {
        let recording = daemon.record("trace", &config(rules));
        std::thread::sleep(std::time::Duration::from_millis(100));
        session.flush().unwrap();
        assert_eq!(Trace::load_sampled(recording.stop()).count("thread_state") != 0, has_states);
    }
}
