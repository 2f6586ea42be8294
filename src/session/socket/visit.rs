//! Serves one client, on that client's own thread.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;

use super::protocol::{Description, Outcome, Request, head, kind};
use crate::drain::{self, Inspection, SamplerRequest, notes};
use crate::encode::Catalog;
use crate::os::LocalConnection;
use crate::read::buffer::Evidence;
use crate::record::writer;
use crate::session::control::{Control, Owner};
use crate::session::{Output, PATIENCE, environment};
use crate::{Report, clock, sample};

/// How often the thread checks that the session still runs.
const NAP: Duration = Duration::from_millis(20);
/// A request that takes more naps and reads than this is given up, after two seconds at most.
const MAX_TRIES: usize = 100;

struct Link {
    connection: LocalConnection,
    /// Keeps two threads' frames apart.
    turn: Mutex<()>,
}

impl Link {
    fn send(&self, kind: u8, body: &[u8]) -> io::Result<()> {
        let _turn = self.turn.lock();
        let sent = self.connection.write_all(&head(kind, body)?);
        // Nothing can follow half a frame.
        sent.and_then(|()| self.connection.write_all(body))
            .inspect_err(|_| self.connection.shut_down())
    }
}

/// The output's writer.
struct PacketWriter(Arc<Link>);

impl Write for PacketWriter {
    fn write(&mut self, packets: &[u8]) -> io::Result<usize> {
        self.0.send(kind::PACKETS, packets).map(|()| packets.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct Visit(Arc<Link>);

fn describe(control: &Control) -> Description {
    Description {
        name: control.process.name.clone(),
        command_line: control.command_line.clone(),
        is_recording: control.is_recording(),
        partial: notes::about_earlier_slices().into_iter().collect(),
        can_sample: sample::check_available().is_ok(),
    }
}

impl Visit {
    pub fn new(connection: LocalConnection) -> Self {
        Self(Arc::new(Link { connection, turn: Mutex::new(()) }))
    }

    /// Fails whatever its thread is waiting for.
    pub fn hang_up(&self) {
        self.0.connection.shut_down();
    }

    pub fn user(&self) -> Option<u32> {
        self.0.connection.user
    }

    /// It cannot block, since nothing has been sent yet.
    pub fn refuse(self, why: &str) {
        let _ = self.0.send(kind::REFUSAL, why.as_bytes());
        self.hang_up();
    }

    pub fn serve(self, control: Arc<Control>) {
        writer::mute();
        let served = self.read_request(&control).and_then(|request| match request {
            Request::Describe => Ok((kind::DESCRIPTION, describe(&control).encode_to_vec())),
            Request::Stuck { skips_native_stacks } => {
                Ok((kind::OPEN_SLICES, stuck(&control, skips_native_stacks)?))
            }
            Request::Record { categories, sampler_request } => {
                Ok((kind::OUTCOME, self.record(categories, sampler_request, &control)?))
            }
        });
        let (kind, body) = served.unwrap_or_else(|why| (kind::REFUSAL, why.into_bytes()));
        let _ = self.0.send(kind, &body);
        self.hang_up();
    }

    fn read_request(&self, control: &Control) -> Result<Request, String> {
        let (mut bytes, mut piece) = (Vec::new(), [0; 4096]);
        for _ in (0..MAX_TRIES).take_while(|_| control.is_running()) {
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
        control: &Arc<Control>,
    ) -> Result<Vec<u8>, String> {
        let categories = environment::expand_all(&categories);
        let output = Output::writer(PacketWriter(Arc::clone(&self.0))).categories(categories);
        let added = Arc::clone(control).add_output(output, Owner::Client(sampler_request));
        let output = added.map_err(|error| error.to_string())?;
        let _ = self.0.send(kind::DESCRIPTION, &describe(control).encode_to_vec());
        while control.is_running() && matches!(self.0.connection.read(&mut [0], NAP), Ok(None)) {}
        let has_session_ended = !control.is_running();
        let finished = output.finish().inspect_err(|_| self.0.connection.shut_down());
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

fn stuck(control: &Control, skips_native_stacks: bool) -> Result<Vec<u8>, String> {
    let inspection = control.drain.ask(PATIENCE, drain::Request::Inspect);
    let Inspection { records, not_kept, losses } = inspection.map_err(|error| error.to_string())?;
    let mut catalog = Catalog::default();
    catalog.refresh(&control.recorder.table);
    let (process, now) = (&control.process, clock::boot_nanos());
    let evidence = Evidence {
        records: &records,
        catalog: &catalog,
        process,
        losses,
        not_kept: (not_kept, ""),
        now,
    };
    let mut stuck = evidence.stuck();
    if !control.is_recording() {
        let why = "the process records nothing while nobody is attached, so it cannot know what is \
                   open: give it a flight recorder too, with SOLCO_BUFFER or `.in_memory`";
        stuck.partial = vec![why.to_owned()];
        stuck.partial.extend(stuck.locks.as_ref().and_then(|picture| picture.gap("")));
    }
    if !skips_native_stacks {
        stuck.add_native_stacks(process.pid, sample::native_stacks);
    }
    Ok(stuck.encode_to_vec())
}
