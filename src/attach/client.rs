//! The command's end of the socket.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use solco_format::sampling::SamplerRequest;
use solco_format::stuck::Stuck;

pub use super::protocol::{Description, Outcome};
use super::protocol::{MAX_REQUEST_BYTES, Request, kind, read_frame};
use crate::drain::Categories;
use crate::os::{self, LocalConnection};
use crate::{Error, ErrorKind};

/// Longer than the process waits for its own drain.
const PATIENCE: Duration = Duration::from_secs(8);
/// A description needs nothing but the socket's threads.
const DESCRIBE_PATIENCE: Duration = Duration::from_secs(1);

/// One request to a process, and its answers.
pub struct Connection {
    pid: u32,
    socket: BufReader<Incoming>,
    body: Vec<u8>,
}

/// Fails if nothing comes for `patience`.
struct Incoming {
    connection: Arc<LocalConnection>,
    patience: Duration,
}

impl Read for Incoming {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let start = os::Instant::now();
        // A signal can end a wait early.
        while let Some(left) = self.patience.checked_sub(start.elapsed()) {
            if let Some(length) = self.connection.read(bytes, left.min(PATIENCE))? {
                return Ok(length);
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

/// What comes during a recording.
pub enum Frame<'a> {
    /// The recording has begun.
    Begun(Description),
    /// Whole packets.
    Packets(&'a [u8]),
    /// The recording has ended, and all its packets have come.
    Ended(Outcome),
}

/// Ends a recording from any thread.
pub struct Stop(Arc<LocalConnection>);

impl Stop {
    /// The remaining frames still come.
    pub fn stop(&self) {
        self.0.say_done();
    }

    /// Stops waiting for them.
    pub fn give_up(&self) {
        self.0.shut_down();
    }
}

/// The listening processes of this user, or of all for root, each with its description or why it gave none. The sockets
/// of dead ones are removed.
#[allow(clippy::type_complexity)]
pub fn list() -> Result<Vec<(u32, Result<Description, Error>)>, Error> {
    let pids = os::listening_processes().map_err(|cause| Error::explained(&cause))?;
    let ask = |pid| Some((pid, Connection::open(pid, &Request::Describe, DESCRIBE_PATIENCE).ok()?));
    let asked = pids.into_iter().filter_map(ask);
    let mut listed: Vec<_> =
        asked.map(|(pid, mut it)| (pid, it.message(kind::DESCRIPTION))).collect();
    // A forked child keeps its dead parent's socket open.
    listed.retain(|(pid, description)| description.is_ok() || os::process_exists(*pid));
    Ok(listed)
}

/// What is open in process `pid`.
pub fn stuck(pid: u32) -> Result<Stuck, Error> {
    let ask = |skips_native_stacks| -> Result<Stuck, Error> {
        let request = Request::Stuck { skips_native_stacks };
        Connection::open(pid, &request, 4 * PATIENCE)?.message(kind::OPEN_SLICES)
    };
    // Reading debug info takes tens of megabytes, so the process does that only if this one may not look.
    let mut stuck = ask(true)?;
    // In another pid namespace, its threads have other ids.
    if stuck.pid == pid
        && !stuck.has_native_stacks
        && let Some(threads) = crate::sample::native_stacks(pid)
    {
        stuck.add_native_stacks(threads);
    }
    if stuck.has_native_stacks { Ok(stuck) } else { ask(false) }
}

/// What the flight recorder of process `pid` holds, as a trace.
pub fn snapshot(pid: u32) -> Result<Vec<u8>, Error> {
    let mut connection = Connection::open(pid, &Request::Snapshot, 4 * PATIENCE)?;
    while connection.read()? != kind::PACKETS {}
    Ok(connection.body)
}

/// What process `pid` says of itself.
pub fn describe(pid: u32) -> Result<Description, Error> {
    Connection::open(pid, &Request::Describe, PATIENCE)?.message(kind::DESCRIPTION)
}

fn not_listening(pid: u32) -> Error {
    let message = match os::process_exists(pid) {
        false => format!("there is no process {pid}: `solco ps` lists those that listen"),
        true => format!(
            "process {pid} is not listening {}: start it with SOLCO_LISTEN=1 if it calls \
             `Session::from_env`, or give its session `.listen(true)`, and run this command as the \
             same user or as root. `solco record --stacks` can sample it without that",
            os::place_of_listeners()
        ),
    };
    Error::new(ErrorKind::Io, message)
}

impl Connection {
    fn open(pid: u32, request: &Request, patience: Duration) -> Result<Self, Error> {
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::NotFound => not_listening(pid),
            _ => Error::explained(&io::Error::new(
                cause.kind(),
                format!("cannot reach process {pid}: {cause}"),
            )),
        };
        let connection = Arc::new(LocalConnection::to_process(pid).map_err(failed)?);
        // A process that refuses may have hung up by now, and its reason is still there to read.
        let _ = connection.write_all(&request.to_frame().map_err(failed)?);
        Ok(Self {
            pid,
            socket: BufReader::new(Incoming { connection, patience }),
            body: Vec::new(),
        })
    }

    /// Starts a recording of process `pid`.
    pub fn record(
        pid: u32,
        categories: &str,
        sampler_request: SamplerRequest,
    ) -> Result<(Self, Stop), Error> {
        Categories::parse(categories)?;
        if categories.len() > MAX_REQUEST_BYTES - 16 {
            return Err(Error::setting(
                "the category filter is too long: keep it under 16,000 bytes",
            ));
        }
        let own = Self::open(
            pid,
            &Request::Record { categories: categories.to_owned(), sampler_request },
            PATIENCE,
        )?;
        let stop = Arc::clone(&own.socket.get_ref().connection);
        Ok((own, Stop(stop)))
    }

    /// The recording's next frame.
    pub fn next_frame(&mut self) -> Result<Frame<'_>, Error> {
        loop {
            match self.read()? {
                kind::PACKETS => return Ok(Frame::Packets(&self.body)),
                kind::OUTCOME => return self.decode().map(Frame::Ended),
                kind::DESCRIPTION => {
                    // A quiet program sends nothing.
                    self.socket.get_mut().patience = Duration::MAX;
                    return self.decode().map(Frame::Begun);
                }
                _ => {}
            }
        }
    }

    fn failure(&self, cause: &io::Error) -> Error {
        use io::ErrorKind::*;
        let (pid, is_alive) = (self.pid, os::process_exists(self.pid));
        let message = match cause.kind() {
            _ if !is_alive => format!("process {pid} has ended"),
            TimedOut => format!("process {pid} does not answer: it may be stopped"),
            UnexpectedEof | ConnectionReset => {
                format!("the connection to process {pid} ended early")
            }
            _ => format!("cannot read from process {pid}: {cause}"),
        };
        Error::new(ErrorKind::Io, message)
    }

    fn read(&mut self) -> Result<u8, Error> {
        match read_frame(&mut self.socket, &mut self.body).map_err(|cause| self.failure(&cause))? {
            kind::REFUSAL => {
                let why = String::from_utf8_lossy(&self.body);
                Err(Error::new(ErrorKind::Io, format!("process {} refused: {why}", self.pid)))
            }
            kind => Ok(kind),
        }
    }

    fn decode<T: Message + Default>(&self) -> Result<T, Error> {
        T::decode(self.body.as_slice()).map_err(|cause| self.failure(&io::Error::other(cause)))
    }

    fn message<T: Message + Default>(&mut self, kind: u8) -> Result<T, Error> {
        while self.read()? != kind {}
        self.decode()
    }
}
