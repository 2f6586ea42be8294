//! Perfetto's own trace processor. Each load costs about a second of CPU time.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::decoded::{Allowed, Decoded};
use crate::is_long_run;

/// The path of a script in `tools/perfetto`.
pub fn perfetto_tool(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tools/perfetto").join(name)
}

/// A trace, loaded in the real trace processor.
pub struct Trace {
    /// `None` if `tp-serve` runs it.
    process: Option<Child>,
    questions: Box<dyn Write + Send>,
    answers: BufReader<Box<dyn Read + Send>>,
}

impl Trace {
    /// Loads a trace in which the processor must find no error, loss or rejected event.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>) -> Self {
        Self::start(path.as_ref(), &["--strict"])
    }

    /// Loads a trace that may report data loss, but no other problem.
    #[track_caller]
    pub fn load_lossy(path: impl AsRef<Path>) -> Self {
        Self::start(path.as_ref(), &["--strict", "--allow-loss"])
    }

    /// Loads a ring buffer that has wrapped. Its oldest packets lack those that they depend on,
    /// so they may be skipped, but there may be no error.
    #[track_caller]
    pub fn load_overwritten(path: impl AsRef<Path>) -> Self {
        Self::start(path.as_ref(), &["--check", "--allow-loss"])
    }

    /// Like `load`, for a trace with sampled stacks or thread states, which the decoder does not know.
    #[track_caller]
    pub fn load_sampled(path: impl AsRef<Path>) -> Self {
        Self::spawn(path.as_ref(), &["--strict"])
    }

    /// Loads another producer's trace, whatever the processor finds wrong in it.
    #[track_caller]
    pub fn load_foreign(path: impl AsRef<Path>) -> Self {
        Self::spawn(path.as_ref(), &[])
    }

    #[track_caller]
    fn start(path: &Path, flags: &[&str]) -> Self {
        let mut trace = Self::spawn(path, flags);
        if is_long_run() {
            Decoded::read(path, Allowed::ANYTHING).assert_agrees_with(&mut trace);
        }
        trace
    }

    #[track_caller]
    fn spawn(path: &Path, flags: &[&str]) -> Self {
        let flags = [&["--json", "--stdin"], flags].concat();
        let mut trace = match std::env::var("SOLCO_TEST_TP_ADDRESS") {
            Ok(address) => Self::served_at(&address, path, &flags),
            Err(_) => Self::in_child(path, &flags),
        };
        assert_eq!(trace.one::<i64>("select 1"), 1);
        trace
    }

    #[track_caller]
    fn in_child(path: &Path, flags: &[&str]) -> Self {
        let mut command = Command::new(perfetto_tool("tp"));
        let process =
            command.args(flags).arg(path).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process =
            process.expect("cannot run tools/perfetto/tp; tools/test installs what it needs");
        let (questions, answers) = (process.stdin.take().unwrap(), process.stdout.take().unwrap());
        Self {
            process: Some(process),
            questions: Box::new(questions),
            answers: BufReader::new(Box::new(answers)),
        }
    }

    #[track_caller]
    fn served_at(address: &str, path: &Path, flags: &[&str]) -> Self {
        let (mut socket, bytes) =
            (TcpStream::connect(address).unwrap(), std::fs::read(path).unwrap());
        socket.set_nodelay(true).unwrap();
        writeln!(socket, "{} {}", bytes.len(), flags.join(" ")).unwrap();
        socket.write_all(&bytes).unwrap();
        let answers = BufReader::new(Box::new(socket.try_clone().unwrap()) as _);
        Self { process: None, questions: Box::new(socket), answers }
    }

    /// The rows of a query: tuples, or plain values if it has one column. Give each column a
    /// name of its own.
    #[track_caller]
    pub fn rows<T: DeserializeOwned>(&mut self, sql: &str) -> Vec<T> {
        let mut line = String::new();
        // If this fails, so does the read, with a better message.
        let _ = writeln!(self.questions, "{}", sql.replace('\n', " "));
        self.answers.read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "the trace processor failed (see its message above) at: {sql}");
        let rows: Vec<Map<String, Value>> = serde_json::from_str(&line).unwrap();
        let convert = |row: Map<String, Value>| {
            let mut cells: Vec<Value> = row.into_values().collect();
            let row = if cells.len() == 1 { cells.remove(0) } else { cells.into() };
            T::deserialize(&row).unwrap_or_else(|error| panic!("{error} in row {row} of: {sql}"))
        };
        rows.into_iter().map(convert).collect()
    }

    /// The only row of a query.
    #[track_caller]
    pub fn one<T: DeserializeOwned>(&mut self, sql: &str) -> T {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "the number of rows of: {sql}");
        rows.remove(0)
    }

    /// `select count(*) from` this.
    #[track_caller]
    pub fn count(&mut self, from: &str) -> u64 {
        self.one(&format!("select count(*) from {from}"))
    }

    /// Each row of a query as one line, with `|` between the cells.
    #[track_caller]
    pub fn lines(&mut self, sql: &str) -> Vec<String> {
        fn show(value: &Value) -> String {
            match value {
                Value::Array(cells) => cells.iter().map(show).collect::<Vec<_>>().join("|"),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            }
        }
        self.rows(sql).iter().map(show).collect()
    }

    /// The slices that meet `condition`, in order, indented by depth. Unfinished ones end in `…`.
    #[track_caller]
    pub fn tree(&mut self, condition: &str) -> Vec<String> {
        self.rows(&format!(
            "select printf('%*s', 2 * depth, '') || name || iif(dur < 0, '…', '') as line
             from slice where {condition} order by ts, id"
        ))
    }

    /// The arguments of the slices named `name`, as sorted `key=value`.
    #[track_caller]
    pub fn arguments(&mut self, name: &str) -> Vec<String> {
        self.rows(&format!(
            "select substr(key, 7) || '=' || display_value as pair from slice join args using (arg_set_id)
             where name = '{name}' and key glob 'debug.*' order by slice.id, key"
        ))
    }

    /// The number of events that the viewer's warning says were lost.
    #[track_caller]
    pub fn reported_loss(&mut self) -> u64 {
        self.one("select coalesce(sum(value), 0) from stats where severity = 'data_loss'")
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.questions = Box::new(std::io::sink());
        self.process.iter_mut().for_each(|process| _ = process.wait());
    }
}
