//! Serves one client, on that client's own thread.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use solco_format::sampling::SamplerRequest;

use super::Attachable;
use super::protocol::{Outcome, Request, head, kind};
use crate::os::LocalConnection;
use crate::record::writer;
use crate::{Report, sample};

/// How often the thread checks that the session still runs.
const NAP: Duration = Duration::from_millis(20);
/// A request that takes more naps and reads than this is given up, after two seconds at most.
const MAX_TRIES: usize = 100;

struct ClientLink {
    connection: LocalConnection,
    /// Keeps two threads' frames apart.
    turn: Mutex<()>,
}

impl ClientLink {
    fn send(&self, kind: u8, body: &[u8]) -> io::Result<()> {
        let _turn = self.turn.lock();
        let sent = self.connection.write_all(&head(kind, body)?);
        // Nothing can follow half a frame.
        sent.and_then(|()| self.connection.write_all(body))
            .inspect_err(|_| self.connection.shut_down())
    }
}

/// The output's writer.
struct PacketWriter(Arc<ClientLink>);

impl Write for PacketWriter {
    fn write(&mut self, packets: &[u8]) -> io::Result<usize> {
        self.0.send(kind::PACKETS, packets).map(|()| packets.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct ServedClient(Arc<ClientLink>);

impl ServedClient {
    pub fn new(connection: LocalConnection) -> Self {
        Self(Arc::new(ClientLink { connection, turn: Mutex::new(()) }))
    }

    /// Fails whatever its thread is waiting for.
    pub fn hang_up(&self) {
        self.0.connection.shut_down();
    }

    /// It cannot block, since nothing has been sent yet.
    pub fn refuse(self, why: &str) {
        let _ = self.0.send(kind::REFUSAL, why.as_bytes());
        self.hang_up();
    }

    pub fn serve(self, session: Arc<dyn Attachable>) {
        writer::mute();
        let served = self.read_request(&*session).and_then(|request| match request {
            Request::Describe => Ok((kind::DESCRIPTION, session.describe().encode_to_vec())),
            Request::Snapshot => {
                Ok((kind::PACKETS, session.snapshot().map_err(|error| error.to_string())?))
            }
            Request::Stuck { skips_native_stacks } => {
                let mut stuck = session.stuck().map_err(|error| error.to_string())?;
                if !skips_native_stacks && let Some(threads) = sample::native_stacks(stuck.pid) {
                    stuck.add_native_stacks(threads);
                }
                Ok((kind::OPEN_SLICES, stuck.encode_to_vec()))
            }
            Request::Record { categories, sampler_request } => {
                Ok((kind::OUTCOME, self.record(categories, sampler_request, &session)?))
            }
        });
        let (kind, body) = served.unwrap_or_else(|why| (kind::REFUSAL, why.into_bytes()));
        let _ = self.0.send(kind, &body);
        self.hang_up();
    }

    fn read_request(&self, session: &dyn Attachable) -> Result<Request, String> {
        let (mut bytes, mut piece) = (Vec::new(), [0; 4096]);
        for _ in (0..MAX_TRIES).take_while(|_| session.is_running()) {
            match self.0.connection.read(&mut piece, NAP) {
                Ok(None) => continue,
                Ok(Some(0)) | Err(_) => break,
                Ok(Some(length)) => bytes.extend(&piece[..length]),
            }
            if let Some(request) = Request::parse(&bytes)? {
                return Ok(request);
            }
        }
        Err("no whole request came".to_owned())
    }

    /// Records until the client sends anything more or hangs up, or the session ends.
    fn record(
        &self,
        categories: String,
        sampler_request: SamplerRequest,
        session: &Arc<dyn Attachable>,
    ) -> Result<Vec<u8>, String> {
        let writer = Box::new(PacketWriter(Arc::clone(&self.0)));
        let added = Arc::clone(session).record_to(writer, &categories, sampler_request);
        let detach = added.map_err(|error| error.to_string())?;
        let _ = self.0.send(kind::DESCRIPTION, &session.describe().encode_to_vec());
        while session.is_running() && matches!(self.0.connection.read(&mut [0], NAP), Ok(None)) {}
        let has_session_ended = !session.is_running();
        let finished = detach().inspect_err(|_| self.0.connection.shut_down());
        let Report {
            events_written,
            events_lost,
            mut problems,
            misnested_scopes,
            sampling,
            heap,
            ..
        } = finished.map_err(|error| error.to_string())?;
        problems.extend(misnested_scopes.iter().map(ToString::to_string));
        let sampling = sampling.map(|it| it.to_string()).unwrap_or_default();
        let heap = heap.map(|it| it.to_string()).unwrap_or_default();
        Ok(Outcome { events_written, events_lost, problems, has_session_ended, sampling, heap }
            .encode_to_vec())
    }
}
