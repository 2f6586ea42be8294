//! Files that are numbered after a pattern, as `run.0001.pftrace` is after `run.pftrace`.

use std::io;
use std::path::{Path, PathBuf};

use super::file::{TraceFile, anchored, with_part};
use crate::os::Readers;
use crate::report::Problems;
use crate::{Error, os};

pub(crate) struct Series {
    pattern: PathBuf,
    next_number: u64,
}

impl Series {
    /// Goes on after the highest number of any run, so that newer files sort after older ones.
    /// Also returns the files that are there, oldest first.
    pub fn resume(pattern: &Path, problems: &Problems) -> (Self, Vec<PathBuf>) {
        let mut series = Self { pattern: anchored(pattern), next_number: 1 };
        let folder = series.pattern.parent().unwrap_or(Path::new("."));
        let names = os::names_in(folder).unwrap_or_else(|cause| {
            problems.note(format_args!("cannot list the earlier files in {folder:?}: {cause}"));
            Vec::new()
        });
        let stem_bytes = series.pattern.file_stem().unwrap_or_default().len();
        let number_in = |name: &std::ffi::OsString| {
            let mut parts = name.as_encoded_bytes().get(stem_bytes..)?.split(|byte| *byte == b'.');
            let number = str::from_utf8(parts.nth(1)?).ok()?.parse::<u32>().ok()?.into();
            (series.path(number).file_name() == Some(name)).then_some(number)
        };
        let mut numbers: Vec<u64> = names.iter().filter_map(number_in).collect();
        numbers.sort_unstable();
        series.next_number += numbers.last().unwrap_or(&0);
        let existing = numbers.into_iter().map(|number| series.path(number)).collect();
        (series, existing)
    }

    fn path(&self, number: u64) -> PathBuf {
        with_part(&self.pattern, &format!("{number:04}"))
    }

    /// Whether another process is writing the latest file that is numbered after `pattern`.
    pub fn is_taken(pattern: &Path) -> bool {
        let (_, existing) = Self::resume(pattern, &Problems::default());
        // A file is locked just after it is made, and the one before it is still open then.
        existing.iter().rev().take(2).filter(|path| path.is_file()).any(|path| {
            os::Descriptor::open_to_read(path)
                .and_then(|it| it.is_locked_elsewhere())
                .unwrap_or(false)
        })
    }

    /// Makes the file with the next free number.
    pub fn create_next(
        &mut self,
        readers: Readers,
        problems: &Problems,
    ) -> Result<TraceFile, Error> {
        loop {
            let created = TraceFile::create_new(&self.path(self.next_number), readers, problems);
            let is_taken = |error: &Error| error.io_kind() == Some(io::ErrorKind::AlreadyExists);
            if created.as_ref().is_err_and(is_taken) {
                self.next_number += 1;
            } else {
                return created.inspect(|_| self.next_number += 1);
            }
        }
    }

    /// Lets the latest number be used again, since its file has been removed.
    pub fn step_back(&mut self) {
        self.next_number -= 1;
    }
}
