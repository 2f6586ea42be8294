//! `solco ps`, `record --pid` and `stuck --pid`.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use solco_test_support::{Decoded, eventually, set_paused};
use tempfile::{TempDir, tempdir};

use crate::{Running, solco, subject_path, text};

/// A process that listens in a folder of its own.
pub struct Host {
    pub process: Running,
    folder: TempDir,
}

impl Host {
    pub fn start(arguments: &[&str], buffer_size: Option<&str>) -> Self {
        Self::start_example("subject", arguments, buffer_size)
    }

    pub fn start_example(name: &str, arguments: &[&str], buffer_size: Option<&str>) -> Self {
        let (folder, mut command) =
            (tempdir().unwrap(), Command::new(subject_path().with_file_name(name)));
        command
            .args(arguments)
            .env("SOLCO_LISTEN", "1")
            .env("SOLCO_SOCKET_DIR", folder.path().join("sockets"));
        if let Some(size) = buffer_size {
            command
                .env("SOLCO_BUFFER", folder.path().join("buffer"))
                .env("SOLCO_BUFFER_SIZE", size);
        }
        Self { process: Running::start(&mut command).0, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn pid(&self) -> String {
        self.process.0.id().to_string()
    }

    /// Its row in `solco ps`.
    fn listed(&self) -> Vec<String> {
        let listed = text(&self.run(&["ps"]).stdout);
        let row = listed.lines().find(|row| row.split_whitespace().next() == Some(&self.pid()));
        row.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = solco();
        command
            .args(arguments)
            .env("SOLCO_SOCKET_DIR", self.path("sockets"))
            .current_dir(self.path(""));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Returns whether its categories are on.
    pub fn tell(&mut self, line: &str) -> bool {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        let mut answers = BufReader::new(self.process.0.stdout.as_mut().unwrap()).lines();
        answers.next().unwrap().unwrap() == "true"
    }

    /// Starts `record --pid`, and waits until it says that it is recording.
    pub fn attach(&self, more: &[&str]) -> Running {
        let mut command = self.command(&["record", "-o", "trace", "--pid", &self.pid()]);
        let mut client = Running(command.args(more).stderr(Stdio::piped()).spawn().unwrap());
        let bytes = client.0.stderr.as_mut().unwrap();
        let mut start = [0; 17];
        bytes.read_exact(&mut start).unwrap();
        assert_eq!(text(&start), "solco: recording ");
        client
    }

    /// Waits until the client's draft has some events.
    fn await_events(&self) {
        let is_draft =
            |it: &std::fs::DirEntry| it.file_name().to_string_lossy().starts_with(".solco");
        let drafts = || self.path("").read_dir().unwrap().flatten().filter(is_draft);
        eventually("events arrive", || {
            drafts().any(|it| it.metadata().is_ok_and(|it| it.len() > 0))
        });
    }

    pub fn assert_records(&self) -> Decoded {
        // Ctrl-C would reach every process on the console.
        #[cfg(windows)]
        let mut client = self.attach(&["-c", "t", "-d", "1s"]);
        #[cfg(unix)]
        let mut client = {
            let client = self.attach(&["-c", "t"]);
            self.await_events();
            client.signal(libc::SIGINT);
            client
        };
        let said = last_words(&mut client);
        let trace = Decoded::load(self.path("trace"));
        let numbers: Vec<_> = trace.named("step").iter().map(|it| it.number("n")).collect();
        assert!(numbers.len() > 2 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1));
        assert!(trace.named("noise").is_empty());
        assert!(
            said.contains(&format!("{} events, 0 lost", trace.count(|it| it.category == "t"))),
            "{said}"
        );
        trace
    }
}

/// What the client prints until it has ended well.
fn last_words(client: &mut Running) -> String {
    let said = std::io::read_to_string(client.0.stderr.take().unwrap()).unwrap();
    assert!(client.status().success(), "{said}");
    said
}

#[test]
fn an_idle_process_records_only_while_someone_is_attached() {
    let mut host = Host::start(&["serve", "2000"], None);
    assert_eq!(
        host.listed(),
        [&host.pid(), "idle", subject_path().to_str().unwrap(), "serve", "2000"]
    );
    let stuck = text(&host.run(&["stuck", "--pid", &host.pid()]).stderr);
    assert!(
        stuck.contains("partial: the process records nothing while nobody is attached"),
        "{stuck}"
    );

    for _ in 0..2 {
        assert!(!host.tell(""));
        assert!(host.assert_records().named("life").is_empty());
    }
    let said = last_words(&mut host.attach(&["--duration", "0.05 S"]));
    assert!(said.contains("for 50ms") && said.contains("slices that began before"), "{said}");

    // The session ends first.
    let mut client = host.attach(&[]);
    assert!(host.tell(""));
    drop(host.process.0.stdin.take());
    assert!(last_words(&mut client).contains("the process's session has ended"));
    assert!(host.process.status().success());
}

#[test]
fn a_flight_recorder_gives_the_client_what_is_open() {
    let host = Host::start(&["serve", "2000"], Some("1M"));
    let trace = host.assert_records();
    assert_eq!(trace.arguments("life"), ["port=80"]);
    assert!(trace.one("life").start < trace.named("step")[0].start);
    assert_eq!(host.listed()[1], "recording");
}

#[test]
fn a_process_that_dies_leaves_a_trace() {
    let mut host = Host::start(&["serve", "2000"], None);
    let mut client = host.attach(&[]);
    host.await_events();
    host.process.kill();
    host.process.status();
    assert!(last_words(&mut client).contains("lacks the last events"));
    assert!(!Decoded::load(host.path("trace")).named("step").is_empty());
    assert!(host.listed().is_empty());
}

#[test]
fn a_client_that_is_killed_or_stopped_is_dropped() {
    let mut host = Host::start(&["serve", "50000"], None);
    let killed = host.attach(&[]);
    assert!(host.tell(""));
    drop(killed);
    eventually("the killed client is forgotten", || !host.tell(""));
    host.path("")
        .read_dir()
        .unwrap()
        .flatten()
        .for_each(|it| drop(std::fs::remove_file(it.path())));

    let mut stalled = host.attach(&[]);
    set_paused(&stalled.0, true);
    eventually("the stalled client is dropped", || !host.tell(""));
    set_paused(&stalled.0, false);
    let said = std::io::read_to_string(stalled.0.stderr.take().unwrap()).unwrap();
    assert!(said.contains("ended early"), "{said}");

    host.assert_records();
    drop(host.process.0.stdin.take());
    assert!(host.process.status().success());
}

#[test]
fn mistakes_are_named() {
    let host = Host::start(&["serve", "1"], None);
    let (own, pid) = (std::process::id().to_string(), host.pid());
    let assert_refused = |arguments: &[&str], cause: &str| {
        let output = host.run(arguments);
        assert!(!output.status.success() && text(&output.stderr).contains(cause), "{output:?}");
    };
    assert_refused(&["stuck", "--pid", &own], "start it with SOLCO_LISTEN=1");
    assert_refused(&["record", "-o", "trace", "--pid", "2000000000"], "there is no process");
    assert_refused(&["record", "-o", "trace", "--pid", &pid, "-d", "10"], "with its unit");
    assert_refused(&["record", "-o", "trace", "--pid", &pid, "-c", "!t"], "write `-` to exclude");
    assert_refused(&["record", "-o", "trace", "--pid", &pid, "true"], "cannot be used with");
    assert!(!host.path("trace").exists());
}
