//! The thread that connects to the daemon, again and again, and passes its commands to the drain.
//!
//! The daemon hangs up on a producer that does not read, and the drain may be waiting for the
//! daemon. So reading has a thread of its own, which never waits for the drain.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use solco_format::proto::get_async_command_response::Cmd;
use solco_format::proto::{
    GetAsyncCommandResponse, InitializeConnectionRequest, InitializeConnectionResponse,
};

use super::address::{Address, VARIABLE};
use super::connection::{Connection, Method, Reply, decode, malformed};
use super::pages::Pages;
use super::sources::Sources;
use super::transport::DaemonTransport;
use crate::os::{self, Descriptor, Socket};
use crate::record::recorder::Recorder;
use crate::record::writer;
use crate::{Error, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A connection that ends sooner does not reset the back-off.
const HEALTHY: Duration = Duration::from_secs(1);
/// How long `stop` waits for a thread that is stuck in `connect`, which cannot be interrupted.
const STOP_PATIENCE: Duration = Duration::from_millis(200);
const MAX_WAITING_NEWS: usize = 1024;
/// Small pages waste least of the daemon's buffer on threads that record little.
const PAGE_BYTES: u32 = 4 << 10;
const BUFFER_BYTES: u32 = 2 << 20;

pub(super) enum ListenerMessage {
    Connected(Arc<Connection>, Sources),
    /// The commands of the consumers that were already recording have all come.
    CaughtUp,
    Transport(DaemonTransport),
    Command(Cmd),
    Disconnected(Error),
}

#[derive(Default)]
struct ListenerState {
    message: VecDeque<ListenerMessage>,
    socket: Option<Arc<Socket>>,
    is_stopped: bool,
    thread: Option<JoinHandle<()>>,
    has_ended: bool,
}

pub(crate) struct Listener {
    address: Address,
    producer_name: String,
    recorder: Arc<Recorder>,
    state: Mutex<ListenerState>,
    changed: Condvar,
}

impl Listener {
    pub(super) fn new(address: Address, producer_name: String, recorder: Arc<Recorder>) -> Self {
        Self { address, producer_name, recorder, state: Mutex::default(), changed: Condvar::new() }
    }

    pub(super) fn no_answer_yet(&self) -> Error {
        let message = format!("traced at {} has not answered yet: it may be stopped", self.address);
        Error::new(ErrorKind::Stalled, message)
    }

    pub fn spawn(self: &Arc<Self>) -> Result<(), Error> {
        let this = Arc::clone(self);
        let thread = os::spawn("solco-traced", move || this.run());
        let thread =
            thread.map_err(|cause| Error::io("cannot start the listener thread", &cause))?;
        self.state.lock().thread = Some(thread);
        Ok(())
    }

    pub(super) fn message_count(&self) -> usize {
        self.state.lock().message.len()
    }

    pub(super) fn next_message(&self) -> Option<ListenerMessage> {
        self.state.lock().message.pop_front()
    }

    /// Hangs up, and ends the thread.
    pub(super) fn stop(&self) {
        let mut state = self.state.lock();
        state.is_stopped = true;
        state.socket.take().inspect(|socket| socket.shut_down());
        self.changed.notify_all();
        let Some(thread) = state.thread.take() else { return };
        self.changed.wait_while_for(&mut state, |state| !state.has_ended, STOP_PATIENCE);
        if state.has_ended {
            drop(state);
            let _ = thread.join();
        }
    }

    fn run(&self) {
        writer::mute();
        let mut pause = FIRST_PAUSE;
        loop {
            let start = Instant::now();
            let (what, Err(cause)) = match self.address.connect() {
                Ok(socket) => ("lost the connection to", self.converse(Arc::new(socket))),
                Err(cause) => ("cannot connect to", Err(cause)),
            };
            if self.state.lock().socket.take().is_some() && start.elapsed() >= HEALTHY {
                pause = FIRST_PAUSE;
            }
            // If there is no room, an earlier report of the same kind is still waiting.
            let _ = self.post(ListenerMessage::Disconnected(self.explain(what, &cause)));

            let mut state = self.state.lock();
            self.changed.wait_while_for(&mut state, |state| !state.is_stopped, pause);
            if state.is_stopped {
                (state.has_ended, state.message) = (true, VecDeque::new());
                self.changed.notify_all();
                return;
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn explain(&self, what: &str, cause: &io::Error) -> Error {
        let what = format!("{what} traced at {}", self.address);
        match cause.kind() {
            io::ErrorKind::PermissionDenied => {
                Error::new(ErrorKind::Io, format!("{what}: {cause}; give this user access to it"))
            }
            _ => Error::io(what, cause)
                .and(format_args!("; start traced, or set {VARIABLE} to its producer socket")),
        }
    }

    fn post(&self, message: ListenerMessage) -> io::Result<()> {
        let mut state = self.state.lock();
        // The last place is for the message that the connection has ended.
        let spare = usize::from(!matches!(message, ListenerMessage::Disconnected(_)));
        if state.message.len() + spare >= MAX_WAITING_NEWS {
            return Err(malformed("commands faster than they could be carried out"));
        }
        state.message.push_back(message);
        self.recorder.wake_drain();
        Ok(())
    }

    /// Returns only with the reason why the connection ended.
    fn converse(&self, socket: Arc<Socket>) -> io::Result<std::convert::Infallible> {
        let mut state = self.state.lock();
        if state.is_stopped {
            return Err(io::ErrorKind::Interrupted.into());
        }
        state.socket = Some(Arc::clone(&socket));
        drop(state);
        let connection = Arc::new(Connection::bind(socket)?);
        let ending = self.listen(&connection);
        connection.close();
        ending
    }

    fn listen(&self, connection: &Arc<Connection>) -> io::Result<std::convert::Infallible> {
        let is_remote = initialize(connection, &self.producer_name)?;
        connection.ask(Method::GetAsyncCommand, &());
        let sources = Sources::register(connection);
        connection.ask(Method::Sync, &());
        self.post(ListenerMessage::Connected(Arc::clone(connection), sources))?;
        let mut has_caught_up = false;
        loop {
            let Reply { method, body, descriptor } = connection.receive()?;
            if method == Method::Sync && !std::mem::replace(&mut has_caught_up, true) {
                self.post(ListenerMessage::CaughtUp)?;
            } else if method == Method::GetAsyncCommand {
                match decode::<GetAsyncCommandResponse>(&body)?.cmd {
                    Some(Cmd::SetupTracing(setup)) => {
                        let page_kib = setup.shared_buffer_page_size_kb();
                        let pages = match descriptor {
                            _ if is_remote => None,
                            Some(descriptor) => {
                                Some(Pages::map(&Descriptor::adopt(descriptor.into()), page_kib)?)
                            }
                            None => return Err(malformed("no buffer, or no descriptor was free")),
                        };
                        self.post(ListenerMessage::Transport(DaemonTransport::new(
                            Arc::clone(connection),
                            pages,
                        )))?;
                    }
                    Some(command) => self.post(ListenerMessage::Command(command))?,
                    None => {}
                }
            }
        }
    }
}

/// Introduces this process, and returns whether the daemon cannot share memory with it.
fn initialize(connection: &Connection, name: &str) -> io::Result<bool> {
    let request = InitializeConnectionRequest {
        shared_memory_page_size_hint_bytes: Some(PAGE_BYTES),
        shared_memory_size_hint_bytes: Some(BUFFER_BYTES),
        producer_name: Some(name.to_owned()),
        sdk_version: Some(concat!("solco ", env!("CARGO_PKG_VERSION")).to_owned()),
    };
    connection.ask(Method::InitializeConnection, &request);
    let reply = connection.receive()?;
    if reply.method != Method::InitializeConnection {
        return Err(malformed("a reply to a call that was not made"));
    }
    Ok(decode::<InitializeConnectionResponse>(&reply.body)?.use_shmem_emulation())
}
