//! The names that a JIT gives its code in `/tmp/perf-PID.map`, a line of `START SIZE NAME` for each piece.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use solco_os::{Descriptor, procfs};

const MAX_PIECES: usize = 1 << 20;
const MAX_READ_BYTES: u64 = 256 << 20;

/// A process that may have such a file. It is noted while the process lives, and the file outlasts that.
pub struct JitProcess {
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub pid: u32,
    /// It has another pid and another `/tmp` in a container.
    paths: [PathBuf; 2],
    user: Option<u32>,
    /// An older file is from another process with the same pid.
    started: Option<SystemTime>,
}

impl JitProcess {
    pub fn new(pid: u32) -> Self {
        let inner = procfs::status_field(pid, "NSpid")
            .and_then(|it| Some(it.split_whitespace().last()?.to_owned()));
        let inside = format!("/proc/{pid}/root/tmp/perf-{}.map", inner.unwrap_or(pid.to_string()));
        let age =
            procfs::Stat::of(pid).map(|it| solco_os::boot_nanos().saturating_sub(it.start_nanos));
        // Files' times and the start's are both coarse.
        let started = age.and_then(|age| {
            SystemTime::now().checked_sub(Duration::from_nanos(age) + Duration::from_secs(1))
        });
        Self {
            pid,
            paths: [inside, format!("/tmp/perf-{pid}.map")].map(PathBuf::from),
            user: procfs::effective_user_of(pid),
            started,
        }
    }

    /// What its file has from `offset` on. Anyone can write to `/tmp`, so it must be the process's own.
    fn read(&self, offset: u64) -> Option<Vec<u8>> {
        let is_its = |it: &std::fs::Metadata| {
            it.is_file() && Some(it.uid()) == self.user && it.modified().ok() >= self.started
        };
        let (path, about) = self
            .paths
            .iter()
            .find_map(|path| Some((path, path.symlink_metadata().ok().filter(is_its)?)))?;
        let file = Descriptor::open_to_read(path).ok().filter(|_| about.len() > offset)?;
        file.read_from(offset, MAX_READ_BYTES).ok()
    }
}

#[derive(Default)]
pub struct JitNames {
    /// By their starts: their ends and names.
    pieces: BTreeMap<u64, (u64, String)>,
    read_bytes: u64,
}

impl JitNames {
    /// A later line replaces those that it overlaps, since code is freed and its place is used again.
    fn add(&mut self, line: &str) -> Option<()> {
        let mut parts = line.splitn(3, ' ');
        let mut number = || u64::from_str_radix(parts.next()?.trim_start_matches("0x"), 16).ok();
        let start = number()?;
        let end = start.checked_add(number()?).filter(|end| *end > start)?;
        while let Some((&old, _)) =
            self.pieces.range(..end).next_back().filter(|(_, (old_end, _))| *old_end > start)
        {
            self.pieces.remove(&old);
        }
        let name = parts.next().filter(|_| self.pieces.len() < MAX_PIECES)?;
        self.pieces.insert(start, (end, name.to_owned())).map(drop)
    }

    /// Takes in the lines that have been added to the file.
    pub fn catch_up(&mut self, process: &JitProcess) {
        let bytes = process.read(self.read_bytes).unwrap_or_default();
        let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        String::from_utf8_lossy(&bytes[..whole]).lines().for_each(|line| _ = self.add(line));
        self.read_bytes += whole as u64;
    }

    pub fn name_at(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.pieces.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }
}
