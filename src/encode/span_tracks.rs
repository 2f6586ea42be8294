//! The track uuids of spans and tasks.
//!
//! An end closes the top slice of its uuid, so a span has one to itself, and the viewer merges
//! them into the track that it draws. Describing that uuid is half of a span's bytes. So a span
//! that ends in the same batch borrows one that its sequence has described before. No destination
//! splits a batch, so a borrowed uuid can never pair a begin with the wrong end.

use solco_format::field::track_event;
use solco_format::hash::mix;

use super::key_map::KeyMap;
use super::sequence::Sequence;
use super::wire::spread;
use crate::record::layout::{BARE_WORDS, Header, Kind, Word, flag};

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
    first: Borrowed,
    described: u64,
}

/// A borrowed uuid, as the eight bytes of a TrackEvent's `track_uuid` field.
#[derive(Clone, Copy, Default)]
pub(super) struct Borrowed(pub u64);

impl Borrowed {
    /// The first of 64 in a row.
    fn first(hash: u64) -> Self {
        let uuid = (hash % UUID_TOP_BIT) & !63 | UUID_TOP_BIT;
        let varint = u64::from(spread(uuid as u32)) | u64::from(spread((uuid >> 28) as u32)) << 32;
        Self((varint | 0x8080_8080_8080) << 8 | u64::from(track_event::TRACK_UUID << 3))
    }

    #[inline(always)]
    fn nth(self, row: u32) -> Self {
        Self(self.0 + (u64::from(row) << 8))
    }

    /// Its bit among those 64.
    #[inline(always)]
    fn bit(self) -> u64 {
        1 << ((self.0 >> 8) % 64)
    }

    pub fn uuid(self) -> u64 {
        let [_key, varint @ ..] = self.0.to_le_bytes();
        varint.iter().rfold(0, |uuid, byte| uuid << 7 | u64::from(byte & 0x7f))
    }
}

/// A span whose end is in the batch.
#[derive(Clone, Copy, Default)]
struct BorrowedUuid {
    id: u64,
    batch: u64,
    /// These are set by its begin.
    uuid: Borrowed,
    track: u32,
}

#[derive(Default)]
pub(super) struct SpanTracks {
    tracks: Vec<DrawnTrack>,
    indices: KeyMap<u32>,
    loans: Vec<BorrowedUuid>,
    batch: u64,
    /// How many words at the end of the batch have not been searched for ends.
    unsearched: usize,
    /// Changes with each batch and each sequence. What a sequence was seen to know holds that long.
    pub epoch: u64,
}

impl SpanTracks {
    pub fn len(&self) -> usize {
        self.tracks.len()
    }

    pub fn start_batch(&mut self) {
        (self.batch, self.unsearched) = (self.batch + 1, usize::MAX);
        self.start_sequence();
    }

    pub fn start_sequence(&mut self) {
        self.epoch += 1;
    }

    /// The index of the track that `key` stands for.
    pub fn find_or_add(&mut self, key: u64, describe: impl FnOnce() -> Box<[u8]>) -> u32 {
        self.indices.get(key).copied().unwrap_or_else(|| {
            let (index, description) = (self.tracks.len() as u32, describe());
            let (on_loan, epoch, first, described) = Default::default();
            self.tracks.push(DrawnTrack { key, description, on_loan, epoch, first, described });
            self.indices.insert(key, index);
            index
        })
    }

    #[inline(always)]
    pub fn description(&self, track: u32) -> &[u8] {
        self.tracks.get(track as usize).map_or(&[], |track| &track.description)
    }

    /// Notes the ends in `rest`, the rest of the batch, up to that of the span `wanted`. It goes no further, because each
    /// step waits for a load, and those from another core's cache are slow.
    #[inline(always)]
    fn find_ends(&mut self, wanted: u64, rest: &[Word]) {
        const LONE_END: Header = Header::new(Kind::SpanEnd, 0, flag::ALONE);
        const KIND_AND_FLAGS: u64 = 0xff | ((flag::ALONE | flag::BOOT_TIME) as u64) << 48;
        if self.loans.is_empty() {
            self.loans.resize(LOANS, BorrowedUuid::default());
        }
        let Some(loans) = self.loans.first_chunk_mut::<LOANS>() else { return };
        let mut words = &rest[rest.len().saturating_sub(self.unsearched)..];
        self.unsearched = 0;
        // An end starts with its track id, and a shorter rest of the batch holds none.
        while let Some([header, _, _, id]) =
            words.first_chunk().map(|it| it.map(u64::from_ne_bytes))
            && let Some(rest) = words.get(Header(header).words().max(BARE_WORDS)..)
        {
            words = rest;
            if header & KIND_AND_FLAGS == LONE_END.0 {
                let loan = &mut loans[id as usize % LOANS];
                // A span whose begin has been written may still need its place.
                if loan.batch != self.batch || loan.track == NO_TRACK {
                    (loan.id, loan.batch, loan.track) = (id, self.batch, NO_TRACK);
                }
                if id == wanted {
                    self.unsearched = rest.len();
                    return;
                }
            }
        }
    }

    #[inline(always)]
    fn loan(&mut self, id: u64) -> Option<&mut BorrowedUuid> {
        let loan = self.loans.get_mut(id as usize % LOANS)?;
        (loan.id == id && loan.batch == self.batch).then_some(loan)
    }

    /// Lends the span `id` a uuid of `track`, if its end is in `rest`, the rest of the batch. Its
    /// begin must be no earlier than the sequence's clock, or it could fall inside the last loan.
    ///
    /// Also says whether the sequence has described the uuid.
    #[inline(always)]
    pub fn lend(
        &mut self,
        index: u32,
        id: u64,
        rest: &[Word],
        sequence: &Sequence,
    ) -> Option<(Borrowed, bool)> {
        if self.loan(id).is_none() {
            self.find_ends(id, rest);
        }
        let (loan, track) =
            (self.loans.get_mut(id as usize % LOANS)?, self.tracks.get_mut(index as usize)?);
        if loan.id != id || loan.batch != self.batch {
            return None;
        }
        if track.epoch != self.epoch {
            track.first = Borrowed::first(mix(track.key, sequence.seed));
            (track.epoch, track.described) = (self.epoch, 0);
        }
        let row @ ..64 = track.on_loan.trailing_ones() else { return None };
        (loan.uuid, loan.track) = (track.first.nth(row), index);
        let (uuid, bit) = (loan.uuid, loan.uuid.bit());
        track.on_loan |= bit;
        if track.described & bit == 0 && sequence.tracks.contains(uuid.uuid()) {
            track.described |= bit;
        }
        Some((uuid, track.described & bit != 0))
    }

    /// Undoes `lend`, for a begin that was not written after all.
    #[cold]
    pub fn cancel(&mut self, id: u64) {
        self.take_back(id);
        self.loan(id).into_iter().for_each(|loan| loan.track = NO_TRACK);
    }

    /// The uuid that the span `id` has borrowed, if any. It is free for the next from here on.
    #[inline(always)]
    pub fn take_back(&mut self, id: u64) -> Option<Borrowed> {
        let BorrowedUuid { uuid, track, .. } = *self.loan(id)?;
        self.tracks.get_mut(track as usize)?.on_loan &= !uuid.bit();
        Some(uuid)
    }
}
