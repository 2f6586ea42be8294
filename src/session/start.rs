//! Checks the settings, and puts a session's parts together.

use std::sync::Arc;
use std::time::SystemTime;

use super::builder::Destination;
use super::control::{Claim, Control, Flight};
use super::drain::Drain;
use super::sampler::Sampler;
use super::snapshots::Snapshots;
use super::{Session, SessionBuilder, Triggers, environment, filter, metadata};
use crate::clock::{self, ClockMap};
use crate::encode::{Catalog, Context, Encoder, Options, Process};
use crate::record::recorder::{Recorder, Storage};
use crate::record::{ids, registry};
use crate::sink::Sink;
use crate::sink::buffer::{Buffer, BufferSink, Sizes};
use crate::sink::rotating::Rotating;
use crate::sink::stream::{Output, Stream};
use crate::{Error, os};

const DEFAULT_RING_BYTES: usize = 4 << 20;
const MIN_RING_BYTES: usize = 4 << 10;
const MAX_RING_BYTES: usize = 1 << 30;
const MIN_FILE_BYTES: u64 = 64 << 10;

fn ring_words(bytes: usize) -> Result<usize, Error> {
    let refuse = |why| Err(Error::setting(format!("ring size of {bytes} bytes is {why}")));
    match bytes {
        ..MIN_RING_BYTES => refuse("too small: use at least 4096 (4 KiB)"),
        MIN_RING_BYTES..=MAX_RING_BYTES => Ok(bytes.next_power_of_two() / 8),
        _ => refuse("too large: use at most 1073741824 (1 GiB)"),
    }
}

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

/// Refuses settings that the destination would ignore.
fn check_combination(settings: &SessionBuilder, destination: &Destination) -> Result<(), Error> {
    let is_buffer = matches!(destination, Destination::Buffer(..));
    let is_file = matches!(destination, Destination::File(_));
    let is_stream = is_file || matches!(destination, Destination::Writer(_));
    let (stream, buffer) = ("`.file` or `.writer`", "`.shared_memory` or `.in_memory`");
    for (name, is_set, suits, needs) in [
        ("compress", settings.compress, is_stream, stream),
        ("max_size", settings.max_size.is_some(), is_stream, stream),
        (
            "rotate",
            settings.rotation.is_some(),
            is_file && settings.max_size.is_none(),
            "`.file`, and no `max_size`",
        ),
        (
            "drain_threads",
            settings.drain_threads.is_some_and(|threads| threads > 1),
            is_stream && settings.max_size.is_none() && settings.rotation.is_none(),
            "`.file` or `.writer`, and no `max_size` or `rotate`",
        ),
        ("max_threads", settings.max_threads.is_some(), is_buffer, buffer),
        ("triggers", settings.triggers.is_some(), is_buffer, buffer),
    ] {
        if is_set && !suits {
            return Err(Error::setting(format!(
                "the setting `{name}` needs the destination {needs}"
            )));
        }
    }
    if let Some(bytes @ ..MIN_FILE_BYTES) =
        settings.max_size.or(settings.rotation.map(|(bytes, _)| bytes))
    {
        return Err(Error::setting(format!(
            "a file size of {bytes} bytes is too small: use at least 65536 (64 KiB)"
        )));
    }
    if let Some(threads @ (0 | 65..)) = settings.drain_threads {
        return Err(Error::setting(format!(
            "{threads} drain threads are not possible: use 1 to 64"
        )));
    }
    if matches!(settings.rotation, Some((_, 0))) {
        return Err(Error::setting("rotation must keep at least one file"));
    }
    settings.triggers.as_ref().map_or(Ok(()), Snapshots::check)
}

/// What a destination consists of.
struct Parts {
    storage: Storage,
    sink: Box<dyn Sink>,
    helpers: Vec<Stream>,
    flight: Option<Flight>,
}

impl Parts {
    fn streaming(storage: Storage, stream: Stream, drain_threads: Option<usize>) -> Self {
        let helpers = (1..drain_threads.unwrap_or(1)).map(|_| stream.helper()).collect();
        Self { storage, sink: Box::new(stream), helpers, flight: None }
    }
}

fn private_storage(ring_words: Option<usize>) -> Result<Storage, Error> {
    Storage::private(ring_words.unwrap_or(DEFAULT_RING_BYTES / 8)).map_err(|cause| {
        Error::io("cannot map memory for the rings (try a smaller ring size)", &cause)
    })
}

fn stream(settings: &SessionBuilder, process: Process, output: Output) -> Stream {
    let options = Options {
        first_sequence_id: Some(1),
        may_lose_packets: false,
        source_locations: settings.source_locations,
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
) -> Result<Parts, Error> {
    let buffer = Arc::new(buffer);
    let snapshots = triggers.map(|it| Snapshots::start(Arc::clone(&buffer), it)).transpose()?;
    let watch = snapshots.as_ref().and_then(Snapshots::watch);
    let max_block_nanos =
        snapshots.as_ref().and_then(|it| it.max_block_nanos()).unwrap_or(u64::MAX);
    // A reader needs the clock's rate even if the process dies before the first pass.
    clock.add(clock::read_both());
    let context = Context { catalog: &Catalog::default(), clock };
    let sink = Box::new(BufferSink::new(Arc::clone(&buffer), watch, max_block_nanos, context));
    Ok(Parts {
        storage: buffer.storage(),
        sink,
        helpers: Vec::new(),
        flight: Some(Flight { buffer, snapshots }),
    })
}

pub(super) fn start(mut settings: SessionBuilder) -> Result<Session, Error> {
    let no_destination = "the session has no destination: call `.file(path)` before `.start()`";
    let destination = settings.destination.take().ok_or_else(|| Error::setting(no_destination))?;
    check_combination(&settings, &destination)?;
    let filter = filter::parse(&settings.categories)?;
    let ring_words = settings.ring_size.map(ring_words).transpose()?;
    clock::choose(environment::allows_cycle_counter()?);
    let claim = Claim::take()?;

    let mut clock = ClockMap::new(clock::read_both());
    let process = this_process(std::mem::take(&mut settings.metadata));
    let Parts { storage, sink, helpers, flight } = match destination {
        Destination::File(path) => {
            let (storage, stream) =
                (private_storage(ring_words)?, |output| stream(&settings, process, output));
            match settings.rotation {
                Some((bytes, files)) => {
                    let sink = Box::new(Rotating::new(path, bytes, files, stream)?);
                    Parts { storage, sink, helpers: Vec::new(), flight: None }
                }
                None => {
                    Parts::streaming(storage, stream(Output::file(&path)?), settings.drain_threads)
                }
            }
        }
        Destination::Writer(writer) => {
            let stream =
                stream(&settings, process, Output(writer, "the trace to its writer".to_owned()));
            Parts::streaming(private_storage(ring_words)?, stream, settings.drain_threads)
        }
        Destination::Buffer(path, bytes) => {
            let sizes = Sizes::plan(bytes, ring_words, settings.max_threads)?;
            let buffer = match path {
                Some(path) => Buffer::create(&path, sizes, process, settings.source_locations),
                None => Buffer::in_memory(sizes, process, settings.source_locations),
            };
            flight_recorder(buffer?, settings.triggers, &mut clock)?
        }
        #[cfg(all(feature = "system", unix))]
        Destination::System => {
            let storage = private_storage(ring_words)?;
            return super::system::start(claim, &settings, storage, clock, process);
        }
    };

    let recorder = Arc::new(Recorder::new(storage, settings.when_full));
    let mut drain = Drain::new(Arc::clone(&recorder), sink, clock);
    helpers.into_iter().for_each(|helper| drain.add_helper(Box::new(helper)));
    drain.sampler = settings.process_counters.then(|| Sampler::start(&recorder));
    let control = Control::spawn(claim, drain, flight)?;
    registry::activate(recorder, filter);
    Ok(Session::new(Some(control)))
}
