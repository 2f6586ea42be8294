//! Checks the settings, and puts a session's parts together.

use std::sync::Arc;
use std::time::SystemTime;

use super::builder::Destination;
use super::control::{Claim, Control};
use super::drain::Drain;
use super::sampler::Sampler;
use super::{Session, SessionBuilder, environment, filter, metadata};
use crate::clock::{self, ClockMap};
use crate::encode::{Encoder, Options, Process};
use crate::record::recorder::{Recorder, Storage};
use crate::record::{ids, registry};
use crate::sink::Sink;
use crate::sink::file::TraceFile;
use crate::sink::stream::Stream;
use crate::{Error, os};

const DEFAULT_RING_BYTES: usize = 4 << 20;
const MIN_RING_BYTES: usize = 4 << 10;
const MAX_RING_BYTES: usize = 1 << 30;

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

pub(super) fn start(settings: SessionBuilder) -> Result<Session, Error> {
    let no_destination = "the session has no destination: call `.file(path)` before `.start()`";
    let destination = settings.destination.ok_or_else(|| Error::setting(no_destination))?;
    let filter = filter::parse(&settings.categories)?;
    let ring_words = ring_words(settings.ring_size.unwrap_or(DEFAULT_RING_BYTES))?;
    clock::choose(environment::allows_cycle_counter()?);
    let claim = Claim::take()?;

    let (process, clock) = (this_process(settings.metadata), ClockMap::new(clock::read_both()));
    let storage = Storage::private(ring_words).map_err(|cause| {
        Error::io("cannot map memory for the rings (try a smaller ring size)", &cause)
    })?;
    let options = Options {
        first_sequence_id: Some(1),
        may_lose_packets: false,
        source_locations: settings.source_locations,
        filter: None,
    };
    let stream =
        |writer, name| Stream::new(Encoder::new(options, process), writer, name, settings.compress);
    let sink: Box<dyn Sink> = match destination {
        Destination::File(path) => {
            Box::new(stream(Box::new(TraceFile::create(&path)?), format!("trace file {path:?}")))
        }
        Destination::Writer(writer) => {
            Box::new(stream(writer, "the trace to its writer".to_owned()))
        }
    };

    let recorder = Arc::new(Recorder::new(storage, settings.when_full));
    let mut drain = Drain::new(Arc::clone(&recorder), sink, clock);
    drain.sampler = settings.process_counters.then(|| Sampler::start(&recorder));
    let control = Control::spawn(claim, drain)?;
    registry::activate(recorder, filter);
    Ok(Session::new(Some(control)))
}
