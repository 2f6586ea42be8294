//! A long recording as a series of files, each of which loads alone.

use std::collections::VecDeque;
use std::path::PathBuf;

use super::Sink;
use super::file::{number_after_existing, numbered};
use super::stream::{Output, Stream};
use crate::Error;
use crate::encode::{Batch, Context, OpenSlices, Part, REPLAY_SEQUENCE_IDS, Tally};

/// Room for the starts of about 100,000 open spans.
const MAX_OPEN_WORDS: usize = 1 << 20;

pub(crate) struct Rotating {
    stream: Stream,
    open: OpenSlices,
    pattern: PathBuf,
    file_bytes: u64,
    files_kept: usize,
    /// This session's files, oldest first.
    files: VecDeque<PathBuf>,
    next_number: u64,
    /// `stream`'s byte count once the current file had its replayed begins.
    file_start: u64,
}

impl Rotating {
    /// `stream` makes the sink for the first file.
    pub fn new(
        pattern: PathBuf,
        file_bytes: u64,
        files_kept: usize,
        stream: impl FnOnce(Output) -> Stream,
    ) -> Result<Self, Error> {
        let mut next_number = number_after_existing(&pattern);
        let path = numbered(&pattern, &mut next_number);
        let mut stream = stream(Output::file(&path)?);
        stream.suit_file_size(file_bytes);
        let (open, files) = (OpenSlices::new(MAX_OPEN_WORDS), [path].into());
        Ok(Self {
            stream,
            open,
            pattern,
            file_bytes,
            files_kept,
            files,
            next_number,
            file_start: 0,
        })
    }

    fn rotate(&mut self, context: Context<'_>) {
        self.open.block += 1;
        let path = numbered(&self.pattern, &mut self.next_number);
        let next = Output::file(&path).inspect(|_| self.files.push_back(path));
        let mut replay = self.stream.encoder().sibling(REPLAY_SEQUENCE_IDS);
        replay.name_part(Part::File(self.open.block));
        replay.replay(self.open.all().cloned().collect(), context);
        self.stream.switch_to(next, replay.out.as_bytes());
        self.file_start = self.stream.bytes_written();
        // On a full disk the old files are all there is.
        while self.files.len() > self.files_kept && self.stream.flush().is_ok() {
            self.files.pop_front().into_iter().for_each(|old| drop(std::fs::remove_file(old)));
        }
    }
}

impl Sink for Rotating {
    fn take(&mut self, batch: Batch<'_>, context: Context<'_>) -> usize {
        let words = self.stream.take(batch, context);
        self.open.track(Batch { words: &batch.words[..words], ..batch }, context);
        self.open.closed.clear();
        words
    }

    /// Rotates before a batch, and not after one, so that no file is left without events.
    fn reach_possible_cut(&mut self, context: Context<'_>) {
        self.stream.reach_possible_cut(context);
        if self.stream.bytes_written() - self.file_start >= self.file_bytes
            && self.stream.flush().is_ok()
        {
            self.rotate(context);
        }
    }

    fn words_between_cuts(&self) -> Option<usize> {
        self.stream.words_between_cuts()
    }

    fn end_pass(&mut self, lost: u64, context: Context<'_>) {
        self.open.end_pass();
        self.stream.end_pass(lost, context);
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.stream.flush()
    }

    fn tally(&self) -> Tally {
        Tally { starts_not_kept: self.open.not_kept, ..self.stream.tally() }
    }

    fn bytes_written(&self) -> u64 {
        self.stream.bytes_written()
    }
}
