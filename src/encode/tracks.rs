//! Track uuids and descriptors.

use super::Pen;
use super::catalog::Site;
use super::proto::track_descriptor::{ChildTracksOrdering, SiblingMergeBehavior};
use super::proto::{CounterDescriptor, TrackDescriptor};
use super::wire::field::{self, descriptor};
use crate::record::layout::{Group, Tag};
use crate::record::reader::{Field, Record};

/// A sequence that has described this many tracks forgets them, and describes them again.
const MAX_REMEMBERED_TRACKS: usize = 4096;

/// Keeps tracks of different sorts apart when they have the same name.
#[derive(Clone, Copy)]
enum Sort {
    Named = 1,
    Counter = 2,
    Frames = 3,
}

/// A hash that is the same in every build, since another program may finish a session's trace.
pub(super) fn hash(seed: u64, bytes: &[u8]) -> u64 {
    let mix = |state: u64, word: u64| {
        let product = u128::from(state ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    let (words, rest) = bytes.as_chunks();
    let rest = rest.iter().fold(0, |word, byte| word << 8 | u64::from(*byte));
    let words = words.iter().map(|word| u64::from_le_bytes(*word));
    words.chain([rest]).fold(mix(seed, bytes.len() as u64), mix)
}

/// Spells `key` in letters: siblings with the same merge key are drawn as one track.
fn merge_key(key: u64) -> [u8; 12] {
    std::array::from_fn(|digit| b'A' + (key >> (5 * digit) & 31) as u8)
}

/// The last level of a record's track path.
#[derive(Clone, Copy)]
pub(super) struct NamedTrack<'r> {
    pub uuid: u64,
    parent: u64,
    level: Field<'r>,
}

impl Pen<'_> {
    /// The uuid for an id that the process gave out.
    #[inline]
    pub(super) fn uuid(&self, id: u64) -> u64 {
        self.process.uuid.wrapping_add(id)
    }

    /// Gives the uuid of a track, and describes it unless the sequence has.
    fn track(
        &mut self,
        parent: u64,
        salt: u64,
        name: &[u8],
        descriptor: impl FnOnce(u64) -> TrackDescriptor,
    ) -> u64 {
        let uuid = hash(parent.wrapping_add(salt.rotate_right(8)), name);
        if self.sequence.tracks.len() == MAX_REMEMBERED_TRACKS {
            self.sequence.tracks.clear();
        }
        if self.sequence.tracks.insert(uuid) {
            let descriptor =
                TrackDescriptor { uuid: Some(uuid), parent_uuid: Some(parent), ..descriptor(uuid) };
            self.sequence.describe(self.out, descriptor);
        }
        uuid
    }

    /// The `Track` that `record` is on, described along with its ancestors.
    #[inline]
    pub(super) fn named_track<'r>(&mut self, record: &Record<'r>) -> Option<NamedTrack<'r>> {
        let mut track: Option<NamedTrack<'r>> = None;
        for level in record.fields.filter(|field| field.tag == Tag::Track) {
            let parent = track.map_or(self.process.uuid, |track| track.uuid);
            // The viewer refuses two descriptions of one uuid, so the order is part of it.
            let salt = Sort::Named as u64 | u64::from(level.label.extra()) << 16;
            let uuid = self.track(parent, salt, level.bytes(), |uuid| TrackDescriptor {
                name: Some(level.text().into_owned()),
                child_ordering: Some(ChildTracksOrdering::Explicit.into()),
                sibling_order_rank: Some(level.label.extra() as i32),
                sibling_merge_behavior: Some(SiblingMergeBehavior::BySiblingMergeKey.into()),
                sibling_merge_key: String::from_utf8(merge_key(uuid).into()).ok(),
                ..Default::default()
            });
            track = Some(NamedTrack { uuid, parent, level });
        }
        track
    }

    /// Describes a span's own uuid as one more part of `track`, or else of its `group`.
    #[inline]
    pub(super) fn span_track(
        &mut self,
        uuid: u64,
        track: Option<NamedTrack<'_>>,
        group: Group,
        site: &Site,
    ) {
        let leader = self.context.catalog.site(group.callsite()).unwrap_or(site);
        let (parent, name, key) = match track {
            Some(track) => (track.parent, track.level.text(), track.uuid),
            // Spans of one name share a track, wherever they were made.
            None if group.lane() == Group::SHARED_LANE => {
                (self.process.uuid, leader.title().into(), leader.title_hash)
            }
            None => (self.process.uuid, leader.title().into(), group.0.into()),
        };
        self.out.message(field::PACKET, |out| {
            self.sequence.sign(out);
            out.message(field::packet::TRACK_DESCRIPTOR, |out| {
                out.uint(descriptor::UUID, uuid);
                out.uint(descriptor::PARENT_UUID, parent);
                out.bytes(descriptor::NAME, name.as_bytes());
                out.uint(
                    descriptor::MERGE_BEHAVIOR,
                    SiblingMergeBehavior::BySiblingMergeKey as u64,
                );
                out.bytes(descriptor::MERGE_KEY, merge_key(key));
                if let Some(track) = track {
                    out.uint(descriptor::ORDER, track.level.label.extra() as i32 as u64);
                }
            });
        });
    }

    /// A counter with another unit is another counter.
    pub(super) fn counter_track(
        &mut self,
        parent: Option<u64>,
        name: &str,
        unit: Option<Field<'_>>,
    ) -> u64 {
        let unit_hash = unit.map_or(0, |unit| hash(unit.label.extra().into(), unit.bytes()));
        let salt = Sort::Counter as u64 | unit_hash << 8;
        self.track(parent.unwrap_or(self.process.uuid), salt, name.as_bytes(), |_| {
            TrackDescriptor {
                name: Some(name.to_owned()),
                counter: Some(CounterDescriptor {
                    unit: unit.map(|unit| unit.label.extra() as i32).filter(|unit| *unit != 0),
                    unit_name: unit
                        .map(|unit| unit.text().into_owned())
                        .filter(|name| !name.is_empty()),
                }),
                ..Default::default()
            }
        })
    }

    /// Each session has its own, or a merged trace would end one's last frame in the next.
    pub(super) fn frame_track(&mut self, name: &str) -> u64 {
        let salt = Sort::Frames as u64 | self.process.start_nanos << 8;
        self.track(self.process.uuid, salt, name.as_bytes(), |_| TrackDescriptor {
            name: Some(name.to_owned()),
            sibling_merge_behavior: Some(SiblingMergeBehavior::None.into()),
            ..Default::default()
        })
    }
}
