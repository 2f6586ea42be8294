//! A trace or a buffer that a command reads as items.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use solco_read::Reader;

use crate::buffer::Buffer;
use crate::pipe::Pipe;
use crate::terminal::{progress, say};

/// It can be read any number of times, and is the same each time unless it is a file that grows.
pub struct Input<'a> {
    pub path: &'a Path,
    source: Source,
}

enum Source {
    File,
    Pipe(Pipe),
    /// A buffer's.
    Snapshot(Arc<[u8]>),
}

pub trait Bytes: Read + Seek + Send {}

impl<T: Read + Seek + Send> Bytes for T {}

/// One reading, with its progress on the terminal.
pub struct Reading {
    pub reader: Reader,
    progress: ProgressBar,
}

impl<'a> Input<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let cannot_read = || format!("cannot read {path:?}");
        let file = File::open(path).with_context(cannot_read)?;
        let source = if !file.metadata().with_context(cannot_read)?.is_file() {
            Source::Pipe(Pipe::new(file).with_context(cannot_read)?)
        } else if Buffer::is_at(path) {
            Source::Snapshot(Buffer::trace_at(path)?.into())
        } else {
            Source::File
        };
        Ok(Self { path, source })
    }

    /// What messages call it.
    pub fn title(&self) -> String {
        format!("{:?}", self.path)
    }

    pub fn bytes(&self) -> Result<Box<dyn Bytes>> {
        Ok(match &self.source {
            Source::File => Box::new(
                File::open(self.path).with_context(|| format!("cannot read {:?}", self.path))?,
            ),
            Source::Pipe(pipe) => Box::new(pipe.clone()),
            Source::Snapshot(trace) => Box::new(Cursor::new(Arc::clone(trace))),
        })
    }

    pub fn read(&self) -> Result<Reading> {
        let size = matches!(self.source, Source::File).then(|| self.path.metadata()).transpose()?;
        let progress = progress("reading", size.map(|it| it.len()));
        let input = TwoPasses { file: self.bytes()?, progress: progress.clone(), bytes: 0 };
        let mut reader = Reader::new(input, self.title())?;
        reader.decode_ahead();
        Ok(Reading { reader, progress })
    }
}

impl Reading {
    /// Takes the progress off the terminal, and prints the warnings, after `prefix`.
    pub fn finish(self, prefix: &str) -> Reader {
        self.progress.finish_and_clear();
        self.reader
            .warnings()
            .iter()
            .for_each(|warning| say(format_args!("warning: {prefix}{warning}")));
        self.reader
    }
}

/// Shows a quarter of the progress for the quick first time through the file, and the rest for the second.
struct TwoPasses {
    file: Box<dyn Bytes>,
    progress: ProgressBar,
    bytes: u64,
}

impl io::Read for TwoPasses {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, size) = (self.file.read(buffer)?, self.progress.length().unwrap_or(0));
        self.bytes += count as u64;
        self.progress
            .set_position(self.bytes.min(size) / 4 + self.bytes.saturating_sub(size) / 4 * 3);
        Ok(count)
    }
}

impl io::Seek for TwoPasses {
    fn seek(&mut self, position: io::SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

/// For an answer that rests on samples.
pub fn coverage_in_words(coverage: Option<f64>) -> String {
    let rest = ". The rest was in the kernel, which only a privileged user samples, or in threads that could not be sampled";
    match coverage {
        Some(share) => format!(
            "cover {:.0}% of the CPU time{}",
            100.0 * share,
            if share < 0.8 { rest } else { "" }
        ),
        None => "cover an unknown share of the CPU time".to_owned(),
    }
}
