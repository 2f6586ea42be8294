//! The track uuids of spans and tasks.
//!
//! An end closes the top slice of its uuid, so a span has one to itself, and the viewer merges
//! them into the track that it draws. Describing that uuid is half of a span's bytes. So a span
//! that ends in the same batch borrows one that its sequence has described before. No destination
//! splits a batch, so a borrowed uuid can never pair a begin with the wrong end.

use super::key_map::{KeyMap, mix};
use super::sequence::{Sequence, Time};
use crate::record::layout::{Kind, Tag, Word, flag};
use crate::record::reader::Record;

/// Ids are given out in order, so those of one batch rarely collide. One that does only costs bytes.
const LOANS: usize = 1024;
/// Borrowed uuids are few, so 48 random bits keep them apart, and take only seven bytes.
const UUID_TOP_BIT: u64 = 1 << 48;
const NO_TRACK: u32 = u32::MAX;

/// A track as the viewer draws it.
struct DrawnTrack {
    key: u64,
    /// The fields of a descriptor, all but the uuid.
    description: Box<[u8]>,
    /// One bit for each of the 64 uuids that it lends.
    on_loan: u64,
    /// These hold while `epoch` is the current one.
    epoch: u64,
    first_uuid: u64,
    described: u64,
}

/// A span whose end is in the batch.
#[derive(Clone, Copy, Default)]
struct Loan {
    id: u64,
    batch: u64,
    /// These are set by its begin.
    uuid: u64,
    track: u32,
}

/// Where a span's begin goes.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub uuid: u64,
    pub needs_descriptor: bool,
    is_borrowed: bool,
}

#[derive(Default)]
pub(super) struct SpanTracks {
    tracks: Vec<DrawnTrack>,
    indices: KeyMap<u32>,
    loans: Vec<Loan>,
    batch: u64,
    scanned_batch: u64,
    /// Changes whenever the sequence may know other descriptors.
    epoch: u64,
}

impl SpanTracks {
    pub fn len(&self) -> usize {
        self.tracks.len()
    }

    pub fn start_batch(&mut self) {
        self.batch += 1;
        self.start_sequence();
    }

    pub fn start_sequence(&mut self) {
        self.epoch += 1;
    }

    /// The index of the track that `key` stands for.
    pub fn find_or_add(&mut self, key: u64, describe: impl FnOnce() -> Box<[u8]>) -> u32 {
        self.indices.get(key).copied().unwrap_or_else(|| {
            let (index, description) = (self.tracks.len() as u32, describe());
            let (on_loan, epoch, first_uuid, described) = Default::default();
            self.tracks.push(DrawnTrack {
                key,
                description,
                on_loan,
                epoch,
                first_uuid,
                described,
            });
            self.indices.insert(key, index);
            index
        })
    }

    #[inline(always)]
    pub fn description(&self, track: u32) -> &[u8] {
        self.tracks.get(track as usize).map_or(&[], |track| &track.description)
    }

    #[inline(never)]
    fn find_ends(&mut self, words: &[Word]) {
        self.scanned_batch = self.batch;
        self.loans.resize(LOANS, Loan::default());
        for record in Record::all(words) {
            if record.header.is(Kind::SpanEnd)
                && record.header.flags() & (flag::ALONE | flag::BOOT_TIME) == flag::ALONE
                && let Some(id) = record.leading_number(Tag::Place)
                && let Some(loan) = self.loans.get_mut(id as usize % LOANS)
            {
                *loan = Loan { id, batch: self.batch, uuid: 0, track: NO_TRACK };
            }
        }
    }

    #[inline(always)]
    fn loan(&mut self, id: u64) -> Option<&mut Loan> {
        let loan = self.loans.get_mut(id as usize % LOANS)?;
        (loan.id == id && loan.batch == self.batch).then_some(loan)
    }

    /// Chooses the uuid of the span `id`, for `begin` to confirm. The batch goes on with `rest`.
    #[inline(always)]
    pub fn place(
        &mut self,
        (track, id): (u32, u64),
        time: Time,
        rest: &[Word],
        sequence: &Sequence,
    ) -> Placement {
        if self.scanned_batch != self.batch {
            self.find_ends(rest);
        }
        // An earlier time could fall inside the last loan.
        if matches!(time, Time::Running(nanos) if nanos >= sequence.nanos)
            && self.loan(id).is_some()
            && let Some(track) = self.tracks.get_mut(track as usize)
            && let row @ ..64 = track.on_loan.trailing_ones()
        {
            if track.epoch != self.epoch {
                track.first_uuid =
                    (mix(track.key, sequence.seed) % UUID_TOP_BIT) & !63 | UUID_TOP_BIT;
                (track.epoch, track.described) = (self.epoch, 0);
            }
            let uuid = track.first_uuid + u64::from(row);
            let is_described = track.described >> row & 1 != 0 || sequence.tracks.contains(uuid);
            return Placement { uuid, needs_descriptor: !is_described, is_borrowed: true };
        }
        Placement { uuid: sequence.uuid(id), needs_descriptor: true, is_borrowed: false }
    }

    /// Notes that the begin has been written as `place` said.
    #[inline(always)]
    pub fn begin(
        &mut self,
        (index, id): (u32, u64),
        placement: Placement,
        sequence: &mut Sequence,
    ) {
        let Placement { uuid, needs_descriptor, is_borrowed: true } = placement else { return };
        if needs_descriptor {
            sequence.tracks.insert(uuid);
        }
        if let Some(loan) = self.loan(id) {
            (loan.uuid, loan.track) = (uuid, index);
        }
        if let Some(track) = self.tracks.get_mut(index as usize) {
            track.on_loan |= 1 << (uuid % 64);
            track.described |= 1 << (uuid % 64);
        }
    }

    /// The uuid of the span `id`, which is free for the next from here on.
    #[inline(always)]
    pub fn end(&mut self, id: u64, sequence: &Sequence) -> u64 {
        if let Some(&mut Loan { uuid, track, .. }) = self.loan(id)
            && let Some(track) = self.tracks.get_mut(track as usize)
        {
            track.on_loan &= !(1 << (uuid % 64));
            return uuid;
        }
        sequence.uuid(id)
    }
}
