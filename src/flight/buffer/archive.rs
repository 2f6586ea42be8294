//! A file with all the packets that have gone into a buffer's history, for `solco record --keep-all`.
//!
//! It lasts only as long as that command. Each piece has the history's head after it and its length
//! in bytes, and then its packets. A piece is written before a checkpoint covers it.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::encode::Process;
use crate::os::Readers;
use crate::output::file::TraceFile;
use crate::report::Problems;

fn path_in(folder: &Path, process: &Process) -> PathBuf {
    folder.join(format!("{:x}-{}.archive", process.uuid, process.start_nanos))
}

pub(crate) struct ArchiveWriter {
    /// `None` after a failure.
    file: Option<TraceFile>,
    piece: Vec<u8>,
    problems: Problems,
}

impl ArchiveWriter {
    pub fn create(folder: &Path, process: &Process, problems: &Problems) -> Result<Self, Error> {
        let file =
            Some(TraceFile::create_new(&path_in(folder, process), Readers::Nobody, problems)?);
        Ok(Self { file, piece: Vec::new(), problems: problems.clone() })
    }

    pub(crate) fn append(&mut self, head: u64, packets: &[u8]) {
        let Some(file) = &mut self.file else { return };
        self.piece.clear();
        self.piece.extend([head, packets.len() as u64].map(u64::to_ne_bytes).as_flattened());
        self.piece.extend(packets);
        if let Err(cause) = file.write_all(&self.piece) {
            self.problems
                .note(Error::io("cannot keep all events, so only the latest are kept", &cause));
            self.file = None;
        }
    }
}

pub(crate) struct ArchiveReader {
    file: File,
    pieces: u64,
}

fn piece_head(file: &mut impl Read) -> io::Result<[u64; 2]> {
    let mut words = [[0; 8]; 2];
    file.read_exact(words.as_flattened_mut()).map(|()| words.map(u64::from_ne_bytes))
}

impl ArchiveReader {
    /// Fails unless the archive has everything up to the history's `head`.
    pub fn open(folder: &Path, process: &Process, head: u64) -> io::Result<Self> {
        let (mut file, mut pieces, mut reached) = (File::open(path_in(folder, process))?, 0, 0);
        while reached != head {
            let [next, bytes] = piece_head(&mut file)?;
            file.seek_relative(bytes.min(u32::MAX.into()) as i64)?;
            (reached, pieces) = (next, pieces + 1);
        }
        Ok(Self { file, pieces })
    }

    pub fn for_each_piece(&self, mut each: impl FnMut(&[u8])) -> io::Result<()> {
        let (mut file, mut piece) = (BufReader::new(&self.file), Vec::new());
        file.rewind()?;
        for _ in 0..self.pieces {
            let [_, bytes] = piece_head(&mut file)?;
            piece.clear();
            file.by_ref().take(bytes).read_to_end(&mut piece)?;
            each(&piece);
        }
        Ok(())
    }
}
