//! A trace or a buffer that a command reads as items.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use solco_read::Reader;

use crate::buffer::Buffer;
use crate::pipe::Pipe;
use crate::terminal::{progress, say};

/// It can be read any number of times.
pub struct Input<'a> {
    pub path: &'a Path,
    pipe: Option<Pipe>,
}

/// One reading, with its progress on the terminal.
pub struct Reading {
    pub reader: Reader,
    progress: ProgressBar,
}

impl<'a> Input<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let pipe = || -> io::Result<Option<Pipe>> {
            let file = File::open(path)?;
            (!file.metadata()?.is_file()).then(|| Pipe::new(file)).transpose()
        };
        Ok(Self { path, pipe: pipe().with_context(|| format!("cannot read {path:?}"))? })
    }

    pub fn read(&self) -> Result<Reading> {
        let size =
            self.pipe.is_none().then(|| self.path.metadata()).transpose()?.map(|it| it.len());
        let (progress, title) = (progress("reading", size), format!("{:?}", self.path));
        let reader = match &self.pipe {
            Some(pipe) => Reader::new(progress.wrap_read(pipe.clone()), title)?,
            None if Buffer::is_at(self.path) => {
                Reader::new(io::Cursor::new(Buffer::trace_at(self.path)?), title)?
            }
            None => {
                let file = File::open(self.path).with_context(|| format!("cannot read {title}"))?;
                Reader::new(TwoPasses { file, progress: progress.clone(), bytes: 0 }, title)?
            }
        };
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
    file: File,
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
