//! Puts a session's parts together.

use std::sync::Arc;
use std::time::SystemTime;

use super::builder::Destination;
use super::control::{Claim, Control, Flight};
use super::drain::Drain;
use super::snapshots::Snapshots;
use super::{Session, SessionBuilder, Triggers, checks, environment, filter, metadata};
use crate::clock::{self, ClockMap};
use crate::encode::{Catalog, Context, Encoder, Options, Process};
use crate::output::Sink;
use crate::output::file::TraceFile;
use crate::output::history::{Buffer, BufferSink, Sizes};
use crate::output::problems::Problems;
use crate::output::rotating::Rotating;
use crate::output::stream::{NamedWriter, Stream};
use crate::record::recorder::{Recorder, Storage};
use crate::record::{ids, registry};
use crate::{Error, os};

const DEFAULT_RING_BYTES: usize = 4 << 20;

fn this_process(metadata: Vec<(String, String)>) -> Process {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Process {
        start_nanos: clock::boot_nanos(),
        start_unix_nanos: since_1970.as_nanos() as u64,
        pid: std::process::id(),
        name: os::process_name(),
        uuid: ids::salt(),
        metadata: metadata::collect(metadata),
    }
}

/// What a destination consists of.
struct Parts {
    storage: Storage,
    sink: Box<dyn Sink>,
    flight: Option<Flight>,
}

fn private_storage(ring_words: Option<usize>) -> Result<Storage, Error> {
    Storage::private(ring_words.unwrap_or(DEFAULT_RING_BYTES / 8)).map_err(|cause| {
        Error::io("cannot map memory for the rings (try a smaller ring size)", &cause)
    })
}

fn stream(settings: &SessionBuilder, process: Process, output: NamedWriter) -> Stream {
    let options = Options {
        first_sequence_id: Some(1),
        may_lose_packets: false,
        source_locations: settings.source_locations,
        continues_format_1: false,
        filter: None,
    };
    let mut stream = Stream::new(Encoder::new(options, process), output, settings.compress);
    settings.max_size.into_iter().for_each(|bytes| stream.limit(bytes));
    stream
}

fn flight_recorder(
    buffer: Buffer,
    triggers: Option<Triggers>,
    clock: &mut ClockMap,
    problems: &Problems,
) -> Result<Parts, Error> {
    let buffer = Arc::new(buffer);
    let snapshots =
        triggers.map(|it| Snapshots::start(Arc::clone(&buffer), it, problems)).transpose()?;
    let watch = snapshots.as_ref().and_then(Snapshots::watch);
    let max_block_nanos =
        snapshots.as_ref().and_then(|it| it.max_block_nanos()).unwrap_or(u64::MAX);
    // A reader needs the clock's rate even if the process dies before the first pass.
    clock.add(clock::read_both());
    let context = Context { catalog: &Catalog::default(), clock };
    let sink = Box::new(BufferSink::new(Arc::clone(&buffer), watch, max_block_nanos, context));
    Ok(Parts { storage: buffer.storage(), sink, flight: Some(Flight { buffer, snapshots }) })
}

pub(super) fn start(mut settings: SessionBuilder) -> Result<Session, Error> {
    let no_destination = "the session has no destination: call `.file(path)` before `.start()`";
    let destination = settings.destination.take().ok_or_else(|| Error::setting(no_destination))?;
    checks::combination(&settings, &destination)?;
    let filter = filter::parse(&settings.categories)?;
    let ring_words = settings.ring_size.map(checks::ring_words).transpose()?;
    clock::choose(environment::allows_cycle_counter()?);
    let claim = Claim::take()?;

    let mut clock = ClockMap::new(clock::read_both());
    let process = this_process(std::mem::take(&mut settings.metadata));
    let problems = Problems::default();
    let Parts { storage, sink, flight } = match destination {
        Destination::File(path) => {
            let (storage, stream) =
                (private_storage(ring_words)?, |output| stream(&settings, process, output));
            match settings.rotation {
                Some(limits) => {
                    let sink = Box::new(Rotating::new(&path, limits, &problems, stream)?);
                    Parts { storage, sink, flight: None }
                }
                None => {
                    let output = NamedWriter::file(TraceFile::create(&path, &problems)?, &path);
                    Parts { storage, sink: Box::new(stream(output)), flight: None }
                }
            }
        }
        Destination::Writer(writer) => {
            let stream = stream(
                &settings,
                process,
                NamedWriter(writer, "the trace to its writer".to_owned()),
            );
            Parts { storage: private_storage(ring_words)?, sink: Box::new(stream), flight: None }
        }
        Destination::Buffer(path, bytes) => {
            let sizes = Sizes::plan(bytes, ring_words, settings.max_threads)?;
            let buffer = match path {
                Some(path) => Buffer::create(&path, sizes, process, settings.source_locations),
                None => Buffer::in_memory(sizes, process, settings.source_locations),
            };
            flight_recorder(buffer?, settings.triggers.take(), &mut clock, &problems)?
        }
        #[cfg(all(feature = "system", unix))]
        Destination::System => {
            let storage = private_storage(ring_words)?;
            return super::system::start(claim, &settings, storage, clock, process);
        }
    };

    let recorder = Arc::new(Recorder::new(storage, settings.when_full));
    let drain = Drain::new(Arc::clone(&recorder), sink, clock, &settings);
    let control = Control::spawn(claim, drain, flight, problems)?;
    registry::activate(recorder, filter);
    Ok(Session::new(Some(control)))
}
