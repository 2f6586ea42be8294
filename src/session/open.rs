//! Opens an output's destination, and makes the sink for it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::Output;
use super::control::MainOutput;
use super::output::{Destination, SiblingName};
use super::plan::Settings;
use crate::drain::{Interests, Sink, StreamSink};
use crate::encode::{Encoder, Options, Process, SEQUENCE_IDS};
use crate::flight::buffer::{Allocation, ArchiveWriter, Buffer, MAX_RINGS, Sizes};
use crate::flight::{BufferSink, Snapshots};
use crate::output::file::{anchored, beside};
use crate::output::rotating::Rotating;
use crate::output::series::Series;
use crate::output::stream::Stream;
use crate::output::transport::NamedWriter;
use crate::record::recorder::{Recorder, Storage};
use crate::report::Problems;
use crate::{Error, os};

const DEFAULT_RING_WORDS: usize = 512 << 10;

/// Whether the file was written during this process's life: by an earlier session, by a parent that
/// has exited, or by the program before an `exec`.
fn is_of_this_run(path: &Path) -> bool {
    // A file's time is coarse, and only Linux tells a process's age.
    static LATEST: Mutex<Option<PathBuf>> = Mutex::new(None);
    // Sessions start one at a time, so it is locked only in a child that was forked meanwhile.
    let earlier = LATEST.try_lock().ok().and_then(|mut latest| latest.replace(anchored(path)));
    let age = os::process_age();
    let Some(found) = path.metadata().ok().filter(|it| it.is_file() && it.len() != 0) else {
        return false;
    };
    let since_written = found.modified().ok().and_then(|time| time.elapsed().ok());
    earlier == Some(anchored(path))
        || since_written.zip(age).is_some_and(|(since, age)| since < age)
}

/// Calls `open` with `path`, or with a name beside it.
fn at_own_path<T>(
    path: &Path,
    when: SiblingName,
    open: impl Fn(&Path) -> Result<T, Error>,
) -> Result<T, Error> {
    match when {
        SiblingName::Never => open(path),
        SiblingName::IfTaken if is_of_this_run(path) => open(&beside(path)),
        SiblingName::IfTaken => open(path)
            .or_else(|error| if error.is_path_taken { open(&beside(path)) } else { Err(error) }),
        SiblingName::Always => open(&beside(path)),
    }
}

/// The sink of a file or a writer.
pub(super) fn stream(
    output: Output,
    process: &Process,
    source_locations: bool,
    problems: &Problems,
) -> Result<Box<dyn Sink>, Error> {
    let stream = |writer| {
        let options = Options {
            first_sequence_id: Some(SEQUENCE_IDS),
            may_lose_packets: false,
            source_locations,
            continues_format_1: false,
            has_thread_states: true,
            filter: None,
        };
        let encoder = Encoder::new(options, process.starting_now());
        let mut stream = Stream::new(encoder, writer, output.compress);
        output.max_size.into_iter().for_each(|bytes| stream.limit(bytes));
        stream
    };
    match (output.destination, output.rotation) {
        (Destination::File(path), Some((file_bytes, files_kept))) => {
            at_own_path(&path, output.beside, |path| {
                if output.beside == SiblingName::IfTaken && Series::is_taken(path) {
                    return Err(Error::path_taken(format!("another process is rotating {path:?}")));
                }
                Ok(Box::new(Rotating::new(path, file_bytes, files_kept, problems, stream)?) as _)
            })
        }
        (Destination::File(path), None) => at_own_path(&path, output.beside, |path| {
            let writer = NamedWriter::create(path, problems)?;
            let needs_queue = writer.unopened_pipe().is_some();
            let mut stream = stream(writer);
            if needs_queue {
                stream.stop_blocking(true)?;
            }
            Ok(Box::new(stream) as _)
        }),
        (Destination::Writer(writer), _) => Ok(Box::new(stream(NamedWriter::new(writer)))),
        _ => Err(Error::setting("only the main output can be a flight recorder or the daemon")),
    }
}

/// The memory that the session records into. A flight recorder's buffer holds it, so that it
/// outlives the process.
pub(super) fn storage(
    main: Option<&Output>,
    has_others: bool,
    settings: &Settings,
    process: &Process,
) -> Result<(Storage, Option<Arc<Buffer>>), Error> {
    let ring_words = settings.ring_words.unwrap_or(DEFAULT_RING_WORDS);
    let Some(Output { destination: Destination::Buffer(path, bytes), beside, .. }) = main else {
        return Ok((Storage::private(ring_words).map_err(no_memory)?, None));
    };
    let mut sizes = Sizes::plan(*bytes, settings.ring_words, settings.max_threads)?;
    if settings.sampler_request.heap {
        sizes = sizes.with_room_for_heap();
    }
    if settings.sampler_request.is_any() {
        sizes = sizes.with_room_for_code();
    }
    let mut allocation = Allocation::AtStart;
    if settings.is_sparse {
        allocation = Allocation::AsWritten;
    } else if has_others {
        allocation = Allocation::LargeRings(ring_words);
    }
    let buffer = match path {
        Some(path) => at_own_path(path, *beside, |path| {
            Buffer::create(path, sizes, allocation, process.clone(), settings.source_locations)
        })?,
        None => {
            if has_others {
                sizes = sizes.with_larger_rings(ring_words);
            }
            Buffer::in_memory(sizes, process.clone(), settings.source_locations)?
        }
    };
    let mut storage = buffer.storage();
    if (settings.max_threads.is_none() || has_others) && os::HAS_THREADS {
        storage = storage
            .with_rings_outside(ring_words, MAX_RINGS - buffer.rings.len())
            .map_err(no_memory)?;
    }
    Ok((storage, Some(Arc::new(buffer))))
}

/// What the main output's sink is made from.
pub(super) struct Surroundings<'a> {
    pub settings: &'a Settings,
    pub process: &'a Process,
    pub recorder: &'a Arc<Recorder>,
    #[cfg_attr(not(all(feature = "system", unix)), allow(dead_code))]
    pub interests: &'a Arc<Interests>,
}

/// The main output's sink. `parts` has its filter and its buffer, and gets the rest.
pub(super) fn main_sink(
    output: Output,
    parts: &mut MainOutput,
    around: &Surroundings<'_>,
) -> Result<Box<dyn Sink>, Error> {
    let (Surroundings { settings, process, recorder, .. }, problems) = (around, &parts.problems);
    #[cfg(all(feature = "system", unix))]
    if let Destination::System = output.destination {
        let limit = parts.filter.get_mut().categories.take().map(super::system::limit);
        let sink = crate::system::SystemSink::new(
            recorder,
            Arc::clone(around.interests),
            limit.as_ref().map(|it| Arc::clone(&it.wants)),
            settings.source_locations,
            (*process).clone(),
        )?;
        parts.filter.get_mut().categories = limit;
        parts.daemon = Some(Arc::clone(&sink.status));
        parts.daemon_listener = Some(Arc::clone(&sink.listener));
        return Ok(Box::new(sink));
    }
    let Some(buffer) = &parts.buffer else {
        return stream(output, process, settings.source_locations, problems);
    };
    let archive = settings.archives.as_ref().map(|it| ArchiveWriter::create(it, process, problems));
    let archive = archive.and_then(|made| made.inspect_err(|error| problems.note(error)).ok());
    let start = |it| Snapshots::start(Arc::clone(buffer), Arc::clone(recorder), it, problems);
    parts.snapshots =
        settings.triggers.clone().filter(|_| os::HAS_THREADS).map(start).transpose()?;
    let (has_heap, snapshots) = (settings.sampler_request.heap, parts.snapshots.as_ref());
    Ok(Box::new(BufferSink::new(Arc::clone(buffer), has_heap, snapshots, archive)))
}

fn no_memory(cause: std::io::Error) -> Error {
    Error::io("cannot map memory for the rings", &cause)
}
