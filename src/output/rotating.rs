//! A long recording as a series of files, each of which loads alone.

use std::path::{Path, PathBuf};

use solco_format::description::Start;

use super::retention::Retention;
use super::series::Series;
use super::stream::{self, Stream};
use super::transport::NamedWriter;
use crate::drain::{DrainView, Needs, Sink};
use crate::encode::{Batch, Context, Part, REPLAY_SEQUENCE_IDS, Tally};
use crate::os::Readers;
use crate::report::Problems;
use crate::{Error, os};

pub(crate) struct Rotating {
    stream: Stream,
    series: Series,
    retention: Retention,
    file_bytes: u64,
    /// The boot time at which the last whole pass began. The next file has no event that is older.
    last_pass: u64,
    /// `stream`'s byte count once the current file had its replayed begins.
    file_start: u64,
    /// After a failure, a new file is tried once in each pass.
    has_tried: bool,
    /// The file after a failure, and how many events came before it. On a full disk the old files
    /// are all there is, so it takes the place of one only once it has events of its own.
    on_trial: Option<(PathBuf, u64)>,
    problems: Problems,
}

impl Rotating {
    /// `stream` makes the sink for the first file.
    pub fn new(
        pattern: &Path,
        file_bytes: u64,
        files_kept: usize,
        problems: &Problems,
        stream: impl FnOnce(NamedWriter) -> Stream,
    ) -> Result<Self, Error> {
        let (mut series, earlier) = Series::resume(pattern, problems);
        let file = series.create_next(Readers::Anyone, problems)?;
        let path = file.path().to_owned();
        let mut stream = stream(NamedWriter::file(file, &path));
        stream.suit_file_size(file_bytes);
        // At once, so that the next run knows the file even if this one dies now.
        stream.write_out();
        let mut sink = Self {
            last_pass: stream.encoder().process().start_nanos,
            stream,
            series,
            retention: Retention::new(earlier, files_kept),
            file_bytes,
            file_start: 0,
            has_tried: false,
            on_trial: None,
            problems: problems.clone(),
        };
        sink.keep_unless_failed(path);
        Ok(sink)
    }

    fn rotate(&mut self, view: DrainView<'_>) {
        self.stream.end_part();
        self.judge_trial();
        self.on_trial.take().into_iter().for_each(|(path, _)| self.keep_unless_failed(path));
        let gap = self.stream.flush().err();
        // A number is left out for a gap, so that `solco merge` does not join the files across it.
        self.stream.part += 1 + u64::from(gap.is_some());
        let file = match self.series.create_next(Readers::Anyone, &self.problems) {
            Ok(file) => file,
            Err(_) if gap.is_some() => return,
            Err(error) => return self.stream.switch_to(NamedWriter::failed(error), &[]),
        };
        let path = file.path().to_owned();
        let mut replay = self.stream.encoder().sibling(REPLAY_SEQUENCE_IDS);
        let start = Start { nanos: self.last_pass, ..replay.process().start() };
        replay.describe_start(Part::File(self.stream.part), start);
        stream::replay(&mut replay, view);
        self.stream.starts_not_kept = view.live.lock().not_kept();
        self.stream.switch_to(NamedWriter::file(file, &path), replay.out.as_bytes());
        self.file_start = self.stream.bytes_written();
        match gap {
            Some(cause) => {
                self.problems.note(format_args!("events are missing before {path:?}: {cause}"));
                self.on_trial = Some((path, self.stream.tally().written));
            }
            None => self.keep_unless_failed(path),
        }
    }

    fn judge_trial(&mut self) {
        let has_events = |(_, before): &mut (_, u64)| self.stream.tally().written > *before;
        if let Some((path, _)) = self.on_trial.take_if(has_events) {
            self.retention.add(path, &self.problems);
        } else if let Some((path, _)) = self.on_trial.take_if(|_| self.stream.flush().is_err()) {
            self.keep_unless_failed(path);
        }
    }

    /// `path` is the current file, which has no events yet.
    fn keep_unless_failed(&mut self, path: PathBuf) {
        if self.stream.flush().is_ok() {
            self.retention.add(path, &self.problems);
        } else if os::remove(&path).is_ok() {
            self.series.step_back();
        }
    }
}

impl Sink for Rotating {
    fn start(&mut self, view: DrainView<'_>) {
        self.stream.start(view);
        self.file_start = self.stream.bytes_written();
    }

    fn take(&mut self, batch: Batch<'_>, context: Context<'_>) {
        self.stream.take(batch, context);
    }

    /// Rotates before a batch, and not after one, so that no file is left without events.
    fn reach_possible_cut(&mut self, view: DrainView<'_>) {
        self.stream.reach_possible_cut(view);
        let is_due = match self.stream.flush() {
            Ok(()) => self.stream.bytes_written() - self.file_start >= self.file_bytes,
            Err(_) => !std::mem::replace(&mut self.has_tried, true),
        };
        if is_due {
            self.rotate(view);
        }
    }

    fn needs(&self) -> Needs {
        self.stream.needs()
    }

    fn end_pass(&mut self, lost: u64, view: DrainView<'_>) {
        self.has_tried = false;
        self.last_pass = view.context.clock.nanos(view.start_ticks);
        self.stream.end_pass(lost, view);
        self.judge_trial();
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.stream.flush()
    }

    fn close(&mut self, gaps: Vec<String>, view: DrainView<'_>) -> Result<(), Error> {
        self.stream.close(gaps, view)
    }

    fn tally(&self) -> Tally {
        Tally {
            starts_not_kept: self.stream.starts_not_kept.max(self.stream.tally().starts_not_kept),
            ..self.stream.tally()
        }
    }
}
