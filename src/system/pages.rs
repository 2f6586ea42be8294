//! The buffer that the daemon shares with this process.
//!
//! ```text
//! page   u32 state | u32 spare | 1, 2, 4, 7 or 14 chunks of one size
//! state  bits 28..31 which of those five layouts | 2 bits for each chunk, from bit 0
//! ```
//!
//! A page whose state is 0 belongs to the drain, the only writer. It fills the first chunk and
//! marks it complete with a `Release` store. The daemon copies the chunk once it is committed, and
//! sets the state back to 0. Nothing else is ever read from the buffer.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::connection::malformed;
use crate::os::{Descriptor, Region};

const PAGE_HEADER_BYTES: usize = 8;
const CHUNKS_BY_LAYOUT: [usize; 5] = [1, 2, 4, 7, 14];
const COMPLETE: u64 = 3;
/// Several times what any daemon grants.
const MAX_BYTES: u64 = 256 << 20;

pub(super) struct Pages {
    words: Region,
    page_bytes: usize,
    /// The page that came back last is on top, so a light load touches little memory.
    free: Vec<u32>,
    /// Oldest first, which is the order in which the daemon gives them back.
    lent: VecDeque<u32>,
}

impl Pages {
    pub fn map(file: &Descriptor, page_kib: u32) -> io::Result<Self> {
        let (bytes, page_bytes) = (file.metadata()?.len(), u64::from(page_kib) << 10);
        if !matches!(page_kib, 4 | 8 | 16 | 32 | 64) || !(page_bytes..=MAX_BYTES).contains(&bytes) {
            let what = format_args!("a buffer of {bytes} bytes in pages of {page_kib} KiB");
            return Err(malformed(what));
        }
        let words = Region::of_file(file, true)?;
        let count = (words.len() as u64 * 8 / page_bytes) as u32;
        let (free, lent) = ((0..count).rev().collect(), VecDeque::new());
        Ok(Self { words, page_bytes: page_bytes as usize, free, lent })
    }

    pub fn count(&self) -> usize {
        self.free.len() + self.lent.len()
    }

    pub fn largest_chunk(&self) -> usize {
        self.page_bytes - PAGE_HEADER_BYTES
    }

    fn first_word(&self, page: u32) -> usize {
        page as usize * self.page_bytes / 8
    }

    /// Puts `chunk` into a free page, if there is one, and returns the page.
    pub fn put(&mut self, chunk: &[u8]) -> Option<u32> {
        while let Some(&page) = self.lent.front()
            && u64::from_le(self.words[self.first_word(page)].load(Acquire)) as u32 == 0
        {
            self.free.extend(self.lent.pop_front());
        }
        let page = self.free.pop()?;
        self.lent.push_back(page);

        let (state, body) = self.words[self.first_word(page)..].split_first()?;
        let (whole, rest) = chunk.as_chunks();
        for (to, from) in body.iter().zip(whole) {
            to.store(u64::from_ne_bytes(*from), Relaxed);
        }
        if !rest.is_empty() {
            let mut last = [0; 8];
            last[..rest.len()].copy_from_slice(rest);
            body[whole.len()].store(u64::from_ne_bytes(last), Relaxed);
        }
        // The daemon keeps a chunk's unused bytes too, so take the smallest size that fits.
        let fits = |chunks: &&usize| (self.largest_chunk() / **chunks) & !3 >= chunk.len();
        let layout = CHUNKS_BY_LAYOUT.iter().take_while(fits).count() as u64;
        state.store((layout << 28 | COMPLETE).to_le(), Release);
        Some(page)
    }
}

#[cfg(all(test, loom))]
mod models {
    use solco_test_atomics::{explore, spawn};

    use super::*;

    #[test]
    fn the_daemon_finds_each_chunk_whole() {
        explore(|| {
            let words = Region::anonymous(512).unwrap();
            let mut pages = Pages {
                words: words.clone(),
                page_bytes: 4096,
                free: vec![0],
                lent: VecDeque::new(),
            };
            let drain = spawn(move || {
                [1, 2]
                    .into_iter()
                    .filter(|it| pages.put(&u64::to_ne_bytes(*it)).is_some())
                    .collect::<Vec<_>>()
            });
            let mut copied = Vec::new();
            let mut copy = || {
                if words[0].load(Acquire) & COMPLETE == COMPLETE {
                    copied.push(words[1].load(Relaxed));
                    words[0].store(0, Release);
                }
            };
            copy();
            let written = drain.join().unwrap();
            copy();
            assert_eq!(copied, written);
        });
    }
}
