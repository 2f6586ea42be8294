//! Takes a stream's packets to its writer, at once or through a queue.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::{TraceFile, anchored};
use super::queue::Queue;
use crate::Error;
use crate::drain::Delivery;
use crate::os::{Descriptor, HAS_THREADS, Readers};
use crate::report::Problems;

/// A writer, and what to call it in an error. It is given up at its first error or panic.
pub(crate) struct NamedWriter {
    writer: Result<Box<dyn Write + Send>, Error>,
    name: String,
    /// False for a plain file, which takes data without anyone reading it.
    may_block: bool,
    /// A pipe that has had no reader yet. Until it has, `writer` is a stand-in that must get nothing.
    unopened: Option<PathBuf>,
}

impl NamedWriter {
    pub fn new(writer: Box<dyn Write + Send>) -> Self {
        let name = "the trace to its writer".to_owned();
        Self { writer: Ok(writer), name, may_block: true, unopened: None }
    }

    /// Replaces any file at `path`. It does not wait for a pipe's reader.
    pub fn create(path: &Path, problems: &Problems) -> Result<Self, Error> {
        if !Descriptor::is_pipe(path) {
            return Ok(Self::file(TraceFile::create(path, Readers::Anyone, problems)?, path));
        }
        Ok(match TraceFile::open_pipe(path)? {
            Some(file) => Self::file(file, path),
            None => Self { unopened: Some(anchored(path)), ..Self::new(Box::new(io::sink())) },
        })
    }

    pub fn file(file: TraceFile, path: &Path) -> Self {
        let (name, may_block) = (format!("trace file {path:?}"), !file.is_plain());
        Self { writer: Ok(Box::new(file)), name, may_block, unopened: None }
    }

    pub fn failed(error: Error) -> Self {
        Self { writer: Err(error), name: String::new(), may_block: false, unopened: None }
    }

    /// The pipe that it cannot write to yet. Such a writer needs a queue.
    pub fn unopened_pipe(&self) -> Option<&Path> {
        self.unopened.as_deref()
    }

    /// Opens that pipe if a reader has come.
    pub(super) fn look_for_reader(&mut self) {
        let Some(path) = &self.unopened else { return };
        match TraceFile::open_pipe(path) {
            Ok(None) => {}
            Ok(Some(file)) => *self = Self::file(file, path),
            Err(error) => *self = Self::failed(error),
        }
    }

    pub(super) fn status(&self) -> Result<(), Error> {
        self.writer.as_ref().map(drop).map_err(Error::clone)
    }

    /// Returns whether the writer still works.
    pub(super) fn attempt(&mut self, work: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> bool {
        let Ok(writer) = &mut self.writer else { return false };
        let result = catch_unwind(AssertUnwindSafe(|| work(writer)));
        if let Err(cause) = result.unwrap_or_else(|_| Err(io::Error::other("the writer panicked")))
        {
            let error = Error::io(format_args!("cannot write {}", self.name), &cause);
            let failed = std::mem::replace(&mut self.writer, Err(error));
            // A buffering writer tries once more as it is dropped.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(failed)));
        }
        self.writer.is_ok()
    }
}

pub(super) enum Transport {
    Direct(NamedWriter),
    Queued(Queue),
}

impl Transport {
    /// Takes whole packets that hold `events` events. Returns false if the destination has failed.
    pub fn send(&mut self, packets: &[u8], events: u64) -> bool {
        match self {
            Self::Direct(writer) => writer.attempt(|writer| writer.write_all(packets)),
            Self::Queued(queue) => queue.push(packets, events),
        }
    }

    pub fn flush(&mut self) {
        if let Self::Direct(writer) = self {
            writer.attempt(|writer| writer.flush());
        }
    }

    pub fn status(&self) -> Result<(), Error> {
        match self {
            Self::Direct(writer) => writer.status(),
            Self::Queued(queue) => queue.status(),
        }
    }

    pub fn stop_blocking(&mut self, sets_pace: bool) -> Result<(), Error> {
        if HAS_THREADS
            && let Self::Direct(writer @ NamedWriter { may_block: true, writer: Ok(_), .. }) = self
        {
            let queue = Queue::spawn(sets_pace)?;
            queue.deliver_to(std::mem::replace(writer, NamedWriter::new(Box::new(io::sink()))));
            *self = Self::Queued(queue);
        } else if let Self::Queued(queue) = self {
            queue.sets_pace = sets_pace;
        }
        Ok(())
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self, Self::Queued(queue) if queue.is_blocked())
    }

    pub fn delivery(&self) -> Option<Arc<dyn Delivery>> {
        if let Self::Queued(queue) = self { Some(queue.delivery()) } else { None }
    }
}
