//! Lets a pipe be read more than once, by keeping what comes through it on disk.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

const MAX_BYTES: u64 = 2 << 30;

struct Kept {
    pipe: File,
    copy: File,
    bytes: u64,
}

/// It takes only as much from the pipe as is asked for, so what is no trace is refused at once.
#[derive(Clone)]
pub struct Pipe {
    kept: Arc<Mutex<Kept>>,
    position: u64,
}

impl Pipe {
    pub fn new(pipe: File) -> io::Result<Self> {
        let kept = Kept { pipe, copy: tempfile::tempfile()?, bytes: 0 };
        Ok(Self { kept: Arc::new(Mutex::new(kept)), position: 0 })
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        kept.copy.seek(SeekFrom::Start(self.position))?;
        let count = if self.position < kept.bytes {
            kept.copy.read(buffer)?
        } else if kept.bytes <= MAX_BYTES {
            let count = kept.pipe.read(buffer)?;
            kept.copy.write_all(&buffer[..count])?;
            kept.bytes += count as u64;
            count
        } else {
            let why = "a pipe may bring 2 GiB at most: put the trace in a file, or compress it";
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Pipe {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        if position != SeekFrom::Start(0) {
            return Err(io::ErrorKind::NotSeekable.into());
        }
        self.position = 0;
        Ok(0)
    }
}
