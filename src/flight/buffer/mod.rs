//! One mapping that holds the rings and the latest packets.
//!
//! A reader needs no help from the writer, which may be stopped or dead at any instruction. It
//! can rely on this order: the drain appends packets to the history, then publishes a checkpoint
//! that covers them, and only then releases their records in the rings. So every record is
//! either in the history up to a checkpoint, or in its ring after it.

mod archive;
mod blocks;
mod checkpoint;
mod file;
mod layout;
mod leftovers;
#[cfg(all(test, loom))]
mod models;

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};

pub(crate) use archive::{ArchiveReader, ArchiveWriter};
pub(crate) use blocks::{History, HistoryWriter, Segment};
pub(crate) use checkpoint::Checkpoint;
pub(crate) use layout::{Allocation, MAX_RINGS, Sizes, VERSION_WORD};

use crate::encode::Process;
use crate::os::{Descriptor, Region, RegionLease};
use crate::record::layout::Word;
use crate::record::ring::Ring;

/// A flight recorder's memory, divided into its parts.
pub struct Buffer {
    pub(super) header: Region,
    pub(crate) losses: Region,
    pub(crate) table: Region,
    pub(super) checkpoints: [Region; 2],
    /// The common ring, then the threads'.
    pub(crate) rings: Vec<Ring>,
    /// The same rings as plain words, for readers.
    pub(crate) ring_regions: Vec<Region>,
    pub(super) history: Region,
    pub(crate) process: Process,
    pub(super) source_locations: bool,
    /// The writer keeps it locked while it lives.
    file: Option<Descriptor>,
    /// Threads that recorded into it would otherwise keep all of it in memory.
    _lease: RegionLease,
}

/// An `Acquire` load, in the one form that Rust allows on a read-only mapping.
pub(crate) fn acquire(word: &AtomicU64) -> u64 {
    let value = word.load(Relaxed);
    fence(Acquire);
    value
}

/// Adds words to a checksum. Each step can be undone, so any one changed word shows.
#[inline(always)]
fn checksum(sum: u64, word: u64) -> u64 {
    sum.rotate_left(7).wrapping_add(word)
}

fn checksum_of(words: &[Word]) -> u64 {
    words.iter().map(|word| u64::from_ne_bytes(*word)).fold(1, checksum)
}

fn store(to: &[AtomicU64], from: &[Word]) {
    to.iter().zip(from).for_each(|(to, from)| to.store(u64::from_ne_bytes(*from), Relaxed));
}

fn load(from: &[AtomicU64]) -> impl Iterator<Item = Word> {
    from.iter().map(|word| word.load(Relaxed).to_ne_bytes())
}
