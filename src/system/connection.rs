//! Calls to the daemon's `ProducerPort` service, and the frames that carry them.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use prost::Message;
use solco_format::proto::IpcFrame;
use solco_format::proto::ipc_frame::{BindService, InvokeMethod, Msg};

use crate::os::Socket;

/// The daemon hangs up on a longer frame, and sends none.
pub(super) const MAX_FRAME_BYTES: usize = 128 << 10;

/// The variants have the names that the daemon lists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    InitializeConnection,
    GetAsyncCommand,
    RegisterDataSource,
    UpdateDataSource,
    RegisterTraceWriter,
    UnregisterTraceWriter,
    NotifyDataSourceStarted,
    NotifyDataSourceStopped,
    CommitData,
    Sync,
}

impl Method {
    const ALL: [Self; 10] = [
        Self::InitializeConnection,
        Self::GetAsyncCommand,
        Self::RegisterDataSource,
        Self::UpdateDataSource,
        Self::RegisterTraceWriter,
        Self::UnregisterTraceWriter,
        Self::NotifyDataSourceStarted,
        Self::NotifyDataSourceStopped,
        Self::CommitData,
        Self::Sync,
    ];

    /// Calls of one method are answered in order, so they can share a request id. 1 is the bind.
    fn request_id(self) -> u64 {
        self as u64 + 2
    }
}

pub(super) struct Reply {
    pub method: Method,
    pub body: Vec<u8>,
    pub descriptor: Option<OwnedFd>,
}

#[derive(Default)]
struct ConnectionState {
    /// How many `Sync` calls the daemon has answered.
    syncs: u64,
    is_closed: bool,
    /// Why this side hung up, if it did.
    fault: Option<io::Error>,
}

/// The listener receives. It also sends, until it hands the connection to the drain.
pub(super) struct Connection {
    socket: Arc<Socket>,
    service: Option<u32>,
    /// By `Method`.
    method_ids: [Option<u32>; Method::ALL.len()],
    state: Mutex<ConnectionState>,
    changed: Condvar,
}

pub(super) fn malformed(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it sent {what}"))
}

pub(super) fn decode<M: Message + Default>(bytes: &[u8]) -> io::Result<M> {
    M::decode(bytes).map_err(|cause| malformed(format_args!("a malformed message ({cause})")))
}

fn send_frame(socket: &Socket, request_id: u64, message: Msg) -> io::Result<()> {
    let frame = IpcFrame { request_id: Some(request_id), msg: Some(message) };
    let mut bytes = (frame.encoded_len() as u32).to_le_bytes().to_vec();
    frame.encode(&mut bytes).map_err(io::Error::other)?;
    socket.send_all(&bytes)
}

/// Reads no further than the frame, so a descriptor is never taken for another frame's.
fn receive_frame(socket: &Socket) -> io::Result<(IpcFrame, Option<OwnedFd>)> {
    let mut length = [0; 4];
    let early = socket.receive_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_FRAME_BYTES {
        return Err(malformed(format_args!("a frame of {length} bytes")));
    }
    let mut bytes = vec![0; length];
    let late = socket.receive_exact(&mut bytes)?;
    Ok((decode(&bytes)?, early.or(late)))
}

impl Connection {
    pub fn bind(socket: Arc<Socket>) -> io::Result<Self> {
        let service_name = Some("ProducerPort".to_owned());
        send_frame(&socket, 1, Msg::MsgBindService(BindService { service_name }))?;
        let reply = match receive_frame(&socket)?.0.msg {
            Some(Msg::MsgBindServiceReply(reply)) if reply.success() => reply,
            _ => return Err(io::Error::other("it takes no producers, like the consumer socket")),
        };
        let method_ids = Method::ALL.map(|method| {
            let name = format!("{method:?}");
            reply.methods.iter().find(|listed| listed.name() == name).and_then(|listed| listed.id)
        });
        // Without `UpdateDataSource`, which older daemons lack, only the category list goes stale.
        let is_missing = |method: &Method| {
            method_ids[*method as usize].is_none() && *method != Method::UpdateDataSource
        };
        if let Some(method) = Method::ALL.into_iter().find(is_missing) {
            return Err(io::Error::other(format!("it lacks {method:?}, so it is too old")));
        }
        let (state, changed) = Default::default();
        Ok(Self { socket, service: reply.service_id, method_ids, state, changed })
    }

    /// Calls `method`. Its replies come from `receive`.
    pub fn ask(&self, method: Method, arguments: &impl Message) {
        self.invoke(method, arguments, false);
    }

    /// Calls `method`, and wants no reply.
    pub fn tell(&self, method: Method, arguments: &impl Message) {
        self.invoke(method, arguments, true);
    }

    /// A failure closes the connection, which the listener then reports.
    fn invoke(&self, method: Method, arguments: &impl Message, drop_reply: bool) {
        let Some(id) = self.method_ids[method as usize] else { return };
        let call = InvokeMethod {
            service_id: self.service,
            method_id: Some(id),
            args_proto: Some(arguments.encode_to_vec()),
            drop_reply: Some(drop_reply),
        };
        if send_frame(&self.socket, method.request_id(), Msg::MsgInvokeMethod(call)).is_err() {
            self.close();
        }
    }

    /// Blocks until the next reply. Frames of kinds that a newer daemon may add are passed over.
    pub fn receive(&self) -> io::Result<Reply> {
        loop {
            let received = receive_frame(&self.socket);
            let (frame, descriptor) =
                received.map_err(|cause| self.state.lock().fault.take().unwrap_or(cause))?;
            let method = Method::ALL.into_iter().find(|it| it.request_id() == frame.request_id());
            match (frame.msg, method) {
                (Some(Msg::MsgRequestError(refusal)), _) => {
                    return Err(io::Error::other(format!("it said {:?}", refusal.error())));
                }
                (Some(Msg::MsgInvokeMethodReply(reply)), Some(method)) if !reply.success() => {
                    return Err(io::Error::other(format!("it refused {method:?}")));
                }
                (Some(Msg::MsgInvokeMethodReply(reply)), Some(method)) => {
                    if method == Method::Sync {
                        self.state.lock().syncs += 1;
                        self.changed.notify_all();
                    }
                    let body = reply.reply_proto.unwrap_or_default();
                    return Ok(Reply { method, body, descriptor });
                }
                _ => {}
            }
        }
    }

    /// Blocks until the daemon has dealt with every earlier call, or the connection has closed.
    pub fn sync(&self) {
        let mut state = self.state.lock();
        // The listener's own `Sync` comes first, and its answer must not pass for this one's.
        self.changed.wait_while(&mut state, |state| state.syncs == 0 && !state.is_closed);
        let before = state.syncs;
        drop(state);
        self.ask(Method::Sync, &());
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.syncs == before && !state.is_closed);
    }

    pub fn is_open(&self) -> bool {
        !self.state.lock().is_closed
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
        self.socket.shut_down();
    }

    /// Hangs up, and makes `receive` give `fault` as the reason.
    pub fn abandon(&self, fault: io::Error) {
        self.state.lock().fault = Some(fault);
        self.close();
    }
}
