//! One request through the three services of `examples/services.rs`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use solco_test_support::Trace;
use tempfile::tempdir;

use crate::paths::main_parts;
use crate::{Running, assert_fails, json, rows, run, solco, stdout, subject_path, text};

pub const TRACE_ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

pub struct Services {
    running: Vec<Running>,
    address: String,
}

impl Services {
    /// `prepare` gets each one's name, and gives the command up to its arguments.
    fn start(mut prepare: impl FnMut(&str, &Path) -> Command) -> Self {
        let (mut running, mut address) = (Vec::new(), String::new());
        for name in ["db", "prices", "shop"] {
            let mut command = prepare(name, &subject_path().with_file_name("services"));
            let (service, own) = Running::start(command.args([name, &address]));
            running.push(service);
            address = own;
        }
        Self { running, address }
    }

    /// Returns the trace id that the shop has seen.
    fn ask(&self, item: u32, headers: &str) -> String {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(stream, "GET /items/{item}?token=secret HTTP/1.0\r\n{headers}\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer.lines().last().unwrap().to_owned()
    }

    /// The slow one has `TRACE_ID`.
    fn ask_for_all(&self) {
        for item in 0..8 {
            let header = format!("traceparent: 00-{TRACE_ID}-00f067aa0ba902b7-01\r\n");
            assert_eq!(self.ask(item, if item == 3 { &header } else { "" }) == TRACE_ID, item == 3);
        }
    }

    fn stop(self) {
        self.running.into_iter().rev().for_each(|mut it| assert!(it.0.wait().unwrap().success()));
    }
}

#[cfg(windows)]
fn named(program: &Path, name: &str) -> Command {
    let link =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(std::process::id().to_string()).join(name);
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock().unwrap();
    if !link.with_extension("exe").exists() {
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::fs::hard_link(program.with_extension("exe"), link.with_extension("exe")).unwrap();
    }
    Command::new(link)
}

const THREAD_STATES: (&str, &str) =
    ("SOLCO_THREAD_STATES", if cfg!(target_os = "linux") { "1" } else { "0" });

#[cfg(unix)]
fn named(program: &Path, name: &str) -> Command {
    let mut command = Command::new(program);
    std::os::unix::process::CommandExt::arg0(&mut command, name);
    command
}

fn with_trace(mut command: Command, path: PathBuf) -> Command {
    command.env("SOLCO_TRACE", path).envs([THREAD_STATES]);
    command
}

fn merge(folder: &Path) -> (PathBuf, String) {
    let output = solco()
        .args(["merge", "shop", "prices", "db", "-o", "all"])
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    (folder.join("all"), text(&output.stderr))
}

pub fn record(folder: &Path) -> PathBuf {
    let services =
        Services::start(|name, program| with_trace(named(program, name), folder.join(name)));
    services.ask_for_all();
    services.stop();
    merge(folder).0
}

#[track_caller]
fn assert_leads_to_the_query(trace: &Path) {
    let report = json(&[
        &"explain",
        &trace,
        &"--trace-id",
        &TRACE_ID.to_uppercase(),
        &"--what-if",
        &"query=50%",
    ]);
    assert_eq!((&report["count"], &report["nested"]), (&1.into(), &2.into()), "{report:#}");
    assert!(main_parts(&report).contains(&"query".to_owned()), "{report:#}");
    let query = report["critical_path"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "query")
        .unwrap();
    assert!(
        query["process"].is_string() && query["time_ns"].as_u64() >= Some(79_000_000),
        "{report:#}"
    );
    assert!(report["what_if"]["time_ns"].as_u64() < report["duration_ns"].as_u64());
    #[cfg(target_os = "linux")]
    assert!(
        rows(&report["delegated_sleeps"], &["function"])
            .contains(&"services::scan_table".to_owned()),
        "{report:#}"
    );
}

#[test]
fn explain_follows_a_request_into_the_last_service() {
    let folder = tempdir().unwrap();
    let trace = record(folder.path());
    assert_leads_to_the_query(&trace);
    let average = json(&[&"explain", &trace, &"request"]);
    assert_eq!((&average["count"], &average["nested"]), (&8.into(), &16.into()));
    assert!(
        main_parts(&average).contains(&"load picture".to_owned())
            || main_parts(&average).contains(&"query".to_owned())
    );
    assert!(!std::fs::read(&trace).unwrap().windows(6).any(|it| it == b"secret"));

    let alone = stdout(&[&"explain", &folder.path().join("shop"), &"request"]);
    assert!(alone.contains("what other processes did for it"), "{alone}");
    assert_fails(
        &[&"explain", &trace, &"--trace-id", &"abc"],
        "has the trace id 00000000000000000000000000000abc",
    );
}

#[test]
fn a_malformed_header_is_named_and_its_request_is_traced_and_an_idle_service_passes_the_context_on()
{
    let folder = tempdir().unwrap();
    let services = Services::start(|name, program| match name {
        "prices" => named(program, name),
        _ => with_trace(named(program, name), folder.path().join(name)),
    });
    let header = format!("traceparent: 00-{TRACE_ID}-0000000000000000-01\r\n");
    let id = services.ask(3, &header);
    assert_ne!(id, TRACE_ID);
    services.stop();
    let trace = folder.path().join("all");
    stdout(&[&"merge", &folder.path().join("shop"), &folder.path().join("db"), &"-o", &trace]);
    let report = json(&[&"explain", &trace, &"--trace-id", &id]);
    assert_eq!(
        report["slowest"]["arguments"]["bad_traceparent"],
        "invalid traceparent: its parent id is all zeros"
    );
    assert!(main_parts(&report).contains(&"query".to_owned()), "{report:#}");
}

#[test]
#[ignore = "needs the trace processor"]
fn one_command_takes_a_request_from_buffers_and_listening_processes() {
    let folder = tempdir().unwrap();
    let (sockets, out) = (folder.path().join("sockets"), folder.path().join("out"));
    let services = Services::start(|name, program| {
        let mut command = named(program, name);
        command.env("SOLCO_BUFFER", folder.path().join(name)).env("SOLCO_SOCKET_DIR", &sockets);
        command.envs([("SOLCO_LISTEN", "1"), THREAD_STATES]);
        command
    });
    services.ask_for_all();
    let mut command = solco();
    command
        .args(["merge", "--trace-id", TRACE_ID, "shop", "prices", "-o", "out", "--pid"])
        .arg(services.running[0].0.id().to_string());
    let output =
        command.current_dir(folder.path()).env("SOLCO_SOCKET_DIR", &sockets).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_leads_to_the_query(&out);
    let found = Trace::load_sampled(&out).lines("select name, count(*) from slice where name in ('request', 'call', 'query', 'add tax') group by 1");
    assert_eq!(found, ["add tax|1", "call|2", "query|1", "request|3"]);
}

/// Each service has a pid 1, a boot clock that is days from the others', and a wall clock that is wrong.
#[test]
#[ignore = "needs namespaces, libfaketime and the trace processor"]
#[cfg(target_os = "linux")]
fn in_namespaces_services_are_aligned_by_their_calls() {
    let folder = tempdir().unwrap();
    let services = Services::start(|name, program| {
        let (boot, wall) =
            [("shop", ("0", "+0")), ("prices", ("300000", "+2h")), ("db", ("900000", "-7m"))]
                .into_iter()
                .find_map(|(service, offsets)| (service == name).then_some(offsets))
                .unwrap();
        let mut command = Command::new("unshare");
        command.args([
            "--kill-child",
            "--pid",
            "--mount-proc",
            "--time",
            "--boottime",
            boot,
            "env",
        ]);
        command.args([
            "LD_PRELOAD=/usr/$LIB/faketime/libfaketime.so.1",
            "FAKETIME_DONT_FAKE_MONOTONIC=1",
            &format!("FAKETIME={wall}"),
        ]);
        command.arg(program);
        with_trace(command, folder.path().join(name))
    });
    services.ask_for_all();
    services.stop();
    let (path, said) = merge(folder.path());
    assert_eq!(said.matches(" calls, to within ").count(), 2, "{said}");
    assert_leads_to_the_query(&path);
    assert!(text(&run(&[&"summary", &path]).stderr).contains("to within"));

    let mut trace = Trace::load_sampled(&path);
    let served_inside_call = "slice call join slice served
        on extract_arg(call.arg_set_id, 'debug.solco_sent_traceparent') = extract_arg(served.arg_set_id, 'debug.solco_traceparent')
        where served.ts >= call.ts and served.ts <= call.ts + call.dur";
    assert_eq!(trace.count(served_inside_call), 16);
    assert_eq!(trace.count("(select distinct upid from slice join process_track t on t.id = track_id where slice.name = 'request')"), 3);
}
