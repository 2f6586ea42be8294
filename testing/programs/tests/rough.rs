//! Hosts that close descriptors, hit limits, move about and abort.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use solco_test_support::{Decoded, rounds};
use tempfile::TempDir;

/// The folder in which the host runs.
struct Host(TempDir);

impl Host {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rough"));
        command.args(arguments).current_dir(&self.0);
        command
    }

    fn output(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// What a host that must live says.
    #[track_caller]
    fn run(&self, arguments: &[&str]) -> String {
        let output = self.output(arguments);
        let text = text(&output);
        assert!(output.status.success(), "{}: {text}", output.status);
        text
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn names(&self) -> Vec<String> {
        let entries = self.0.path().read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn rotated(&self) -> impl Iterator<Item = Decoded> {
        let names = self.names().into_iter().filter(|name| name.starts_with("trace."));
        names.map(|name| Decoded::load_lossy(self.path(&name)))
    }

    /// Starts hosts at one moment, and returns them with what each said of its start.
    fn contend(&self, over: &str, hosts: usize) -> (Vec<Child>, Vec<String>) {
        let mut command = self.command(&["contends", over]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut children: Vec<_> = (0..hosts).map(|_| command.spawn().unwrap()).collect();
        let lines = |child: &mut Child| BufReader::new(child.stdout.take().unwrap()).lines();
        let mut outputs: Vec<_> = children.iter_mut().map(lines).collect();
        outputs.iter_mut().for_each(|lines| drop(lines.next()));
        children.iter().for_each(|it| it.stdin.as_ref().unwrap().write_all(b"!").unwrap());
        (children, outputs.iter_mut().map(|lines| lines.next().unwrap().unwrap()).collect())
    }
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

fn events(trace: &Decoded) -> u64 {
    trace.count(|slice| slice.name == "event")
}

fn release(children: Vec<Child>) {
    children.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
}

#[test]
fn a_first_event_may_come_after_std_has_forgotten_the_thread() {
    let host = Host::new();
    host.run(&["late destructor"]);
    let trace = Decoded::load(host.path("trace"));
    let thread_of = |name| &trace.one(name).thread().name;
    assert_eq!(thread_of("late"), "fifteen-letters");
    assert_eq!(thread_of("early"), "a name of more than fifteen");
}

#[test]
fn descriptors_that_became_the_hosts_are_not_written_unlocked_or_closed() {
    for destination in ["trace", "buffer"] {
        let host = Host::new();
        let said = host.run(&["closes", destination]);
        assert!(said.starts_with("20 events written") && said.contains(" 0 lost"), "{said}");
        assert_eq!(std::fs::read(host.path("own")).unwrap(), [b'.'; 97]);
        if destination == "trace" {
            assert!(said.contains("the program closed solco's descriptor"), "{said}");
            assert_eq!(events(&Decoded::load(host.path("first"))), 20);
        }
    }
}

#[test]
fn a_daemon_that_closes_every_descriptor_loses_nothing() {
    let plain = (&["closes and goes on"][..], "trace");
    for (arguments, name) in [plain, (&["closes and goes on", "rotating"], "trace.0001")] {
        let host = Host::new();
        let said = host.run(arguments);
        assert!(said.starts_with("60 events written") && said.contains(" 0 lost"), "{said}");
        assert_eq!(events(&Decoded::load(host.path(name))), 60);
    }
}

#[test]
fn a_new_thread_takes_no_signal_from_the_host() {
    Host::new().run(&["waits for a signal"]);
}

#[test]
fn a_limit_on_file_size_gives_errors_and_no_signal() {
    let host = Host::new();
    let said = host.run(&["small files"]);
    // The start, the snapshot, the panic and the finish.
    assert_eq!(said.matches("File too large").count(), 4, "{said}");
    assert_eq!(host.names(), ["snapshot"]);
}

#[test]
fn a_snapshot_without_memory_is_an_error() {
    let said = Host::new().run(&["little memory"]);
    assert!(said.starts_with("cannot copy the buffer") && said.contains("40000 events"), "{said}");
}

#[test]
fn a_warning_to_a_broken_stderr_raises_no_signal() {
    Host::new().run(&["broken stderr"]);
}

#[test]
fn idle_threads_keep_no_memory_of_finished_sessions() {
    for destination in ["file", "in memory", "shared memory"] {
        let kib: u64 = Host::new().run(&["idles", destination]).trim().parse().unwrap();
        // Eight sessions that each kept a ring or a buffer would hold at least 32 MiB.
        assert!(kib < 12 << 10, "{destination}: {kib} KiB");
    }
}

#[test]
fn relative_paths_stay_where_the_session_began() {
    let host = Host::new();
    host.run(&["changes folder"]);
    assert_eq!(host.path("other").read_dir().unwrap().count(), 0);
    assert_eq!(host.rotated().map(|trace| events(&trace)).sum::<u64>(), 300);
    assert!(host.path("dump.0001").exists());
}

#[test]
fn rotation_gets_over_a_failure_and_counts_the_gap() {
    let host = Host::new();
    let said = host.run(&["runs out of descriptors"]);
    let [before, after] = &host.rotated().collect::<Vec<_>>()[..] else { panic!("{said}") };
    let lost = 100 - events(before);
    assert_eq!((events(after), after.reported_loss), (30, lost));
    assert!(lost > 0 && said.contains(&format!("), {lost} lost\nevents are missing before")));
    assert_eq!(
        said.matches(&std::io::Error::from_raw_os_error(libc::EMFILE).to_string()).count(),
        2,
        "{said}"
    );
}

#[test]
fn rotation_counts_earlier_runs_and_spares_what_is_not_its_own() {
    let host = Host::new();
    let (live, _) = host.contend("trace", 1);
    std::fs::write(host.path("trace.0002"), "notes").unwrap();
    std::fs::write(host.path("trace.0003"), "").unwrap();
    host.run(&["wide window"]);
    std::fs::rename(host.path("dump.0001"), host.path("trace.0004")).unwrap();
    (0..3).for_each(|_| drop(host.run(&["rotates"])));
    let names = host.names();
    assert_eq!(names[..4], ["trace.0001", "trace.0002", "trace.0003", "trace.0004"]);
    assert!(names.len() == 6 && names[4].as_str() > "trace.0010", "{names:?}");
    release(live);
}

#[test]
fn of_hosts_that_start_on_one_buffer_at_once_one_succeeds() {
    for _ in 0..rounds(10, 200) {
        let host = Host::new();
        let (children, said) = host.contend("buffer", 4);
        let refused = said.iter().filter(|line| line.contains("another process is")).count();
        assert!(refused == 3 && said.contains(&"started".to_owned()), "{said:?}");
        assert_eq!(host.names(), ["buffer"]);
        release(children);
    }
}

#[test]
fn a_later_panic_hook_does_not_turn_snapshots_off() {
    for (how, doomed) in [("replaced", "doomed…"), ("forgotten", "doomed")] {
        let host = Host::new();
        let said = text(&host.output(&["hook", how]));
        assert_eq!(said.matches("the host's hook").count(), 1, "{said}");
        assert_eq!(said.contains("panic hook was not called"), how == "forgotten", "{said}");
        assert_eq!(host.names(), ["dump.0001"]);
        assert_eq!(Decoded::load(host.path("dump.0001")).tree()[..2], [doomed, "  last words"]);
    }
}

#[test]
fn an_abort_after_a_panic_leaves_every_event() {
    for how in ["extern C", "twice", "thread-local", "hook"] {
        let host = Host::new();
        assert_eq!(host.output(&["aborts", how]).status.signal(), Some(libc::SIGABRT), "{how}");
        assert_eq!(events(&Decoded::load(host.path("trace"))), 10, "{how}");
    }
}

#[test]
fn a_window_that_does_not_fit_says_so_in_the_trace_and_on_stderr() {
    let (host, warning) = (Host::new(), "the window does not fit the buffer");
    assert!(host.run(&["wide window"]).contains(warning));
    assert_eq!(Decoded::load(host.path("dump.0001")).count(|it| it.name.starts_with(warning)), 1);
}

#[test]
fn later_sessions_under_one_name_write_beside_the_first() {
    for variable in ["SOLCO_TRACE", "SOLCO_BUFFER"] {
        let host = Host::new();
        let mut command = host.command(&["three sessions"]);
        let mut child =
            command.env(variable, "app").env("SOLCO_BUFFER_SIZE", "1M").spawn().unwrap();
        assert!(child.wait().unwrap().success());
        let beside = format!("app.pid-{}", child.id());
        assert_eq!(host.names(), ["app", &beside, &format!("{beside}-2")]);
        if variable == "SOLCO_TRACE" {
            let counts = host.names().into_iter().map(|it| events(&Decoded::load(host.path(&it))));
            assert_eq!(counts.collect::<Vec<_>>(), [1, 2, 3]);
        }
    }
}

#[test]
fn many_threads_lose_nothing_and_leave_the_host_its_address_space() {
    let said = Host::new().run(&["many-threads-under-a-limit"]);
    assert!(
        said.starts_with("Ok(())\n240000 events written") && said.contains(" 0 lost"),
        "{said}"
    );
}
